"""Owners, and the errors of changing them, look as on any machine."""

import ctypes
import errno
import os
import shutil

import pytest

from harness import host, python, write
from harness.mcp import Model


def try_other_ids(other):
    libc = ctypes.CDLL(None, use_errno=True)
    file = open("/tmp/file", "w")
    uid, gid = os.getuid(), os.getgid()
    os.chown(file.name, uid, gid)
    os.chown(file.name, -1, -1)
    os.setresuid(uid, -1, uid)
    os.setresgid(-1, gid, -1)
    path, fd, here = file.name.encode(), file.fileno(), -100
    errors = set()
    for name, *arguments in [
        ("chown", path, other, -1), ("lchown", path, -1, other), ("fchown", fd, other, other),
        ("fchownat", here, path, uid, other, 0), ("setuid", other), ("setgid", other),
        ("setreuid", -1, other), ("setregid", other, -1), ("setresuid", uid, uid, other),
        ("setresgid", gid, other, gid),
    ]:
        failed = getattr(libc, name)(*arguments) < 0
        errors.add(errno.errorcode[ctypes.get_errno()] if failed else name)
    return sorted(errors)


@pytest.mark.kernel
@pytest.mark.parametrize("writable_root", [False, True])
def test_taking_another_id_is_not_permitted(jobfs, writable_root):
    job = jobfs.create(**{"writable_root": True} if writable_root else {})
    for other in 0, 999, 1001, 65534, 100000:
        assert job.exec(python(try_other_ids, other)).json == ["EPERM"], other


def test_fakeroot_works(jobfs):
    script = "echo > a; install -o root -g 1 a b; stat -c %u:%g b"
    job = jobfs.run(["fakeroot", "sh", "-c", script], workdir="/tmp")
    assert job.out == "0:1\n"


def test_a_call_that_is_newer_than_libseccomp_is_allowed(jobfs):
    def seal_nothing():
        libc, mseal = ctypes.CDLL(None, use_errno=True), 462
        return [libc.syscall(mseal, *map(ctypes.c_long, (0, 0, 0))), ctypes.get_errno()]

    assert jobfs.run(seal_nothing).json == host(python(seal_nothing)).json


@pytest.fixture
def settings(tmp):
    """A directory of root's, and a policy that shows it."""
    directory = tmp / "settings"
    write(directory / "public", "Port 2222\n").chmod(0o644)
    write(directory / "private", "secret").chmod(0o600)
    write(directory / "group", "secret").chmod(0o640)
    write(directory / "closed/file", "secret").parent.chmod(0o700)
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {directory}]}}\n"
    return directory, write(tmp / "policy.yaml", policy)


@pytest.mark.root_only
@pytest.mark.kernel
@pytest.mark.parametrize("caller", ["root", "jobfs-member"])
def test_roots_files_show_as_roots_and_stay_private(jobfs, settings, caller):
    directory, policy = settings
    jobfs("status")
    jobfs("stop")
    jobfs.configure("control: {group: jobfs-control}\n")
    jobfs("status")
    client = jobfs if caller == "root" else jobfs.other(user=caller)
    job = client.run(f"""
        stat -c %U:%G {directory} {directory}/public | uniq
        cat {directory}/{{private,group,closed/file}} || true
        echo Include {directory}/public > /tmp/config
        ssh -F /tmp/config -G example.test | grep '^port '""", policy=policy)
    assert job.out == "root:root\nport 2222\n"


@pytest.mark.root_only
def test_the_hosts_programs_and_settings_are_roots(jobfs):
    if host(["stat", "-fc", "%T", "/usr"]).out.strip() in ("overlayfs", "v9fs"):
        pytest.skip("this file system can't map owners")
    assert jobfs.run("stat -c %U:%G /usr /usr/bin/env /etc/passwd | uniq").out == "root:root\n"


@pytest.mark.root_only
@pytest.mark.kernel
def test_the_root_of_a_job_gains_none_of_the_hosts_private_files(jobfs, settings, tmp):
    directory, _ = settings
    single = write(tmp / "single", "secret")
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {directory}, {single}]}}\n"
    job = jobfs.create(writable_root=True, policy=write("policy.yaml", policy))
    single.chmod(0o600)
    script = f"cd {directory}; stat -c %u public; cat private group closed/file {single}"
    assert job.exec(script, 1, user="root").out == "0\n"


@pytest.mark.root_only
@pytest.mark.kernel
@pytest.mark.parametrize("user", ["sandbox", "root"])
def test_a_job_gains_none_of_roots_files_through_its_callers_groups(jobfs, settings, user):
    directory, policy = settings
    for name, mode in ("group", 0o640), ("closed", 0o750):
        shutil.chown(directory / name, group="jobfs-control")
        (directory / name).chmod(mode)
    jobfs("status")
    jobfs("stop")
    jobfs.configure(f"control: {{group: jobfs-control}}\ndefault_policy: {policy}\n")
    jobfs("status")
    client = jobfs.other(user="jobfs-member")
    job = client.create(**{"writable_root": True} if user == "root" else {})
    script = f"cd {directory}; cat public private group closed/file"
    assert job.exec(script, 1, user=user).out == "Port 2222\n"


@pytest.mark.root_only
@pytest.mark.parametrize("group", [0, 4321, 1900019712, 2000000000])
def test_a_mode_that_shuts_out_a_group_of_the_caller_shuts_out_its_job(jobfs, settings, group):
    directory, policy = settings
    os.chown(directory / "group", 0, group)
    (directory / "group").chmod(0o604)
    jobfs("status")
    jobfs("stop")
    jobfs.configure(f"control: {{group: jobfs-control}}\ndefault_policy: {policy}\n")
    jobfs("status")
    member = ["setpriv", "--reuid=jobfs-member", "--regid=jobfs-control", f"--groups={group}"]
    read = ["jobfs", "run", "--", "cat", directory / "public", directory / "group"]
    assert jobfs.host([*member, *read], status=1).out == "Port 2222\n"


@pytest.mark.root_only
def test_init_reads_none_of_roots_private_files_for_a_job(jobfs, settings, tmp):
    directory, _ = settings
    single = write(tmp / "single", "secret")
    single.chmod(0o644)
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {directory}, {single}]}}\n"
    jobfs.configure(f"default_policy: {write(tmp / 'policy.yaml', policy)}\n")
    with Model(jobfs) as model:
        model("create")
        single.chmod(0o600)
        for path in single, directory / "private", directory / "closed/file":
            model.fails("files_read", "denied", path=str(path))


def test_a_job_that_runs_as_nobody_passes_checks_of_the_owner(jobfs):
    """Without a root daemon, root's files show as 65534's, and ssh accepts those of its user."""
    policy = write("policy.yaml", "version: 1\nprocess: {run_as_user: '65534'}\n")
    script = "echo Include /usr/lib/os-release > /tmp/config; ssh -F /tmp/config -G example.test"
    assert "Bad configuration option" in jobfs.run(script, 255, policy=policy).err
