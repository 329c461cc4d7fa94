"""The peer for images: podman with crun, in storage of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import COMMAND_SECONDS, Rig, Word, run

# podman's defaults are above the hard limits of some machines.
LIMITS = ["--ulimit", "nofile=1024", "--ulimit", "nproc=4096"]


@dataclass(frozen=True)
class Podman:
    path: Path

    def command(self, *arguments: Word) -> list[Word]:
        return ["podman", "--root", self.path / "root", "--runroot", self.path / "run",
                "--tmpdir", self.path / "tmp", "--storage-driver", "overlay", "--runtime", "crun",
                "--cgroup-manager", "cgroupfs", "--events-backend", "none", *arguments]

    def container(self, *arguments: Word) -> list[Word]:
        """With no cgroup or network to set up, which is podman at its fastest."""
        return self.command("run", "--pull", "never", "--cgroups", "disabled", "--network", "host",
                            *LIMITS, *arguments)

    def can_run(self, image: str) -> bool:
        """Says why not. Debian 12's crun refuses a machine that has both versions of cgroups."""
        done = subprocess.run(self.container("--rm", image, "true"), stdin=subprocess.DEVNULL,
                              timeout=COMMAND_SECONDS)
        if done.returncode:
            print("podman can't start a container here, so it is left out", file=sys.stderr)
        return done.returncode == 0

    def importing(self, tar: Path, name: str) -> list[Word]:
        return self.command("import", "--quiet", tar, name)

    def remove_containers(self) -> None:
        run(*self.command("rm", "--all", "--force"))

    def stored_bytes(self) -> int:
        """The sizes of its files, as for a store, with hard links counted once."""
        return int(run("du", "--summarize", "--bytes", self.path / "root").split()[0])


@contextlib.contextmanager
def podman(rig: Rig) -> Iterator[Podman]:
    """With no image."""
    peer = Podman(Path(tempfile.mkdtemp(dir=rig.scratch)))
    try:
        run(*peer.command("images"))
        yield peer
    finally:
        peer.remove_containers()
        run(*peer.command("rmi", "--all", "--force"))
        if os.getuid() == 0:
            # podman leaves a bind of this directory on itself, except after some commands.
            subprocess.run(["umount", "--quiet", peer.path / "root/overlay"], timeout=60)
        run("rm", "-rf", "--one-file-system", peer.path)
