"""A store whose daemon a service manager starts, and mounting one as mount(8) does.

tests/install has the same with the real units and the real /etc/fstab.
"""

import fcntl
import os
import socket

import pytest

from harness import STAGE, Process, host, machine, wait_until, write


class Service:
    """Stands in for systemd: it starts the daemon, and waits to be told that it is ready."""

    def __init__(self, jobfs):
        self.jobfs, self.daemon = jobfs, None

    def start(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind("")
            address = "@" + manager.getsockname()[1:].decode()
            self.daemon = Process(["jobfsd", "--service"], user=self.jobfs.user,
                                  env={**self.jobfs.env, "NOTIFY_SOCKET": address})
            assert manager.recv(100) == b"READY=1"
        return self

    def stop(self):
        self.daemon.signal(15).wait()


def daemons():
    return list(machine.descendants().values()).count("jobfsd")


def test_it_is_mounted_when_it_says_that_it_is_ready(jobfs, tmp):
    jobfs.configure(f"mount: {{jobs_path: {tmp}/jobs}}\n")
    jobfs.run("echo kept > file", id="early")
    jobfs("stop")
    service = Service(jobfs).start()
    assert (tmp / "jobs/early/artifacts/file").read_text() == "kept\n"
    assert jobfs.pid == service.daemon.popen.pid
    service.stop()


@pytest.mark.parametrize("crashed", [False, True])
def test_no_client_starts_its_daemon(jobfs, crashed):
    service = Service(jobfs).start()
    if crashed:
        service.daemon.signal(9).wait(-9)
    else:
        service.stop()
    clients = [(Process(["jobfs", *words], env=jobfs.env), status) for words, status in
               [(["ls"], 1), (["run", "true"], 125), (["mount"], 1), (["stop"], 0)]]
    for client, status in clients:
        client.wait(status)
        if status:
            client.complains("isn't running", jobfs.store / "service")
    assert "isn't running" in jobfs("doctor", status=1).out
    assert daemons() == 0

    os.remove(jobfs.store / "service")
    jobfs.run("true")


def test_a_client_waits_out_a_restart_and_never_holds_the_lock(jobfs):
    service = Service(jobfs).start()
    service.stop()
    client = Process(["jobfs", "status", "--json"], env=jobfs.env)
    store = os.open(jobfs.store, os.O_RDONLY)
    for _ in range(1000):
        fcntl.flock(store, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(store, fcntl.LOCK_UN)
    os.close(store)
    service.start()
    assert client.wait().json["pid"] == service.daemon.popen.pid
    service.stop()


def test_what_a_crash_leaves_is_cleared_and_a_live_mount_is_not(jobfs):
    service = Service(jobfs).start()
    point = jobfs.mount
    jobfs.host(["jobfsd", "--clear"])
    assert point in machine.mount_points()
    service.daemon.signal(9).wait(-9)
    jobfs.host(["jobfsd", "--clear"])
    assert point not in machine.mount_points()


def test_it_fails_when_it_is_unmounted_so_that_it_is_restarted(jobfs):
    service = Service(jobfs).start()
    machine.unmount(jobfs.mount)
    service.daemon.wait(1)


def test_a_mount_that_was_detached_under_a_job_shows_as_a_fault(jobfs, api):
    job = jobfs.start("echo ready; read").expect("ready")
    assert not jobfs("status", "--json").json["store_error"]
    machine.unmount(jobfs.mount)
    assert "unmounted" in jobfs("status", "--json").json["store_error"]
    assert jobfs("mount", status=1).complains("unmounted", "jobfs stop").out == ""
    api.get("/healthz", status=503)
    assert "jobfs_store_writable 0" in api.get("/metrics").text
    job.send().wait()


def test_a_copy_of_its_store_has_no_service(jobfs, tmp):
    service = Service(jobfs).start()
    jobfs.run("true", id="kept")
    service.stop()
    host(["cp", "-a", jobfs.store, "copy"])
    assert jobfs.other(store=tmp / "copy").job_ids == ["kept"]


def test_a_service_that_fails_to_start_marks_nothing(jobfs):
    jobfs.configure("nonsense: 1\n")
    jobfs.host(["jobfsd", "--service"], status=1).complains("config.yaml:1", "nonsense")
    jobfs.configure("")
    jobfs.run("true")


@pytest.fixture
def system(jobfs, tmp):
    """Root's view of /var/lib/jobfs, which only this half's mount namespace has."""
    host("mount -t tmpfs -o mode=755 tmpfs /var/lib; mkdir -m 711 /var/lib/jobfs")
    settings = (STAGE / "packaging/system.yaml").read_text().replace(" /jobs", f" {tmp}/jobs")
    write("/var/lib/jobfs/config.yaml", settings.replace("group: jobfs", "group: jobfs-control"))
    yield by_default(jobfs, None)
    host("umount --lazy /var/lib")


def by_default(jobfs, user):
    view = jobfs.other(user=user)
    del view.env["JOBFS_STORE"]
    return view


def store_of(jobfs):
    return jobfs("status", "--json").json["store"]


@pytest.mark.root_only
def test_clients_take_the_systems_store_only_once_it_has_a_service(jobfs, system, tmp):
    member = by_default(jobfs, "jobfs-member")
    own = member.env["HOME"] + "/.local/share/jobfs"
    assert store_of(system) == "/var/lib/jobfs" and store_of(member) == own
    system("stop")
    member("stop")

    service = Service(system).start()
    assert store_of(member) == "/var/lib/jobfs" and daemons() == 1
    assert f"{tmp}/jobs/one/artifacts" in member.run("true", id="one").err
    assert [check["name"] for check in member("doctor", "--json").json["checks"]] == ["service"]
    del member.env["HOME"]
    assert member.job_ids == ["one"]
    service.stop()


@pytest.mark.root_only
def test_a_named_store_or_a_users_own_service_comes_before_the_systems(jobfs, system):
    service = Service(system).start()
    stranger = by_default(jobfs, "jobfs-stranger")
    stranger.refuses("'jobfs-control'", "--store")
    assert "'jobfs-control'" in stranger("doctor", status=1).out
    named = stranger.env["HOME"] + "/named"
    assert stranger("--store", named, "status", "--json").json["store"] == named
    stranger("--store", named, "stop")

    own = Service(stranger).start()
    assert store_of(stranger) == stranger.env["HOME"] + "/.local/share/jobfs"
    own.stop()
    service.stop()


@pytest.mark.root_only
@pytest.mark.parametrize("hidden", [False, True])
def test_an_input_that_only_the_caller_sees_is_refused_with_the_cause(jobfs, hidden):
    jobfs("status")
    os.mkdir("private")
    if hidden:
        write("private/file", "the daemon's")
    jobfs.host(["unshare", "--mount", "sh", "-c", "mount -t tmpfs tmpfs private; : > private/file;"
                "jobfs run -q --input private/file -- cat /inputs/file"],
               status=125).complains("private/file", "mount namespace")


def mount(jobfs, point, options="rw,dev,suid", **expected):
    return jobfs(jobfs.store, point, "-o", options, **expected)


@pytest.mark.parametrize("held", [False, True])
def test_a_store_can_be_mounted_again_as_soon_as_it_is_unmounted(jobfs, tmp, held):
    """A second path to the mount keeps its daemon from noticing."""
    if held:
        jobfs.configure(f"mount: {{jobs_path: {tmp}/jobs}}\n")
    for number in range(3):
        assert mount(jobfs, tmp / "point").out == ""
        jobfs.run("true", id=f"job{number}")
        assert len(os.listdir("point/jobs")) == number + 1
        machine.unmount(tmp / "point")
    if not held:
        wait_until(lambda: daemons() == 0, "the daemon has stopped")


def test_mounting_again_ends_no_job(jobfs, tmp):
    mount(jobfs, tmp / "point")
    job = jobfs.create()
    machine.unmount(tmp / "point")
    mount(jobfs, tmp / "point", status=1).complains("still run")
    assert job.record["status"] == "running"


@pytest.mark.parametrize("option", ["ro", "noexec", "allow_other", "uid=33"])
def test_a_mount_option_is_never_ignored(jobfs, tmp, option):
    mount(jobfs, tmp / "point", f"rw,{option},dev", status=2).complains(f"'{option}'")
    assert not jobfs.store.exists()
