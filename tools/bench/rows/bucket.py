"""Pushing to an S3 server on loopback, and reading from it. A push is timed from its job's end."""

from collections.abc import Iterator

import s3
from rig import Rig, run, seconds
from row import Sample, row

JOBS = 5000
THREE_FILES = "for f in a b c; do echo $f $JOBFS_JOB_ID > $f; done"
SMALL_FILES = """
import os
for number in range({count}):
    open(f"{{number}}.bin", "wb").write(os.urandom(4096))
"""


@row("push 10,000 files of 4 KiB, and `sync`", "requests", target=19, rounds=3)
def push_small(rig: Rig, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with s3.serve(rig) as server, rig.store(server.settings) as store:
            run(*store.command("sync"))
            before = server.requests()
            run(*store.job("--", "python3", "-c", SMALL_FILES.format(count=10_000 // rig.divisor)))
            run(*store.command("sync"))
            yield Sample(server.requests() - before)


@row("push 1 GiB", "s", peer="rclone copy", target=2, rounds=5)
def push_large(rig: Rig, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with (rig.random_file(1024) as source, s3.serve(rig) as server,
              rig.store(server.settings) as store):
            run(*store.job("--input", source, "--", "cp", "/inputs/random", "."))
            ours = seconds(*store.command("sync"))
            rig.settle()
            yield Sample(ours, seconds(*server.rclone("copy", source, ":s3:jobs/rclone")))


@row("read 1 GiB on another host, through its mount", "s", peer="rclone cat", target=None, rounds=3)
def fetch_large(rig: Rig, rounds: int) -> Iterator[Sample]:
    with rig.random_file(1024) as source, s3.serve(rig) as server:
        with rig.store(server.settings) as worker:
            run(*worker.job("--id", "large", "--input", source, "--", "cp", "/inputs/random", "."))
            run(*worker.command("sync"))
        run(*server.rclone("copy", source, ":s3:jobs/rclone"))
        for _ in range(rounds):
            with rig.store(server.settings) as web:
                run(*web.command("sync"))
                ours = seconds("cat", web.mount() / "jobs/large/artifacts/random")
            yield Sample(ours, seconds(*server.rclone("cat", ":s3:jobs/rclone/random")))


@row("an empty store takes in 5,000 jobs of three files: each", "ms", target=None, rounds=3)
def recover(rig: Rig, rounds: int) -> Iterator[Sample]:
    """The others are what each job then costs every host, and what it cost the one that ran it."""
    jobs = JOBS // rig.divisor
    with s3.serve(rig) as server:
        with rig.store(server.settings) as worker:
            run("sh", "-ec", f'for _ in $(seq {jobs}); do "$@"; done', "sh",
                *worker.job("--", "sh", "-c", THREE_FILES))
            run(*worker.command("sync"))
        pushes = server.requests()
        for _ in range(rounds):
            before = server.requests()
            with rig.store() as web:
                run(*web.command("stop"))
                (web.path / "config.yaml").write_text(server.settings)
                taken = seconds(*web.command("sync"))
                requests = server.requests() - before
                survey = seconds(*web.command("sync"))
                yield Sample(taken * 1000 / jobs, others={
                    "requests to push": pushes / jobs, "requests to take in": requests / jobs,
                    "ms to list again": survey * 1000 / jobs,
                    "KiB in jobs.db": web.bytes_at_rest() / 1024 / jobs})
