"""What the egress proxy makes of a connection's bytes, with clients that send just what we say."""

import contextlib
import http.server
import json
import queue
import random
import socket
import ssl
import threading

import pytest

from harness import KIB, MIB, noise, wait_until
from harness.mocks import Response, echo_bytes, samples
from harness.job_client import JobClient

NAME = "api.example.test"
OPEN_PATHS = [{"allow": {"method": "GET", "path": "/open/**"}}]
WEBSOCKET = ["Connection: Upgrade", "Upgrade: websocket"]


def request(conn="GET /", *fields, body=None, host=NAME):
    length = [] if body is None else [f"Content-Length: {len(body)}"]
    head = [f"{conn} HTTP/1.1", f"Host: {host}", *fields, *length, "", ""]
    return "\r\n".join(head).encode("latin-1") + (body or b"")


def in_job(network, *endpoints):
    return JobClient(network.jobfs.create(policy=network.policy(*endpoints)))


def inspected(server):
    return server.endpoint(protocol="rest", enforcement="enforce", access="full")


def events(client, kind="network.denied"):
    return [event["data"] for event in client.job.events if event["type"] == kind]


def skip_head(reader):
    while (line := reader.readline()) != b"\r\n":
        if not line:
            raise EOFError


def switch(asked):
    if "Upgrade" not in asked.headers:
        return samples(asked)
    return Response(status=101, headers={"Connection": "Upgrade", "Upgrade": "websocket"},
                    then=echo_bytes)


@pytest.mark.parametrize("tls", [True, False])
def test_every_request_of_a_connection_is_evaluated(network, tls):
    api = network.serve(tls=tls)
    client = in_job(network, api.endpoint(rules=OPEN_PATHS))
    for tunnel in False, True:
        conn = client.connect(api, tunnel)
        conn.send(request("GET /open/a") + request("GET /shut?key=hush") + request("HEAD /shut")
                  + request("GET /open/c"))
        assert conn.answer().body == b"hello\n"
        denied = conn.answer()
        assert denied.status == 403 and "mocks" in denied.reason and b"mocks" in denied.body
        assert conn.head()[0] == 403
        assert conn.answer().body == b"hello\n"
    assert api.seen == ["GET /open/a", "GET /open/c"] * 2 and api.connections == 2
    assert {(each["method"], each["path"]) for each in events(client)} == {
        ("GET", "/shut"), ("HEAD", "/shut")}
    assert "hush" not in json.dumps(client.job.events)


def test_whole_urls_go_each_to_their_own_host(network):
    plain, other = network.serve(tls=False), network.serve("other.test", tls=False)
    secure, shut = network.serve("secure.test"), network.serve("shut.test", tls=False)
    client = in_job(network, plain.endpoint(access="read-only"), other.endpoint(),
                    secure.endpoint(access="read-only"))
    conn = client.open()
    for server, path, status in [(plain, "?a", 200), (other, "/b;/../c", 200), (shut, "/", 403),
                                 (secure, "/d", 200), (plain, "/b/../c", 403), (plain, "/e", 200)]:
        assert conn.ask(request(f"GET {server.url}{path}", host=server.name)).status == status
    assert (plain.seen, other.seen, secure.seen) == (
        ["GET /?a", "GET /e"], ["GET /b;/../c"], ["GET /d"])
    assert shut.connections == 0


def test_a_request_is_written_anew(network):
    api = network.serve()
    conn = in_job(network, inspected(api)).connect(api)
    conn.ask(b"POST //a//%7Eb%c3%a9?q=%41 HTTP/1.1\nhOST: API.example.test.\nX-Kept:  a b \t\n"
             b"Empty:\nConnection: X-Hop, Upgrade\nX-Hop: 1\nUpgrade: h2c\n"
             b"Proxy-Authorization: x\ntransfer-encoding: Chunked\n\n"
             b"2;ext=1\r\nab\r\n0\r\nHost: other.test\r\n\r\n")
    assert api.requests[0].head == request("POST /a/~b%C3%A9?q=%41", "X-Kept: a b", "Empty: ",
                                           "Transfer-Encoding: chunked")
    assert api.requests[0].body == b"ab"


