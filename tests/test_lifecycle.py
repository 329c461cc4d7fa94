"""A job of many commands: create, exec, and each way to end it."""

import errno
import os
import re
import signal

import pytest

from harness import KIB, machine, read, wait_until, write
from harness.faults import Fault, FaultyDaemon
from harness.job_events import check_events, data_of

HOLD_A_FILE = "echo whole > closed; exec 3> open; echo half >&3; echo ready; sleep 600"


def sleepers():
    return list(machine.descendants().values()).count("sleep")


def test_commands_share_a_sandbox_and_their_failure_is_not_the_jobs(jobfs):
    job = jobfs.job(jobfs("create").out.strip())
    assert job.ending == ("running", None)
    job.exec("echo scratch > /tmp/a; echo home > ~/b; sleep 600 & echo $! > /tmp/pid")
    failed = job.exec("echo out; echo err >&2; exit 3", status=3)
    assert (failed.out, failed.err) == ("out\n", "err\n")
    job.exec(["no-such-program"], status=127).complains("no-such-program")
    job.exec("kill -SEGV $$", status=139)
    assert job.exec("kill -0 $(< /tmp/pid); cat /tmp/a ~/b - | tee c", stdin=b"in\n").out == (
        "scratch\nhome\nin\n")
    assert job.statuses == {"c": "available"}

    assert str(job.files) in jobfs("finish", job.id).err
    assert (job.ending, sleepers()) == (("success", "finished"), 0)
    jobfs("wait", job.id)
    assert check_events(job) == "finished"
    assert [data["exit_code"] for data in data_of(job.events, "command.finished")] == [
        0, 3, 127, 139, 0]


def test_a_commands_variables_and_directory_build_on_the_jobs(jobfs):
    job = jobfs.create(env=["A=job", "B=job"], workdir="top")
    show = "echo $A $B $PWD"
    assert job.exec(show, env="B=own", workdir="in").out == "job own /artifacts/top/in\n"
    assert job.exec(show, workdir="/tmp").out == "job job /tmp\n"
    assert job.exec(show).out == "job job /artifacts/top\n"


def test_options_go_before_or_after_the_job_and_end_at_the_command(jobfs):
    job = jobfs.create()
    shown = jobfs("exec", "--env", "A=1", job.id, "--env", "B=2", "sh", "-c", "echo $A$B $0", "-q")
    assert shown.out == "12 -q\n"
    jobfs("exec", job.id, status=125).complains("command is missing")


def test_commands_overlap(jobfs):
    job = jobfs.create()
    first = job.start("mkfifo /tmp/pipe; echo ready; cat /tmp/pipe").expect("ready")
    job.exec("echo through > /tmp/pipe")
    assert first.wait().out == "through\n"
    many = [job.start(f"echo {number} | tee {number}") for number in range(12)]
    assert [each.wait().out for each in many] == [f"{number}\n" for number in range(12)]
    assert len(job.artifacts) == 12
    check_events(job.finish())


def time_out(command):
    assert "timed out after 1s" in command.wait(124).err


def interrupt(command):
    command.signal(signal.SIGTERM).wait(143)


def lose_the_client(command):
    command.signal(signal.SIGKILL).wait(-signal.SIGKILL)


@pytest.mark.parametrize("end", [time_out, interrupt, lose_the_client])
def test_the_end_of_one_command_leaves_the_others(jobfs, end):
    job = jobfs.create()
    other = job.start("exec 3> other; echo ready; read; echo whole >&3").expect("ready")
    end(job.start(HOLD_A_FILE, timeout="1s" if end is time_out else "0").expect("ready"))
    wait_until(lambda: data_of(job.events, "command.finished"), "it is wrapped up")
    wait_until(lambda: sleepers() == 0, "its children are gone")
    other.send().wait()
    assert job.statuses == {"closed": "available", "open": "incomplete", "other": "available"}
    assert read(job.files / "open") == b"half\n"
    assert check_events(job.finish()) == "finished"


