"""The HTTP listener itself: where it listens, whom it admits, and what it makes of bad requests."""

import contextlib
import http.client
import resource
import socket
import ssl
import urllib.parse

import pytest

from harness import KIB, MIB, host, wait_until, write
from harness.api import Api


def certificate(name):
    host(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
          "-nodes", "-subj", "/CN=jobfs", "-addext", "subjectAltName=IP:127.0.0.1",
          "-keyout", f"{name}.key", "-out", f"{name}.crt"])
    return "--tls-cert", f"{name}.crt", "--tls-key", f"{name}.key"


def get_securely(api, trusted, path):
    context = ssl.create_default_context(cafile=f"{trusted}.crt")
    with contextlib.closing(http.client.HTTPSConnection(*api.address, context=context)) as conn:
        conn.request("GET", path)
        return conn.getresponse()


def is_listening(api):
    with socket.socket() as probe:
        return probe.connect_ex(api.address) == 0


def cookie_of(reply):
    return {"Cookie": reply.headers["Set-Cookie"].split(";")[0]}


def path_of(url):
    return urllib.parse.urlsplit(url)._replace(scheme="", netloc="").geturl()


def test_serve_turns_the_listener_on_moves_it_and_turns_it_off(jobfs):
    first = jobfs("serve", "0")
    api = Api(jobfs, first.out.strip())
    assert first.out == f"http://127.0.0.1:{api.address[1]}\n"
    assert f"{api.url}/signin?ticket=" in first.err and "warning" not in first.err
    assert api.get("/healthz").json == {"status": "ok"}
    assert jobfs("serve").out == first.out

    with socket.create_server(("127.0.0.1", 0)) as taken:
        jobfs("serve", f":{taken.getsockname()[1]}", status=1).complains("already in use")
    for address in "localhost", "127.0.0.1:65536", "::1:80", "http://127.0.0.1:80", "a b:80":
        jobfs("serve", address, status=1).complains(address, "HOST:PORT")
    jobfs("serve", "--tenant", "a/b", status=1).complains("tenant")
    jobfs("serve", "--off", "0", status=2).complains("--off")
    assert is_listening(api)

    moved = Api(jobfs, jobfs("serve", "127.0.0.2:0").out.strip())
    assert moved.get("/healthz").status == 200 and not is_listening(api)
    with socket.create_connection(moved.address) as idle:
        moved.get("/healthz")
        assert jobfs("serve", "--off").out == ""
        assert idle.recv(1) == b"" and not is_listening(moved)
    jobfs("serve", "--off")


def test_tls_is_served_and_renewed(jobfs):
    old, new = certificate("old"), certificate("new")
    api = Api(jobfs, jobfs("serve", "0", *old).out.strip())
    address = "%s:%d" % api.address
    assert api.url == f"https://{address}"
    signed_in = get_securely(api, "old", path_of(api.sign_in_url()))
    assert signed_in.headers["Set-Cookie"].endswith("; Secure")

    for options, status, words in [
        ((*old[:2], *new[2:]), 1, "isn't that of"),
        (("--tls-cert", "old.key", *old[2:]), 1, "no certificate"),
        ((*old[:3], "old.crt"), 1, "no private key"),
        ((*old[:3], "missing.key"), 2, "missing.key"),
        (old[:2], 2, "need each other"),
    ]:
        jobfs("serve", address, *options, status=status).complains(words)
    assert get_securely(api, "old", "/healthz").status == 200

    for name in "new.crt", "new.key":
        with open(name, "rb") as saved:
            write(name, b"\xef\xbb\xbf" + saved.read().replace(b"\n", b"\r\n"))
    assert jobfs("serve", address, *new).out.strip() == api.url
    assert get_securely(api, "new", "/healthz").status == 200


def test_the_settings_turn_it_on_at_every_start(jobfs, tmp):
    certificate("own")
    jobfs.configure("listen: 8750x\n")
    jobfs("status", status=1).complains("config.yaml:1", "HOST:PORT")
    jobfs.configure(f"tls: {{cert: {tmp}/own.crt}}\n")
    jobfs("status", status=1).complains("config.yaml:1", "need each other")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "%s:%d" % taken.getsockname()
        jobfs.configure(f"listen: {address}\ntls: {{cert: {tmp}/own.crt, key: {tmp}/own.key}}\n")
        jobfs("status", status=1).complains("config.yaml", address, "already in use")
    for _ in range(2):
        jobfs("status")
        assert get_securely(Api(jobfs, f"https://{address}"), "own", "/healthz").status == 200
        jobfs("stop")


def test_a_key_goes_in_either_header(api):
    nobody = api.with_key(None)
    for headers in [{"X-API-Key": api.key}, {"authorization": f"bearer  {api.key}"},
                    {"X-API-Key": f"{api.key} \t"}, {"Authorization": f"Bearer {api.key} "},
                    {"Authorization": "Basic YTpi", "X-API-Key": api.key}]:
        assert nobody.get("/v1/session", headers=headers).json == {
            "tenant": "default", "key_id": api.key_id, "expires_at": None}
    for key in None, api.key[:-1], api.key + "0", api.key_id, "\xff":
        refused = api.with_key(key).get("/v1/session", status=401).complains("key")
        assert refused.headers["WWW-Authenticate"] == "Bearer"
    nobody.get(f"/v1/session?key={api.key}", status=401)


