"""A job gets no more memory, CPU and processes than it may, and what it used is recorded.

What is tested depends on the cgroups that the machine lets this user have. tests/vm runs it all,
and says in JOBFS_TEST_CGROUPS what the daemon must find there. Every hog is bounded.
"""

import ctypes
import json
import os
import re
import time
from pathlib import Path

import pytest

from harness import MIB, SANITIZED, Process, host, machine, python, wait_until, write

pytestmark = pytest.mark.kernel

LIMIT = 256 if SANITIZED else 64  # MiB: for init and Python, and too little for hog(2 * LIMIT)


def cgroup_check(jobfs):
    [check] = [it for it in jobfs("doctor", "--json").json["checks"] if it["name"] == "cgroups"]
    return check


@pytest.fixture
def limited(jobfs):
    if cgroup_check(jobfs)["status"] != "ok":
        pytest.skip("this user can make no cgroups here")
    return jobfs


@pytest.fixture
def unlimited(jobfs):
    """A daemon with no cgroups. Root's is started where they are hidden."""
    if os.getuid() == 0:
        script = "mount -t tmpfs tmpfs /sys/fs/cgroup; jobfs status"
        jobfs.host(["unshare", "--mount", "sh", "-ec", script])
    elif "memory, pids, cpu" not in cgroup_check(jobfs)["detail"]:
        pytest.skip("this user has a delegated cgroup")
    return jobfs


@pytest.fixture(params=["limited", "unlimited"])
def either(request):
    return request.getfixturevalue(request.param)


def event_data(jobfs, job_id, kind):
    events = map(json.loads, jobfs("events", job_id).out.splitlines())
    return [event["data"] for event in events if event["type"] == kind]


def cgroups_of(daemon):
    """The daemon's own cgroup for its jobs, in each hierarchy."""
    tops = [point for point, kind, _ in machine.mounts() if kind.startswith("cgroup")]
    return [Path(place) for top in tops for place, _, _ in os.walk(top)
            if Path(place).match(f"jobfs-*-{daemon}")]


def job_cgroups(daemon):
    return [child for path in cgroups_of(daemon) for child in path.iterdir() if child.is_dir()]


def hog(mebibytes):
    return len(b"x" * (mebibytes * MIB))


def spin(seconds):
    started = time.monotonic()
    used = time.process_time()
    while time.process_time() - used < seconds:
        pass
    return time.monotonic() - started


def count_children(most):
    for count in range(most):
        try:
            if os.fork() == 0:
                time.sleep(600)
                os._exit(0)
        except BlockingIOError:
            return count
    return most


@pytest.mark.skipif("JOBFS_TEST_CGROUPS" not in os.environ, reason="any machine may differ")
def test_the_machine_is_as_it_was_meant_to_be(jobfs):
    check = cgroup_check(jobfs)
    if os.environ["JOBFS_TEST_CGROUPS"] == "none":
        assert check["status"] == "warning" and "delegated" in check["detail"]
    else:
        assert check["detail"] == "memory (v2), pids (v2), cpu (v2)"


@pytest.mark.usefixtures("job_user")
def test_memory(limited):
    assert limited.run(python(hog, 8), memory=f"{LIMIT}M").json == 8 * MIB
    job = limited.run(python(hog, 2 * LIMIT), status=137, memory=f"{LIMIT}M")
    assert job.ending == ("failure", "out_of_memory") and "--memory" in job.err
    assert LIMIT * MIB // 2 < job.record["usage"]["peak_memory_bytes"] <= (LIMIT + 1) * MIB
    [attested] = event_data(limited, job.id, "sandbox.attestation")
    assert attested["limits"]["memory"] == LIMIT * MIB


def test_running_out_of_memory_keeps_files_and_marks_the_open_one(limited):
    def work(mebibytes):
        write("a.csv", "whole")
        with open("b.csv", "wb", buffering=0) as file:
            file.write(b"accepted")
            hog(mebibytes)

    job = limited.run(python(work, 2 * LIMIT), status=137, memory=f"{LIMIT}M")
    assert job.statuses == {"a.csv": "available", "b.csv": "incomplete"}
    assert (job.files / "b.csv").read_text() == "accepted"


def test_a_job_outlives_a_command_that_ran_out_of_memory(limited):
    limited("create", "--id", "j", "--memory", f"{LIMIT}M")
    limited("exec", "j", "--", *python(hog, 2 * LIMIT), status=137)
    assert limited("exec", "j", "--", *python(hog, 8)).json == 8 * MIB
    limited("finish", "j")


