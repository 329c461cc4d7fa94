"""A job reaches only what it was granted.

Whatever a test shows to fail in the sandbox, it first shows to work outside, on something that
the test itself set up.
"""

import ctypes
import errno
import os
import socket
import tempfile

import pytest

from harness import MIB, Process, fill, host, machine, python, read, snapshot, write

HIDDEN = ("ENOENT", "EACCES")
READ_ONLY = ("EROFS", "EACCES", "EPERM")


def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"


@pytest.fixture
def denial(jobfs, job_user):
    """The error that an action gets in a job. The job goes first, as the action may use it up."""
    def run(action, *arguments, **options):
        command = python(attempt, action, *arguments)
        inside = jobfs.run(command, **options).json
        assert host(command).json == "done"
        return inside
    return run


def connect(family, address):
    socket.socket(getattr(socket, family)).connect(address)


def call(name, *arguments):
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
    if ctypes.CDLL(None, use_errno=True).syscall(number, *map(ctypes.c_long, arguments)) == -1:
        raise OSError(ctypes.get_errno(), name)


@pytest.mark.kernel
def test_host_files_are_out_of_reach(jobfs, denial, tmp):
    assert denial(read, write(tmp / "secret", "x")) in HIDDEN
    jobfs.run(python(attempt, write, tmp / "planted"))  # which a writable root keeps to itself
    assert not (tmp / "planted").exists()


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm"])
def test_the_hosts_temporary_files_are_out_of_reach(denial, place):
    with tempfile.NamedTemporaryFile(dir=place) as file:
        os.chmod(file.name, 0o644)
        assert denial(read, file.name) == "ENOENT"


@pytest.mark.kernel
def test_the_store_and_other_jobs_are_out_of_reach(jobfs, denial):
    other = jobfs.run("echo secret > file", id="other")
    assert denial(read, jobfs.store / "jobs.db") in HIDDEN
    assert denial(connect, "AF_UNIX", jobfs.store / "control.sock") in HIDDEN
    assert denial(read, other.files / "file") in HIDDEN
    for relative in ("../job.json", "../../other/artifacts/file"):
        assert read(other.files / relative)
        assert jobfs.run(python(attempt, read, relative)).json in HIDDEN


@pytest.mark.parametrize("grant", ["ro", "policy"])
@pytest.mark.usefixtures("job_user")
def test_a_store_inside_a_granted_directory_stays_hidden(jobfs, tmp, grant):
    shared = tmp / "shared"
    write(shared / "visible", "x")
    inner = jobfs.other(store=shared / "store")
    inner("status")
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, /etc, {shared}]}}\n"
    options = {grant: shared if grant == "ro" else write("policy.yaml", policy)}
    assert inner.run(python(attempt, read, shared / "visible"), **options).json == "done"
    for action in [(read, inner.store / "jobs.db"),
                   (connect, "AF_UNIX", inner.store / "control.sock")]:
        assert host(python(attempt, *action)).json == "done"
        assert inner.run(python(attempt, *action), **options).json in HIDDEN


def test_a_server_on_the_hosts_loopback_is_out_of_reach(denial):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert denial(connect, "AF_INET", server.getsockname()) in ("ECONNREFUSED", "EACCES")


@pytest.mark.kernel
def test_an_abstract_socket_of_the_host_is_out_of_reach(denial, tmp):
    with socket.create_server(f"\0{tmp}", family=socket.AF_UNIX):
        assert denial(connect, "AF_UNIX", f"\0{tmp}") in ("ECONNREFUSED", "EPERM")


@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_the_only_network_is_a_loopback_of_its_own(jobfs):
    def talk_to_itself():
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(("localhost", server.getsockname()[1]))
        return [name for _, name in socket.if_nameindex()]

    # A kernel with tunnel drivers puts their idle devices into every namespace.
    assert set(jobfs.run(talk_to_itself).json) - {"sit0", "tunl0", "ip6tnl0"} == {"lo"}


