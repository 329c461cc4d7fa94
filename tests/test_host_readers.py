"""What people and programs on the host find in the mount."""

import contextlib
import ctypes
import errno
import json
import os
import select
import sqlite3
import struct
from pathlib import Path

import pytest

from harness import MIB, fails_with, host, machine, noise, python, read, sha256, snapshot, write

IN_MODIFY, IN_CLOSE_WRITE, IN_MOVED_TO, IN_CREATE, IN_DELETE = 0x2, 0x8, 0x80, 0x100, 0x200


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
    "ln -s missing/../../job.json link",
    "ln -s /missing/{up}{secret} link",
    "ln -s {secret} next; ln -s next link",
    "mkdir -p a/b; ln -s ../../job.json a/b/l; ln -s b/l link; readlink a/b/l; mv a/b b",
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
        # These go on by spelling where a name is missing.
        for end in (host(["realpath", "-m", job.files / "link"]).out.rstrip("\n"),
                    (job.files / "link").resolve()):
            assert any(map(Path(end).is_relative_to, [job.files, "/proc/outside-the-job"]))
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


@pytest.mark.parametrize("directory, mode", [("artifacts", None), ("files", 0o600)])
def test_a_reader_that_races_a_replacement_gets_one_whole_version(jobfs, directory, mode):
    def keep_replacing(mode):
        os.replace(write("next", b"a" * 50_000, mode=mode), "file")
        print("ready")
        while not select.select([0], [], [], 0)[0]:
            for version in (b"b" * 70_000, b"a" * 50_000):
                os.replace(write("next", version, mode=mode), "file")

    job = jobfs.start(python(keep_replacing, mode)).expect("ready")
    file, last, changes = job.dir / directory / "file", None, 0
    while changes < 200:
        version = read(file)
        assert version in (b"a" * 50_000, b"b" * 70_000)
        changes += version != last
        last = version
    job.send().wait()


def test_inotify_reports_what_a_sandbox_writes(jobfs):
    job = jobfs.start("echo ready; read; echo x > a; mv a b; rm b").expect("ready")
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as watcher:
        mask = IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE
        assert libc.inotify_add_watch(watcher.fileno(), bytes(job.files), mask) > 0
        job.send().wait()
        events = struct.iter_unpack("4x I 8x c 15x", watcher.read(4096))
    assert list(events) == [(IN_CREATE, b"a"), (IN_MODIFY, b"a"), (IN_CLOSE_WRITE, b"a"),
                            (IN_MOVED_TO, b"b"), (IN_DELETE, b"b")]


def test_what_a_file_manager_does(jobfs):
    job = jobfs.run("""
        mkdir many; touch many/{1..300}; mkfifo pipe
        head -c 1M /dev/urandom > 'a photo.png'; chmod 600 'a photo.png'
    """)
    photo, before = job.files / "a photo.png", snapshot(job.dir)
    listed = jobfs.host(["gio", "list", "-l", "-a", "standard::content-type", job.files]).out
    assert sorted(line.split("\t")[0] for line in listed.splitlines()) == ["a photo.png", "many"]
    assert f"a photo.png\t{MIB}\t(regular)\tstandard::content-type=" in listed
    assert len(jobfs.host(["gio", "list", job.files / "many"]).out.split()) == 300
    jobfs.host(["gio", "copy", "--preserve", photo, "copy.png"])
    assert sha256(read("copy.png")) == job.artifacts["a photo.png"]["sha256"]
    assert int(host(["du", "-B1", photo]).out.split()[0]) == MIB
    jobfs.host(["gio", "trash", photo], status=1)
    assert snapshot(job.dir) == before and sorted(os.listdir(jobfs.mount)) == [
        "jobs", "latest", "spaces"]


def test_a_file_manager_saves_into_a_space(jobfs):
    file = write(jobfs.mount / "spaces/s/notes", "old", mode=0o640)
    jobfs.host(["gio", "save", file], stdin=b"new")
    jobfs.host(["gio", "copy", file, file.with_name("copy")])
    assert snapshot(file.parent) == dict.fromkeys(["notes", "copy"], sha256(b"new"))
    assert file.stat().st_mode & 0o777 == 0o640


def test_latest_and_ls_t_follow_the_newest_job(jobfs):
    mount, newest_first = jobfs.mount, []
    assert not os.path.lexists(mount / "latest")
    for name in ("m", "z", "a"):
        before = (mount / "jobs").stat().st_mtime_ns
        newest_first.insert(0, jobfs.run(f"echo -n {name} > name", id=name).id)
        assert read(mount / "latest/artifacts/name").decode() == name
        assert host(["ls", "-t", mount / "jobs"]).out.split() == newest_first
        assert (mount / "jobs").stat().st_mtime_ns > before  # or a file manager wouldn't refresh


def clone_the_only_job(database, count):
    """Running as many would take minutes. Clone N is called cN, and is N seconds older."""
    changes = {"volume": "volume + 3 * n", "logs": "logs + 3 * n"}
    tables = dict.fromkeys(["inode", "entry", "record"], changes)
    tables["volume"] = {"id": "id + 3 * n"}
    tables["job"] = {**changes, "name": "'c' || n", "nonce": "printf('%016x', n)",
                     "created_at": "created_at - n * 1000000000"}
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute("create temp table numbers (n)")
        db.executemany("insert into numbers values (?)", zip(range(1, count + 1)))
        for table, changed in tables.items():
            columns = [changed.get(name, name)
                       for _, name, *_ in db.execute(f"pragma table_info({table})")]
            db.execute(f"insert into {table} select {', '.join(columns)} from {table}, numbers")


