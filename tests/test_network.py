"""A job's way to its egress proxy, what is recorded of denials, and `policy set`."""

import contextlib
import ctypes
import errno
import json
import os
import select
import signal
import socket
import threading

import pytest

from harness import host, machine, python, read, wait_until, write

PROXY = ("127.0.0.1", 1008)
TOKEN = "tok-5e1f0c9a7d"


def events_of(job, kind):
    return [event["data"] for event in job.events if event["type"] == kind]


def proxies():
    return [pid for pid, name in machine.descendants().items() if name == "jobfs-egress"]


def status_of(url, *options):
    return ["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", *options, url]


def environment(job):
    return dict(line.split("=", 1) for line in job.exec(["env"]).out.splitlines())


def echoes(sock):
    sock.sendall(b"ping")
    return sock.recv(4) == b"ping"


def connect_every_way(name, port):
    address = socket.gethostbyname(name)
    blocking = socket.create_connection((name, port))
    waiting = socket.socket()
    waiting.setblocking(False)
    assert waiting.connect_ex((address, port)) == errno.EINPROGRESS
    select.select([], [waiting], [])
    assert waiting.connect_ex((address, port)) in (0, errno.EISCONN)
    waiting.setblocking(True)
    bound = socket.create_connection((address, port), source_address=("127.0.0.7", 0))
    mapped = socket.socket(socket.AF_INET6)
    mapped.connect(("::ffff:" + address, port))
    sockets = [blocking, waiting, bound, mapped]
    thread = threading.Thread(target=lambda: sockets.append(socket.create_connection((name, port))))
    thread.start()
    thread.join()
    return [echoes(sock) for sock in sockets]


def test_every_way_to_connect_reaches_the_host_as_its_program(jobfs, network):
    db = network.listen()
    policy = network.policy(db.endpoint(protocol="tcp"), binaries=["/usr/bin/python3"])
    job = jobfs.run(python(connect_every_way, db.name, db.port), policy=policy)
    assert job.json == [True] * 5 and db.connections == 5


def connect_then_echo(address, port, count):
    sockets = [socket.create_connection((address, port)) for _ in range(count)]
    print("connected")
    return sum(map(echoes, sockets))


def test_a_burst_of_connections_loses_none(jobfs, network):
    db = network.listen()
    policy = network.policy(db.endpoint(protocol="tcp"), binaries=["/usr/bin/python3"])
    job = jobfs.create(policy=policy)
    address = job.exec(["getent", "hosts", db.name]).out.split()[0]
    [proxy] = proxies()
    os.kill(proxy, signal.SIGSTOP)  # so that they are more than its socket holds
    try:
        command = job.start(python(connect_then_echo, address, db.port, 300)).expect("connected")
    finally:
        os.kill(proxy, signal.SIGCONT)
    assert command.wait().json == 300


def use_own_servers():
    reached = []
    for family, address in [(socket.AF_INET, ("127.0.0.1", 3128)), (socket.AF_INET, ("", 8080)),
                            (socket.AF_INET, ("127.0.0.9", 0)), (socket.AF_INET6, ("::1", 0)),
                            (socket.AF_UNIX, "/tmp/socket")]:
        with socket.create_server(address, family=family) as server, socket.socket(family) as own:
            own.connect(server.getsockname())
            own.sendall(b"x")
            reached.append(server.accept()[0].recv(1) == b"x")
    assert socket.socket().connect_ex(("127.0.0.1", 8081)) == errno.ECONNREFUSED
    return reached


def test_a_jobs_own_servers_keep_working(jobfs, network):
    job = jobfs.create(policy=network.policy(network.serve().endpoint()))
    assert job.exec(use_own_servers).json == [True] * 5
    job.exec("""echo own > page; busybox httpd -p 8000
                for host in localhost 127.0.0.1 127.0.0.2 jobfs; do
                    test "$(curl -fsS $host:8000/page)" = own
                done""")
    assert events_of(job.finish(), "network.denied") == []


