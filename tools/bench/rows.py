"""The figures. To add one, write a generator under @row.

It sets up, then yields one Sample a round. Where there is a peer, each round runs both sides in
turn, so that a change in the machine's load hits both alike.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rig import MIB, Rig, run, seconds


class Sample(NamedTuple):
    ours: float
    theirs: float | None = None


Measure = Callable[[Rig, int], Iterator[Sample]]


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    unit: str
    peer: str | None
    target: float  # the most allowed: a ratio to the peer if there is one, else in `unit`
    rounds: int
    measure: Measure


ROWS: dict[str, Row] = {}


def row(work: str, unit: str, *, target: float, rounds: int,
        peer: str | None = None) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        ROWS[measure.__name__] = Row(measure.__name__, work, unit, peer, target, rounds, measure)
        return measure
    return register


BUBBLEWRAP = """
    bwrap --unshare-all --die-with-parent --new-session --clearenv --ro-bind /usr /usr
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
    --proc /proc --dev /dev --tmpfs /tmp
""".split()
COPY_AND_SYNC = ["dd", "bs=1M", "conv=fsync", "status=none"]


@row("run `true` on a warm daemon", "ms", peer="bubblewrap", target=2, rounds=200)
def start(rig: Rig, rounds: int) -> Iterator[Sample]:
    run(*BUBBLEWRAP, "true")
    with rig.store() as store:
        for _ in range(rounds):
            ours = seconds(*store.job("--", "true"))
            yield Sample(1000 * ours, 1000 * seconds(*BUBBLEWRAP, "true"))


@row("write and sync 512 MiB of random bytes", "s", peer="plain disk", target=2, rounds=5)
def write(rig: Rig, rounds: int) -> Iterator[Sample]:
    copy = rig.scratch / "copy"
    with rig.random_file(512) as source:
        for _ in range(rounds):
            with rig.store() as store:  # a new one, or it would have these bytes already
                rig.settle()
                ours = seconds(*store.job("--input", f"{source}:source", "--", *COPY_AND_SYNC,
                                          "if=/inputs/source", "of=copy"))
            rig.settle()
            theirs = seconds(*COPY_AND_SYNC, f"if={source}", f"of={copy}")
            copy.unlink()
            yield Sample(ours, theirs)


@row("daemon's peak memory for a 4 GiB file", "MiB", target=256, rounds=1)
def memory(rig: Rig, rounds: int) -> Iterator[Sample]:
    script = f"head -c {rig.size(4096)} /dev/urandom > large"
    for _ in range(rounds):
        with rig.store() as store:
            run(*store.job("--", "sh", "-c", script))
            yield Sample(store.daemon_peak_bytes() / MIB)


@row("store after ten jobs write the same 32 MiB", "MiB", target=40, rounds=3)
def sharing(rig: Rig, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with rig.random_file(32) as source, rig.store() as store:
            for _ in range(10):
                run(*store.job("--input", f"{source}:source", "--", "cp", "/inputs/source", "."))
            yield Sample(store.bytes_at_rest() / MIB)
