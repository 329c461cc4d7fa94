"""Starting jobs and commands, and hearing of their files."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from rig import Rig, milliseconds_after_pause, run, seconds
from row import Sample, row
from workloads import BUBBLEWRAP, create


def starts(rig: Rig, rounds: int, ours: list[str], theirs: list[str]) -> Iterator[Sample]:
    """Of `true`, with each side's options."""
    run(*BUBBLEWRAP, *theirs, "true")
    with rig.store() as store:
        for _ in range(rounds):
            yield Sample(milliseconds_after_pause(*store.job(*ours, "--", "true")),
                         milliseconds_after_pause(*BUBBLEWRAP, *theirs, "true"))


@row("run `true` on a warm daemon", "ms", peer="bubblewrap", target=1, rounds=200)
def start(rig: Rig, rounds: int) -> Iterator[Sample]:
    return starts(rig, rounds, [], [])


@row("the same with an input", "ms", peer="bubblewrap", target=None, rounds=200)
def start_input(rig: Rig, rounds: int) -> Iterator[Sample]:
    return starts(rig, rounds, ["--input", __file__], ["--ro-bind", __file__, "/input"])


@row("run `true` 100 times with no pause", "ms", peer="bubblewrap", target=None, rounds=5)
def start_burst(rig: Rig, rounds: int) -> Iterator[Sample]:
    with rig.store() as store:
        for _ in range(rounds):
            yield Sample(10 * sum(seconds(*store.job("--", "true")) for _ in range(100)),
                         10 * sum(seconds(*BUBBLEWRAP, "true") for _ in range(100)))


@row("exec `true`", "ms", peer="bubblewrap", target=0.6, rounds=200, name="exec")
def exec_empty(rig: Rig, rounds: int) -> Iterator[Sample]:
    with rig.store() as store:
        job = create(store, 0)
        for _ in range(rounds):
            yield Sample(milliseconds_after_pause(*store.command("exec", job, "--", "true")),
                         milliseconds_after_pause(*BUBBLEWRAP, "true"))


@row("exec `true` in a job of 100,000 files", "ms", peer="in an empty job", target=1.2, rounds=200)
def exec_true(rig: Rig, rounds: int) -> Iterator[Sample]:
    with rig.store() as store:
        jobs = create(store, 100_000 // rig.divisor), create(store, 0)
        rig.settle()
        for _ in range(rounds):
            full, empty = (seconds(*store.command("exec", job, "--", "true")) for job in jobs)
            yield Sample(1000 * full, 1000 * empty)


@row("run `true` with --from a job of 100,000 files", "s", target=1, rounds=5)
def start_from(rig: Rig, rounds: int) -> Iterator[Sample]:
    with rig.store() as store:
        job = create(store, 100_000 // rig.divisor)
        for _ in range(rounds):
            yield Sample(seconds(*store.job("--from", f"{job}@1", "--", "true")))


# Each file's name is the time just before its close. The pauses keep in step with nothing.
CLOSE_FILES = """
import os, random, sys, time
for _ in range(int(sys.argv[1])):
    time.sleep(random.uniform(0, 0.04))
    with open("next", "wb", buffering=0) as file:
        file.write(os.urandom(50_000))
        os.rename("next", str(time.time()))
"""


@row("from a close to its event in `events -f`, 99th percentile", "ms", target=100, rounds=3)
def event(rig: Rig, rounds: int) -> Iterator[Sample]:
    count = str(1000 // rig.divisor)
    with rig.store() as store:
        for _ in range(rounds):
            job = run(*store.job("--detach", "--", "python3", "-c", CLOSE_FILES, count)).strip()
            with subprocess.Popen(store.command("events", job, "-f"),
                                  stdout=subprocess.PIPE) as follower:
                delays = [time.time() - float(each["name"])
                          for each in map(json.loads, follower.stdout or [])
                          if each["type"] == "artifact.update"]
            yield Sample(1000 * statistics.quantiles(delays, n=100)[98])


BUILD = "git clone -q /inputs/source jobfs; cd jobfs; meson setup build; ninja -j2 -C build"


@row("clone and build this project", "s", peer="bubblewrap", target=1.15, rounds=3)
def build(rig: Rig, rounds: int) -> Iterator[Sample]:
    source, plain = rig.scratch / "source", rig.scratch / "built"
    run("git", "clone", "-q", "--bare", Path(__file__).resolve().parents[3], source)
    script = ["sh", "-ec", "git config --global safe.directory '*';" + BUILD]
    with rig.store() as store:
        for _ in range(rounds):
            rig.settle()
            ours = seconds(*store.job("--input", f"{source}:source", "--", *script))
            plain.mkdir()
            rig.settle()
            yield Sample(ours, seconds(
                *BUBBLEWRAP, "--ro-bind", "/etc", "/etc", "--ro-bind", source, "/inputs/source",
                "--bind", plain, "/work", "--chdir", "/work", "--setenv", "HOME", "/tmp",
                "--setenv", "PATH", "/usr/bin", *script) + seconds("sync", "-f", plain))
            run("rm", "-r", plain)
    run("rm", "-rf", source)
