"""The daemon is killed at random moments under load, and keeps what it had acknowledged.

The suite kills it 9 times, and `tests/run -o faults=all` 360 times. The seed fixes the calls and
the delays, but not how the processes interleave.
"""

import itertools
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KIB, MIB, fill, noise, python, read, sha256, snapshot, write
from harness.faults import is_long_run
from harness.history import History
from harness.image_writer import ImageWriter
from harness.writers import HostWriter, JobWriter, RootWriter, check_store

KILLS_PER_STORE = 5
NAMES = "abcd"


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        stores = 200 // KILLS_PER_STORE if is_long_run(metafunc.config) else 1
        metafunc.parametrize("seed", range(stores))


class Script:
    """Random steps that are valid in their order, and leave no file open."""

    def __init__(self, rng):
        self.rng = rng
        self.sizes, self.open = {}, set()

    def steps(self, count):
        actions = [self.append] * 4 + [self.overwrite] * 3 + [self.fsync, self.close] * 2 + [
            self.truncate, self.replace, self.remove]
        for _ in range(count):
            yield from self.rng.choice(actions)(self.rng.choice(NAMES))
        for name in NAMES:
            yield from self.close(name)

    def reach(self, name):
        if name not in self.open:
            self.open.add(name)
            self.sizes.setdefault(name, 0)
            yield ["open", name]

    def write(self, name, offset):
        size = self.rng.randint(16, self.rng.choice([100, 8 * KIB, 100 * KIB, MIB]))
        yield from self.reach(name)
        self.sizes[name] = max(self.sizes[name], offset + size)
        # Few seeds, so that writers share chunks, some of which are about to be collected.
        yield ["write", name, offset, size, self.rng.randrange(50)]

    def append(self, name):
        size = self.sizes.get(name, 0)
        return self.write(name, size) if size < 2 * MIB else self.truncate(name)

    def overwrite(self, name):
        return self.write(name, self.rng.randint(0, self.sizes.get(name, 0)))

    def truncate(self, name):
        yield from self.reach(name)
        self.sizes[name] = self.rng.randint(0, self.sizes[name] + KIB)
        yield ["truncate", name, self.sizes[name]]

    def fsync(self, name):
        yield from self.reach(name)
        yield ["fsync", name]

    def close(self, name):
        if name in self.open:
            self.open.remove(name)
            yield ["close", name]

    def replace(self, name):
        """Without an fsync, as most programs do it."""
        yield from self.close(name)
        yield from self.write("new", 0)
        yield from self.close("new")
        self.sizes[name] = self.sizes.pop("new")
        yield ["rename", "new", name]

    def remove(self, name):
        yield from self.close(name)
        if self.sizes.pop(name, None) is not None:
            yield ["unlink", name]


