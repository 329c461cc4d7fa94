"""What manifest.json adds to a job's artifacts, and where each artifact came from."""

import json
import os
import shlex

import pytest

from harness import MIB, python, read, sha256, write
from harness.artifacts import png, publish, put, event_data, warned

ENTRY = {"path": "/artifacts/out/a.png", "title": "Spending", "caption": "By quarter, in €",
         "inline": True, "source_files": ["rows.csv"]}
ROWS = b"a,b\n1,2\n"


def manifest(*entries):
    return json.dumps({"version": 1, "artifacts": list(entries)})


def titles(job):
    return {path: each["title"] for path, each in job.artifacts.items() if each["title"]}


def sources(job, path):
    return job.artifacts[path]["provenance"]["input_file_hashes"]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_the_manifest_and_the_files_come_in_any_order(jobfs, order):
    files = [("manifest.json", manifest(ENTRY, {"path": "rows.csv", "kind": "dataset"})),
             ("out/a.png", png()), ("rows.csv", ROWS)]
    job = jobfs.run(python(publish, dict(files[i] for i in order)))
    jobfs("stop")
    last = {each["path"]: each for each in event_data(job, "update")}
    for records in job.artifacts, last:
        chart = records["out/a.png"]
        assert (chart["title"], chart["caption"], chart["inline"]) == (
            "Spending", "By quarter, in €", True)
        assert (records["rows.csv"]["kind"], records["rows.csv"]["title"]) == ("dataset", None)
    assert sources(job, "out/a.png") == {"rows.csv": sha256(ROWS)}
    assert warned(job) == []
    assert jobfs.sql("select path, title from artifacts where inline") == ["out/a.png|Spending"]


def revise():
    publish({"manifest.json": manifest(*({"path": name, "title": "old"} for name in "abcd"))})
    publish(dict.fromkeys("abc", "text"))
    publish({"manifest.json": manifest({"path": "a", "title": "old"}, {"path": "b", "title": "new"},
                                       {"path": "d", "title": "moved"})})
    os.rename("c", "d")


def test_a_new_manifest_updates_only_what_it_changes(jobfs):
    job = jobfs.run(revise)
    assert titles(job) == {"a": "old", "b": "new", "d": "moved"}
    history = {path: [each["title"] for each in event_data(job, "update") if each["path"] == path]
               for path in "ab"}
    assert history == {"a": ["old"], "b": ["old", "new"]}


def withdraw():
    publish({"a": "text", "manifest.json": manifest({"path": "a", "title": "T"})})
    os.remove("manifest.json")


def test_removing_the_manifest_takes_back_what_it_said(jobfs):
    job = jobfs.run(withdraw)
    assert [each["title"] for each in event_data(job, "update") if each["path"] == "a"] == [
        None, "T", None]
    assert titles(job) == {}


BROKEN = {
    "line 2": '{"artifacts":\n[{"path": "a",}]}', "is empty": "", "must be an object": "[]",
    "must be 1": '{"version": 2, "artifacts": []}', "UTF-16": manifest().encode("utf-16"),
    "not UTF-8": b'{"artifacts": ["\xe9"]}', "depth": "[" * 5000,
}


def break_the_manifest():
    publish({"a": "text", "manifest.json": manifest({"path": "a", "title": "A"},
                                                    {"path": "b", "title": "B"})})
    for text in [*BROKEN.values(), manifest() + " " * 4 * MIB]:
        publish({"manifest.json": text})
    put({"b": "text"})


def test_a_broken_manifest_warns_of_the_cause_and_loses_nothing(jobfs):
    job = jobfs.run(break_the_manifest)
    assert set(warned(job)) == {("manifest.json", "manifest_invalid")}
    reasons = [each["reason"] for each in event_data(job, "warning")]
    assert all(words in reason for words, reason in zip([*BROKEN, "4 MiB"], reasons, strict=True))
    assert titles(job) == {"a": "A", "b": "B"}
    assert job.statuses == dict.fromkeys(["a", "b", "manifest.json"], "available")
    assert read(job.files / "manifest.json").startswith(manifest().encode())


def test_a_wrong_entry_or_field_costs_only_itself(jobfs):
    outside = ["../sandbox/a", "/artifacts2/a", "/etc/passwd"]
    text = manifest(*({"path": path, "title": "no"} for path in outside), "a",
                    {"path": "a", "title": "A", "kind": "chart"}, {"path": "b", "title": "B"})
    job = jobfs.run(python(put, {"manifest.json": text, "a": "text", "b": "text"}))
    assert warned(job) == [*((path, "manifest_path_outside") for path in outside),
                           ("a", "manifest_field_invalid"),
                           ("manifest.json", "manifest_entry_invalid")]
    assert titles(job) == {"a": "A", "b": "B"}
    assert sorted(job.artifacts) == ["a", "b", "manifest.json"]