def test_a_second_signal_kills_the_command_and_not_the_job(jobfs):
    job = jobfs.create()
    command = job.start("trap 'echo no' TERM; echo ready; while :; do sleep 1 || :; done")
    command.expect("ready").signal(signal.SIGTERM).expect("no").signal(signal.SIGINT).wait(137)
    assert job.ending == ("running", None)


@pytest.mark.parametrize("verb, ending, code", [
    ("finish", ("success", "finished"), 0), ("cancel", ("interrupted", "cancelled"), 137),
])
def test_ending_a_job_kills_its_commands_and_keeps_every_file(jobfs, verb, ending, code):
    job = jobfs.create()
    busy = job.start("trap '' TERM INT HUP; while :; do :; done & " + HOLD_A_FILE).expect("ready")
    assert jobfs(verb, job.id, "--json").json == job.record
    assert (job.ending, sleepers()) == (ending, 0)
    assert ending[1] in busy.wait(137).err
    assert job.statuses == {"closed": "available", "open": "incomplete"}
    assert read(job.files / "open") == b"half\n"
    jobfs("wait", job.id, status=code)
    check_events(job)


def test_an_ended_job_stays_as_it_ended(jobfs):
    job = jobfs.create().cancel()
    before = job.record, job.events
    for _ in ("the daemon that ended it", "the next"):
        job.cancel()
        assert "cancelled" in jobfs("finish", job.id, status=1).err
        job.exec("true", status=125).complains("has ended", "--from")
        assert (job.record, job.events) == before
        jobfs("stop")


def test_a_job_that_is_not_there(jobfs):
    for verb, status in [("finish", 1), ("cancel", 1), ("events", 1), ("wait", 125)]:
        jobfs(verb, "absent", status=status).complains("absent")
    jobfs.job("absent").exec("true", status=125).complains("absent")


def test_a_jobs_timeout_ends_its_commands(jobfs):
    job = jobfs.create(timeout="1s")
    assert "the job timed out" in job.exec("sleep 600", status=124).err
    assert check_events(job) == "timeout"


def test_a_job_is_idle_only_while_no_command_runs(jobfs):
    job = jobfs.run("sleep 600 & sleep 1.2; echo kept > a", keep=True, idle_timeout="0.5s")
    jobfs("wait", job.id, status=124)
    assert (check_events(job), sleepers()) == ("idle_timeout", 0)
    assert job.statuses == {"a": "available"}


def test_run_keep_leaves_the_job_for_exec(jobfs):
    job = jobfs.run("echo one > /tmp/a; exit 3", status=3, keep=True, env="A=1")
    assert f"jobfs finish {job.id}" in job.err
    assert job.exec("cat /tmp/a; echo $A").out == "one\n1\n"
    assert check_events(job.finish()) == "finished"


def test_run_detach_outlives_its_client(jobfs):
    script = "mkfifo /tmp/go; cat; echo started; cat /tmp/go; echo a > a; exit 7"
    started = jobfs.run(script, detach=True, input=write("data"), env="A=1", stdin=b"unread")
    assert (started.out, started.err) == (started.id + "\n", "")
    wait_until(lambda: jobfs("logs", started.id).out == "started\n", "it has started")
    started.exec("echo $A > /tmp/go", status=(0, 137))
    assert "failure (exit 7)" in jobfs("wait", started.id, status=7).err
    assert jobfs("wait", "-q", started.id, status=7).err == ""
    assert jobfs("logs", started.id).out == "started\n1\n"
    assert (check_events(started), started.statuses) == ("exited", {"a": "available"})


def test_exec_detach_prints_the_commands_number(jobfs):
    job = jobfs.create()
    job.exec("mkfifo /tmp/go")
    assert job.exec("cat /tmp/go > late; exit 5", detach=True).out == "2\n"
    job.exec("echo word > /tmp/go")
    wait_until(lambda: len(data_of(job.events, "command.finished")) == 3, "it has finished")
    assert read(job.dir / "checkpoints/2/late") == b"word\n"


