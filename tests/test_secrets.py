"""A job holds placeholders. The real values go to their own hosts, and show nowhere else."""

import base64
import gzip
import json
import threading
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import machine
from harness.mocks import Response

VALUE = 'dummy/v4lue+of "a" t0ken&='
PLACEHOLDER = "openshell:resolve:env:TOKEN"
HIDDEN = "*" * len(VALUE)
BEARER = '-H "Authorization: Bearer $TOKEN"'
CURL = "curl -sS -w ' %{http_code}'"


@pytest.fixture(autouse=True)
def token(jobfs):
    jobfs.env["TOKEN"] = VALUE


def job_for(jobfs, network, *endpoints):
    """With TOKEN bound to the host of the first endpoint."""
    return jobfs.create(policy=network.policy(*endpoints), secret=f"TOKEN@{endpoints[0]['host']}")


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_a_placeholder_is_swapped_in_headers_and_queries(jobfs, network):
    api = network.serve()
    job = job_for(jobfs, network, api.endpoint(access="full"))
    assert job.exec('echo "$TOKEN"').out == PLACEHOLDER + "\n"
    job.exec(f"""set -e
        curl -fsS {BEARER} -H "X-Both: $TOKEN,$TOKEN" -d "$TOKEN" {api.url}
        curl -fsS -u "me:$TOKEN" {api.url}
        curl -fsS -u "$TOKEN" {api.url}
        curl -fsS -u me:plain "{api.url}/?a=$TOKEN&b={quote(PLACEHOLDER)}&c=1"
    """)
    bearer, password, user, query = api.requests
    assert bearer.headers["Authorization"] == f"Bearer {VALUE}"
    assert bearer.headers["X-Both"] == f"{VALUE},{VALUE}"
    assert bearer.body == PLACEHOLDER.encode()
    assert password.headers["Authorization"] == basic(f"me:{VALUE}")
    assert user.headers["Authorization"] == basic(f"{VALUE}:")
    assert query.headers["Authorization"] == basic("me:plain")
    assert query.query == {"a": VALUE, "b": VALUE, "c": "1"}


def test_a_placeholder_is_refused_at_any_other_host(jobfs, network):
    api, other = network.serve(), network.serve("sub.api.example.test")
    job = job_for(jobfs, network, api.endpoint(access="full"), other.endpoint(access="full"))
    for arguments in (f"{BEARER} {other.url}", f'-u "me:$TOKEN" {other.url}',
                      f'"{other.url}/?a=$TOKEN"'):
        answer = job.exec(f"{CURL} {arguments}").out
        assert answer.endswith(" 403") and f"TOKEN is not bound to {other.name}" in answer
    for header in ("X: ${TOKEN}_2", "X: " + "$TOKEN " * 17):
        assert job.exec(f'{CURL} -H "{header}" {api.url}').out.endswith(" 403")
    assert api.requests == other.requests == []
    assert {event["data"]["host"] for event in job.events
            if event["type"] == "network.denied"} == {api.name, other.name}


@pytest.mark.parametrize("fields", [{}, {"access": "full"}], ids=["bare", "rest"])
def test_a_secret_goes_to_port_443_only_over_tls(jobfs, network, fields):
    api = network.serve()
    job = job_for(jobfs, network, api.endpoint(port=443, **fields))
    for route in ("", "--proxytunnel", "--noproxy '*'"):
        answer = job.exec(f"{CURL} {route} {BEARER} http://{api.name}:443/").out
        assert answer.endswith(" 403") and "without TLS" in answer


def test_a_bound_host_is_inspected_unless_its_endpoint_forbids_it(jobfs, network):
    servers = bare, skipped, tcp = [network.serve() for _ in range(3)]
    job = job_for(jobfs, network, bare.endpoint(), skipped.endpoint(tls="skip"),
                  tcp.endpoint(protocol="tcp"))
    job.exec(f"curl -fsS {BEARER} " + " ".join(server.url for server in servers))
    assert [server.requests[0].headers["Authorization"] for server in servers] == [
        f"Bearer {VALUE}", f"Bearer {PLACEHOLDER}", f"Bearer {PLACEHOLDER}"]


