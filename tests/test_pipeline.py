"""`jobfs run` behaves like any other command in a pipeline."""

import os
import pty
import select
import signal

import pytest

from harness import MIB, noise, read, sha256, wait_until, write


def test_stdout_and_stderr_stay_apart_and_logs_replays_them(jobfs):
    job = jobfs.run(r"printf 'out\0\377'; printf err >&2", quiet=True)
    for output in (job, jobfs("logs", job.id)):
        assert (output.stdout, output.stderr) == (b"out\0\377", b"err")


def test_the_summary_goes_to_stderr_with_the_artifacts_path(jobfs):
    job = jobfs.run("echo out; touch a")
    assert job.out == "out\n"
    assert str(job.files) in job.err


def test_much_input_and_output_pass_at_once(jobfs):
    content = noise(8 * MIB)
    job = jobfs.run(["tee", "/dev/stderr"], stdin=content, quiet=True)
    assert sha256(job.stdout) == sha256(job.stderr) == sha256(content)
    assert sha256(jobfs("logs", job.id).stdout) == sha256(content)


def test_lines_pass_as_they_come(jobfs):
    job = jobfs.start(["cat"])
    for line in ("one", "two"):
        job.send(line).expect(line)
    assert job.wait().out == ""


def test_the_job_ends_with_its_command_though_stdin_stays_open(jobfs):
    job = jobfs.start(["true"])
    assert job.popen.wait() == 0


@pytest.mark.parametrize("script, expected", [
    ("seq 3 | jobfs run -q -- tac | jobfs run -q -- tr -d '\\n'", "321"),
    ("yes | jobfs run -q -- head -1", "y\n"),
    ("jobfs run -q -- yes | head -1", "y\n"),
    ("jobfs run -q -- cat < /dev/null; echo $?", "0\n"),
    ("jobfs run -q -- cat <&-; echo $?", "0\n"),
    ("jobfs run -q -- true >&- 2>&-; echo $?", "0\n"),
    ("seq 2 > in; echo 0 > out; jobfs run -q -- cat < in >> out; cat out", "0\n1\n2\n"),
])
def test_in_a_shell(jobfs, script, expected):
    shell = jobfs.host(["bash", "-c", script])
    assert (shell.out, shell.err) == (expected, "")


def test_a_reader_that_leaves_gives_the_command_sigpipe(jobfs):
    shell = jobfs.host(["bash", "-c", "jobfs run -q -- yes | head -1; echo ${PIPESTATUS[0]}"])
    assert shell.out.split() == ["y", str(128 + signal.SIGPIPE)]


def test_output_that_cannot_be_written_is_a_failure(jobfs):
    job = jobfs.run("echo x > a")
    for command in ("run -q -- echo x", f"cat {job.id} a", "ls --json"):
        assert "No space left" in jobfs.host(f"! jobfs {command} > /dev/full").err


def test_stdin_may_be_a_file_of_the_mount(jobfs):
    first = jobfs.run("seq 100000 > numbers")
    assert jobfs.host(f"jobfs run -- wc -l < {first.files}/numbers").out == "100000\n"


def test_arguments_arrive_as_they_are(jobfs):
    arguments = [b"", b"two words", b"--id", b"$HOME\n*", b"\xff", b"x" * 100_000]
    job = jobfs.run([b"printf", rb"%s\0", *arguments])
    assert job.stdout.split(b"\0")[:-1] == arguments


@pytest.mark.parametrize("code", [1, 2, 124, 125, 255])
def test_the_exit_status_is_the_commands(jobfs, code):
    job = jobfs.run(f"exit {code}", status=code)
    assert (job.ending, job.record["exit_code"]) == (("failure", "exited"), code)


def test_a_command_that_cannot_start_fails_as_in_a_shell(jobfs):
    jobfs.run(["no-such-program"], status=127, quiet=True).complains("no-such-program")
    jobfs.run(["/inputs/data"], status=126, quiet=True, input=write("data")).complains("data")


def test_the_command_is_found_on_the_path_that_it_is_given(jobfs):
    write("bin/greet", "#!/bin/sh\necho hello\n", mode=0o755)
    assert jobfs.run(["greet"], input="bin", env="PATH=/inputs/bin").out == "hello\n"


def test_the_command_inherits_no_signal_state_from_the_daemon(jobfs):
    jobfs.host("trap '' INT QUIT HUP USR1; umask 077; jobfs status")
    job = jobfs.run(["grep", "-E", "^(Sig(Ign|Blk)|Umask)", "/proc/self/status"])
    assert job.out.split()[1::2] == ["0022", "0" * 16, "0" * 16]


def test_ctrl_c_on_a_terminal_reaches_the_whole_command(jobfs):
    keyboard, terminal = os.openpty()
    job = jobfs.start("echo x > a; { echo ready; exec sleep 600; } | cat", popen={
        "stdin": terminal, "preexec_fn": lambda: os.close(os.open(os.ttyname(0), os.O_RDWR))})
    job.expect("ready")
    os.write(keyboard, b"\x03")
    job.wait(status=(130, -signal.SIGINT))
    os.close(keyboard)
    os.close(terminal)
    assert job.record["exit_code"] == 130 and read(job.files / "a") == b"x\n"


def test_ctrl_c_on_a_terminal_ends_a_shells_loop(jobfs):
    pid, terminal = pty.fork()
    if pid == 0:
        loop = "for n in 1 2; do jobfs run -q --id job$n -- sh -c 'echo ready; read x'; done"
        os.execvpe("bash", ["bash", "-c", loop], jobfs.env)
    with open(terminal, "r+b", buffering=0) as keyboard:
        assert b"ready" in keyboard.readline()
        keyboard.write(b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    assert jobfs.job_ids == ["job1"]


def test_output_that_stop_cuts_short_is_never_a_success(jobfs):
    def fill_every_pipe():
        os.set_blocking(1, False)
        total = 0
        while select.select([], [1], [], 1)[1]:
            total += os.write(1, bytes(4096))
        write("total", str(total))

    job = jobfs.start(fill_every_pipe, quiet=True)
    wait_until(lambda: jobfs.job_ids and job.record["status"] == "success", "the job has finished")
    jobfs("stop")
    assert "jobfs logs" in job.wait(125).err
    assert len(job.stdout) < len(jobfs("logs", job.id).stdout) == int(read(job.files / "total"))


def test_one_signal_ends_a_run_whose_output_nobody_reads(jobfs):
    job = jobfs.start(["yes"], quiet=True)
    wait_until(lambda: jobfs.job_ids and (job.dir / "logs/stdout").stat().st_size > 128 * 1024,
               "its pipes are full")
    job.signal(signal.SIGTERM)
    assert job.popen.wait() == 143
