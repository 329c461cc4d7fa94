"""One daemon for a store: how it starts, stops, moves its mount and comes back from a crash."""

import errno
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import (MIB, Process, fails_with, host, machine, noise, read, sha256, wait_until,
                     write)


def daemons():
    return [pid for pid, name in machine.descendants().items() if name == "jobfsd"]


@pytest.mark.parametrize("before", ["no store", "a crash"])
def test_twenty_clients_that_race_start_one_daemon(jobfs, before):
    if before == "a crash":
        jobfs.crash()
    clients = [Process(f"read; exec jobfs run --id job{number} -- touch a", env=jobfs.env)
               for number in range(20)]
    for client in clients:
        client.send()
    for client in clients:
        client.wait()
    assert len(jobfs.job_ids) == 20
    assert daemons() == [jobfs.pid]
    assert machine.mount_points().count(jobfs.mount) == 1


def test_the_daemon_holds_nothing_of_the_client_that_started_it(jobfs, tmp):
    reader, writer = os.pipe()
    jobfs("status", pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    assert os.getsid(jobfs.pid) != os.getsid(0)
    if os.getuid() == 0:  # a daemon may keep its owner out of its /proc
        assert Path(f"/proc/{jobfs.pid}/cwd").readlink() != tmp


def test_stop_returns_once_all_is_unmounted_and_the_store_is_free(jobfs):
    mount = jobfs.mount
    assert mount in machine.mount_points()
    jobfs("stop")
    assert mount not in machine.mount_points()
    host(["flock", "--nonblock", jobfs.store, "true"])


def test_stop_without_a_daemon_starts_none(jobfs):
    jobfs("stop")
    assert daemons() == [] and not (jobfs.store / "jobs.db").exists()


def test_stop_does_not_wait_for_a_reader(jobfs):
    job = jobfs.run("echo kept > a")
    with open(job.files / "a"):
        jobfs("stop")
        assert read(job.files / "a") == b"kept\n"


def test_clients_that_race_with_stop_are_served(jobfs):
    jobfs.run("true", id="one")
    for _ in range(5):
        stopper = Process(["jobfs", "stop"], env=jobfs.env)
        readers = [Process(["jobfs", "show", "one", "--json"], env=jobfs.env) for _ in range(3)]
        assert [reader.wait().json["job_id"] for reader in readers] == 3 * ["one"]
        stopper.wait()


def test_a_daemon_in_the_foreground_serves_until_sigterm(jobfs):
    daemon = Process(["jobfsd", "--store", jobfs.store], env=jobfs.env)
    wait_until((jobfs.store / "control.sock").exists, "the daemon listens")
    assert jobfs.pid == daemon.popen.pid
    jobfs.host(["jobfsd", "--store", jobfs.store], status=1).complains(jobfs.store)
    job = jobfs.start("echo ready; sleep 600").expect("ready")
    daemon.signal(signal.SIGTERM).wait()
    assert job.wait(status=None).ending == ("interrupted", "stopped")


def test_after_a_crash_the_next_command_clears_the_dead_mount(jobfs):
    files = jobfs.run("echo kept > a").files
    jobfs.crash()
    with fails_with(errno.ENOTCONN, errno.ECONNABORTED, errno.ENOENT):
        read(files / "never-looked-up")
    mount = jobfs.mount
    assert read(files / "a") == b"kept\n"
    assert machine.mount_points().count(mount) == 1


def test_stop_clears_a_dead_mount(jobfs):
    mount = jobfs.mount
    jobfs.crash()
    jobfs("stop")
    assert mount not in machine.mount_points()


def test_a_crash_in_mid_write_keeps_what_was_synced_and_ends_the_job(jobfs):
    def write_until_cut_off():
        write("closed", noise(MIB, 1))
        os.fsync(os.open("closed", os.O_RDONLY))
        content = noise(64 * MIB)
        with open("open", "wb", buffering=0) as file:
            file.write(content[:2 * MIB])
            os.fsync(file.fileno())
            print("ready")
            for offset in range(2 * MIB, len(content), 4096):
                file.write(content[offset:offset + 4096])
            signal.pause()

    job = jobfs.start(write_until_cut_off).expect("ready")
    jobfs.crash()
    job.wait(status=125)
    wait_until(lambda: not machine.descendants(), "the sandbox has died with the daemon")
    assert job.ending == ("interrupted", "daemon_lost")
    assert sha256(read(job.files / "closed")) == sha256(noise(MIB, 1))
    kept = read(job.files / "open")
    assert len(kept) >= 2 * MIB and noise(64 * MIB).startswith(kept)
    assert job.statuses["open"] == "incomplete"
    assert job.artifacts["open"]["sha256"] == sha256(kept)


def test_a_closed_file_becomes_durable_without_fsync(jobfs):
    job = jobfs.start("echo whole > a; echo ready; sleep 600").expect("ready")
    wait_until(lambda: jobfs.sql("select status from artifacts") == ["available"], "it is stored")
    jobfs.crash()
    job.wait(status=125)
    assert (job.statuses, read(job.files / "a")) == ({"a": "available"}, b"whole\n")


def test_mount_moves_the_mount_unless_a_job_runs(jobfs, tmp):
    old = jobfs.mount
    job = jobfs.start("echo x > a; echo ready; read").expect("ready")
    jobfs("mount", "moved", status=1).complains("run")
    job.send().wait()
    assert jobfs("mount", "moved").out == f"{tmp}/moved\n"
    assert old not in machine.mount_points()
    assert read(f"moved/jobs/{job.id}/artifacts/a") == b"x\n"
    assert jobfs.run("touch b").files.is_relative_to(tmp / "moved")


def test_a_mount_that_was_moved_is_cleared_after_a_crash(jobfs, tmp):
    jobfs("mount", "moved")
    jobfs.crash()
    mount = jobfs.mount
    assert machine.mount_points().count(tmp / "moved") == (mount == tmp / "moved")


def test_a_failed_move_leaves_the_mount_where_it_was(jobfs):
    job = jobfs.run("echo x > a")
    before = jobfs.mount
    for target in (write("a-file"), before / "jobs"):
        jobfs("mount", target, status=(1, 2)).complains()
        assert jobfs.mount == before and read(job.files / "a") == b"x\n"


def test_the_default_mount_point(jobfs):
    parent = "/run/jobfs" if os.getuid() == 0 else jobfs.env["XDG_RUNTIME_DIR"] + "/jobfs"
    assert jobfs.mount.parent == Path(parent)
    assert jobfs("status", "--json").json["mount"] == str(jobfs.mount)


@pytest.mark.rootless_only
def test_the_defaults_without_any_xdg_variable(jobfs):
    del jobfs.env["XDG_RUNTIME_DIR"], jobfs.env["JOBFS_STORE"]
    jobfs.store = Path(jobfs.env["HOME"], ".local/share/jobfs")
    jobfs.run("touch a")
    assert jobfs.mount.parent == Path(f"/tmp/jobfs-{os.getuid()}")
    assert (jobfs.store / "jobs.db").exists()


def test_every_spelling_of_a_store_finds_the_same_daemon(jobfs, tmp):
    pid = jobfs.pid
    os.symlink("store", "alias")
    jobfs.env["JOBFS_STORE"] = str(tmp / "overridden")
    found = {jobfs("status", "--json", "--store", it).json["pid"] for it in ("store/", "./alias")}
    jobfs.env["JOBFS_STORE"] = str(jobfs.store)
    assert found == {pid} and not os.path.exists("overridden")


def test_a_store_whose_path_is_too_long_for_a_socket(jobfs, tmp):
    deep = jobfs.other(store=tmp / ("long name, " * 12) / "store")
    assert read(deep.run("echo x > a").files / "a") == b"x\n"


@pytest.mark.root_only
def test_jobs_leave_no_descriptor_or_process_in_the_daemon(jobfs):
    def held():
        return len(os.listdir(f"/proc/{pid}/fd")) + len(machine.descendants(pid))

    jobfs.run("echo x > a")
    pid = jobfs.pid
    before = held()
    for _ in range(20):
        jobfs.run("echo x > a")
    wait_until(lambda: held() < before + 10, "the daemon has let go of its jobs")


def test_a_store_that_was_moved_under_its_daemon_starts_no_job(jobfs, tmp):
    jobfs.run("echo kept > a")
    os.rename(jobfs.store, tmp / "moved")
    moved = jobfs.other(store=tmp / "moved")
    moved.refuses("moved", "jobfs stop")
    moved("stop")
    assert moved("cat", "latest", "a").out == "kept\n"


def test_a_mount_that_was_detached_under_a_job_is_named_as_the_cause(jobfs):
    job = jobfs.start("echo ready; read; echo kept > a").expect("ready")
    machine.unmount(jobfs.mount)
    jobfs.refuses("unmounted", "jobfs stop")
    job.send().wait()
    assert jobfs("cat", job.id, "a").out == "kept\n"


def test_the_first_clients_limits_do_not_bind_later_jobs(jobfs):
    jobfs.host("ulimit -S -f 1024 -t 500; taskset -c 0 jobfs status")
    job = jobfs.run("head -c 4M /dev/urandom > big; ulimit -t; nproc")
    assert job.out.split() == ["unlimited", host("nproc").out.strip()]


@pytest.mark.rootless_only
def test_a_limit_that_cannot_be_lifted_starts_no_daemon(jobfs):
    jobfs.host("ulimit -f 1024; jobfs status", status=1).complains("ulimit -f")
    assert not daemons()


def test_a_dead_mount_is_cleared_even_if_the_store_cannot_be_opened(jobfs):
    mount = jobfs.mount
    jobfs.crash()
    write(jobfs.store / "jobs.db", "not a database")
    jobfs("stop", status=1).complains("jobs.db")
    assert mount not in machine.mount_points()


def test_all_that_the_mount_lists_is_there_while_a_policy_is_tried(jobfs):
    jobfs("status")
    with socket.socket(socket.AF_UNIX) as client:  # as `policy check`, held in the middle
        client.connect(str(jobfs.store / "control.sock"))
        client.sendall(json.dumps({"op": "run", "trial": True}).encode() + b"\n")
        with client.makefile() as replies:
            assert any("result" in json.loads(line) for line in replies)
        assert len(os.listdir(jobfs.mount / "jobs")) == 1
        assert sorted(os.listdir(jobfs.mount)) == ["jobs", "spaces"]
    jobfs("run", "--", "true")
    assert sorted(os.listdir(jobfs.mount)) == ["jobs", "latest", "spaces"]


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_the_job_that_tries_a_policy_outlives_no_daemon_and_is_never_pushed(bucket, end):
    jobfs = bucket.host()
    mine = jobfs.run("true")
    with socket.socket(socket.AF_UNIX) as client:  # as `policy check`, held in the middle
        client.connect(str(jobfs.store / "control.sock"))
        client.sendall(json.dumps({"op": "run", "trial": True}).encode() + b"\n")
        wait_until(lambda: len(jobfs.sql("select 1 from jobs")) == 2, "its row is committed")
    jobfs.crash() if end == "crash" else jobfs("stop")
    assert jobfs.job_ids == [mine.id] and os.readlink(jobfs.mount / "latest") == f"jobs/{mine.id}"
    jobfs("sync")
    jobfs("gc")
    assert len(bucket.objects("jobs/")) == 1
    assert jobfs.sql("select count(*) from volume where kind = 0") == ["1"]