def test_an_echo_is_masked(jobfs, network):
    def repeat(request):
        shown = request.headers["Authorization"]
        body = "\n".join([shown, request.target, json.dumps(shown)]).encode()
        if "gzip" in request.headers.get("Accept-Encoding", "") or request.path == "/packed":
            return Response(gzip.compress(body), headers={"Content-Encoding": "gzip"})
        pieces = (bytes([byte]) for byte in body)
        return Response(pieces if request.path == "/pieces" else body, headers={"X-Echo": shown})

    api = network.serve(respond=repeat)
    job = job_for(jobfs, network, api.endpoint(access="full"))
    for path in ("/whole", "/pieces"):
        lines = job.exec(f'curl -fsSi --compressed --suppress-connect-headers {BEARER} '
                         f'"{api.url}{path}?a=$TOKEN"').out.splitlines()
        assert f"X-Echo: Bearer {HIDDEN}" in lines
        assert lines[-3:] == [f"Bearer {HIDDEN}", f"{path}?a=" + "*" * len(quote(VALUE, safe="")),
                              f'"Bearer {HIDDEN}**"']
    assert job.exec(f'curl -fsS -u "me:$TOKEN" {api.url}').out.startswith("Basic " + "*" * 38)
    assert job.exec(f"{CURL} --compressed {BEARER} {api.url}/packed").out.endswith(" 502")


def serve_ranges(body):
    """/capped sends at most 100 bytes, /tiny 3, and /chunks doesn't state the length."""
    def respond(request):
        if "Range" not in request.headers:
            return body
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(body) - int(last), 0)
        part = body[start:int(last) + 1 if first and last else None]
        part = part[:{"/capped": 100, "/tiny": 3}.get(request.path)]
        if not part:
            return Response(status=416, headers={"Content-Range": f"bytes */{len(body)}"})
        headers = {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(body)}"}
        return Response(iter([part[:7], part[7:]]) if request.path == "/chunks" else part,
                        206, headers)
    return respond


def test_ranges_are_served_and_show_no_piece_of_a_secret(jobfs, network):
    digits = "".join(f"{number:03} " for number in range(30))
    shown = HIDDEN + digits + HIDDEN + digits + HIDDEN
    size = len(shown)
    api = network.serve(respond=serve_ranges(shown.replace(HIDDEN, VALUE).encode()))
    job = job_for(jobfs, network, api.endpoint(access="read-only"))

    def fetch(path, *ranges):
        each = f"-sS {BEARER} -w '|%{{http_code}}|%header{{content-range}}\\n' {api.url}{path} -r "
        return job.exec("curl " + " --next ".join(each + one for one in ranges)).out.splitlines()

    def part(first, last):
        return f"{shown[first:last + 1]}|206|bytes {first}-{last}/{size}"

    for path in ("/", "/chunks"):
        assert fetch(path, *(f"{at}-{at + 2}" for at in range(size - 2))) == [
            part(at, at + 2) for at in range(size - 2)]
        assert fetch(path, "150-", "-5", "-9999", f"7-{2 ** 70}", f"{size}-", "9999-") == [
            part(150, size - 1), part(size - 5, size - 1), part(0, size - 1), part(7, size - 1),
            f"|416|bytes */{size}", f"|416|bytes */{size}"]
    assert fetch("/", "0-1,5-6") == [f"{shown}|200|"]
    margin = len(quote(VALUE, safe="")) - 1
    assert fetch("/capped", "100-") == [part(100, 199 - 2 * margin)]
    assert fetch("/tiny", "0-2")[-1] == "|502|"
    job.exec(f'curl -fsS {BEARER} -r 0-9 -H "If-Range: v1" {api.url}')
    assert api.requests[-1].headers["If-Range"] == "v1"