def test_what_could_be_read_in_two_ways_is_refused(network):
    api = network.serve()
    client = in_job(network, api.endpoint(access="read-write"))
    chunked = "Transfer-Encoding: chunked"
    for sent, status, words in [
        (request("GET /a/../b"), 403, "dot segment"),
        (request("GET /a/%2e%2E/b"), 403, "dot segment"),
        (request("GET /a%2fb"), 403, "slash"),
        (request("GET /a\\b"), 403, "backslash"),
        (request(host="other.test"), 403, "Host header"),
        (request(host=f"{NAME}:1"), 403, "Host header"),
        (request(host=f"other.test@{NAME}"), 400, "Host header"),
        (request("GET /", f"Host: {NAME}"), 400, "one Host"),
        (b"GET / HTTP/1.1\r\n\r\n", 400, "one Host"),
        (request(f"GET https://other.test:{api.port}/"), 403, "URL"),
        (request("CONNECT other.test:443"), 403, "CONNECT"),
        (request("POST /", "Content-Length: 1", body=b"x"), 400, "twice"),
        (request("POST /", chunked, body=b"0\r\n\r\n"), 400, "twice"),
        (request("POST /", chunked, chunked), 400, "twice"),
        (request("POST /", "Content_Length: 1"), 400, "Content-Length"),
        (request("POST /", "Content-Length : 1"), 400, "header"),
        (request("POST /", "Content-Length: +1"), 400, "Content-Length"),
        (request("POST /", "Transfer-Encoding: gzip, chunked"), 400, "chunked"),
        (request("GET /", "X: a\rY: b"), 400, "valid HTTP"),
        (request("GET /", "X: \0"), 400, "header value"),
        (request("GET /", ": nameless"), 400, "header"),
        (request("GET /", "X: \rxTransfer-Encoding: chunked"), 400, "valid HTTP"),
        (b"GET / RTSP/1.0\r\n\r\n", 400, "valid HTTP"),
        (request("POST /", "X-HTTP-Method-Override: DELETE"), 403, "DELETE"),
        (request("GET /", "X-Original-URL: /admin"), 403, "X-Original-URL"),
        (b"SSH-2.0-client\r\n", 400, "valid HTTP"),
        (request("BREW /"), 400, "method"),
        (request("GET /", "X: " + "x" * 64 * KIB), 431, "65536"),
        (request("GET /", *["X: x"] * 256), 431, "256"),
        (request("GET /" + "x" * 16 * KIB), 414, "16384"),
    ]:
        answer = client.connect(api).ask(sent)
        assert (answer.status, words in answer.reason) == (status, True), (sent[:80], answer)
    assert api.connections == 0
    largest = request("GET /" + "x" * 16000, *["X: " + "x" * 500] * 90)
    assert client.connect(api).ask(largest).status == 200
    assert client.connect(api).ask(request("POST /", chunked) + b"zz\r\n").status == 400


def test_a_denied_client_learns_why_however_it_came(network):
    api, other = network.serve(), network.serve("other.test")
    client = in_job(network, inspected(api))
    refused = client.open().ask(request(f"CONNECT other.test:{other.port}"))
    assert refused.status == 403 and "network_policies" in refused.reason

    for secure in True, False:
        conn = client.open(NAME, other.port)
        if secure:
            conn.secure(NAME)
        assert f"port {other.port}" in conn.ask(request()).reason
        assert conn.has_ended()

    conn = client.open(NAME, api.port)
    conn.secure("other.test")
    assert "TLS server name is other.test" in conn.ask(request()).reason

    conn = client.connect(api)  # one that sends all of its body before it reads
    conn.send(request("PUT /..", f"Content-Length: {16 * MIB}"))
    conn.send(b"x" * 4 * KIB, 4 * KIB)
    assert conn.answer().status == 403
    assert api.connections == other.connections == 0


