"""Submitting, running, listing and ending jobs over HTTP."""

import json
import os
import re

from harness import MIB, wait_until, write
from harness.api import Api


def sh(script):
    return ["bash", "-euo", "pipefail", "-c", script]


def submit(api, **body):
    return api.jobfs.job(api.post("/v1/jobs", body, status=201).json["job_id"])


def run(api, script, **body):
    """Returns what it printed."""
    job = submit(api, command=sh(script), **body)
    api.jobfs("wait", job.id)
    return api.jobfs("logs", job.id).out


def execute(api, job, script, **body):
    return api.post(f"/v1/jobs/{job.id}/exec", {"command": sh(script), **body}, status=200).json


def test_a_job_has_all_that_was_asked_for(jobfs, api):
    seed = jobfs.create(space="notes")
    seed.exec("echo one > a.txt; echo note > /spaces/notes/n")
    seed.exec("echo two > a.txt")
    seed.finish()
    reply = api.post("/v1/jobs", status=201, body={
        "id": "all", "env": {"A": "é=1", "B": None}, "labels": {"team": "é", "none": None},
        "command": sh('echo "$A" "${B-unset}"; cat - a.txt /inputs/{old,job1}/a.txt /spaces/notes/n'
                      '; touch /spaces/new/a; ! touch /spaces/notes/a'),
        "from": f"{seed.id}@1", "input_jobs": [f"{seed.id}@1:old", "latest"],
        "spaces": ["notes:ro", "new"], "policyPath": None, "template": None, "timeout": 90.5,
        "limits": {"max_bytes": "2MiB", "max_file_bytes": 1e6, "max_files": "50",
                   "scratch": 8 * MIB, "idle_timeout": "5m", "memory": None},
    })
    assert reply.headers["Location"] == "/v1/jobs/all"
    jobfs("wait", "all")
    assert jobfs("logs", "all").out == "é=1 unset\none\none\ntwo\nnote\n"
    record = api.get("/v1/jobs/all").json
    assert record == jobfs.job("all").record == api.get("/v1/jobs/latest").json
    assert record["labels"] == {"team": "é"}

    # The same values as flags give the same policy, also where this host can't enforce them.
    flags = jobfs.run("true", timeout="90.5", max_bytes="2M", max_file_bytes="1MB", max_files="50",
                      scratch="8M", idle_timeout="300")
    assert api.get("/v1/jobs/all/policy").json == {
        "policy_hash": flags.record["policy_hash"], "policy": flags.record["policy"]}
    limited = submit(api, command=["true"], limits={"memory": "64M", "cpus": 0.5, "pids": 40})
    assert limited.record["policy"]["limits"].items() >= {
        "memory": 64 * MIB, "cpus": 0.5, "pids": 40}.items()

    api.post("/v1/jobs", {"id": "all"}, status=409).complains("id", "taken")
    jobfs("wait", submit(api, command=["sleep", "100"], timeout="10ms").id, status=124)


def test_a_working_directory_a_lifetime_and_a_repeated_space(jobfs, api):
    assert run(api, "pwd; ls /spaces", workdir="é", spaces=["s", "s"]) == "/artifacts/é\ns\n"
    assert run(api, "pwd", workdir="/spaces/s", spaces=["s:ro", "s:ro"]) == "/spaces/s\n"
    job = submit(api, lifetime="10ms")
    jobfs("wait", job.id, status=124)
    assert "lifetime of 10ms" in job.record["error"]