def test_a_part_that_is_cut_in_another_way_shows_no_piece_of_a_secret(jobfs, network):
    body = VALUE.encode() + b" " * 200

    def respond(request):
        if request.path == "/rows":
            return Response("rows", 206, {"Content-Range": "0-9/100"})
        if request.path == "/many":
            return Response(body[:5], 206, {"Content-Type": "multipart/byteranges; boundary=b"})
        asked = next(filter(None, map(request.headers.get, ("x-ms-range", "X-Part", "Range"))))
        first, last = map(int, asked.removeprefix("bytes=").split("-"))
        return Response(body[first:last + 1], int(request.path[1:]),
                        {"Content-Range": f"bytes {first}-{last}/{len(body)}"})

    api = network.serve(respond=respond)
    job = job_for(jobfs, network, api.endpoint(access="read-only"))

    def fetch(path, options=""):
        return job.exec(f"curl -sS -w '|%{{http_code}}' {BEARER} {options} {api.url}{path}").out

    for status in 200, 206:
        for header in "Range", "x-ms-range":
            assert fetch(f"/{status}", f"-H '{header}: bytes=1-3'") == f"***|{status}"
        for options in "", "-r 1-3":
            assert fetch(f"/{status}", f"-H 'X-Part: bytes=1-3' {options}").endswith("|502")
    assert fetch("/many").endswith("|502")
    assert fetch("/rows") == "rows|206"


def test_a_whole_body_passes_though_it_has_a_content_range(jobfs, network):
    whole = {"Content-Range": f"bytes 0-{len(VALUE) + 3}/{len(VALUE) + 4}"}
    api = network.serve(respond=lambda _: Response(f"<<{VALUE}>>", 200, whole))
    job = job_for(jobfs, network, api.endpoint(access="read-only"))
    for options in "", "-r 1-3":
        assert job.exec(f"curl -fsS {BEARER} {options} {api.url}").out == f"<<{'*' * len(VALUE)}>>"


def test_an_upload_keeps_the_range_that_it_writes(jobfs, network):
    api = network.serve()
    job = job_for(jobfs, network, api.endpoint(access="full"))
    job.exec(f"curl -fsS {BEARER} -X PUT -d 1234 -H 'x-ms-range: bytes=4-7' {api.url}")
    assert api.requests[-1].headers.get_all("x-ms-range") == ["bytes=4-7"]


def test_a_masked_stream_is_not_held_up(jobfs, network):
    received = threading.Event()

    def events():
        yield f"first\nthen {VALUE[:9]}".encode()
        received.wait(60)
        yield f"{VALUE[9:]}\nlast {VALUE[:5]}".encode()

    api = network.serve(respond=lambda request: Response(events()))
    job = job_for(jobfs, network, api.endpoint(access="full"))
    client = job.start(f"curl -fsSN {BEARER} {api.url}").expect("first")
    received.set()
    assert client.wait().out == f"then {HIDDEN}\nlast {VALUE[:5]}"


def test_secrets_make_a_head_only_so_large(jobfs, network):
    jobfs.env["TOKEN"] = "v" * 16384
    api = network.serve()
    job = job_for(jobfs, network, api.endpoint(access="full"))
    for count, status in (15, 200), (16, 431):
        headers = '-H "X: $TOKEN" ' * count
        assert job.exec(f"{CURL} {headers} {api.url}").out.endswith(f" {status}")
    alone = f'{CURL} -H Accept: -H User-Agent: "{api.url}/?{"$TOKEN," * 16}"'
    assert job.exec(alone).out.endswith(" 431")


def test_a_value_is_nowhere_but_at_its_host(jobfs, network):
    api = network.serve()
    job = job_for(jobfs, network, api.endpoint(access="read-only"))
    seen = job.exec(f"""
        curl -sS {BEARER} "{api.url}/echo?a=$TOKEN" | tee echo.txt
        curl -sS {BEARER} -X DELETE "{api.url}/echo?a=$TOKEN"
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true
    """).stdout
    assert [request.method for request in api.requests] == ["GET"]
    assert api.requests[0].query == {"a": VALUE}
    for pid in machine.descendants():
        seen += Path(f"/proc/{pid}/cmdline").read_bytes()
    job.finish()
    assert "network.denied" in [event["type"] for event in job.events]
    seen += json.dumps([job.events, job.record]).encode() + (job.files / "echo.txt").read_bytes()
    jobfs("stop")
    seen += b"".join(path.read_bytes() for path in jobfs.store.rglob("*") if path.is_file())
    assert b"v4lue" not in seen
