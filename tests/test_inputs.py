"""--input, --ro and --workdir."""

import os
import tempfile

import pytest

from harness import host, write


def test_inputs_by_their_own_name_and_by_another(jobfs):
    write("a.csv", "a\n")
    write("tree/deep/b.csv", "b\n")
    job = jobfs.run("cd /inputs; ls; cat a.csv 'my table' tree/deep/b.csv",
                    input=["a.csv", "a.csv:my table", "tree/"])
    assert job.out.splitlines() == ["a.csv", "my table", "tree", "a", "a", "b"]
    assert job.artifacts == {}


def test_the_callers_private_files_can_be_inputs(jobfs):
    write("key", "file\n", mode=0o600)
    write("private/key", "directory\n", mode=0o600)
    os.chmod("private", 0o700)
    job = jobfs.run("cat /inputs/key /inputs/private/key", input=["key", "private"])
    assert job.out == "file\ndirectory\n"


def test_an_input_that_is_a_link_is_followed_and_keeps_its_name(jobfs):
    os.symlink(write("2024.csv", "rows"), "current.csv")
    assert jobfs.run("cat /inputs/current.csv", input="current.csv").out == "rows"


def test_a_link_inside_an_input_grants_nothing(jobfs, tmp):
    os.mkdir("data")
    os.symlink(write(tmp / "secret", "secret"), "data/link")
    assert host("cat data/link").out == "secret"
    assert "No such file" in jobfs.run("cat /inputs/data/link", status=1, input="data").err


def test_a_store_inside_an_input_is_masked(jobfs, tmp):
    write("project/main.py")
    inner = jobfs.other(store=tmp / "project/store")
    job = inner.run("find /inputs/project ! -type d || true", input="project")
    assert job.out == "/inputs/project/main.py\n"
    assert (inner.store / "jobs.db").exists()


def test_ro_shows_a_path_where_it_is_and_nothing_beside_it(jobfs, tmp):
    write("project/main.py", "code\n")
    write("beside")
    job = jobfs.run(f"cat main.py; test ! -e {tmp}/beside", ro="project", workdir=tmp / "project")
    assert job.out == "code\n"


def test_ro_works_below_the_sandboxes_own_tmp(jobfs):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        write(f"{directory}/file", "seen\n")
        job = jobfs.run(f"cat {directory}/file; touch /tmp/mine; ! touch {directory}/mine",
                        ro=directory)
        assert job.out == "seen\n" and os.listdir(directory) == ["file"]


def test_relative_paths_are_the_clients_not_the_daemons(jobfs):
    write("data", "the daemon's")
    jobfs("status")
    write("elsewhere/data", "the client's")
    job = jobfs.run("cat /inputs/data", input="data", popen={"cwd": "elsewhere"})
    assert job.out == "the client's"


@pytest.mark.root_only
def test_a_client_in_another_mount_namespace_never_gets_the_wrong_file(jobfs, tmp):
    write("data/file", "the daemon's")
    write("other/file", "the client's")
    jobfs("status")
    script = "mount --bind other data; jobfs run -q --input data -- cat /inputs/data/file"
    client = jobfs.host(["unshare", "--mount", "sh", "-ec", script], status=(0, 125))
    if client.status == 0:
        assert client.out == "the client's"
    else:
        client.complains(tmp / "data")


@pytest.mark.parametrize("options, expected", [
    ({}, "/artifacts"), ({"workdir": "/tmp"}, "/tmp"), ({"workdir": "/inputs/d"}, "/inputs/d"),
])
def test_the_working_directory(jobfs, options, expected):
    os.mkdir("d")
    assert jobfs.run(["pwd"], input="d", **options).out == expected + "\n"


@pytest.mark.parametrize("granted", [
    ["project", "project/.venv"], ["project/.venv", "project"], ["project", "project"],
    ["project", "project/.venv", "a/b/c"], ["project", "project/.venv", "a/b/c/venv/bin"],
    ["project", "project/.venv", "project/.venv/bin/python"],
], ids=" ".join)
def test_paths_that_links_lead_to_one_place_do_not_clash(jobfs, tmp, granted):
    write("a/b/c/venv/bin/python3", "found")
    os.symlink("python3", "a/b/c/venv/bin/python")
    write("project/main.py", "found")
    os.symlink(tmp / "a/b/c/venv", "project/.venv")
    file = ".venv/bin/python" if "project/.venv" in granted else "main.py"
    assert jobfs.run(["cat", tmp / "project" / file], ro=granted).out == "found"


@pytest.mark.parametrize("program", ["/usr/bin/python3", "/bin/python3"])
def test_ro_may_repeat_what_the_policy_shows(jobfs, program):
    assert jobfs.run([program, "-c", "print(1)"], ro=program).out == "1\n"


def test_two_files_cannot_have_one_name(jobfs):
    jobfs.refuses("/inputs/x", "PATH:NAME", status=(2, 125), input=[write("a/x"), write("b/x")])
    assert jobfs.job_ids == []


def test_ro_cannot_replace_scratch(jobfs, tmp):
    os.symlink("/tmp", "link")
    os.mkdir("build")
    policy = write("p.yaml", f"version: 1\nfilesystem_policy: {{read_write: [{tmp}/build]}}\n")
    for path, place in [("/tmp", "/tmp"), ("link", "/tmp"), ("/dev/shm", "/dev/shm"),
                        ("build", tmp / "build")]:
        jobfs.refuses(f"'{place}'", "--input", ro=path, policy=policy)
