"""Who may use root's daemon, and that they gain nothing by it."""

import grp
import os

import pytest

from harness import host, write

pytestmark = pytest.mark.root_only


@pytest.fixture
def member(jobfs):
    jobfs("status")  # so that the directory has the mode that jobfs gives it
    jobfs("stop")
    jobfs.configure("control: {group: jobfs-control}\n")
    jobfs("status")
    return jobfs.other(user="jobfs-member")


def test_by_default_only_the_owner_is_admitted(jobfs):
    jobfs("status")
    jobfs.other(user="jobfs-member").refuses()
    assert jobfs.job_ids == []


def test_a_member_of_the_control_group_can_run_jobs_and_read_them(member):
    job = member.run("echo made > file")
    assert member("cat", job.id, "file").out == "made\n"


def test_a_store_made_by_hand_admits_the_group_or_names_the_fix(jobfs):
    jobfs.store.mkdir(mode=0o700)
    jobfs.configure("control: {group: jobfs-control}\n")
    owners = jobfs("status", status=(0, 1))
    members = jobfs.other(user="jobfs-member")("status", status=(0, 1))
    assert members.status == 0 or "chmod" in owners.err + members.err, members.err


def test_a_stranger_is_turned_away_even_by_an_open_socket(jobfs, member):
    pid = jobfs.pid
    jobfs.store.chmod(0o755)
    (jobfs.store / "control.sock").chmod(0o777)
    stranger = jobfs.other(user="jobfs-stranger")
    stranger.refuses()
    for command in ("ls", "status", "stop"):
        stranger(command, status=1).complains()
    assert jobfs.pid == pid and member.job_ids == []


def test_a_member_cannot_read_the_stores_files(jobfs, member):
    member.run("head -c 1M /dev/urandom > file")
    for path in [*jobfs.store.glob("jobs.db*"), *jobfs.store.glob("packs/*")]:
        assert "Permission denied" in member.host(["cat", path], status=1).err


def test_a_members_own_private_file_can_be_an_input(member):
    write("key", "mine", mode=0o600)
    host("chown jobfs-member: key")
    assert member.run("cat /inputs/key", input="key").out == "mine"


@pytest.mark.parametrize("closed", ["data", "data/secret"])
@pytest.mark.parametrize("granted", ["data", "data/secret"])
@pytest.mark.parametrize("grant", ["input", "ro", "policy"])
@pytest.mark.usefixtures("job_user")
def test_a_member_cannot_read_roots_file_through_a_job(jobfs, member, tmp, grant, granted, closed):
    secret = write(tmp / "data/secret", "classified")
    os.chmod(closed, 0o700)
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {tmp / granted}]}}\n"
    options = {grant: write("policy.yaml", policy) if grant == "policy" else tmp / granted}
    inside = {"data": "/inputs/data/secret", "data/secret": "/inputs/secret"}[granted]
    command = ["cat", inside if grant == "input" else secret]
    if grant != "policy":
        assert jobfs.run(command, **options).out == "classified"
    job = member.run(command, status=(1, 125), **options)
    assert job.out == "" and "Permission denied" in job.err


def test_a_member_cannot_have_roots_file_read_as_a_policy(member):
    write("secret.yaml", "classified: 1\n", mode=0o600)
    assert "classified" not in member.refuses("Permission denied", policy="secret.yaml").err


def test_a_member_cannot_mount_over_roots_directory(jobfs, member, tmp):
    before = jobfs.mount
    os.mkdir("roots")
    assert member.mount == before
    member("mount", tmp / "roots", status=1).complains()
    member("mount", tmp / "new", status=1).complains()
    assert jobfs.mount == before and not os.path.exists("new")


@pytest.mark.parametrize("owner, mode, readable", [
    ("root:jobfs-member", 0o705, False), ("root:jobfs-control", 0o705, False),
    ("jobfs-member:root", 0o075, False), ("root:jobfs-stranger", 0o750, False),
    ("root:jobfs-member", 0o750, True), ("root:jobfs-control", 0o750, True),
    ("jobfs-member:root", 0o700, True), ("root:jobfs-stranger", 0o705, True),
])
@pytest.mark.parametrize("top", ["root", "jobfs-control"])
@pytest.mark.usefixtures("job_user")
def test_below_a_granted_path_a_job_reads_what_its_caller_can(member, tmp, top, owner, mode,
                                                              readable):
    file = write(tmp / "data/below/file", "content")
    host(f"chgrp {top} data; chown {owner} data/below; chmod {mode:o} data/below")
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {tmp}/data]}}\n"
    status = 0 if readable else 1
    expected = member.host(["cat", file], status=status).out
    for options in ({"ro": "data"}, {"policy": write("policy.yaml", policy)}):
        assert member.run(["cat", file], status, **options).out == expected


def test_a_caller_with_more_groups_than_can_be_mapped(jobfs, member):
    groups = [grp.getgrnam("jobfs-control").gr_gid, *range(4_000_000_000, 4_000_000_400)]
    write("data/file", "content", mode=0o640)
    os.chown("data/file", 0, groups[100])
    caller = ["setpriv", "--reuid", "jobfs-member", "--regid", "jobfs-member",
              "--groups", ",".join(map(str, groups))]
    job = jobfs.host([*caller, "jobfs", "run", "--input", "data", "--", "cat", "/inputs/data/file"])
    assert job.out == "content"


@pytest.mark.usefixtures("job_user")
def test_roots_policy_does_not_make_a_job_the_owner_of_roots_files(jobfs, tmp):
    secret = write(tmp / "data/secret", mode=0o600)
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {tmp}/data]}}\n"
    job = jobfs.run(["cat", secret], status=1, policy=write("policy.yaml", policy))
    assert "Permission denied" in job.err


def test_inherited_paths_stay_the_operators_choice(jobfs, member, tmp):
    file = write(tmp / "closed/data/file", "shared")
    os.chmod("closed", 0o700)
    listed = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {file.parent}]}}\n"
    site = write(tmp / "site.yaml", listed)
    jobfs("stop")
    jobfs.configure(f"control: {{group: jobfs-control}}\ndefault_policy: {site}\n")
    jobfs("status")
    own = write("own.yaml", "version: 1\nfilesystem_policy: {include_workdir: false}\n")
    assert member.run(["cat", file], policy=own).out == "shared"
    member.refuses("Permission denied", policy=site)


@pytest.mark.parametrize("granted", ["data/unmapped", "data"])
@pytest.mark.usefixtures("job_user")
def test_where_owners_cannot_be_mapped_a_job_reads_no_more_than_its_caller(member, tmp, granted):
    os.makedirs("data/unmapped")
    host("timeout 30 mount -t ramfs -o mode=755 ramfs data/unmapped")
    allowed = write(tmp / "data/unmapped/allowed", "content")
    denied = write(tmp / "data/unmapped/denied", "classified", mode=0o604)
    host(["chgrp", "jobfs-control", denied])
    for result in (member.host(["cat", allowed, denied], status=1),
                   member.run(["cat", allowed, denied], status=1, ro=granted)):
        assert result.out == "content" and "Permission denied" in result.err
