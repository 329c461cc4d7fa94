"""Whatever races to end a job, it ends once, keeps its files and leaves nothing behind.

JOBFS_TEST_JOBS=1000 makes the long run.
"""

import collections
import concurrent.futures
import json
import os
import random
import re
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import Process, machine, python, read, wait_until, write
from harness.job_events import check_events, data_of
from test_copy import hold_lease

JOBS = int(os.environ.get("JOBFS_TEST_JOBS", 60))
BATCH = 100  # jobs for each test, so that none comes near the watchdog
WORK = ("trap '' HUP; echo whole > closed; exec 3> open; echo half >&3; setsid sleep 600 & "
        "while :; do :; done & echo ready; sleep {}")
REFUSED = ("version: 1\nfilesystem_policy: {read_only: [/absent]}\n"
           "landlock: {compatibility: hard_requirement}\n")


def resources(daemon):
    """What the daemon and its launcher hold. Its pools of sniffers and of databases may grow."""
    processes = {pid: name for pid, name in machine.descendants().items() if "sniff" not in name}
    descriptors = collections.Counter()
    for pid in processes:
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            target = os.readlink(fd)
            if ".db" not in target:
                descriptors[re.sub(r":\[\d+]", "", target)] += 1
    threads = [read(task / "comm") for task in Path(f"/proc/{daemon}/task").iterdir()]
    tops = [point for point, kind, _ in machine.mounts() if kind.startswith("cgroup")]
    descriptors["socket"] -= len(machine.descendants()) - len(processes)  # one for each sniffer
    return {
        "processes": processes, "descriptors": descriptors, "mounts": machine.mounts(),
        "threads": [name for name in threads
                    if name.strip() in (b"job", b"command", b"publisher")],
        "cgroups": [path for top in tops for path in top.glob(f"**/jobfs-*-{daemon}/*/")],
    }


def try_resources(daemon):
    try:
        return resources(daemon)
    except (FileNotFoundError, ProcessLookupError):  # something is still on its way out
        return None


def client(jobfs, *arguments):
    return Process(["jobfs", *arguments], env=jobfs.env, stdin=None)


def race(jobfs, name, seed):
    """Starts a job that is meant to end one way, and has others end it at about the same time."""
    choose = random.Random(seed)
    brief, long = (["bash", "-c", WORK.format(rest)] for rest in (choose.choice([0, 0.02]), 600))
    start, last = choose.choice([
        (["run", *brief], "wait"), (["run", "--detach", *brief], "wait"),
        (["run", "--timeout", "30ms", *long], "wait"), (["create", "--timeout", "30ms"], "wait"),
        (["run", "--keep", "--idle-timeout", "10ms", *brief], "wait"),
        (["run", "--policy", "refused.yaml", *long], "wait"),
        (["run", *long], "cancel"), (["run", "--keep", *long], "finish"), (["create"], "finish"),
    ])
    extra = choose.choice([[], [], ["--tty"], ["--copy", "project"]])
    clients = [client(jobfs, start[0], "--id", name, *extra, *start[1:])]
    others = [["exec", name, *brief], ["exec", name, "--timeout", "10ms", *long], ["finish", name],
              ["exec", name, "--detach", *brief], ["exec", name, "--tty", *brief], ["cancel", name],
              ["events", "-f", name], ["logs", "-f", name], ["wait", name], None, None]
    for other in choose.choices(others, k=choose.randrange(5)):
        time.sleep(choose.choice([0.001, 0.005, 0.03]))
        if other:
            clients.append(client(jobfs, *other))
        else:
            choose.choice(clients).signal(choose.choice([signal.SIGKILL, signal.SIGTERM]))

    wait_until(lambda: clients[0].popen.poll() is not None
               or jobfs("show", name, status=(0, 1)).status == 0, "it is admitted, if ever")
    if "there is no job" in jobfs(last, name, status=None).err:
        jobfs("cancel", name, status=(0, 1))  # its client was killed, but had perhaps asked by then
    for each in clients:
        each.wait(status=None)


def check_files(jobfs, job):
    """Commands that overlap rewrite the files, so only a lone one says what they must hold."""
    assert "pending" not in job.statuses.values()
    if job.record["usage"]["commands"] == 1 and "ready" in jobfs("logs", job.id).out:
        assert (read(job.files / "closed"), read(job.files / "open")) == (b"whole\n", b"half\n")


