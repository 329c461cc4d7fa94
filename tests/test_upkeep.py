"""rm, du, gc, retention, verify and backup: beside running jobs, and on a full disk."""

import contextlib
import errno
import os
import pty
import select
import signal
import sys
import time

import pytest

from harness import (KIB, MIB, Process, fails_with, fill, noise, python, read, sha256, snapshot,
                     wait_until, write)


def write_noise(files):
    for name, (size, seed) in files.items():
        write(name, noise(size, seed))


def job_with(jobfs, **files):
    """Each file is given as (size, seed)."""
    return jobfs.run(python(write_noise, files))


def hashes(**files):
    return {name: sha256(noise(size, seed)) for name, (size, seed) in files.items()}


def on_disk(jobfs):
    """While the daemon runs, and may remove a file that was just listed."""
    total = 0
    for path in jobfs.store.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def churn():
    """Keeps replacing a file, and reading back one that stays, until stdin ends."""
    write("stays", noise(MIB, 100))
    print("ready")
    seed = 0
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        seed = (seed + 1) % 5  # so that it keeps matching chunks that have just become garbage
        with open("next", "wb") as file:
            file.write(noise(MIB, seed))
            os.fsync(file.fileno())
        os.rename("next", "changes")
    return seed


def test_rm_removes_a_job_everywhere_and_frees_its_id(jobfs):
    gone, kept = jobfs.run("mkdir d; echo old > d/a", id="same"), jobfs.run("echo kept > a")
    assert read(gone.files / "d/a") == b"old\n"  # so that the kernel has it cached
    jobfs("rm", "same")
    assert not gone.dir.exists() and os.listdir(jobfs.mount / "jobs") == [kept.id]
    assert jobfs.job_ids == jobfs.sql("select job_id from artifacts") == [kept.id]
    again = jobfs.run("echo new > b", id="same")
    assert snapshot(again.files) == {"b": sha256(b"new\n")}


def test_rm_is_durable_when_it_returns(jobfs):
    job = jobfs.run("echo a > a")
    jobfs("rm", job.id)
    jobfs.crash()
    assert jobfs.job_ids == []
    jobfs("gc")
    assert jobfs.sql("select count(*) from inode; select count(*) from chunk") == ["0", "0"]


def test_rm_refuses_a_running_or_unknown_job_and_goes_on(jobfs):
    finished = jobfs.run("true")
    running = jobfs.start("echo ready; read").expect("ready")
    said = jobfs("rm", running.id, "nowhere", finished.id, status=1).err
    assert "still running" in said and "nowhere" in said
    assert jobfs.job_ids == [running.id]
    running.send().wait()


def test_a_file_that_is_open_outlasts_its_job(jobfs):
    job = job_with(jobfs, big=(3 * MIB, 1))
    jobfs("stop")
    with open(job.files / "big", "rb") as file:
        jobfs("rm", job.id)
        jobfs("gc")
        assert file.read() == noise(3 * MIB, 1)


def test_du_shows_what_sharing_compression_and_holes_saved(jobfs):
    for _ in range(3):
        job_with(jobfs, same=(2 * MIB, 1))
    text = jobfs.run("head -c 1M <(yes a line of text) > text; truncate -s 8M hole")
    jobfs.run("head -c 1000 /dev/urandom > /spaces/shared/a", space="shared")
    report = jobfs("du", "--json").json
    assert report["logical_bytes"] == 15 * MIB + 1000 and report["hole_bytes"] == 8 * MIB
    assert 4 * MIB <= report["saved_by_sharing_bytes"] < 5 * MIB
    assert report["saved_by_compression_bytes"] > 256 * KIB
    assert abs(report["stored_bytes"] - on_disk(jobfs)) < MIB
    assert dict(job_id=text.id, logical_bytes=9 * MIB, files=2, history_bytes=0) in report["jobs"]
    assert report["spaces"] == [dict(space="shared", logical_bytes=1000, files=1, history_bytes=0)]


def test_gc_returns_the_disk_and_keeps_what_is_shared(jobfs):
    kept = {"shared": (2 * MIB, 1), "small": (10 * KIB, 2)}
    small = {f"small{n}": (20 * KIB, 100 + n) for n in range(400)}
    gone = job_with(jobfs, own=(12 * MIB, 3), **kept, **small)
    stays = job_with(jobfs, **kept)
    assert on_disk(jobfs) > 21 * MIB
    jobfs("rm", gone.id)
    jobfs("gc")
    assert on_disk(jobfs) < 3.2 * MIB
    jobfs("stop")
    assert snapshot(stays.files) == hashes(**kept)
    jobfs("verify")


def test_garbage_is_collected_without_being_asked(jobfs):
    jobfs("rm", job_with(jobfs, big=(12 * MIB, 1)).id)
    wait_until(lambda: not list((jobfs.store / "packs").iterdir()), "the pack has gone")


def test_a_job_that_keeps_overwriting_fills_no_store(jobfs):
    def overwrite():
        with open("data", "wb") as file:
            for seed in range(60):
                content = noise(2 * MIB, seed)
                os.pwrite(file.fileno(), content, 0)
                os.fsync(file.fileno())
                time.sleep(0.05)

    jobfs.configure("limits: {store_bytes: 100MiB}")
    job = jobfs.run(overwrite)
    assert read(job.files / "data") == noise(2 * MIB, 59)


