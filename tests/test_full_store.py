"""A store that is full says so, and loses nothing that it has accepted when it is stopped."""

import errno
import os
import shutil
import signal
import time

import pytest

from harness import KIB, MIB, fill, host, machine, noise, python, read, sha256, wait_until, write
from harness.api import Api
from harness.e2b import Control
from harness.faults import Fault, FaultyDaemon
from harness.writers import JobWriter


def take_all_room(disk):
    host(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=64K"], status=1)


def hidden_bytes(jobfs):
    """What a store that is alone on its disk takes beyond its files."""
    return shutil.disk_usage(jobfs.store).used - sum(
        path.lstat().st_blocks * 512 for path in jobfs.store.rglob("*"))


def write_until_refused(count, block):
    """Appends to its open files in turn, and prints how many blocks were accepted."""
    files = [os.open(f"f{number}", os.O_WRONLY | os.O_CREAT) for number in range(count)]
    for accepted in range(10 ** 5):
        try:
            os.write(files[accepted % count], noise(block, accepted))
        except OSError:
            break
        if accepted == 2 * count:
            print("writing", flush=True)
        time.sleep(0.002 * (accepted > 2 * count))
    print(f"refused\n{accepted}", flush=True)
    input()


def stop_by_signal(jobfs):
    pid = jobfs.pid
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: pid not in machine.descendants(), "the daemon has ended")


@pytest.mark.root_only
@pytest.mark.parametrize("count, block, stop", [
    (3, 700 * KIB, lambda jobfs: jobfs("stop")),
    (3, 700 * KIB, stop_by_signal),
    (400, 1100, lambda jobfs: jobfs("stop")),
], ids=["large files", "SIGTERM", "small files"])
def test_a_stop_keeps_all_that_was_accepted_before_the_disk_was_filled(jobfs, tmpfs, count, block,
                                                                       stop):
    disk = tmpfs("128M")
    small = jobfs.other(store=disk / "store")
    job = small.start(python(write_until_refused, count, block)).expect("writing")
    write(small.mount / "spaces/s/f", noise(900 * KIB))
    take_all_room(disk)
    job.expect("refused")
    stop(small)
    accepted = int(job.wait(None).out.split()[-1])

    os.unlink(disk / "filler")
    assert job.ending == ("failure", "store_error")
    assert read(small.mount / "spaces/s/f") == noise(900 * KIB)
    for number in range(count):
        expected = b"".join(noise(block, seed) for seed in range(number, accepted, count))
        assert sha256(read(job.files / f"f{number}")) == sha256(expected)


@pytest.mark.root_only
def test_an_idle_store_gives_the_room_back(jobfs, tmpfs):
    small = jobfs.other(store=tmpfs("256M") / "store")
    small.run(python(fill, "data", 24 * MIB))
    api = Api.serve(small)
    wait_until(lambda: hidden_bytes(small) == MIB, "the write reserve has shrunk")
    for _ in range(30):
        api.get("/healthz")
    assert hidden_bytes(small) == MIB


@pytest.fixture
def failing(jobfs):
    """A daemon whose disk refuses every write, and a running job with bytes that it accepted."""
    daemon = FaultyDaemon(jobfs, Fault("sync", 25, errno.ENOSPC, lasts=True))
    writer = JobWriter(jobfs, "job")
    steps = [step for at in range(100) for step in (["write", "a", at, 1, at], ["fsync", "a"])]
    writer.write([["open", "a"], *steps])
    assert writer.error == "ENOSPC"
    return daemon, read(jobfs.job("job").files / "a")


def test_a_stop_that_would_lose_changes_is_refused(jobfs, failing):
    daemon, accepted = failing
    jobfs("stop", status=1).complains("would lose", "full", "--force")
    assert jobfs.pid == daemon.status["pid"]
    daemon.clear_fault()
    jobfs("stop")
    assert read(jobfs.job("job").files / "a") == accepted


def test_a_forced_stop_says_that_changes_were_lost(jobfs, failing):
    daemon, _ = failing
    jobfs("stop", "--force").complains("is lost", "full")
    assert jobfs.pid != daemon.status["pid"] and jobfs("verify")


@pytest.mark.parametrize("end", ["mended", "forced"])
def test_after_sigterm_the_daemon_waits_for_room(jobfs, failing, end):
    daemon, accepted = failing
    pid = daemon.status["pid"]
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: "the daemon stays" in (jobfs.store / "daemon.log").read_text(), "it waits")
    assert jobfs.pid == pid and jobfs("cat", "job", "a").stdout == accepted
    jobfs.refuses("stopping")
    if end == "forced":
        jobfs("stop", "--force").complains("is lost")
        return
    daemon.clear_fault()
    wait_until(lambda: pid not in machine.descendants(), "the daemon has ended")
    assert read(jobfs.job("job").files / "a") == accepted


def test_a_stop_says_to_move_the_store_back_and_then_loses_nothing(jobfs, tmp):
    space = jobfs.mount / "spaces/s"
    space.mkdir()
    os.rename(jobfs.store, "moved")
    write(space / "f", noise(900 * KIB))
    refusal = jobfs.other(store=tmp / "moved")("stop", status=1)
    os.rename("moved", jobfs.store)
    refusal.complains(str(jobfs.store), "move it back")
    jobfs("stop")
    assert read(jobfs.mount / "spaces/s/f") == noise(900 * KIB)


def test_sigterm_stops_a_daemon_whose_store_was_deleted(jobfs):
    pid, space = jobfs("status", "--json").json["pid"], jobfs.mount / "spaces/s"
    space.mkdir()
    shutil.rmtree(jobfs.store)
    write(space / "f", noise(900 * KIB))
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: pid not in machine.descendants(), "the daemon has ended")
    assert space.parents[1] not in machine.mount_points()


@pytest.mark.parametrize("cause", ["quota", pytest.param("disk", marks=pytest.mark.root_only)])
def test_a_full_store_says_so_everywhere_until_it_has_room(jobfs, tmpfs, tmp, cause):
    if cause == "disk":
        jobfs = jobfs.other(store=tmpfs("24M") / "store")
    large = jobfs.run(python(fill, "data", 12 * MIB))
    api = Api.serve(jobfs)
    if cause == "quota":
        jobfs("stop")
        jobfs.configure("limits: {store_bytes: 8MiB}")
        api.serve_again()
    else:
        box = Control(api).create()
        wait_until(lambda: hidden_bytes(jobfs) == MIB, "the write reserve has shrunk")
        take_all_room(tmp / "disk")
        api.put(f"/v1/jobs/{box.job.id}/files/more", noise(MIB), status=507)
        box("POST", "/files?path=more", noise(MIB), {"Content-Type": "application/octet-stream"},
            status=507)

    def health():
        [gauge] = [line for line in api.get("/metrics").text.splitlines()
                   if line.startswith("jobfs_store_writable")]
        return api.get("/healthz", status=None).status, gauge.split()[1]

    api.post("/v1/jobs", {}, status=507).complains(cause)
    Control(api)("POST", "/sandboxes", {}, status=507)
    assert health() == (503, "0") and cause in jobfs("status", "--json").json["store_error"]

    jobfs("rm", large.id)
    jobfs("gc")
    assert health() == (200, "1") and jobfs("status", "--json").json["store_error"] is None
    api.post("/v1/jobs", {}, status=201)
