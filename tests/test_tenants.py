"""Tenants and their keys: who owns what, and what one can learn of another."""

import hashlib
import json
import re

import pytest

from harness import MIB, noise, wait_until, write
from harness.api import Api


def keys(jobfs):
    return {key["key_id"]: key for key in jobfs("key", "ls", "--json").json["keys"]}


def ids(jobfs, *options):
    return [job["job_id"] for job in jobfs("ls", "--json", *options).json["jobs"]]


def submit(api, script, **fields):
    """The job, once it has finished."""
    record = api.post("/v1/jobs", {"command": ["sh", "-c", script], **fields}, status=201).json
    api.jobfs("wait", record["job_id"], status=None)
    return api.jobfs.job(record["job_id"])


def test_a_key_is_shown_once_and_ends_when_it_expires_or_is_revoked(jobfs):
    made = jobfs("key", "create", "--tenant", "acme", "--note", "web\x1b[2J é")
    secret, lasting = made.out.removesuffix("\n"), re.search(r"key_\w+", made.err)[0]
    assert re.fullmatch("e2b_[0-9a-f]{64}", secret) and secret not in made.err
    brief = jobfs("key", "create", "--tenant", "acme", "--expires", "1ms", "--json").json
    revoked = jobfs("key", "create", "--tenant", "b", "--expires", "30d", "--json").json
    jobfs("key", "revoke", revoked["key_id"])
    revoked_at = keys(jobfs)[revoked["key_id"]]["revoked_at"]
    jobfs("key", "revoke", revoked["key_id"])
    jobfs.crash()

    listed = keys(jobfs)
    assert [(key["tenant"], key["status"], key["expires_at"], key["revoked_at"])
            for key in listed.values()] == [
        ("acme", "active", None, None), ("acme", "expired", brief["expires_at"], None),
        ("b", "revoked", revoked["expires_at"], revoked_at)]
    assert revoked_at and listed[lasting]["note"] == "web\x1b[2J é"
    assert "web\\x1b[2J é" in jobfs("key", "ls").out

    api = Api.serve(jobfs)
    assert api.with_key(secret).get("/v1/session").json["tenant"] == "acme"
    for key, word in (brief["key"], "expired"), (revoked["key"], "revoked"), (lasting, "known"):
        api.with_key(key).get("/v1/session", status=401).complains(word)

    for status, word, *arguments in [
        (2, "--tenant", "create"),
        (2, "tenant name", "create", "--tenant", "a/b"),
        (2, "more than 0", "create", "--tenant", "a", "--expires", "0"),
        (1, "256", "create", "--tenant", "a", "--note", "x" * 257),
        (1, "key ls", "revoke", secret),
    ]:
        refusal = jobfs("key", *arguments, status=status)
        refusal.complains(word)
        assert secret not in refusal.err

    jobfs("stop")
    stored = b"".join(path.read_bytes() for path in jobfs.store.rglob("*") if path.is_file())
    assert hashlib.sha256(secret.encode()).digest() in stored and secret[4:].encode() not in stored


def test_dead_keys_are_forgotten_and_live_ones_are_limited(jobfs):
    def plant(name, count, expires_at="NULL", revoked_at="NULL"):
        jobfs("stop")
        jobfs.sql(f"INSERT INTO key SELECT '{name}' || value, randomblob(32), 1, NULL, 0, 1,"
                  f" {expires_at}, {revoked_at} FROM generate_series(1, {count})")

    def planted_after_a_new_one():
        jobfs("key", "create", "--tenant", "a")
        return jobfs.sql("SELECT id FROM key WHERE id NOT GLOB 'key_*' AND id NOT GLOB 'live*'")

    def days_ago(days):
        return f"unixepoch('now', '-{days} days') * 1000000000"

    jobfs("status")
    plant("expired", 1, expires_at=days_ago(31))
    plant("revoked", 1, revoked_at=days_ago(31))
    plant("recent", 1, expires_at=days_ago(29))
    assert planted_after_a_new_one() == ["recent1"]
    plant("live", 9998)
    assert planted_after_a_new_one() == []
    jobfs("key", "create", "--tenant", "a", status=1).complains("10000 keys")
    jobfs("key", "revoke", "live1")
    jobfs("key", "create", "--tenant", "a")


@pytest.mark.root_only
def test_only_the_owner_manages_keys(jobfs):
    key_id = jobfs("key", "create", "--tenant", "a", "--json").json["key_id"]
    jobfs("stop")
    jobfs.configure("control: {group: jobfs-control}\n")
    jobfs("status")
    member = jobfs.other(user="jobfs-member")
    for arguments in ["create", "--tenant", "a"], ["ls"], ["revoke", key_id]:
        member("key", *arguments, status=1).complains("only the store's owner")
    assert [key["status"] for key in keys(jobfs).values()] == ["active"]