def test_ten_thousand_jobs_are_all_listed(jobfs):
    jobfs.run("echo kept > file", id="c0")
    jobfs("stop")
    clone_the_only_job(jobfs.store / "jobs.db", 10_000)
    jobfs.run("true", id="new")
    newest_first = ["new", *(f"c{number}" for number in range(10_001))]
    jobs = jobfs.mount / "jobs"
    assert host(["ls", "-t", jobs]).out.split() == newest_first
    assert sorted(jobfs.job_ids) == sorted(newest_first)
    assert {line.split()[0] for line in jobfs("ls").out.splitlines()} >= set(newest_first)
    for name in newest_first[1::1000]:
        assert read(jobs / name / "artifacts/file") == b"kept\n"
        assert json.loads(read(jobs / name / "job.json"))["job_id"] == name


@pytest.fixture
def user_allow_other():
    """Returns what turns it on."""
    path = Path("/etc/fuse.conf")
    assert path in machine.mount_points(), "it must be the copy that tests/run binds there"
    yield lambda: path.write_text("user_allow_other\n")
    path.write_text("")


def assert_only_the_group_reads(jobfs):
    job = jobfs.run("umask 077; mkdir d; echo secret > d/file; echo shared > /spaces/s/file; "
                    "chmod 644 /spaces/s/file; touch /spaces/s/private", space="s")
    space = jobfs.mount / "spaces/s"
    paths = [job.files / "d/file", space / "file", job.dir / "job.json"]
    assert host(["cat", *paths], user="jobfs-member").out.startswith("secret\nshared\n{")
    for path in [*paths, job.dir.parent, space.parent]:
        assert "Permission denied" in host(["cat", path], status=1, user="jobfs-stranger").err
    for command in (["cat", space / "private"], ["touch", space / "new"], ["rm", "-f", paths[0]],
                    ["mkdir", space.parent / "new"], ["cat", jobfs.store / "jobs.db"]):
        host(command, status=1, user="jobfs-member")


@pytest.mark.root_only
def test_mount_group_admits_its_members_to_read(jobfs):
    jobfs.configure("mount: {group: jobfs-control}\n")
    assert_only_the_group_reads(jobfs)


@pytest.mark.root_only
def test_mount_group_without_root_needs_user_allow_other(jobfs, tmp, user_allow_other):
    rootless = jobfs.other(store=tmp / "own/store", user="jobfs-user")
    rootless.configure(f"mount: {{group: jobfs-control, path: {tmp}/own/mount}}\n")
    host("chown -R jobfs-user: own")
    rootless.refuses("user_allow_other")
    user_allow_other()
    assert_only_the_group_reads(rootless)


@pytest.mark.parametrize("event", ["restart", "crash", "move", "move and crash"])
def test_jobs_path_shows_the_jobs_after_a(jobfs, tmp, event):
    jobfs.configure(f"mount: {{jobs_path: {tmp}/jobs}}\n")
    jobfs.run("echo old > file; ln -s /artifacts/file link", id="old")
    assert read("jobs/old/artifacts/link") == b"old\n"
    if event == "restart":
        jobfs("stop")
    if "move" in event:
        jobfs("mount", tmp / "elsewhere")
    if "crash" in event:
        jobfs.crash()
    job = jobfs.start("echo new > file; ln -s /artifacts/file link; echo ready; read", id="new")
    job.expect("ready")
    assert [read(f"jobs/{name}/artifacts/link") for name in ("old", "new")] == [b"old\n", b"new\n"]
    job.send().wait()
    assert machine.mount_points().count(tmp / "jobs") == (os.getuid() == 0)
    jobfs("stop")
    assert not os.path.islink("jobs") and tmp / "jobs" not in machine.mount_points()


def test_stop_clears_the_jobs_path_of_a_dead_daemon(jobfs, tmp):
    jobfs.configure(f"mount: {{jobs_path: {tmp}/jobs}}\n")
    jobfs.run("true", id="old")
    assert os.listdir("jobs") == ["old"]
    jobfs.crash()
    jobfs("stop")
    assert tmp / "jobs" not in machine.mount_points() and not os.path.exists("jobs/old")


def test_jobs_path_hides_nothing_that_is_there(jobfs, tmp):
    jobfs.configure(f"mount: {{jobs_path: {tmp}/jobs}}\n")
    write("jobs/mine", "kept")
    jobfs.refuses("jobs_path")
    assert read("jobs/mine") == b"kept"


@pytest.mark.root_only
def test_jobs_path_admits_the_group_and_no_one_else(jobfs, tmp):
    jobfs.configure(f"mount: {{group: jobfs-control, jobs_path: {tmp}/jobs}}\n")
    jobfs.run("echo secret > file", id="one")
    command = ["cat", "jobs/one/artifacts/file"]
    assert host(command, user="jobfs-member").out == "secret\n"
    assert "Permission denied" in host(command, status=1, user="jobfs-stranger").err
