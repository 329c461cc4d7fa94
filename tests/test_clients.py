"""Ordinary clients work in a job with no set-up, and with verification on."""

import os

import pytest

from harness import MIB, host, noise, read, write
from harness.mocks import Authority
from harness.mocks.registries import basic_password, git_server, npm_registry, python_index
from harness.job_events import data_of

UV = "/usr/local/lib/jobfs-tests/bin/uv"  # where tools/setup puts it
TOKEN = "dummy-token-7f3a9c1e5b"
GIT = "git -c user.name=Test -c user.email=test@example.test"

AIOHTTP = """
import aiohttp, asyncio, sys
async def main():
    async with aiohttp.ClientSession(trust_env={}) as session, session.get(sys.argv[1]) as reply:
        reply.raise_for_status()
        print(await reply.text(), end="")
asyncio.run(main())
"""
REQUESTS = """
import requests, sys
reply = requests.get(sys.argv[1])
reply.raise_for_status()
print(reply.text, end="")
"""
FETCH = """
fetch(process.argv[1]).then(async reply => {
    if (!reply.ok) throw new Error(`${reply.status} ${reply.statusText}`)
    process.stdout.write(await reply.text())
})
"""
# Each prints the body of the URL that follows. Those called direct ignore the proxy variables.
CLIENTS = {
    "curl": ["curl", "-fsS"],
    "curl-direct": ["curl", "-fsS", "--noproxy", "*"],
    "wget": ["wget", "-nv", "-O-"],  # which reads no variable for its roots
    "requests": ["/usr/bin/python3", "-c", REQUESTS],
    "aiohttp": ["/usr/bin/python3", "-c", AIOHTTP.format(True)],
    "aiohttp-direct": ["/usr/bin/python3", "-c", AIOHTTP.format(False)],
    "fetch-direct": ["node", "-e", FETCH],
}


def denials(job):
    return data_of(job.events, "network.denied")


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_client_reaches_what_is_granted_and_no_more(jobfs, network, client):
    inspected, relayed = network.serve("inspected.test"), network.serve("relayed.test")
    plain, other = network.serve("plain.test", tls=False), network.serve("other.test")
    rules = [{"allow": {"method": "GET", "path": "/open"}}]
    job = jobfs.create(policy=network.policy(
        inspected.endpoint(rules=rules), relayed.endpoint(), plain.endpoint(rules=rules)))
    for server in (inspected, relayed, plain):
        assert job.exec([*client, server.url + "/open"]).out == "hello\n"
    assert denials(job) == []

    assert "403" in job.exec([*client, inspected.url + "/shut"], status=(1, 8, 22)).err
    job.exec([*client, other.url + "/open"], status=(1, 4, 6, 22, 56))
    assert (inspected.seen, other.connections) == (["GET /open"], 0)
    denied = denials(job.finish())
    assert {denial["host"] for denial in denied} == {"inspected.test", "other.test"}
    assert all(denial["reason"] for denial in denied)


def test_a_client_does_verify(jobfs, network, tmp):
    stranger = network.serve("relayed.test", tls=Authority(tmp).issue("relayed.test"))
    policy = network.policy(stranger.endpoint())
    assert "certificate" in jobfs.run(["curl", "-sS", stranger.url], status=60, policy=policy).err


@pytest.fixture
def repository(tmp):
    write("source/README", "hello from git\n")
    host(f"cd source; git init -qb main; git add .; {GIT} commit -qm First; "
         "git clone -q --bare . ../served/project.git")
    return tmp / "served/project.git"


def test_git_clones_but_cannot_push_where_it_may_only_fetch(jobfs, network, repository):
    server = network.serve("git.test", git_server(repository.parent))
    policy = network.policy(server.endpoint(rules=[
        {"allow": {"method": "GET", "path": "/project.git/info/refs",
                   "query": {"service": "git-upload-pack"}}},
        {"allow": {"method": "POST", "path": "/project.git/git-upload-pack"}},
    ]), binaries=["/usr/bin/git"])
    job = jobfs.create(policy=policy)
    assert job.exec(f"git clone -q {server.url}/project.git .; cat README").out == (
        "hello from git\n")
    assert "403" in job.exec("git push origin main:other", status=128).err
    assert not any("receive-pack" in request for request in server.seen)


def test_git_signs_in_with_a_placeholder_for_its_password(jobfs, network, repository):
    server = network.serve("git.test", git_server(repository.parent, TOKEN))
    jobfs.env["GIT_TOKEN"] = TOKEN
    write("large", noise(2 * MIB))  # which git sends in chunks
    job = jobfs.run(f"""
        git ls-remote https://x:$GIT_TOKEN@git.test:{server.port}/project.git
        git config --global credential.helper '!echo username=x; echo password=$GIT_TOKEN; true'
        GIT_TRACE_CURL=$PWD/trace GIT_TRACE_REDACT=0 git clone -q {server.url}/project.git clone
        env > environment
        cd clone; cp /inputs/large .; git add .; {GIT} commit -qm Second; git push -q
    """, policy=network.policy(server.endpoint(access="read-write")), secret="GIT_TOKEN@git.test",
                    input="large")
    assert host(["git", "-C", repository, "show", "main:large"]).stdout == read("large")
    assert basic_password(server.requests[-1]) == TOKEN

    encoded = server.requests[-1].headers["Authorization"].removeprefix("Basic ")
    assert b"Authorization: Basic" in read(job.files / "trace")
    kept = [job.stdout, job.stderr, jobfs("events", job.id).stdout, read(job.files / "trace"),
            read(job.files / "environment"), read(jobfs.store / "daemon.log")]
    assert not any(secret.encode() in text for secret in (TOKEN, encoded) for text in kept)


@pytest.mark.parametrize("installer", [
    "/usr/bin/python3 -m pip --disable-pip-version-check",
    pytest.param(f"{UV} pip", marks=pytest.mark.skipif(
        not os.path.exists(UV), reason="tools/setup needs micromamba to install uv")),
], ids=["pip", "uv"])
def test_a_python_package_is_installed(jobfs, network, installer):
    index = network.serve("index.test", python_index)
    job = jobfs.run(f"""
        {installer} install -q --index-url {index.url}/simple --target /tmp/site greeting
        PYTHONPATH=/tmp/site python3 -m greeting
    """, policy=network.policy(index.endpoint(access="read-only")))
    assert (job.out, denials(job)) == ("hello from a wheel\n", [])


def test_npm_installs_a_scoped_package(jobfs, network):
    registry = network.serve("npm.test", npm_registry)
    policy = network.policy(registry.endpoint(access="read-only", allow_encoded_slash=True))
    job = jobfs.run(f"""
        npm install --registry {registry.url} --no-audit --no-update-notifier @mock/greeting >&2
        node -e 'require("@mock/greeting")'
    """, policy=policy)
    assert (job.out, denials(job)) == ("hello from npm\n", [])
    assert registry.seen[0].lower() == "get /@mock%2fgreeting"
