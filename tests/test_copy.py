"""--copy: a writable copy of a host's file or directory."""

import os
import signal
import socket
import stat

import pytest

from harness import MIB, Process, host, machine, noise, python, read, snapshot, wait_until, write


def details(top):
    """The mode and mtime of everything from `top` down."""
    paths = [".", *snapshot(top)]
    found = {path: os.lstat(os.path.join(top, path)) for path in paths}
    return {path: [stat.filemode(it.st_mode), it.st_mtime_ns] for path, it in found.items()}


@pytest.fixture
def project(tmp):
    write("project/run.sh", "#!/bin/sh\necho ran\n", mode=0o755)
    write("project/private/key", "secret", mode=0o600)
    write("project/sealed/object", noise(3 * MIB + 1), mode=0o444)
    write("project/shared", mode=0o666)
    write("project/new\nline, \"é\"", "odd")
    os.mkdir("project/empty", 0o750)
    os.chmod("project/private", 0o700)
    os.chmod("project/sealed", 0o555)
    for name, target in [("near", "run.sh"), ("dangling", "gone"), ("far", "/etc"), ("up", "..")]:
        os.symlink(target, f"project/{name}")
    os.utime("project/run.sh", ns=(0, 1234567890123456789))
    yield tmp / "project"
    os.chmod("project/sealed", 0o755)


@pytest.mark.parametrize("dest, place", [
    ("", "/artifacts/project"), (":a/b", "/artifacts/a/b"), (":/sandbox/p", "/sandbox/p"),
    (":/srv/my/app", "/srv/my/app"),
])
def test_a_copy_has_the_bytes_modes_times_and_links_of_its_source(jobfs, project, dest, place):
    assert jobfs.run(python(snapshot, place), copy=f"project{dest}").json == snapshot(project)
    assert jobfs.run(python(details, place), copy=f"project{dest}").json == details(project)


def test_the_job_changes_its_copy_and_never_the_source(jobfs, project):
    before = snapshot(project)
    job = jobfs.run("./run.sh > private/key; rm shared; cat > near", stdin=b"new",
                    copy="project", workdir="project")
    assert snapshot(project) == before
    assert read(job.files / "project/private/key") == b"ran\n"
    assert read(job.files / "project/run.sh") == b"new"


def test_a_repository_is_clean_and_takes_a_commit(jobfs):
    git = "git -c user.name=A -c user.email=a@example.com"
    write("repo/tool", "1", mode=0o755)
    jobfs.host(f"cd repo; ln -s tool link; git init -q; git add .; {git} commit -qm one")
    job = jobfs.run(f"git fsck; git status -s; echo 2 > tool; {git} commit -qam two;"
                    "git log --format=%s", copy="repo:/artifacts")
    assert job.out == "two\none\n"
    assert list(job.artifacts) == ["tool"]


def test_hard_links_holes_and_odd_names_are_kept_and_set_id_bits_are_not(jobfs):
    write("p/a/first", "same", mode=0o6755)
    os.link("p/a/first", "p/second")
    write(b"p/\xff", "latin")
    with open("p/sparse", "wb") as file:
        file.seek(500 * MIB)
        file.write(b"middle")
        file.truncate(1000 * MIB)
    job = jobfs.run("cd /tmp/p; [ a/first -ef second ]; stat -c %a second; stat -c %s sparse;"
                    "dd if=sparse bs=1 skip=500M count=6 status=none; cat $'\\xff'",
                    copy="p:/tmp/p", scratch="1M")
    assert job.out == f"755\n{1000 * MIB}\nmiddlelatin"


def test_a_copy_where_the_sandbox_has_nothing_is_scratch(jobfs):
    write("p/file", "text")
    job = jobfs.run("cat file; touch new", copy="p:/work", workdir="/work")
    assert job.out == "text" and job.artifacts == {} and "discarded" in job.err
    write("file")
    jobfs.refuses("can't write there", copy="file:/file")


