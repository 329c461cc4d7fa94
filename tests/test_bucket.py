"""Jobs that ran on one host, as others on the same bucket see and use them."""

import json
import os
import shutil

import pytest

from harness import KIB, MIB, noise, python, read, sha256, snapshot, wait_until, write
from harness.api import Api
from harness.bucket import KEY_ID, SECRET, remote_status, sync, write_big, write_numbered


def make_every_kind():
    write("small.txt", "hello\n")
    write("empty")
    write("deep/er/large.bin", noise(9 * MIB))
    write("text.csv", "a,b\n" * 100_000)
    write(b"not-utf8-\xff", "odd", mode=0o600)
    with open("sparse", "wb") as sparse:
        sparse.seek(64 * MIB)
        sparse.write(b"end")
    os.link("small.txt", "deep/again.txt")
    os.symlink("../small.txt", "deep/link")
    os.symlink("/etc/passwd", "outside")
    os.mkfifo("fifo")
    os.setxattr("small.txt", "user.note", b"\0kept")
    write("manifest.json", '{"version": 1, "artifacts": [{"path": "text.csv", "title": "T\u00e5",'
                           ' "source_files": ["small.txt"]}]}')
    print("said")


def without_mount(job, name):
    """Each host's `host_path` starts with its own mount point."""
    return read(job.dir / name).replace(bytes(job.jobfs.mount), b"")


def assert_same_job(one, other):
    assert other.record == one.record and one.record["pushed"]
    here, there = ({**snapshot(job.dir), **{name: without_mount(job, name)
                                            for name in ("artifacts.json", "events.jsonl")}}
                   for job in (one, other))
    assert here == there


