"""A daemon on the simulated disk of tests/faults, and the choice of how many faults to try."""

import dataclasses
import os
import signal

from .command import host
from .product import PROGRAMS


def is_long_run(config):
    """tests/run -o faults=all"""
    return "faults=all" in (config.getoption("override_ini") or [])


@dataclasses.dataclass
class Fault:
    """As tests/faults/plan.h describes it."""
    call: str
    at: int
    errno: int = 0
    lasts: bool = False
    seed: int = 0
    ignore: str = None


class FaultyDaemon:
    def __init__(self, jobfs, fault):
        self.mark = jobfs.store.with_name("triggered")
        self.mark.unlink(missing_ok=True)
        plan = {f"FAULT_{key.upper()}": str(int(value) if isinstance(value, bool) else value)
                for key, value in vars(fault).items() if value is not None}
        env = {
            **jobfs.env, **plan, "FAULT_MARK": str(self.mark),
            "LD_PRELOAD": str(PROGRAMS / "libfaults.so"),
            # ASan wants to be loaded first, but needn't be: the library replaces no allocator.
            "ASAN_OPTIONS": jobfs.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
        self.start = host(["jobfs", "status", "--json"], status=(0, 1), env=env)
        self.status = self.start.json if self.start.status == 0 else None
        assert self.status or self.triggered, self.start.err

    @property
    def triggered(self):
        return self.mark.exists()

    def clear_fault(self):
        self.mark.unlink()

    def cut_power(self):
        """Unless the daemon has ended. Its pid is safe to use, since we adopted it."""
        if self.status:
            os.kill(self.status["pid"], signal.SIGPWR)
            _, ending = os.waitpid(self.status["pid"], 0)
            assert os.waitstatus_to_exitcode(ending) in (0, -signal.SIGKILL)