def test_content_is_shared_within_a_tenant_only(jobfs, tmp):
    data = noise(2 * MIB)
    source = write("data", data)

    def copies(of=jobfs):
        of("gc")
        return of.sql("SELECT name, round(sum(size) / 2097152.0) FROM chunk JOIN tenant"
                      " ON tenant.id = tenant GROUP BY name")

    script = "tee file /spaces/$SPACE/file < /inputs/data > /dev/null"
    first = jobfs.run(script, input=source, space="h", env="SPACE=h")
    own = jobfs.run(script, input=source, space="a", env="SPACE=a", tenant="a")
    jobfs("stop")
    fork = jobfs.run("cat file > again; cp /spaces/a/file third", space="a", tenant="a",
                     **{"from": own.id})
    # cp asks the file system to share the bytes.
    copy = jobfs.run("cp /inputs/in/file .", input_job=f"{first.id}:in", tenant="b")
    assert copies() == ["a|1.0", "b|1.0", "default|1.0"]
    assert jobfs("du", "--json").json["saved_by_sharing_bytes"] >= 8 * MIB

    jobfs("backup", "saved")
    jobfs("rm", first.id, own.id)
    (jobfs.mount / "spaces/h/file").unlink()
    wait_until(lambda: copies() == ["a|1.0", "b|1.0"], "the host's copy is collected")
    restored = jobfs.other(tmp / "saved")
    for each in jobfs, restored:
        each("verify")
        assert (each.job(fork.id).files / "file").read_bytes() == data
        assert (each.job(copy.id).files / "file").read_bytes() == data
        assert ids(each, "--tenant", "b") == [copy.id]
    assert copies(restored) == ["a|1.0", "b|1.0", "default|1.0"]


def test_what_the_host_may_name_across_tenants(jobfs):
    (jobfs.mount / "spaces/hosts").mkdir()
    own = jobfs.run("echo own > f", tenant="a", space="made")
    running = jobfs.create(tenant="b")
    hosts = jobfs.run("echo host > f", space="hosts")
    (jobfs.mount / "spaces/made").rename(jobfs.mount / "spaces/as")
    running.exec("true")  # which commits the rename

    for _ in "before", "after a crash":
        assert [job.record["tenant"] for job in (own, running, hosts)] == ["a", "b", "default"]
        assert [ids(jobfs, "--tenant", name) for name in ("a", "b", "c")] == [
            [own.id], [running.id], []]
        jobfs.refuses("--tenant", **{"from": own.id})
        jobfs.refuses("no job yet", tenant="c", input_job="latest")
        jobfs.refuses("taken", id=own.id)
        jobfs.refuses("'as' is taken", space=["new", "as"])
        jobfs.refuses("'hosts' is taken", tenant="a", space="hosts")
        jobfs.refuses("no space 'as'", space="as:ro")
        assert sorted(path.name for path in (jobfs.mount / "spaces").iterdir()) == ["as", "hosts"]
        jobfs.crash()

    assert ids(jobfs, "--tenant", "b", "--status", "interrupted") == [running.id]
    assert jobfs.run("cat f /inputs/in/f", tenant="a", space="as", input_job=f"{hosts.id}:in",
                     **{"from": "latest"}).out == "own\nhost\n"
    jobfs.refuses("tenant name", tenant="a b")


def test_a_tenant_has_its_share_of_running_jobs(jobfs):
    jobfs.configure("limits: {jobs: 3, jobs_per_tenant: 1}\n")
    api = Api.serve(jobfs)
    first = jobfs.create(tenant="a")
    jobfs.refuses("limits.jobs_per_tenant", "'a'", tenant="a")
    api.post("/v1/jobs", {}, status=201)
    api.post("/v1/jobs", {}, status=429).complains("limits.jobs_per_tenant")
    jobfs.create(tenant="b")
    api.as_tenant("c").post("/v1/jobs", {}, status=429).complains("limits.jobs in")
    first.finish()
    jobfs.run("true", tenant="a")


def test_the_usual_share_is_64_and_exempts_the_default_tenant(api):
    other = api.as_tenant("other")
    for _ in range(64):
        other.post("/v1/jobs", {}, status=201)
        api.post("/v1/jobs", {}, status=201)
    other.post("/v1/jobs", {}, status=429).complains("64 jobs")
    api.post("/v1/jobs", {}, status=201)


def test_to_a_request_another_tenants_job_or_space_does_not_exist(jobfs, api):
    acme = api.as_tenant("acme")
    requests = [{"from": "theirs"}, {"from": "theirs@1"}, {"from": "theirs@9"}, {"from": "latest"},
                {"input_jobs": ["theirs"]}, {"input_jobs": ["latest@1:x"]},
                {"spaces": ["new", "theirs:ro"]}]

    def answers():
        return [acme.post("/v1/jobs", body, status=404).complains(f"{[*body][0]}: ").text
                for body in requests]

    before = answers()
    jobfs.run("echo theirs > f", id="theirs", space="theirs")
    assert answers() == before
    acme.post("/v1/jobs", {"id": "theirs"}, status=409).complains("id: ")
    acme.post("/v1/jobs", {"spaces": ["theirs"]}, status=409).complains("spaces: ")

    submit(acme, "echo ours > f", spaces=["ours"])
    jobfs.run("true")
    last = submit(acme, "cat f /inputs/x/f", input_jobs=["latest:x"], spaces=["ours:ro"],
                  **{"from": "latest"})
    assert jobfs("logs", last.id).out == "ours\nours\n" and last.record["tenant"] == "acme"


