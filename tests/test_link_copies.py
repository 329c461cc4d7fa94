"""The sizes and targets of a job's symbolic links, as programs on the host copy them."""

import errno
import os
import select
from pathlib import Path

import pytest

from harness import fails_with, host, read, write

DEEP = "a/b/c/d/e/g"
LINKS = {f"{DEEP}/l": "/artifacts/f", "top": "/artifacts/f", "a/absolute": "/artifacts/f",
         "a/up": "../f", "a/b/c/aside": "../h", "a/b/c/near": "/artifacts/a/b/h",
         "a/b/two": "../../f", "a/down": "b/h", "out": "/etc/passwd"}
MAKE_LINKS = f"mkdir -p {DEEP}; echo x | tee f > a/b/h; " + "; ".join(
    f"ln -s {target} {name}" for name, target in LINKS.items())
COPIERS = {
    "tar": 'tar -cf - -C "$from" . | tar -xf - -C copy',
    "bsdtar": 'bsdtar -cf - -C "$from" . | bsdtar -xf - -C copy',
    "cp": 'cp -a "$from"/. copy',
    "rsync": 'rsync -a "$from"/ copy',
}


def targets(top):
    return {name: os.readlink(Path(top, name)) for name in LINKS}


def copy(copier, source):
    host(f"rm -rf copy; mkdir copy; from='{source}'; {COPIERS[copier]}")
    return targets("copy")


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_holds_whole_targets(jobfs, copier):
    job = jobfs.create(space="s")
    job.exec(f"{MAKE_LINKS}; ls -lR; cp -a . /spaces/s")
    for source in (job.files, job.dir / "checkpoints/1", jobfs.mount / "spaces/s"):
        assert copy(copier, source) == targets(source)
    job.finish()
    assert copy(copier, job.files) == targets(job.files)
    jobfs("rm", job.id)
    assert {read(f"copy/{name}") for name in LINKS if name != "out"} == {b"x\n"}


def test_the_job_and_the_host_each_get_the_size_of_their_own_target(jobfs):
    job = jobfs.create()
    job.exec(MAKE_LINKS)
    for _ in range(2):
        for name, target in targets(job.files).items():
            assert (job.files / name).lstat().st_size == len(target)
        assert job.exec(["stat", "-c", "%s", *LINKS]).out.split() == [
            str(len(target)) for target in LINKS.values()]


def test_a_copy_of_a_running_job_outlives_it(jobfs):
    job = jobfs.create()
    job.exec(MAKE_LINKS)
    assert copy("cp", job.files) == {
        "a/up": "../f", "a/b/c/aside": "../h", "a/down": "b/h",
        "top": "f", "a/absolute": "../f", "a/b/c/near": "../h",
        "a/b/two": f"{job.files}/f", f"{DEEP}/l": f"{job.files}/f",
        "out": "/proc/outside-the-job/etc/passwd"}
    job.finish()
    jobfs("rm", job.id)
    assert read("copy/a/up") == read("copy/a/b/c/aside") == b"x\n"


@pytest.mark.parametrize("make, directory, before_reading, after_reading", [
    ("ln -s ../../job.json a/b/link", "a/b", "true", "mv a/b b"),
    ("ln -s ../job.json a/b/link", "a/b", "true", "mv a/b b"),
    ("ln -s ../job.json link", ".", "mv link a/b", "true"),
    ("ln -s ../job.json link", ".", "ln -P link a; rm link; mv a/link a/b", "true"),
], ids=["two up", "one up", "moved from the top", "linked from the top"])
def test_a_target_stays_safe_while_the_job_moves_things(
        jobfs, make, directory, before_reading, after_reading):
    """Takes the kernel's steps one at a time: find the link, read it, and follow it."""
    job = jobfs.create()
    job.exec(f"mkdir -p a/b; {make}")
    start = os.open(job.files / directory, os.O_PATH)
    link = os.open("link", os.O_PATH | os.O_NOFOLLOW, dir_fd=start)
    try:
        job.exec(before_reading)
        target = os.readlink("", dir_fd=link)
        job.exec(after_reading)
        with fails_with(errno.ENOENT):
            os.stat(target, dir_fd=start)
    finally:
        os.close(start)
        os.close(link)


def test_a_reader_that_races_renames_never_leaves_the_job(jobfs):
    def keep_moving():
        write("job.json", "inside")
        os.makedirs("a/b")
        os.symlink("../../job.json", "a/b/two")
        os.symlink("../job.json", "a/one")
        print("ready")
        while not select.select([0], [], [], 0)[0]:
            for one, other in (("a/b", "b"), ("a/one", "one")):
                os.rename(one, other)
                os.rename(other, one)

    job = jobfs.start(keep_moving).expect("ready")
    files, found = job.files, 0
    while found < 300:
        for name in ("a/b/two", "b/two", "a/one", "one"):
            try:
                assert read(files / name) == b"inside"
                found += 1
            except FileNotFoundError:
                pass
    job.send().wait()


def test_a_hard_linked_link_works_unless_one_of_its_names_would_lead_out(jobfs):
    job = jobfs.create()
    job.exec("mkdir -p a/b/c; echo x > a/f; ln -s ../f a/b/one; ln -s ../../f a/b/c/two; "
             "cp -al a z; ln -s ../../job.json a/b/out; ln -P a/b/out z/out")
    job.exec("true")
    job.finish()
    for _ in ("as the job left it", "as the store has it"):
        for top in (job.files, job.dir / "checkpoints/1"):
            assert read(top / "z/b/c/two") == read(top / "a/b/one") == b"x\n"
            assert os.readlink(top / "z/out") == "/proc/outside-the-job/job.json"
        jobfs("stop")
