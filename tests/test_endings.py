"""However a job ends, its files are kept, and those that were cut off say so."""

import os
import signal

import pytest

from harness import MIB, machine, noise, python, read, sha256, wait_until, write


def leave_one_open(ending=None):
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    write("closed.csv", "whole")
    os.write(os.open("open.csv", os.O_CREAT | os.O_WRONLY, 0o644), noise(MIB + 5))
    print("ready")
    if ending:
        ending()
    while True:
        signal.pause()


def assert_kept(job, open_status):
    """Both while the daemon that saw the ending runs, and from the store alone."""
    for _ in range(2):
        assert job.statuses == {"closed.csv": "available", "open.csv": open_status}
        assert read(job.files / "closed.csv") == b"whole"
        assert (sha256(read(job.files / "open.csv")) == job.artifacts["open.csv"]["sha256"]
                == sha256(noise(MIB + 5)))
        job.jobfs("stop")


def succeed():
    os._exit(0)


def fail():
    os._exit(3)


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def kill_itself():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("ending, code, status", [
    (succeed, 0, "success"), (fail, 3, "failure"), (crash, 139, "failure"),
    (kill_itself, 137, "failure"),
])
def test_a_command_that_ends_by_itself_just_closes_its_files(jobfs, ending, code, status):
    job = jobfs.run(python(leave_one_open, ending), status=code)
    assert (job.ending, job.record["exit_code"]) == ((status, "exited"), code)
    assert_kept(job, "available")


def test_a_timeout(jobfs):
    job = jobfs.run(leave_one_open, status=124, timeout="3s")
    assert job.ending == ("failure", "timeout")
    assert "incomplete" in job.err
    assert_kept(job, "incomplete")


def test_a_timeout_ends_a_command_that_ignores_signals_and_has_left_its_session(jobfs):
    job = jobfs.run("trap '' TERM INT HUP; setsid sleep 600 & sleep 600", 124, timeout="0.3s")
    assert job.ending == ("failure", "timeout")
    assert "sleep" not in machine.descendants().values()


def test_a_timeout_ends_a_job_whose_output_nobody_reads(jobfs):
    job = jobfs.start("echo ready; yes", timeout="1s").expect("ready")
    wait_until(lambda: "yes" not in machine.descendants().values()
               and job.record["status"] != "running", "the job has ended")
    assert job.wait(status=124).ending == ("failure", "timeout")


def test_a_killed_client(jobfs):
    job = jobfs.start(leave_one_open).expect("ready")
    job.signal(signal.SIGKILL).wait(status=-signal.SIGKILL)
    wait_until(lambda: job.record["status"] != "running", "the job has ended")
    assert job.ending == ("interrupted", "cancelled")
    assert_kept(job, "incomplete")


def test_stop(jobfs):
    job = jobfs.start(leave_one_open).expect("ready")
    jobfs("stop")
    job.wait(status=137)
    assert job.ending == ("interrupted", "stopped")
    assert_kept(job, "incomplete")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_to_the_client_that_the_command_dies_of(jobfs, number):
    job = jobfs.start(leave_one_open).expect("ready")
    job.signal(number).wait(status=(128 + number, -number))
    assert (job.ending, job.record["exit_code"]) == (("failure", "exited"), 128 + number)
    assert_kept(job, "incomplete")


def test_a_command_that_handles_ctrl_c_finishes_its_files(jobfs):
    def finish_on_interrupt():
        with open("report", "w") as file:
            try:
                print("ready")
                while True:
                    os.read(0, 1)
            except KeyboardInterrupt:
                file.write("wound up")

    job = jobfs.start(finish_on_interrupt).expect("ready")
    job.signal(signal.SIGINT).popen.wait()
    assert job.wait().statuses == {"report": "available"}
    assert read(job.files / "report") == b"wound up"


def test_processes_left_in_the_background_are_cut_off(jobfs):
    def leave_a_child():
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.setsid()
            leave_one_open(lambda: os.write(writer, b"!"))
        os.read(reader, 1)

    job = jobfs.run(leave_a_child)
    assert "python3" not in machine.descendants().values()
    assert job.ending == ("success", "exited")
    assert_kept(job, "incomplete")


def test_files_closed_just_before_the_end_are_not_taken_for_cut_off(jobfs):
    """The kernel tells the daemon of a close only after close() has returned."""
    for _ in range(10):
        job = jobfs.run("sleep 600 & for n in {1..30}; do echo $n > $n; done")
        assert list(job.statuses.values()) == 30 * ["available"]


def test_a_file_that_is_only_being_read_is_not_cut_off(jobfs):
    job = jobfs.run("echo x > a; exec 3< a; sleep 600 &")
    assert job.statuses == {"a": "available"}


def test_a_file_closed_after_a_signal_that_was_handled_is_whole(jobfs):
    job = jobfs.start("exec 3> a; trap 'echo whole >&3; exec 3>&-; echo closed' TERM; echo ready; "
                      "while :; do sleep 0.05 || true; done").expect("ready")
    job.signal(signal.SIGTERM).expect("closed")
    jobfs("stop")
    assert job.wait(137).statuses == {"a": "available"}
