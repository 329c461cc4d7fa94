"""`host_path`, and the read-only view that it leads into."""

import errno
import json
import mmap
import os
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MIB, fails_with, host, python, read, wait_until, write
from harness.api import Api
from harness.bucket import sync


def event_paths(lines):
    events = map(json.loads, lines.splitlines())
    return {event["data"]["path"]: event["data"]["host_path"] for event in events
            if event["type"] == "artifact.update"}


def host_paths(job):
    """By path, once the records, the events and the mount's JSON files are seen to agree."""
    paths = {path: record["host_path"] for path, record in job.artifacts.items()}
    listed = json.loads(read(job.dir / "artifacts.json"))["artifacts"]
    assert {record["path"]: record["host_path"] for record in listed} == paths
    lines = read(job.dir / "events.jsonl")
    assert event_paths(lines) == event_paths(job.jobfs("events", job.id).out) == paths
    assert (job.dir / "events.jsonl").stat().st_size == len(lines)
    return paths


@pytest.mark.root_only
@pytest.mark.parametrize("place", ["", ", jobs_path: {tmp}/jobs"], ids=["mount", "jobs_path"])
def test_the_group_opens_private_files_of_a_running_job(jobfs, tmp, place):
    jobfs.configure("mount: {group: jobfs-control%s}\n" % place.format(tmp=tmp))
    job = jobfs.create()
    job.exec("t=$(mktemp -p .); echo x > $t; mv $t out.csv; "
             "mkdir -p a/b; echo y > a/b/c; chmod 0 a/b/c a/b a; chmod 700 .")
    paths = host_paths(job)
    assert paths["out.csv"] == f"{tmp if place else jobfs.mount}/jobs/{job.id}/files/out.csv"
    command = ["cat", paths["out.csv"], paths["a/b/c"]]
    assert host(command, user="jobfs-member").out == "x\ny\n"
    assert "Permission denied" in host(command, status=1, user="jobfs-stranger").err
    assert job.exec("stat -c %a . out.csv a").out.split() == ["700", "600", "0"]
    assert "Permission denied" in job.exec("cat a/b/c", status=1).err
    job.finish()
    assert host(command, user="jobfs-member").out == "x\ny\n"


def test_the_view_follows_a_running_job(jobfs):
    job = jobfs.create()
    view = job.dir / "files"
    assert os.listdir(view) == [] and not (view / "d").exists()
    for command, content in [
        ("mkdir d; echo one > d/f; chmod 100 d", b"one\n"), ("echo two > d/f", b"two\n"),
        ("echo three >> d/f", b"two\nthree\n"), ("echo 4 > g; chmod 700 d; mv g d/f", b"4\n"),
        ("mv d old; mkdir d; mv old/f d/f; truncate -s 1 d/f", b"4"),
    ]:
        job.exec(command)
        assert ((view / "d/f").stat().st_size, read(view / "d/f")) == (len(content), content)
    job.exec("printf 5 > d/f")
    assert read(view / "d/f") == b"5"
    job.exec("printf 6 > d/f; rmdir old")
    job.finish()
    assert read(view / "d/f") == b"6" and os.listdir(view) == ["d"]


