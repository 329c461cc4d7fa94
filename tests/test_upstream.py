"""The egress proxy's far side: names, addresses, certificates and the daemon's own proxy."""

import base64
import contextlib
import os
import re
import socket
import ssl
import struct
import threading
from pathlib import Path

import pytest

from harness import host, machine, python, write
from harness.mocks import Authority, Response, samples
from harness.mocks.servers import HttpServer

PUBLIC, PRIVATE, LINK_LOCAL = "203.0.113.7", "10.1.2.3", "169.254.7.7"


def get(url):
    return f"curl -sS -w ' %{{http_code}}' {url}"


def denials(job):
    return [event["data"] for event in job.events if event["type"] == "network.denied"]


def shake_hands_strictly(name, port):
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.hostname_checks_common_name = False
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(socket.create_connection((name, port)), server_hostname=name) as tls:
        issuer = dict(part[0] for part in tls.getpeercert()["issuer"])
        return [issuer["organizationName"], tls.selected_alpn_protocol()]


def test_a_strict_verifier_accepts_the_proxys_certificates(jobfs, network):
    apis = [network.serve(name) for name in ("api.example.test", "x" * 63 + ".example.test")]
    job = jobfs.create(policy=network.policy(*(api.endpoint(access="full") for api in apis)))
    for api in apis:
        greeted = job.exec(python(shake_hands_strictly, api.name, api.port))
        assert greeted.json == ["jobfs", "http/1.1"]


def test_an_upstream_must_prove_its_name(jobfs, network, tmp):
    good = network.serve("good.example.test")
    stranger = network.serve("a.example.test", tls=Authority(tmp).issue("a.example.test"))
    misnamed = network.serve("b.example.test", tls=network.authority.issue("good.example.test"))
    servers = (good, stranger, misnamed)
    job = jobfs.create(policy=network.policy(*(each.endpoint(access="full") for each in servers)))
    assert job.exec(get(good.url)).out == "hello\n 200"
    assert good.server_names == [good.name]
    for server, cause in ((stranger, "network.ca_file"), (misnamed, "hostname mismatch")):
        answer = job.exec(get(server.url)).out
        assert answer.endswith(" 502") and cause in answer
        assert server.requests == []


def certify(name, subject, *options, mask="utf8only", key=None):
    write("req.cnf", f"[req]\ndistinguished_name=req\nstring_mask={mask}\n")
    keys = ["-key", key] if key else ["-nodes", "-keyout", f"{name}.key", "-newkey", "ec",
                                      "-pkeyopt", "ec_paramgen_curve:P-256"]
    host(["openssl", "req", "-x509", "-config", "req.cnf", "-subj", f"/CN={subject}",
          "-out", f"{name}.pem", *keys, *options])