def test_audit_records_a_request_and_lets_it_pass(network):
    api = network.serve()
    client = in_job(network, api.endpoint(rules=OPEN_PATHS, enforcement="audit"))
    conn = client.connect(api)
    assert [conn.ask(request(each)).status for each in ["GET /open/a", "PUT /b"]] == [200, 200]
    assert [each["path"] for each in events(client, "network.audit")] == ["/b"]
    assert events(client) == []


def test_calls_are_evaluated_by_their_whole_body(network):
    api = network.serve()
    rules = [{"allow": {"method": "tools/call", "tool": "read"}}]
    client = in_job(network, api.endpoint(protocol="mcp", rules=rules))

    def call(tool):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                           "params": {"name": tool}}).encode()

    conn = client.connect(api)
    conn.send(request("POST /", "Transfer-Encoding: chunked", "Expect: 100-continue"))
    assert conn.head()[0] == 100
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in call("read"))
    assert conn.ask(chunks + b"0\r\n\r\n").status == 200
    assert conn.ask(request("POST /", body=call("wipe"))).status == 403
    for field in "Content-Encoding: gzip", "Content-Type: application/json; charset=utf-7":
        assert client.connect(api).ask(request("POST /", field, body=call("read"))).status == 403
    large = call("read") + b" " * 64 * KIB
    assert client.connect(api).ask(request("POST /", body=large)).status == 413
    assert client.connect(api).ask(request("POST /", "Transfer-Encoding: chunked")
                                   + b"%x\r\n%s\r\n" % (len(large), large)).status == 413
    assert [each.body for each in api.requests] == [call("read")]


def test_the_bodies_that_wait_for_the_rules_have_a_limit_in_all(network):
    api = network.serve(tls=False)
    client = in_job(network, api.endpoint(protocol="json-rpc", rules=[{"allow": {"method": "*"}}],
                                          json_rpc={"max_body_bytes": 16 * MIB}))
    holders = [client.connect(api) for _ in range(5)]
    for conn in holders:
        conn.send(request("POST /", f"Content-Length: {16 * MIB}"))
        conn.send(b" " * 4 * KIB, 4 * KIB - 1)
    wait_until(lambda: events(client), "one is refused")
    assert events(client)[0]["cause"] == "limit" and "64 MiB" in events(client)[0]["reason"]
    for conn in holders:
        conn.finish()
    assert {conn.read(MIB)[:12] for conn in holders} == {b"", b"HTTP/1.1 503"}
    call = request("POST /", body=b'{"jsonrpc": "2.0", "method": "a"}')
    assert client.connect(api).ask(call).status == 200 and len(api.requests) == 1


def test_events_arrive_one_by_one_and_a_leaving_client_is_noticed(network):
    feed, left = queue.Queue(), threading.Event()

    def talk(sock, reader):
        skip_head(reader)
        sock.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in iter(feed.get, None):
            sock.sendall(b"%x\r\n%s\r\n" % (len(event), event))
        try:
            reader.read()
        finally:
            left.set()

    api = network.listen(NAME, talk, tls=True)
    conn = in_job(network, inspected(api)).connect(api)
    conn.send(request())
    assert conn.head()[0] == 200
    for event in b"data: 1\n\n", b"data: 2\n\n":
        feed.put(event)
        assert conn.chunk() == event
    feed.put(None)
    conn.close()
    wait_until(left.is_set, "the upstream knows that the client has left")


@pytest.mark.parametrize("tls", [True, False])
def test_an_upload_and_its_response_flow_at_once(jobfs, network, tls):
    def talk(sock, reader):
        skip_head(reader)
        sock.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        echo_bytes(sock, reader)

    api = network.listen(NAME, talk, tls=tls)
    conn = in_job(network, inspected(api)).connect(api)
    conn.send(request("POST /", "Transfer-Encoding: chunked"))
    assert conn.head()[0] == 200
    for piece in b"ping", b"pong":
        conn.send(b"4\r\n%s\r\n" % piece)
        assert conn.chunk() == piece
    conn.send(b"0\r\n\r\n")
    assert conn.chunk() == b""


