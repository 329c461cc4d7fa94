"""A job's stored policy may be one that only an earlier release accepts."""

import json

from harness import wait_until, write


def test_a_job_whose_network_rules_are_refused_today_is_recovered(jobfs):
    job = jobfs.create(policy=write("p.yaml", "version: 1\nartifacts: {allow_extensions: [.txt]}"))
    job.start("exec 3> a.txt 4> b.bin; sync a.txt b.bin; mkdir synced; sleep 60")
    wait_until(lambda: (job.dir / "artifacts/synced").exists(), "the files are durable")
    jobfs.crash()
    entries = {"a": {"endpoints": [{"host": "a.test", "port": 443, "protocol": "rest", "rules": [
        {"allow": {"method": "GET", "path": "/users/{id}"}}]}]}}
    jobfs.sql("update job set policy = json_set(policy, '$.network_policies', "
              f"json('{json.dumps(entries)}'))")
    assert job.artifacts["a.txt"]["status"] == "incomplete"
    assert job.artifacts["b.bin"]["status"] == "rejected"