def test_a_background_process_writes_to_the_logs_and_holds_no_exec_up(jobfs):
    job = jobfs.create()
    assert job.exec("mkfifo /tmp/go; { cat /tmp/go; echo more >&2; } & echo now").out == "now\n"
    assert job.exec("echo later > /tmp/go").out == ""
    wait_until(lambda: jobfs("logs", job.id).err == "more\n", "it has written")
    assert jobfs("logs", job.id).out == "now\nlater\n"
    job.exec("yes & sleep 0.05")
    check_events(job.cancel())


def test_a_reader_that_does_not_read_holds_up_neither_other_commands_nor_a_cancel(jobfs):
    job = jobfs.create()
    stuck = job.start(["yes"])
    wait_until(lambda: (job.dir / "logs/stdout").stat().st_size > 128 * KIB, "its pipes are full")
    job.exec("echo other")
    assert check_events(job.cancel()) == "cancelled"
    stuck.wait(137)


def test_the_logs_have_one_cap_for_all_commands_and_the_output_has_none(jobfs):
    jobfs.configure("limits: {log_bytes: 10}\n")
    job = jobfs.create()
    assert job.exec("echo 123456").err == ""
    second = job.exec("echo abcdef")
    assert second.out == "abcdef\n" and "limits.log_bytes" in second.err
    assert jobfs("logs", job.id).out == "123456\nabc"


def test_exec_reports_a_quota_only_when_it_met_it(jobfs):
    job = jobfs.create(max_bytes="1K")
    for _ in range(2):
        assert "--max-bytes" in job.exec("head -c 2K /dev/zero > a", status=1).err
        assert job.exec("rm a").err == ""


@pytest.mark.parametrize("verb, status", [("run", 125), ("run --detach", 125), ("run --keep", 125),
                                          ("create", 1)])
def test_a_job_that_gets_no_sandbox_keeps_its_record(jobfs, verb, status):
    write("policy.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /absent]}\n"
                         "landlock: {compatibility: hard_requirement}\n")
    command = [] if verb == "create" else ["true"]
    jobfs(*verb.split(), "--policy", "policy.yaml", *command, status=status).complains("/absent")
    jobfs("stop")
    job = jobfs.job("latest")
    assert check_events(job) == "refused" and "/absent" in job.record["error"]
    assert data_of(job.events, "sandbox.cleanup") == []
    assert [data["status"] for data in data_of(job.events, "sandbox.attestation")] == ["failed"]
    jobfs("wait", job.id, status=125).complains("/absent")


def test_the_record_has_the_effective_policy_and_the_usage(jobfs):
    jobfs.configure("limits: {max_files: 50}\n")
    job = jobfs.create(max_bytes="1M", idle_timeout="1h")
    job.exec("head -c 1000 /dev/zero > a; head -c 500 /dev/zero > a")
    assert job.record["usage"]["bytes_written"] == 1500
    record = job.finish().record
    assert record["usage"]["cpu_seconds"] > 0 and record["usage"]["peak_memory_bytes"] > 0

    jobfs.host(f"jobfs show {job.id} --json | python3 -c "
               "'import json, sys; json.dump(json.load(sys.stdin)[\"policy\"], sys.stdout)' > p")
    jobfs("stop")
    jobfs.configure("")
    assert jobfs.run("true", policy="p").record["policy_hash"] == record["policy_hash"]
    assert jobfs.run("true").record["policy_hash"] != record["policy_hash"]