@pytest.mark.kernel
def test_host_processes_are_out_of_reach(denial):
    def signal_it(pid):
        os.kill(pid, 0)

    bystander = Process(["cat"])
    assert denial(signal_it, bystander.popen.pid) == "ESRCH"
    assert denial(read, f"/proc/{bystander.popen.pid}/cmdline") == "ENOENT"
    bystander.wait()


def test_the_hosts_shared_memory_is_out_of_reach(denial):
    segment = host(["ipcmk", "--shmem", "4096", "--mode", "0666"]).out.split()[-1]
    try:
        assert denial(call, "shmat", int(segment), 0, 0) in ("EINVAL", "ENOSYS", "EPERM")
    finally:
        host(["ipcrm", "--shmem-id", segment])


@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_every_namespace_is_its_own(jobfs):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    command = ["readlink", *(f"/proc/self/ns/{kind}" for kind in kinds)]
    inside, outside = set(jobfs.run(command).out.split()), set(host(command).out.split())
    assert len(inside) == len(kinds) and not inside & outside


@pytest.mark.kernel
def test_it_has_no_privilege_and_can_gain_none(jobfs):
    status = dict(line.split(":\t") for line in jobfs.run("cat /proc/self/status").out.splitlines())
    for capabilities in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status[capabilities], 16) == 0, capabilities
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert "0" not in status["Uid"].split() + status["Gid"].split()


@pytest.mark.root_only
@pytest.mark.kernel
def test_roots_jobs_run_as_a_user_that_nothing_else_is(jobfs):
    job = jobfs.start("echo ready; exec cat").expect("ready")
    statuses = [machine.process_status(pid) for pid in machine.descendants(jobfs.pid)]
    [status] = [it for it in statuses if it["Name"] in ("bash", "cat")]
    [uid] = set(status["Uid"].split())
    assert uid != "65534" and status["Groups"] == ""
    host(["getent", "passwd", uid], status=2)
    job.wait()


@pytest.mark.parametrize("arguments", [
    ("unshare", 0x10000000),  # a user namespace, which would give capabilities back
    ("keyctl", 0, -2, 1),  # the process's own keyring
    ("userfaultfd", 1),  # for faults in user mode
], ids=lambda arguments: arguments[0])
def test_system_calls_off_the_list_fail(denial, arguments):
    if host(python(attempt, call, *arguments)).json == "ENOSYS":
        pytest.skip("this kernel lacks the call")
    assert denial(call, *arguments) in ("ENOSYS", "EPERM")


def test_the_environment_starts_clean(jobfs):
    jobfs.env["API_TOKEN"] = "hunter2"
    assert "hunter2" in jobfs.host(["env"]).out
    job = jobfs.run(["env"], env=["MODE=a=b c", "EMPTY="])
    found = dict(line.split("=", 1) for line in job.out.splitlines())
    assert found.pop("PATH") != jobfs.env["PATH"] and "UTF-8" in found.pop("LANG")
    assert os.access(found.pop("SHELL"), os.X_OK)
    assert found == {"HOME": "/sandbox", "JOBFS_ARTIFACTS": "/artifacts", "JOBFS_JOB_ID": job.id,
                     "USER": "sandbox", "LOGNAME": "sandbox", "PIP_BREAK_SYSTEM_PACKAGES": "1",
                     "NPM_CONFIG_PREFIX": "/sandbox/.local", "MODE": "a=b c", "EMPTY": ""}


@pytest.mark.usefixtures("job_user")
def test_no_process_in_the_sandbox_shows_the_hosts_environment(jobfs):
    jobfs.env["API_TOKEN"] = "hunter2"
    assert "hunter2" in jobfs.host("cat /proc/self/environ").out
    found = jobfs.run("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true").out
    assert "JOBFS_JOB_ID" in found and "hunter2" not in found


@pytest.mark.usefixtures("job_user")
def test_no_descriptor_is_inherited(jobfs):
    command = ["ls", "/proc/self/fd"]  # ls itself opens 3
    with open(write("secret")) as file:
        passing = {"pass_fds": [file.fileno()]}
        assert len(host(command, **passing).out.split()) == 5
        assert jobfs.run(command, popen=passing).out.split() == ["0", "1", "2", "3"]


