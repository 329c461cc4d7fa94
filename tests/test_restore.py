"""A restored store keeps what it has, and a store keeps to its bucket, until told otherwise."""

import os
import shutil

import pytest

from harness import MIB, STAGE, host, noise, read, wait_until
from harness.bucket import remote_status, sync, write_big

DATA = write_big(2 * MIB)


def restored_jobs(jobfs):
    return jobfs("status", "--json").json["restored_jobs"]


def let_retention_run(jobfs):
    """Retention takes the oldest first, so it has passed every other job when this one is gone."""
    newest = jobfs.run("true")
    wait_until(lambda: newest.id not in jobfs.job_ids, "a new job has expired")


def test_a_restored_backup_keeps_a_job_that_the_bucket_has_lost(bucket, tmp):
    worker = bucket.host(grace="1s")
    job = worker.run(DATA)
    sync(worker)
    worker("backup", "backup")
    worker("rm", job.id)
    sync(worker)
    wait_until(lambda: worker("gc") and not bucket.objects("packs/"), "the grace has passed")
    worker("stop")

    shutil.rmtree(worker.store)
    os.rename("backup", worker.store)
    os.rename(worker.store / "config.yaml.saved", worker.store / "config.yaml")
    for _ in range(2):
        sync(worker)
        worker("gc")
        assert worker.job_ids == [job.id] and read(job.files / "big") == noise(2 * MIB)
        assert not job.record["pushed"] and remote_status(worker)["waiting_jobs"] == 0
        assert "1, kept until `jobfs confirm restore`" in worker("status").out
        worker("stop")

    rescued = worker.run("true", **{"from": job.id})
    worker("confirm", "restore")
    web = bucket.host()
    sync(worker, web)
    assert worker.job_ids == web.job_ids == [rescued.id] and restored_jobs(worker) == 0
    assert web("cat", rescued.id, "big").stdout == noise(2 * MIB)


def test_a_restored_store_evicts_nothing_that_it_came_with(bucket, tmp):
    worker = bucket.host()
    job = worker.run(DATA)
    sync(worker)
    worker("backup", "backup")
    copy = bucket.configure(worker.other(store=tmp / "backup"), cache_bytes="1K")
    sync(copy)
    assert copy("verify", "--json").json["remote_files"] == 0
    copy("confirm", "restore")
    sync(copy)
    assert copy("verify", "--json").json["remote_files"] > 0 and copy.job_ids == [job.id]


def test_a_host_that_was_only_stopped_or_renamed_obeys_removals(bucket, tmp):
    worker, web = bucket.host(), bucket.host()
    job = worker.run("true")
    sync(worker, web)
    worker("backup", "backup")
    worker.crash()
    worker("stop")
    web("rm", job.id)
    sync(web)
    os.rename(worker.store, "renamed")
    renamed = bucket.configure(worker.other(store=tmp / "renamed"))
    sync(renamed)
    assert renamed.job_ids == []


@pytest.mark.parametrize("save, restore", [
    ("jobfs backup saved", "rm -r store; mv saved store"),
    ("jobfs backup saved", "cp -r saved/jobs.db saved/packs store"),
    ("jobfs stop; cp -a store saved", "rm -r store; cp -a saved store"),
    ("jobfs stop; cp -a store saved", "cp -a saved/. store"),
    ("jobfs stop; tar cf saved.tar store", "tar xf saved.tar"),
], ids=["backup", "backup in place", "copy", "copy in place", "tar"])
def test_retention_keeps_a_restored_stores_jobs(jobfs, save, restore):
    kept, removed = jobfs.run("echo only copy > a"), jobfs.run("true")
    jobfs.host(save)
    jobfs("rm", kept.id)
    jobfs("stop")
    host(restore)
    jobfs.configure("retention: 1s")
    jobfs("rm", removed.id)
    jobfs("gc")
    jobfs("stop")
    let_retention_run(jobfs)
    assert jobfs.job_ids == [kept.id] and read(kept.files / "a") == b"only copy\n"
    jobfs("confirm", "restore")
    wait_until(lambda: jobfs.job_ids == [], "it has expired")


@pytest.mark.parametrize("is_copy", [True, False], ids=["restored", "upgraded in place"])
def test_a_store_of_format_1_knows_whether_it_is_a_copy(jobfs, is_copy):
    host(["tar", "--no-same-owner", "-xf", STAGE / "tests/released/0.1.0.tar.zst", "./store"])
    # A store that was in use has a job that is younger than its jobs.db.
    jobfs.sql(f"update job set created_at = (unixepoch() + {-60 if is_copy else 1}) * 1000000000")
    assert restored_jobs(jobfs) == (len(jobfs.job_ids) if is_copy else 0) and jobfs.job_ids


def test_another_prefix_is_refused_until_it_is_confirmed(bucket):
    worker, web = bucket.host(), bucket.host()
    own, foreign = worker.run(DATA), web.run("true")
    sync(web, worker)
    worker("stop")
    web("stop")
    bucket.configure(worker, prefix="v2")
    bucket.requests.clear()
    later = worker.run("true")
    for command in ("sync", "gc"):
        worker(command, status=1).complains("'jobs/v1'", "'jobs/v2'", "jobfs confirm bucket")
    assert "jobfs confirm bucket" in remote_status(worker)["error"]
    assert bucket.requests == [] and worker.job_ids == [own.id, foreign.id, later.id]

    worker("confirm", "bucket")
    sync(worker)
    worker("stop")
    moved = bucket.host(prefix="v2")
    sync(worker, moved)
    assert sorted(moved.job_ids) == worker.job_ids == [own.id, later.id]


@pytest.mark.parametrize("has_our_jobs", [True, False])
def test_another_endpoint_is_accepted_if_it_has_the_stores_jobs(bucket, has_our_jobs):
    worker = bucket.host()
    worker.run("true")
    sync(worker)
    worker("stop")
    bucket.configure(worker, endpoint="http://%s:%d" % bucket.address)
    if has_our_jobs:
        sync(worker)
        return
    for key in bucket.objects():
        bucket.delete(key)
    worker("sync", status=1).complains("has none of the jobs", "jobfs confirm bucket")
    assert bucket.objects() == {}


def test_a_bucket_that_was_never_reached_needs_no_confirmation(bucket):
    worker = bucket.host()
    worker.configure((worker.store / "config.yaml").read_text().replace('"jobs"', '"mistyped"'))
    worker("sync", "--timeout", "300ms", status=1)
    worker("stop")
    sync(bucket.configure(worker))


@pytest.mark.root_only
@pytest.mark.skipif(not os.path.exists("/dev/loop0"), reason="needs a loop device")
def test_without_birth_times_a_reused_inode_number_hides_no_restore(jobfs, tmp):
    host("mkdir disk; /sbin/mkfs.ext4 -q -I 128 image 32M; mount -o loop image disk")
    old = jobfs.other(store=tmp / "disk/store")

    def restart():
        count = restored_jobs(old)
        old("stop")
        return count

    old.run("true")
    old("stop")
    assert restart() == 0
    host("cp -a disk/store saved")
    assert restart() == restart() == 0  # the file `instance` alternates between two numbers
    host("cp -a saved/. disk/store")
    assert restart() == 1