def test_large_bodies_arrive_whole(jobfs, network):
    api = network.serve(respond=lambda asked: iter([asked.body]) if asked.query else asked.body)
    size = 24 * MIB
    jobfs.run(f"""cd /tmp; head -c {size} /dev/urandom > sent
                  curl -fsS -T sent {api.url}/a | cmp - sent
                  curl -fsS -T - {api.url}/a?chunks=1 < sent | cmp - sent""",
              policy=network.policy(inspected(api)))
    assert [(len(each.body), each.headers["Expect"]) for each in api.requests] == [
        (size, "100-continue")] * 2


def test_responses_of_every_shape(network):
    replies = queue.Queue()

    def talk(sock, reader):
        while True:
            skip_head(reader)
            reply, stays = replies.get()
            sock.sendall(reply)
            if not stays:
                return sock.shutdown(socket.SHUT_WR)

    def given(reply, sent=request(), stays=True, conn=None):
        replies.put((reply, stays))
        conn = conn or client.connect(api)
        conn.send(sent)
        return conn

    api = network.listen(NAME, talk)
    client = in_job(network, inspected(api))
    fine = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"

    conn = given(b"HTTP/1.1 103 Early Hints\r\n\r\n" + fine)
    assert (conn.head()[0], conn.answer().body) == (103, b"ok")
    assert given(fine[:-2], request("HEAD /"), conn=conn).head()[2] == {"Content-Length": "2"}
    for status in 204, 304:
        assert given(b"HTTP/1.1 %d\r\n\r\n" % status, conn=conn).head() == (status, "", {})
    assert api.connections == 1

    # An upstream that closes between requests, or says too much, is dialed again.
    assert given(fine, stays=False, conn=conn).answer().body == b"ok"
    wait_until(lambda: not api.open, "the upstream has closed")
    assert given(fine + b"HTTP/1.1 500 Extra\r\n\r\n", conn=conn).answer().body == b"ok"
    assert given(fine, conn=conn).answer().body == b"ok"
    assert given(b"", stays=False, conn=conn).has_ended()

    assert given(b"HTTP/1.0 200 OK\r\n\r\nall", stays=False).answer().body == b"all"
    assert given(chunked + b"0\r\n\r\n", b"GET / HTTP/1.0\r\n\r\n").answer()[2:] == (
        {"Connection": "close"}, b"ok")

    conn = given(chunked, stays=False)
    assert (conn.head()[0], conn.chunk(), conn.has_ended()) == (200, b"ok", True)
    early = given(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n",
                  request("PUT /", "Content-Length: 9", "Expect: 100-continue"))
    assert (early.answer().status, early.has_ended()) == (413, True)
    for broken in (b"", b"nonsense\r\n", fine.replace(b"OK", b"OK\r\nContent-Length: 1"),
                   b"HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"):
        assert given(broken, stays=False).answer().status == 502
    assert events(client) == []


def test_a_websocket_passes_once_its_upgrade_is_allowed(network):
    api = network.serve(respond=switch)
    client = in_job(network, api.endpoint(protocol="websocket", rules=OPEN_PATHS))
    assert client.connect(api).ask(request("GET /shut", *WEBSOCKET)).status == 403
    conn = client.connect(api)
    conn.send(request("GET /open/chat", *WEBSOCKET) + b"\x81\x02hi")
    assert conn.head() == (101, "Switching Protocols",
                           {"Connection": "Upgrade", "Upgrade": "websocket"})
    assert conn.read(4) == b"\x81\x02hi"


def test_an_upgrade_that_is_declined_opens_nothing(network):
    api = network.serve()
    conn = in_job(network, api.endpoint(protocol="websocket", rules=OPEN_PATHS)).connect(api)
    conn.send(request("GET /open/chat", *WEBSOCKET) + request("DELETE /shut"))
    assert [conn.answer().status, conn.answer().status] == [200, 403]
    assert api.seen == ["GET /open/chat"]


