"""Removing jobs from a bucket, beside hosts that push and read."""

import os

import pytest

from harness import MIB, Process, noise, read, wait_until, write
from harness.bucket import Gate, sync, write_big

DATA = write_big(2 * MIB)


def sweep_until(jobfs, condition):
    wait_until(lambda: jobfs("gc") and condition(), "the grace has passed")


def test_a_job_that_is_removed_anywhere_goes_everywhere_and_its_content_after_the_grace(bucket):
    worker, web = bucket.host(), bucket.host()
    job, kept = worker.run(DATA), worker.run("echo kept > file")
    sync(worker, web)
    with open(web.job(job.id).files / "big", "rb") as opened:
        web("rm", job.id)
        sync(web, worker)
        assert worker.job_ids == web.job_ids == os.listdir(worker.mount / "jobs") == [kept.id]
        swept = worker("gc", "--json").json["remote"]
        assert swept["freed_bytes"] == 0 and swept["waiting_bytes"] > 2 * MIB
        assert opened.read() == noise(2 * MIB)
    late = bucket.host()
    sync(late)
    assert late.job_ids == [kept.id] and late("verify", "--remote")


def test_gc_frees_what_only_removed_jobs_had(bucket):
    worker, web = bucket.host(grace="1s"), bucket.host(grace="1s")
    first, second = worker.run(DATA), worker.run(DATA)
    sync(worker)
    worker("rm", first.id)
    sync(worker)
    sweep_until(web, lambda: len(bucket.objects("packs/")) == 2)
    sync(web)
    assert read(web.job(second.id).files / "big") == noise(2 * MIB)

    web("rm", second.id)
    sync(web, worker)
    sweep_until(web, lambda: not bucket.objects("packs/"))
    assert [key.split(".")[1] for key in bucket.objects()] == ["removed"] * 2
    third = worker.run(DATA)
    sync(worker, web)
    assert read(web.job(third.id).files / "big") == noise(2 * MIB)


def test_retention_reaches_the_bucket_but_not_a_job_whose_host_keeps_it(bucket):
    brief, lasting = bucket.host("retention: 2s", grace="1s"), bucket.host(grace="1s")
    kept = lasting.run("true")
    sync(lasting)
    job = brief.run(DATA)
    sync(brief, lasting)
    assert job.id in lasting.job_ids
    wait_until(lambda: brief.job_ids == [kept.id], "it has expired")
    wait_until(lambda: brief("sync") and len(bucket.objects("packs/")) == 1,
               "the bucket was swept with nobody asking")
    sync(lasting)
    assert lasting.job_ids == [kept.id]


def test_a_job_whose_host_is_gone_still_expires(bucket):
    worker, web = bucket.host("retention: 2s"), bucket.host("retention: 1s")
    worker.run("true")
    sync(worker)
    worker("stop")
    sync(web)
    wait_until(lambda: any(key.endswith(".removed") for key in bucket.objects()), "it has expired")


def test_a_running_job_keeps_reading_an_input_that_another_host_removes(bucket):
    worker, reader = bucket.host(grace="1s"), bucket.host(grace="1s", cache_bytes="1K")
    source = worker.run(DATA)
    sync(worker, reader)
    job = reader.create(input_job=f"{source.id}:source")
    worker("rm", source.id)
    sync(worker, reader)
    sweep_until(worker, lambda: not bucket.objects("packs/"))
    assert job.exec("cat /inputs/source/big").stdout == noise(2 * MIB)
    job.finish()
    sync(reader)
    assert reader.job_ids == [job.id]