@pytest.mark.parametrize("first", range(0, JOBS, BATCH))
def test_random_endings_leave_nothing(jobfs, first):
    write("refused.yaml", REFUSED)
    for number in range(20):
        write(f"project/{number}", "text")
    daemon = jobfs.pid
    jobfs.run("echo > a", tty=True, copy="project")
    jobfs("rm", "latest")
    wait_until(lambda: (now := try_resources(daemon)) and not now["threads"], "all is quiet")
    time.sleep(0.1)
    jobfs("status")
    before = resources(daemon)

    seeds = range(first, min(first + BATCH, JOBS))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda seed: race(jobfs, f"leak{daemon}-{seed}", seed), seeds))
    reasons = collections.Counter()
    for job in map(jobfs.job, jobfs.job_ids):
        reasons[check_events(job.cancel())] += 1
        check_files(jobfs, job)
    print(dict(reasons))
    assert len(reasons) >= 5 and reasons.total() > len(seeds) / 2

    def is_as_before():
        jobfs("status")
        return try_resources(daemon) == before

    try:
        wait_until(is_as_before, "nothing is left")
    except AssertionError:
        assert resources(daemon) == before


def test_stop_races_with_every_other_ending(jobfs):
    jobs = [jobfs.create(idle_timeout="10m") for _ in range(6)]
    commands = [job.start(WORK.format(600)).expect("ready") for job in jobs]
    others = [client(jobfs, verb, job.id) for job in jobs[:3] for verb in ("finish", "cancel")]
    others.insert(0, client(jobfs, "stop"))
    others += [client(jobfs, verb, job.id) for job in jobs[3:] for verb in ("cancel", "finish")]
    for other in others:
        other.wait(status=(0, 1))
    for job, command in zip(jobs, commands):
        command.wait(137)
        assert check_events(job) in ("finished", "cancelled", "stopped")
        assert job.statuses == {"closed": "available", "open": "incomplete"}
        check_files(jobfs, job)


@pytest.fixture
def stalled(jobfs):
    """Starts a job that stays `submitted`, since what it copies is leased until resume()."""
    holder = Process(python(hold_lease, write("held", "text"))).expect("held")

    def start(verb, *arguments):
        started = client(jobfs, verb, "--id", "slow", "--copy", "held", *arguments)
        holder.expect("wanted")
        assert jobfs.job("slow").ending == ("submitted", None)
        return started

    start.resume = holder.send
    yield start
    holder.wait()


@pytest.mark.parametrize("arguments, end, status", [
    (["create"], "cancel", 1), (["run", "true"], "cancel", 137),
    (["create"], signal.SIGINT, -signal.SIGINT), (["run", "true"], signal.SIGTERM, 143),
    (["run", "--keep", "true"], signal.SIGKILL, -signal.SIGKILL),
], ids=str)
def test_a_job_is_cancelled_while_its_sandbox_is_built(jobfs, stalled, arguments, end, status):
    starter, job = stalled(*arguments), jobfs.job("slow")
    if end == "cancel":
        job.cancel()
    else:
        starter.signal(end)
    starter.wait(status)
    jobfs("wait", job.id, status=137)
    assert check_events(job) == "cancelled"
    assert data_of(job.events, "sandbox.cleanup") == data_of(job.events, "command.started") == []


def test_commands_wait_for_the_sandbox_and_start_in_order(jobfs, stalled):
    first, job = stalled("run", "--keep", "echo", "first"), jobfs.job("slow")
    second = job.start("echo second")
    stalled.resume()
    assert (first.wait().out, second.wait().out) == ("first\n", "second\n")
    assert data_of(job.events, "command.started")[0] == {"number": 1, "argv": ["echo", "first"]}


def test_a_port_that_is_probed_before_the_sandbox_exists_does_not_hang_the_job(api, stalled):
    starter = stalled("run", "cat", "held")
    with socket.socket(socket.AF_UNIX) as control:  # as MCP's get_port_url
        control.connect(str(api.jobfs.store / "control.sock"))
        request = {"op": "port", "job": "slow", "port": 8000, "probe": True}
        control.sendall(json.dumps(request).encode() + b"\n")
        assert '"listening":false' in control.makefile().read()
    stalled.resume()
    assert starter.wait().out == "text"
