"""Whatever a bucket holds or answers is untrusted."""

import os
import random
import re
import struct

import pytest

from harness import noise, read, sha256, wait_until, write
from harness.bucket import remote_status, sync
from harness.index import CHUNK, ENTRY, EVENTS, INODE, JOB, LIST, RECORD, VOLUME, Forger, encode

ROOT = 16


@pytest.fixture
def forger(bucket):
    worker = bucket.host()
    job = worker.create()
    job.exec("mkdir -p a/b; echo hello > a/file.txt; ln -s ../../x a/b/link; ln -s ../../x up")
    job.exec("head -c 5M /dev/zero > zeros; rm a/file.txt; echo more > a/b/file.txt; echo said")
    job.finish()
    sync(worker)
    return Forger(bucket, job.id)


def find(rows, kind, *values):
    return next(row for row in rows if row[0] == kind and all(value in row for value in values))


def change(kind, column, value, *having):
    def alter(rows):
        find(rows, kind, *having)[column] = value
    return alter


def inode_of(rows, name):
    ino = find(rows, ENTRY, name)[7]
    return [row for row in rows if row[0] == INODE and row[1] == 0 and row[4] == ino]


REFUSED = {
    "id": change(JOB, 1, b"../up"), "latest-id": change(JOB, 1, b"latest"),
    "token": change(JOB, 3, b"0" * 32), "tenant": change(JOB, 4, b"a b"),
    "running": change(JOB, 5, b"running"), "unfinished": change(JOB, 10, 0),
    "labels": change(JOB, 13, b'{"a": 1}'), "not-utf8": change(JOB, 7, b"\xff"),
    "next-id": change(VOLUME, 5, 1 << 40), "epoch": change(INODE, 2, 1 << 20),
    "relative-dir": change(VOLUME, 16, b"work"), "top-dir": change(VOLUME, 16, b"/"),
    "dots-dir": change(VOLUME, 16, b"/a/../b"), "long-dir": change(VOLUME, 16, b"/a" * 128),
    "pack": change(CHUNK, 7, 99), "chunk-size": change(CHUNK, 4, 1 << 30),
    "item": change(LIST, 5, struct.pack("<IIIq", 0, 1, 0, 1 << 50)),
    "root-link": change(INODE, 6, 0o120777, ROOT), "blob": change(INODE, 11, 1 << 50),
    "slash": change(ENTRY, 6, b"../x", b"a"), "dots": change(ENTRY, 6, b"..", b"a"),
    "nul": change(ENTRY, 6, b"a\0b", b"a"), "long-name": change(ENTRY, 6, b"n" * 256, b"a"),
    "record-path": change(RECORD, 4, b"../../etc/passwd"),
    "header": change(RECORD, 12, b"text/html\r\nSet-Cookie: a=b", b"text/plain"),
    "event-id": change(EVENTS, 1, b'{"id":7,"type":"a","time":"","data":{}}\n'),
    "event-type": change(EVENTS, 1, b'{"id":1,"type":"a\\ndata: x","time":"","data":{}}\n'),
    "order": lambda rows: rows.reverse(), "two-jobs": lambda rows: rows.insert(1, rows[0]),
    "no-files": lambda rows: rows.__delitem__(slice(3, None)),
    "not-zstd": lambda rows: b"plain", "cut": lambda rows: encode(rows)[:-9],
}


def test_a_malformed_job_is_refused_whole_and_the_rest_are_shown(bucket, forger):
    for name, alter in REFUSED.items():
        forger.post(name, alter)
    forger.post("sound", lambda rows: None)
    for number, manifest in enumerate([b"", b"[]", b'{"format": 1}', b'{"format": 3}']):
        bucket.put(f"jobs/0000000001000-{number:032}.json", manifest)
    web = bucket.host()
    web("sync").complains(f"{len(REFUSED) + 4} of the bucket's jobs")
    assert sorted(web.job_ids) == [forger.manifest["job_id"], "sound"]
    web("gc", status=1)
    assert web("verify", "--remote")
    assert web.sql("select count(*) from volume") == ["8"]


