"""A command writes files in a sandbox, and they are there when all of it is gone."""

import datetime
import json
import re

import pytest

from harness import MIB, noise, python, read, sha256, write

PROGRAM = """
rows = open("/inputs/prices.csv").read().split()[1:]
open("summary.csv", "w").write(f"total\\n{sum(int(row.split(',')[1]) for row in rows)}\\n")
open("chart.svg", "w").write("<svg/>")
"""


def test_files_outlive_the_sandbox_and_the_daemon(jobfs):
    write("prices.csv", "item,price\ntea,3\njam,4\n")
    jobfs("run", "--id", "demo", "--input", "prices.csv", "--", "python3", "-c", PROGRAM)
    jobfs("stop")
    listing = jobfs.host('ls -l "$(jobfs mount)/jobs/demo/artifacts"').out
    assert [line.split()[-1] for line in listing.splitlines()[1:]] == ["chart.svg", "summary.csv"]
    assert read(jobfs.mount / "jobs/demo/artifacts/summary.csv") == b"total\n7\n"


def test_every_file_is_hashed_listed_and_durable_when_run_returns(jobfs):
    def write_many():
        for number in range(300):
            write(f"d{number % 7}/{number}", noise(number * 97, number))

    job = jobfs.run(write_many)
    jobfs.crash()
    expected = {f"d{n % 7}/{n}": sha256(noise(n * 97, n)) for n in range(300)}
    assert {path: it["sha256"] for path, it in job.artifacts.items()} == expected
    assert set(job.statuses.values()) == {"available"}
    assert job.ending == ("success", "exited")
    files = job.files
    assert {path: sha256(read(files / path)) for path in expected} == expected


def test_the_job_record(jobfs):
    script = "printf 12345 > a; sleep 0.05"
    before = datetime.datetime.now(datetime.timezone.utc)
    job = jobfs.run(["sh", "-c", script], id="one", label=["team=data", "eq=a=b"])
    record = job.record
    expected = {
        "job_id": "one", "status": "success", "error": None, "exit_code": 0,
        "end_reason": "exited", "tenant": "default", "labels": {"team": "data", "eq": "a=b"},
        "command": ["sh", "-c", script],
    }
    assert {key: record[key] for key in expected} == expected
    usage = record["usage"]
    assert [usage[key] for key in ("files", "bytes", "artifacts", "incomplete")] == [1, 5, 1, 0]
    assert re.fullmatch("[0-9a-f]{64}", record["policy_hash"])
    created, finished = (datetime.datetime.fromisoformat(record[key])
                         for key in ("created_at", "finished_at"))
    # The record's times are cut to milliseconds.
    assert before - datetime.timedelta(milliseconds=1) <= created
    assert finished <= datetime.datetime.now(datetime.timezone.utc)
    assert usage["seconds"] == pytest.approx((finished - created).total_seconds(), abs=0.002)
    assert usage["seconds"] >= 0.05


def test_the_artifact_record(jobfs):
    job = jobfs.run("mkdir out; printf 'a,b' > out/table.csv; ln -s out/table.csv link")
    [artifact] = job.artifacts.values()
    expected = {
        "job_id": job.id, "path": "out/table.csv", "filename": "table.csv", "kind": "table",
        "mime_type": "text/csv", "size_bytes": 3, "sha256": sha256(b"a,b"), "status": "available",
    }
    assert {key: artifact[key] for key in expected} == expected
    assert re.fullmatch("art_[0-9a-f]{32}", artifact["artifact_id"])


def test_artifact_ids_differ_by_job_and_path_and_survive_a_restart(jobfs):
    jobs = [jobfs.run("touch a b") for _ in range(2)]

    def ids():
        return [it["artifact_id"] for job in jobs for it in job.artifacts.values()]

    before = ids()
    jobfs("stop")
    assert ids() == before and len(set(before)) == 4


def test_the_mount_shows_a_jobs_records_and_logs(jobfs):
    job = jobfs.run("echo out; echo err >&2; touch a")
    assert {"artifacts", "artifacts.json", "job.json", "logs"} <= {
        path.name for path in job.dir.iterdir()}
    assert json.loads(read(job.dir / "job.json")) == job.record
    assert json.loads(read(job.dir / "artifacts.json")) == jobfs("ls", job.id, "--json").json
    assert read(job.dir / "logs/stdout") == b"out\n"
    assert read(job.dir / "logs/stderr") == b"err\n"


def test_generated_ids_sort_by_time(jobfs):
    ids = [jobfs("run", "--", "printenv", "JOBFS_JOB_ID").out.strip() for _ in range(5)]
    assert ids == sorted(set(ids))
    assert sorted(jobfs.job_ids) == ids
    assert jobfs.host(["ls", "-t", jobfs.mount / "jobs"]).out.split() == ids[::-1]


@pytest.mark.parametrize("size", [0, 1, 4096, MIB + 1, 9 * MIB])
def test_cat_gives_the_bytes(jobfs, size):
    job = jobfs.run(["sh", "-c", "mkdir d; cat > d/file"], stdin=noise(size))
    assert sha256(jobfs("cat", job.id, "d/file").stdout) == sha256(noise(size))
    assert job.artifacts["d/file"]["sha256"] == sha256(noise(size))


def test_jobs_that_run_at_once_keep_their_own_files(jobfs):
    def produce(seed):
        print("ready")
        input()
        write("same-name", noise(2 * MIB, seed))

    jobs = [jobfs.start(python(produce, seed)).expect("ready") for seed in range(8)]
    for job in jobs:
        job.send()
    for seed, job in enumerate(jobs):
        assert sha256(read(job.wait().files / "same-name")) == sha256(noise(2 * MIB, seed))