def connect_badly():
    libc = ctypes.CDLL(None, use_errno=True)
    sock, proxy = socket.socket(), b"\2\0" + PROXY[1].to_bytes(2, "big") + b"\x7f\0\0\1" + bytes(8)
    return [libc.connect(*arguments) and errno.errorcode[ctypes.get_errno()] for arguments in [
        (sock.fileno(), ctypes.c_void_p(8), 16), (sock.fileno(), proxy, 4), (999, proxy, 16),
        (sock.fileno(), proxy, 100000), (0, proxy, 16)]]


def test_a_bad_connect_fails_as_it_does_anywhere(jobfs, network):
    job = jobfs.run(connect_badly, policy=network.policy(network.serve().endpoint()))
    assert job.json == ["EFAULT", "EINVAL", "EBADF", "EINVAL", "ENOTSOCK"]


@pytest.mark.parametrize("route", [[], ["--noproxy", "*"]], ids=["proxy", "direct"])
def test_a_program_counts_by_its_file_its_links_and_its_ancestors(jobfs, network, route):
    api = network.serve()
    job = jobfs.create(policy=network.policy(api.endpoint(access="full"), binaries=["/tmp/agent"]))
    curl = status_of(api.url, *route)
    # curl takes a refused CONNECT for a broken connection, and shows no status for it.
    refused = job.exec(curl, status=0 if route else 56)
    assert refused.out == ("403" if route else "000") and api.connections == 0
    job.exec(["ln", "-s", "/usr/bin/curl", "/tmp/agent"])
    assert job.exec(curl).out == "200"
    job.exec(["ln", "-sf", "/usr/bin/timeout", "/tmp/agent"])
    assert job.exec(["timeout", "60", "bash", "-c", '"$@"; true', "-", *curl]).out == "200"
    assert len(api.requests) == 2
    assert [denial["binary"] for denial in events_of(job, "network.denied")] == ["/usr/bin/curl"]


def ask_undumpable(url):
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    sock = socket.create_connection(PROXY)
    sock.sendall(f"GET {url}/ HTTP/1.1\r\nHost: {url.removeprefix('http://')}\r\n\r\n".encode())
    return int(sock.recv(100).split()[1])


@pytest.mark.parametrize("binaries, status", [([], 200), (["/usr/bin/python3"], 403)])
def test_a_program_that_cannot_be_named_gets_what_any_may(jobfs, network, binaries, status):
    api = network.serve(tls=False)
    policy = network.policy(api.endpoint(access="full"), binaries=binaries)
    assert jobfs.run(python(ask_undumpable, api.url), policy=policy).json == status


def flood(address, port):
    def connect():
        for _ in range(200000):
            with socket.socket() as sock:
                sock.connect_ex((address, port))
    print("flooding")
    for _ in range(8):
        threading.Thread(target=connect).start()


@pytest.mark.parametrize("proxy_signal", [signal.SIGCONT, signal.SIGSTOP], ids=["busy", "stuck"])
def test_a_flood_of_connections_delays_no_command_and_no_cancel(jobfs, network, proxy_signal):
    db, other = network.listen(), network.listen("other.example.test")
    job = jobfs.create(policy=network.policy(db.endpoint(protocol="tcp")))
    address = job.exec(["getent", "hosts", db.name]).out.split()[0]
    [proxy] = proxies()
    os.kill(proxy, proxy_signal)
    flooder = job.start(python(flood, address, other.port)).expect("flooding")
    job.exec("echo kept > file")
    job.exec(["sleep", "60"], timeout="100ms", status=124)
    assert flooder.popen.poll() is None
    assert job.cancel().ending == ("interrupted", "cancelled")
    flooder.wait(137)
    assert read(job.files / "file") == b"kept\n" and other.connections == 0 and proxies() == []


def connect_deafly():
    """No packet has so high a TTL, so a blocking connect() would take minutes."""
    least_ttl = 21
    sock = socket.socket()
    sock.setsockopt(socket.IPPROTO_IP, least_ttl, 255)
    print("connecting")
    sock.connect(PROXY)