def test_a_job_of_format_1_keeps_its_home_and_an_images_name_stays_text(bucket, forger):
    def to_format_1(rows):
        del rows[0][-2:]
        for row in rows:
            if row[0] == VOLUME:
                row[-2:] = [1]

    def name_with_escapes(rows):
        rows[0][-2:] = 2 * [b"\x1b[2Jname"]

    forger.post("old", to_format_1)
    forger.post("odd", name_with_escapes)
    web = bucket.host()
    sync(web)
    assert web.job("old").record["artifacts_dir"] == "/home/user"
    assert web.job("odd").record["image"] == "\x1b[2Jname"
    assert "\x1b" not in web("show", "odd").out + web("ls").out
    assert "\x1b" not in web.run("true", status=(0, 125), **{"from": "odd"}).err


def test_a_false_tree_leads_nowhere(bucket, forger):
    def loop(rows):
        find(rows, ENTRY, b"b")[7] = find(rows, ENTRY, b"a")[7]

    def misplace_link(rows):
        for row in inode_of(rows, b"up"):
            row[5] = find(rows, ENTRY, b"b")[7]

    forger.post("loop", loop)
    forger.post("link", misplace_link)
    web = bucket.host()
    sync(web)
    for name in ("loop", "link"):
        found = web.host(["find", web.job(name).files], status=1)
        assert "Input/output error" in found.err
        web("export", name, f"{name}.tar", status=1).complains("damaged")
        web.refuses("damaged", **{"from": name})


def test_another_hosts_claim_of_a_hash_never_stands_for_our_bytes(bucket, forger):
    def claim(rows):
        for row in rows:
            if row[0] == LIST and row[3] == 5:
                row[4] = bytes.fromhex(sha256(b"ours\n"))
            if row[0] == CHUNK and row[4] == 6:
                row[2] = bytes.fromhex(sha256(b"mine!\n"))

    forger.post("liar", claim)
    worker = bucket.host(cache_bytes="1K")
    sync(worker)
    worker.run("cp a/b/file.txt copy", **{"from": "liar"})
    job = worker.run("echo ours > one; echo 'mine!' > two")
    sync(worker)
    worker("stop")
    assert [read(job.files / name) for name in ("one", "two")] == [b"ours\n", b"mine!\n"]


def test_no_change_to_an_index_brings_a_host_down(bucket, forger):
    seed = int(os.environ.get("JOBFS_TEST_SEEDS", "1").split("-")[0])
    choice = random.Random(seed).choice
    values = [None, -1, 0, 1, 2, ROOT, 17, 18, 19, 20, 0o40755, 0o120777, 1 << 31, (1 << 63) - 1,
              b"", b"..", b"a", b"{}", noise(32), noise(40)]

    def scramble(rows):
        row = choice(rows[1:])
        row[choice(range(1, len(row)))] = choice(values)

    for number in range(100):
        forger.post(f"f{number}", scramble)
    web = bucket.host()
    web("sync")
    pid = web.pid
    assert 10 < len(web.job_ids) < 100
    web.host(["find", web.mount / "jobs", "-ls", "-type", "f", "-size", "-9k", "-exec", "cat", "{}",
              "+"], status=None)
    for name in web.job_ids:
        web("run", "-q", "--from", name, "--", "sh", "-c", "ls -R; touch new; rm -r a", status=None)
    web("verify", status=None)
    assert web.pid == pid and remote_status(web)["error"] is None


def test_a_listing_is_followed_through_its_pages(bucket):
    for number in range(1100):
        write(bucket.data.parent / f"filler/0000000001000-{number:032}.removed")
    bucket.call("PUT", "jobs/", "-T", f"filler/0000000001000-{0:028}[0000-1099].removed")
    worker, web = bucket.host(), bucket.host()
    job = worker.run("true")
    sync(worker, web)
    assert web.job_ids == [job.id]
    assert any("continuation-token" in request.query for request in bucket.requests)


def test_a_listing_that_is_not_whole_drops_no_job(bucket):
    worker, web = bucket.host(), bucket.host()
    jobs = [worker.run("true").id for _ in range(2)]
    sync(worker, web)
    for spoil in [
        lambda page: page[:len(page) // 2], lambda page: b"<html>Sign in to the network</html>",
        lambda page: page.replace(b"<IsTruncated>false", b"<IsTruncated>true"),
        lambda page: re.sub(rb"(<Contents>.*</Contents>)", rb"\1\1", page),
        lambda page: b'<!DOCTYPE a [<!ENTITY b "c">]>' + page.partition(b"?>")[2],
    ]:
        bucket.intercept = lambda request, server: (200, {}, spoil(server()[2]))
        web("stop")
        wait_until(lambda: "list the bucket" in (remote_status(web)["error"] or ""), "it fails")
        assert web.job_ids == jobs
