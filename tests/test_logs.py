"""A job's logs when the store or their limit refuses output, and what a crash keeps of them."""

import re
import time

import pytest

from harness import MIB, fill, read, wait_until

GAP = r"\n\[jobfs: (\d+) bytes are missing here: the store couldn't take them\]\n"


@pytest.mark.root_only
@pytest.mark.parametrize("then", ["the same command", "the next command", "the end"])
def test_a_log_goes_on_after_a_full_disk_and_marks_the_gap(jobfs, tmpfs, then):
    disk = tmpfs("24M")
    job = jobfs.other(store=disk / "store").create()
    command = job.start('echo before; read; echo lost; read; echo lost too; read w; printf "$w"')
    command.expect("before")
    assert fill(disk / "filler", 32 * MIB, 4096)[1] == "ENOSPC"
    time.sleep(0.1)  # the daemon reads the disk's room every 20 ms
    command.send().expect("lost")
    command.send().expect("lost too")
    (disk / "filler").unlink()
    wait_until(lambda: not job.jobfs("status", "--json").json["store_error"], "commits work")
    command.send("after" if then == "the same command" else "").wait(status=None)
    if then == "the next command":
        job.exec("printf after")
    job.jobfs("finish", job.id, status=None)
    found = re.fullmatch("before\n" + GAP + "(.*)", read(job.dir / "logs/stdout").decode())
    assert found and int(found[1]) == len("lost\nlost too\n")
    assert found[2] == ("" if then == "the end" else "after")


def test_each_command_that_a_full_log_refuses_gets_a_message(jobfs):
    jobfs.configure("limits: {log_bytes: 10}\n")
    job = jobfs.create()
    for _ in range(3):
        assert "limits.log_bytes" in job.exec("seq 100").err
    assert job.exec("true").err == ""
    assert read(job.dir / "logs/stdout") == b"1\n2\n3\n4\n5\n"


def test_a_crash_keeps_what_an_open_file_and_the_logs_had_a_while_ago(jobfs):
    job = jobfs.start("exec 3> open; echo kept >&3; echo said >&2; echo ready; sleep 600")
    job.expect("ready")
    time.sleep(2.5)  # the promise is a second, if the disk keeps up
    jobfs.crash()
    job.wait(status=125)
    assert [read(job.dir / path) for path in ("artifacts/open", "logs/stdout", "logs/stderr")] \
        == [b"kept\n", b"ready\n", b"said\n"]
