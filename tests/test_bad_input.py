"""Bad input gets one clear line and a refusal, and nothing is lost."""

import fcntl
import os
import time

import pytest

from harness import MIB, fill, host, noise, python, read, sha256, snapshot, wait_until, write


@pytest.mark.parametrize("job_id", ["../x", "a/b", ".", ".hidden", "-x", "", "a b", "a\nb", "é",
                                    "x" * 65, "latest"])
def test_an_id_that_is_no_id(jobfs, job_id):
    jobfs.refuses("id", status=(125, 2), id=job_id)
    assert jobfs.job_ids == []


def test_the_longest_id(jobfs):
    job = jobfs.run("touch a", id="A0._-".ljust(64, "x"))
    assert os.listdir(job.files) == ["a"]


def test_a_taken_id_leaves_its_job_alone(jobfs):
    job = jobfs.run("echo first > a", id="taken")
    before = snapshot(job.dir)
    jobfs.refuses("taken", id="taken")
    jobfs("stop")
    jobfs.refuses("taken", id="taken")
    assert snapshot(job.dir) == before


def test_one_of_many_clients_gets_an_id(jobfs):
    jobs = [jobfs.start(f"echo {number} > a", id="wanted") for number in range(8)]
    statuses = [job.wait(status=None).status for job in jobs]
    assert sorted(statuses) == [0] + 7 * [125]
    assert read(jobs[0].files / "a") == b"%d\n" % statuses.index(0)


@pytest.mark.parametrize("options, word", [
    ({"input": "absent.csv"}, "absent.csv"),
    ({"ro": "absent"}, "absent"),
    ({"input": "data:../escape"}, "../escape"),
    ({"input": "data:.."}, ".."),
    ({"input": ["data", "other/data"]}, "data"),
    ({"policy": "data"}, "data"),
    ({"policy": "./other"}, "other"),
    ({"timeout": "soon"}, "soon"),
    ({"timeout": "-1"}, "-1"),
    ({"max_bytes": "1XB"}, "1XB"),
    ({"max_bytes": "99999999999999999999"}, "9999"),
    ({"max_files": "1.5"}, "1.5"),
    ({"env": "=value"}, "=value"),
    ({"label": "bare"}, "bare"),
    ({"frobnicate": "x"}, "frobnicate"),
], ids=str)
def test_a_bad_option_leaves_the_id_free(jobfs, options, word):
    write("data", "not a policy")
    write("other/data")
    jobfs.refuses(word, status=(125, 2), id="wanted", **options)
    assert jobfs.run("echo ran", id="wanted").out == "ran\n"


def test_no_command(jobfs):
    jobfs("run", "--", status=(125, 2)).complains("command")


def test_a_working_directory_that_cannot_be(jobfs):
    jobfs.refuses("/inputs/data", input=write("data"), workdir="/inputs/data")


def test_a_fifo_as_an_input_does_not_hang(jobfs):
    os.mkfifo("fifo")
    jobfs.refuses("fifo", input="fifo")


@pytest.mark.rootless_only
def test_an_input_that_the_caller_cannot_reach(jobfs):
    write("closed/file")
    os.chmod("closed", 0)
    jobfs.refuses("closed/file", "Permission denied", input="closed/file")


@pytest.mark.parametrize("grant", ["input", "ro"])
def test_a_mount_point_inside_an_input(jobfs, tmp, grant):
    write("project/main.py")
    jobfs.configure(f"mount: {{path: {tmp}/project/mount}}\n")
    jobfs.refuses("project", "mount", **{grant: "project"})
    assert jobfs.run("echo ran").out == "ran\n"


def test_the_store_as_an_input(jobfs):
    jobfs("status")
    for path in (jobfs.store, jobfs.store / "jobs.db"):
        jobfs.refuses("store", input=path)


@pytest.mark.parametrize("mount", ["outer", "outer/store"])
def test_a_store_under_its_own_mount(jobfs, tmp, mount):
    os.mkdir("outer")
    inner = jobfs.other(store=tmp / "outer/store")
    inner("mount", mount, status=(1, 2)).complains("store")
    inner("stop")
    inner.configure(f"mount: {{path: {tmp / mount}}}\n")
    inner.refuses("store", "mount")


def test_a_store_that_is_a_file(jobfs):
    write(jobfs.store, "precious")
    jobfs.refuses(jobfs.store)
    assert read(jobfs.store) == b"precious"


@pytest.mark.parametrize("make", [
    "seq 1000 > jobs.db", "sqlite3 jobs.db 'create table theirs (a)'",
], ids=["text", "another program's"])
def test_a_jobs_db_that_is_not_ours_is_left_alone(jobfs, make):
    jobfs.store.mkdir()
    host(make, cwd=jobfs.store)
    before = read(jobfs.store / "jobs.db")
    jobfs.refuses(jobfs.store)
    assert read(jobfs.store / "jobs.db") == before


def test_a_store_that_another_program_has_locked(jobfs):
    job = jobfs.run("echo kept > a")
    jobfs("stop")
    lock = os.open(jobfs.store, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    jobfs.refuses(jobfs.store, "lock")
    os.close(lock)
    assert read(job.files / "a") == b"kept\n"


@pytest.mark.rootless_only
def test_a_store_in_a_directory_that_may_not_be_written(jobfs):
    job = jobfs.run("echo kept > a")
    jobfs("stop")
    jobfs.store.chmod(0o500)
    jobfs.refuses(jobfs.store, "Permission denied")
    jobfs.other(store=jobfs.store / "new").refuses(jobfs.store, "Permission denied")
    jobfs.store.chmod(0o700)
    assert read(job.files / "a") == b"kept\n"


@pytest.mark.root_only
def test_a_store_on_a_read_only_disk(jobfs, tmpfs):
    disk = tmpfs("16M")
    small = jobfs.other(store=disk / "store")
    job = small.run("echo kept > a")
    small("stop")
    wait_until(lambda: host(["mount", "-o", "remount,ro", disk], status=None).status == 0,
               "the disk is idle")
    small.refuses(small.store, "Read-only")
    host(["mount", "-o", "remount,rw", disk])
    assert read(job.files / "a") == b"kept\n"


@pytest.mark.root_only
def test_a_job_that_fills_the_disk_keeps_what_was_accepted(jobfs, tmpfs):
    small = jobfs.other(store=tmpfs("24M") / "store")
    earlier = small.run("echo kept > a")
    job = small.run(python(fill, "big", 48 * MIB), status=125)
    accepted, error = job.json
    assert 12 * MIB <= accepted < 24 * MIB and error == "ENOSPC"
    small("stop")
    assert job.statuses == {"big": "incomplete"}
    assert sha256(read(job.files / "big")) == sha256(noise(48 * MIB)[:accepted])
    assert read(earlier.files / "a") == b"kept\n"


@pytest.mark.root_only
@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_a_disk_that_something_else_has_filled(jobfs, tmpfs, daemon):
    disk = tmpfs("16M")
    small = jobfs.other(store=disk / "store")
    earlier = small.run("echo kept > a")
    if daemon == "stopped":
        small("stop")
    assert fill(disk / "filler", 32 * MIB, 4096)[1] == "ENOSPC"
    time.sleep(0.03)  # a daemon trusts its last look at the disk for 20 ms: see fs/store/capacity.c
    refusal = small.refuses()
    assert "full" in refusal.err or "No space" in refusal.err
    os.unlink(disk / "filler")
    assert read(earlier.files / "a") == b"kept\n"
    assert small.run("echo more > b").statuses == {"b": "available"}
