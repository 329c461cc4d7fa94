"""A changed path belongs to the command that last changed it, or to no command."""

import os
import random
import time

import pytest

from harness import host, read, write
from harness.bucket import sync
from harness.mcp import Model

VERBS = ("added", "changed", "removed")
SHELL = 'echo ready; while read -r line; do eval "$line"; echo done; done'


def changes(job, number):
    """By path, as `diff` lists them. The event must count the same."""
    listed = job.jobfs("diff", f"{job.id}@{number}", "--json").json
    [finished] = [event["data"] for event in job.events
                  if event["type"] == "command.finished" and event["data"]["number"] == number]
    assert [finished[verb] for verb in VERBS] == [len(listed[verb]) for verb in VERBS], listed
    return {path: verb for verb in VERBS for path in listed[verb]}


class Shell:
    """A command that runs one line at a time, so that a test decides how commands interleave."""

    def __init__(self, job):
        self.process = job.start(SHELL).expect("ready")

    def run(self, line):
        self.process.send(line).expect("done")
        return self

    def end(self):
        self.process.wait()


def test_an_upload_belongs_to_no_command(jobfs, api):
    job = jobfs.create()
    api.put(f"/v1/jobs/{job.id}/files/app.py", b"one\n")
    job.exec("cat app.py")
    api.put(f"/v1/jobs/{job.id}/files/app.py", b"two\n")
    job.exec("echo three >> app.py")
    api.put(f"/v1/jobs/{job.id}/files/gone.txt", b"")
    job.exec("rm gone.txt")
    assert [changes(job, number) for number in (1, 2, 3)] == [
        {}, {"app.py": "changed"}, {"gone.txt": "removed"}]
    assert jobfs("diff", f"{job.id}@2", "--patch").out.endswith("\n two\n+three\n")
    assert api.get(f"/v1/jobs/{job.id}/commands/1/changes").json["added"] == []

    assert jobfs("diff", f"{job.id}@0", f"{job.id}@1", "--json").json["added"] == ["app.py"]
    assert sorted(os.listdir(job.dir / "checkpoints")) == ["1", "2", "3"]
    jobfs("diff", f"{job.id}@{2**31 + 1}", status=1).complains("no checkpoint")


def test_a_first_command_that_still_runs_is_not_credited_with_an_upload(jobfs, api):
    job = jobfs.create()
    api.put(f"/v1/jobs/{job.id}/files/app.py", b"one\n")
    running = Shell(job).run("touch mine")
    assert jobfs("diff", job.id, "--json").json["added"] == ["mine"]
    running.end()


def test_a_fork_of_a_running_job_starts_from_a_numbered_checkpoint(jobfs, api):
    job = jobfs.create()
    job.exec("touch a")
    api.put(f"/v1/jobs/{job.id}/files/b", b"")
    running = Shell(job)
    assert jobfs.run("ls", **{"from": job.id}).out == "a\n"
    running.end()


@pytest.mark.parametrize("line, expected", [
    ("echo new > new", {"new": "added"}),
    ("echo more >> file", {"file": "changed"}),
    ("truncate -s 1 file", {"file": "changed"}),
    ("fallocate -l 9999 file", {"file": "changed"}),
    ("cp large file", {"file": "changed"}),
    ("chmod +x file", {"file": "changed"}),
    ("sed -i s/old/new/ file", {"file": "changed"}),
    ("echo old > file; touch large", {}),
    ("rm file", {"file": "removed"}),
    ("mv file new", {"file": "removed", "new": "added"}),
    ("mv folder new", {"folder/deep/x": "removed", "new/deep/x": "added"}),
    ("rm -r folder; touch folder", {"folder/deep/x": "removed", "folder": "added"}),
    ("rm file; mkdir file", {"file": "removed"}),
    ("ln file new; ln -s file link", {"new": "added", "link": "added"}),
    ("mkdir .cache; touch .cache/ignored", {}),
])
def test_overlapping_commands_each_get_their_own_changes(jobfs, line, expected):
    job = jobfs.create()
    job.exec("echo old > file; seq 200000 > large; mkdir -p folder/deep; touch folder/deep/x")
    slow, quick = Shell(job), Shell(job)
    slow.run(line)
    quick.run("touch other").end()
    slow.end()
    assert (changes(job, 2), changes(job, 3)) == (expected, {"other": "added"})


@pytest.mark.parametrize("removes_last", [0, 1])
def test_a_path_that_was_removed_twice_belongs_to_the_last_to_remove_it(jobfs, removes_last):
    job = jobfs.create()
    job.exec("echo old > file")
    shells = [Shell(job), Shell(job)]
    shells[1 - removes_last].run("rm file; echo new > file")
    shells[removes_last].run("rm file")
    for shell in shells:
        shell.end()
    assert (changes(job, 2 + removes_last), changes(job, 3 - removes_last)) == (
        {"file": "removed"}, {})