def test_a_connection_that_never_completes_holds_up_no_other(jobfs, network):
    api = network.serve()
    job = jobfs.create(policy=network.policy(api.endpoint()))
    stuck = job.start(connect_deafly).expect("connecting")
    assert job.exec(status_of(api.url)).out == "200" and stuck.popen.poll() is None
    job.finish()
    stuck.wait(137)


@pytest.mark.usefixtures("job_user")
def test_a_job_without_network_has_no_trace_of_one(jobfs):
    job = jobfs.create()
    assert not [name for name in environment(job) if "PROXY" in name.upper() or "CERT" in name]
    job.exec(["getent", "hosts", "api.example.test"], status=2)
    job.exec(["curl", "-s", "%s:%d" % PROXY], status=7)
    assert proxies() == []


@pytest.mark.usefixtures("job_user")
def test_a_job_gets_only_the_certificates_of_the_operators_file(jobfs, network):
    api = network.serve()
    root = network.authority.file.read_text()
    key = host(["openssl", "genpkey", "-algorithm", "ed25519"]).out
    both = write(jobfs.tmp / "both.pem", ("\ufeff" + root + key).replace("\n", "\r\n").encode())
    network.configure(network={"ca_file": str(both)})
    job = jobfs.create(policy=network.policy(api.endpoint()))
    bundle = job.exec('cat "$SSL_CERT_FILE"').out
    assert root.splitlines()[1] in bundle and "PRIVATE" not in bundle
    assert job.exec(status_of(api.url)).out == "200"
    job.exec('echo >> "$SSL_CERT_FILE"', status=1)


def test_names_resolve_where_the_hosts_etc_is_granted(jobfs, network):
    api = network.serve()
    policy = network.policy(api.endpoint(), filesystem_policy={"read_only": ["/usr", "/etc"]})
    assert jobfs.run(status_of(api.url, "--noproxy", "*"), policy=policy).out == "200"


def test_a_client_with_no_variables_at_all_resolves_and_trusts(jobfs, network):
    api = network.serve()
    job = jobfs.create(policy=network.policy(api.endpoint(access="full")))
    assert job.exec(["env", "-i", *status_of(api.url)]).out == "200"
    # Each asks only for the families that the machine has an address of.
    assert job.exec(["getent", "ahostsv4", api.name]).out.startswith("198.18.")
    assert job.exec(["getent", "ahosts", "ip6-localhost"]).out.startswith("::1 ")


def test_a_denial_is_an_event_and_is_in_the_summary(jobfs, network):
    api = network.serve()
    policy = network.policy(api.endpoint(access="read-only"))
    job = jobfs.run(status_of(api.url + "/a?key=private", "-X", "PUT"), policy=policy)
    [denial] = events_of(job, "network.denied")
    assert denial.items() >= {"host": api.name, "port": api.port, "binary": "/usr/bin/curl",
                              "method": "PUT", "path": "/a", "rule": "mocks", "count": 1}.items()
    assert "private" not in json.dumps(denial) + job.err
    assert "denied 1 attempt:" in job.err and f"jobfs policy suggest {job.id}" in job.err
    assert f"PUT {api.name}:{api.port}/a: {denial['reason']}" in job.err
    kinds = [event["type"] for event in job.events]
    assert kinds.index("network.denied") < kinds.index("command.finished")


def test_each_command_is_shown_its_own_denials(jobfs, network):
    api, other = network.serve(), network.serve("other.example.test")
    job = jobfs.create(policy=network.policy(api.endpoint(access="read-only", enforcement="audit")))
    assert other.name in job.exec(["getent", "hosts", other.name], status=2).err
    assert job.exec(status_of(api.url)).err == ""
    audited = job.exec(status_of(api.url, "-X", "PUT"))
    assert audited.out == "200" and "audit" in audited.err and other.name not in audited.err
    assert [each["method"] for each in events_of(job, "network.audit")] == ["PUT"]
    assert {(each["host"], each["port"]) for each in events_of(job, "network.denied")} == {
        (other.name, None)}