@pytest.mark.usefixtures("job_user")
def test_scratch_counts_as_memory(limited):
    job = limited.run(f"head -c {2 * LIMIT}M /dev/zero > /tmp/big", status=137, memory=f"{LIMIT}M")
    assert job.ending == ("failure", "out_of_memory")


def test_artifacts_do_not_count_as_memory(limited):
    limited.run(f"head -c {LIMIT + 8}M /dev/zero > big; cat big > /dev/null", memory=f"{LIMIT}M")


def test_too_little_memory_for_a_sandbox(limited):
    limited.refuses("--memory", "4 MiB", memory="512")
    write("big", b"x" * 16 * MIB)
    limited.refuses("--memory", memory="8M", copy="big:/tmp/big")


def test_a_fraction_of_a_cpu_is_a_number_in_the_record_which_is_a_policy_again(limited):
    record = limited.run("true", cpus="0.1").record
    assert record["policy"]["limits"]["cpus"] == 0.1
    assert re.search(r'"cpus": 0\.1,?\n', limited("show", "latest", "--json").out)
    again = limited.run("true", policy=write("again.json", json.dumps(record["policy"])))
    assert again.record["policy_hash"] == record["policy_hash"]


@pytest.mark.usefixtures("job_user")
def test_cpus(limited):
    """A busy machine can only make it slower. It may start with one period's share in hand."""
    job = limited.run(python(spin, 0.2), cpus="0.25")
    assert job.json > 0.5
    [attested] = event_data(limited, job.id, "sandbox.attestation")
    assert attested["limits"]["cpus"] == 0.25


@pytest.mark.parametrize("limit, value", [("memory", "1G"), ("cpus", "1")])
def test_a_limit_that_cannot_be_enforced_is_refused(unlimited, limit, value):
    job = unlimited.refuses(f"--{limit}", "cgroup", **{limit: value})
    [attested] = event_data(unlimited, job.id, "sandbox.attestation")
    assert (attested["status"], attested["reason_code"]) == ("failed", "limit_unavailable")
    policy = f"version: 1\nlandlock: {{compatibility: best_effort}}\nlimits: {{{limit}: {value}}}"
    unlimited.refuses(f"limits.{limit}", policy=write("p.yaml", policy))


@pytest.mark.usefixtures("job_user")
def test_pids_are_exact_and_each_jobs_own(either):
    full = either.start("for _ in 1 2 3 4; do sleep 600 & done; echo ready; read", pids="5")
    full.expect("ready")
    assert either.run(python(count_children, 20), pids="5").json == 4
    assert either.run(python(count_children, 20), pids="1").json == 0
    refused = either("exec", full.id, "--", "true", status=126)
    assert "--pids" in refused.err
    full.send().wait()


@pytest.mark.usefixtures("job_user")
def test_there_is_a_limit_on_pids_that_nobody_asked_for_and_the_job_cannot_raise(either):
    job = either.run("ulimit -Hu; ulimit -u 5000", status=1)
    assert int(job.out) <= 4097 and "not permitted" in job.err


def test_a_fork_bomb_ends_with_its_timeout_and_leaves_other_jobs(either):
    either("create", "--id", "j", "--pids", "64")
    either("exec", "j", "--", "sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid")
    assert either.run(python(count_children, 100), pids="64").json == 63  # so the limit holds

    def bomb():
        for _ in range(100_000):
            try:
                if os.fork() == 0:
                    os.setsid()
            except BlockingIOError:
                pass

    either("exec", "j", "--timeout", "1", "--", *python(bomb), status=124)
    left = either("exec", "j", "--", "sh", "-c", "exec cat /proc/[0-9]*/comm").out.split()
    assert sorted(left) == ["cat", "jobfs-launcher", "sleep"]
    either("finish", "j")


@pytest.mark.usefixtures("job_user")
def test_a_job_cannot_pose_as_its_init(jobfs):
    def reach(pid):
        seize, libc = 0x4206, ctypes.CDLL(None)
        if not pid:
            pid = os.fork() or time.sleep(600)
        return [os.access(f"/proc/{pid}/fd", os.R_OK), os.access(f"/proc/{pid}/mem", os.W_OK),
                libc.ptrace(seize, pid, None, None) == 0]

    assert jobfs.run(python(reach, 0)).json == [True] * 3
    assert jobfs.run(python(reach, 1)).json == [False] * 3