def test_what_an_ended_command_left_running_writes_for_no_command(jobfs):
    job = jobfs.create()
    job.exec("mkfifo /tmp/go /tmp/done; exec 3> log; echo one >&3; "
             "(read < /tmp/go; echo two >&3; touch late; exec 3>&-; echo > /tmp/done) &")
    job.exec("echo > /tmp/go; read < /tmp/done; touch mine")
    job.exec("true")
    assert [changes(job, number) for number in (1, 2, 3)] == [
        {"log": "added"}, {"mine": "added"}, {}]


def test_closing_a_file_that_an_earlier_command_wrote_changes_nothing(jobfs):
    job = jobfs.create()
    job.exec("mkfifo /tmp/go /tmp/done; exec 3> log; echo one >&3; "
             "(read < /tmp/go; exec 3>&-; echo > /tmp/done) &")
    job.exec("echo > /tmp/go; read < /tmp/done")
    assert changes(job, 2) == {}


def test_a_write_by_the_host_belongs_to_no_command(jobfs):
    job = jobfs.create()
    running = Shell(job).run("touch mine")
    write(job.files / "theirs", "by the host")
    running.end()
    assert changes(job, 1) == {"mine": "added"}


def test_a_model_is_shown_only_its_commands_own_files(jobfs):
    with Model(jobfs) as model:
        model("create")
        model("files_write", path="app.py", content="pass")
        assert model.run("cat app.py")["changedFiles"] == []
        model.run("mkfifo /tmp/go /tmp/done")
        model.run("read < /tmp/go; echo > theirs; sleep 0.2; echo > /tmp/done", background=True)
        ran = model.run("echo > /tmp/go; read < /tmp/done; echo > mine")
        assert [each["path"] for each in ran["changedFiles"]] == ["mine"]


def test_another_host_credits_the_same_commands(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.create()
    write(job.files / "given", "one\n")
    slow, quick = Shell(job), Shell(job)
    slow.run("echo two >> given")
    quick.run("touch other").end()
    slow.end()
    job.finish()
    sync(worker)
    sync(web)
    assert [changes(web.job(job.id), number) for number in (1, 2)] == [
        {"given": "changed"}, {"other": "added"}]


def test_a_dropped_base_is_named_as_the_cause(jobfs):
    jobfs.configure("limits: {history_bytes: 1M}\n")
    job = jobfs.create()
    write(job.files / "large", bytes(range(256)) * 8192)
    job.exec("rm large")
    jobfs("diff", f"{job.id}@1", status=1).complains("as command 1 found them", "history_bytes")
    assert "checkpoint.dropped" not in [event["type"] for event in job.events]


def files_of(top):
    return {name: (read(f"{top}/{name}"), os.stat(f"{top}/{name}").st_mode)
            for name in os.listdir(top)}


@pytest.mark.parametrize("seed", range(3))
def test_random_interleavings_agree_with_a_plain_directory(jobfs, seed):
    rng = random.Random(seed)
    job = jobfs.create()
    os.mkdir("plain")
    running, bases, owners, count = {}, {}, {}, 0
    for step in range(80):
        if len(running) < 3 and rng.random() < 0.2:
            count += 1
            running[count], bases[count] = Shell(job), files_of("plain")
        number = rng.choice([0, *running])
        before = files_of("plain")
        new = rng.choice([name for name in [*"abcd", f"new{step}"] if name not in before][:2])
        old = rng.choice([*before, new])
        line = rng.choice([f"echo {step} >> {old}"] * 2 + [f"echo {step} > {new}"] + [
            f"rm {old}", f"mv {old} {new}", f"chmod {rng.choice([600, 644, 755])} {old}",
            f"echo {step} > draft; mv draft {old}"] * (old in before))
        host(f"cd plain; {line}")
        running[number].run(line) if number else host(f"cd {job.files}; {line}")
        now = files_of("plain")
        owners.update({name: number for name in {*before, *now}
                       if before.get(name) != now.get(name)})
        if number and rng.random() < 0.25:
            running.pop(number).end()
            base = bases[number]
            assert changes(job, number) == {
                name: "added" if name not in base else "changed" if name in now else "removed"
                for name in {*base, *now}
                if owners[name] == number and base.get(name) != now.get(name)}
    for shell in running.values():
        shell.end()


def test_a_command_that_starts_while_another_is_wrapped_up_finds_what_was_uploaded(jobfs, api):
    job = jobfs.create()
    slow = job.start("echo ready; read; truncate -s 1G slow-to-hash; echo leaving").expect("ready")
    for name in "edited", "removed":
        api.put(f"/v1/jobs/{job.id}/files/{name}", b"one\n")
    slow.send().expect("leaving")
    time.sleep(0.1)  # its files are being hashed
    job.exec("echo two >> edited; rm removed")
    slow.wait()
    assert changes(job, 2) == {"edited": "changed", "removed": "removed"}
    assert changes(job, 1) == {"slow-to-hash": "added"}