def test_a_manifest_as_windows_saves_it(jobfs):
    text = '\ufeff{\r\n"Version": 1,\r\n"Artifacts": [{"Path": "./a", "Title": "A"}]\r\n}\r\n\r\n'
    job = jobfs.run(python(put, {"manifest.json": text, "a": "text"}))
    assert titles(job) == {"a": "A"} and warned(job) == []


ODD_TITLES = {
    "nul": (r"a\u0000b", "a\ufffdb"), "raw-nul": ("a\0b", "a\ufffdb"),
    "half-emoji": (r"a\uD83D", "a\ufffd"), "undecoded": (r"\udce9\ud83d\u0041", "\ufffd\ufffdA"),
    "emoji": (r"\ud83d\ude00", "😀"), "escaped": (r"\\u0000 \" NaN", '\\u0000 " NaN'),
    "echo": ("\x1b[1ma\tb", "\x1b[1ma\tb"),
}


def test_one_odd_character_costs_no_entry(jobfs):
    entries = [f'{{"path": "{path}", "title": "{text}", "caption": NaN}}'
               for path, (text, _) in ODD_TITLES.items()]
    entries += [r'{"path": "nul\u0000.png", "title": "no"}',
                r'{"path": "key", "title\u0000": "no"}']
    text = '{"artifacts":\n[' + ",\n".join(entries) + "]}\0\r\n\x1a"
    job = jobfs.run(python(put, {"manifest.json": text, **dict.fromkeys([*ODD_TITLES, "key"], "")}))
    assert titles(job) == {path: title for path, (_, title) in ODD_TITLES.items()}
    assert warned(job) == [("key", "manifest_field_invalid"),
                           ("manifest.json", "manifest_character_replaced"),
                           ("nul\ufffd.png", "manifest_entry_unmatched")]
    assert "line 2 " in event_data(job, "warning")[0]["reason"]


UNMATCHED = {"artifacts/a": "no file /artifacts/artifacts/a", "./A": "no file /artifacts/A",
             "gone": "no file", ".git": "a directory", "link": "a symbolic link",
             ".git/HEAD": "artifacts.ignore"}


@pytest.mark.parametrize("ending", ["finish", "cancel", "crash"])
def test_an_entry_with_no_file_warns_once_at_the_end(jobfs, ending):
    job = jobfs.create()
    text = manifest(*({"path": path, "title": "T"} for path in ["a", *UNMATCHED]))
    job.exec(python(put, {"manifest.json": text, "gone": "", ".git/HEAD": ""}))
    job.exec("touch a; rm gone; ln -s a link")
    assert warned(job) == []
    if ending == "crash":
        jobfs.crash()
    else:
        jobfs(ending, job.id)
    assert warned(job) == sorted((path, "manifest_entry_unmatched") for path in UNMATCHED)
    assert all(UNMATCHED[each["path"]] in each["reason"] for each in event_data(job, "warning"))
    assert titles(job) == {"a": "T"}


def test_warnings_of_entries_with_no_file_are_limited(jobfs):
    text = manifest(*({"path": str(number)} for number in range(150)))
    job = jobfs.run(python(put, {"manifest.json": text}))
    assert [each["reason_code"] for each in event_data(job, "warning")] == [
        *["manifest_entry_unmatched"] * 100, "manifest_more_warnings"]


def use_sources(names):
    put({"/tmp/scratch": "scratch", "rows.csv": ROWS})
    os.symlink("/inputs/in.csv", "link")
    os.mkfifo("/tmp/fifo")
    publish({"a": "text", "manifest.json": manifest({"path": "a", "source_files": names})})


def test_provenance_has_the_hashes_of_sources_that_the_job_can_read(jobfs, tmp):
    write("in.csv", b"input")
    readable = {"/inputs/in.csv": b"input", "../inputs/in.csv": b"input", "link": b"input",
                "/tmp/scratch": b"scratch", "/artifacts/rows.csv": ROWS}
    others = [str(write(tmp / "of-the-host", "secret")), "missing", "/tmp", "/tmp/fifo",
              "/dev/zero"]
    job = jobfs.run(python(use_sources, [*others, *readable]), input="in.csv")
    assert sources(job, "a") == {name: sha256(content) for name, content in readable.items()}
    assert warned(job) == [("a", "source_unreadable")]


def test_provenance_names_the_command_that_wrote_the_file(jobfs):
    job = jobfs.create()
    text = manifest({"path": "a", "title": "A", "source_files": ["rows"]})
    commands = [["sh", "-c", "echo 1 > rows; cp rows a; cp rows b"],
                ["sh", "-c", 'echo "$0" > manifest.json; cat a', text],
                ["sh", "-c", "echo 2 | tee rows > b"]]
    for command in commands:
        job.exec(command)
    found = {path: each["provenance"] for path, each in job.finish().artifacts.items()}
    assert [shlex.split(found[path]["command"]) for path in ["a", "manifest.json", "b"]] == commands
    assert found["a"]["input_file_hashes"] == {"rows": sha256(b"1\n")}
