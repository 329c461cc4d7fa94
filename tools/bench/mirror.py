"""An apt repository on loopback."""

import contextlib
import functools
import json
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import Rig, run

NAME = "mirror.test"
SETTINGS = json.dumps({"network": {"hosts": {NAME: "127.0.0.1"}}})


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass(frozen=True)
class Mirror:
    port: int
    policy: Path
    packages: list[str]

    def install_all(self, host: str) -> list[str]:
        return ["sh", "-ec", f"""
            echo 'deb [trusted=yes] http://{host}:{self.port} debs/' > /etc/apt/sources.list
            export DEBIAN_FRONTEND=noninteractive
            apt-get -qq update
            apt-get -qq install {' '.join(self.packages)}"""]


@contextlib.contextmanager
def mirror(rig: Rig, debs: Path) -> Iterator[Mirror]:
    top = rig.scratch / "mirror"
    shutil.copytree(debs, top / "debs")
    (top / "debs/Packages").write_text(run("env", "-C", top, "sh", "-c",
                                           "dpkg-scanpackages debs 2>/dev/null"))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=top)) as server:
        endpoint = {"host": NAME, "port": server.server_port, "protocol": "rest",
                    "access": "read-only"}
        policy = top / "policy.yaml"
        policy.write_text(json.dumps({"version": 1,
                                      "network_policies": {"mirror": {"endpoints": [endpoint]}}}))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Mirror(server.server_port, policy,
                         sorted(deb.name.partition("_")[0] for deb in debs.iterdir()))
        finally:
            server.shutdown()
            shutil.rmtree(top)
