"""A client of a job's port. Its host name goes only into the request, so none is looked up."""

import contextlib
import socket
import ssl
import urllib.parse

from .api import SECONDS, Api
from .command import wait_until
from .product import STAGE

SITE = STAGE / "tests/harness/served_site.py"


class Port(Api):
    def __init__(self, api, url, token=None):
        super().__init__(api.jobfs, api.url)
        self.always = {"e2b-traffic-access-token": token} if token else {}
        self.public_url, self.host = url, urllib.parse.urlsplit(url).netloc

    @classmethod
    def of(cls, api, job, number):
        return cls(api, api.jobfs("port", job.id, str(number)).out.strip())

    def open(self, method, path, body=None, headers=None):
        return super().open(method, path, body,
                            {"Host": self.host, **self.always, **(headers or {})})

    def await_server(self):
        wait_until(lambda: self.get("/", status=None).status != 502, "the server listens")
        return self

    @contextlib.contextmanager
    def websocket(self, trusted=None):
        """Gives a function that sends a text and returns the next, or None once it has closed."""
        conn = socket.create_connection(self.address, SECONDS)
        if trusted:
            context = ssl.create_default_context(cafile=trusted)
            conn = context.wrap_socket(conn, server_hostname=self.address[0])

        def exchange(text=None):
            with contextlib.suppress(OSError):
                if text:
                    conn.sendall(bytes([0x81, 128 + len(text)]) + bytes(4) + text.encode())
                if head := lines.read(2):
                    return lines.read(head[1]).decode()

        with conn, conn.makefile("rb") as lines:
            more = "".join(f"{name}: {value}\r\n" for name, value in self.always.items())
            conn.sendall(f"GET /ws HTTP/1.1\r\nHost: {self.host}\r\n{more}Connection: Upgrade\r\n"
                         "Upgrade: WebSocket\r\nSec-WebSocket-Key: a2V5\r\n\r\n".encode())
            head = b"".join(iter(lambda: lines.readline() or b"\r\n", b"\r\n"))
            assert head.startswith(b"HTTP/1.1 101") and exchange() == "hi", head
            yield exchange


def start_site(job, address="127.0.0.1", number=8000):
    """In a job that was made with input=SITE."""
    job.exec(["python3", f"/inputs/{SITE.name}", address, str(number)], detach=True)
