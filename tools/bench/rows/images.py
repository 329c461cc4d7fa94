"""Images and writable roots, beside podman."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import mirror
from podman import Podman, podman
from rig import (MIB, Rig, Store, Word, kib_in, median_printed, milliseconds_after_pause, run,
                 seconds)
from row import Sample, row
from sandboxes import held_kib
from workloads import MAKE_FILES

# From `tools/setup debian bench`.
CACHE = Path(__file__).resolve().parents[3] / ".cache"
BASE = CACHE / "debian-base/root.tar"
WITH_GCC = CACHE / "debian-gcc/root.tar"
DEBS = CACHE / "debian-base/debs"


def importing(store: Store, tar: Path, name: str) -> list[Word]:
    return [store.program, "image", "import", "-q", "--store", store.path, tar, name]


@contextlib.contextmanager
def both_with(rig: Rig, tar: Path, settings: str = "") -> Iterator[tuple[Store, Podman]]:
    """Each has the root as the image `debian`."""
    with rig.store(settings) as store, podman(rig) as peer:
        run(*importing(store, tar, "debian"))
        run(*peer.importing(tar, "debian"))
        rig.settle()
        yield store, peer


@contextlib.contextmanager
def unpacked(rig: Rig, tar: Path) -> Iterator[list[Word]]:
    """Gives the start of a command that runs in that root on the plain disk."""
    root = rig.scratch / "plain-root"
    root.mkdir()
    run("tar", "--extract", "--file", tar, "--directory", root, "--exclude", "./dev/*")
    rig.settle()
    yield ["bwrap", "--unshare-pid", "--die-with-parent", "--bind", root, "/", "--proc", "/proc",
           "--dev", "/dev", "--tmpfs", "/tmp", "--clearenv",
           "--setenv", "PATH", "/usr/sbin:/usr/bin"]
    shutil.rmtree(root)


def starts(store: Store, peer: Podman, rounds: int) -> Iterator[Sample]:
    others = {"podman": peer.container("--rm", "debian", "true")} if peer.can_run("debian") else {}
    for _ in range(rounds):
        yield Sample(milliseconds_after_pause(*store.job("--image", "debian", "--", "true")),
                     milliseconds_after_pause(*store.job("--", "true")),
                     {name: milliseconds_after_pause(*argv) for name, argv in others.items()})


@row("run `true` on an image of one layer", "ms", peer="with no image", target=1.5, rounds=100)
def image_start(rig: Rig, rounds: int) -> Iterator[Sample]:
    with both_with(rig, BASE) as (store, peer):
        yield from starts(store, peer, rounds)


@row("the same after 100 commits", "ms", peer="with no image", target=1.5, rounds=100)
def image_start_deep(rig: Rig, rounds: int) -> Iterator[Sample]:
    with both_with(rig, BASE) as (store, peer):
        for number in range(100 // rig.divisor):
            run(*store.job("--image", "debian", "--", "sh", "-c",
                           f"echo {number} | tee /etc/count > /usr/bin/tool{number}"))
            run(*store.command("commit", "-q", "latest", "debian"))
        rig.settle()
        yield from starts(store, peer, rounds)


def commits(rig: Rig, rounds: int, files: int, mib: int) -> Iterator[Sample]:
    """Of a new directory in /opt, with that many small files and one of that size."""
    change = rig.scratch / "change"
    with both_with(rig, BASE) as (store, peer):
        for number in range(rounds):
            change.mkdir()
            run("env", "-C", change, "python3", "-c", MAKE_FILES, str(files))
            (change / "random").write_bytes(os.urandom(rig.size(mib)))
            run(*store.job("--image", "debian", "--input", change, "--",
                           "cp", "-r", "/inputs/change", "/opt"))
            run(*peer.command("create", "--pull", "never", "--name", "changed", "debian", "true"))
            run(*peer.command("cp", change, "changed:/opt"))
            shutil.rmtree(change)
            rig.settle()
            name = f"new{number}"
            yield Sample(1000 * seconds(*store.command("commit", "-q", "latest", name)),
                         1000 * seconds(*peer.command("commit", "--quiet", "changed", name)))
            peer.remove_containers()


@row("commit one new file of 1 MiB", "ms", peer="podman", target=0.05, rounds=20)
def commit_small(rig: Rig, rounds: int) -> Iterator[Sample]:
    return commits(rig, rounds, 0, 1)


@row("commit 10,000 new files and 200 MiB", "ms", peer="podman", target=0.05, rounds=5)
def commit_large(rig: Rig, rounds: int) -> Iterator[Sample]:
    return commits(rig, rounds, 10_000 // rig.divisor, 200)


@row("import a Debian root of 200 MB", "s", peer="podman", target=1, rounds=5)
def image_import(rig: Rig, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with rig.store() as store, podman(rig) as peer:
            rig.settle()
            ours = seconds(*importing(store, BASE, "debian"))
            rig.settle()
            yield Sample(ours, seconds(*peer.importing(BASE, "debian")))


@row("the store that holds that image", "MiB", peer="its tar", target=0.5, rounds=1)
def image_stored(rig: Rig, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with both_with(rig, BASE) as (store, peer):
            yield Sample(store.bytes_at_rest() / MIB, BASE.stat().st_size / MIB,
                         {"podman": peer.stored_bytes() / MIB})


@row("ten images whose one layer is that root and 8 MiB of their own", "MiB", peer="podman",
     target=0.15, rounds=1)
def image_sharing(rig: Rig, rounds: int) -> Iterator[Sample]:
    tar = rig.scratch / "variant.tar"
    for _ in range(rounds):
        with rig.store() as store, podman(rig) as peer:
            for number in range(max(10 // rig.divisor, 2)):
                shutil.copy(BASE, tar)
                with rig.random_file(8) as own:
                    run("tar", "--append", "--file", tar, "--directory", own.parent, own.name)
                run(*importing(store, tar, f"variant{number}"))
                run(*peer.importing(tar, f"variant{number}"))
            tar.unlink()
            yield Sample(store.bytes_at_rest() / MIB, peer.stored_bytes() / MIB)


# Prints the milliseconds of each run of its arguments but the first.
TIME_WARM = """
import os, subprocess, sys, time
os.chdir("/tmp")
with open("hello.c", "w") as source:
    print('#include <stdio.h>\\nint main(void) { return puts("hello") < 0; }', file=source)