def test_repeats_are_counted_and_kinds_are_capped(jobfs, network):
    api = network.serve(tls=False)
    job = jobfs.run(f"curl -sX PUT '{api.url}/same?[1-123]' '{api.url}/each/[1-1020]' > /dev/null",
                    policy=network.policy(api.endpoint(access="read-only")))
    denials = events_of(job, "network.denied")
    assert [each["count"] for each in denials if each["path"] == "/same"] == [1, 10, 100, 123]
    assert len({each["path"] for each in denials if each["host"]}) == 1000
    assert [each["count"] for each in denials if not each["host"]] == [1, 10, 21]
    assert "denied 1143 attempts" in job.err and len(job.err.splitlines()) < 10


@pytest.mark.usefixtures("job_user")
def test_a_proxy_that_dies_lets_nothing_through_and_takes_no_file(jobfs, network):
    api = network.serve()
    policy = network.policy(api.endpoint())
    job = jobfs.start(f"""echo before > a; curl -fsS {api.url}; read
                          if curl -s {api.url} || curl -s --noproxy '*' {api.url}; then exit 1; fi
                          echo after > b""", policy=policy).expect("hello")
    [proxy] = proxies()
    os.kill(proxy, signal.SIGKILL)
    wait_until(lambda: events_of(job, "network.lost"), "the loss is an event")
    jobfs("policy", "set", job.id, policy, status=1).complains("proxy was lost")
    assert "proxy was lost" in job.send().wait().err
    assert job.statuses == {"a": "available", "b": "available"} and len(api.requests) == 1


def test_a_crashed_daemon_leaves_no_proxy_and_a_whole_record(jobfs, network):
    api = network.serve()
    network.configure(platform_egress={"models": {"name": "models", "endpoints": [api.endpoint()]}})
    job = jobfs.create(policy=write("p.yaml", "version: 1\nartifacts: {allow_extensions: [.a]}\n"))
    assert job.exec(status_of(api.url)).out == "200"
    policy = job.record["policy"]
    jobfs.crash()
    wait_until(lambda: not proxies(), "the proxy has gone")
    assert job.ending == ("interrupted", "daemon_lost") and job.record["policy"] == policy


def hold_connections(*addresses):
    sockets = [socket.create_connection(address) for address in addresses]
    assert all(map(echoes, sockets))
    print("connected")
    input()
    alive = []
    for sock in sockets:
        alive.append(False)
        with contextlib.suppress(OSError):
            alive[-1] = echoes(sock)
    return alive


def test_a_new_policy_closes_what_it_no_longer_allows_and_is_attested(jobfs, network):
    kept, dropped = network.listen(), network.listen("dropped.example.test")
    api = network.serve()
    job = jobfs.create(policy=network.policy(kept.endpoint(protocol="tcp"),
                                             dropped.endpoint(protocol="tcp")))
    old = job.record["policy_hash"]
    addresses = [(each.name, each.port) for each in (kept, dropped)]
    held = job.start(python(hold_connections, *addresses)).expect("connected")
    policy = network.policy(kept.endpoint(protocol="tcp"), api.endpoint())
    change = jobfs("policy", "set", job.id, policy, "--json")
    assert change.err == "" and held.send().wait().json == [True, False]
    assert job.exec(status_of(api.url)).out == "200"

    new = jobfs.run("true", policy=policy).record
    assert change.json == {"job_id": job.id, "policy_version": 2, "policy_hash": new["policy_hash"]}
    assert [(each["status"], each["policy_version"], each["policy_hash"])
            for each in events_of(job, "sandbox.attestation")] == [
        ("succeeded", 1, old), ("succeeded", 2, new["policy_hash"])]
    assert job.finish().record["policy"] == new["policy"]


