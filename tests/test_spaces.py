"""Kept directories that the host and several jobs share."""

import errno
import fcntl
import mmap
import os
import sys
from pathlib import Path

import pytest

from harness import MIB, fails_with, fill, host, python, read, snapshot, write


@pytest.fixture
def spaces(jobfs):
    return jobfs.mount / "spaces"


@pytest.fixture
def space(spaces):
    (spaces / "s").mkdir()
    return spaces / "s"


def test_the_host_makes_renames_and_removes_spaces(jobfs, spaces):
    write(spaces / "first/file", "kept")
    (spaces / "empty").mkdir()
    with fails_with(errno.EEXIST):
        (spaces / "first").mkdir()
    with fails_with(errno.ENOTEMPTY):
        (spaces / "first").rmdir()
    with fails_with(errno.ENOTEMPTY, errno.EEXIST):
        (spaces / "empty").rename(spaces / "first")
    host("mv first second; rmdir empty", cwd=spaces)
    assert os.listdir(spaces) == ["second"]
    jobfs("stop")
    assert jobfs.run("cat /spaces/second/file", space="second:ro").out == "kept"
    host("rm -r second; mkdir second", cwd=spaces)
    assert snapshot(spaces) == {"second": "directory"}


def test_only_spaces_with_good_names_can_be_made(jobfs, spaces, space):
    for name in (".hidden", "-flag", "two words", "a:ro", "é", "n" * 65):
        with fails_with(errno.EINVAL):
            (spaces / name).mkdir()
        with fails_with(errno.EINVAL):
            space.rename(spaces / name)
    for make in (write, os.mkfifo, lambda path: os.symlink("s", path)):
        with fails_with(errno.EPERM, errno.EACCES, errno.EROFS):
            make(spaces / "other")
    for name in ("../jobs", "s:rx", ""):
        jobfs.refuses(space=name, status=(2, 125))
    assert os.listdir(spaces) == ["s"]


@pytest.mark.parametrize("grant", ["s", "s:ro"])
def test_a_space_that_a_job_has_stays_in_place(jobfs, spaces, space, grant):
    (spaces / "other").mkdir()
    job = jobfs.start("echo ready; read", space=grant).expect("ready")
    with fails_with(errno.EBUSY):
        space.rmdir()
    with fails_with(errno.EBUSY):
        space.rename(spaces / "moved")
    with fails_with(errno.EBUSY, errno.EEXIST):
        (spaces / "other").rename(space)
    job.send().wait()
    space.rmdir()
    assert os.listdir(spaces) == ["other"]


def test_a_job_makes_a_missing_space_unless_it_would_only_read(jobfs, spaces):
    jobfs.refuses("new", space="new:ro")
    assert os.listdir(spaces) == [] and not (spaces / "new").exists()
    job = jobfs.run("echo kept > /spaces/new/file", space="new")
    assert os.listdir(spaces) == ["new"] and job.artifacts == {}
    jobfs.crash()
    assert read(jobfs.mount / "spaces/new/file") == b"kept\n"


def test_a_job_gets_only_its_spaces_and_cannot_change_a_read_only_one(jobfs, spaces):
    def try_to_change():
        os.chdir("/spaces/s")
        for change in (write, os.unlink, lambda path: os.chmod(path, 0o777), os.utime,
                       lambda path: os.setxattr(path, "user.a", b""),
                       lambda path: os.mkdir(path + "2")):
            with fails_with(errno.EROFS, errno.EACCES):
                change("file")
        with fails_with(errno.EXDEV):
            os.link("file", "/spaces/open/file")
        return sorted(os.listdir(".."))

    write(spaces / "s/file", "kept")
    write(spaces / "private/file", "secret")
    assert jobfs.run(try_to_change, space=["s:ro", "open"]).json == ["open", "s"]
    assert read(spaces / "s/file") == b"kept"


def test_files_cross_between_spaces_only_as_copies(spaces):
    write(spaces / "a/file", "moved")
    (spaces / "b").mkdir()
    for cross in (os.rename, os.link):
        with fails_with(errno.EXDEV):
            cross(spaces / "a/file", spaces / "b/file")
    with fails_with(errno.EXDEV):
        os.rename(spaces / "b", spaces / "a/b")
    host("mv a/file b", cwd=spaces)
    assert (os.listdir(spaces / "a"), read(spaces / "b/file")) == ([], b"moved")


