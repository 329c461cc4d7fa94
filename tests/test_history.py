"""Checkpoints, jobs that start from them, and their budget."""

import errno
import os
import random
import shutil

import pytest

from harness import (KIB, MIB, fails_with, noise, python, read, sha256, snapshot, wait_until, write)

FIRST_SEED, _, LAST_SEED = os.environ.get("JOBFS_TEST_SEEDS", "1-2").partition("-")


def checkpoints(job):
    return [int(name) for name in os.listdir(job.dir / "checkpoints")]


def data_of(job, kind):
    return [event["data"] for event in job.events if event["type"] == kind]


def fork(jobfs, source, **options):
    return jobfs.create(**{"from": source}, **options)


def replace(name, size, seed):
    write(name, noise(size, seed))


def test_each_command_leaves_a_checkpoint_that_never_changes(jobfs):
    job = jobfs.create()
    job.exec("mkdir d; echo one > d/a; echo gone > b; ln -s /artifacts/d/a link")
    first = job.dir / "checkpoints/1"
    assert read(first / "d/a") == b"one\n"
    job.exec("echo two > d/a; rm b; exit 3", status=3)
    job.exec("true")
    for _ in "live", "after a restart":
        assert checkpoints(job) == [1, 2, 3]
        assert read(first / "link") == b"one\n" and read(first / "b") == b"gone\n"
        assert snapshot(job.dir / "checkpoints/2") == snapshot(job.dir / "checkpoints/3")
        assert read(job.dir / "checkpoints/2/link") == read(job.files / "link") == b"two\n"
        with fails_with(errno.EROFS, errno.EACCES):
            write(first / "b")
        for name in "0", "4", "01", "+1", "1 ", "9" * 30:
            assert not (job.dir / "checkpoints" / name).exists()
        jobfs("stop")


def test_a_file_that_is_open_at_a_checkpoint_is_there_as_it_was(jobfs):
    job = jobfs.create()
    job.exec("mkfifo ~/go ~/done; exec 3> log; echo one >&3; mkdir d; ln log d/same;"
             "(cat ~/go; echo two >&3; exec 3>&-; echo > ~/done) &")
    job.exec("echo > ~/go; cat ~/done")
    assert read(job.dir / "checkpoints/1/log") == b"one\n"
    assert job.statuses == {"d/same": "available", "log": "available"}
    assert jobfs("diff", f"{job.id}@1", job.id, "--json").json["changed"] == ["d/same", "log"]
    started = fork(jobfs, f"{job.id}@1")
    assert [(each["status"], each["sha256"]) for each in started.artifacts.values()] == [
        ("incomplete", sha256(b"one\n"))] * 2
    assert started.record["usage"].items() >= dict(files=2, bytes=4, incomplete=2).items()


def test_a_fork_copies_nothing_and_outlives_its_source(jobfs):
    source = jobfs.create()
    source.exec(python(replace, "large", 8 * MIB, 1))
    source.exec("mkdir many; touch many/{1..2000}")
    source.exec("rm large")
    before = jobfs.stored_bytes()
    job = fork(jobfs, f"{source.id}@2")
    job.exec("rm many/7; echo new > many/8")
    assert data_of(job, "command.finished")[0].items() >= dict(changed=1, removed=1).items()
    assert [each["path"] for each in data_of(job, "artifact.update")] == ["many/8"]
    assert jobfs.stored_bytes() - before < 100 * KIB
    assert read(source.files / "many/8") == b""

    jobfs("rm", source.id)
    jobfs("gc")
    assert read(job.files / "large") == noise(8 * MIB, 1) and len(job.artifacts) == 2000
    assert job.artifacts["many/9"]["provenance"]["command"].endswith("{1..2000}'")
    assert (job.dir / "checkpoints/0/many/7").exists()
    jobfs("verify")
    jobfs("rm", job.id)
    jobfs("gc")
    assert jobfs.stored_bytes() < MIB


def test_a_fork_is_refused_with_the_reason(jobfs):
    job = jobfs.run("head -c 1M /dev/zero > a; touch b c")
    for source, words in {"@2": "the newest is 1", "@x": "number", "@-1": "number",
                          "@": "number", "x@1": "no job"}.items():
        jobfs.refuses(words, **{"from": job.id + source})
    jobfs.refuses("--max-bytes", max_bytes="1K", **{"from": job.id})
    jobfs.refuses("--max-files", max_files="2", **{"from": job.id})


def test_a_loop_of_commands_stays_within_the_budget(jobfs):
    jobfs.configure("limits: {history_bytes: 4MiB}")
    seed = jobfs.run(python(replace, "data", 100 * KIB, 0))
    job = fork(jobfs, seed.id, max_bytes="2MiB")
    for number in range(1, 25):
        job.exec(python(replace, "data", MIB, number))
    assert checkpoints(job) == [21, 22, 23, 24]
    assert data_of(job, "checkpoint.dropped") == [{"number": n} for n in range(1, 21)]
    assert read(job.dir / "checkpoints/21/data") == noise(MIB, 21)
    assert jobfs("diff", f"{job.id}@0", job.id, "--json").json["changed"] == ["data"]
    jobfs("diff", f"{job.id}@3", status=1).complains("history_bytes")
    assert 3 * MIB < jobfs("du", "--json").json["history_bytes"] <= 4 * MIB
    jobfs("gc")
    assert jobfs.stored_bytes() < 6 * MIB


