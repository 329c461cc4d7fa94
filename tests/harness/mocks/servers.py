"""Servers that run in threads of the test, and record what they get."""

import contextlib
import http.client
import json
import socket
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from ..files import noise


@dataclass
class Request:
    method: str
    target: str  # as it was sent, with its query
    headers: http.client.HTTPMessage
    head: bytes  # the request line and headers, byte for byte
    connection: int  # counted from 1
    body: bytes = b""

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Response:
    """`body` is bytes or text, a dict or list for JSON, or an iterator of chunks to stream.

    After the head, `then(sock, reader)` takes over the connection, as an upgrade does.
    """
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: object = None


class Server:
    """Calls `talk(sock, reader)` for each connection, inside TLS if it has a context."""

    def __init__(self, name, talk, context=None, port=0):
        self.name, self.talk, self.context = name, talk, context
        self.listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = self.listener.getsockname()[1]
        self.connections = 0  # accepted so far
        self.open = set()  # the sockets that are still being served
        self.server_names = []  # of each TLS handshake
        self.local = threading.local()
        if context:
            context.sni_callback = lambda _, name, __: self.server_names.append(name)
        self.acceptor = threading.Thread(target=self._accept, daemon=True)
        self.acceptor.start()

    def endpoint(self, **fields):
        """For a policy."""
        return {"host": self.name, "port": self.port, **fields}

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()
        for sock in list(self.open):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # below TLS, which has a reader

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self.listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(sock, self.connections),
                                 daemon=True).start()

    def _serve(self, sock, number):
        self.local.number = number
        with contextlib.suppress(OSError, EOFError):  # the peer has left
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.context:
                sock = self.context.wrap_socket(sock, True, do_handshake_on_connect=False)
            self.open.add(sock)
            if self.context:
                sock.do_handshake()
            with sock.makefile("rb") as reader:
                self.talk(sock, reader)
        self.open.discard(sock)
        sock.close()


class HttpServer(Server):
    """Answers with `respond(request)`: a Response, or just its body. Keeps connections alive."""

    def __init__(self, name, respond, context=None, port=0):
        super().__init__(name, self._serve_requests, context, port)
        self.respond = respond
        self.requests = []  # each is here from when its head has arrived
        self.url = f"{'https' if context else 'http'}://{name}:{self.port}"

    @property
    def seen(self):
        return [f"{request.method} {request.target}" for request in self.requests]

    def endpoint(self, **fields):
        """With `access` or `rules` it is a `rest` one, unless the fields differ."""
        if "access" in fields or "rules" in fields:
            fields = {"protocol": "rest", **fields}
        return super().endpoint(**fields)

    def _serve_requests(self, sock, reader):
        while True:
            request = _read_head(reader, self.local.number)
            self.requests.append(request)
            if request.headers.get("Expect", "").lower() == "100-continue":
                sock.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.body = _read_body(reader, request.headers)
            response = self.respond(request)
            if not isinstance(response, Response):
                response = Response(response)
            if response.then:
                sock.sendall(_head(response, {}))
                return response.then(sock, reader)
            _send(sock, response, with_body=request.method != "HEAD")
            if "close" in (request.headers["Connection"], response.headers.get("Connection")):
                return None


def _line(reader):
    line = reader.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line


def _exactly(reader, size):
    data = reader.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _read_head(reader, connection):
    lines, headers = [_line(reader)], http.client.HTTPMessage()
    while lines[-1].strip():
        lines.append(_line(reader))
    method, target, _ = lines[0].decode("latin-1").split(" ")
    for line in lines[1:-1]:
        name, _, value = line.decode("latin-1").partition(":")
        headers[name] = value.strip()
    return Request(method, target, headers, b"".join(lines), connection)


def _read_body(reader, headers):
    if "Transfer-Encoding" not in headers:
        return _exactly(reader, int(headers.get("Content-Length", 0)))
    chunks = []
    while size := int(_line(reader).split(b";")[0], 16):
        chunks.append(_exactly(reader, size))
        _line(reader)
    while _line(reader).strip():  # trailers
        pass
    return b"".join(chunks)


def _head(response, defaults):
    lines = [f"HTTP/1.1 {response.status} {http.client.responses.get(response.status, 'Other')}",
             *(f"{name}: {value}" for name, value in {**defaults, **response.headers}.items())]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _send(sock, response, with_body):
    body, headers = response.body, {}
    if isinstance(body, (dict, list)):
        body, headers = json.dumps(body), {"Content-Type": "application/json"}
    if isinstance(body, str):
        body = body.encode()
    if isinstance(body, bytes):
        sock.sendall(_head(response, {**headers, "Content-Length": len(body)}) + body * with_body)
        return
    sock.sendall(_head(response, {"Transfer-Encoding": "chunked"}))
    if with_body:
        for chunk in filter(None, body):
            sock.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        sock.sendall(b"0\r\n\r\n")


def samples(request):
    """/bytes/N is noise(N), /echo is the request's head and body, and the rest says hello."""
    if request.path.startswith("/bytes/"):
        return noise(int(request.path.removeprefix("/bytes/")))
    if request.path == "/echo":
        return request.head + request.body
    return "hello\n"


def echo_bytes(sock, reader):
    while data := reader.read1():
        sock.sendall(data)