class Load:
    """Two jobs in artifacts, one in its root, one and the host in a space, and rm and gc."""

    def __init__(self, jobfs):
        self.jobfs = jobfs
        self.writers, self.finished = [], []
        self.numbers = itertools.count()
        self.killing = threading.Event()
        self.mount = jobfs.mount
        (self.mount / "spaces/shared").mkdir()

    def job(self):
        return JobWriter(self.jobfs, f"job{next(self.numbers)}")

    def job_in_root(self):
        return RootWriter(self.jobfs, f"job{next(self.numbers)}")

    def job_in_space(self):
        return JobWriter(self.jobfs, f"job{next(self.numbers)}", space="shared")

    def host(self):
        return HostWriter(self.mount, f"spaces/shared/host{next(self.numbers)}")

    def keep_writing(self, make_writer, most_steps, rng):
        while not self.killing.is_set():
            writer = make_writer()
            self.writers.append(writer)
            steps = Script(rng).steps(rng.randint(1, most_steps))
            went_well = writer.write(itertools.takewhile(lambda _: not writer.error, steps))
            assert went_well or self.killing.is_set(), (writer.error, writer.process.err)
            if isinstance(writer, JobWriter):
                self.finished.append(writer)

    def keep_cleaning(self, rng):
        while not self.killing.wait(rng.uniform(0, 0.2)):
            if len(self.finished) > 2:
                writer = self.finished.pop(rng.randrange(len(self.finished)))
                # A job that an earlier kill cut off may never have been stored.
                assert writer.remove() or self.killing.is_set() or writer.process.status != 0
            collection = self.jobfs("gc", status=(0, 1))
            assert collection.status == 0 or self.killing.is_set(), collection.err

    def run_until_killed(self, rng):
        self.killing.clear()
        kinds = [(self.job, 15), (self.job, 150), (self.job_in_root, 60),
                 (self.job_in_space, 100), (self.host, 200)]
        with ThreadPoolExecutor(len(kinds) + 1) as pool:
            tasks = [pool.submit(self.keep_writing, *kind, random.Random(rng.random()))
                     for kind in kinds]
            tasks.append(pool.submit(self.keep_cleaning, random.Random(rng.random())))
            try:
                time.sleep(rng.uniform(0.1, 1.2))
            finally:
                self.killing.set()
                self.jobfs.crash()
        for task in tasks:
            task.result()


def test_kills_under_load_lose_nothing_that_was_acknowledged(jobfs, seed, record_property):
    jobfs.configure("limits: {store_bytes: 512MiB}")  # for packs of 16 MiB, so that several fill
    rng = random.Random(seed)
    load = Load(jobfs)
    for _ in range(KILLS_PER_STORE):
        load.run_until_killed(rng)
        check_store(jobfs, load.writers)
        # It also makes sure that even a very slow machine has had something to lose.
        load.writers.append(load.job())
        assert load.writers[-1].write(Script(rng).steps(10))
    record_property("kills", KILLS_PER_STORE)
    record_property("fsyncs", sum(writer.syncs for writer in load.writers))
    record_property("writers", len(load.writers))
    record_property("writers cut off", sum(bool(writer.error) for writer in load.writers))
    record_property("removals", sum(bool(getattr(it, "removal", None)) for it in load.writers))


def stamp(name):
    write("data", noise(100 * KIB, name))
    shutil.rmtree("d", ignore_errors=True)
    write(f"d/{name}")


class JobChain:
    """Jobs of a few commands, each from the last one's files, with the older ones removed."""

    def __init__(self, jobfs):
        self.jobfs = jobfs
        self.numbers = itertools.count()
        self.source, self.returned = None, {}

    def grow(self, rng, killing):
        def works(*arguments):
            return not killing.is_set() and self.jobfs(*arguments, status=None).status == 0

        for job_id in (f"line{number}" for number in self.numbers):
            if not works("create", "--id", job_id, *["--from", self.source] * bool(self.source)):
                return
            for number in range(1, rng.randint(2, 6)):
                if not works("exec", job_id, "--", *python(stamp, f"{job_id}@{number}")):
                    return
                self.returned[job_id], self.source = number, job_id
            if works("finish", job_id) and len(self.returned) > 1:
                works("rm", oldest := next(iter(self.returned)))
                del self.returned[oldest]

    def check(self):
        for job in map(self.jobfs.job, self.jobfs.job_ids):
            numbers = [int(path.name) for path in (job.dir / "checkpoints").iterdir()]
            assert max(numbers, default=0) >= self.returned.get(job.id, 0)
            for number in numbers:
                top, name = job.dir / f"checkpoints/{number}", f"{job.id}@{number}"
                assert snapshot(top) == {"data": sha256(noise(100 * KIB, name)), "d": "directory",
                                         f"d/{name}": sha256(b"")}
            assert {path: each["sha256"] for path, each in job.artifacts.items()} == {
                path: what for path, what in snapshot(job.files).items() if what != "directory"}
        assert set(self.returned) <= set(self.jobfs.job_ids)
        self.jobfs("verify")