@pytest.mark.parametrize("dest, place", [
    ("", "a.txt"), (":b.txt", "b.txt"), (":d/", "d/a.txt"), (":/tmp", "/tmp/a.txt"),
    (":/work/b", "/work/b"),
])
def test_where_a_file_goes(jobfs, dest, place):
    write("a.txt", "text")
    assert jobfs.run(["cat", place], copy=f"a.txt{dest}").out == "text"


def test_a_later_copy_replaces_files_and_links_without_following_them(jobfs):
    write("base/kept", "kept")
    write("base/file", "old")
    os.symlink("kept", "base/link")
    write("over/file", "new")
    write("over/link", "new")
    job = jobfs.run("cat kept file link", copy=["base:/artifacts", "over/file", "over/link"])
    assert job.out == "keptnewnew"


def test_a_copy_goes_on_top_of_another_jobs_files(jobfs):
    first = jobfs.run("printf old | tee a > b")
    write("a", "new")
    assert jobfs.run("cat a b", copy="a", **{"from": first.id}).out == "newold"
    assert read(first.files / "a") == b"old"


def test_a_copy_replaces_nothing_in_a_space_and_no_link_leads_it_there(jobfs):
    write("file", "first")
    jobfs.run("true", space="s", copy="file:/spaces/s/file")
    write("file", "second")
    jobfs.refuses("replaces nothing", space="s", copy="file:/spaces/s/file")
    os.mkdir("base")
    os.symlink("/spaces/s", "base/way")
    jobfs.refuses("in the way", space="s", copy=["base", "file:base/way/file"])
    assert read(jobfs.mount / "spaces/s/file") == b"first"


@pytest.mark.parametrize("dest", ["/", "/usr/x", "/inputs/x", "/proc/self/comm", "/dev/null",
                                  "/spaces/none/x", "../usr/x"])
def test_a_copy_goes_only_where_the_job_may_write(jobfs, dest):
    write("p/file")
    jobfs.refuses("can't write there", copy=f"p:{dest}")


def test_sockets_and_fifos_are_left_out_with_a_few_warnings(jobfs):
    write("p/file")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("p/socket")
    job = jobfs.run("ls p", copy="p")
    assert job.out == "file\n" and "p/socket' was left out" in job.err
    for number in range(29):
        os.mkfifo(f"p/fifo{number}")
    job = jobfs.run("ls p", copy="p")
    assert job.out == "file\n" and job.err.count("was left out") == 10 and "20 more" in job.err


def test_the_store_is_never_copied(jobfs, tmp):
    write("p/file")
    inner = jobfs.other(store=tmp / "p/store")
    job = inner.run("ls -A p", copy="p")
    assert job.out == "file\n" and "no job may see it" in job.err
    inner.refuses("part of the store", copy="p/store")
    inner.refuses("/proc", copy="/proc/sys")
    inner.refuses("jobs/ID/artifacts", copy=inner.mount / "jobs")
    assert inner.run("ls again/p", copy=f"{job.files}:again").out == "file\n"


@pytest.mark.parametrize("dest, options, advice", [
    ("", {"max_bytes": "1M"}, "--max-bytes"), ("", {"max_file_bytes": "1M"}, "--max-file-bytes"),
    ("", {"max_files": 3}, "--max-files"), (":/tmp/p", {"scratch": "1M"}, "--scratch"),
])
def test_a_copy_that_does_not_fit_refuses_the_job(jobfs, project, dest, options, advice):
    jobfs.refuses("doesn't fit", advice, copy=f"project{dest}", **options)


@pytest.mark.root_only
def test_copying_needs_little_of_the_jobs_memory_and_processes(jobfs):
    write("p/large", noise(MIB) * 100)
    job = jobfs.run(["stat", "-c", "%s", "p/large"], copy="p", memory="64M", pids=1)
    assert job.out == f"{100 * MIB}\n"


def test_the_limit_on_depth(jobfs):
    write("p/" + "d/" * 256 + "file", "deep")
    assert jobfs.run("cat p/" + "d/" * 256 + "file", copy="p").out == "deep"
    os.mkdir("p/" + "d/" * 257)
    jobfs.refuses("limit of 256", copy="p")