def test_a_job_can_edit_what_the_host_put_there_and_modes_stay_exact(jobfs, space):
    write(space / "d/file", "host ", mode=0o600)
    jobfs.run("cd /spaces/s; echo job >> d/file; touch d/new; chmod 400 d/new", space="s")
    jobfs("stop")
    jobfs("mount")
    assert host("cat file; stat -c %a file new", cwd=space / "d").out == "host job\n600\n400\n"


@pytest.mark.root_only
def test_what_root_makes_in_its_own_space_stays_roots(jobfs, space):
    os.chown(space, 0, 0)
    assert write(space / "file", "kept").stat().st_uid == 0
    job = jobfs.run("cd /spaces/s; cat file; echo x > file", space="s", status=1)
    assert job.out == "kept" and "Permission denied" in job.err


def test_jobs_and_the_host_see_each_others_writes_at_once(jobfs, space):
    script = "cd /spaces/s; while read -r line; do echo $line >> log; echo $(ls; cat log); done"
    write(space / "log", "start\n")
    first, second = (jobfs.start(script, space="s") for _ in range(2))
    first.send("one").expect("log start one")
    second.send("two").expect("log start one two")
    assert read(space / "log") == b"start\none\ntwo\n"
    write(space / "log", "host\n")
    write(space / "new")
    first.send("three").expect("log new host three").wait()
    second.send("four").expect("log new host three four").wait()


