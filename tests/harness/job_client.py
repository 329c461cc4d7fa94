"""Sockets inside a job that a test works from outside, to send what no ordinary client would.

    conn = JobClient(job).connect(api)
    assert conn.ask(b"GET / HTTP/1.1\\r\\nHost: api.example.test\\r\\n\\r\\n").status == 200
"""

import ast
import collections
import functools
import os
import socket
import ssl
import sys

Answer = collections.namedtuple("Answer", "status reason headers body")


def _read(sock, size):
    data = bytearray()
    while len(data) < size and (piece := sock.recv(min(size - len(data), 1 << 16))):
        data += piece
    return bytes(data)


def _readline(sock):
    line = b""
    while not line.endswith(b"\n") and (byte := _read(sock, 1)):
        line += byte
    return line


def _head(sock):
    _, status, reason = _readline(sock).decode().rstrip("\r\n").split(" ", 2)
    lines = iter(lambda: _readline(sock).decode().rstrip("\r\n"), "")
    return int(status), reason, dict(line.split(": ", 1) for line in lines)


def _send(sock, data, times=1):
    for _ in range(times):
        sock.sendall(data)


def _serve_calls():
    """Runs in the job. A call that gives a socket replaces the one that it was for."""
    context = functools.cache(ssl.create_default_context)
    proxy = os.environ["https_proxy"].removeprefix("http://").rstrip("/").split(":")
    calls = {
        "open": lambda _, *address: socket.create_connection(address or proxy, timeout=20),
        "secure": lambda sock, name: context().wrap_socket(sock, server_hostname=name),
        "finish": lambda sock: sock.shutdown(socket.SHUT_WR),
        "close": lambda sock: sock.close(),
        "send": _send, "read": _read, "readline": _readline, "head": _head,
    }
    sockets = {}
    for entry in sys.stdin:
        number, name, arguments = ast.literal_eval(entry)
        try:
            result = calls[name](sockets.get(number), *arguments)
            if isinstance(result, socket.socket):
                sockets[number], result = result, None
            print((None, result))
        except (OSError, ValueError) as failure:
            print((repr(failure), None))


class JobClient:
    def __init__(self, job):
        self.job = job
        self.process = job.start(_serve_calls)
        self.replies = open(self.process.popen.stdout.fileno(), "rb", closefd=False)
        self.count = 0

    def call(self, number, name, *arguments):
        self.process.send(repr((number, name, arguments)))
        reply = self.replies.readline()
        assert reply, self.process.wait(status=None).err
        failure, result = ast.literal_eval(reply.decode())
        if failure:
            raise (TimeoutError if "Timeout" in failure else ConnectionError)(failure)
        return result

    def open(self, *address):
        """A plain connection; without a host and port, to the proxy itself."""
        self.count += 1
        self.call(self.count, "open", *address)
        return JobSocket(self, self.count)

    def connect(self, server, tunnel=False):
        """To a mock, in TLS if it has that: by its name, or through CONNECT."""
        conn = self.open() if tunnel else self.open(server.name, server.port)
        if tunnel:
            conn.send(f"CONNECT {server.name}:{server.port} HTTP/1.1\r\n\r\n".encode())
            assert conn.head()[0] == 200
        if server.context:
            conn.secure(server.name)
        return conn


class JobSocket:
    """Each call that _serve_calls() knows is a method, too."""

    def __init__(self, client, number):
        self.client, self.number = client, number

    def __getattr__(self, name):
        return functools.partial(self.client.call, self.number, name)

    def chunk(self):
        data = self.read(int(self.readline(), 16))
        assert self.readline() == b"\r\n"
        return data

    def answer(self):
        status, reason, headers = self.head()
        if "Transfer-Encoding" in headers:
            body = b"".join(iter(self.chunk, b""))
        else:
            body = self.read(int(headers.get("Content-Length", 1 << 30)))
        return Answer(status, reason, headers, body)

    def ask(self, request):
        self.send(request)
        return self.answer()

    def has_ended(self):
        """Waits for the end, or for a byte."""
        try:
            return self.read(1) == b""
        except ConnectionError:
            return True