BAD_FOR_BOTH = {
    "command": ["ls", [], [""], ["ls", 1], ["ls", None], ["ls", "a\0b"], {"a": "b"}],
    "env": [["A=1"], {"A": 1}, {"A=B": "1"}, {"": "1"}, {"A": "\0"},
            {f"V{number}": "" for number in range(4097)}],
    "timeout": [-1, -0.5, "soon", "", "5\0", True, [], 1e300, 2**63 - 1],
    "Command": [["ls"], None],
}
BAD_FOR_JOBS = {
    "id": ["", "a/b", "-a", "latest", "a" * 65, "a\0", 5],
    "policyPath": ["", 1, "a\0", "no-policy-dir.yaml"],
    "template": ["", "nope", []],
    "labels": [[], {"a": 1}, {"": "a"}, {"a": "\0"}, {"a": "b" * 4097}, {"a" * 129: "b"},
               {str(number): "" for number in range(65)}],
    "spaces": ["a", [1], ["a:rw"], ["../a"], ["/etc"], ["a", "a:ro"], ["missing:ro"],
               [f"s{number}" for number in range(65)]],
    "from": ["", "nope", "/etc", "job1@x", "job1@9", 1],
    "input_jobs": ["job1", ["nope"], ["/etc"], ["job1:a/b"], ["job1:"], ["job1", "job1"],
                   [f"job1:{number}" for number in range(257)]],
    "workdir": ["", 1, "a\0"],
    "lifetime": [-1, "soon", True],
    "limits": [[], "1G"],
    "limits.max_bytes": [0, -1, "big", 0.1, True, 1e30],
    "limits.max_files": [1.5, "1K"],
    "limits.cpus": [0.001, "all"],
    "limits.memory": [{}, "1M"],
    "limits.idle_timeout": [-1],
    "limits.max-bytes": [1],
    # All the ways that the socket has to the host's files and variables, and to other tenants.
    **dict.fromkeys(["input", "inputs", "ro", "copy", "grants", "policy"], [["/etc"]]),
    **dict.fromkeys(["secret", "secrets", "secret_values"], [["HOME@a.example.test"]]),
    "tenant": ["other"],
    **dict.fromkeys(["trial", "fake_root", "login", "offline", "private_ports"], [True]),
}
BAD_FOR_COMMANDS = {"workdir": ["", 1, "a\0"], "detach": ["yes", 1], "command": [None]}


def test_a_bad_body_is_refused_by_the_name_of_its_field(jobfs, api):
    job = jobfs.create()
    job.exec("echo a > a.txt")
    for path, tables in [("/v1/jobs", [BAD_FOR_BOTH, BAD_FOR_JOBS]),
                         (f"/v1/jobs/{job.id}/exec", [BAD_FOR_BOTH, BAD_FOR_COMMANDS])]:
        for field, value in [(f, v) for table in tables for f in table for v in table[f]]:
            outer, _, inner = field.partition(".")
            body = {"command": ["true"], outer: {inner: value} if inner else value}
            reply = api.post(path, body, status=None)
            may_be_absent = field in ("from", "input_jobs", "spaces")
            assert reply.status in ((400, 404, 409) if may_be_absent else (400,)), (field, value)
            assert reply.json["detail"].startswith(field + ": "), (field, value)
    assert jobfs.job_ids == [job.id] and job.record["usage"]["commands"] == 1
    assert list((jobfs.mount / "spaces").iterdir()) == []


def test_a_refusal_names_fields_and_not_flags(jobfs, tmp):
    jobfs.configure(json.dumps({"templates": {"t": {"inputs": [str(write(tmp / "data", ""))]}}}))
    api = Api.serve(jobfs)
    ended = jobfs.run("echo 12345 > a; touch b c", id="ended")
    full = submit(api, env={f"V{number}": "" for number in range(4096)})
    refused = [
        ("/v1/jobs", {"id": "ended"}, 409, "id: "),
        ("/v1/jobs", {"from": "ended", "limits": {"max_bytes": 1}}, 413, "max_bytes"),
        ("/v1/jobs", {"from": "ended", "limits": {"max_files": 1}}, 413, "max_files"),
        ("/v1/jobs", {"template": "t", "input_jobs": ["ended:data"]}, 409, "input_jobs: "),
        (f"/v1/jobs/{ended.id}/exec", {"command": ["true"]}, 409, "'from'"),
        (f"/v1/jobs/{full.id}/exec", {"command": ["true"], "env": {"A": ""}}, 400, "env: "),
    ]
    shown = [api.post(path, body, status=status).complains(words).text
             for path, body, status, words in refused]
    shown.append(execute(api, full, "true", workdir="/nope")["stderr"])
    assert "/nope" in shown[-1] and not [text for text in shown if "--" in text or "`" in text]


