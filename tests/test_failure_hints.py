"""A command that fails on a restriction of the sandbox is told which, and the flag for it."""

import pytest

from harness import images, write
from harness.mcp import Model

NO_NETWORK = "tried to reach it"
READ_ONLY = "a write to a read-only place"
FILL = "head -c 2M /dev/zero > /tmp/big"


def hints(process):
    """What jobfs printed besides a job's outcome and path."""
    return [line for line in process.err.splitlines() if line.startswith("jobfs: ")
            and not line.startswith(("jobfs: job ", "jobfs: artifacts in "))]


def hint_of(process):
    [hint] = hints(process)
    return hint


def send(family, address, port):
    """A command that fails without a word, after one datagram. The sandbox has no route for it."""
    return ["python3", "-Sc", f"import os, _socket as s\ntry: s.socket(s.{family}, s.SOCK_DGRAM)"
            f".sendto(b'x', ('{address}', {port}))\nfinally: os._exit(1)"]


@pytest.mark.kernel
def test_a_full_scratch_names_its_flag(jobfs):
    for script, state in [
        (f"{FILL} 2> /dev/null", "is full"),
        ("cd /sandbox; touch {1..2000} 2> /dev/null", "more files"),
        (f"{FILL} || {{ rm /tmp/big; exit 1; }}", "too small"),
    ]:
        hint = hint_of(jobfs.run(script, 1, scratch="1M"))
        assert state in hint and "1 MiB" in hint and "--scratch" in hint


def test_a_read_only_place_names_the_flag_for_that_place(jobfs, tmp):
    write(tmp / "data/file")
    jobfs.run("true", space="notes")
    job = jobfs.create(input=tmp / "data", ro=tmp / "data", space="notes:ro")
    for script, flag in [
        ("mkdir /app", "--writable-root"),
        ("touch /usr/local/bin/tool", "--image"),
        ("rm /inputs/data/file", "--copy"),
        (f"/bin/sh -c 'echo > {tmp}/data/new' || exit 1", "--copy"),
        ("python3 -Sc 'open(\"/spaces/notes/new\", \"w\")'", ":ro"),
        ("cd /usr; /bin/mkdir relative", "--copy for an input"),
        ("mkdir /app 2>&1 || seq 1000; exit 1", "--writable-root"),
        ("seq 100000 >&2; mkdir /app", "--writable-root"),
    ]:
        hint = hint_of(job.exec(script, 1))
        assert READ_ONLY in hint and flag in hint, script


def test_a_read_only_root_names_what_made_it_so(jobfs):
    image = images.import_busybox(jobfs)
    command = images.sh("mkdir /app")
    job = jobfs.run(command, 1, image=image, read_only_root=True)
    assert "--read-only-root" in hint_of(job)
    policy = write("policy.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr]}\n")
    assert "read_write" in hint_of(jobfs.run("mkdir /app", 1, policy=policy))


@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_an_attempt_at_the_network_is_found_without_any_output(jobfs):
    job = jobfs.create()
    for command, status in [
        ("getent hosts example.test", 2),
        ("exec 2> /dev/null < /dev/tcp/192.0.2.1/80", 1),
        (send("AF_INET", "192.0.2.1", 123), 1),
        (send("AF_INET6", "2001:db8::1", 123), 1),
    ]:
        hint = hint_of(job.exec(command, status))
        assert NO_NETWORK in hint and "--policy" in hint, command
        assert hints(job.exec("false", 1)) == []


def test_the_summary_of_a_detached_job_has_the_hint(jobfs):
    job = jobfs.run("sleep 0.3; getent hosts example.test", detach=True)
    assert NO_NETWORK in hint_of(jobfs("wait", job.id, status=2))


def test_there_is_no_hint_for_a_success_or_for_another_failure(jobfs):
    job = jobfs.create(scratch="1M")
    met_all = job.exec(f"set +e; getent hosts example.test; mkdir /app; {FILL}; rm /tmp/big")
    assert hints(met_all) == []
    for command in [
        "false",
        "getent hosts localhost jobfs jobfs.localdomain app.localhost 127.0.0.2 || exit 1",
        "exec < /dev/tcp/127.0.0.1/80",
        send("AF_INET", "127.0.0.1", 8125),
        "mkdir /proc/sys/new",
        "echo \"expected 'Read-only file system' for /tmp/case\"; exit 1",
        "echo 'open /artifacts/db: read-only file system' > log; cat log missing",
    ]:
        assert hints(job.exec(command, 1)) == [], command


def test_a_job_with_network_gets_only_its_denials(jobfs):
    job = jobfs.run(send("AF_INET", "192.0.2.1", 123), 1, policy="packages")
    assert NO_NETWORK not in job.err


def test_a_timeout_keeps_its_status_and_has_the_hint(jobfs):
    retry = "until getent hosts example.test; do sleep 0.1; done"
    for ended in jobfs.run(retry, 124, timeout="1s"), jobfs.create().exec(retry, 124, timeout="1s"):
        assert NO_NETWORK in ended.err


def test_a_model_gets_the_hints_of_failures_only(jobfs):
    with Model(jobfs) as model:
        model("create")
        for command, hint in ("mkdir /usr/app", READ_ONLY), ("getent hosts a.test", NO_NETWORK):
            assert hint in str(model("commands_run", command=command)["notes"])
            assert not model("commands_run", command=f"{command}; true").get("notes")
