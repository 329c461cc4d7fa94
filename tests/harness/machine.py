"""The processes and mounts that a test has made, so that none outlives it."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNET = 0x40000000
CRASHES = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}


def adopt_orphans():
    """Keeps a daemon among our descendants after it has left the client that started it."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "prctl")


def process_status(pid):
    # Unlike stat and cmdline, status can be read while the process hangs on a mount.
    text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    return dict(re.findall(r"^(\w+):[ \t]*(.*)$", text, re.MULTILINE))


def descendants(ancestor=None):
    """The name of each process that still runs below this one, by pid."""
    everyone = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            everyone[int(pid)] = process_status(pid)
    pids = [ancestor or os.getpid()]
    for parent in pids:
        pids += [pid for pid, status in everyone.items() if int(status["PPid"]) == parent]
    return {pid: everyone[pid]["Name"] for pid in pids[1:] if _runs(everyone[pid])}


def _runs(status):
    return status["State"][0] not in "ZX" or int(status["Threads"]) > 1


def kill_descendants():
    for pid in descendants():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def reap():
    """Collects the children that have ended, and describes those that crashed."""
    crashes = []
    with contextlib.suppress(ChildProcessError):
        while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if child.si_code != os.CLD_EXITED and child.si_status in CRASHES:
                name = process_status(child.si_pid)["Name"]
                crashes.append(f"{name} died of {signal.Signals(child.si_status).name}")
            os.waitpid(child.si_pid, 0)
    return crashes


def mounts():
    """Each mount as (point, type, options), in the order they were made."""
    def unescape(text):
        return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)

    rows = map(str.split, Path("/proc/self/mounts").read_text(errors="replace").splitlines())
    return [(Path(unescape(row[1])), row[2], row[3].split(",")) for row in rows]


def mount_points():
    return [point for point, _, _ in mounts()]


def unmount(point):
    tool = ["umount", "--lazy", "--no-canonicalize"] if os.getuid() == 0 else ["fusermount3", "-uz"]
    subprocess.run([*tool, point], timeout=20, check=False)


@contextlib.contextmanager
def loopback_only():
    """Moves this thread, and so all that it starts, into a new network namespace. For root."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        try:
            subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            libc.setns(home.fileno(), CLONE_NEWNET)


@contextlib.contextmanager
def watchdog(seconds):
    """Fails the block if it takes too long.

    No signal frees a call that waits for a hung mount, but the daemon's death does.
    """
    def fail(*_):
        raise TimeoutError(f"no end after {seconds} s, so every process was killed")

    def expire():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        kill_descendants()

    signal.signal(signal.SIGALRM, fail)
    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
