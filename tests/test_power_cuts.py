"""Small workloads on a simulated disk, with a power cut or an error at each call in turn.

A test takes every STRIDE-th call, from its own first one, until the workload ends untouched. The
suite cuts the power at every sync, but fails only every 47th write and every 7th sync.
With images it takes every IMAGE_STRIDE-th call for both.
`tests/run -o faults=all` takes them all, and cuts the power with 5 seeds.
"""

import contextlib
import dataclasses
import errno
import itertools
import shutil
from pathlib import Path

import pytest

from harness import KIB, wait_until
from harness.faults import Fault, FaultyDaemon, is_long_run
from harness.image_writer import ImageWriter
from harness.writers import DISK_ERRORS, HostWriter, JobWriter, RootWriter, check_store

# The store does the same for root, and this is the half that everyone can run.
pytestmark = pytest.mark.rootless_only

# Odd, since the log is written in pairs of a header and a page.
STRIDE = {"write": 47, "sync": 7}
IMAGE_STRIDE = {"write": 211, "sync": 9}
ERRORS = list(itertools.product(STRIDE, DISK_ERRORS, ["once", "for good"]))

KEPT = [
    ["open", "big"], ["write", "big", 0, 40 * KIB, 1], ["fsync", "big"],
    ["open", "note"], ["write", "note", 0, 100, 2], ["close", "note"],
    ["open", "scrap"], ["close", "scrap"],
    ["write", "big", 40 * KIB, 500, 3], ["write", "big", 1000, 5000, 4], ["fsync", "big"],
    ["open", "new"], ["write", "new", 0, 200, 5], ["close", "new"], ["rename", "new", "note"],
    ["unlink", "scrap"], ["fsync", "big"],
    ["write", "big", 0, 10, 6], ["close", "big"],
]
# Less than what is kept, so that the pack is left for gc and not rewritten in the background.
REMOVED = [["open", "junk"], ["write", "junk", 0, 34 * KIB, 7], ["close", "junk"]]
SHARED = [["open", "file"], ["write", "file", 0, 300, 8], ["fsync", "file"], ["close", "file"]]


def pytest_generate_tests(metafunc):
    long_run = is_long_run(metafunc.config)
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(5 if long_run else 1))
    if "image_fault" in metafunc.fixturenames:
        kinds = [("sync", 0), ("sync", errno.EIO), ("write", errno.ENOSPC)]
        metafunc.parametrize("image_fault", [
            Fault(call, first, error) for index, (call, error) in enumerate(kinds)
            for first in range(1, IMAGE_STRIDE[call] + 1) if long_run or first == 1 + 3 * index],
            ids=lambda fault: f"{fault.call}-{fault.errno}-{fault.at}")
    if "duration" in metafunc.fixturenames:
        # In the suite, each kind of error starts at another call.
        metafunc.parametrize("call, error, duration, first", [
            (*kind, first) for index, kind in enumerate(ERRORS)
            for first in range(1, STRIDE[kind[0]] + 1)
            if long_run or first == 1 + index * 11 % STRIDE[kind[0]]])


class FaultRun:
    """The workload in a new store, as far as it gets with one fault."""

    def __init__(self, jobfs, fault):
        jobfs("stop")
        shutil.rmtree(jobfs.store, ignore_errors=True)
        self.jobfs, self.writers = jobfs, []
        self.daemon = FaultyDaemon(jobfs, fault)
        self.finished = bool(self.daemon.status) and self._work()
        assert self.finished or self.daemon.triggered, [it.process.err for it in self.writers]

    def _work(self):
        mount = Path(self.daemon.status["mount"])
        return (self.write(JobWriter(self.jobfs, "kept"), KEPT)
                and self.write(JobWriter(self.jobfs, "removed"), REMOVED)
                and self.write(HostWriter(mount, "spaces/shared"), SHARED)
                and self.writers[1].remove()
                and self.jobfs("gc", status=(0, 1)).status == 0)

    def write(self, writer, steps):
        self.writers.append(writer)
        return writer.write(steps)

    def check(self):
        self.daemon.cut_power()
        check_store(self.jobfs, self.writers)
        self.jobfs.run(["dd", "if=/dev/urandom", "of=more", "bs=40K", "count=1"], id="next")

    def check_error_was_shown(self):
        for writer in self.writers:
            if isinstance(writer, JobWriter) and (writer.error or writer.process.status):
                assert writer.process.status == 125, writer.error
                assert "store" in writer.process.err
                if writer.error != "gone":  # otherwise it was refused
                    assert writer.process.ending == ("failure", "store_error")
            assert writer.error in (None, *DISK_ERRORS) or writer.answers == [b""]

    def check_reads_go_on(self):
        for writer in self.writers:
            if not getattr(writer, "removal", None):
                writer.history.check(Path(self.daemon.status["mount"], writer.place))

    def check_recovery(self):
        """Once the disk works, the same daemon takes new work and commits all that it had kept."""
        wait_until(lambda: not self.jobfs("status", "--json").json["store_error"], "it has passed")
        assert self.write(JobWriter(self.jobfs, "after"), REMOVED), self.writers[-1].process.err
        assert self.jobfs.pid == self.daemon.status["pid"]
        for writer in self.writers:
            if isinstance(writer, JobWriter):  # a file in a space may still wait to be sealed
                writer.history.make_durable()