def test_upkeep_beside_a_job_that_matches_garbage(jobfs, tmp):
    jobfs.configure("limits: {store_bytes: 128MiB}")  # for small packs
    job = jobfs.start(churn).expect("ready")
    for turn in range(5):
        jobfs("gc")
        jobfs("verify")
        jobfs("backup", tmp / f"backup{turn}")
    seed = job.wait().json
    jobfs("stop")
    assert snapshot(job.files) == hashes(stays=(MIB, 100), changes=(MIB, seed))
    for turn in range(5):
        copy = jobfs.other(store=tmp / f"backup{turn}")
        copy("verify")
        assert copy("cat", job.id, "stays").stdout == noise(MIB, 100)
        assert copy("show", job.id, "--json").json["end_reason"] == "daemon_lost"


def test_retention_removes_finished_jobs_only(jobfs):
    jobfs.run("echo old > a", id="before")
    jobfs("stop")
    jobfs.configure("retention: 1s")
    running = jobfs.start("echo ready; read", id="running").expect("ready")
    jobfs.run("echo kept > /spaces/s/a", space="s")
    wait_until(lambda: jobfs.job_ids == ["running"], "the finished jobs have expired")
    assert read(jobfs.mount / "spaces/s/a") == b"kept\n"
    running.send().wait()


def test_retention_keeps_a_job_for_its_time(jobfs):
    jobfs.configure("retention: 1h")
    old, recent = jobfs.run("true"), jobfs.run("true")
    jobfs("stop")
    jobfs.sql(f"update job set finished_at = finished_at - 3601e9 where name = '{old.id}'")
    wait_until(lambda: jobfs.job_ids == [recent.id], "the old job has expired")


def flip_where(path, needle):
    """Everywhere, since a page may have a stale copy in its free space."""
    assert needle in read(path)
    write(path, read(path).replace(needle, bytes([needle[0] ^ 1]) + needle[1:]))


@pytest.mark.parametrize("size", [2 * MIB, 2 * KIB], ids=["in a pack", "in jobs.db"])
def test_verify_names_every_path_that_a_flipped_bit_hits(jobfs, size):
    first = job_with(jobfs, hit=(size, 1), sound=(size, 2))
    second = job_with(jobfs, **{"d/copy\n": (size, 1)})
    jobfs.run("cp /inputs/hit /spaces/s/too", input=first.files / "hit", space="s")
    assert jobfs("verify", "--json").json["ok"]
    jobfs("stop")
    [holder] = (jobfs.store / "packs").iterdir() if size > MIB else [jobfs.store / "jobs.db"]
    flip_where(holder, noise(size, 1)[1000:1016])

    found = jobfs("verify", "--json", status=1).json["damage"]
    assert {(each.get("job_id") or each["space"], each["path"]) for each in found} == {
        (first.id, "artifacts/hit"), (second.id, "artifacts/d/copy\n"), ("s", "too")}
    assert "d/copy\\n" in jobfs("verify", status=1).out
    with fails_with(errno.EIO):
        read(first.files / "hit")
    assert read(first.files / "sound") == noise(size, 2)

    # Good bytes are never given up for damaged ones that have the same hash.
    assert read(job_with(jobfs, again=(size, 1)).files / "again") == noise(size, 1)
    jobfs("stop")
    assert jobfs("cat", "latest", "again").stdout == noise(size, 1)


@pytest.mark.parametrize("damage", [
    "update chunk set refs = refs + 1 where id = (select min(id) from chunk)",
    "delete from chunk where id = (select min(id) from chunk)",
    "update list set sha256 = zeroblob(32) where size > 0",
    "update list set items = items || x'00', size = size + 1 where size > 0",
    "update inode set size = 5 where size > 1000",
])
def test_verify_finds_damage_to_the_index(jobfs, damage):
    job_with(jobfs, a=(MIB, 1))
    jobfs("stop")
    jobfs.sql(damage)
    assert "damaged" in jobfs("verify", status=1).out


def test_verify_sees_damage_that_came_while_the_daemon_ran(jobfs):
    job = job_with(jobfs, a=(200 * KIB, 1))
    assert read(job.files / "a") == jobfs("cat", job.id, "a").stdout
    [pack] = (jobfs.store / "packs").glob("*.db")
    flip_where(pack, noise(200 * KIB, 1)[1000:1016])
    assert "artifacts/a" in jobfs("verify", status=1).out


def test_a_lost_pack_is_reported_and_harms_no_other_file(jobfs):
    job = job_with(jobfs, big=(MIB, 1), small=(KIB, 2))
    jobfs("stop")
    for pack in (jobfs.store / "packs").iterdir():
        pack.unlink()
    later = job_with(jobfs, other=(MIB, 3))
    assert [each["path"] for each in jobfs("verify", "--json", status=1).json["damage"]] == [
        "artifacts/big"]
    assert read(job.files / "small") == noise(KIB, 2)
    assert read(later.files / "other") == noise(MIB, 3)


