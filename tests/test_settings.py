"""config.yaml in the store."""

import os
import re

import pytest

from harness import MIB, fill, host, python, read, wait_until, write


def test_mount_path(jobfs, tmp):
    jobfs.configure(f"mount: {{path: {tmp}/my mount}}\n")
    jobfs.run("echo x > a", id="one")
    assert jobfs.mount == tmp / "my mount"
    assert read("my mount/jobs/one/artifacts/a") == b"x\n"


@pytest.mark.root_only
def test_mount_group_may_read(jobfs, tmp):
    jobfs.configure(f"mount: {{path: {tmp}/mount, group: jobfs-control}}\n")
    file = jobfs.run("echo x > a").files / "a"
    assert host(["cat", file], user="jobfs-member").out == "x\n"
    host(["cat", file], user="jobfs-stranger", status=1).complains("Permission denied")


@pytest.mark.root_only
def test_jobs_path_is_hidden_from_jobs_as_the_mount_is(jobfs, tmp):
    jobs = tmp / "srv/jobs"
    jobs.parent.mkdir()
    jobfs.configure(f"mount: {{jobs_path: {jobs}}}\n")
    jobfs.run("echo x > a", id="one")
    assert jobfs.run("cat /inputs/artifacts/a", input=jobs / "one/artifacts").out == "x\n"
    for path in [jobs, jobs / "one", jobs / "one/logs/stdout"]:
        jobfs.refuses("only jobs/ID/artifacts", input=path)
    assert jobfs.run(["ls", "-A", jobs], ro=jobs.parent).out == ""
    policy = write("policy.yaml", "version: 1\nfilesystem_policy: {read_only: [/]}\n")
    assert jobfs.run(["ls", "-A", jobs], policy=policy).out == ""


def test_space_bytes_and_max_files_limit_a_space(jobfs):
    jobfs.configure("limits: {space_bytes: 1MiB, max_files: 5}\n")
    assert jobfs.run(python(fill, "/spaces/s/big", 2 * MIB), space="s").json == [MIB, "EDQUOT"]
    jobfs.run("touch {1..9}", status=1, space="s", workdir="/spaces/s")
    assert len(os.listdir(jobfs.mount / "spaces/s")) == 5


def test_retention_removes_finished_jobs_only(jobfs):
    jobfs.configure("retention: 500ms\n")
    running = jobfs.start("echo ready; read").expect("ready")
    jobfs.run("true")
    wait_until(lambda: jobfs.job_ids == [running.id], "the finished job is removed")
    running.send().wait()


def test_default_policy_is_for_jobs_that_name_none(jobfs):
    jobfs.configure("default_policy: ours.yaml\n")
    write(jobfs.store / "ours.yaml", "version: 1\nprocess: {run_as_user: 1234}\n")
    named = write("named.yaml", "version: 1\nprocess: {run_as_user: 5678}\n")
    assert jobfs.run("id -u").out == "1234\n"
    assert jobfs.run("id -u", policy=named).out == "5678\n"


def test_limits_cap_flags_and_policies(jobfs):
    jobfs.configure("limits: {max_bytes: 1MiB, max_files: 10}\n")
    greedy = write("greedy.yaml", "version: 1\nartifacts: {max_bytes: 1GiB}\n")
    for options in [{}, {"max_bytes": "1GiB"}, {"policy": greedy}]:
        assert jobfs.run(python(fill, "big", 2 * MIB), **options).json == [MIB, "EDQUOT"]
    assert len(jobfs.run("touch {1..20}", status=1, max_files=1000).artifacts) == 10


def test_log_bytes_cuts_the_log_but_not_the_stream(jobfs):
    jobfs.configure("limits: {log_bytes: 1000}\n")
    job = jobfs.run("seq 100000")
    assert job.out.split() == [str(number) for number in range(1, 100001)]
    assert read(job.dir / "logs/stdout") == job.stdout[:1000]
    assert "log_bytes" in job.err


def test_jobs_limits_how_many_run_at_once(jobfs):
    jobfs.configure("limits: {jobs: 1}\n")
    first = jobfs.start("echo ready; read").expect("ready")
    jobfs.refuses("jobs")
    first.send().wait()
    assert jobfs.run("echo ran").out == "ran\n"


@pytest.mark.parametrize("text", ["", "# nothing yet\n"])
def test_an_empty_file_means_the_defaults(jobfs, text):
    jobfs.configure(text)
    assert jobfs.run("echo ran").out == "ran\n"


@pytest.mark.parametrize("text, line, word", [
    ("limits: {}\nmountpoint: /x", 2, "mountpoint"),
    ("limits:\n  max_files: 1\n  max_byte: 1", 3, "max_byte"),
    ("limits: {max_bytes: plenty}", 1, "plenty"),
    ("mount: {path: relative}", 1, "absolute"),
    ("mount: {jobs_path: jobs}", 1, "absolute"),
    ("retention: 0", 1, "more than 0"),
    ("retention: 6M", 1, "minutes or months"),
    ("control: {group: no-such-group}", 1, "no-such-group"),
    ("limits: {}\nlimits: {}", 2, "limits"),
    ("limits: }", 1, ""),
])
def test_a_fault_is_named_by_its_line_and_nothing_is_lost(jobfs, text, line, word):
    job = jobfs.run("echo kept > a")
    jobfs("stop")
    jobfs.configure(text + "\n")
    for refusal in [jobfs.refuses(word), jobfs("ls", status=(1, 2)).complains(word)]:
        assert re.search(rf"config\.yaml:{line}:\d+: ", refusal.err)
    jobfs.configure("")
    assert read(job.files / "a") == b"kept\n"


def test_a_default_policy_that_is_missing_or_broken(jobfs):
    jobfs.configure("default_policy: ours.yaml\n")
    jobfs.refuses("ours.yaml")
    write(jobfs.store / "ours.yaml", "version: 1\nnonsense: 1\n")
    jobfs.refuses("ours.yaml:2:1")