def test_a_requests_policy_is_the_operators_and_stays_under_the_ceiling(jobfs, tmp):
    file = write(tmp / "closed/data/file", "data", mode=0o644)
    (tmp / "closed").chmod(0o700)
    write("policies/reads.yaml",
          f"version: 1\nfilesystem_policy: {{read_only: [/usr, {file.parent}]}}\n")
    write("policies/reaches.yaml", "version: 1\nnetwork_policies:\n"
          "  own: {endpoints: [{host: own.test, port: 443}], binaries: [{path: /usr/bin/curl}]}\n")
    jobfs.configure(json.dumps({
        "policy_dir": f"{tmp}/policies", "network": {"mode": "blocked"},
        "platform_egress": {"models": {"endpoints": [{"host": "models.test", "port": 443}]}}}))
    api = Api.serve(jobfs).as_tenant("acme")
    job = submit(api, f"cat {file}", policyPath="reads.yaml")
    assert jobfs("logs", job.id).out == "data"
    assert list(job.record["policy"]["network_policies"]) == ["platform:models"]
    api.post("/v1/jobs", {"policyPath": "reaches.yaml"}, status=403).complains("network.mode")


def test_a_request_learns_nothing_of_the_host_from_a_failure(jobfs, tmp):
    write("hidden/given", "given", mode=0o600)
    jobfs.configure(json.dumps({"templates": {
        "good": {"inputs": [f"{tmp}/hidden/given"]},
        "no-input": {"inputs": [f"{tmp}/hidden/missing"]},
        "no-root": {"rootfs": f"{tmp}/hidden/missing.tar"},
        "no-secret": {"secrets": ["HIDDEN_TOKEN@example.test"]},
    }}))
    api = Api.serve(jobfs).as_tenant("acme")
    assert jobfs("logs", submit(api, "cat /inputs/given", template="good").id).out == "given"

    shown = api.post("/v1/jobs", {"template": "no-secret"}, status=500).text
    for template, code in ("no-input", "path_unavailable"), ("no-root", "setup_failed"):
        job = submit(api, "true", template=template)
        assert job.ending == ("failure", "refused") and code in job.record["error"]
        shown += json.dumps([job.record, job.events])
        jobfs.refuses("hidden/missing", template=template)
    assert "hidden" not in shown.lower() and str(tmp) not in shown
    log = (jobfs.store / "daemon.log").read_text()
    assert all(cause in log for cause in ("HIDDEN_TOKEN", "hidden/missing'", "hidden/missing.tar"))


@pytest.mark.root_only
def test_a_request_never_learns_where_a_full_store_is(jobfs, tmpfs):
    disk = tmpfs("8M")
    small = jobfs.other(disk / "store")
    api = Api.serve(small)
    job = small.job(api.post("/v1/jobs", {}, status=201).json["job_id"])
    small.host(f"cat /dev/zero > {disk}/filler", status=1)
    path = f"/v1/jobs/{job.id}"
    shown = [api.post(path + "/exec", {"command": ["seq", "99999"]}, status=None),
             api.post(path + "/finish"), api.post("/v1/jobs", {}, status=507)]
    assert "full" in job.record["error"]
    assert not [reply.text[:300] for reply in shown if str(disk) in reply.text]
    (disk / "filler").unlink()


def test_pages_and_searches_cover_a_tenants_jobs_exactly(jobfs, api):
    acme = api.as_tenant("acme")
    for number in range(5):
        jobfs.run(f"exit {number % 2}", number % 2, id=f"a{number}", tenant="acme",
                  label=f'who=Émile "{number}"')
        jobfs.run("true", id=f"h{number}", label='who=Émile "1"')
    jobfs.create(id="live", tenant="acme", label="who=Zoë").exec("head -c 1234 /dev/zero > f")

    def pages(query):
        found, cursor = [], ""
        while cursor is not None:
            page = acme.get(f"/v1/jobs?limit=2&{query}" + (cursor and f"&cursor={cursor}")).json
            found.append(" ".join(job["job_id"] for job in page["jobs"]))
            cursor = page["next_cursor"]
        return found

    for query, expected in {
        "": ["live a4", "a3 a2", "a1 a0"],
        "status=failure": ["a3 a1"],
        "status=running&status=success": ["live a4", "a2 a0"],
        "q=%C3%A9MILE%20%221": ["a1"],
        "q=ZO%C3%8B": ["live"],
        "q=-c%20EXIT%200": ["a4 a2", "a0"],
        "q=A3": ["a3"],
        "q=h1": [""],
        "label=who=Zo%C3%AB": ["live"],
    }.items():
        assert pages(query) == expected, query
    usage = acme.get("/v1/jobs?limit=1").json["jobs"][0]["usage"]
    assert (usage["bytes"], usage["artifacts"]) == (1234, 1)