@pytest.mark.parametrize("loss", [os.unlink, write], ids=["removed", "emptied"])
def test_a_store_that_lost_its_index_is_refused_and_keeps_its_packs(jobfs, loss):
    job = job_with(jobfs, big=(MIB, 1))
    jobfs("stop")
    index = read(jobfs.store / "jobs.db")
    loss(jobfs.store / "jobs.db")
    jobfs("ls", status=1).complains("jobs.db", "packs")
    write(jobfs.store / "jobs.db", index)
    assert read(job.files / "big") == noise(MIB, 1)


def test_a_backup_opens_by_itself_with_everything(jobfs, tmp):
    files = {"big": (3 * MIB, 1), "d/small": (KIB, 2)}
    job = job_with(jobfs, **files)
    with open(jobfs.mount / "jobs" / job.id / "artifacts.json") as listing:
        records = listing.read()
    (jobfs.mount / "spaces/s").mkdir()
    write(jobfs.mount / "spaces/s/fresh", "written a moment ago")
    jobfs("backup", tmp / "backup")
    jobfs("rm", job.id)
    jobfs("gc")

    copy = jobfs.other(store=tmp / "backup")
    assert snapshot(copy.mount / "jobs" / job.id / "artifacts") == {
        **hashes(**files), "d": "directory"}
    assert (copy.mount / "jobs" / job.id / "artifacts.json").read_text() == records.replace(
        str(jobfs.mount), str(copy.mount))  # in each host_path
    assert read(copy.mount / "spaces/s/fresh") == b"written a moment ago"
    copy("verify")


def test_a_backup_overwrites_nothing(jobfs, tmp):
    write("taken/mine", "mine")
    jobfs("backup", "taken", status=1).complains("taken")
    assert snapshot("taken") == {"mine": sha256(b"mine")}


@pytest.mark.parametrize("command", [["gc"], ["verify"], ["backup", "copy"]], ids=lambda c: c[0])
def test_progress_shows_on_a_terminal_only(jobfs, command):
    job_with(jobfs, a=(MIB, 1))
    assert "\r" not in jobfs(*command).err
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        jobfs(*[word.replace("copy", "second") for word in command], stderr=stderr)
        os.set_blocking(ours, False)
        assert b"\r" in (terminal.read(4096) or b"")


@pytest.mark.root_only
@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_reads_rm_and_gc_work_on_a_disk_with_no_byte_left(jobfs, tmpfs, daemon):
    disk = tmpfs("40M")
    small = jobfs.other(store=disk / "store")
    kept = job_with(small, a=(300 * KIB, 1))
    gone = job_with(small, big=(8 * MIB, 2), **{f"f{n}": (4 * KIB, n) for n in range(500)})
    small("stop")  # or the daemon could yet give back the write reserve of those 8 MiB
    if daemon == "running":
        small("status")
    assert fill(disk / "filler", 40 * MIB, 4 * KIB)[1] == "ENOSPC"
    time.sleep(0.03)  # a daemon trusts its last look at the disk for 20 ms

    assert read(kept.files / "a") == noise(300 * KIB, 1)
    small.refuses("full")
    small("rm", gone.id)
    small("gc")
    assert read(job_with(small, b=(4 * MIB, 3)).files / "b") == noise(4 * MIB, 3)
    small("verify")


def test_rm_keeps_a_running_jobs_input(jobfs):
    source = jobfs.run("echo kept > a")
    reader = jobfs.start("echo ready; read; cat /inputs/a", input=source.files / "a")
    reader.expect("ready")
    jobfs("rm", source.id, status=1).complains("input", reader.id)
    assert reader.send().wait().out == "kept\n"
    jobfs("rm", source.id)


def test_a_suspended_backup_holds_up_no_collection_and_ends_whole(jobfs, tmp):
    kept = job_with(jobfs, a=(48 * MIB, 1))
    backup = Process(["jobfs", "backup", tmp / "copy"], env=jobfs.env)
    while not list(tmp.glob("copy/packs/*")) and backup.popen.poll() is None:
        pass
    backup.signal(signal.SIGSTOP)
    jobfs("rm", kept.id, job_with(jobfs, b=(48 * MIB, 2)).id)
    jobfs("gc")
    assert on_disk(jobfs) < 90 * MIB
    backup.signal(signal.SIGCONT).wait()
    copy = jobfs.other(store=tmp / "copy")
    assert sha256(copy("cat", kept.id, "a").stdout) == sha256(noise(48 * MIB, 1))


def test_a_pack_that_is_no_database_does_not_stop_a_backup(jobfs, tmp):
    job = job_with(jobfs, big=(MIB, 1), small=(KIB, 2))
    jobfs("stop")
    [pack] = (jobfs.store / "packs").iterdir()
    write(pack, bytes(100) + read(pack)[100:])
    jobfs("backup", tmp / "copy")
    copy = jobfs.other(store=tmp / "copy")
    assert copy("cat", job.id, "small").stdout == noise(KIB, 2)
    assert "artifacts/big" in copy("verify", status=1).out