@pytest.mark.kernel
def test_the_system_is_read_only_and_shows_nothing_private(jobfs):
    def look_around():
        return {
            "writable": [path for path in ("/", "/usr", "/etc", "/etc/passwd")
                         if not os.statvfs(path).f_flag & os.ST_RDONLY],
            "present": [path for path in ("/etc/shadow", "/root", "/home", "/var/log", "/dev/fuse")
                        if os.path.exists(path)],
        }

    assert all(host(look_around).json.values())
    assert jobfs.run(look_around).json == {"writable": [], "present": []}


@pytest.mark.parametrize("change", [
    "echo x > file", "echo x > new", "truncate -s 0 file", "chmod 600 file", "rm file",
    "mv file renamed", "mkdir directory", "touch -d 2001-01-01 file",
])
@pytest.mark.parametrize("grant", ["input", "ro"])
@pytest.mark.usefixtures("job_user")
def test_what_is_granted_cannot_be_changed(jobfs, tmp, grant, change):
    write(tmp / "data/file", "original", mode=0o666)
    (tmp / "data").chmod(0o777)
    before = snapshot("data"), os.stat("data/file").st_ctime_ns
    inside = "/inputs/data" if grant == "input" else tmp / "data"
    job = jobfs.run(f"cd {inside}; ls; {change}", status=1, **{grant: tmp / "data"})
    assert job.out == "file\n"
    assert any(os.strerror(getattr(errno, name)) in job.err for name in READ_ONLY)
    assert (snapshot("data"), os.stat("data/file").st_ctime_ns) == before
    host(change, cwd="data")


@pytest.mark.root_only
@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_a_mount_below_an_input_is_read_only_too(jobfs, tmp, tmpfs):
    disk = tmpfs("1M")
    disk.chmod(0o777)
    (tmp / "data/below").mkdir(parents=True)
    host(["mount", "--bind", disk, "data/below"])
    job = jobfs.run("touch /inputs/data/below/planted", status=(1, 125), input="data")
    assert os.listdir(disk) == [], job.err
    host("touch data/below/planted")


@pytest.mark.parametrize("place", ["/tmp", "/sandbox", "/dev/shm"])
@pytest.mark.usefixtures("job_user")
def test_scratch_is_private_capped_and_not_kept(jobfs, place):
    policy = write("policy.yaml", "version: 1\nlimits: {scratch: 4MiB}\n")
    assert host(python(fill, "big", 8 * MIB)).json == [8 * MIB, None]
    job = jobfs.run(python(fill, f"{place}/big", 8 * MIB), policy=policy)
    accepted, error = job.json
    assert 3 * MIB <= accepted <= 4 * MIB and error == "ENOSPC"
    assert job.artifacts == {}
    assert jobfs.run(["ls", "-A", place]).out == ""


def test_init_reaps_orphans(jobfs):
    job = jobfs.run("""
        orphan=$(sh -c 'true & echo $!')
        for _ in $(seq 1000); do [ -e /proc/$orphan ] || exec echo reaped; sleep 0.02; done
    """)
    assert job.out == "reaped\n"


@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_the_job_cannot_end_its_init(jobfs):
    job = jobfs.run("kill -KILL 1 || true; kill -STOP 1 || true; echo alive > file")
    assert job.statuses == {"file": "available"}


@pytest.mark.parametrize("change, init", [
    ("renice -n 5", "-p 1"), ("renice -n 5", "-g 1"), ("renice -n 5", "-u $UID"),
    ("ionice -c 3", "-p 1"), ("ionice -c 3", "-P 1"), ("ionice -c 3", "-u $UID"),
    ("chrt --idle", "-p 0 1"), ("prlimit --nofile=64", "-p 1"),
])
@pytest.mark.usefixtures("job_user")
def test_the_job_can_slow_itself_but_not_its_init(jobfs, change, init):
    itself = "-p 0 $$" if change.startswith("chrt") else "-p $$"
    job = jobfs.run(f"{change} {itself}; echo slowed; {change} {init}", status=1)
    assert job.out.endswith("slowed\n") and "Operation not permitted" in job.err