def test_other_protocols_pass_unread(jobfs, network):
    def talk(sock, reader):
        sock.sendall(b"220 ready\r\n")
        sock.sendall(reader.read()[::-1])

    servers = [network.listen(name, talk) for name in ["tcp.test", "bare.test", "secret.test"]]
    jobfs.env["TOKEN"] = "a made-up value"
    policy = network.policy(servers[0].endpoint(protocol="tcp"), servers[1].endpoint(),
                            servers[2].endpoint())
    client = JobClient(jobfs.create(policy=policy, secret="TOKEN@secret.test"))
    for server in servers:
        for tunnel in False, True:
            conn = client.connect(server, tunnel)
            assert conn.readline() == b"220 ready\r\n"
            conn.send(noise(10000))
            conn.finish()
            assert conn.read(MIB) == noise(10000)[::-1]


def test_bytes_that_only_begin_like_http_pass_unread(jobfs, network):
    servers = network.listen("bare.test"), network.listen("secret.test")
    jobfs.env["TOKEN"] = "a made-up value"
    client = JobClient(jobfs.create(policy=network.policy(*(each.endpoint() for each in servers)),
                                    secret="TOKEN@secret.test"))
    for server in servers:
        for sent in [b"\n", b"\n\x05hello", b"\r\n\r\n\0\r\nQUIT\n", b"GET /key\r\n", b"PING\r\n",
                     b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"OPTIONS * RTSP/1.0\r\n\r\n"]:
            conn = client.connect(server)
            conn.send(sent)
            assert conn.read(len(sent)) == sent
        for sent in (b"\r\n" + request(host="other.test"),
                     b"GET /?\xc3\xa9 HTTP/1.2\nHost: other.test\n\n"):
            assert client.connect(server).ask(sent).status == 403


def client_hello(name, record_size):
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    hello = sent.read()[5:]
    parts = [hello[at:at + record_size] for at in range(0, len(hello), record_size)]
    return b"".join(b"\x16\x03\x01" + len(part).to_bytes(2, "big") + part for part in parts)


def test_an_endpoint_with_no_protocol_is_for_its_own_name_alone(network):
    api, plain = network.serve(), network.serve(tls=False)
    bare, tcp, skipped = (network.listen(NAME) for _ in range(3))
    client = in_job(network, api.endpoint(), plain.endpoint(), bare.endpoint(),
                    tcp.endpoint(protocol="tcp"), skipped.endpoint(tls="skip"))
    conn = client.open(NAME, api.port)
    conn.secure("other.test")
    assert "TLS server name is other.test" in conn.ask(request()).reason
    assert api.server_names == []
    for tunnel in False, True:
        conn = client.connect(plain, tunnel)
        assert [conn.ask(request(host=host)).status for host in [NAME, "other.test"]] == [200, 403]
    assert len(plain.requests) == 2

    def passes(server, sent):
        conn = client.connect(server, tunnel=True)
        for piece in sent[:1], sent[1:40], sent[40:]:
            conn.send(piece)
        conn.finish()
        return conn.read(len(sent)) == sent

    for record_size in 7, 16 * KIB:
        for name in NAME.upper(), None:
            assert passes(bare, client_hello(name, record_size))
        other = client_hello("other.test", record_size)
        assert [passes(server, other) for server in (bare, tcp, skipped)] == [False, True, True]
    assert passes(bare, b"\x16\0 is no TLS")
    assert not passes(bare, client_hello(NAME + "-x", KIB).replace(b"-x", b"\0x"))
    assert {each["cause"] for each in events(client)} == {"malformed"}


def test_a_body_that_a_server_leaves_unread_is_no_further_request(network):
    seen = []

    class Careless(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.path)
            self.send_response_only(204)
            self.end_headers()

        do_HEAD = do_OPTIONS = do_DELETE = do_POST = do_GET

    api = network.listen(NAME, lambda sock, _: Careless(sock, ("", 0), None))
    conn = in_job(network, api.endpoint(protocol="rest", enforcement="enforce", rules=[
        {"allow": {"method": "*", "path": "/open"}}])).connect(api)
    for start in [["GET /open"], ["HEAD /open"], ["OPTIONS /open"], ["DELETE /open"],
                  ["POST /open", "X-HTTP-Method-Override: GET"]]:
        conn.send(request(*start, body=request("DELETE /shut")))
        assert conn.head()[0] == 204
    conn.close()
    wait_until(lambda: not api.open, "the server has read all that it will")
    assert seen == ["/open"] * 5


