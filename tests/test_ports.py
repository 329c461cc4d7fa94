"""A port of a job at a URL of its own."""

import contextlib
import http.client
import json
import re
import socket
import time

import pytest

from harness import MIB, host, noise, read, sha256, wait_until, write
from harness.api import Api
from harness.e2b import Control
from harness.ports import SITE, Port, start_site


@pytest.fixture
def job(jobfs):
    return jobfs.create(input=SITE)


@pytest.fixture
def port(api, job):
    start_site(job)
    return Port.of(api, job, 8000).await_server()


def seen(port, method="GET", target="/echo", body=None, headers=None):
    described = json.loads(port.request(method, target, body, headers).body)
    return {**described, "headers": dict(described["headers"])}


def answer(api, job, name, *parts, start=0):
    for number, part in enumerate(parts, start):
        api.put(f"/v1/jobs/{job.id}/files/raw{name}.{number}", part)


def test_port_turns_the_listener_on_and_curl_opens_its_url(jobfs, job):
    start_site(job)
    job.exec("echo hello > index.html")
    with contextlib.ExitStack() as usual_port:
        with contextlib.suppress(OSError):  # then something else has it
            usual_port.enter_context(socket.create_server(("127.0.0.1", 8750)))
        url = jobfs("port", job.id, "8000").out.strip()
    assert re.fullmatch(r"http://8000-[0-9a-f]{32}\.localhost:\d+", url)
    assert jobfs("port", "latest", "8000", "--json").json == {"job_id": job.id, "port": 8000,
                                                              "url": url}
    wait_until(lambda: host(["curl", "-s", url]).out == "hello\n", "it is served")
    for number in "0", "65536", "http":
        jobfs("port", job.id, number, status=2).complains("1 to 65535")
    jobfs("port", job.id, "1008", status=1).complains("proxy")
    jobfs("port", job.id, "80", status=1).complains("from 1024")
    jobfs("port", job.finish().id, "8000", status=1).complains("has ended")


def test_a_server_is_found_at_any_address(api, job):
    for number, address in enumerate(["127.0.0.1", "::1", "0.0.0.0", "::", "jobfs", "127.8.9.10",
                                      "::ffff:127.0.0.2"], 1):
        start_site(job, address, 80 + 8000 * number)
        assert seen(Port.of(api, job, 80 + 8000 * number).await_server())["method"] == "GET"


def test_a_request_arrives_as_it_was_sent(port):
    body, target = noise(8 * MIB), "/echo/../a%2Fb//%00?x=%zz+&x&&="
    for sent in body, (body[at:at + 100_000] for at in range(0, len(body), 100_000)):
        request = seen(port, "PUT", target, sent, {"Content-Encoding": "br", "X-Own": "é"})
        assert (request["method"], request["target"]) == ("PUT", target)
        assert request["sha256"] == sha256(body)
        assert request["headers"].items() >= {"Host": port.host, "Content-Encoding": "br",
                                              "X-Own": "é", "X-Forwarded-Proto": "http"}.items()


def test_files_and_streams_come_back(api, job, port):
    api.put(f"/v1/jobs/{job.id}/files/large", noise(8 * MIB))
    assert port.get("/large").body == noise(8 * MIB)
    assert port.request("HEAD", "/large").headers["Content-Length"] == str(8 * MIB)
    assert "Content-Security-Policy" not in port.get("/missing", status=404).headers

    answer(api, job, "", b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 799 Odd\r\nTransfer-Encoding: chunked"
                         b"\r\nEmpty:\r\n\r\n4\r\none\n\r\n")
    with port.open("GET", "/raw") as stream:
        assert (stream.status, stream.readline()) == (799, b"one\n")
        answer(api, job, "", b"4\r\ntwo\n\r\n0\r\n\r\n", b"", start=1)
        assert stream.read() == b"two\n"
    answer(api, job, "old", b"HTTP/1.0 200 OK\r\n\r\nto the end", b"")
    assert port.get("/rawold").body == b"to the end"


def test_a_reply_with_no_body_is_followed_by_nothing(api, job, port):
    for method, status in ("GET", 304), ("GET", 204), ("HEAD", 200):
        answer(api, job, status, b"HTTP/1.1 %d X\r\nETag: a\r\n\r\n" % status, b"")
        with socket.create_connection(port.address, 10) as conn:
            conn.sendall(f"{method} /raw{status} HTTP/1.1\r\nHost: {port.host}\r\n\r\n"
                         f"HEAD / HTTP/1.0\r\nHost: {port.host}\r\n\r\n".encode())
            head, _, rest = conn.makefile("rb").read().partition(b"\r\n\r\n")
        assert b" %d " % status in head and b"ETag: a" in head
        assert rest == b"" or rest.startswith(b"HTTP/1.")