def test_ls_filters(jobfs):
    jobfs.run("true", id="a", label=["team=x", "kind=test"])
    jobfs.run("false", 1, id="b", label="team=x")
    jobfs.create(id="c", label="team=y")

    def listed(*flags):
        assert re.findall(r"^(\w) ", jobfs("ls", *flags).out, re.MULTILINE) == (
            ids := [job["job_id"] for job in jobfs("ls", "--json", *flags).json["jobs"]])
        return "".join(ids)

    assert listed("--label", "team=x") == "ab"
    assert listed("--label", "team=x", "--label", "kind=test") == "a"
    assert listed("--status", "running", "--status", "Success") == "ac"
    assert listed("--status", "failure", "--label", "team=y") == listed("--label", "team=") == ""
    jobfs("ls", "--status", "done", status=2).complains("done", "success")
    jobfs("ls", "a", "--status", "running", status=2).complains("--status")


def test_what_a_finished_command_wrote_survives_a_crash(jobfs):
    job = jobfs.create(space="shared")
    job.exec("echo kept | tee a /spaces/shared/b")
    busy = job.start("echo ready; sleep 600").expect("ready")
    jobfs.crash()
    assert "lost" in busy.wait(125).err
    jobfs("wait", job.id, status=125)
    assert job.ending == ("interrupted", "daemon_lost")
    assert job.statuses == {"a": "available"}
    assert jobfs("logs", job.id).out.startswith("kept\n")
    assert read(job.dir / "checkpoints/1/a") == read(jobfs.mount / "spaces/shared/b") == b"kept\n"


def test_a_command_that_could_not_be_committed_fails_and_the_job_goes_on(jobfs):
    daemon = FaultyDaemon(jobfs, Fault("sync", 40, errno.EIO, lasts=True))
    job = jobfs.create()
    for number in range(40):
        command = job.exec(f"echo {number} > file || :", status=(0, 125))
        if command.status:
            break
    assert command.status == 125 and daemon.triggered and "jobfs: " in command.err
    daemon.clear_fault()
    wait_until(lambda: not jobfs("status", "--json").json["store_error"], "it commits again")
    job.exec("echo last > file")
    assert read(job.dir / f"checkpoints/{number}/file") == b"%d\n" % (number - 1)


def test_a_job_runs_only_so_many_commands_at_once(jobfs):
    job = jobfs.create()
    jobfs.host(f"for _ in {{1..256}}; do jobfs exec --detach {job.id} sleep 600; done")
    job.exec("true", status=125).complains("256 commands")
    assert check_events(job.finish()) == "finished"
    assert (job.record["usage"]["commands"], sleepers()) == (256, 0)


def the_init():
    [init] = [pid for pid in machine.descendants()
              if machine.process_status(pid)["NSpid"].split()[1:][-1:] == ["1"]]
    return init


def test_a_sandbox_whose_init_is_killed(jobfs):
    job = jobfs.create()
    busy = job.start(HOLD_A_FILE).expect("ready")
    os.kill(the_init(), signal.SIGKILL)
    assert "lost" in busy.wait(125).err
    assert check_events(job) == "daemon_lost"
    assert read(job.files / "open") == b"half\n"


@pytest.mark.parametrize("cancelled", [True, False])
def test_commands_that_a_starved_init_has_not_read_hold_up_no_cancel(jobfs, cancelled):
    job = jobfs.create()
    busy = job.start(HOLD_A_FILE).expect("ready")
    init = the_init()
    os.kill(init, signal.SIGSTOP)
    job.exec(["sh", "-c", 'echo "$@" > words', "-", *["x" * 99_999] * 10], detach=True)
    jobfs.host(f"for _ in {{1..250}}; do timeout 0.3 jobfs exec -d {job.id} true || break; done")
    queued = job.start("true")
    if cancelled:
        assert check_events(job.cancel()) == "cancelled"
        busy.wait(137)
        assert job.record["usage"]["incomplete"] == 1
    else:
        os.kill(init, signal.SIGCONT)
        queued.wait()
        job.exec("until [[ -e words && $(wc -c < words) == 1000000 ]]; do sleep 0.01; done")