def test_new_rules_close_just_what_they_no_longer_allow(jobfs, network):
    def respond(asked):
        return Response(then=echo_bytes) if asked.path.endswith("/stream") else switch(asked)

    api, gone = network.serve(respond=respond), network.listen("gone.test")
    kept, read = network.listen("kept.test"), network.serve("read.test")
    client = in_job(network, inspected(api), gone.endpoint(), kept.endpoint(), read.endpoint())
    streams = {}
    for path, fields in [("/open/stream", []), ("/shut/stream", []), ("/shut/chat", WEBSOCKET)]:
        streams[path] = client.connect(api)
        streams[path].send(request(f"GET {path}", *fields))
        assert streams[path].head()[0] in (101, 200)
    idle, unread = client.connect(api), client.connect(read)
    assert idle.ask(request("GET /shut/a")).status == unread.ask(request()).status == 200
    relays = [client.connect(gone), client.connect(kept)]
    for conn in relays:
        conn.send(b"1")
        assert conn.read(1) == b"1"

    jobfs("policy", "set", client.job.id,
          network.policy(api.endpoint(rules=OPEN_PATHS), kept.endpoint(), inspected(read)))
    for conn in streams["/shut/stream"], streams["/shut/chat"], relays[0], unread:
        assert conn.has_ended()
    relays[1].send(b"2")
    assert relays[1].read(1) == b"2"
    assert [idle.ask(request(f"GET /{top}/a")).status for top in ["shut", "open"]] == [403, 200]
    wait_until(lambda: len(api.open) == 2 and not gone.open, "the upstreams are let go")


def test_a_job_has_a_limit_of_connections(network):
    api = network.serve(tls=False)
    client = in_job(network, inspected(api))
    lines = [client.connect(api, tunnel=True) for _ in range(512)]
    refused = client.open(NAME, api.port).answer()
    assert refused.status == 503 and "512 connections" in refused.reason
    assert "512 connections" in events(client)[0]["reason"]
    assert lines[0].ask(request("GET /", "Connection: close")).status == 200
    lines[0].close()

    def has_room():
        try:
            return client.connect(api).ask(request()).status == 200
        except ConnectionError:
            return False
    wait_until(has_room, "there is room again")


def test_no_mangled_request_gets_past_the_rules(network):
    api = network.serve(tls=False)
    client = in_job(network, api.endpoint(rules=[{"allow": {"method": "POST", "path": "/open"}}]))
    hidden = request("DELETE /shut")
    starts = [request("POST /open", body=hidden), request("POST /open", *WEBSOCKET) + hidden,
              request("POST /open", "Transfer-Encoding: chunked")
              + b"%x\r\n%s\r\n0\r\n\r\n" % (len(hidden), hidden)]
    fragments = [b"\r", b"\n", b"\r\n", b" ", b"\t", b"\0", b"0", b";", b":", b"/../shut",
                 b"\r\nContent-Length: 0", b"\r\nTransfer-Encoding: chunked",
                 b"\r\nConnection: Content-Length, Transfer-Encoding"]
    rng = random.Random(1)
    for _ in range(300):
        sent = bytearray(rng.choice(starts))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(sent))
            at = rng.choice([at, max(sent.find(b"\r", at), 0)])
            sent[at:at + rng.randint(0, 1)] = rng.choice(fragments)
        conn = client.connect(api)
        conn.send(bytes(sent))
        conn.finish()
        conn.read(MIB)
        conn.close()
    assert {(each.method, each.path) for each in api.requests} == {("POST", "/open")}
    assert len(api.requests) > 50
    assert client.connect(api).ask(request("POST /open")).status == 200