subprocess.run(sys.argv[1:], check=True)
for _ in range(20):
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    print(1000 * (time.perf_counter() - started))
"""


def warm_runs(rig: Rig, rounds: int, *command: str) -> Iterator[Sample]:
    timed = ["python3", "-c", TIME_WARM, *command]
    with both_with(rig, WITH_GCC) as (store, peer), unpacked(rig, WITH_GCC) as on_disk:
        others = {"podman": peer.container("--rm", "debian")} if peer.can_run("debian") else {}
        for _ in range(rounds):
            yield Sample(median_printed(*store.job("--image", "debian", "--", *timed)),
                         median_printed(*on_disk, *timed),
                         {name: median_printed(*argv, *timed) for name, argv in others.items()})


@row("warm `python3 -c 'import json, ssl'` from an image", "ms", peer="plain disk", target=1.15,
     rounds=9)
def image_python(rig: Rig, rounds: int) -> Iterator[Sample]:
    return warm_runs(rig, rounds, "python3", "-c", "import json, ssl")


@row("warm `gcc hello.c` from an image", "ms", peer="plain disk", target=1.15, rounds=9)
def image_gcc(rig: Rig, rounds: int) -> Iterator[Sample]:
    return warm_runs(rig, rounds, "gcc", "hello.c")


@row("`apt-get install` of 30 packages", "s", peer="podman", target=1.5, rounds=5)
def apt_install(rig: Rig, rounds: int) -> Iterator[Sample]:
    with mirror.mirror(rig, DEBS) as server, both_with(rig, BASE, mirror.SETTINGS) as (store, peer):
        install, has_peer = server.install_all("127.0.0.1"), peer.can_run("debian")
        for _ in range(rounds):
            others = {}
            if os.getuid() == 0:  # dpkg changes owners
                with unpacked(rig, BASE) as on_disk:
                    others["plain disk"] = seconds(*on_disk, "--cap-add", "ALL", *install)
            rig.settle()
            ours = seconds(*store.job("--image", "debian", "--policy", server.policy, "--",
                                      *server.install_all(mirror.NAME)))
            rig.settle()
            yield Sample(ours, seconds(*peer.container("debian", *install)) if has_peer else None,
                         others)
            peer.remove_containers()


def held_and_cached_kib(store: Store) -> int:
    return held_kib(store) + kib_in("/proc/meminfo", [r"Active\(file\)", r"Inactive\(file\)"])


@row("memory and page cache for each of 200 idle jobs that have run python3 on one image", "MiB",
     target=2, rounds=3)
def image_idle(rig: Rig, rounds: int) -> Iterator[Sample]:
    count = 200 // rig.divisor

    def add_job(store: Store) -> None:
        job = run(*store.command("create", "--image", "debian")).strip()
        run(*store.command("exec", job, "--", "python3", "-c", "import json, ssl"))

    for _ in range(rounds):
        with rig.store() as store:
            run(*importing(store, BASE, "debian"))
            add_job(store)  # reads the pages that the others share
            time.sleep(3)  # the kernel frees the namespaces of the last round in its own time
            before = held_and_cached_kib(store)
            for _ in range(count):
                add_job(store)
            yield Sample((held_and_cached_kib(store) - before) / 1024 / count)
            run(*store.command("stop", "--force"))
