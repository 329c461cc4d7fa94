"""MinIO on loopback, with one empty bucket."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import Rig

MINIO = "/usr/local/lib/jobfs-tests/bin/minio"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "on-loopback-only"}


@dataclass(frozen=True)
class Server:
    url: str

    @property
    def settings(self) -> str:
        return f"remote: {{endpoint: '{self.url}', bucket: jobs}}\n"

    def rclone(self, *arguments: str | Path) -> list[str | Path]:
        return ["rclone", "--config", "/dev/null", "--s3-provider", "Minio", "--s3-env-auth",
                "--s3-endpoint", self.url, *arguments]

    def get(self, path: str) -> str:
        with urllib.request.urlopen(self.url + path, timeout=30) as reply:
            return str(reply.read().decode())

    def requests(self) -> int:
        """By its own count."""
        counts = re.findall(r"^minio_api_requests_total\{.*\} (\S+)",
                            self.get("/minio/metrics/v3/api/requests"), re.MULTILINE)
        return round(sum(map(float, counts)))


def await_ready(server: Server) -> None:
    for _ in range(600):
        with contextlib.suppress(OSError):
            server.get("/minio/health/cluster")
            return
        time.sleep(0.05)
    sys.exit("tools/bench: MinIO didn't start")


@contextlib.contextmanager
def serve(rig: Rig) -> Iterator[Server]:
    if not os.access(MINIO, os.X_OK):
        sys.exit("tools/bench: the bucket's rows need MinIO, which takes root and micromamba")
    data = Path(tempfile.mkdtemp(dir=rig.scratch))
    (data / "jobs").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(CREDENTIALS)
    variables = dict(zip(["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"], CREDENTIALS.values()),
                     MINIO_UPDATE="off", MINIO_BROWSER="off", MINIO_PROMETHEUS_AUTH_TYPE="public",
                     HOME=str(data.parent))
    with subprocess.Popen([MINIO, "server", "--quiet", "--address", address, str(data)],
                          env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            await_ready(Server(f"http://{address}"))
            yield Server(f"http://{address}")
        finally:
            process.kill()
    shutil.rmtree(data)