def test_network_can_be_given_and_taken_away(jobfs, network):
    api = network.serve()
    jobfs.env["TOKEN"] = TOKEN
    job = jobfs.create(secret=f"TOKEN@{api.name}")
    job.exec(status_of(api.url), status=6)
    policy = network.policy(api.endpoint(access="full"), binaries=["/bin/curl"])
    assert "from now on" in jobfs("policy", "set", job.id, policy).err
    job.exec(f'curl -fsS -H "X-Key: $TOKEN" {api.url} --next -fsS --noproxy "*" {api.url}')
    jobfs("policy", "set", job.id, "offline")
    assert "403" in job.exec(["curl", "-sS", api.url], status=56).err
    assert [request.headers["X-Key"] for request in api.requests] == [TOKEN, None]


def test_a_new_policy_is_bound_by_the_operator_and_changes_only_the_network(jobfs, network):
    api, models = network.serve(), network.serve("models.example.test")
    network.configure(network={"mode": "allowlist", "allow": [models.name]},
                      platform_egress={"m": {"name": "m", "endpoints": [models.endpoint()]}})
    job = jobfs.create()
    record = job.record
    jobfs("policy", "set", job.id, network.policy(api.endpoint()), status=1).complains(api.name)
    jobfs("policy", "set", job.id, write("bad.yaml", "version: 1\nnet: {}\n"),
          status=1).complains("bad.yaml:2")
    assert len(events_of(job, "sandbox.attestation")) == 1
    assert "fixed" in jobfs("policy", "set", job.id, network.policy(limits={"pids": 7})).err
    assert job.record["policy"] == record["policy"]
    assert job.exec(status_of(models.url)).out == "200"
    jobfs("policy", "set", job.finish().id, "offline", status=1).complains("has ended")


def test_a_templates_secret_comes_from_the_daemon_and_yields_to_the_callers(jobfs, network):
    api, other = network.serve(), network.serve("other.example.test")
    network.configure(templates={"t": {"secrets": [f"TOKEN@{api.name.upper()}"]},
                                 "unset": {"secrets": [f"UNSET@{api.name}"]}})
    jobfs.env["TOKEN"] = TOKEN
    jobfs("status")
    jobfs.env.update(TOKEN="the-callers", UNSET="too late")
    policy = network.policy(api.endpoint(access="full"), other.endpoint(access="full"))
    options = {"template": "t", "policy": policy}
    script = f'echo $TOKEN; curl -s -H "X-Key: $TOKEN" {api.url} {other.url}'
    assert jobfs.run(script, **options).out.startswith("openshell:resolve:env:TOKEN\n")
    jobfs.run(script, secret=f"TOKEN@{other.name}", **options)
    assert [request.headers["X-Key"] for request in api.requests] == [TOKEN]
    assert [request.headers["X-Key"] for request in other.requests] == ["the-callers"]
    jobfs.refuses("UNSET", "daemon's environment", template="unset")


def test_a_bad_secret_is_refused_without_showing_it(jobfs):
    jobfs.env.update(TOKEN=TOKEN, EMPTY="", CRLF=TOKEN + "\r", LONG=TOKEN * 2000)
    for secret, word in [
        ("TOKEN", "VAR@HOST"), (f"TOKEN={TOKEN}@a.test", "VAR@HOST"),
        (f"{TOKEN}@a.test", "not set"),
        ("TOKEN@", "hosts"), ("TOKEN@https://a.test", "scheme"), ("TOKEN@*.a.test", "wildcard"),
        ("EMPTY@a.test", "empty"), ("CRLF@a.test", "line end"), ("LONG@a.test", "16384"),
        ("TOKEN@" + ",".join(f"h{n}.test" for n in range(33)), "32"),
    ]:
        assert TOKEN not in jobfs.refuses(word, secret=secret).err
    jobfs.refuses("--env TOKEN", secret="TOKEN@a.test", env="TOKEN=x")
    assert jobfs.job_ids == []
    assert "doesn't grant" in jobfs.run("true", secret="TOKEN@a.test").err
