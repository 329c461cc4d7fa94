"""What people and programs on the host find in the mount."""

import errno
import json
import os
import select

import pytest

from harness import MIB, fails_with, host, machine, noise, read, sha256, snapshot, write


def test_nothing_that_the_host_has_looked_at_goes_stale(jobfs):
    jobs = jobfs.mount / "jobs"
    assert os.listdir(jobs) == [] and not (jobs / "live").exists()
    job = jobfs.start("""
        echo one > grows; echo ready; read
        echo two >> grows; touch new; echo changed; read
    """, id="live").expect("ready")
    files = jobs / "live/artifacts"
    assert os.listdir(jobs) == ["live"]
    assert os.listdir(files) == ["grows"] and not (files / "new").exists()
    assert ((files / "grows").stat().st_size, read(files / "grows")) == (4, b"one\n")

    job.send().expect("changed")
    assert sorted(os.listdir(files)) == ["grows", "new"] and (files / "new").exists()
    assert ((files / "grows").stat().st_size, read(files / "grows")) == (8, b"one\ntwo\n")
    job.send().wait()


def test_the_records_and_logs_in_the_mount_follow_the_job(jobfs):
    job = jobfs.start("echo ready; read; touch a; echo done").expect("ready")
    directory = job.dir

    def look():
        return (json.loads(read(directory / "job.json"))["status"],
                len(json.loads(read(directory / "artifacts.json"))["artifacts"]))

    assert look() == ("running", 0)
    assert b"ready\n".startswith(read(directory / "logs/stdout"))
    job.send().wait()
    assert look() == ("success", 1)
    assert read(directory / "logs/stdout") == b"ready\ndone\n"


def test_listing_and_reading_work_while_a_job_writes(jobfs):
    def keep_writing():
        write("closed", "whole", mode=0o600)
        with open("open", "wb", buffering=0) as file:
            file.write(noise(MIB))
            print("ready")
            while not select.select([0], [], [], 0)[0]:
                os.pwrite(file.fileno(), noise(MIB), 0)
                os.fsync(file.fileno())

    job = jobfs.start(keep_writing).expect("ready")
    for _ in range(3):
        assert jobfs.job_ids == [job.id]
        assert jobfs("cat", job.id, "closed").out == "whole"
        assert (job.artifacts["open"]["status"], job.artifacts["open"]["sha256"]) == (
            "pending", None)
        assert jobfs.sql("pragma quick_check") == ["ok"]
    assert job.send().wait().artifacts["open"]["sha256"] == sha256(noise(MIB))


@pytest.mark.parametrize("change", [
    "echo x > artifacts/file", "echo x >> artifacts/file", "truncate -s 0 artifacts/file",
    "touch artifacts/new", "mkdir artifacts/new", "rm -f artifacts/file", "rmdir artifacts/d",
    "mv artifacts/file artifacts/d", "chmod 777 artifacts/file", "touch artifacts/file",
    "ln -s file artifacts/new", "ln artifacts/file artifacts/new", "echo x > job.json",
    "echo x >> logs/stdout", "mkdir ../new", "mv artifacts other",
])
def test_a_finished_job_is_read_only(jobfs, change):
    directory = jobfs.run("echo kept > file; mkdir d").dir
    before = snapshot(directory.parent)
    error = host(change, status=1, cwd=directory).err
    assert any(os.strerror(code) in error for code in (errno.EROFS, errno.EACCES, errno.EPERM))
    assert snapshot(directory.parent) == before


def test_the_owner_can_read_a_finished_job_whatever_its_modes(jobfs):
    job = jobfs.start("mkdir d; echo secret > d/file; chmod 0 d/file d; echo ready; read")
    files = job.expect("ready").files
    assert (files / "d").stat().st_mode & 0o777 == 0
    job.send().wait()
    assert read(files / "d/file") == b"secret\n"


@pytest.mark.root_only
def test_other_users_can_read_nothing(jobfs):
    job = jobfs.run("echo secret > file; chmod 777 . file")
    assert read(job.files / "file") == b"secret\n"
    for path in (job.files / "file", job.dir / "job.json", jobfs.store / "jobs.db"):
        assert "Permission denied" in host(["cat", path], status=1, user="jobfs-stranger").err


def test_the_mount_honours_no_device_and_no_set_id_bit(jobfs):
    mount = jobfs.mount
    [options] = [options for point, _, options in machine.mounts() if point == mount]
    assert {"nodev", "nosuid"} <= set(options)


@pytest.mark.parametrize("links", [
    "ln -s {secret} link",
    "ln -s ../../other/artifacts/secret link",
    "ln -s ../job.json link",
    "ln -s /artifacts/../job.json link",
    "ln -s {up}{secret} link",
    "mkdir d; ln -s .. d/top; ln -s d/top/../job.json link",
    "ln -s . here; ln -s here/here/../job.json link",
    "mkdir d; ln -s ../job.json d/link; readlink d/link; mv d/link link",
    "mkdir d; ln -s ../job.json d/link; ln -P d/link link",
])
def test_a_link_that_leaves_the_job_dangles_for_the_host(jobfs, tmp, links):
    jobfs.run("echo secret > secret", id="other")
    secret = write(tmp / "secret", "secret")
    job = jobfs.run(links.format(secret=secret, up="../" * 20))
    for _ in ("as the job left it", "as the store has it"):
        assert (job.files / "link").is_symlink()
        with fails_with(errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EACCES):
            read(job.files / "link")
        jobfs("stop")


def test_a_link_leads_out_for_the_job_and_not_for_the_host_at_the_same_time(jobfs):
    job = jobfs.start("ln -s /usr/bin/env link; ./link echo ready; read; ./link echo again; read")
    files = job.expect("ready").files
    assert not (files / "link").exists()
    job.send().expect("again")
    assert not (files / "link").exists()
    job.send().wait()


def test_links_within_the_job_work_for_the_host(jobfs):
    job = jobfs.run("mkdir d; echo x > x; ln -s /artifacts/x d/absolute; ln -s ../x d/relative")
    assert read(job.files / "d/absolute") == read(job.files / "d/relative") == b"x\n"


@pytest.mark.parametrize("path", [
    "link", "../job.json", "../../other/artifacts/secret", "{secret}"])
def test_cat_stays_within_the_job(jobfs, tmp, path):
    jobfs.run("echo secret > secret", id="other")
    secret = write(tmp / "secret", "secret")
    job = jobfs.run(["ln", "-s", secret, "link"])
    jobfs("cat", job.id, path.format(secret=secret), status=(1, 2)).complains()
