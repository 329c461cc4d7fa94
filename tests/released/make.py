"""Records a release. Run it once, as root, and commit what it writes:

    JOBFS_TEST_RELEASE=$PWD/tests/released tests/run --as root tests/released/make.py

It adds VERSION.tar.zst, with a store, the objects of its bucket, and what both showed; and it adds
to interface.txt. Nothing here is ever changed or taken away.
"""

import json
import os
import socket
from pathlib import Path

from harness import KIB, MIB, host, noise, python, write
from harness.artifacts import png
from harness.bucket import sync
from released import survey


def make_every_kind(picture):
    write("text.txt", "hello\n")
    write("empty")
    write("chart.png", picture)
    write("false.png", "not a picture")
    write("private", "mine", mode=0o600)
    write("tool", "#!/bin/sh\n", mode=0o755)
    write("packed.bin", noise(40 * KIB))
    write("deep/er/spans.csv", "a,b\n" * (5 * MIB // 4))
    write(b"not-utf8-\xff", "odd")
    write("\u00e5 b\nc", "odd too")
    write(".git/ignored", "kept")
    with open("sparse", "wb") as sparse:
        sparse.seek(9 * MIB)
        sparse.write(b"end")
    os.mkdir("hollow")
    os.link("text.txt", "deep/again.txt")
    os.symlink("../text.txt", "deep/link")
    os.symlink("/etc/passwd", "outside")
    os.mkfifo("fifo")
    socket.socket(socket.AF_UNIX).bind("socket")
    os.setxattr("text.txt", "user.note", b"\0kept")
    write("manifest.json", json.dumps({"version": 1, "artifacts": [
        {"path": "chart.png", "title": "T", "caption": "C", "inline": True,
         "source_files": ["text.txt"]}]}))
    print("said")


def fill(jobfs):
    job = jobfs.create(id="kinds", label="team=data", space="shared")
    job.exec(python(make_every_kind, png()))
    job.exec("cd /spaces/shared; mkdir d; echo ours > d/file; ln -s d/file link; mkfifo fifo")
    job.exec("rm empty; echo more >> text.txt; echo oops >&2; "
             "printf x | dd of=deep/er/spans.csv bs=1 seek=9 conv=notrunc status=none")
    job.exec("exec > cut.txt; echo begun; sleep 100", timeout="200ms", status=124)
    job.finish()
    jobfs.run("rm -r deep; echo forked > text.txt", id="fork", **{"from": "kinds@1"})
    jobfs.run("echo gone > file", id="removed")
    jobfs.run("echo kept >> file", id="orphan", **{"from": "removed"})
    jobfs.run("echo theirs > file; exit 3", status=3, id="failed", tenant="acme")


def test_record_this_release(bucket):
    out = Path(os.environ["JOBFS_TEST_RELEASE"])
    jobfs, other = bucket.host(), bucket.host()
    archive = out / (jobfs("--version").out.split()[1] + ".tar.zst")
    assert not archive.exists(), "this version has been released"
    fill(jobfs)
    other.run("echo afar > file", id="foreign")
    sync(jobfs)
    jobfs("rm", "removed")
    sync(other, jobfs)
    keys = {tenant: jobfs("key", "create", "--tenant", tenant, "--note", "n", "--json").json
            for tenant in ("acme", "revoked")}
    jobfs("key", "revoke", keys["revoked"]["key_id"])
    write("release/expected.json", json.dumps({"secrets": keys, **survey.describe_store(jobfs)}))
    jobfs("stop")
    for key in bucket.objects():
        write(f"release/bucket/{key}", bucket.get(key))
    host(["mkdir", "release/store"])
    host(["cp", "-r", jobfs.store / "jobs.db", jobfs.store / "packs", "release/store"])
    host(["tar", "-C", "release", "-I", "zstd -19", "--owner=0", "--group=0", "-cf", archive, "."])

    pinned = out / "interface.txt"
    earlier = set(pinned.read_text().splitlines()) if pinned.exists() else set()
    lines = sorted(earlier | survey.list_interface(bucket.host(prefix="empty")))
    pinned.write_text("".join(f"{line}\n" for line in lines))
