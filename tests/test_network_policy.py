"""The operator's say in what jobs reach, and the advice of `policy check` and `policy suggest`."""

import json
import os
import signal

import pytest

from harness import STAGE, wait_until, write
from harness.command import Process


def statuses(jobfs, *requests, **options):
    """Each request is a method and a URL."""
    script = "; ".join(f"curl -gs -o /dev/null -w '%{{http_code}} ' -X {method} '{url}' || true"
                       for method, url in requests)
    return [int(code) for code in jobfs.run(script, **options).out.split()]


def test_the_default_policy_applies_until_a_job_has_entries_of_its_own(jobfs, network):
    usual, own = network.serve("usual.example.test"), network.serve("own.example.test")
    network.configure(default_policy=str(network.policy(usual.endpoint(access="full"))))
    both = ("GET", usual.url), ("GET", own.url)
    assert statuses(jobfs, *both) == [200, 0]
    assert statuses(jobfs, *both, policy=write("bare.yaml", "version: 1\n")) == [200, 0]
    assert statuses(jobfs, *both, policy=network.policy(own.endpoint(access="full"))) == [0, 200]
    assert "proxy" not in jobfs.run("env", policy="offline").out.lower()


def test_rules_are_enforced_unless_the_policy_says_audit(jobfs, network):
    api = network.serve()
    endpoint = {"host": api.name, "port": api.port, "protocol": "rest", "access": "read-only"}
    requests = ("GET", api.url), ("DELETE", api.url)
    assert statuses(jobfs, *requests, policy=network.policy(endpoint)) == [200, 403]
    audit = network.policy({**endpoint, "enforcement": "audit"})
    assert statuses(jobfs, *requests, policy=audit) == [200, 200]


def test_path_patterns_forbid_what_they_seem_to(jobfs, network):
    api = network.serve()
    policy = network.policy(api.endpoint(
        rules=[{"allow": {"method": "GET", "path": path}}
               for path in ["/api/**", "/repos/o/*", "/repos/x/**"]],
        deny_rules=[{"method": "*", "path": path}
                    for path in ["/api/**/admin", "/repos/*/{keys,hooks}"]]))
    allowed = ["/api/users", "/repos/o/r", "/repos/x/pulls"]
    denied = ["/api/admin", "/repos/x/keys", "/repos/x/y/hooks", "/repos/o/r/actions/secrets"]
    requests = (("GET", api.url + path) for path in allowed + denied)
    assert statuses(jobfs, *requests, policy=policy) == [200] * 3 + [403] * 4
    assert api.seen == [f"GET {path}" for path in allowed]


def test_a_job_cannot_remove_or_shadow_platform_egress(jobfs, network):
    api = network.serve()
    platform = api.endpoint(access="read-only", deny_rules=[{"method": "*", "path": "/admin"}])
    network.configure(platform_egress={"mocks": {"endpoints": [platform]}})
    requests = ("GET", api.url + "/a"), ("GET", api.url + "/admin"), ("PUT", api.url + "/a")
    nothing = api.endpoint(access="full", deny_rules=[{"method": "*", "path": "**"}])
    for policy, expected in [
        ([], [200, 403, 403]), ("offline", [200, 403, 403]),
        (network.policy(nothing), [200, 403, 403]),
        (network.policy(api.endpoint(tls="skip")), [200, 403, 200]),
    ]:
        assert statuses(jobfs, *requests, policy=policy) == expected
    assert "GET /admin" not in api.seen
    jobfs.refuses("platform:mocks", policy=network.policy(nothing, name="platform:mocks"))

    record = jobfs.run("true").record
    again = jobfs.run("true", policy=write("kept.yaml", json.dumps(record["policy"])))
    assert again.record["policy_hash"] == record["policy_hash"]


@pytest.mark.parametrize("mode", ["allowlist", "blocked"])
def test_a_policy_above_the_mode_is_refused_naming_the_host(jobfs, network, mode):
    listed, platform = network.serve("a.example.test"), network.serve("b.example.test")
    network.configure(network={"mode": mode, "allow": [listed.name]},
                      platform_egress={"own": {"endpoints": [platform.endpoint()]}})
    assert statuses(jobfs, ("GET", platform.url)) == [200]
    for host in [platform.name, "*.example.test"] + [listed.name] * (mode == "blocked"):
        policy = network.policy({"host": host, "port": 1})
        jobfs.refuses(host, "network.", policy=policy)
        jobfs("policy", "check", policy, status=1).complains(host)
    if mode == "allowlist":
        policy = network.policy(listed.endpoint())
        assert statuses(jobfs, ("GET", listed.url), policy=policy) == [200]


def test_a_name_that_has_a_port_leads_to_no_other(jobfs, network):
    api, other = network.serve(), network.serve("other.example.test")
    network.configure(network={"hosts": {api.name: f"127.0.0.1:{api.port}", "six.test": "[::1]:1"}})
    policy = network.policy(api.endpoint())
    urls = api.url, f"https://{api.name}:{other.port}"
    assert statuses(jobfs, *(("GET", url) for url in urls), policy=policy) == [200, 0]
    assert "only for another port" in jobfs("policy", "suggest", "latest").out
    job = jobfs.create(policy=policy)
    for host in [api.name.upper() + ".", "*.example.test", "six.test"]:
        wider = network.policy({"host": host, "ports": [api.port, other.port]})
        jobfs.refuses("only for port", policy=wider)
        jobfs("policy", "set", job.id, wider, status=1).complains("only for port")
    assert other.connections == 0


