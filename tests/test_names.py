"""Any name is stored exactly, and shown safely in a terminal and in JSON."""

import json
import os
import unicodedata

from harness import python, read, write

NAMES = [
    b"two words", b" ", b"line\nbreak", b"tab\t", b"\x1b[2J\x1b]0;title\x07", b"\x7f", b"-rf",
    b"quote\"'\\", b"%s%n", b"'; drop table jobs; --", b"\xff\xfe", b"\xfe\xff", b"cut\xe2\x82",
    b"\xed\xa0\x80", b"\xc0\xaf", b"Case", b"case",
    *(name.encode() for name in ["caf\u00e9", "cafe\u0301", "\U0001f4c8", "\u009b2J", "\u202egpj"]),
]
HOSTILE = "a\x1b[31m\r\u009b\u202eb"


def write_each(names):
    for name in names:
        write(name + b"/" + name, name)


def assert_harmless(output):
    assert [char for char in output.decode()
            if unicodedata.category(char) in ("Cc", "Cf") and char != "\n"] == []


def exact_path(artifact):
    if artifact.get("path_hex"):
        assert "\ufffd" in artifact["path"]
        return bytes.fromhex(artifact["path_hex"])
    return artifact["path"].encode()


def test_names_are_stored_exactly(jobfs):
    job = jobfs.run(python(write_each, NAMES))
    jobfs("stop")
    files = os.fsencode(job.files)
    assert sorted(os.listdir(files)) == sorted(NAMES)
    for name in NAMES:
        assert read(os.path.join(files, name, name)) == name
        assert jobfs("cat", job.id, "--", name + b"/" + name).stdout == name


def test_json_is_valid_and_loses_nothing(jobfs):
    job = jobfs.run(python(write_each, NAMES))
    listing = jobfs("ls", job.id, "--json").json
    assert json.loads(read(job.dir / "artifacts.json").decode()) == listing
    artifacts = listing["artifacts"]
    assert sorted(map(exact_path, artifacts)) == sorted(name + b"/" + name for name in NAMES)
    assert len({artifact["artifact_id"] for artifact in artifacts}) == len(NAMES)


def test_a_listing_is_harmless_and_has_a_line_for_each_file(jobfs):
    one = jobfs("ls", jobfs.run("touch plain").id)
    job = jobfs.run(python(write_each, NAMES))
    listing = jobfs("ls", job.id)
    assert_harmless(listing.stdout + job.stderr)
    assert listing.out.count("\n") - one.out.count("\n") == len(NAMES) - 1
    assert "caf\u00e9" in listing.out


def test_the_summary_of_a_file_that_was_cut_off_is_harmless(jobfs):
    job = jobfs.run(["sh", "-c", 'head -c 2M /dev/zero > "$0" 2> /dev/null', HOSTILE], status=1,
                    max_file_bytes="1M")
    assert "--max-file-bytes" in job.err
    assert_harmless(job.stderr)


def test_commands_and_labels_are_shown_harmlessly(jobfs):
    job = jobfs.run(["true", HOSTILE, b"\xff"], label=f"note={HOSTILE}")
    assert job.record["labels"] == {"note": HOSTILE}
    assert job.record["command"] == ["true", HOSTILE, "\ufffd"]
    assert_harmless(jobfs("ls").stdout + jobfs("show", job.id).stdout)


def test_errors_that_quote_a_name_are_harmless(jobfs):
    name = os.fsdecode(HOSTILE.encode() + b"\n\xff")
    job = jobfs.run("true")
    for failure in [jobfs.refuses(input=name), jobfs.refuses(policy=name),
                    jobfs("cat", job.id, name, status=1), jobfs("show", name, status=(1, 2)),
                    jobfs.run([name], status=127, quiet=True)]:
        assert_harmless(failure.complains().stderr)


def test_an_input_may_have_any_name(jobfs):
    paths = [write(b"./" + name, name) for name in NAMES]
    job = jobfs.run(["cat", *(b"/inputs/" + name for name in NAMES)], input=paths)
    assert job.stdout == b"".join(NAMES)
