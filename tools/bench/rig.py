"""What a row measures with: a scratch directory, new stores, and a stopwatch."""

import contextlib
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
COMMAND_SECONDS = 900  # only a hung mount takes this long
# What a sandbox leaves to do after its command, either side does then and not in the other's time.
PAUSE_SECONDS = 0.03

Word = str | Path


def run(*argv: Word, stderr: int | None = None) -> str:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr,
                          text=True, timeout=COMMAND_SECONDS, check=True).stdout


def seconds(*argv: Word) -> float:
    """From before the fork until the command is reaped."""
    # With a timeout Python would poll for the end, in steps as long as the shortest rows.
    signal.alarm(COMMAND_SECONDS)
    started = time.perf_counter()
    subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    elapsed = time.perf_counter() - started
    signal.alarm(0)
    return elapsed


def milliseconds_after_pause(*argv: Word) -> float:
    time.sleep(PAUSE_SECONDS)
    return 1000 * seconds(*argv)


def median_printed(*argv: Word) -> float:
    return statistics.median(map(float, run(*argv).split()))


def kib_in(path: str, names: list[str]) -> int:
    found = re.findall(rf"^(?:{'|'.join(names)}):\s*(\d+) kB", Path(path).read_text(), re.MULTILINE)
    return sum(map(int, found))


def bytes_below(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


@dataclass(frozen=True)
class Store:
    program: Path
    path: Path

    def command(self, name: str, *arguments: Word) -> list[Word]:
        return [self.program, name, "--store", self.path, *arguments]

    def job(self, *arguments: Word) -> list[Word]:
        return self.command("run", "-q", *arguments)

    def mount(self) -> Path:
        return Path(run(*self.command("mount")).removesuffix("\n"))

    def daemon_pid(self) -> int:
        return int(json.loads(run(*self.command("status", "--json")))["pid"])

    def daemon_peak_bytes(self) -> int:
        return kib_in(f"/proc/{self.daemon_pid()}/status", ["VmHWM"]) * 1024

    def bytes_at_rest(self) -> int:
        run(*self.command("stop"))
        return bytes_below(self.path)


@dataclass(frozen=True)
class Rig:
    build: Path
    scratch: Path
    divisor: int  # of every size, for a quick look
    targets_only: bool  # without the peers that no target names

    def size(self, mib: int) -> int:
        return mib * MIB // self.divisor

    @contextlib.contextmanager
    def store(self, settings: str = "") -> Iterator[Store]:
        """An empty store whose daemon is already running."""
        store = Store(self.build / "jobfs", Path(tempfile.mkdtemp(dir=self.scratch)))
        if settings:
            (store.path / "config.yaml").write_text(settings)
        try:
            run(*store.job("--", "true"))
            yield store
        finally:
            run(*store.command("stop"))
            shutil.rmtree(store.path, ignore_errors=True)

    @contextlib.contextmanager
    def random_file(self, mib: int) -> Iterator[Path]:
        """In the page cache and on the disk, so that neither side pays for making it."""
        path = self.scratch / "random"
        with open(path, "wb") as file:
            for _ in range(self.size(mib) // MIB):
                file.write(os.urandom(MIB))
            os.fsync(file.fileno())
        yield path
        path.unlink()

    def settle(self) -> None:
        """Waits for the disk to finish what the other side left, such as freeing blocks."""
        run("sync", "--file-system", self.scratch)
