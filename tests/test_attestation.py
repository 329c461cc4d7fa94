"""A job runs only in a sandbox that was found, from inside, to be what its policy asks for."""

import ctypes
import errno
import json
import os

import pytest

from harness import MIB, python, write
from harness.kernel import run_without

LENIENT = "version: 1\nlandlock: {compatibility: best_effort}\n"


def events(job):
    return [json.loads(line) for line in job.jobfs("events", job.id).out.splitlines()]


def attestation(job):
    [data] = [event["data"] for event in events(job) if event["type"] == "sandbox.attestation"]
    return data


def assert_refused(job, reason_code):
    found = attestation(job)
    assert (found["status"], found["reason_code"]) == ("failed", reason_code)
    assert job.ending == ("failure", "refused")
    assert not {"command.started", "sandbox.cleanup"} & {event["type"] for event in events(job)}


def landlock_abi():
    return ctypes.CDLL(None).syscall(444, None, ctypes.c_long(0), 1)


@pytest.mark.kernel
def test_it_reports_what_the_command_then_finds(jobfs):
    def look():
        scratch = os.statvfs("/tmp")
        return [os.getuid(), os.getgid(), scratch.f_blocks * scratch.f_frsize]

    policy = write("p.yaml", "version: 1\nprocess: {run_as_user: 77, run_as_group: 88}\n")
    job = jobfs.run(look, policy=policy, scratch="3M", pids="50")
    found = attestation(job)
    limits = found.pop("limits")
    assert job.json == [77, 88, 3 * MIB]
    assert (limits["scratch"], limits["pids"], limits["memory"], limits["cpus"]) == (
        3 * MIB, 50, None, None)
    assert found == {
        "status": "succeeded", "provider": "jobfs", "sandbox": job.id, "policy_version": 1,
        "policy_hash": job.record["policy_hash"], "assurance": "strict", "reason_code": None,
        "namespaces": ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"], "uid": 77, "gid": 88,
        "root": "none", "capabilities": 0, "no_new_privs": True, "read_only_root": True,
        "seccomp": True, "landlock_abi": landlock_abi(), "unix_sockets_guarded": True,
    }
    kinds = [event["type"] for event in events(job)]
    assert kinds.index("sandbox.attestation") < kinds.index("command.started")


def test_the_policy_that_is_kept_is_the_one_that_was_attested(jobfs):
    job = jobfs.run("true", max_files="7", pids="9", timeout="1.5m")
    again = jobfs.run("true", policy=write("kept.yaml", json.dumps(job.record["policy"])))
    assert attestation(again)["policy_hash"] == attestation(job)["policy_hash"]
    assert attestation(jobfs.run("true"))["policy_hash"] != attestation(job)["policy_hash"]


# Without privilege a filter needs no_new_privs, under which fusermount3 can't mount.
@pytest.mark.root_only
@pytest.mark.parametrize("call, reason_code", [
    ("landlock_restrict_self", "landlock_mismatch"),
    ("seccomp 1", "seccomp_mismatch"),  # which loads a filter
    ("capset", "privilege_mismatch"),
    ("mount_setattr", "root_mismatch"),
])
@pytest.mark.parametrize("policy", ["version: 1\n", LENIENT], ids=["hard", "best_effort"])
def test_a_call_that_only_seems_to_work_refuses_the_job(jobfs, call, reason_code, policy):
    if call == "capset":  # without which an overlay of /usr would refuse the job sooner
        policy += "filesystem_policy: {read_only: []}\n"
    jobfs.host(python(run_without, [call], 0, ["jobfs", "status"]))
    job = jobfs.refuses("attestation", reason_code, policy=write("p.yaml", policy))
    assert_refused(job, reason_code)


@pytest.mark.kernel
def test_a_missing_path_refuses_or_reduces(jobfs):
    paths = "filesystem_policy: {read_only: [/usr, /absent]}\n"
    job = jobfs.refuses("/absent", "landlock.compatibility",
                        policy=write("hard.yaml", "version: 1\n" + paths))
    assert_refused(job, "path_unavailable")
    assert "require_hard_landlock" not in job.err

    found = attestation(jobfs.run("true", policy=write("soft.yaml", LENIENT + paths)))
    assert (found["status"], found["assurance"]) == ("succeeded", "reduced")
    assert attestation(jobfs.run("true", policy=write("p.yaml", LENIENT)))["assurance"] == "strict"


@pytest.mark.root_only
def test_without_landlock_it_says_so(jobfs):
    jobfs.host(python(run_without, ["landlock_create_ruleset"], errno.ENOSYS, ["jobfs", "status"]))
    assert_refused(jobfs.refuses("landlock.compatibility"), "landlock_unavailable")
    found = attestation(jobfs.run("true", policy=write("p.yaml", LENIENT)))
    assert (found["assurance"], found["landlock_abi"]) == ("reduced", None)


def test_the_operator_can_refuse_best_effort(jobfs):
    jobfs.configure("require_hard_landlock: true\n")
    job = jobfs.refuses("landlock.compatibility", "require_hard_landlock",
                        policy=write("p.yaml", LENIENT))
    assert_refused(job, "hard_landlock_required")
    assert attestation(jobfs.run("true"))["assurance"] == "strict"

    # To suggest best_effort alone would lead to the refusal above.
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /absent]}\n")
    jobfs.refuses("/absent", "landlock.compatibility", "require_hard_landlock", policy=policy)