def test_names_alone_count_against_the_budget(jobfs):
    jobfs.configure("limits: {history_bytes: 1MiB}")
    job = jobfs.create()
    for number in range(12):
        job.exec(f"rm -rf d*; mkdir d{number}; touch d{number}/{'x' * 200}{{1..300}}")
    assert 1 < len(checkpoints(job)) < 6
    wait_until(lambda: int(jobfs.sql("select count(*) from record where not gone")[0])
               == 300 * len(checkpoints(job)), "the rows of dropped checkpoints are deleted")


def replace_attributes(number):
    for name in os.listdir():
        os.removexattr(name, "user.a")
        os.unlink(name)
    for each in range(4):
        write(f"{number}-{each}")
        os.setxattr(f"{number}-{each}", "user.a", noise(30_000, 4 * number + each))


def scatter_bytes(number):
    with open("sparse", "wb") as file:
        for each in range(1200):
            os.pwrite(file.fileno(), b"%d.%d" % (number, each), each * 8 * KIB)


@pytest.mark.parametrize("change", [replace_attributes, scatter_bytes])
def test_what_takes_rows_and_no_size_counts_against_the_budget(jobfs, change):
    jobfs.configure("limits: {history_bytes: 200KiB}")
    job = jobfs.create()
    for number in range(4):
        job.exec(python(change, number))
    assert 1 <= len(checkpoints(job)) <= 2


@pytest.mark.parametrize("idle_commands", [0, 2])
def test_nothing_keeps_what_a_job_started_with_past_the_budget(jobfs, idle_commands):
    jobfs.configure("limits: {history_bytes: 1MiB}")
    seed = jobfs.run(python(replace, "data", 4 * MIB, 0))
    job = fork(jobfs, seed.id)
    for command in ["true"] * idle_commands + ["rm data"]:
        job.exec(command)
    assert checkpoints(job) == [idle_commands + 1]
    jobfs("rm", seed.id)
    jobfs("gc")
    assert jobfs.stored_bytes() < 2 * MIB


@pytest.mark.parametrize("flags", [os.O_PATH, os.O_RDONLY])
def test_a_removed_file_that_is_still_held_is_in_no_later_checkpoint(jobfs, flags):
    jobfs.configure("limits: {history_bytes: 1MiB}")
    job = jobfs.create()
    job.exec(python(replace, "data", 4 * MIB, 0))
    held = os.open(job.files / "data", flags)
    job.exec("rm data")
    job.exec("true")
    jobfs("gc")
    assert checkpoints(job) == [2, 3] and read(f"/proc/self/fd/{held}") == noise(4 * MIB, 0)
    assert fork(jobfs, f"{job.id}@2").finish().record["usage"]["bytes"] == 0
    os.close(held)
    job.exec("true")
    assert checkpoints(job) == [2, 3, 4]
    jobfs("stop")
    jobfs("gc")
    assert jobfs.stored_bytes() < 2 * MIB


def test_a_removed_job_leaves_only_what_its_forks_still_show(jobfs):
    source = jobfs.create()
    source.exec(python(replace, "data", 4 * MIB, 0))
    source.exec("echo kept > note")
    middle, sibling = jobfs.run("rm data", **{"from": source.id}), fork(jobfs, source.id)
    heir = fork(jobfs, middle.id)
    jobfs("rm", source.finish().id, middle.id)
    jobfs("gc")
    assert read(sibling.files / "data") == noise(4 * MIB, 0)
    jobfs("rm", sibling.finish().id)
    jobfs("gc")
    assert jobfs.stored_bytes() < 2 * MIB
    assert snapshot(heir.files) == {"note": sha256(b"kept\n")} and list(heir.artifacts) == ["note"]


