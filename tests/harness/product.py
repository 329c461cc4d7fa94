"""The programs under test, driven as a user drives them."""

import json
import os
import re
import signal
import tempfile
from pathlib import Path

from . import machine
from .command import SANITIZER_REPORT, Process, host, to_argv, wait_until
from .files import write

STAGE = Path(os.environ["JOBFS_TEST_STAGE"])
PROGRAMS = STAGE / "build"
SANITIZED = bool(re.search(b"__[at]san_init", (PROGRAMS / "jobfsd").read_bytes()))


def take_failed_assertion():
    """The first assertion that failed in any program since the last call, or "". See
    tests/faults/assertion_log.c."""
    with open(PROGRAMS / "failed-assertion", "r+b", buffering=0) as log:
        text = log.read().rstrip(b"\0")
        os.pwrite(log.fileno(), bytes(len(text)), 0)
    return text.decode(errors="replace")


def _flags(options):
    """max_bytes="1M" is --max-bytes 1M; a list repeats the flag, and True is the flag alone."""
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            yield "--" + name.replace("_", "-")
            if value is not True:
                yield value


class Job:
    """What the store says about a job, and the commands that act on it."""

    def __init__(self, jobfs, job_id):
        self.jobfs = jobfs
        self.id = job_id

    def start(self, command, popen=None, **options):
        """Starts a `jobfs exec`."""
        argv = ["jobfs", "exec", self.id, *_flags(options), "--", *to_argv(command)]
        process = Process(argv, env=self.jobfs.env, user=self.jobfs.user, **popen or {})
        self.jobfs.execs.append(process)
        return process

    def exec(self, command, status=0, stdin=None, **options):
        __tracebackhide__ = True
        return self.start(command, **options).wait(status, stdin)

    def finish(self):
        self.jobfs("finish", self.id)
        return self

    def cancel(self):
        self.jobfs("cancel", self.id)
        return self

    @property
    def events(self):
        return [json.loads(line) for line in self.jobfs("events", self.id).out.splitlines()]

    @property
    def dir(self):
        return self.jobfs.mount / "jobs" / self.id

    @property
    def files(self):
        return self.dir / "artifacts"

    @property
    def record(self):
        return self.jobfs("show", self.id, "--json").json

    @property
    def ending(self):
        record = self.record
        return record["status"], record["end_reason"]

    @property
    def artifacts(self):
        listed = self.jobfs("ls", self.id, "--json").json["artifacts"]
        return {artifact["path"]: artifact for artifact in listed}

    @property
    def statuses(self):
        return {path: artifact["status"] for path, artifact in self.artifacts.items()}


class Run(Job, Process):
    """A `jobfs run`, and its job."""

    def __init__(self, jobfs, job_id, argv, **popen):
        Job.__init__(self, jobfs, job_id)
        Process.__init__(self, argv, env=jobfs.env, user=jobfs.user, **popen)


class Jobfs:
    """One user's view of one store. Call it with a command line: jobfs("ls", "--json")."""

    def __init__(self, tmp, store, user=None, instances=None):
        self.tmp, self.store, self.user = tmp, store, user
        self.instances = [] if instances is None else instances
        self.instances.append(self)
        self.started, self.created, self.execs = [], [], []
        self.env = self._environment()

    def _environment(self):
        home = tempfile.mkdtemp(prefix="home-", dir=self.tmp)
        if self.user:
            host(["chown", f"{self.user}:", home])
        reports = f"log_path={self.tmp}/reports/report"
        return {
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}", "LANG": "C.UTF-8",
            "HOME": home, "XDG_RUNTIME_DIR": home, "JOBFS_STORE": str(self.store),
            "ASAN_OPTIONS": f"{reports}:detect_leaks=1",
            "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
            # The ranks of fs/base/lock.h already check the order of locks.
            "TSAN_OPTIONS": f"{reports}:detect_deadlocks=0:atexit_sleep_ms=0",
        }

    def other(self, store=None, user=None):
        """Another store or another user, cleaned up with this one."""
        return Jobfs(self.tmp, store or self.store, user, self.instances)

    def __call__(self, *arguments, **options):
        __tracebackhide__ = True
        return self.host(["jobfs", *arguments], **options)

    def host(self, command, **options):
        """Runs a command outside any sandbox, with jobfs on its PATH and this store chosen."""
        __tracebackhide__ = True
        return host(command, env=self.env, user=self.user, **options)

    def _new_id(self):
        return f"job{sum(len(each.started) + len(each.created) for each in self.instances) + 1}"

    def job(self, job_id):
        return Job(self, job_id)

    def create(self, **options):
        __tracebackhide__ = True
        options.setdefault("id", self._new_id())
        self.created.append(self.job(options["id"]))
        assert self("create", *_flags(options)).out == options["id"] + "\n"
        return self.created[-1]

    def start(self, command, quiet=False, popen=None, **options):
        """Starts a job. Its id is made up here, so that it is known before the job ends."""
        options.setdefault("id", self._new_id())
        argv = ["jobfs", "run", *["-q"] * quiet, *_flags(options), "--", *to_argv(command)]
        self.started.append(Run(self, options["id"], argv, **popen or {}))
        return self.started[-1]

    def run(self, command, status=0, stdin=None, **options):
        __tracebackhide__ = True
        return self.start(command, **options).wait(status, stdin)

    def refuses(self, *words, status=125, **options):
        """Asserts that a job with these options never runs, and that one line has the words."""
        return self.run("echo the command ran", status, **options).complains(*words)

    def configure(self, text):
        write(self.store / "config.yaml", text)

    def sql(self, query):
        return self.host(["sqlite3", self.store / "jobs.db", query]).out.splitlines()

    @property
    def mount(self):
        return Path(self("mount").out.removesuffix("\n"))

    @property
    def pid(self):
        return self("status", "--json").json["pid"]

    @property
    def job_ids(self):
        return [job["job_id"] for job in self("ls", "--json").json["jobs"]]

    def stored_bytes(self):
        """Stops the daemon, so that no journal is counted."""
        self("stop")
        return sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())

    def crash(self):
        pid = self.pid
        assert pid in machine.descendants()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in machine.descendants(), "the daemon is dead")

    def shut_down(self):
        for client in self.started + self.execs:
            client.popen.kill()
        if "jobfsd" in machine.descendants().values():
            self("stop", "--force", status=None)  # whether it worked shows in what is left

    def sanitizer_reports(self):
        """The launcher has no environment to name a log_path, so it reports in the daemon's log."""
        log = self.store / "daemon.log"
        text = log.read_text(errors="replace") if os.access(log, os.R_OK) else ""
        return [text] if SANITIZER_REPORT.search(text) else []
