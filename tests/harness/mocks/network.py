"""The `network` fixture: it starts mocks, and keeps the store's settings pointing at them."""

import functools
import itertools
import json

from ..files import write
from .authority import Authority
from .servers import HttpServer, Server, echo_bytes, samples


class Network:
    def __init__(self, jobfs):
        self.jobfs = jobfs
        self.servers, self.settings = [], {}
        self.numbers = itertools.count(1)

    @functools.cached_property
    def authority(self):
        """The one that network.ca_file names."""
        return Authority(self.jobfs.tmp)

    def serve(self, name="api.example.test", respond=samples, tls=True, port=0):
        """An HTTP server. `tls` may be a context, such as another authority's or name's.
        A fixed port needs machine.loopback_only()."""
        return self._add(HttpServer(name, respond, self._context(name, tls), port))

    def listen(self, name="db.example.test", talk=echo_bytes, tls=False):
        """A server of any other protocol."""
        return self._add(Server(name, talk, self._context(name, tls)))

    def configure(self, **settings):
        """Adds to config.yaml. `network={"hosts": ...}` is merged with what the mocks need."""
        self.settings.update(settings)
        network = {"ca_file": str(self.authority.file), **self.settings.get("network", {})}
        network["hosts"] = {**{server.name: "127.0.0.1" for server in self.servers},
                            **network.get("hosts", {})}
        self.jobfs.configure(json.dumps({**self.settings, "network": network}, indent=1))

    def policy(self, *endpoints, binaries=(), name="mocks", **sections):
        """Writes a new policy file, whose one entry has these endpoints, and returns its path."""
        entry = {"name": name, "endpoints": endpoints}
        if binaries:
            entry["binaries"] = [{"path": path} for path in binaries]
        policy = {"version": 1, "network_policies": {name: entry} if endpoints else {}, **sections}
        path = self.jobfs.tmp / f"policy{next(self.numbers)}.yaml"
        return write(path, json.dumps(policy, indent=1))

    def close(self):
        for server in self.servers:
            server.close()

    def _context(self, name, tls):
        return self.authority.issue(name) if tls is True else tls or None

    def _add(self, server):
        self.servers.append(server)
        self.configure()
        return server
