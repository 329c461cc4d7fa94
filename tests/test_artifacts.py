"""Files become artifacts while their job runs: records, events, attributes and provenance."""

import errno
import json
import os
import subprocess

import pytest

from harness import MIB, fails_with, noise, python, read, sha256, wait_until, write

XATTRS = ["artifact_id", "mime_type", "sha256", "status"]


def changes(job):
    """The events about artifacts, as (what, path)."""
    return [(event["type"].removeprefix("artifact."),
             event["data"].get("file_path") or event["data"]["path"])
            for event in job.events if event["type"].startswith("artifact.")]


def updates(job):
    return [event for event in job.events if event["type"] == "artifact.update"]


def test_a_file_is_pending_while_open_and_published_before_its_command_ends(jobfs):
    job = jobfs.start("exec 3> t.csv; echo a,b >&3; echo open; read; exec 3>&-; read")
    job.expect("open")
    pending = job.artifacts["t.csv"]
    assert (pending["status"], pending["sha256"], pending["size_bytes"]) == ("pending", None, 4)
    assert changes(job) == []
    with fails_with(errno.ENODATA):
        os.getxattr(job.files / "t.csv", "user.jobfs.sha256")

    job.send()
    wait_until(lambda: b"artifact.update" in read(job.dir / "events.jsonl"), "it is published")
    assert jobfs.sql("select status from artifacts") == ["available"]  # stored before it is sent
    [event], record = updates(job), job.artifacts["t.csv"]
    assert event["name"] == "t.csv" and record["artifact_id"] == pending["artifact_id"]
    assert event["data"] == {**record, "type": "file", "url": record["content_url"],
                             "file_path": "t.csv"}
    assert (record["status"], record["sha256"]) == ("available", sha256(b"a,b\n"))
    assert changes(job.send().wait()) == [("update", "t.csv")]


def test_a_file_waits_for_its_last_writer(jobfs):
    job = jobfs.start("exec 3>> log; echo one >> log; echo closed; read; echo two >&3")
    assert job.expect("closed").statuses == {"log": "pending"}
    [event] = updates(job.send().wait())
    assert event["data"]["sha256"] == sha256(b"one\ntwo\n")


def test_a_temporary_file_renamed_into_place_is_one_artifact(jobfs):
    def save(content):
        with open("chart.tmp", "wb") as file:
            file.write(content)
            os.rename("chart.tmp", "chart.txt")

    job = jobfs.create()
    job.exec(python(save, b"one"))
    job.exec(python(save, b"two"))
    assert changes(job) == [("update", "chart.txt")] * 2 and list(job.artifacts) == ["chart.txt"]
    assert len({event["data"]["artifact_id"] for event in updates(job)}) == 1


@pytest.mark.parametrize("command", [
    "echo same > a", "touch a", "chmod 600 a", ": >> a",
    "exec 3> new; echo same >&3; mv new a", "exec 3> gone; rm gone",
])
def test_unchanged_content_makes_no_event(jobfs, command):
    job = jobfs.create()
    job.exec("echo same > a")
    job.exec(command)
    assert changes(job) == [("update", "a")] and job.statuses == {"a": "available"}


@pytest.mark.parametrize("command, added", [
    ("rm d/a", []), ("rm -r d", []), ("ln -sf elsewhere d/a", []), ("rm d/a; mkdir d/a", []),
    ("mv d/a b", ["b"]), ("mv d e", ["e/a"]), ("mv d node_modules", []),
])
def test_a_path_that_loses_its_file_is_removed(jobfs, command, added):
    job = jobfs.create()
    job.exec("mkdir d; echo text > d/a")
    before = job.artifacts["d/a"]
    job.exec(command)
    assert sorted(changes(job)[1:]) == [("removed", "d/a"), *(("update", path) for path in added)]
    assert list(job.artifacts) == added
    assert {"artifact_id": before["artifact_id"], "file_path": "d/a"} in [
        event["data"] for event in job.events]


def test_each_name_of_a_file_gets_an_event_for_its_change(jobfs):
    job = jobfs.create()
    job.exec("echo one > a; mkdir d; ln a d/b")
    job.exec("echo two > a")
    assert [each["sha256"] for each in job.artifacts.values()] == [sha256(b"two\n")] * 2


def test_all_that_a_command_closed_is_stored_when_exec_returns(jobfs):
    def make():
        for number in range(1500):
            write(f"{number % 7}/{number}", str(number))
        with open("backwards", "wb") as file:
            os.pwrite(file.fileno(), noise(8 * MIB), 1)
            os.pwrite(file.fileno(), b"x", 0)

    job = jobfs.create()
    job.exec(make)
    assert jobfs.sql("select status, count(*) from artifacts group by 1") == ["available|1501"]
    lines = read(job.dir / "events.jsonl").splitlines()
    assert list(map(json.loads, lines)) == job.events and len(updates(job)) == 1501
    assert [event["id"] for event in job.events] == list(range(1, len(lines) + 1))
    assert (job.dir / "events.jsonl").stat().st_size == sum(map(len, lines)) + len(lines)
    assert jobfs("events", job.id, "--after", "700").stdout.splitlines() == lines[700:]


