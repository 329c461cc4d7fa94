"""A real S3 server on loopback, and stores that share its bucket. The fixture `bucket` has one.

    worker, web = bucket.host(), bucket.host(cache_bytes="1MiB")
    job = worker.run("echo hello > a.txt"); worker("sync"); web("sync")

Stores reach it through a relay, which keeps `requests` and lets `intercept` answer in the server's
place, or hold a request up. The test itself talks to the server directly.
"""

import contextlib
import http.client
import http.server
import json
import os
import socket
import subprocess
import threading
import urllib.parse
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from .command import host, wait_until
from .files import noise, write
from .source import python

MINIO = "/usr/local/lib/jobfs-tests/bin/minio"
KEY_ID, SECRET = "tester", "a-secret/of+the=tests"


class Request(NamedTuple):
    method: str
    key: str  # below the prefix, or "?" for a listing
    size: int  # of what was sent, or asked for by a range
    query: dict

    def is_a(self, method, start="", end=""):
        return self.method == method and self.key.startswith(start) and self.key.endswith(end)


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        bucket, url = self.server.bucket, urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        first, _, last = self.headers.get("Range", "=1-0").partition("=")[2].partition("-")
        request = Request(self.command, "?" if url.query else url.path.removeprefix("/jobs/v1/"),
                          len(body) or int(last) - int(first) + 1,
                          dict(urllib.parse.parse_qsl(url.query)))
        bucket.requests.append(request)
        status, headers, answer = bucket.intercept(request, lambda: self.pass_on(body))
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def pass_on(self, body):
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with contextlib.closing(http.client.HTTPConnection(*self.server.bucket.address)) as server:
            server.request(self.command, self.path, body, headers)
            reply = server.getresponse()
            return reply.status, {"Date": reply.headers["Date"]}, reply.read()

    do_GET = do_PUT = do_HEAD = do_DELETE = relay


class RelayServer(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Either side may be killed. The other then just loses its connection."""


def pass_on(request, server):
    return server()


def s3_error(status, code, message="from the test"):
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class Gate:
    """Holds up the first request that `matches`, before the server gets it or after."""

    def __init__(self, matches, after=False):
        self.matches, self.after = matches, after
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, request, server):
        if self.reached.is_set() or not self.matches(request):
            return server()
        answer = server() if self.after else None
        self.reached.set()
        self.opened.wait(100)
        return answer or server()

    def await_request(self):
        wait_until(self.reached.is_set, "the request has come")


class Bucket:
    def __init__(self, jobfs):
        if not os.access(MINIO, os.X_OK):
            pytest.skip("needs MinIO, which tools/setup installs for root with micromamba")
        self.jobfs, self.requests, self.intercept = jobfs, [], pass_on
        self.data = jobfs.tmp / "minio"
        (self.data / "jobs").mkdir(parents=True)
        # Bound but not listening, this keeps the port from others while the server is down.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.address = self.reservation.getsockname()
        self.relay = RelayServer(("127.0.0.1", 0), Relay)
        self.relay.bucket = self
        threading.Thread(target=self.relay.serve_forever, args=[0.01], daemon=True).start()
        self.start()

    def start(self):
        """A server that doesn't come up says nothing about jobfs, so it gets a second try."""
        try:
            self._launch()
        except AssertionError:
            self.kill()
            self._launch()

    def _launch(self):
        self.server = subprocess.Popen(
            [MINIO, "server", "--quiet", "--address", "%s:%d" % self.address, self.data],
            env={"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off",
                 "MINIO_BROWSER": "off", "HOME": str(self.jobfs.tmp)})
        wait_until(self._answers, "the S3 server answers")

    def _answers(self):
        assert self.server.poll() is None, "the S3 server has ended"
        return self.call("GET", "", "--max-time", "5", query="?list-type=2",
                         status=None).status == 0

    def kill(self):
        self.server.kill()
        self.server.wait()

    def close(self):
        self.kill()
        self.relay.shutdown()
        self.relay.server_close()
        self.reservation.close()

    def configure(self, jobfs, settings="", **remote):
        remote = {"endpoint": "http://%s:%d" % self.relay.server_address, "bucket": "jobs",
                  "prefix": "v1", **remote}
        jobfs.configure(f"remote: {json.dumps(remote)}\n{settings}\n")
        jobfs.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
        return jobfs

    def host(self, settings="", **remote):
        store = self.jobfs.tmp / f"host{len(self.jobfs.instances)}"
        return self.configure(self.jobfs.other(store=store), settings, **remote)

    def call(self, method, key, *options, query="", **expected):
        url = "http://%s:%d/jobs" % self.address + (query or f"/v1/{key}")
        return host(["curl", "-fsS", "-X", method, "--aws-sigv4", "aws:amz:us-east-1:s3",
                     "-u", f"{KEY_ID}:{SECRET}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
                     *options, url], **expected)

    def get(self, key):
        return self.call("GET", key).stdout

    def put(self, key, content):
        self.call("PUT", key, "--data-binary", "@-", stdin=content)

    def delete(self, key):
        self.call("DELETE", key)

    def objects(self, folder=""):
        """Their sizes by key, of the first thousand."""
        listing = ElementTree.fromstring(self.call("GET", "", query="?list-type=2").stdout)
        found = {item.findtext("{*}Key").removeprefix("v1/"): int(item.findtext("{*}Size"))
                 for item in listing.iterfind("{*}Contents")}
        return {key: size for key, size in found.items() if key.startswith(folder)}

    def manifest_of(self, job_id):
        """Its key, and what it says."""
        manifests = {key: json.loads(self.get(key)) for key in self.objects("jobs/")
                     if key.endswith(".json")}
        [found] = [(key, it) for key, it in manifests.items() if it["job_id"] == job_id]
        return found

    def traffic(self, method):
        """The bytes of packs that were sent or asked for, since the last call."""
        requests, self.requests = self.requests, []
        return sum(request.size for request in requests if request.is_a(method, "packs/"))


def sync(*hosts):
    for each in hosts:
        assert each("sync").err == ""


def remote_status(jobfs):
    return jobfs("status", "--json").json["remote"]


def write_numbered(sizes):
    for number, size in enumerate(sizes):
        write(str(number), noise(size, number))


def _write_big(size):
    write("big", noise(size))


def write_big(size):
    """A command."""
    return python(_write_big, size)