def test_check_explains_and_warns_of_what_is_broad(jobfs, network):
    narrow = {"host": "a.test", "port": 443, "protocol": "rest",
              "rules": [{"allow": {"method": "PUT", "path": "/notes/**"}},
                        {"allow": {"method": "*", "path": "/*"}}]}
    result = jobfs("policy", "check", network.policy(narrow, binaries=["/usr/bin/curl"]))
    assert result.err == ""
    for words in ["/usr/bin/curl", "a.test port 443", "allow PUT /notes/**\n", "10 GiB",
                  "allow * /* (a single * in the path stops at '/')"]:
        assert words in result.out

    result = jobfs("policy", "check", network.policy(
        {"host": "*.b.test", "port": 1},
        {"host": "c.test", "port": 1, "protocol": "rest", "access": "read-only",
         "enforcement": "audit"}))
    warnings = result.err.splitlines()
    assert len(warnings) == 4
    for words in ["any program", "nothing is read", "such a name", "enforcement: audit"]:
        assert any(words in warning for warning in warnings)
    assert jobfs.job_ids == []


def test_check_fails_for_what_this_machine_cannot_enforce(jobfs, tmp):
    missing = write("a.yaml", f"version: 1\nfilesystem_policy: {{read_only: [/usr, {tmp}/gone]}}\n")
    assert f"{tmp}/gone" in jobfs("policy", "check", missing, status=1).err
    jobfs("policy", "check", write("b.yaml", "version: 2\n"), status=1).complains("b.yaml:1:10")
    jobfs("policy", "chekc", status=2).complains("jobfs policy --help")
    assert jobfs.job_ids == []


def test_a_check_is_never_the_latest_job(jobfs):
    jobfs("run", "--id", "mine", "--", "true")
    check = Process(["jobfs", "policy", "check", "packages"], env=jobfs.env)
    targets = set()
    while check.popen.poll() is None:
        targets.add(os.readlink(jobfs.mount / "latest"))
    check.wait()
    assert targets == {"jobs/mine"}


def test_an_interrupted_check_leaves_no_job(jobfs):
    jobs = jobfs.mount / "jobs"
    check = Process(["jobfs", "policy", "check", "packages"], env=jobfs.env)
    while check.popen.poll() is None and not os.listdir(jobs):
        pass
    check.signal(signal.SIGINT).wait(None)
    wait_until(lambda: jobfs.job_ids == [], "the daemon has removed the job")


@pytest.mark.parametrize("name", ["offline", "packages", "github-read"])
def test_a_ready_policy_is_its_file_and_enforces(jobfs, name):
    by_name, by_file = (jobfs("policy", "check", it)
                        for it in [name, STAGE / f"policies/{name}.yaml"])
    assert by_name.out == by_file.out
    assert all("any program" in warning for warning in by_name.err.splitlines())


def test_a_suggestion_allows_what_was_denied_and_no_more(jobfs, network):
    api, other = network.serve(), network.serve("other.example.test")
    first = network.policy(api.endpoint(access="read-only",
                                        deny_rules=[{"method": "*", "path": "/never"}]))
    wanted = ("PUT", api.url + "/a*?token=hidden"), ("GET", other.url + "/b")
    never = "GET", api.url + "/never"
    assert statuses(jobfs, *wanted, never, policy=first, id="denied") == [403, 0, 403]

    text = jobfs("policy", "suggest", "denied").out
    assert "hidden" not in text and f"# Not suggested: GET {api.name}:{api.port}/never" in text
    assert "/usr/bin/curl" in text
    more = ("PUT", api.url + "/ab"), ("DELETE", api.url + "/a*"), never
    assert statuses(jobfs, *wanted, *more, policy=write("next.yaml", text)) == [200] * 2 + [403] * 3


def test_programs_that_need_the_same_share_an_entry(jobfs, network):
    api, other = network.serve(), network.serve("other.example.test")
    jobfs.run(f"cp /usr/bin/curl /tmp/copy; curl {other.url} || /tmp/copy {other.url} || true",
              policy=network.policy(api.endpoint()))
    text = jobfs("policy", "suggest", "latest").out
    assert text.count("host: ") == 1 and "/usr/bin/curl" in text and "/tmp/copy" in text


def test_a_name_that_was_only_looked_up_gets_a_guess(jobfs, network):
    policy = network.policy(network.serve().endpoint())
    jobfs.run("getent hosts absent.example.test", status=2, policy=policy)
    text = jobfs("policy", "suggest", "latest").out
    assert text.count("host: ") == 1 and "absent.example.test" in text and "a guess" in text
    for each, words in [(policy, "denied nothing"), ("offline", "had no network")]:
        jobfs.run("true", policy=each)
        assert words in jobfs("policy", "suggest", "latest").out


def test_a_job_that_got_its_network_late_is_not_said_to_be_denied_nothing(jobfs, network):
    policy = network.policy(network.serve().endpoint())
    job = jobfs.create()
    job.exec(["getent", "hosts", "absent.example.test"], status=2)
    jobfs("policy", "set", job.id, policy)
    text = jobfs("policy", "suggest", job.id).out
    assert "denied nothing" not in text and "nothing is recorded while a job has no proxy" in text