def test_a_bad_answer_is_never_passed_off_as_a_whole_one(api, job, port):
    for number, bad in enumerate([b"", b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\nA: " + bytes(9),
                                  b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 20000,
                                  b"HTTP/1.1 101 Unasked\r\nUpgrade: x\r\n\r\n"]):
        answer(api, job, number, bad, b"")
        assert "no usable answer" in port.get(f"/raw{number}", status=502).text
    for name, rest in ("a", b"Content-Length: 9\r\n\r\nfour"), (
            "b", b"Transfer-Encoding: chunked\r\n\r\n4\r\nfour\r\n"):
        answer(api, job, name, b"HTTP/1.1 200 OK\r\n" + rest, b"")
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            port.get(f"/raw{name}")


def test_an_answer_that_comes_before_the_body_is_received(api, job, port):
    answer(api, job, "", b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno", b"")
    assert port.post("/raw", bytes(32 * MIB), status=413).body == b"no"


def test_our_keys_and_cookies_stay_with_us(api, job, port):
    token = Control(api).create().headers["X-Access-Token"]
    cookie = api.with_key(None).post("/v1/session", {"key": api.key}, headers={"Origin": api.url})
    cookie = cookie.headers["Set-Cookie"].split(";")[0]
    ours = {"Authorization": f"Bearer {api.key}", "X-API-Key": api.key, "X-Access-Token": token,
            "Cookie": f"a=1; {cookie}; __Host-{cookie};b=2"}
    theirs = {"Authorization": "Bearer own", "X-API-Key": "own", "X-Access-Token": "own"}
    headers = seen(port, headers=ours)["headers"]
    assert headers["Cookie"] == "a=1; b=2" and not set(headers) & set(theirs)
    assert seen(port, headers=theirs)["headers"].items() >= theirs.items()
    for path in "/v1/jobs", "/v1/session", "/sandboxes", "/healthz":
        assert "File not found" in port.get(path, headers=ours, status=404).text

    answer(api, job, "", b"HTTP/1.1 204 None\r\nSet-Cookie: domain=1; dOmAiN =localhost; Path=/\r\n"
                         b"Set-Cookie: b=2\r\nClear-Site-Data: \"*\"\r\n\r\n", b"")
    headers = port.get("/raw").headers
    assert headers.get_all("Set-Cookie") == ["domain=1; Path=/", "b=2"]
    assert "Clear-Site-Data" not in headers and headers["Referrer-Policy"] == "same-origin"


def private_site(control):
    box = control.create(network={"allowPublicTraffic": False})
    box("POST", "/files?path=site.py", read(SITE))
    box.job.exec(["python3", "site.py", "127.0.0.1", "8000"], detach=True)
    url = f"http://8000-{box.id}.{box.handle['domain']}"
    return box, Port(control.api, url, box.handle["trafficAccessToken"]).await_server()


def test_a_private_port_takes_its_traffic_token_and_nothing_else(api):
    control = Control(api)
    box, port = private_site(control)
    token = box.handle["trafficAccessToken"]
    other = control.create(network={"allowPublicTraffic": False}).handle["trafficAccessToken"]
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "a2V5"}
    for wrong in None, box.id, api.key, box.handle["envdAccessToken"], token[:-1], other:
        stranger = Port(api, port.public_url, wrong)
        assert "E2B-Traffic-Access-Token" in stranger.get("/", status=403).text
        stranger.get("/ws", headers=upgrade, status=403)
        stranger.post("/echo", b"body", status=403)
    Port(api, port.public_url.replace("8000-", "8001-")).get("/", status=403)
    box("GET", "/health", headers={"X-Access-Token": token}, status=401)

    assert token not in json.dumps([seen(port), control("GET", f"/sandboxes/{box.id}").json,
                                    box.job.record, box.run("env")])
    with port.websocket() as exchange:
        assert exchange("a") == "A"
    control("POST", f"/sandboxes/{box.id}/pause")
    Port(api, port.public_url).get("/", status=403)
    assert control("POST", f"/sandboxes/{box.id}/connect").json["trafficAccessToken"] == token
    port.get("/")
    assert "trafficAccessToken" not in control.create(network={"allowPublicTraffic": True}).handle


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_traffic_token_and_its_websockets_die_with_their_key(jobfs, api, end):
    box, port = private_site(Control(api))
    key = jobfs("key", "create", "--tenant", "default", "--json",
                *["--expires", "4s"] * (end == "expired")).json
    handle = Control(api.with_key(key["key"]))("POST", f"/sandboxes/{box.id}/connect").json
    revocable = Port(api, port.public_url, handle["trafficAccessToken"])
    with revocable.websocket() as exchange:
        if end == "revoked":
            jobfs("key", "revoke", key["key_id"])
        wait_until(lambda: exchange("a") is None, "it is cut off")
    assert "revoked" in revocable.get("/", status=403).text
    port.get("/")


