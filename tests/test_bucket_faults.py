"""A bucket that is down, slow or wrong, and a server or a daemon that dies in a push."""

import errno
import threading
import time

import pytest

from harness import MIB, Process, fails_with, noise, python, read, wait_until, write
from harness.api import Api
from harness.bucket import Gate, pass_on, remote_status, s3_error, sync, write_big, write_numbered

STEPS = {
    "a pack": lambda request: request.is_a("PUT", "packs/") and request.size > MIB,
    "the index": lambda request: request.is_a("PUT", "packs/") and request.size < MIB,
    "the manifest": lambda request: request.is_a("PUT", "jobs/"),
}


def run_large(worker):
    return worker.run(write_big(3 * MIB))


def assert_shown_once(bucket, job):
    web = bucket.host()
    sync(web)
    assert web.job_ids == [job.id] and len(bucket.objects("jobs/")) == 1
    assert read(web.job(job.id).files / "big") == noise(3 * MIB)


@pytest.mark.parametrize("step, arrived", [
    ("a pack", False), ("the index", True), ("the manifest", False), ("the manifest", True)])
def test_a_daemon_that_is_killed_in_a_push_goes_on_with_it(bucket, step, arrived):
    worker = bucket.host()
    bucket.intercept = gate = Gate(STEPS[step], after=arrived)
    job = run_large(worker)
    gate.await_request()
    assert not job.record["pushed"]
    assert bool(bucket.objects("jobs/")) == (step == "the manifest" and arrived)
    worker.crash()
    bucket.traffic("PUT")
    wait_until(lambda: job.record["pushed"], "it is pushed")
    assert (bucket.traffic("PUT") > MIB) == (step == "a pack")
    assert_shown_once(bucket, job)


@pytest.mark.parametrize("step", ["a pack", "the manifest"])
def test_a_server_that_is_killed_in_a_push_gets_the_job_when_it_is_back(bucket, step):
    worker = bucket.host(cache_bytes="1K")
    bucket.intercept = gate = Gate(STEPS[step])
    job = run_large(worker)
    gate.await_request()
    bucket.kill()
    gate.opened.set()
    wait_until(lambda: remote_status(worker)["error"], "the failure shows")
    waiting = Process(["jobfs", "sync"], env=worker.env)
    assert worker("verify", "--json").json["remote_files"] == 0
    bucket.start()
    waiting.wait()
    assert_shown_once(bucket, job)


def test_with_the_bucket_down_jobs_run_and_wait_across_restarts(bucket):
    worker = bucket.host()
    gone = worker.run("true")
    sync(worker)
    bucket.intercept = lambda *_: s3_error(503, "SlowDown")
    job = run_large(worker)
    worker("rm", gone.id)
    worker("stop")
    worker("sync", "--timeout", "1500ms", status=1).complains("time ran out", "503 SlowDown")
    worker("gc", status=1).complains("not its bucket")
    status = remote_status(worker)
    assert [status[key] for key in ("waiting_jobs", "waiting_bytes", "waiting_removals")] == [
        1, 3 * MIB, 1]
    assert "SlowDown" in status["error"] and "jobs to push" in worker("status").out
    assert len(bucket.requests) < 100

    bucket.intercept = pass_on
    wait_until(lambda: job.record["pushed"], "it is pushed with nobody asking")
    web = bucket.host()
    sync(worker, web)
    assert web.job_ids == [job.id] and remote_status(worker)["error"] is None


@pytest.mark.parametrize("status, code", [
    (500, "InternalError"), (409, "ConditionalRequestConflict"), (400, "RequestTimeout")])
def test_a_request_whose_answer_is_lost_is_made_again_and_replaces_nothing(bucket, status, code):
    answers = {}

    def lose_first_answer(request, server):
        answer = server()
        answers.setdefault(request.key, []).append(answer[0])
        return s3_error(status, code) if request.method == "PUT" and answer[0] == 200 else answer

    bucket.intercept = lose_first_answer
    worker = bucket.host()
    job = run_large(worker)
    wait_until(lambda: job.record["pushed"], "it is pushed")
    assert [found for key, found in answers.items() if key != "?"] == [[200, 412]] * 3


