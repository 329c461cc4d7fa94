"""Running a command and checking how it ended. conftest.py's watchdog bounds every wait."""

import json
import os
import pwd
import re
import subprocess
import time

from .source import python

WAIT_SECONDS = 20  # seconds for something that is due at once, on a machine that may be very busy
SANITIZER_REPORT = re.compile(r"Sanitizer|: runtime error: |Assertion .*failed")


def wait_until(condition, what):
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def to_argv(command):
    if isinstance(command, str):
        return ["bash", "-euo", "pipefail", "-c", command]
    if callable(command):
        return python(command)
    return [word if isinstance(word, bytes) else str(word) for word in command]


def _credentials(user):
    if user is None:
        return {}
    entry = pwd.getpwnam(user)
    groups = os.getgrouplist(user, entry.pw_gid)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": groups}


class Process:
    """A started command. After wait() it has status, stdout and stderr."""

    def __init__(self, command, user=None, **popen):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.popen = subprocess.Popen(to_argv(command), bufsize=0, start_new_session=True,
                                      **_credentials(user), **{**pipes, **popen})
        self.status = self.stdout = self.stderr = None

    def expect(self, line):
        """Waits for the next line of stdout, which must be this one."""
        found = self.popen.stdout.readline()
        if not found:
            self.wait(status=None)
        assert found == line.encode() + b"\n", self.stderr and self.err
        return self

    def send(self, line=""):
        self.popen.stdin.write(line.encode() + b"\n")
        return self

    def signal(self, number):
        self.popen.send_signal(number)
        return self

    def wait(self, status=0, stdin=None):
        """`status` is the one expected, a tuple of them, or None for any."""
        __tracebackhide__ = True
        self.stdout, self.stderr = (stream or b"" for stream in self.popen.communicate(stdin))
        self.status = self.popen.returncode
        if SANITIZER_REPORT.search(self.err):
            raise AssertionError(self.err)
        expected = status if isinstance(status, tuple) else (status,)
        if status is not None and self.status not in expected:
            raise AssertionError(f"exit status {self.status}, not {status}\n"
                                 f"stdout: {self.out[-2000:]}\nstderr: {self.err[-4000:]}")
        return self

    @property
    def out(self):
        return self.stdout.decode(errors="backslashreplace")

    @property
    def err(self):
        return self.stderr.decode(errors="backslashreplace")

    @property
    def json(self):
        return json.loads(self.stdout.decode())

    def complains(self, *words):
        """Asserts that all it printed is one line on stderr, with each of the words."""
        assert self.out == ""
        assert self.err.endswith("\n") and self.err.count("\n") == 1, self.err
        for word in words:
            assert str(word) in self.err
        return self


def host(command, status=0, stdin=None, **options):
    """Runs a command outside any sandbox."""
    __tracebackhide__ = True
    return Process(command, **options).wait(status, stdin)