def test_a_page_says_why_nothing_answers(jobfs, api, job, port):
    def page(name, status):
        reply = port.get("/", headers={"Host": name}, status=status)
        assert reply.headers["Content-Type"].startswith("text/html")
        return reply.text

    token = port.host[5:37]
    assert "Nothing listens" in page(port.host.replace("8000-", "8001-"), 502)
    assert "proxy" in page(port.host.replace("8000-", "1008-"), 400)
    assert "65535" in page(port.host.replace("8000-", "73536-"), 400)
    for wrong in job.id, "latest", "0" * 32, token[:-1], token + "0", "":
        assert "no such sandbox" in page(port.host.replace(token, wrong), 404)
    port.get("/", headers={"Host": port.host.upper().replace(":", ".:")})

    control = Control(api)
    box = control.create()
    control("POST", f"/sandboxes/{box.id}/pause")
    assert "paused" in page(f"8000-{box.id}.{box.handle['domain']}", 503)
    job.finish()
    jobfs("stop")
    api.serve_again()
    assert "has ended" in page(port.host, 502)


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "TLS"])
def test_a_websocket_lasts_until_its_job_or_the_listener_ends(jobfs, tls):
    if tls:
        host(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=jobfs",
              "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "crt"])
    for end in "cancel", "off", "stop":
        options = ["--tls-cert", "crt", "--tls-key", "key"] * tls
        api, job = Api(jobfs, jobfs("serve", "0", *options).out.strip()), jobfs.create(input=SITE)
        start_site(job)
        job.exec("until (: > /dev/tcp/127.0.0.1/8000) 2>&-; do sleep 0.02; done")
        port = Port.of(api, job, 8000)
        assert port.public_url.startswith("https:" if tls else "http:")
        with port.websocket(tls and "crt") as first, port.websocket(tls and "crt") as second:
            assert [first("a"), second("b"), first("c")] == ["A", "B", "C"]
            jobfs(*{"cancel": ["cancel", job.id], "off": ["serve", "--off"], "stop": ["stop"]}[end])
            assert first() is None and second() is None


def test_traffic_keeps_a_job_from_idling_and_a_silent_connection_does_not(jobfs, api):
    job = jobfs.create(input=SITE, idle_timeout="2s")
    job.exec(f"python3 /inputs/{SITE.name} :: 8000 & "
             "until (: > /dev/tcp/::1/8000) 2>&-; do sleep 0.02; done")
    port = Port.of(api, job, 8000)
    with port.websocket() as exchange:
        for use in [lambda: seen(port)] * 12 + [lambda: exchange("a")] * 12:
            assert use()
            time.sleep(0.2)
        assert exchange() is None
    jobfs("wait", job.id, status=124)
    assert job.ending == ("failure", "idle_timeout")


def test_a_job_has_a_limit_of_requests_that_leaves_the_api_free(api, job, port):
    answer(api, job, "", b"HTTP/1.1 200 OK\r\n\r\nopen")
    with contextlib.ExitStack() as stack:
        statuses = [stack.enter_context(port.open("GET", "/raw")).status for _ in range(258)]
        assert statuses[:250] == [200] * 250 and statuses[-2:] == [429] * 2
        api.get("/v1/jobs")
    wait_until(lambda: port.get("/", status=None).status == 200, "they are given back")


def test_a_domain_of_ones_own_keeps_the_pages_cookie_from_its_neighbours(jobfs):
    write(jobfs.store / "config.yaml", "port_domain: HTTPS://Ports.Example.Test/\n")
    api, job = Api.serve(jobfs), jobfs.create(input=SITE)
    start_site(job)
    port = Port.of(api, job, 8000).await_server()
    assert re.fullmatch(r"https://8000-\w+\.ports\.example\.test", port.public_url)
    assert seen(port)["headers"]["X-Forwarded-Proto"] == "https"

    def sign_in(origin, **options):
        return api.with_key(None).post("/v1/session", {"key": api.key}, **options,
                                       headers={"Origin": origin, "Host": origin.split("/")[2]})

    sign_in("http://jobs.example.test", status=403).complains("port_domain")
    cookie = sign_in("https://jobs.example.test").headers["Set-Cookie"]
    assert cookie.startswith("__Host-jobfs_") and cookie.endswith("; Secure")
    for sent, status in (cookie, 200), (cookie.removeprefix("__Host-"), 401):
        api.with_key(None).get("/v1/jobs", status=status,
                               headers={"Host": "jobs.example.test", "Cookie": sent.split(";")[0]})
    assert sign_in("http://jobs.other.test").headers["Set-Cookie"].startswith("jobfs_")
