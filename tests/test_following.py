"""`events`, `logs -f` and `wait`: what is stored, once, as it comes, and up to the job's end."""

import json

import pytest

from harness import MIB, Process, noise, read
from harness.job_events import check_events, data_of


def follow(jobfs, *arguments):
    jobfs.execs.append(Process(["jobfs", *arguments], env=jobfs.env))
    return jobfs.execs[-1]


def events_until(follower, kind):
    events = []
    while not events or events[-1]["type"] != kind:
        events.append(json.loads(follower.popen.stdout.readline()))
    return events


def test_the_events_of_a_run(jobfs):
    job = jobfs.run(["sh", "-c", "echo a > a"], env="TOKEN=hunter2")
    events = job.events
    assert [event["type"] for event in events] == [
        "job.status", "sandbox.attestation", "job.status", "command.started", "artifact.update",
        "command.finished", "sandbox.cleanup", "sandbox.cleanup", "job.status"]
    assert data_of(events, "command.finished") == [
        {"number": 1, "argv": ["sh", "-c", "echo a > a"], "exit_code": 0, "end_reason": "exited",
         "added": 1, "changed": 0, "removed": 0}]
    assert data_of(events, "sandbox.cleanup")[1] == {
        "status": "succeeded", "interrupted": False, "provider": "jobfs", "sandbox": job.id,
        "reason_codes": []}
    printed = jobfs("events", job.id).stdout
    assert printed == read(job.dir / "events.jsonl") and b"hunter2" not in printed


def test_a_reader_resumes_after_any_event(jobfs):
    job = jobfs.run("touch a b c")
    lines = jobfs("events", job.id).out.splitlines()
    for after in range(len(lines) + 2):
        assert jobfs("events", job.id, "-f", "--after", after).out.splitlines() == lines[after:]
    jobfs("events", job.id, "--after", "-1", status=2).complains("--after")


def test_events_come_while_the_command_runs_and_end_with_the_job(jobfs):
    job = jobfs.create()
    follower = follow(jobfs, "events", "-f", job.id)
    command = job.start("echo a > a; read")
    seen = events_until(follower, "artifact.update")
    assert job.artifacts["a"]["sha256"] == seen[-1]["data"]["sha256"]
    command.send().wait()
    job.cancel()
    assert seen + [json.loads(line) for line in follower.wait().out.splitlines()] == job.events
    assert [data["interrupted"] for data in data_of(job.events, "sandbox.cleanup")] == [True, True]


def test_an_event_that_was_sent_survives_a_crash_and_the_final_status_follows(jobfs):
    job = jobfs.create()
    follower = follow(jobfs, "events", "-f", job.id)
    job.start("echo a > a; exec 3> b; read")
    seen = events_until(follower, "artifact.update")
    jobfs.crash()
    assert "daemon" in follower.wait(1).err
    events = job.events
    assert events[:len(seen)] == seen
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["type"], events[-1]["data"]["status"]) == ("job.status", "interrupted")
    jobfs("stop")
    assert job.events == events


def test_logs_are_followed_across_commands(jobfs):
    job = jobfs.create()
    job.exec("echo before")
    both = follow(jobfs, "logs", "-f", job.id)
    errors = follow(jobfs, "logs", "-f", "--stderr", job.id)
    command = job.start("echo during; echo oops >&2; read")
    both.expect("before").expect("during")
    errors.expect("oops")
    command.send().wait()
    job.exec(["head", "-c", MIB], stdin=noise(MIB))
    job.finish()
    assert (both.wait().stdout, both.err, errors.wait().out) == (noise(MIB), "oops\n", "")


def test_stop_ends_those_who_follow_with_the_jobs_end(jobfs):
    job = jobfs.create()
    job.exec("echo line")
    logs = follow(jobfs, "logs", "-f", job.id).expect("line")
    events = follow(jobfs, "events", "-f", job.id)
    events_until(events, "command.finished")
    jobfs("stop")
    logs.wait()
    assert json.loads(events.wait().out.splitlines()[-1])["data"]["end_reason"] == "stopped"
    assert check_events(job) == "stopped"


@pytest.mark.parametrize("verb", ["events", "logs"])
def test_following_a_quiet_job_ends_when_the_reader_leaves(jobfs, verb):
    job = jobfs.run("echo line", keep=True)
    assert jobfs.host(f"jobfs {verb} -f {job.id} | head -1 | wc -l").out == "1\n"
    assert job.ending == ("running", None)