def test_another_host_shows_a_job_just_as_its_own_does(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.create(tenant="acme", label="team=data")
    job.exec(make_every_kind)
    job.exec("rm text.csv; mv deep/er moved; echo more >> small.txt; echo oops >&2")
    job.exec("echo cut > cut.txt; exec 3>> cut.txt; sleep 100", timeout="200ms", status=124)
    assert not job.record["pushed"]
    job.finish()
    sync(worker, web)

    seen = web.job(job.id)
    assert_same_job(job, seen)
    assert seen.statuses["cut.txt"] == "incomplete"
    assert os.getxattr(seen.files / "small.txt", "user.note") == b"\0kept"
    assert (seen.files / "sparse").stat().st_blocks == (job.files / "sparse").stat().st_blocks
    assert not (seen.files / "outside").exists()
    for command in (["diff", "--patch", f"{job.id}@2"], ["logs", job.id],
                    ["ls", "--tenant", "acme"]):
        assert web(*command).stdout == worker(*command).stdout
    for view in ("jobs", "artifacts"):
        assert web.sql(f"select * from {view}") == worker.sql(f"select * from {view}")
    assert web("verify", "--remote", "--json").json["ok"]

    api = Api.serve(web)
    api.get(f"/v1/jobs/{job.id}", status=404)
    acme = api.as_tenant("acme")
    assert acme.get(seen.artifacts["moved/large.bin"]["content_url"]).body == noise(9 * MIB)
    assert acme.get(f"/v1/jobs/{job.id}/stream").text.count("\ndata: ") == len(job.events)


def test_it_is_pushed_in_the_background_with_its_manifest_last_and_found_by_itself(bucket):
    worker, web = bucket.host(), bucket.host()
    sync(web)
    job = worker.run("echo hello > a.txt")
    wait_until(lambda: json.loads(read(job.dir / "job.json"))["pushed"], "it is pushed")
    assert (job.dir / "job.json").stat().st_size == len(read(job.dir / "job.json"))
    puts = [request for request in bucket.requests if request.method == "PUT"]
    assert [put.key.split("/")[0] for put in puts] == ["packs", "packs", "jobs"]
    assert puts[-1].size < KIB
    mount = web.mount
    wait_until(lambda: os.listdir(mount / "jobs") == [job.id], "the other host lists it")
    assert read(mount / "latest/artifacts/a.txt") == b"hello\n"
    assert "start-after" in [it for it in bucket.requests if it.key == "?"][-1].query


def test_an_empty_store_recovers_every_job(bucket):
    worker = bucket.host()
    jobs = [worker.run(f"echo {number} > n; exit {number % 2}", status=number % 2)
            for number in range(40)]
    worker("policy", "check", "offline")
    sync(worker)
    before = {job.id: job.record for job in jobs}
    worker("stop")
    shutil.rmtree(worker.store)
    bucket.configure(worker)
    sync(worker)
    assert {job["job_id"]: job for job in worker("ls", "--json").json["jobs"]} == before
    assert worker("cat", "latest", "n").out == "39\n"


def test_many_small_files_take_few_requests(bucket):
    worker, web = bucket.host(), bucket.host()
    sync(worker)
    bucket.requests.clear()
    job = worker.run("for n in $(seq 3000); do echo file $n > $n.txt; done")
    sync(worker)
    assert len([request for request in bucket.requests if request.key != "?"]) == 3
    sync(web)
    assert without_mount(web.job(job.id), "artifacts.json") == without_mount(job, "artifacts.json")


def test_content_is_sent_once_for_each_tenant(bucket):
    worker = bucket.host(cache_bytes="1K")
    write("data", noise(4 * MIB))

    def sent_for(**options):
        worker.run("cat /inputs/data > copy", input="data", **options)
        sync(worker)
        return bucket.traffic("PUT")

    assert sent_for() > 4 * MIB
    assert sent_for() < 16 * KIB  # though it had been evicted
    worker("stop")
    assert sent_for() < 16 * KIB
    assert sent_for(tenant="other") > 4 * MIB


def test_only_what_is_read_is_fetched_and_only_once(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.run(write_big(24 * MIB))
    sync(worker, web)
    assert web("verify", "--json").json["remote_files"] == 1
    assert bucket.traffic("GET") == 0
    with open(web.job(job.id).files / "big", "rb", buffering=0) as big:
        big.seek(13 * MIB)
        assert big.read(100) == noise(24 * MIB)[13 * MIB:][:100]
    assert 0 < bucket.traffic("GET") < MIB

    assert read(web.job(job.id).files / "big") == noise(24 * MIB)
    assert len(bucket.requests) < 40 and bucket.traffic("GET") < 26 * MIB
    web("stop")
    bucket.kill()
    assert sha256(web("cat", job.id, "big").stdout) == sha256(noise(24 * MIB))


@pytest.mark.parametrize("cache", [KIB, 4 * MIB])
def test_neither_host_keeps_more_than_its_cache(bucket, cache):
    worker, web = bucket.host(cache_bytes=cache), bucket.host(cache_bytes=cache)
    job = worker.run(python(write_numbered, [n * MIB for n in range(6)]))
    sync(worker, web)
    for each in (worker, web):
        each("stop")
        assert all(read(each.job(job.id).files / str(n)) == noise(n * MIB, n) for n in range(6))
        sync(each)
        assert remote_status(each)["cached_bytes"] <= max(cache, 16 * KIB)
        each("gc")
        assert each.stored_bytes() < cache + 2 * MIB


def test_nothing_is_evicted_that_anything_but_a_pushed_job_has(bucket):
    worker = bucket.host(cache_bytes="1K")
    for number in range(4):
        write(f"in/{number}", noise(MIB, number))
    source = worker.create(input="in", space="kept")
    source.exec("cp /inputs/in/* .; cat 0 > /spaces/kept/file")
    fork = worker.create(**{"from": f"{source.id}@1"})
    source.exec("cat /dev/urandom | head -c 1M > own || true")
    source.finish()
    sync(worker)
    assert worker("verify", "--json").json["remote_files"] == 1

    fork.exec("rm 0 1 2 3")
    late = worker.create(input_job=f"{source.id}:source")
    late.exec("cp /inputs/source/own copied")
    sync(worker)
    bucket.kill()
    worker("stop")
    assert read(worker.mount / "spaces/kept/file") == noise(MIB, 0)
    assert read(fork.dir / "checkpoints/0/3") == noise(MIB, 3)
    assert sha256(read(late.files / "copied")) == source.artifacts["own"]["sha256"]


def test_a_job_starts_from_another_hosts_and_neither_sends_it_again(bucket):
    first, second, third = bucket.host(), bucket.host(cache_bytes="1K"), bucket.host()
    source = first.create()
    source.exec(["sh", "-c", "cat > big; printf dropped > secret"], stdin=noise(5 * MIB))
    source.exec("rm secret; echo one > notes")
    source.finish()
    sync(first, second)
    assert second.run("cat /inputs/old/secret", input_job=f"{source.id}@1:old").out == "dropped"

    bucket.traffic("PUT")
    fork = second.create(**{"from": source.id})
    bucket.kill()
    fork.exec("echo two >> notes; echo x >> big; sha256sum big > sum")
    fork.finish()
    bucket.start()
    sync(second, third)
    assert bucket.traffic("PUT") < MIB
    assert_same_job(fork, third.job(fork.id))
    assert fork.artifacts["big"]["sha256"] == sha256(noise(5 * MIB) + b"x\n")
    assert read(fork.files / "notes") == b"one\ntwo\n"

    _, manifest = bucket.manifest_of(fork.id)
    index = third.host(["zstd", "-d"], stdin=bucket.get("packs/" + manifest["packs"][-1])).stdout
    assert sha256(b"dropped") not in index.hex()


def test_two_hosts_that_chose_one_id_keep_both_jobs(bucket):
    one, two, web = bucket.host(), bucket.host(), bucket.host()
    bucket.kill()
    one.run("echo one > file", id="build")
    two.run("echo two > file", id="build")
    bucket.start()
    sync(one, two, one, web)
    for each, own, others in ((one, "one\n", "two\n"), (two, "two\n", "one\n")):
        [renamed] = set(each.job_ids) - {"build"}
        assert renamed.startswith("build.")
        assert [each("cat", name, "file").out for name in ("build", renamed)] == [own, others]
    assert sorted(web("cat", name, "file").out for name in web.job_ids) == ["one\n", "two\n"]

    job = two.job(renamed)
    [update] = [event["data"] for event in job.events if event["type"] == "artifact.update"][-1:]
    assert update["job_id"] == renamed
    assert Api.serve(two).get(update["url"]).text == "one\n"
    two("rm", renamed)
    sync(two, one)
    assert [one("cat", name, "file").out for name in one.job_ids] == ["two\n"]


def test_an_older_job_that_comes_later_is_not_the_latest(bucket):
    worker, web = bucket.host(), bucket.host()
    old = worker.create()
    new = web.run("true")
    old.finish()
    sync(worker, web)
    for _ in range(2):
        assert web("show", "latest", "--json").json["job_id"] == new.id
        web("stop")
    web("rm", new.id)
    assert web("show", "latest", "--json").json["job_id"] == old.id


def test_credentials_are_neither_kept_nor_shown_to_a_job(bucket):
    worker = bucket.host()
    job = worker.run("env; cat /proc/*/environ 2>&1 || true")
    sync(worker)
    said = job.out + worker("status").out
    worker("stop")
    kept = b"".join(read(path) for path in worker.store.rglob("*") if path.is_file())
    assert SECRET not in said and SECRET.encode() not in kept and KEY_ID not in said


def test_without_a_bucket_nothing_changes(jobfs):
    assert not jobfs.run("true").record["pushed"]
    assert remote_status(jobfs) is None
    jobfs("sync", status=1).complains("remote", "config.yaml")


@pytest.mark.parametrize("settings, words", [
    ("{bucket: jobs}", "'endpoint'"), ("{endpoint: 'http://h'}", "'bucket'"),
    ("{endpoint: h, bucket: b}", "https://"), ("{endpoint: 'http://h/b', bucket: b}", "own"),
    ("{endpoint: 'http://me:hunter2@h', bucket: b}", "AWS_*"),
    ("{endpoint: 'http://h', bucket: a/b}", "letters"),
    ("{endpoint: 'http://h', bucket: b, prefix: a/../b}", "dot"),
    ("{endpoint: 'http://h', bucket: b, grace: 0}", "1s"),
])
def test_a_mistake_in_the_setting_is_named(jobfs, settings, words):
    jobfs.configure(f"remote: {settings}\n")
    assert "hunter2" not in jobfs("status", status=1).complains("config.yaml:1", words).err