def test_a_job_and_the_host_share_a_mapping(jobfs, space):
    def answer():
        with open("/spaces/s/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            print(mapping[:4].decode())
            input()
            mapping[4:] = mapping[:4].upper()
            print("answered")
            input()

    with open(write(space / "file", "old....."), "r+b") as file:
        with mmap.mmap(file.fileno(), 0) as mapping:
            job = jobfs.start(answer, space="s").expect("old.")
            mapping[:4] = b"ping"
            job.send().expect("answered")
            assert mapping[:] == b"pingPING"
    job.send().wait()


def lock_on_each_line(path, how):
    with open(path, "r+") as file:
        for _ in sys.stdin:
            try:
                getattr(fcntl, how)(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                print("locked")
            except BlockingIOError:
                print("busy")


@pytest.mark.parametrize("how", ["flock", "lockf"])
def test_jobs_and_the_host_share_locks(jobfs, space, how):
    lock = getattr(fcntl, how)
    with open(write(space / "lock"), "r+") as file:
        first, second = (jobfs.start(python(lock_on_each_line, "/spaces/s/lock", how), space="s")
                         for _ in range(2))
        lock(file, fcntl.LOCK_SH)
        first.send().expect("busy")
        lock(file, fcntl.LOCK_UN)
        first.send().expect("locked")
        second.send().expect("busy")
        with fails_with(errno.EAGAIN):
            lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        first.wait()
        second.send().expect("locked").wait()


def test_space_bytes_binds_jobs_and_the_host_in_each_space(jobfs):
    jobfs.configure("limits: {space_bytes: 1MiB}\n")
    job = jobfs.run(python(fill, "/spaces/full/big", 2 * MIB), space="full", max_bytes=100)
    assert job.json == [MIB, "EDQUOT"]
    assert any("full" in line and "space_bytes" in line for line in job.err.splitlines())
    assert "space_bytes" not in jobfs.run("ls /spaces/full", space="full").err
    jobfs("stop")
    spaces = jobfs.mount / "spaces"
    assert fill(spaces / "full/more", MIB) == [0, "EDQUOT"]
    (spaces / "other").mkdir()
    assert fill(spaces / "other/big", MIB // 2) == [MIB // 2, None]
    assert host("df -B1 --output=size,avail full other", cwd=spaces).out.split()[2:] == [
        str(size) for size in (MIB, 0, MIB, MIB // 2)]
    (spaces / "full/big").unlink()
    assert fill(spaces / "full/more", 2 * MIB) == [MIB, "EDQUOT"]


def test_the_hosts_link_is_shown_as_it_is_until_a_job_moves_it(jobfs, tmp, space):
    outside = write(tmp / "outside", "outside")
    for name in ("kept", "moved", "linked"):
        (space / name).symlink_to(outside)
        assert read(space / name) == b"outside"
    jobfs.run("cd /spaces/s; mv moved moved2; ln -P linked linked2", space="s")
    for _ in ("as the job left it", "as the store has it"):
        assert (space / "kept").readlink() == outside
        assert [name for name in os.listdir(space) if (space / name).exists()] == ["kept"]
        jobfs("stop")
        jobfs("mount")


def test_a_jobs_links_within_the_space_work_for_the_host(jobfs, spaces):
    jobfs.run("""
        cd /spaces/s; mkdir d; echo x > x
        ln -s /spaces/s/x d/absolute; ln -s ../x d/relative; ln -s d/relative chain
    """, space="s")
    assert {read(spaces / "s" / link) for link in ("d/absolute", "d/relative", "chain")} == {b"x\n"}


def assert_leads_nowhere_else(link, top):
    """Whether the kernel follows it, or a program that goes on by spelling where nothing is."""
    assert link.is_symlink() and not link.exists()
    for end in (Path(host(["realpath", "-m", link]).out.rstrip("\n")), link.resolve()):
        assert end.is_relative_to(top) or end.is_relative_to("/proc/outside-the-job")


@pytest.mark.parametrize("links", [
    "ln -s {tmp}/secret link",
    "ln -s ../other/secret link",
    "ln -s /spaces/other/secret link",
    "ln -s missing/../../other/secret link",
    "ln -s /missing/../../../..{tmp}/secret link",
    "ln -s . here; ln -s here/../other/secret link",
    "mkdir d; ln -s ../other/secret d/link; readlink d/link; mv d/link link",
    "ln -s hosts/secret link",
    "ln -s /spaces/s/hosts/secret link",
    "ln -s next/secret link; ln -s hosts next",
    "mv deep/up/sibling link",
    "mv deep/up up; ln -s up/sibling link",
])
def test_a_jobs_link_never_leads_the_host_out(jobfs, tmp, spaces, links):
    write(tmp / "secret", "secret")
    write(spaces / "other/secret", "secret")
    space = spaces / "s"
    (space / "deep/up").mkdir(parents=True)
    (space / "hosts").symlink_to(tmp)
    (space / "deep/up/sibling").symlink_to("../../other/secret")
    jobfs.run("cd /spaces/s; " + links.format(tmp=tmp), space="s")
    for _ in ("as the job left it", "as the store has it"):
        assert_leads_nowhere_else(space / "link", space)
        jobfs("stop")
        jobfs("mount")


def test_moving_its_directory_does_not_make_the_hosts_link_lead_out(jobfs, spaces):
    write(spaces / "other/secret", "secret")
    write(spaces / "s/other/secret", "harmless")
    (spaces / "s/deep/up").mkdir(parents=True)
    (spaces / "s/deep/up/link").symlink_to("../../other/secret")
    assert read(spaces / "s/deep/up/link") == b"harmless"
    jobfs.run("cd /spaces/s; mv deep/up up", space="s")
    assert_leads_nowhere_else(spaces / "s/up/link", spaces / "s")


def test_a_jobs_link_does_not_lead_through_one_that_the_host_makes_later(jobfs, tmp, space):
    write(tmp / "secret", "secret")
    jobfs.run("ln -s later/secret /spaces/s/link", space="s")
    assert not (space / "link").exists()
    (space / "later").symlink_to(tmp)
    assert_leads_nowhere_else(space / "link", space)


def test_a_chain_too_long_to_follow_does_not_lead_through_the_hosts_link(jobfs, tmp, space):
    write(tmp / "secret", "secret")
    (space / "hosts").symlink_to(tmp)
    jobfs.run("""
        cd /spaces/s; mkdir d; ln -s . c0
        for n in $(seq 25); do ln -s d/../c$((n - 1)) c$n; done
        ln -s c25/c25/hosts/secret link
    """, space="s")
    assert_leads_nowhere_else(space / "link", space)


def test_a_job_cannot_bend_the_hosts_link_from_under_it(jobfs, space):
    write(space / "notes", "notes")
    (space / "runs/v1").mkdir(parents=True)
    (space / "link").symlink_to("runs/v1/../../notes")
    assert read(space / "link") == b"notes"
    jobfs.run("cd /spaces/s; rmdir runs/v1; ln -s /spaces/s runs/v1", space="s")
    assert_leads_nowhere_else(space / "link", space)