@pytest.mark.rootless_only
@pytest.mark.parametrize("path", ["p/d", "p/d/file"])
def test_what_cannot_be_read_refuses_the_job(jobfs, path):
    write("p/d/file")
    os.chmod(path, 0)
    jobfs.refuses(path, "Permission denied", copy="p")
    os.chmod(path, 0o700)


@pytest.mark.root_only
def test_roots_daemon_reads_with_the_callers_rights_exactly(jobfs, tmpfs):
    jobfs("status")
    jobfs("stop")
    jobfs.configure("control: {group: jobfs-control}\n")
    jobfs("status")
    member = jobfs.other(user="jobfs-member")
    top = tmpfs("1M") / "p"
    write(top / "own", "own", mode=0o600)
    write(top / "shared", "shared", mode=0o640)
    host(f"chown jobfs-member {top}/own; chgrp jobfs-control {top}/shared")
    assert member.run("cat p/own p/shared", copy=top).out == "ownshared"
    write(top / "roots", "roots", mode=0o640)
    member.refuses("p/roots", "Permission denied", copy=top)
    assert jobfs.run("cat p/*", copy=top).out == "ownrootsshared"


def swap_for_a_while():
    import ctypes
    import select
    import sys
    renameat2, here, exchange = ctypes.CDLL(None).renameat2, -100, 2
    print("ready", flush=True)
    for _ in range(2_000_000):
        if select.select([sys.stdin], [], [], 0)[0]:
            break
        assert renameat2(here, b"p/directory", here, b"p/link", exchange) == 0
        assert renameat2(here, b"p/file", here, b"p/file-link", exchange) == 0


def test_names_that_turn_into_links_never_lead_out_of_the_source(jobfs, tmp):
    write("outside/file", "outside")
    write("p/directory/file", "inside")
    write("p/file", "inside")
    os.symlink(tmp / "outside", "p/link")
    os.symlink(tmp / "outside/file", "p/file-link")
    swapper = Process(swap_for_a_while).expect("ready")
    job = jobfs.run("find -type f -exec cat {} +", copy=[f"p:{number}" for number in range(200)])
    swapper.send().wait()
    assert "inside" in job.out and "outside" not in job.out


def hold_lease(path):
    """Whoever opens the file waits until this process ends."""
    import fcntl
    import signal
    import sys
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    with open(path, "r+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        print("held", flush=True)
        signal.sigwait([signal.SIGIO])
        print("wanted", flush=True)
        sys.stdin.readline()


@pytest.fixture
def stuck(jobfs):
    """A job whose copy waits for a source, the holder of that source, and the reader's pid."""
    write("p/file", "first")
    holder = Process(python(hold_lease, "p/file")).expect("held")
    job = jobfs.start("cat p/file", copy="p")
    holder.expect("wanted")
    own_namespace = os.readlink("/proc/self/ns/pid")

    def is_reader(pid):
        try:
            return (os.readlink(f"/proc/{pid}/ns/pid") == own_namespace
                    and os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:"))
        except (FileNotFoundError, PermissionError):  # the builder as it exits, or init
            return False

    [reader] = [pid for pid, name in machine.descendants().items()
                if name == "jobfs-launcher" and is_reader(pid)]
    yield job, holder, reader
    holder.wait()


def test_a_cancel_ends_a_copy_that_is_stuck_and_its_reader(jobfs, stuck):
    job, _, reader = stuck
    jobfs("cancel", job.id)
    assert job.wait(status=None).ending == ("interrupted", "cancelled")
    wait_until(lambda: reader not in machine.descendants(), "the reader has ended")
    assert '"failed"' not in jobfs("events", job.id).out


def test_half_a_copy_is_never_taken_for_the_whole(stuck):
    job, _, reader = stuck
    os.kill(reader, signal.SIGKILL)
    job.wait(125).complains("was killed")


def test_a_file_that_changes_while_it_is_copied_is_reported(stuck):
    job, holder, _ = stuck
    os.utime("p/file", (1, 1))
    holder.send()
    assert "p/file' may be torn" in job.wait().err
