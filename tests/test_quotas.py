"""Quotas fail in the call that would pass them, and what was accepted is kept."""

import errno
import os

import pytest

from harness import KIB, MIB, fails_with, fill, noise, python, read, sha256, write

BYTE_QUOTAS = pytest.mark.parametrize("quota", ["max_bytes", "max_file_bytes"])


@BYTE_QUOTAS
def test_the_write_that_would_pass_a_quota_fails(jobfs, quota):
    job = jobfs.run(python(fill, "big", 2 * MIB), **{quota: "1MiB"})
    assert job.json == [MIB, "EDQUOT"]
    assert job.statuses == {"big": "incomplete"}
    assert sha256(read(job.files / "big")) == sha256(noise(2 * MIB)[:MIB])
    assert "--" + quota.replace("_", "-") in job.err


@BYTE_QUOTAS
def test_a_write_across_the_quota_keeps_only_what_it_reported(jobfs, quota):
    job = jobfs.run(python(fill, "big", 2 * MIB, 300_000), **{quota: 1_000_000})
    accepted, error = job.json
    assert 900_000 <= accepted <= 1_000_000 and error == "EDQUOT"
    assert job.artifacts["big"]["sha256"] == sha256(noise(2 * MIB)[:accepted])


@BYTE_QUOTAS
def test_a_file_may_fill_a_quota_exactly(jobfs, quota):
    job = jobfs.run(python(fill, "big", MIB), **{quota: "1MiB"})
    assert job.json == [MIB, None]
    assert job.statuses == {"big": "available"}
    assert "--max" not in job.err


@BYTE_QUOTAS
def test_holes_count(jobfs, quota):
    def make_holes():
        fd = os.open("sparse", os.O_CREAT | os.O_WRONLY, 0o644)
        with fails_with(errno.EDQUOT):
            os.ftruncate(fd, MIB + 1)
        for offset, code in ((MIB, errno.EDQUOT), ((1 << 44) - 1, errno.EDQUOT),
                             (1 << 44, errno.EFBIG)):
            with fails_with(code):
                os.pwrite(fd, b"x", offset)

    assert jobfs.run(make_holes, **{quota: "1MiB"}).artifacts["sparse"]["size_bytes"] == 0


def test_a_shell_redirect_sees_the_error_and_only_its_file_is_incomplete(jobfs):
    job = jobfs.run("echo fine > small; head -c 2000000 /dev/zero > big", 1, max_bytes="1MB")
    assert os.strerror(errno.EDQUOT) in job.err
    jobfs("stop")
    assert job.statuses == {"small": "available", "big": "incomplete"}
    assert job.record["usage"]["incomplete"] == 1


def test_max_bytes_is_shared_and_max_file_bytes_is_not(jobfs):
    def fill_three():
        return [fill(name, 2 * MIB)[0] for name in "abc"]

    job = jobfs.run(fill_three, max_bytes="2560K", max_file_bytes="1M")
    assert job.json == [MIB, MIB, 512 * KIB]


def test_content_that_another_job_stored_counts_in_full(jobfs):
    jobfs.run(python(fill, "big", 2 * MIB))
    assert jobfs.run(python(fill, "big", 2 * MIB), max_bytes="1M").json == [MIB, "EDQUOT"]


def test_overwriting_truncating_and_removing_give_room_back(jobfs):
    def reuse_the_room():
        for _ in range(50):
            write("a", bytes(MIB))
            with open("a", "r+b") as file:
                file.write(b"again")
            os.truncate("a", 0)
            write("b", bytes(MIB))
            os.unlink("b")
        write("a", bytes(MIB))

    assert jobfs.run(reuse_the_room, max_bytes="1M").statuses == {"a": "available"}


def test_a_file_counts_once_for_all_its_links_and_until_its_last_close(jobfs):
    def link_and_unlink():
        write("a", bytes(512 * KIB))
        os.link("a", "b")
        with open("a"):
            first = fill("c", MIB)
            os.unlink("a")
            os.unlink("b")
            return [first, fill("c", MIB)]

    assert jobfs.run(link_and_unlink, max_bytes="1M").json == 2 * [[512 * KIB, "EDQUOT"]]


def test_max_files_counts_directories_and_links(jobfs):
    def make_too_many():
        write("file")
        os.mkdir("directory")
        os.symlink("file", "link")
        for make in (write, os.mkdir, lambda name: os.symlink("file", name)):
            with fails_with(errno.EDQUOT):
                make("fourth")
        os.rmdir("directory")
        write("instead")

    job = jobfs.run(make_too_many, max_files=3)
    assert sorted(os.listdir(job.files)) == ["file", "instead", "link"]
    assert "--max-files" in job.err


def test_writers_that_race_cannot_pass_the_quota(jobfs):
    job = jobfs.run("for n in 1 2 3 4 5 6; do head -c 2M /dev/zero > $n & done; wait",
                    max_bytes="4M")
    assert 3 * MIB < sum(it["size_bytes"] for it in job.artifacts.values()) <= 4 * MIB


def test_df_shows_the_quota(jobfs):
    job = jobfs.run("head -c 1M /dev/zero > a; df -B1 --output=size,used,avail,itotal,iused .",
                    max_bytes="8M", max_files=100)
    assert [int(word) for word in job.out.split()[-5:]] == [8 * MIB, MIB, 7 * MIB, 100, 1]


def test_the_default_quotas(jobfs):
    assert jobfs.run("df -B1 --output=size,itotal .").out.split()[-2:] == [str(10 << 30), "200000"]


def test_store_bytes_limits_the_whole_store(jobfs):
    jobfs.configure("limits: {store_bytes: 16MiB}\n")
    earlier = jobfs.run("echo kept > file")
    job = jobfs.run(python(fill, "big", 32 * MIB))
    accepted, error = job.json
    assert 8 * MIB <= accepted <= 16 * MIB and error == "ENOSPC"
    assert "store_bytes" in job.err
    assert jobfs.stored_bytes() <= 16 * MIB
    assert job.statuses == {"big": "incomplete"}
    assert sha256(read(job.files / "big")) == sha256(noise(32 * MIB)[:accepted])
    assert read(earlier.files / "file") == b"kept\n"


def test_store_bytes_counts_what_is_stored(jobfs):
    jobfs.configure("limits: {store_bytes: 16MiB}\n")
    for _ in range(8):
        assert jobfs.run(python(fill, "same", 4 * MIB)).json == [4 * MIB, None]
