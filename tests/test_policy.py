"""Policy files: enforced as written, or refused with the place of the fault."""

import os
import re

import pytest

from harness import MIB, STAGE, fill, host, python, read, write


def policy(text):
    return write("policy.yaml", f"version: 1\n{text}\n")


def paths(read_only=(), read_write=(), compatibility="hard_requirement", workdir=True):
    return policy(f"filesystem_policy:\n"
                  f"  read_only: [{', '.join(map(str, ['/usr', '/etc', *read_only]))}]\n"
                  f"  read_write: [{', '.join(map(str, read_write))}]\n"
                  f"  include_workdir: {str(workdir).lower()}\n"
                  f"landlock: {{compatibility: {compatibility}}}")


@pytest.mark.parametrize("path", sorted(STAGE.glob("policies/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_policies_run_a_job(jobfs, path):
    assert jobfs.run("echo x > a.txt", policy=path).statuses == {"a.txt": "available"}


def test_the_default_is_the_shipped_file_and_fills_in_what_is_left_out(jobfs):
    choices = [[], "default", STAGE / "policies/default.yaml", policy("")]
    assert len({jobfs.run("true", policy=it).record["policy_hash"] for it in choices}) == 1


def test_the_hash_follows_the_meaning_not_the_spelling(jobfs):
    one, same, other = (jobfs.run("true", policy=policy(text)).record["policy_hash"] for text in [
        "artifacts: {max_bytes: 1MiB}", "# a comment\nartifacts:\n  max_bytes: 1048576",
        "artifacts: {max_bytes: 2MiB}"])
    assert one == same != other


@pytest.mark.parametrize("text, place, word", [
    ("version: 1\nfilesystem: {}", "2:1", "filesystem"),
    ("version: 1\nlandlock:\n  compatible: best_effort", "3:3", "compatible"),
    ("version: 1\nprocess: {}\nprocess: {}", "3:1", "process"),
    ("version: 2", "1:10", "version"),
    ("process: {}", r"1:1", "version"),
    ("version: 1\nlandlock: {compatibility: maybe}", "2:27", "hard_requirement"),
    ("version: 1\nfilesystem_policy:\n  read_only: [/usr, etc]", "3:21", "absolute"),
    ("version: 1\nfilesystem_policy:\n  read_only: [/usr/../etc]", "3:15", ".."),
    ("version: 1\nfilesystem_policy:\n  read_only: /usr", "3:14", "list"),
    ("version: 1\nfilesystem_policy:\n  read_write: [/]", "3:16", "/"),
    ("version: 1\nfilesystem_policy:\n  read_write:\n    - /app, /data", "4:7", "with a comma"),
    ("version: 1\nprocess: {run_as_user: root}", "2:24", "root"),
    ("version: 1\nprocess: {run_as_user: 0}", "2:24", "sandbox"),
    ("version: 1\nprocess: {run_as_group: 4294967295}", "2:25", "4294967294"),
    ("version: 1\nartifacts: {max_bytes: lots}", "2:24", "lots"),
    ("version: 1\nlimits: {timeout: [", r"\d+:\d+", ""),
    ("version: 1\n\tlimits: {}", r"2:\d+", ""),
    ("- a list", "1:1", ""),
])
def test_a_fault_is_named_by_file_line_and_column(jobfs, text, place, word):
    refusal = jobfs.refuses(word, policy=write("broken.yaml", text + "\n"))
    assert re.search(rf"broken\.yaml:{place}: ", refusal.err)


@pytest.mark.parametrize("content", [
    b"", b"\xff\xfe\x00\x01", b"[" * 100_000, b"version: 1\n" + b"#" * 2 * MIB,
    b"version: 1\nlimits: &a {scratch: *a}\n", b"version: 1\n---\nversion: 1\n",
    b'version: 1\nfilesystem_policy: {read_only: ["/usr\\0/x"]}\n',
    b"version: 1\nfilesystem_policy: {read_only: [%s]}\n" % b",".join(
        b"/%d" % number for number in range(257)),
], ids=["empty", "binary", "deep", "huge", "cycle", "two documents", "nul", "too many paths"])
def test_a_file_that_is_no_policy_is_refused(jobfs, content):
    jobfs.refuses("odd.yaml", policy=write("odd.yaml", content))


@pytest.mark.parametrize("text, field", [
    ("network_middlewares: {guard: {order: 1}}", "network_middlewares"),
    ("network_policies: {a: {endpoints: [{host: a.test, port: 1, protocol: graphql}]}}", "graphql"),
])
def test_a_field_that_cannot_be_enforced_refuses_the_job(jobfs, text, field):
    jobfs.refuses("policy.yaml:", field, policy=policy(text))


def test_a_policy_that_is_not_there(jobfs):
    jobfs.refuses("absent.yaml", policy="absent.yaml")
    jobfs.refuses("strictest", policy="strictest")


def test_only_listed_paths_can_be_read(jobfs, tmp):
    write("listed/file", "listed\n")
    write("unlisted/file", "unlisted\n")
    command = ["cat", tmp / "listed/file", tmp / "unlisted/file"]
    assert host(command).out == "listed\nunlisted\n"
    assert jobfs.run(command, status=1, policy=paths([tmp / "listed"])).out == "listed\n"


def test_a_writable_path_is_scratch_and_never_the_hosts(jobfs, tmp):
    write("work/hosts")
    job = jobfs.run(f"cd {tmp}/work; touch jobs; ls", policy=paths(read_write=[tmp / "work"]))
    assert (job.out, os.listdir("work")) == ("jobs\n", ["hosts"])


def test_a_missing_path_refuses_the_job_under_hard_requirement(jobfs, tmp):
    jobfs.refuses(tmp / "absent", policy=paths([tmp / "absent"]))


def test_best_effort_skips_just_the_missing_path_and_says_so(jobfs, tmp):
    write("data/file", "original\n", mode=0o666)
    command = f"cat {tmp}/data/file; echo changed > {tmp}/data/file"
    job = jobfs.run(command, status=1, quiet=True,
                    policy=paths([tmp / "absent", tmp / "data"], compatibility="best_effort"))
    assert job.out == "original\n" and str(tmp / "absent") in job.err
    assert read("data/file") == b"original\n"
    host(command)


def test_include_workdir_makes_the_working_directory_writable(jobfs):
    assert jobfs.run("touch a; pwd", workdir="/work", policy=paths()).out == "/work\n"
    jobfs.run("touch a", status=(1, 125), workdir="/work", policy=paths(workdir=False))


def test_include_workdir_leaves_an_input_read_only(jobfs):
    os.mkdir("data")
    jobfs.run("touch a", status=1, input="data", workdir="/inputs/data", policy=paths())
    assert os.listdir("data") == []


def test_run_as_changes_the_numbers_inside(jobfs):
    job = jobfs.run("id -u; id -g; whoami; echo x > a; stat -c %u:%g a",
                    policy=policy("process: {run_as_user: 1234, run_as_group: 4321}"))
    assert job.out.split() == ["1234", "4321", "sandbox", "1234:4321"]
    assert read(job.files / "a") == b"x\n"


def test_quotas_come_from_the_policy_unless_a_flag_overrides_them(jobfs):
    small = policy("artifacts: {max_bytes: 1MiB}")
    command = python(fill, "big", 3 * MIB)
    assert jobfs.run(command, policy=small).json == [MIB, "EDQUOT"]
    assert jobfs.run(command, policy=small, max_bytes="2MiB").json == [2 * MIB, "EDQUOT"]


def test_a_timeout_comes_from_the_policy(jobfs):
    job = jobfs.run("sleep 600", status=124, policy=policy("limits: {timeout: 0.2s}"))
    assert job.ending == ("failure", "timeout")


@pytest.mark.parametrize("path", [
    "/artifacts", "/artifacts/a", "/tmp", "/sandbox", "/dev/shm", "/dev", "/dev/stdout", "/spaces",
])
def test_read_only_is_refused_or_reported_where_it_cannot_hold(jobfs, path):
    jobfs.refuses(f"'{path}'", policy=paths([path]))
    lenient = paths([path], compatibility="best_effort")
    jobfs.run("true", quiet=True, policy=lenient).complains(f"'{path}'", "best_effort")


@pytest.mark.parametrize("path, file", [
    ("/proc", "/proc/self/comm"), ("/proc/self", "/proc/self/comm"), ("/dev/zero", "/dev/zero"),
])
def test_read_only_holds_for_proc_and_devices(jobfs, path, file):
    command = f"head -c 1 {file} > /dev/null; echo read; echo x > {file}"
    assert jobfs.run(command, policy=paths()).out == "read\n"
    job = jobfs.run(command, status=1, policy=paths([path]))
    assert job.out == "read\n" and "Permission denied" in job.err


def test_the_paths_of_a_usual_openshell_policy_are_accepted(jobfs):
    usual = paths(["/lib", "/proc", "/dev/urandom"], ["/sandbox", "/tmp", "/dev/null"])
    assert jobfs.run("touch /tmp/a ~/a > /dev/null", quiet=True, policy=usual).err == ""


def test_a_link_cannot_make_a_read_only_path_writable(jobfs, tmp):
    write("top/data/file")
    os.symlink("data", "top/link")
    listed = paths([tmp / "top", tmp / "top/data"], [tmp / "top/link"])
    jobfs.refuses(tmp / "top/link", tmp / "top/data", policy=listed)


@pytest.mark.root_only
@pytest.mark.parametrize("closed", ["data", "data/file"])
def test_a_path_that_the_job_cannot_read_is_as_a_missing_one(jobfs, tmp, closed):
    write("data/file")
    assert jobfs.run("true", quiet=True, policy=paths([tmp / closed])).err == ""
    os.chmod(closed, 0o700)
    jobfs.refuses(tmp / closed, "may not read", policy=paths([tmp / closed]))
    lenient = paths([tmp / closed], compatibility="best_effort")
    jobfs.run("true", quiet=True, policy=lenient).complains(tmp / closed, "best_effort")


@pytest.mark.parametrize("workdir", ["/usr", "/usr/share/doc", "/bin", "/etc/alternatives"])
def test_a_working_directory_hides_nothing_that_is_shown(jobfs, workdir):
    job = jobfs.run("test ! -w .; ls", workdir=workdir, quiet=True)
    assert sorted(job.out.splitlines()) == sorted(os.listdir(workdir)) and job.err == ""


def test_a_working_directory_that_is_new_scratch_is_warned_of(jobfs):
    for workdir in ("/artifact", "/home/me/project"):
        job = jobfs.run("touch a", workdir=workdir, quiet=True)
        assert job.complains(f"'{workdir}'", "discarded").artifacts == {}
    listed = paths(read_write=["/build"])
    for workdir in ("results", "/tmp/new", "/build/new"):
        assert jobfs.run("touch a", workdir=workdir, quiet=True, policy=listed).err == ""
