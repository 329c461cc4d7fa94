"""What every command has in common, and the reports meant for people."""

import pytest

COMMANDS = ["run", "ls", "show", "cat", "logs", "mount", "status", "stop", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_store(jobfs, command):
    assert command in jobfs("--help").out
    text = jobfs(command, "--help").out
    assert f"jobfs {command}" in text and "--store" in text
    assert not jobfs.store.exists()


def test_the_help_of_run_has_every_flag(jobfs):
    text = jobfs("run", "--help").out
    for flag in ("id", "policy", "input", "ro", "env", "label", "workdir", "timeout", "max-bytes",
                 "max-file-bytes", "max-files"):
        assert f"--{flag} " in text


def test_every_command_takes_store(jobfs, tmp):
    chosen = jobfs.other(store=tmp / "chosen")
    for command, *rest in (["run", "--id", "one", "--", "touch", "a"], ["ls"], ["show", "one"],
                           ["cat", "one", "a"], ["logs", "one"], ["mount"], ["status"],
                           ["doctor"], ["stop"]):
        jobfs(command, "--store", chosen.store, *rest)
    assert chosen.job_ids == ["one"] and not jobfs.store.exists()


@pytest.mark.parametrize("arguments", [
    ["frobnicate"], ["ls", "--frobnicate"], ["ls", "a", "b"], ["show"], ["cat", "job"], ["logs"],
    ["stop", "now"], ["status", "--store"],
], ids=" ".join)
def test_bad_usage(jobfs, arguments):
    jobfs(*arguments, status=2).complains()
    assert not jobfs.store.exists()


def test_asking_for_what_is_not_there(jobfs):
    job = jobfs.run("mkdir directory")
    for arguments in (["show", "absent"], ["ls", "absent"], ["logs", "absent"],
                      ["cat", "absent", "a"], ["cat", job.id, "absent"]):
        jobfs(*arguments, status=1).complains("absent")
    jobfs("cat", job.id, "directory", status=1).complains("directory")


def test_the_json_of_an_empty_store_and_an_empty_job(jobfs):
    assert jobfs("ls", "--json").json == {"jobs": []}
    job = jobfs.run("true")
    assert jobfs("ls", "--json").json == {"jobs": [job.record]}
    assert jobfs("ls", job.id, "--json").json == {"job_id": job.id, "artifacts": []}


def test_the_reports_for_people(jobfs):
    jobfs.run("true", id="good")
    jobfs.run("echo x > table.csv; exit 7", status=7, id="bad", label="team=data")
    rows = {line.split()[0]: line for line in jobfs("ls").out.splitlines()}
    assert "success" in rows["good"] and "failure" in rows["bad"]
    assert "table.csv" in jobfs("ls", "bad").out
    assert all(word in jobfs("show", "bad").out for word in ("failure", "7", "team"))
    assert all(str(it) in jobfs("status").out for it in (jobfs.pid, jobfs.mount))


def test_a_listing_of_many_files(jobfs):
    job = jobfs.run("seq -f '%0200.0f' 5000 | xargs touch")
    assert list(job.artifacts) == [f"{number:0200}" for number in range(1, 5001)]
