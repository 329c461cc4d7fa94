"""Writers that make one call at a time for the test, which so knows what each was promised."""

import contextlib
import errno
import functools
import json
import os
import sys

from .command import Process
from .files import noise, read
from .history import History
from .source import python

DISK_ERRORS = ("ENOSPC", "EIO")


def perform(fds, call, name, *arguments):
    if call == "open":
        fds[name] = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
    elif call == "write":
        offset, size, seed = arguments
        data, done = noise(size, seed), 0
        while done < size:
            done += os.pwrite(fds[name], data[done:], offset + done)
    elif call in ("truncate", "fsync"):
        getattr(os, call)(fds[name], *arguments)
    elif call == "close":
        os.close(fds.pop(name))
    else:
        getattr(os, call)(name, *arguments)


def serve_calls(directory):
    """Exits with 0 whatever failed, as a careless program does: jobfs itself must fail the job."""
    fds = {}
    for line in sys.stdin:
        step = [int(word) if word.isdigit() else word for word in line.split()]
        try:
            if step == ["enter"]:
                os.makedirs(directory, exist_ok=True)
                os.chdir(directory)
            else:
                perform(fds, *step)
            os.write(1, b"ok\n")
        except OSError as error:
            os.write(1, errno.errorcode[error.errno].encode() + b"\n")


@functools.cache
def _command(directory):
    """Thousands are started in a sweep, and the site module is much of Python's start."""
    interpreter, *arguments = python(serve_calls, directory)
    return [interpreter, "-S", *arguments]


class Writer:
    """A process that writes in one directory, given relative to the mount."""

    def __init__(self, process, place):
        self.process, self.place = process, place
        self.history = History()
        self.open = set()
        self.answers = []
        self.syncs = 0
        self.error = None  # an errno's name, or "gone"

    def write(self, steps):
        """Stops at the first failure. Returns whether all went well, the process's end too."""
        self.error = self._ask(["enter"])
        for step in steps:
            self.error = self.error or self._take(step)
        if self.error in DISK_ERRORS:
            for name in sorted(self.open):
                self._take(["close", name])
        self.process.wait(status=(0, 125))
        return not self.error and self.process.status == 0

    def _ask(self, step):
        with contextlib.suppress(BrokenPipeError):
            self.process.send(" ".join(map(str, step)))
        self.answers.append(self.process.popen.stdout.readline())
        answer = self.answers[-1].decode().strip() or "gone"
        return None if answer == "ok" else answer

    def _take(self, step):
        self.history.begin(step)
        error = self._ask(step)
        if not error:
            self.history.end(step)
            self.syncs += step[0] == "fsync"
            self.open ^= {step[1]} if step[0] in ("open", "close") else set()
        return error

    def check(self, mount, jobs):
        self.history.check(mount / self.place)


class HostWriter(Writer):
    def __init__(self, mount, place):
        super().__init__(Process(_command(mount / place)), place)


class JobWriter(Writer):
    """Writes among its artifacts or, with `space`, in a directory of that space."""

    INSIDE, OUTSIDE, OPTIONS = "/artifacts", "artifacts", {}

    def __init__(self, jobfs, job_id, space=None):
        inside = f"/spaces/{space}/{job_id}" if space else self.INSIDE
        place = f"spaces/{space}/{job_id}" if space else f"jobs/{job_id}/{self.OUTSIDE}"
        job = jobfs.start(_command(inside), id=job_id, space=[space] if space else [],
                          **self.OPTIONS)
        super().__init__(job, place)
        self.id, self.space = job_id, space
        self.removal = None  # "asked" or "done"

    def remove(self):
        self.removal = "asked"
        if self.process.jobfs("rm", self.id, status=(0, 1)).status == 0:
            self.removal = "done"
        return self.removal == "done"

    def check(self, mount, jobs):
        record = jobs.get(self.id)
        if record:
            assert self.removal != "done", f"{self.id} is back after its removal"
            self._check_ending(record, mount)
        elif not self.removal:
            assert self.process.status != 0 and not self.syncs, f"{self.id} is lost"
        if self.process.status == 0:
            self.history.make_durable()
        if self.space:
            self.history.check(mount / self.place)
        elif record:
            self._check_files(record, mount)

    def _check_ending(self, record, mount):
        ending = record["status"], record["end_reason"]
        if self.process.status == 0 or ending == ("success", "exited"):
            assert ending == ("success", "exited"), f"{self.id} is lost"
            assert read(mount / "jobs" / self.id / "logs/stdout") == b"".join(self.answers)
            self.history.make_durable()
        else:
            assert ending in [("interrupted", "daemon_lost"), ("failure", "store_error")], record

    def _check_files(self, record, mount):
        listed = json.loads(read(mount / "jobs" / self.id / "artifacts.json"))["artifacts"]
        self.history.check(mount / self.place, {it["path"]: it for it in listed})
        if record["status"] == "success":
            assert {it["status"] for it in listed} <= {"available"}


class RootWriter(JobWriter):
    """Writes in a directory of its writable root, and so through overlayfs."""

    INSIDE, OUTSIDE, OPTIONS = "/work", "root/work", {"writable_root": True}

    def _check_files(self, record, mount):
        self.history.check(mount / self.place)


def check_store(jobfs, writers):
    """The first command after a crash must just work, and find all that was promised."""
    jobs = {job["job_id"]: job for job in jobfs("ls", "--json").json["jobs"]}
    mount = jobfs.mount
    for writer in writers:
        writer.check(mount, jobs)
    jobfs("verify")