@pytest.mark.parametrize("trusted", ["root", "respelled", "middle"])
def test_a_chain_may_end_at_any_trusted_certificate(jobfs, network, tmp, trusted):
    authority = ["-addext", "basicConstraints=critical,CA:TRUE"]
    certify("root", "Root", *authority)
    certify("respelled", "Root", *authority, mask="nombstr", key="root.key")
    certify("middle", "Middle", *authority, "-CA", "root.pem", "-CAkey", "root.key")
    certify("leaf", "Leaf", "-addext", "subjectAltName=DNS:*.example.test",
            "-CA", "middle.pem", "-CAkey", "middle.key")
    host("cat middle.pem >> leaf.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("leaf.pem", "leaf.key")
    api = network.serve(tls=context)
    network.configure(network={"ca_file": f"{tmp}/{trusted}.pem"})
    policy = network.policy(api.endpoint(access="full"))
    assert jobfs.run(get(api.url), policy=policy).out == "hello\n 200"


def test_each_job_has_a_ca_of_its_own_and_never_its_key(jobfs, network):
    policy = network.policy(network.serve().endpoint())
    first, second = (jobfs.run('cat "$SSL_CERT_FILE"', policy=policy).out for _ in range(2))
    assert first != second
    assert "PRIVATE KEY" not in first


def test_the_proxy_is_confined(jobfs, network):
    api = network.serve()
    jobfs.create(policy=network.policy(api.endpoint())).exec(get(api.url))
    pid, = [pid for pid, name in machine.descendants().items() if name == "jobfs-egress"]
    status = machine.process_status(pid)
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert Path(f"/proc/{pid}/environ").stat().st_uid == 0  # it isn't dumpable


def test_a_proxy_variable_that_cant_be_used_refuses_only_jobs_with_network(jobfs, network):
    jobfs.env["HTTPS_PROXY"] = "socks5://me:hush@127.0.0.1:1080"
    policy = network.policy(network.serve().endpoint())
    assert "hush" not in jobfs.refuses("https_proxy", "http://", policy=policy).err
    jobfs.run("true")


class Netns:
    """A network namespace that leads nowhere, with a name server where resolv.conf expects one."""

    def __init__(self, authority, stack):
        self.authority, self.stack = authority, stack
        self.answers = {}  # by name: a list of addresses for each lookup, the last for all further
        self.asked = []
        listed = re.search(r"^nameserver\s+([\d.]+)\s", Path("/etc/resolv.conf").read_text(), re.M)
        resolver = listed[1] if listed else "127.0.0.1"
        for address in {PUBLIC, PRIVATE, LINK_LOCAL, resolver} - {"127.0.0.1"}:
            host(["busybox", "ip", "address", "add", f"{address}/32", "dev", "lo"])
        self.socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.socket.bind((resolver, 53))
        thread = threading.Thread(target=self._answer, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self.socket.sendto, b"", (resolver, 53))

    def serve(self, name, respond=samples, tls=True):
        """Listens on every address, and unlike the other mocks is not in network.hosts."""
        server = HttpServer(name, respond, self.authority.issue(name) if tls else None)
        self.stack.callback(server.close)
        return server

    def _answer(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, asker = received
            end = query.index(0, 12)
            name = re.sub(rb"[\x01-\x1f]", b".", query[13:end]).decode()
            addresses = []
            if query[end + 2] == 1:
                self.asked.append(name)
                turns = self.answers.get(name, [[]])
                addresses = turns[min(self.asked.count(name), len(turns)) - 1]
            flags = 0x8180 if name in self.answers else 0x8183
            records = [struct.pack(">HHHIH", 0xc00c, 1, 1, 0, 4) + socket.inet_aton(address)
                       for address in addresses]
            self.socket.sendto(query[:2] + struct.pack(">5H", flags, 1, len(records), 0, 0)
                               + query[12:end + 5] + b"".join(records), asker)


@pytest.fixture
def netns(network, monkeypatch):
    """Moves this thread, and so the daemon and the mocks that it starts, into a Netns."""
    create_server = socket.create_server
    with machine.loopback_only(), contextlib.ExitStack() as stack:
        monkeypatch.setattr(socket, "create_server", lambda _, **options: create_server(
            ("0.0.0.0", 0), **options))
        network.configure()
        yield Netns(network.authority, stack)


@pytest.mark.root_only
def test_a_name_is_resolved_once_and_only_when_it_is_granted(jobfs, network, netns):
    def own_address(request):
        return next(iter(api.open)).getsockname()[0]

    api = netns.serve("api.example.test", own_address)
    netns.answers = {api.name: [["127.0.0.1", PUBLIC], ["127.0.0.1"]], "other.test": [[PUBLIC]]}
    job = jobfs.create(policy=network.policy(api.endpoint(access="full")))
    assert job.exec(get(api.url)).out == f"{PUBLIC} 200"
    assert job.exec(get(api.url), status=None).out.endswith(" 403")
    job.exec("curl https://other.test || curl --noproxy '*' https://other.test", status=6)
    assert netns.asked == [api.name] * 2
    assert api.connections == 1


@pytest.mark.root_only
def test_the_address_behind_a_name_is_evaluated(jobfs, network, netns):
    cases = {
        "exact.example.test": (PRIVATE, 200),
        "loop.example.test": ("127.0.0.1", 403),
        "link.example.test": (LINK_LOCAL, 403),
        "zero.example.test": ("0.0.0.0", 403),
        "public.wild.test": (PUBLIC, 200),
        "private.wild.test": (PRIVATE, 403),
        "private.listed.test": (PRIVATE, 200),
    }
    server = netns.serve("any", tls=False)
    netns.answers = {name: [[address]] for name, (address, _) in cases.items()}
    endpoints = [server.endpoint(host=name, access="full")
                 for name in [*cases, "missing.example.test"] if "example" in name]
    job = jobfs.create(policy=network.policy(
        *endpoints, server.endpoint(host="*.wild.test", access="full"),
        server.endpoint(host="*.listed.test", access="full", allowed_ips=["10.1.0.0/16"])))
    for name, (_, status) in cases.items():
        assert job.exec(get(f"{name}:{server.port}")).out.endswith(f" {status}"), name
    assert server.connections == 3
    assert {each["host"] for each in denials(job)} == {
        name for name, (_, status) in cases.items() if status == 403}
    missing = job.exec(get(f"missing.example.test:{server.port}")).out
    assert missing.endswith(" 502") and "resolve missing.example.test" in missing


@pytest.mark.root_only
def test_a_secret_goes_to_a_public_address_only_over_tls(jobfs, network, netns):
    plain, secure = netns.serve("any", tls=False), netns.serve("public.test")
    netns.answers = {"public.test": [[PUBLIC]], "private.test": [[PRIVATE]]}
    jobfs.env["TOKEN"] = "dummy-value"
    policy = network.policy(plain.endpoint(host="public.test"), plain.endpoint(host="private.test"),
                            secure.endpoint())
    job = jobfs.create(policy=policy, secret="TOKEN@public.test,private.test")
    public, private = (f"{name}.test:{plain.port}" for name in ("public", "private"))
    # The second request reuses the connection of the first, which has no secret.
    answers = job.exec(get(f'{public}/a "{public}/b?key=$TOKEN"')).out
    assert " 200" in answers and answers.endswith(" 403") and "without TLS" in answers
    for url in private, secure.url:
        assert job.exec(get(f'"{url}/c?key=$TOKEN"')).out.endswith(" 200")
    assert plain.seen == ["GET /a", "GET /c?key=dummy-value"]
    assert secure.seen == ["GET /c?key=dummy-value"]


@pytest.mark.root_only
def test_names_still_resolve_once_resolv_conf_is_replaced(jobfs, network, netns, tmp):
    def replace(text):
        os.rename(write("/etc/resolv.new", text), "/etc/resolv.conf")

    api, text = netns.serve("api.example.test"), Path("/etc/resolv.conf").read_text()
    netns.answers = {api.name: [[PUBLIC]]}
    # tests/run has given this half a mount namespace of its own.
    host("mkdir upper work; timeout 30 mount -t overlay overlay /etc"
         f" -o lowerdir=/etc,upperdir={tmp}/upper,workdir={tmp}/work")
    try:
        replace(text)
        job = jobfs.create(policy=network.policy(api.endpoint(access="full")))
        replace(text + "# renewed\n")
        assert job.exec(get(api.url)).out == "hello\n 200"
    finally:
        machine.unmount("/etc")


def pump(read, sink):
    with contextlib.suppress(OSError):
        while data := read(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def act_as_proxy(request):
    def tunnel(sock, reader):
        with socket.create_connection(("127.0.0.1", request.target.rpartition(":")[2])) as far:
            back = threading.Thread(target=pump, args=(far.recv, sock), daemon=True)
            back.start()
            pump(reader.read1, far)
            back.join()

    if request.headers["Proxy-Authorization"] != "Basic " + base64.b64encode(b"me:p@ss").decode():
        return Response(status=407)
    if request.method == "TRACE":
        return request.head
    return Response(then=tunnel) if request.method == "CONNECT" else "forwarded\n"


@pytest.mark.root_only
def test_the_daemons_own_proxy_is_used(jobfs, network, netns):
    parent = netns.serve("gateway.test", act_as_proxy, tls=False)
    inspected, relayed = netns.serve("a.example.test"), netns.serve("b.example.test")
    plain, exempt = netns.serve("c.example.test", tls=False), netns.serve("d.exempt.test")
    inner, operators = netns.serve("inner.example.test"), network.serve("own.example.test")
    netns.answers = {parent.name: [["127.0.0.1"]], exempt.name: [[PUBLIC]],
                     inner.name: [[PUBLIC, LINK_LOCAL]]}
    url = f"http://me:p%40ss@{parent.name}:{parent.port}"
    jobfs.env.update(HTTPS_PROXY=url, http_proxy=url, NO_PROXY="localhost,.exempt.test")
    job = jobfs.create(policy=network.policy(relayed.endpoint(), *(
        each.endpoint(access="full") for each in (inspected, plain, exempt, inner, operators))))

    for server in (inspected, relayed, exempt, operators):
        assert job.exec(get(server.url)).out == "hello\n 200"
        assert "Proxy-Authorization" not in server.requests[0].headers
    assert job.exec(get(plain.url + "/a?b")).out == "forwarded\n 200"
    assert job.exec(get(inner.url)).out.endswith(" 403")
    assert parent.seen == [f"CONNECT {inspected.name}:{inspected.port}",
                           f"CONNECT {relayed.name}:{relayed.port}", f"GET {plain.url}/a?b"]
    assert parent.name not in job.exec("env").out
    assert "Proxy-Authorization: Basic **********==" in job.exec(get(f"-X TRACE {plain.url}")).out


@pytest.mark.root_only
def test_a_refusal_by_the_daemons_proxy_is_explained(jobfs, network, netns):
    parent, api = netns.serve("gateway", act_as_proxy, tls=False), netns.serve("a.test")
    netns.answers = {api.name: [[PUBLIC]]}
    jobfs.env["https_proxy"] = f"me:wrong@127.0.0.1:{parent.port}"
    answer = jobfs.run(get(api.url), policy=network.policy(api.endpoint(access="full"))).out
    assert answer.endswith(" 502") and "https_proxy answered 407" in answer
    assert "wrong" not in answer
    assert api.connections == 0