@pytest.mark.parametrize("change, words", [
    ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
    ({"AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY"),
    ({"AWS_SESSION_TOKEN": "stale"}, "InvalidTokenId"),
])
def test_bad_credentials_are_named(bucket, change, words):
    worker = bucket.host()
    worker.env.update(change)
    worker.run("true")
    wait_until(lambda: words in (remote_status(worker)["error"] or ""), "the cause shows")


def test_a_read_that_hangs_fails_and_holds_up_no_other(bucket):
    worker, web = bucket.host(), bucket.host()
    job = worker.run(python(write_numbered, [MIB // 4] * 25))
    sync(worker, web)
    files, api = web.job(job.id).files, Api.serve(web)
    assert web("cat", job.id, "0").stdout == noise(MIB // 4, 0)
    over = threading.Event()
    bucket.intercept = lambda request, server: over.wait(100) and server()
    bucket.requests.clear()
    readers = [Process(["cat", files / str(n)]) for n in range(1, 25)]
    direct = Process(["jobfs", "cat", job.id, "1"], env=web.env)
    wait_until(lambda: len(bucket.requests) >= len(readers), "more wait than FUSE has threads")

    assert read(files / "0") == noise(MIB // 4, 0)
    assert web.run("echo fine | tee file; sync file").out == "fine\n"
    assert api.get(f"/v1/jobs/{job.id}/files/0").body == noise(MIB // 4, 0)
    assert [reader.popen.poll() for reader in readers] == [None] * len(readers)
    direct.wait(1).complains("bucket")
    for reader in readers:
        assert "Input/output error" in reader.wait(1).err
    over.set()
    assert read(files / "1") == noise(MIB // 4, 1)


def test_stopping_waits_for_no_request(bucket):
    worker = bucket.host()
    bucket.intercept = gate = Gate(STEPS["a pack"])
    run_large(worker)
    gate.await_request()
    worker("stop")
    assert not bucket.objects("jobs/")


@pytest.mark.parametrize("harm", ["flipped", "short", "missing"])
def test_a_reader_gets_the_stored_bytes_or_an_error(bucket, harm):
    worker, web = bucket.host(), bucket.host()
    job = run_large(worker)
    sync(worker, web)
    key = "packs/" + bucket.manifest_of(job.id)[1]["packs"][0]
    pack = bytearray(bucket.get(key))
    pack[-5] ^= 1
    bucket.delete(key)
    if harm != "missing":
        bucket.put(key, bytes(pack if harm == "flipped" else pack[:-9]))
        with open(web.job(job.id).files / "big", "rb", buffering=0) as big:
            assert big.read(100) == noise(3 * MIB)[:100]
    with fails_with(errno.EIO):
        read(web.job(job.id).files / "big")
    assert key in web("verify", "--remote", status=1).out
    web.refuses(key, **{"from": job.id})


def test_a_job_that_the_bucket_has_lost_is_pushed_again_and_never_removed(bucket):
    worker, web = bucket.host(), bucket.host()
    job = run_large(worker)
    sync(worker, web)
    for key in bucket.objects():
        bucket.delete(key)
    sync(web)
    assert web.job_ids == []
    sync(worker)
    assert_shown_once(bucket, job)


def test_a_mistyped_prefix_costs_no_evicted_job(bucket):
    worker = bucket.host(cache_bytes="1K")
    job = run_large(worker)
    sync(worker)
    worker("stop")
    bucket.configure(worker, prefix="v2")
    worker("sync", status=1).complains("jobfs confirm bucket")
    worker("stop")
    worker.configure("")
    worker("cat", job.id, "big", status=1).complains("'remote'")
    worker("stop")
    bucket.configure(worker)
    sync(worker)
    assert job.record["pushed"] and read(job.files / "big") == noise(3 * MIB)


def test_a_damaged_job_keeps_no_other_waiting_and_a_damaged_cache_is_begun_anew(bucket):
    worker, web = bucket.host(), bucket.host()
    bucket.intercept = lambda *_: s3_error(403, "AccessDenied")
    broken, sound = worker.run("echo one > file"), run_large(worker)
    worker("stop")
    worker.sql("update inline_chunk set data = 'two' || char(10) where length(data) = 4")
    bucket.intercept = pass_on
    worker("sync", status=1).complains(broken.id, "damaged")
    sync(web)
    for _ in range(2):
        assert read(web.job(sound.id).files / "big") == noise(3 * MIB)
        web("stop")
        write(web.store / "cache.db", read(web.store / "cache.db")[:5000] + noise(MIB))


def test_a_slow_link_is_asked_for_no_more_than_it_brings_in_time(bucket):
    worker, web = bucket.host(), bucket.host()
    job = run_large(worker)
    sync(worker, web)
    bucket.intercept = lambda request, server: time.sleep(request.size / MIB * 1.5) or server()
    bucket.requests.clear()
    assert web("cat", job.id, "big").stdout == noise(3 * MIB)
    assert max(request.size for request in bucket.requests) < 700 * 1024


def test_an_object_that_is_barred_hides_only_its_job_and_an_outage_is_no_damage(bucket):
    worker, web = bucket.host(), bucket.host()
    barred, sound = worker.run("true"), run_large(worker)
    sync(worker)
    index = "packs/" + bucket.manifest_of(barred.id)[1]["packs"][-1]
    bucket.intercept = lambda request, server: (
        s3_error(403, "InvalidObjectState") if request.key == index else server())
    web("sync").complains(index, "InvalidObjectState")
    assert web.job_ids == [sound.id]
    bucket.intercept = lambda *_: s3_error(503, "SlowDown")
    web("verify", "--remote", status=1).complains("SlowDown")


def test_nothing_is_fetched_for_a_job_that_cannot_start_from_it(bucket):
    worker, web, small = bucket.host(), bucket.host(), bucket.host("limits: {store_bytes: 16MiB}")
    job = worker.run(write_big(20 * MIB))
    sync(worker, web, small)
    bucket.requests.clear()
    web.refuses("--max-bytes", max_bytes="1M", **{"from": job.id})
    assert "--max-bytes" not in small.refuses("no room", **{"from": job.id}).err
    assert bucket.traffic("GET") == 0
    small.run("true")


def test_pushed_content_gives_way_to_a_running_job(bucket):
    worker = bucket.host("limits: {store_bytes: 64MiB}")
    worker.run(write_big(24 * MIB))
    sync(worker)
    job = worker.create()
    job.exec("head -c 24M /dev/urandom > first; sync first; echo more > second")
    wait_until(lambda: job.exec("date > now") and remote_status(worker)["cached_bytes"] < 18 * MIB,
               "some is evicted")


def test_others_records_leave_room_for_a_hosts_own_jobs(bucket):
    worker, small = bucket.host(), bucket.host("limits: {store_bytes: 12MiB}")
    worker.run("seq -f %0200g 6000 | xargs touch")
    sync(worker)
    job = small.run("head -c 1M /dev/urandom > file")
    small("sync", status=1).complains("too full")
    assert job.record["pushed"]