def test_usage(either):
    def work(seconds):
        hog(40)
        spin(seconds)
        write("a", b"x" * 1000)

    # Starting a sandbox takes an emulator a second of CPU, so the work outlasts a whole idle job.
    seconds = either.run("true").record["usage"]["cpu_seconds"] + 0.3
    usage = either.run(python(work, seconds)).record["usage"]
    idle = either.run("true").record["usage"]
    assert seconds <= usage["cpu_seconds"] <= os.cpu_count() * usage["seconds"]
    assert usage["peak_memory_bytes"] >= 40 * MIB > idle["peak_memory_bytes"] > 0
    assert usage["bytes_written"] == 1000


def test_usage_counts_what_was_cut_off(either, request):
    if "JOBFS_TEST_CGROUPS" in os.environ and request.node.callspec.id == "unlimited":
        pytest.skip("an emulated init may need more than LAST_USAGE_TIMEOUT to report the usage")

    def work():
        spin(0.3)
        print("ready")
        time.sleep(600)

    job = either.start(work).expect("ready")
    either("cancel", job.id)
    assert job.wait(status=None).record["usage"]["cpu_seconds"] >= 0.3


def test_no_cgroup_is_left(limited):
    job = limited.start("setsid sleep 600 & echo ready; read").expect("ready")
    daemon = limited.pid
    assert len(job_cgroups(daemon)) == len(cgroups_of(daemon)) > 0
    job.send().wait()
    limited.refuses("/absent", workdir="/usr/absent")
    assert job_cgroups(daemon) == []
    limited("stop")
    assert cgroups_of(daemon) == []


def test_no_cgroup_is_left_by_a_crash(limited):
    limited.start("echo ready; read").expect("ready")
    daemon = limited.pid
    limited.crash()
    wait_until(lambda: not cgroups_of(daemon), "its cgroups are gone")
    limited("status")  # which clears the dead mount


def test_the_next_daemon_removes_what_a_dead_one_left_and_nothing_else(limited, tmp):
    job = limited.start("echo ready; read").expect("ready")
    dead = host(["sh", "-c", "echo $$"]).out.strip()
    for living in cgroups_of(limited.pid):
        stale = living.with_name(living.name.rpartition("-")[0] + f"-{dead}")
        (stale / "1-job").mkdir(parents=True)
    limited.other(store=tmp / "second")("status")
    assert cgroups_of(dead) == [] and job_cgroups(limited.pid)
    job.send().wait()


def test_a_daemon_whose_cgroup_was_removed_says_what_to_do(limited):
    cgroups_of(limited.pid)[0].rmdir()
    limited.refuses("cgroup", "jobfs stop")
    assert job_cgroups(limited.pid) == []
    limited("stop")
    limited.run("true")


def test_a_cgroup_that_stays_is_reported_by_its_code(limited):
    job = limited.start("echo ready; read").expect("ready")
    squatter = Process(["cat"])
    write(job_cgroups(limited.pid)[0] / "cgroup.procs", str(squatter.popen.pid))
    job.send().wait()
    squatter.wait()
    cleanup = event_data(limited, job.id, "sandbox.cleanup")[-1]
    assert (cleanup["status"], cleanup["reason_codes"]) == ("failed", ["cgroup_remains"])


@pytest.fixture
def service():
    """A new, empty cgroup beside the tests' own, as systemd makes for a service."""
    if os.environ.get("JOBFS_TEST_CGROUPS") != "2":
        pytest.skip("needs the cgroups of tests/vm")
    own = Path("/proc/self/cgroup").read_text().strip().removeprefix("0::/")
    path = Path("/sys/fs/cgroup", own).with_name("service")
    path.mkdir()
    yield path
    wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text(), "it is empty")
    path.rmdir()


def test_a_daemon_with_a_cgroup_to_itself_keeps_its_jobs_in_it(jobfs, service):
    daemon = Process(f"echo $$ > {service}/cgroup.procs; exec jobfsd --store $JOBFS_STORE",
                     env=jobfs.env)
    wait_until((jobfs.store / "control.sock").exists, "it listens")
    jobfs.run(python(hog, 2 * LIMIT), status=137, memory=f"{LIMIT}M")
    assert [path.parent for path in cgroups_of(daemon.popen.pid)] == [service]
    jobfs("stop")
    daemon.wait()
    assert (service / "cgroup.subtree_control").read_text() == ""


def test_jobs_are_never_lifted_out_of_the_daemons_own_limit(jobfs, service):
    (service / "memory.max").write_text("1G")
    jobfs.host(f"echo $$ > {service}/cgroup.procs; jobfs status; true")
    jobfs.refuses("cgroup", memory="2G")
    assert cgroups_of(jobfs.pid) == []
    jobfs("stop")