def test_a_dropped_checkpoint_stays_for_those_who_use_it(jobfs):
    jobfs.configure("limits: {history_bytes: 1KiB}")
    job = jobfs.create()
    job.exec(python(replace, "data", MIB, 1))
    reader, started = jobfs.create(input_job=f"{job.id}@1:old"), fork(jobfs, f"{job.id}@1")
    with open(job.dir / "checkpoints/1/data", "rb") as held:
        job.exec(python(replace, "data", MIB, 2))
        assert checkpoints(job) == [2] and not (job.dir / "checkpoints/1").exists()
        jobfs("gc")
        assert reader.exec("cat /inputs/old/data").stdout == noise(MIB, 1)
        assert read(started.files / "data") == noise(MIB, 1)
        for each in reader, started:
            jobfs("finish", each.id)
            jobfs("rm", each.id)
        jobfs("gc")
        os.posix_fadvise(held.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert held.read() == noise(MIB, 1)


def test_verify_and_backup_cover_what_only_a_checkpoint_has(jobfs, tmp):
    job = jobfs.create()
    job.exec("true")
    job.exec(python(replace, "old", MIB, 1))
    job.exec("rm old")
    jobfs("backup", tmp / "copy")
    copy = jobfs.other(store=tmp / "copy")
    assert read(copy.mount / "jobs" / job.id / "checkpoints/2/old") == noise(MIB, 1)
    jobfs("verify")
    jobfs("stop")
    [pack] = (jobfs.store / "packs").iterdir()
    write(pack, read(pack).replace(noise(MIB, 1)[500_000:500_008], bytes(8)))
    [damage] = jobfs("verify", "--json", status=1).json["damage"]
    assert (damage["job_id"], damage["path"]) == (job.id, "checkpoints/2/old")


def scramble(seed, top="."):
    """Some changes that depend only on the seed and the tree. Many fail, the same on both sides."""
    choose = random.Random(seed)

    def path():
        return os.path.join(top, *choose.choices(["a", "b", "c", ".git"], k=choose.randint(1, 3)))

    def append(one, _):
        with open(one, "ab") as file:
            file.write(b"more")

    changes = [lambda one, _: write(one, noise(choose.choice([0, 9, 70_000]), choose.randrange(4)))]
    changes = 3 * changes + [
        append, os.rename, os.rename, os.link, lambda one, _: os.unlink(one),
        lambda one, _: os.makedirs(one), lambda one, _: shutil.rmtree(one),
        lambda one, _: os.chmod(one, choose.choice([0o755, 0o775])),
        lambda one, _: os.setxattr(one, "user.mark", b"%d" % seed),
        lambda one, _: os.removexattr(one, "user.mark"),
    ]
    for _ in range(choose.choice([0, 6, 40])):
        try:
            choose.choice(changes)(path(), path())
        except OSError:
            pass


def state(top):
    def mark(path):
        return "user.mark" in os.listxattr(path) and os.getxattr(path, "user.mark")

    return {path: (what, (top / path).stat().st_mode, mark(top / path))
            for path, what in snapshot(top).items()}


def artifacts_in(files):
    return {path: (what, mode) for path, (what, mode, _) in files.items()
            if what != "directory" and ".git" not in path.split("/")[:-1]}


def difference(before, after):
    before, after = artifacts_in(before), artifacts_in(after)
    return {"added": sorted(after.keys() - before), "removed": sorted(before.keys() - after),
            "changed": sorted(it for it in before.keys() & after if before[it] != after[it])}


def check_command(jobfs, job, shown, before, after):
    """`shown` is what a UI knew of the job before the command."""
    expected = difference(before, after)
    assert jobfs("diff", job.id, "--json").json.items() >= expected.items()
    events = job.events
    start = max(at for at, event in enumerate(events) if event["type"] == "command.started")
    for event in events[start:]:
        if event["type"] == "artifact.update":
            shown[event["data"]["path"]] = event["data"]["sha256"]
        elif event["type"] == "artifact.removed":
            del shown[event["data"]["file_path"]]
        elif event["type"] == "command.finished":
            assert event["data"].items() >= {key: len(it) for key, it in expected.items()}.items()
    hashes = {path: what for path, (what, _) in artifacts_in(after).items()}
    assert shown == hashes == {path: each["sha256"] for path, each in job.artifacts.items()}


@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_a_chain_of_jobs_agrees_with_plain_directories(jobfs, tmp, seed):
    """Long enough that layers are merged, while checkpoints are dropped and sources removed."""
    choose = random.Random(seed)
    jobfs.configure("limits: {history_bytes: 200KiB}")
    chain, kept, source = [], {}, None
    for _ in range(20):
        plain = tmp / "plain"
        shutil.rmtree(plain, ignore_errors=True)
        plain.mkdir()
        for step in chain:
            scramble(step, plain)
        job = fork(jobfs, source) if source else jobfs.create()
        states, steps = [state(plain)], []
        shown = {path: what for path, (what, _) in artifacts_in(states[0]).items()}
        for _ in range(choose.randint(1, 3)):
            steps.append(choose.getrandbits(32))
            job.exec(python(scramble, steps[-1]))
            scramble(steps[-1], plain)
            states.append(state(plain))
            if len(steps) - 1 in checkpoints(job) or len(steps) == 1 and not source:
                check_command(jobfs, job, shown, *states[-2:])
            shown = {path: what for path, (what, _) in artifacts_in(states[-1]).items()}
        jobfs(*choose.choice([["finish", job.id], ["cancel", job.id], ["stop"]]))
        kept[job.id] = job, states
        number = choose.choice(checkpoints(job))
        chain, source = chain + steps[:number], f"{job.id}@{number}"
        if len(kept) > 3:
            jobfs("rm", kept.pop(choose.choice(list(kept)[:-1]))[0].id)
            jobfs("gc")
        for each, known in kept.values():
            assert state(each.files) == known[-1]
            for number in checkpoints(each):
                assert state(each.dir / f"checkpoints/{number}") == known[number]

    assert jobfs("verify", "--json").json["ok"]
    jobfs("rm", *kept)
    jobfs("gc")
    for table in "volume layer checkpoint inode entry xattrs record command events chunk".split():
        assert jobfs.sql(f"select count(*) from {table}") == ["0"], table