@pytest.mark.parametrize("moment", ["before the manifest", "after the manifest"])
def test_a_sweep_breaks_no_push_that_relies_on_a_removed_jobs_packs(bucket, moment):
    """The push has checked its packs, and is then held up for longer than the grace."""
    worker, sweeper = bucket.host(grace="1s", cache_bytes="1K"), bucket.host(grace="1s")
    old = worker.run(DATA)
    sync(worker, sweeper)
    bucket.intercept = gate = Gate(lambda request: request.is_a("PUT", "jobs/", ".json"),
                                   after=moment == "after the manifest")
    new = worker.run(DATA)
    gate.await_request()
    key, manifest = bucket.manifest_of(old.id)
    sweeper("rm", old.id)
    sync(sweeper)
    content, index = ("packs/" + pack for pack in manifest["packs"])
    revocable = {key, index} if gate.after else {key, index, content}
    sweep_until(sweeper, lambda: not revocable & set(bucket.objects()))
    assert (content in bucket.objects()) == gate.after
    gate.opened.set()
    sync(worker, sweeper)
    for each in (worker, sweeper):
        assert each.job_ids == [new.id] and read(each.job(new.id).files / "big") == noise(2 * MIB)


@pytest.mark.parametrize("step", [("PUT", "condemned/"), ("DELETE", "packs/")], ids=str)
def test_a_push_breaks_no_sweep_that_has_chosen_its_packs(bucket, step):
    """The sweep is held up, and the worker hasn't heard that the old job is gone."""
    worker, sweeper = bucket.host(grace="1s", cache_bytes="1K"), bucket.host(grace="1s")
    old = worker.run(DATA)
    sync(worker)
    key, manifest = bucket.manifest_of(old.id)
    bucket.delete(key)
    bucket.intercept = gate = Gate(lambda request: request.is_a(*step, manifest["packs"][0]))
    sweeping = Process("for _ in $(seq 400); do jobfs gc; [ ! -e done ] || break; sleep .05; done",
                       env=sweeper.env)
    gate.await_request()
    new = worker.run(DATA)
    wait_until(lambda: new.record["pushed"], "it is pushed")
    write("done")
    gate.opened.set()
    sweeping.wait()
    sync(sweeper)
    assert read(sweeper.job(new.id).files / "big") == noise(2 * MIB)


def test_a_job_that_is_removed_while_it_is_pushed_shows_nowhere(bucket):
    worker, web = bucket.host(), bucket.host()
    for start in ("packs/", "jobs/"):
        bucket.intercept = gate = Gate(lambda request: request.is_a("PUT", start))
        job = worker.run(DATA)
        gate.await_request()
        worker("rm", job.id)
        gate.opened.set()
        sync(worker, web)
        assert worker.job_ids == web.job_ids == []


def test_gc_deletes_nothing_while_it_cannot_read_a_manifest_and_nothing_of_others(bucket):
    worker = bucket.host(grace="1s")
    orphan, manifest = "packs/0000000001-" + "0" * 24, "jobs/0000000001000-" + "0" * 32 + ".json"
    for key in (orphan, "packs/notes.txt", "packs/A%20b/%C3%A5", "other"):
        bucket.put(key, b"x")
    bucket.put(manifest, b'{"format": 3}')
    worker("gc", status=1).complains(manifest, "newer")
    assert len(bucket.objects()) == 5
    bucket.delete(manifest)
    assert worker("gc", "--json").json["remote"]["freed_bytes"] == 1
    assert len(bucket.objects()) == 3 and orphan not in bucket.objects()


def test_a_backup_of_a_running_job_is_never_taken_for_the_job_itself(bucket, tmp):
    worker, web = bucket.host(cache_bytes="1K"), bucket.host()
    job = worker.create()
    assert worker("backup", "whole").err == ""
    copy = bucket.configure(worker.other(store=tmp / "whole"))
    sync(copy, web)
    job.exec("echo done > result")
    job.finish()
    sync(worker, web, copy)
    for each in (worker, web, copy):
        statuses = sorted(each.job(name).ending[0] for name in each.job_ids)
        assert statuses == ["interrupted", "success"]
    copy("rm", job.id)
    sync(copy, worker, web)
    web("backup", "partial").complains("only in its bucket")
    assert [web("cat", name, "result").out for name in web.job_ids] == ["done\n"]
    assert worker.job_ids == [job.id]
