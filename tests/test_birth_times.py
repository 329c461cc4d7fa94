"""The birth time that statx() gives, from Linux 6.6 on."""

import contextlib
import os
import re
import time
from pathlib import Path

import pytest

from harness import STAGE, host, machine, wait_until
from harness.bucket import sync
from harness.images import import_busybox, sh

pytestmark = pytest.mark.skipif(tuple(map(int, os.uname().release.split(".")[:2])) < (6, 6),
                                reason="the kernel asks FUSE for birth times from Linux 6.6")

NAMES = ["file", "directory", "link"]
MAKE = "echo one > file; mkdir directory; ln -s file link"


def nanoseconds(text):
    return [int(line.replace(".", "")) for line in text.split()]


def births(directory, names=NAMES):
    return nanoseconds(host(["stat", "-c", "%.9W", *(directory / name for name in names)]).out)


def fuse_replies(jobfs):
    """Each reply is one write by one of the daemon's threads that are called `fuse`."""
    total = 0
    for thread in Path(f"/proc/{jobfs.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (thread / "comm").read_text() == "fuse\n":
                total += int(re.search(r"syscw: (\d+)", (thread / "io").read_text())[1])
    return total


def test_it_is_the_creation_and_lasts(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.create()
    start = time.time_ns()
    job.exec(MAKE)
    end = time.time_ns()
    born = nanoseconds(job.exec(["stat", "-c", "%.9W", *NAMES]).out)
    assert start < born[0] < born[1] < born[2] < end

    job.exec("echo two > file; chmod 600 file; mv file moved; ln moved file; touch -h -d @5 *")
    assert births(job.dir / "files", NAMES[:2]) == born[:2]
    job.finish()
    fork = worker.run("echo three >> file", **{"from": job.id})
    sync(worker, web)
    worker("stop")
    for directory in job.files, job.dir / "checkpoints/1", fork.files, web.job(fork.id).files:
        assert births(directory) == born


def test_statx_agrees_with_stat_everywhere_in_the_mount(jobfs):
    start = time.time_ns()
    job = jobfs.create(space="shared", writable_root=True)
    job.exec(MAKE + "; ln -s /artifacts/file far; mkfifo fifo; echo new > /new")
    top = jobfs.mount
    paths = [top, top / "latest", top / "spaces/shared", job.dir / "files/file", job.dir,
             *(job.dir / name for name in ["artifacts.json", "logs/stdout", "root/new"]),
             *job.files.iterdir()]
    fields = "%i %f %h %u %g %s %b %o"
    shown = host(["stat", "--cached=never", "-c", fields + " %.9W", *paths]).out.splitlines()
    for path, line in zip(paths, shown, strict=True):
        own = path.lstat()
        assert line.split()[:-1] == [str(value) for value in (
            own.st_ino, f"{own.st_mode:x}", own.st_nlink, own.st_uid, own.st_gid, own.st_size,
            own.st_blocks, own.st_blksize)], path
        assert start < nanoseconds(line.split()[-1])[0] < time.time_ns(), path


def test_the_kernel_asks_once_for_each_file(jobfs):
    count = 100
    job = jobfs.create(space="shared", writable_root=True)
    for directory in "/artifacts", "/spaces/shared", "/":
        files = f"{directory}/{{1..{count}}}"
        job.exec(f"touch {files}")
        before = fuse_replies(jobfs)
        job.exec(f"stat -c %W {files} {files} {files}")
        assert count <= fuse_replies(jobfs) - before < 2 * count, directory


def test_an_image_keeps_it_through_commits_and_merges(jobfs):
    image = import_busybox(jobfs)
    first = jobfs.run(sh("cd /; " + MAKE), image=image)
    born = births(first.dir / "root")
    jobfs("commit", first.id, image)
    for _ in range(9):
        jobfs("commit", jobfs.run(["true"], image=image).id, image)
    jobfs.start(sh("echo ready; exec cat"), image=image).expect("ready")
    wait_until(lambda: "cat" in machine.descendants().values(), "it has started cat")
    [pid] = [pid for pid, name in machine.descendants().items() if name == "cat"]
    assert births(Path(f"/proc/{pid}/root")) == born


def test_a_file_from_format_1_has_one_that_lasts(jobfs):
    host(["tar", "--no-same-owner", "-xf", min((STAGE / "tests/released").glob("*.tar.zst"))])
    old = jobfs.job("kinds")
    [born] = births(old.files, ["text.txt"])
    assert births(old.dir, ["."])[0] <= born <= (old.files / "text.txt").stat().st_ctime_ns
    fork = jobfs.run("touch -d @5 text.txt", **{"from": old.id})
    jobfs("stop")
    assert births(fork.files, ["text.txt"]) == [born]