def test_kills_among_checkpoints_and_forks_leave_each_whole(jobfs, seed):
    jobfs.configure("limits: {history_bytes: 150KiB}")
    rng, chain = random.Random(seed), JobChain(jobfs)
    for _ in range(2):
        killing = threading.Event()
        jobfs("mount")
        with ThreadPoolExecutor(1) as pool:
            growing = pool.submit(chain.grow, random.Random(rng.random()), killing)
            time.sleep(rng.uniform(0.3, 1.5))
            killing.set()
            jobfs.crash()
        growing.result()
        chain.check()
    for job_id in jobfs.job_ids:
        jobfs("cancel", job_id, status=None)  # a create that the kill met may have begun anew
        jobfs("rm", job_id)
    jobfs("gc")
    assert jobfs.sql("select count(*) from volume union select count(*) from chunk") == ["0"]


def keep_changing_images(writer, numbers, rng, killing):
    while not killing.is_set():
        name, job_id = rng.choice(NAMES), f"maker{next(numbers)}"
        bases = [base for base, contents in writer.allowed.items() if None not in contents]
        choices = [(writer.add, name)]
        if bases:
            choices += 4 * [(writer.commit, job_id, rng.choice(bases), name)]
            choices += [(writer.remove, rng.choice(bases))]
        choices += [(writer.remove_job, it) for it in writer.returned]
        action, *arguments = rng.choice(choices)
        assert action(*arguments) or killing.is_set(), (action.__name__, arguments)


def test_kills_among_imports_and_commits_leave_each_image_whole(jobfs, seed):
    rng, writer, numbers = random.Random(seed), ImageWriter(jobfs), itertools.count()
    assert writer.add("a")
    for _ in range(2):
        killing = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(keep_changing_images, writer, numbers,
                                   random.Random(rng.random()), killing)
            time.sleep(rng.uniform(0.1, 1))
            killing.set()
            jobfs.crash()
        changing.result()
        writer.check()
    writer.check_that_nothing_else_is_left()


@pytest.mark.parametrize("files, complaint", [
    ({}, "the names"),
    ({"a": b""}, "a is old"),
    ({"a": b"\0" * 9000}, "a is old or a mix"),
    ({"a": b"", "b": b""}, "the names"),
])
def test_the_check_objects_to_a_loss_or_a_mix(tmp, files, complaint):
    history = History()
    for step in [["open", "a"], ["write", "a", 0, 9000, 1], ["fsync", "a"], ["close", "a"],
                 ["open", "new"], ["write", "new", 0, 9000, 2], ["close", "new"],
                 ["rename", "new", "a"]]:
        history.begin(step)
        history.end(step)
    for name, content in files.items():
        write(name, content)
    with pytest.raises(AssertionError, match=complaint):
        history.check(tmp)


@pytest.mark.root_only
@pytest.mark.parametrize("daemon", ["running", "stopped", "killed"])
def test_reads_rm_and_gc_work_on_a_full_disk(jobfs, tmpfs, daemon):
    def write_noise(size, seed):
        write("data", noise(size, seed))

    disk = tmpfs("24M")
    small = jobfs.other(store=disk / "store")
    kept = small.run(python(write_noise, 300 * KIB, 1))
    large = small.run(python(write_noise, 10 * MIB, 2))
    if daemon == "stopped":
        small("stop")
    elif daemon == "killed":
        small.crash()
    assert fill(disk / "filler", 32 * MIB, 4096)[1] == "ENOSPC"

    assert sha256(read(large.files / "data")) == sha256(noise(10 * MIB, 2))
    small("rm", large.id)
    small("gc")
    assert shutil.disk_usage(disk).free > 8 * MIB
    small.run(python(write_noise, 4 * MIB, 3))
    small("verify")
    assert sha256(read(kept.files / "data")) == sha256(noise(300 * KIB, 1))
