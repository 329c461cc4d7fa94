"""Pages that a job has changed through a shared mapping, and has neither synced nor unmapped."""

import io
import mmap
import os
import time
import zipfile

import pytest

from harness import KIB, MIB, python, read, wait_until, write
from harness.api import Api
from harness.e2b import Control

SIZE = 64 * KIB
CHANGED = b"first" + bytes(SIZE - 9) + b"last"


def change_and_hold(path):
    with open(write(path, bytes(SIZE)), "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[:5], mapping[-4:] = b"first", b"last"
    print("changed")
    input()
    assert (mapping[:5], mapping[-4:]) == (b"first", b"last")


def over_http(jobfs, job, route):
    return Api.serve(jobfs).get(f"/v1/jobs/{job.id}/{route}").body


def by_export(jobfs, job):
    jobfs("export", job.id, "exported")
    return read("exported/db")


def by_backup(jobfs, job):
    jobfs("backup", "backup")
    return jobfs.other(store=jobfs.tmp / "backup")("cat", job.id, "db").stdout


def by_checkpoint(jobfs, job):
    job.exec("true")
    return read(job.dir / "checkpoints/2/db")


READERS = {
    "cat": lambda jobfs, job: jobfs("cat", job.id, "db").stdout,
    "view": lambda jobfs, job: read(job.dir / "files/db"),
    "download": lambda jobfs, job: over_http(jobfs, job, "files/db"),
    "zip": lambda jobfs, job: zipfile.ZipFile(
        io.BytesIO(over_http(jobfs, job, "archive.zip"))).read("db"),
    "export": by_export, "backup": by_backup, "checkpoint": by_checkpoint,
}


@pytest.mark.parametrize("reader", READERS)
def test_changed_pages_are_read_by(jobfs, reader):
    job = jobfs.create()
    holder = job.start(python(change_and_hold, "db")).expect("changed")
    assert READERS[reader](jobfs, job) == CHANGED
    holder.send().wait()


def test_changed_pages_are_in_a_diff(jobfs):
    job = jobfs.create()
    job.start(python(change_and_hold, "db")).expect("changed")
    same = jobfs.run("{ printf first; head -c %d /dev/zero; printf last; } > db" % (SIZE - 9))
    assert jobfs("diff", same.id, job.id, "--json").json["changed"] == []


def test_changed_pages_are_durable_with_a_pause(jobfs):
    control = Control(Api.serve(jobfs))
    box = control.create()
    box.job.start(python(change_and_hold, "/artifacts/db")).expect("changed")
    control("POST", f"/sandboxes/{box.id}/pause")
    jobfs.crash()
    assert read(box.job.files / "db") == CHANGED


def test_changed_pages_of_a_space_are_durable_with_a_command(jobfs):
    job = jobfs.create(space="s")
    job.start(python(change_and_hold, "/spaces/s/db")).expect("changed")
    job.exec("true")
    jobfs.crash()
    assert read(jobfs.mount / "spaces/s/db") == CHANGED


def keep_changing():
    """Each turn has its number in every page. It also truncates, which holds up write-backs."""
    with open(write("db", bytes(MIB)), "r+b") as file, mmap.mmap(file.fileno(), MIB) as mapping:
        print("mapped")
        turn = 0
        while not os.path.exists("/tmp/stop"):
            turn += 1
            for at in range(0, MIB, 4 * KIB):
                mapping[at:at + 8] = b"%8d" % turn
            file.truncate(MIB + turn % 2)
            time.sleep(0.001)
        file.truncate(MIB)
    print(turn)


def test_reading_while_pages_keep_changing_loses_none(jobfs):
    job = jobfs.create()
    writer = job.start(keep_changing).expect("mapped")
    with open(job.dir / "files/db", "rb") as viewed:
        for _ in range(5):
            job.exec("true")
            assert len(jobfs("cat", job.id, "db").stdout) >= MIB
            assert len(os.pread(viewed.fileno(), MIB, 0)) == MIB
        job.exec("touch /tmp/stop")
        page = (b"%8d" % int(writer.wait().out.split()[-1])).ljust(4 * KIB, b"\0")
        assert viewed.read() == jobfs("cat", job.id, "db").stdout == page * (MIB // len(page))


@pytest.mark.root_only
def test_a_daemon_that_is_killed_during_a_write_back_ends(jobfs):
    def change_many_pages():
        with open("db", "w+b") as file:
            file.truncate(64 * MIB)
            mapping = mmap.mmap(file.fileno(), 0)
        mapping[::4 * KIB] = b"x" * (16 * KIB)
        print("changed")
        input()

    job = jobfs.create()
    job.start(change_many_pages).expect("changed")
    file = job.dir / "files/db"
    job.start("true")
    wait_until(lambda: file.stat().st_blocks > 0, "the first page is written back")
    jobfs.crash()
    assert job.ending == ("interrupted", "daemon_lost")