def test_the_link_signs_in_once_and_signing_out_revokes_its_key(jobfs, api):
    browser = api.with_key(None)
    link = path_of(jobfs("serve", "--tenant", "lab", "--json").json["sign_in_url"])
    assert "Set-Cookie" not in browser.request("HEAD", link, status=303).headers
    reply = browser.get(link, status=303)
    assert reply.headers["Location"] == "/"
    assert {"HttpOnly", "SameSite=Strict"} <= set(reply.headers["Set-Cookie"].split("; "))
    for used in link, "/signin", "/signin?ticket=" + "0" * 32:
        again = browser.get(used, status=303)
        assert "failed" in again.headers["Location"] and "Set-Cookie" not in again.headers

    cookie = cookie_of(reply)
    session = browser.get("/v1/session", headers=cookie).json
    assert session["tenant"] == "lab" and session["expires_at"]
    out = browser.delete("/v1/session", headers={**cookie, "Origin": api.url}, status=204)
    assert "Max-Age=0" in out.headers["Set-Cookie"]
    browser.get("/v1/session", headers=cookie, status=401).complains("revoked")


def test_a_change_with_the_cookie_needs_our_origin(api):
    browser, ours = api.with_key(None), {"Origin": api.url}
    browser.post("/v1/session", {"key": "e2b_0"}, headers=ours, status=401)
    browser.post("/v1/session", {"key": 1}, headers=ours, status=400).complains("key")
    cookie = cookie_of(browser.post("/v1/session", {"key": f" {api.key}\r\n"}, headers=ours))
    for origin in None, "null", "http://127.0.0.1", api.url + "0", api.url + ".example.test":
        headers = {**cookie, "Origin": origin} if origin else cookie
        for route in "DELETE /v1/session", "POST /v1/session", "POST /v1/jobs":
            browser.request(*route.split(), {"key": api.key}, headers, 403).complains("Origin")
    browser.delete("/v1/session", headers={**cookie, **ours}, status=204)
    api.delete("/v1/session", headers={"Origin": "null"}, status=204)
    assert api.get("/v1/session").json["key_id"] == api.key_id


def test_a_key_that_dies_ends_its_streams_and_no_others(jobfs, api):
    job = jobfs.create()
    revoked, expiring = api.as_tenant("default"), api.as_tenant("default", "--expires", "3s")
    streams = [each.open("GET", f"/v1/jobs/{job.id}/stream") for each in (expiring, revoked, api)]
    assert [stream.status for stream in streams] == [200] * 3
    revoked.revoke()
    for stream, client, word in (streams[1], revoked, "revoked"), (streams[0], expiring, "expired"):
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
        client.get("/v1/session", status=401).complains(word)
    jobfs("stop")
    assert b'"interrupted"' in streams[2].read().splitlines()[-2]


def test_bad_requests_get_a_detail_and_leave_the_connection_usable(api):
    conn = api.connect()
    for method, path, body, headers, status, words in [
        ("GET", "/v2/jobs", None, {}, 404, "route"),
        ("PATCH", "/v1/session", "{}", {}, 405, "GET, HEAD, POST, DELETE"),
        ("GET", "/v1/jobs/a%00b", None, {}, 400, "%00"),
        ("GET", "/v1/jobs?q=%00", None, {}, 400, "%00"),
        ("GET", "/v1/jobs/%ff%0a", None, {}, 404, "job"),
        ("GET", "/v1/jobs?" + "a&" * 257, None, {}, 400, "256"),
        ("GET", "/v1/jobs?limit=-1", None, {}, 400, "limit"),
        ("GET", "/v1/jobs?limit=1&limit=2", None, {}, 400, "twice"),
        ("POST", "/v1/jobs", "{\n  nope", {}, 400, "line 2"),
        ("POST", "/v1/jobs", b'{"id": "\xff"}', {}, 400, "isn't JSON"),
        ("POST", "/v1/jobs", '{"id": "a", "id": "b"}', {}, 400, "duplicate"),
        ("POST", "/v1/jobs", "[]", {}, 400, "object"),
        ("POST", "/v1/jobs", '{"a":' * 33, {}, 400, "32 deep"),
        ("POST", "/v1/jobs", b'\xef\xbb\xbf{"odd": "\\"' + b"[" * 99 + b'"}\r\n', {}, 400, "odd"),
        ("POST", "/v1/jobs", " " * (MIB + 1), {}, 413, "1 MiB"),
        ("POST", "/v1/jobs", iter([b" " * MIB] * 8), {}, 413, "1 MiB"),
        ("POST", "/v1/jobs", "{}", {"Content-Encoding": "gzip"}, 415, "Content-Encoding"),
        ("POST", "/v1/jobs", " " * (8 * MIB), {"X-API-Key": "no"}, 401, "key"),
        ("POST", "/v1/session", " " * (5 * KIB), {}, 413, "4 KiB"),
    ]:
        conn.request(method, path, body, {"X-API-Key": api.key, **headers})
        reply = conn.getresponse()
        assert (reply.status, reply.will_close) == (status, False), path
        assert words in reply.read().decode()
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["Content-Security-Policy"].startswith("sandbox")
    conn.close()
    api.get("/healthz", headers={"X-Long": "a" * 50 * KIB})
    api.post("/v1/jobs", headers={"Content-Length": str(2**40)}, status=413)
    with contextlib.suppress(ConnectionResetError):
        api.get("/healthz", headers={"X-Long": "a" * 65 * KIB}, status=431)
    assert api.get("/v1/jobs").json["jobs"] == []


def test_one_tenant_leaves_connections_for_the_others(api):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    other = api.as_tenant("other")
    with contextlib.ExitStack() as open_conns:
        for _ in range(1024):
            conn = open_conns.enter_context(socket.create_connection(api.address, 60))
            conn.sendall(f"POST /v1/jobs HTTP/1.1\r\nHost: a\r\nX-API-Key: {api.key}\r\n"
                         "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
            assert b" 100 " in conn.recv(KIB)
        api.get("/v1/session", status=429).complains("1024")
        other.get("/v1/session")
    wait_until(lambda: api.get("/v1/session", status=None).status == 200, "they have been let go")
