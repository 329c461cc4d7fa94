"""The two promises: a released store opens whole, and programs written for a release keep working.

A failure here is a broken promise. Fix the product, and leave tests/released as it is.
"""

import itertools
import json
import re
import shutil
from pathlib import Path

import pytest

from harness import STAGE, host, read
from harness.api import Api
from harness.bucket import sync
from harness.faults import Fault, FaultyDaemon
from released import survey

RELEASED = STAGE / "tests/released"
each_release = pytest.mark.parametrize("archive", sorted(RELEASED.glob("*.tar.zst")),
                                       ids=lambda path: path.name)


def assert_still_has(now, then, where=""):
    """Objects may have gained fields, but for the files of a directory."""
    if isinstance(then, dict) and isinstance(now, dict):
        is_listing = re.search(r"/(jobs|spaces|files|artifacts|logs|checkpoints/\d+)$", where)
        assert set(then) == set(now) if is_listing else set(then) <= set(now), where
        for key in then:
            assert_still_has(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, (ours, theirs) in enumerate(zip(now, then)):
            assert_still_has(ours, theirs, f"{where}[{index}]")
    else:
        assert now == then, where


def unpack(archive):
    host(["tar", "--no-same-owner", "-xf", archive])
    return json.loads(read("expected.json"))


def upload(bucket):
    for path in Path("bucket").rglob("*/*"):
        bucket.put(str(path.relative_to("bucket")), read(path))


@each_release
def test_its_store_opens_whole_and_can_be_worked_with(jobfs, bucket, archive):
    expected = unpack(archive)
    secrets = expected.pop("secrets")
    upload(bucket)
    bucket.configure(jobfs)
    assert_still_has(survey.describe_store(jobfs), expected)
    assert jobfs("verify", "--remote", "--json").json["ok"]

    api = Api.serve(jobfs)
    assert api.with_key(secrets["acme"]["key"]).get("/v1/jobs/failed/files/file").text == "theirs\n"
    api.with_key(secrets["revoked"]["key"]).get("/v1/jobs", status=401)
    job = jobfs.run("cat text.txt /spaces/shared/link | tee new", space="shared",
                    **{"from": "kinds@1"})
    assert job.out == "hello\nours\n"
    jobfs("rm", *expected["jobs"])
    jobfs("gc")
    assert jobfs("verify", "--json").json["ok"] and read(job.files / "new") == b"hello\nours\n"


@each_release
def test_its_store_needs_no_bucket_for_what_it_holds(jobfs, archive):
    expected = unpack(archive)["jobs"]
    for name in set(expected) - {"foreign"}:
        assert_still_has(survey.describe_job(jobfs.job(name)), expected[name])


@each_release
def test_an_empty_store_recovers_its_bucket(bucket, archive):
    expected = unpack(archive)["jobs"]
    upload(bucket)
    web = bucket.host()
    sync(web)
    assert sorted(web.job_ids) == sorted(expected)
    assert_still_has({name: survey.describe_job(web.job(name)) for name in expected}, expected)


def test_all_that_was_offered_to_programs_still_is(bucket):
    pinned = set((RELEASED / "interface.txt").read_text().splitlines())
    assert sorted(pinned - survey.list_interface(bucket.host())) == []


def describe_schema(jobfs):
    jobfs("ls")
    texts = jobfs.sql("select replace(sql, char(10), ' ') from sqlite_schema "
                      "where type != 'table' order by name")
    return jobfs.sql("pragma user_version") + texts + jobfs.sql(
        "select s.type, s.name, c.* from sqlite_schema s "
        "left join pragma_table_info(s.name) c order by s.name, cid")


@each_release
def test_its_store_is_migrated_to_the_tables_of_a_new_one(jobfs, tmp, archive):
    unpack(archive)
    assert describe_schema(jobfs) == describe_schema(jobfs.other(store=tmp / "new"))


@each_release
def test_a_migration_keeps_the_second_path_of_a_jobs_artifacts(jobfs, archive):
    unpack(archive)
    jobfs.sql("update volume set is_home = 1 where id = "
              "(select volume from job where name = 'kinds')")
    assert jobfs.job("kinds").record["artifacts_dir"] == "/home/user"
    assert jobfs.sql("select count(*) from volume where artifacts_dir = ''") == ["0"]


@pytest.mark.rootless_only
@pytest.mark.parametrize("call, stride", [("sync", 1), ("write", 17)])
@each_release
def test_a_migration_survives_a_power_cut_at_any_point(jobfs, tmp, archive, call, stride):
    expected = unpack(archive)["jobs"]["kinds"]
    original = jobfs.store.rename(tmp / "original")
    schema, formats = describe_schema(jobfs), set()
    for at in itertools.count(1, stride):
        jobfs("stop")
        shutil.rmtree(jobfs.store)
        shutil.copytree(original, jobfs.store)
        daemon = FaultyDaemon(jobfs, Fault(call, at, seed=at))
        daemon.cut_power()
        shutil.copytree(jobfs.store, tmp / f"cut{at}", ignore=shutil.ignore_patterns("*.sock"))
        formats.add(host(["sqlite3", tmp / f"cut{at}/jobs.db", "pragma user_version"]).out)
        assert describe_schema(jobfs) == schema
        assert_still_has(survey.describe_job(jobfs.job("kinds")), expected)
        if "2\n" in formats:
            break
    assert formats == {"1\n", "2\n"}