@pytest.mark.parametrize("change, content", [
    ("printf bb | dd of=f conv=notrunc", b"bbaa"), ("printf b >> f", b"aaaab"),
    ("truncate -s 1 f; truncate -s 4 f", b"a\0\0\0"), ("fallocate -p -l 2 f", b"\0\0aa"),
    ("printf cccc > g; python3 -c 'import os; os.copy_file_range(0, 1, 4)' < g 1<> f", b"cccc"),
], ids=["write", "append", "truncate", "punch", "copy"])
def test_a_file_that_is_open_or_mapped_in_the_view_has_no_stale_pages(jobfs, change, content):
    job = jobfs.create()
    job.exec("printf aaaa > f")
    with open(job.artifacts["f"]["host_path"], "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
            assert mapping[:] == os.pread(file.fileno(), 9, 0) == b"aaaa"
            job.exec(change)
            assert mapping[:] == content[:4] and os.pread(file.fileno(), 9, 0) == content


def test_a_directory_that_has_moved_opens_while_others_are_being_renamed(jobfs):
    def keep_renaming():
        write("a/file", "")
        print("ready")
        while not select.select([0], [], [], 0)[0]:
            os.rename("a/file", "file")
            os.rename("file", "a/file")

    def move_on_request(times):
        write("0/d/e/f", "kept")
        for turn in range(times):
            print(f"at {turn};")
            input()
            os.renames(f"{turn}/d", f"{turn + 1}/d")

    busy = jobfs.start(keep_renaming).expect("ready")
    job = jobfs.start(python(move_on_request, 20))
    view = job.expect("at 0;").dir / "files"
    for turn in range(1, 20):
        job.send().expect(f"at {turn};")
        assert read(view / f"{turn}/d/e/f") == b"kept"
    job.send().wait()
    busy.send().wait()


def test_the_view_has_no_links_or_fifos_and_takes_no_changes(jobfs, tmp):
    job = jobfs.create(space="s")
    job.exec("mkdir d; echo x > d/f; chmod 777 . d d/f; ln -s d link; ln -s /etc out; mkfifo pipe")
    view = job.dir / "files"
    assert os.listdir(view) == ["d"] and "files" not in os.listdir(job.dir)
    for name in ("link", "link/f", "out/passwd", "pipe"):
        with fails_with(errno.ENOENT):
            os.lstat(view / name)
    for change in ("echo y > d/f", "touch new", "rm d/f", "mv d e", "chmod 0 d/f", "mkdir new",
                   "mv d/f ../artifacts/g", "mv ../artifacts/d/f g", "ln d/f ../artifacts/g",
                   "ln -s d/f new", "truncate -s 0 d/f"):
        host(change, status=1, cwd=view)
        assert os.listdir(view) == ["d"] or "../artifacts/g" in change
        host("rm -f g", cwd=job.files)  # mv has copied it
    assert read(job.files / "d/f") == b"x\n"
    for path in (view, view / "d/f"):
        jobfs.refuses("only jobs/ID/artifacts", input=path)
    job.exec(["cat", view / "d/f"], status=1)


def test_any_name_has_a_host_path_that_opens(jobfs):
    def write_odd_names():
        for name in (b"caf\xe9", b"\xff" * 255, 'a"\\\n,"path":"é😀'.encode(), b"d\xe9/plain"):
            write(os.fsdecode(name), name, mode=0o200)
        for _ in range(25):
            os.mkdir("d" * 200)
            os.chdir("d" * 200)
        write("deep", b"deep")

    job = jobfs.create()
    job.exec(write_odd_names)
    for _ in ("running", "finished"):
        records = job.artifacts
        assert len(records) == 5
        for path, host_path in host_paths(job).items():
            exact = bytes.fromhex(records[path].get("path_hex", path.encode().hex()))
            assert read(host_path) == (b"deep" if path.endswith("/deep") else exact)
        jobfs("finish", job.id)
    assert not (job.dir / f"art_{'0' * 32}").exists()


def test_host_path_follows_the_mount(jobfs, tmp):
    job = jobfs.run("for n in $(seq 300); do echo $n > $n; done")
    host_paths(job)
    jobfs("mount", tmp / "a longer name")
    path = host_paths(job)["7"]
    assert Path(path).is_relative_to(tmp / "a longer name") and read(path) == b"7\n"
    whole = jobfs("events", job.id).out.encode()
    with open(job.dir / "events.jsonl", "rb") as file:
        for offset in range(len(whole), 0, -9973):
            assert os.pread(file.fileno(), 40_000, offset) == whole[offset:offset + 40_000]


def test_each_host_of_a_bucket_gives_its_own_host_path(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.run(python(write, "data", b"kept", 0o600))
    sync(worker)
    sync(web)
    path = host_paths(web.job(job.id))["data"]
    assert Path(path).is_relative_to(web.mount) and read(path) == b"kept"


def test_http_gives_the_same_host_path(jobfs):
    api, job = Api.serve(jobfs), jobfs.create()
    job.exec("echo kept > data; chmod 600 data")
    record = job.artifacts["data"]
    assert read(record["host_path"]) == b"kept\n"
    assert api.get(f"/v1/jobs/{job.id}/artifacts").json["artifacts"] == [record]
    assert api.get(f"/v1/jobs/{job.id}/artifacts/{record['artifact_id']}").json == record


def repeat_events(jobfs, job, size):
    """Adds copies of the job's longest run of events, until they hold `size` bytes."""
    jobfs("stop")
    jobfs.sql(f"""
        WITH RECURSIVE own AS (
            SELECT *, last_id - lag(last_id, 1, 0) OVER (ORDER BY last_id) AS lines FROM events
            WHERE job = (SELECT job FROM events ORDER BY stop DESC)),
        run AS (SELECT job, lines, stop - start AS size, data FROM own ORDER BY size DESC LIMIT 1),
        ends(id, at) AS (SELECT max(last_id), max(stop) FROM own UNION ALL
                         SELECT id + lines, at + size FROM ends, run WHERE at < {size})
        INSERT INTO events SELECT job, id + lines, at, at + size, data FROM ends, run""")


def test_a_large_events_file_holds_up_no_other(jobfs):
    small, large = jobfs.run("true"), jobfs.run("mkdir d; touch $(seq -f d/%g 200); mv d e")
    repeat_events(jobfs, large, 256 * MIB)
    small_file, large_file = small.dir / "events.jsonl", large.dir / "events.jsonl"
    lines = read(small_file)
    thread, = (task for task in Path(f"/proc/{jobfs.pid}/task").iterdir()
               if (task / "comm").read_text() == "events\n")
    with ThreadPoolExecutor() as pool:
        status = pool.submit(large_file.stat)
        wait_until(lambda: status.done() or " R " in (thread / "stat").read_text(), "it is read")
        for _ in range(3):
            assert read(small_file) == lines
        assert not status.done()
    with open(large_file, "rb") as file:
        file.seek(status.result().st_size - 4)
        assert file.read() == b'"}}\n'