@pytest.mark.parametrize("setting, listed", [
    ("{}", {".git", "build/a", "node_modules.txt"}),
    ("artifacts: {ignore: [build]}", {".git", "a/.git/b/c", "node_modules/a", "node_modules.txt"}),
])
def test_ignored_files_are_kept_and_get_no_record(jobfs, setting, listed):
    paths = [".git", "a/.git/b/c", "build/a", "node_modules/a", "node_modules.txt"]
    jobfs.configure(setting)
    job = jobfs.run(f"mkdir -p a/.git/b build node_modules; echo x | tee {' '.join(paths)}")
    assert set(job.artifacts) == {path for _, path in changes(job)} == listed
    assert {read(job.dir / "checkpoints/1" / path) for path in paths} == {b"x\n"}


def test_a_file_that_leaves_an_ignored_directory_is_published(jobfs):
    job = jobfs.create()
    job.exec("mkdir -p .cache/out; echo x > .cache/out/a")
    job.exec("mv .cache/out .")
    assert changes(job) == [("update", "out/a")]


def test_a_finalized_file_has_its_record_in_attributes(jobfs):
    def look():
        return os.getxattr("t.csv", "user.jobfs.sha256").decode()

    job = jobfs.create()
    job.exec("echo a,b > t.csv")
    first = job.artifacts["t.csv"]
    job.exec("echo c,d > t.csv")
    last = job.artifacts["t.csv"]
    assert job.exec(look).json == last["sha256"]
    assert job.exec("cp -a t.csv copy; rsync -X t.csv /tmp/").err == ""
    jobfs("stop")
    for path, record in (job.files / "t.csv", last), (job.dir / "checkpoints/1/t.csv", first):
        assert {name: os.getxattr(path, name).decode() for name in os.listxattr(path)} == {
            "user.jobfs." + key: record[key] for key in XATTRS}


def test_provenance_names_the_command_whose_process_wrote_the_file(jobfs):
    job = jobfs.create()
    job.exec(["sh", "-c", "mkfifo ~/go ~/done; (cat ~/go; echo > late; echo > ~/done) &"])
    job.exec(["touch", "it's here", "plain"])
    job.exec("echo > ~/go; cat ~/done; mv plain moved")
    commands = {path: each["provenance"]["command"] for path, each in job.artifacts.items()}
    assert commands["late"].startswith("sh -c 'mkfifo")
    assert commands["moved"] == commands["it's here"] == r"touch 'it'\''s here' plain"
    assert updates(job)[-1]["data"]["provenance"]["command"] in commands.values()


def test_provenance_follows_each_way_of_changing_a_file(jobfs):
    job = jobfs.create()
    job.exec("echo text | tee cut emptied grown touched by_host")
    job.exec(["python3", "-c", "import os; os.truncate('cut', 1); open('emptied', 'w');"
              "os.posix_fallocate(os.open('grown', os.O_WRONLY), 0, 99); os.utime('touched')"])
    write(job.files / "by_host", "other")
    assert {path: (each["provenance"]["command"] or "nobody").split()[0]
            for path, each in job.finish().artifacts.items()} == dict(
        cut="python3", emptied="python3", grown="python3", touched="bash", by_host="nobody")


def test_a_long_command_is_cut_in_provenance(jobfs):
    job = jobfs.run(["sh", "-c", "echo > a #" + "é" * 20000])
    assert 2000 < len(job.artifacts["a"]["provenance"]["command"]) < 4200


def test_a_crash_leaves_each_file_with_a_record_and_one_update(jobfs):
    def write_and_hold():
        write("early", "early")
        print("written")
        input()
        os.rename("early", "late")
        with open("open", "wb", buffering=0) as file:
            file.write(b"half")
            os.fsync(file.fileno())
            print("synced")
            input()

    job = jobfs.start(write_and_hold, popen={"stderr": subprocess.DEVNULL}).expect("written")
    wait_until(lambda: changes(job), "the first is published")
    job.send().expect("synced")
    jobfs.crash()
    job.wait(status=None)
    assert job.statuses == {"late": "available", "open": "incomplete"}
    assert sorted(changes(job)) == [("removed", "early"), ("update", "early"), ("update", "late"),
                                    ("update", "open"), ("warning", "open")]


def test_a_manifest_that_is_a_link_gets_one_warning(jobfs):
    job = jobfs.create()
    job.exec("ln -s real.json manifest.json")
    job.exec("echo {} > real.json")
    assert changes(job) == [("warning", "manifest.json"), ("update", "real.json")]


def test_a_flurry_of_files_is_published_without_anyone_asking(jobfs):
    job = jobfs.start("touch {1..4000}; echo made; read").expect("made")
    wait_until(lambda: jobfs.sql("select count(sha256) from artifacts") == ["4000"], "all are")
    job.send().wait()