@contextlib.contextmanager
def naming(fault):
    try:
        yield fault
    except (AssertionError, OSError) as failure:
        raise AssertionError(f"with {fault}: {failure}") from failure


def sweep(try_one, faults):
    """Returns how many were triggered."""
    for count, fault in enumerate(faults):
        with naming(fault):
            if not try_one(fault):
                return count


def cut_power(jobfs, fault):
    attempt = FaultRun(jobfs, fault)
    if attempt.finished:  # closing the store has syncs of its own
        jobfs("stop", status=(0, 1))
    attempt.check()
    return attempt.daemon.triggered


def fail_call(jobfs, fault, clear_fault=False):
    attempt = FaultRun(jobfs, fault)
    triggered = attempt.daemon.triggered
    if triggered and attempt.daemon.status:
        attempt.check_error_was_shown()
        attempt.check_reads_go_on()
        if clear_fault:
            attempt.daemon.clear_fault()
        if clear_fault or not fault.lasts:
            attempt.check_recovery()
    attempt.check()
    return triggered


def test_the_workload_rewrites_a_pack(jobfs):
    attempt = FaultRun(jobfs, Fault("sync", at=10 ** 6))
    assert attempt.finished
    assert [int(pack.stem) for pack in jobfs.store.glob("packs/*.db")] == [2]
    attempt.check()


@pytest.mark.parametrize("first", range(1, STRIDE["sync"] + 1))
def test_a_power_cut_at_any_sync_keeps_what_was_acknowledged(jobfs, seed, first, record_property):
    faults = (Fault("sync", at, seed=1000 * seed + at)
              for at in itertools.count(first, STRIDE["sync"]))
    count = sweep(lambda fault: cut_power(jobfs, fault), faults)
    record_property("power cuts", count)
    assert count >= 3


def test_a_failed_call_is_reported_and_loses_nothing(jobfs, call, error, duration, first,
                                                     record_property):
    faults = (Fault(call, at, getattr(errno, error), duration == "for good", seed=at)
              for at in itertools.count(first, STRIDE[call]))
    count = sweep(lambda fault: fail_call(jobfs, fault), faults)
    record_property(f"{call} {error} {duration}", count)
    assert count >= 3


def work_with_images(jobfs, fault):
    jobfs("stop")
    shutil.rmtree(jobfs.store, ignore_errors=True)
    daemon, images, writers = FaultyDaemon(jobfs, fault), ImageWriter(jobfs), []

    def write_in_root():
        writers.append(RootWriter(jobfs, "root"))
        return writers[0].write(KEPT)

    finished = (daemon.status and images.add("base") and images.commit("first", "base", "tools")
                and images.commit("second", "tools", "tools") and images.remove("base")
                and images.remove_job("first") and write_in_root()
                and jobfs("gc", status=(0, 1)).status == 0)
    assert finished or daemon.triggered
    daemon.cut_power()
    images.check()
    check_store(jobfs, writers)
    images.check_that_nothing_else_is_left()
    return daemon.triggered


def test_a_fault_among_imports_and_commits_leaves_each_image_whole(jobfs, image_fault):
    faults = (dataclasses.replace(image_fault, at=at, seed=at)
              for at in itertools.count(image_fault.at, IMAGE_STRIDE[image_fault.call]))
    assert sweep(lambda fault: work_with_images(jobfs, fault), faults) >= 3


@pytest.mark.parametrize("error", DISK_ERRORS)
def test_a_disk_that_recovers_works_again_without_a_restart(jobfs, error):
    faults = (Fault("sync", at, getattr(errno, error), lasts=True, seed=at)
              for at in itertools.count(12, 11))
    assert sweep(lambda fault: fail_call(jobfs, fault, clear_fault=True), faults) >= 2


@pytest.mark.parametrize("call", STRIDE)
def test_a_full_disk_is_called_full(jobfs, call):
    """NFS and thinly provisioned volumes accept a write, and report ENOSPC at the sync."""
    daemon = FaultyDaemon(jobfs, Fault(call, {"write": 300, "sync": 20}[call], errno.ENOSPC, True))
    writer = JobWriter(jobfs, "job")
    writer.write([["open", "a"], *[["write", "a", 0, 100, 1], ["fsync", "a"]] * 200])
    daemon.cut_power()
    check_store(jobfs, [writer])
    assert writer.error == "ENOSPC" and "full" in writer.process.err, writer.process.err


@pytest.mark.parametrize("ignored", ["*/jobs.db-wal", "*/packs/*.db", "*/packs"])
def test_the_checks_fail_on_a_disk_that_ignores_syncs(jobfs, ignored):
    """A cut may happen to keep everything, so one failure among several is enough."""
    def is_caught(at):
        attempt = FaultRun(jobfs, Fault("sync", at, seed=at, ignore=ignored))
        try:
            attempt.check()
        except (AssertionError, OSError):
            return True
        return False

    assert any(map(is_caught, range(30, 70)))
    jobfs("stop")