def test_the_settings_cap_every_limit_that_a_request_can_lift(jobfs):
    jobfs.configure("limits: {memory: 256M, cpus: 1, pids: 5000, scratch: 64M, timeout: 1h}\n")
    api = Api.serve(jobfs)

    def granted(timeout=None, **limits):
        job = submit(api, command=["true"], timeout=timeout, limits=limits)
        found = job.record["policy"]["limits"]
        return [found[name] for name in ("memory", "cpus", "pids", "scratch", "timeout")]

    assert granted() == granted(timeout=0) == [256 * MIB, 1, 4096, 64 * MIB, 3600]
    assert granted("2h", memory="1G", cpus=2, pids=10**6, scratch="1G") == [
        256 * MIB, 1, 5000, 64 * MIB, 3600]
    assert granted(60, memory="32M", cpus=0.5, pids=9, scratch="1M") == [
        32 * MIB, 0.5, 9, MIB, 60]


def test_commands_run_in_a_job_until_it_ends(jobfs, api):
    job = submit(api, env={"A": "job", "B": "job"})
    path = f"/v1/jobs/{job.id}"
    assert execute(api, job, "cat; mkdir d; echo $A $B; echo oh >&2; exit 3", env={"B": "own"}) == {
        "number": 1, "exit_code": 3, "stdout": "job own\n", "stderr": "oh\n", "truncated": False,
        "error": None}
    assert execute(api, job, r"pwd; printf 'a\0\377\0'", workdir="d")["stdout"] == (
        "/artifacts/d\na\0\ufffd\0")
    late = execute(api, job, "echo so far; sleep 100", timeout=0.3)
    assert late["exit_code"] == 124 and "so far\n".startswith(late["stdout"])
    assert api.post(path + "/exec", {"command": ["nope"]}, status=200).json["exit_code"] == 127

    exact = execute(api, job, f"head -c {MIB} /dev/zero")
    assert (exact["stdout"], exact["truncated"]) == ("\0" * MIB, False)
    long = execute(api, job, "python3 -c 'print(\"€\" * 10**6)'; echo end >&2")
    assert long["stdout"] == "€" * (MIB // 3)
    assert (long["exit_code"], long["stderr"], long["truncated"]) == (0, "end\n", True)

    detached = execute(api, job, "echo behind; sleep 100", detach=True)
    assert (detached["number"], detached["exit_code"], detached["stdout"]) == (7, None, "")
    wait_until(lambda: jobfs("logs", job.id).out.endswith("€\nbehind\n"), "it has printed")

    api.delete(path, status=409).complains("running")
    final = api.post(path + "/finish", status=200).json
    assert final == job.record == api.post(path + "/cancel", status=200).json
    assert (final["status"], final["end_reason"]) == ("success", "finished")
    api.post(path + "/exec", {"command": ["true"]}, status=409).complains("ended")
    assert api.delete(path, status=204).body == b"" and jobfs.job_ids == []
    api.delete(path, status=404)

    cancelled = api.post(f"/v1/jobs/{submit(api).id}/cancel", status=200).json
    assert (cancelled["status"], cancelled["end_reason"]) == ("interrupted", "cancelled")


def test_a_command_dies_with_its_client_or_its_key(jobfs, api):
    job = submit(api)
    revocable = api.as_tenant("default")
    for number, (client, end) in enumerate([(api, None), (revocable, revocable.revoke)], 1):
        connection = client.connect()
        connection.request("POST", f"/v1/jobs/{job.id}/exec",
                           json.dumps({"command": sh(f"touch {number}; sleep 100")}),
                           {"X-API-Key": client.key, "Content-Type": "application/json"})
        wait_until((job.files / str(number)).exists, "the command runs")
        (end or connection.close)()
        wait_until(lambda: job.events[-1]["type"] == "command.finished", "it is killed")
        assert job.events[-1]["data"]["end_reason"] == "cancelled"
        connection.close()
    assert execute(api, job, "ls")["stdout"] == "1\n2\n"


def test_jobs_are_listed_and_counted_for_their_tenant(jobfs, api):
    other = api.as_tenant("other")
    for number in range(12):
        submit(api, id=f"j{number}", command=sh(f"exit {number % 2}"),
               labels={"third": str(number % 3), "a": "b=c d"})
        jobfs("wait", f"j{number}", status=number % 2)
    submit(other, id="theirs")
    submit(api, id="j12")

    def pages(query, client=api):
        found, cursor = [], ""
        while cursor is not None:
            page = client.get(f"/v1/jobs?cursor={cursor}&{query}").json
            found.append([job["job_id"].removeprefix("j") for job in page["jobs"]])
            cursor = page["next_cursor"]
        return [" ".join(ids) for ids in found if ids]

    assert pages("") == ["12 11 10 9 8 7 6 5 4 3 2 1 0"] and pages("", other) == ["theirs"]
    assert pages("limit=11") == ["12 11 10 9 8 7 6 5 4 3 2", "1 0"]
    assert pages("status=running&status=failure&limit=4") == ["12 11 9 7", "5 3 1"]
    assert pages("label=third=0&label=a=b%3Dc%20d&status=success") == ["6 0"]
    assert pages("q=J1") == ["12 11 10 1"] and pages("q=theirs") == []
    assert api.get("/v1/jobs").json["jobs"][-1] == jobfs.job("j0").record
    for query in ["limit=0", "limit=1001", "cursor=x", "status=done", "label=a", "label=a=%ff",
                  "label=a=1&label=a=2", "q=%ff", "q=" + "a" * 1025]:
        api.get("/v1/jobs?" + query, status=400).complains(query.split("=")[0] + ": ")

    lines = api.get("/metrics").text.splitlines()
    samples = dict(line.split(" ") for line in lines if not line.startswith("#"))
    declared = {line.split(" ")[2] for line in lines if line.startswith("# TYPE ")}
    assert {name.split("{")[0] for name in samples} == declared
    assert [samples[f'jobfs_jobs{{tenant="default",status="{status}"}}']
            for status in ("running", "success", "failure", "interrupted")] == ["1", "6", "6", "0"]
    assert samples['jobfs_http_responses_total{class="4xx"}'] == "9"
    assert not any("other" in name for name in samples)


def test_what_a_command_changed_is_what_diff_says(jobfs, api):
    job = jobfs.create()
    job.exec("touch a b $'\\377'")
    job.exec("rm a; echo more > b; touch c")
    path = f"/v1/jobs/{job.id}/commands"
    for number in 1, 2:
        assert api.get(f"{path}/{number}/changes?limit=3").json == {
            **jobfs("diff", f"{job.id}@{number}", "--json").json, "truncated": False}
    assert api.get(path + "/2/changes?limit=2").json == {
        "added": [], "changed": ["b"], "removed": ["a"], "truncated": True}
    api.get(path + "/3/changes", status=404)
    for number in 0, "x", 2**32 + 1:
        api.get(f"{path}/{number}/changes", status=400).complains("number")


def test_policy_path_names_only_files_in_policy_dir(jobfs, tmp):
    def policy(files):
        return f"version: 1\nartifacts: {{max_files: {files}}}\n"

    real, named = tmp / "real", tmp / "policies"
    (real / "sub").mkdir(parents=True)
    named.symlink_to("real")
    write(real / "sub/a.yaml", policy(7))
    write(real / "windows.yaml", "\ufeff" + policy(7).replace("\n", "\r\n"))
    write(real / "wrong.yaml", "version: 1\nfilesystem: {}\n")
    write(real / "empty.yaml", "")
    write(real / "huge.yaml", policy(7) + "#" * MIB)
    (real / "wide.yaml").write_text(policy(7), "utf-16")
    os.mkfifo(real / "fifo")
    write(tmp / "real-too.yaml", policy(9))
    for name, target in {"near": "sub/a.yaml", "far": named / "near", "loop": "loop", "up": "..",
                         "out": "../real-too.yaml", "away": tmp / "real-too.yaml"}.items():
        (real / name).symlink_to(target)
    jobfs.configure(f"policy_dir: {named}\nmount: {{path: {real}/mount}}\n")
    api = Api.serve(jobfs)
    (jobfs.mount / "spaces/s").mkdir()
    write(jobfs.mount / "spaces/s/a.yaml", policy(9))

    def refusal(path):
        reply = api.post("/v1/jobs", {"policyPath": str(path)}, status=400)
        return reply.complains("policyPath: ").json["detail"].replace(str(path), "PATH", 1)

    for path in ["sub/a.yaml", "./sub//../near", "far", "windows.yaml", named / "sub/a.yaml",
                 real / "far"]:
        job = submit(api, command=["true"], policyPath=str(path))
        assert job.record["policy"]["artifacts"]["max_files"] == 7

    # The answer is the same whether or not something is there.
    outside = {refusal(path) for path in [
        "../real-too.yaml", "../nothing", "../real/near", "../nothing/../real/near", "out", "away",
        "up/real/near", "sub/../..", tmp / "real-too.yaml", tmp / "nothing", f"{real}/../nothing"]}
    assert outside == {"policyPath: 'PATH': It leads outside policy_dir"}
    for path, words in {
        "packages": "No such file", "default": "No such file", "offline.yaml": "No such file",
        "fifo": "regular", "sub": "regular", "loop": "links", "near/a": "Not a directory",
        "huge.yaml": "1 MiB", "wide.yaml": "UTF-16", "wrong.yaml": "PATH:2:1", "empty.yaml": "PATH",
        "mount/spaces/s/a.yaml": "jobfs mount", "a/" * 3000: "too long",
    }.items():
        assert words in refusal(path)

    named.unlink()
    named.symlink_to(jobfs.mount / "spaces/s")
    assert re.search("policy_dir.*jobfs mount", refusal("a.yaml"))


def test_the_operator_gives_data_secrets_and_egress(jobfs, network, tmp):
    platform, granted = network.serve("platform.example.test"), network.serve()
    data = write(tmp / "data.txt", "from the host\n")
    own = network.policy(granted.endpoint(access="read-only"))
    nothing = network.policy()
    forbidden = network.policy({"host": "forbidden.example.test", "port": 443})
    jobfs.env["TOKEN"] = "the-real-token"
    network.configure(
        policy_dir=str(tmp), network={"mode": "allowlist", "allow": [granted.name]},
        platform_egress={"own": {"endpoints": [platform.endpoint(access="read-only")]}},
        templates={"t": {"inputs": [str(data)], "secrets": [f"TOKEN@{platform.name}"]}})
    api = Api.serve(jobfs)

    both = f"for url in {platform.url} {granted.url}; do curl -fs $url/a || echo no; done"
    assert run(api, both) == run(api, both, policyPath=nothing.name) == "hello\nno\n"
    assert run(api, both, policyPath=own.name) == "hello\nhello\n"
    api.post("/v1/jobs", {"policyPath": forbidden.name}, status=403).complains(
        "policyPath: ", "forbidden.example.test")

    assert run(api, "echo ${TOKEN-unset} $A", env={"A": "$TOKEN"}) == "unset $TOKEN\n"
    printed = run(api, f'curl -fs -H "X-Token: $TOKEN" {platform.url}/a; cat /inputs/data.txt; env',
                  template="t")
    assert printed.startswith("hello\nfrom the host\n") and "the-real-token" not in printed
    assert "the-real-token" in dict(platform.requests[-1].headers).values()
    api.post("/v1/jobs", {"template": "t", "env": {"TOKEN": "a"}}, status=400).complains("env: ")


def test_another_tenants_jobs_and_spaces_cannot_be_named(jobfs, api):
    other = api.as_tenant("other")
    run(other, "echo theirs | tee a.txt /spaces/private/a.txt", id="theirs", spaces=["private"])

    def answer(field, spelling, name):
        value = spelling.format(name)
        reply = api.post("/v1/jobs", {field: value if field == "from" else [value]}, status=404)
        return reply.json["detail"].replace(name, "NAME")

    for field, spelling, name in [
        ("from", "{}", "theirs"), ("from", "{}@1", "theirs"), ("from", "{}@7", "theirs"),
        ("input_jobs", "{}", "theirs"), ("input_jobs", "{}@1:a", "theirs"),
        ("spaces", "{}:ro", "private"),
    ]:
        assert answer(field, spelling, name) == answer(field, spelling, "nobodys")
    answer("from", "{}", "latest")
    answer("input_jobs", "{}", "latest")
    api.get("/v1/jobs/latest", status=404)
    api.post("/v1/jobs", {"spaces": ["private"]}, status=409).complains("spaces: ")
    assert jobfs.job_ids == ["theirs"]

    run(api, "echo mine > a.txt")
    assert run(other, "cat a.txt /inputs/*/a.txt /spaces/private/a.txt", spaces=["private"],
               input_jobs=["latest"], **{"from": "latest"}) == "theirs\n" * 3
    assert run(api, "cat a.txt", **{"from": "latest"}) == "mine\n"
