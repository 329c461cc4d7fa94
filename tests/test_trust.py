"""Each kind of client trusts the job's CA, and one that can't be served is told why."""

import os
import shutil

import pytest

from harness import python, read, write
from harness.images import file, import_busybox, sh


def events_of(job, kind):
    return [event["data"] for event in job.events if event["type"] == kind]


def inspected(network):
    server = network.serve()
    return server, network.policy(server.endpoint(access="read-only"))


def test_a_rejected_handshake_is_an_event_and_in_the_summary(jobfs, network):
    server, policy = inspected(network)
    job = jobfs.create(policy=policy, input=network.authority.file)
    assert "handshake" not in job.exec(f"curl -fsS {server.url}").err
    for version in ("1.2", "1.3"):
        result = job.exec(f"curl -s --tls-max {version} --cacert /inputs/ca.pem --capath /tmp "
                          f"{server.url}", status=60)
        assert "the TLS handshake failed in 1 attempt" in result.err
        assert f"{server.name}:{server.port}: the client rejected the job's" in result.err
    event = events_of(job.finish(), "network.handshake_failed")[-1]
    assert (event["host"], event["rule"], event["count"]) == (server.name, "mocks", 2)
    assert event["binary"].endswith("/curl") and "$SSL_CERT_FILE" in event["reason"]
    assert events_of(job, "network.denied") == []


def speak_http2(name, port, protocols):
    import socket
    import ssl
    sock = socket.create_connection((name, port))
    if protocols is not None:
        context = ssl.create_default_context()
        context.set_alpn_protocols(protocols)
        sock = context.wrap_socket(sock, server_hostname=name)
        assert sock.selected_alpn_protocol() == ("h2" if protocols else None)
    sock.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
    frames = sock.makefile("rb").read()
    assert frames[:9] == b"\0\0\0\4\0\0\0\0\0" and frames[12] == 7
    assert int.from_bytes(frames[9:12], "big") == len(frames) - 18
    print(frames[26:].decode())


def test_an_http2_client_is_told_the_way_round(jobfs, network):
    server, policy = inspected(network)
    job = jobfs.create(policy=policy)
    for protocols in (["grpc-exp", "h2"], [], None):
        result = job.exec(python(speak_http2, server.name, server.port, protocols))
        for text in (result.out, result.err):
            assert "HTTP/2, as gRPC" in text and "tls: skip" in text
    assert {event["cause"] for event in events_of(job, "network.denied")} == {"http2"}
    assert job.exec(f"curl -fsS --http2 {server.url}").out == "hello\n"


FETCH_IN_JAVA = """
public class Fetch {
    public static void main(String[] arguments) throws Exception {
        new java.net.URL(arguments[0]).openStream().transferTo(System.out);
    }
}
"""


def needs(*programs):
    for program in programs:
        if not shutil.which(program, path="/usr/bin:/bin"):
            pytest.skip(f"needs {program}")


def job_with_network(jobfs, policy, when, **options):
    if when == "at once":
        return jobfs.create(policy=policy, **options)
    job = jobfs.create(**options)
    jobfs("policy", "set", job.id, policy)
    return job


@pytest.mark.kernel
@pytest.mark.parametrize("when", ["at once", "later"])
def test_the_systems_stores_have_the_ca(jobfs, network, when):
    server, policy = inspected(network)
    job = job_with_network(jobfs, policy, when, input=network.authority.file)
    bundle = "--cacert /etc/ssl/certs/ca-certificates.crt --capath /tmp"
    stores = [bundle if when == "at once" else "--cacert /.ca-bundle.pem --capath /tmp"]
    if os.path.exists("/var/lib/dpkg/status"):  # for the copy of /etc, which tests/vm has none of
        stores += [bundle, "--cacert /inputs/ca.pem --capath /etc/ssl/certs"]
        job.exec("grep -q CACertificates /etc/chromium/policies/managed/jobfs.json")
    for store in stores:
        assert job.exec(f"env -i curl -fsS {store} {server.url}").out == "hello\n"
    job.exec("! touch /.ca/new && ! tee /.ca/cacerts < /dev/null && ! rm -f /.ca/system.pem")


def test_a_job_without_network_has_the_hosts_stores(jobfs):
    stores = [path for path in ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/java/cacerts")
              if os.path.exists(path)]
    assert jobfs.run(["cat", *stores]).stdout == b"".join(map(read, stores))


def test_java_trusts_the_ca_and_says_nothing_of_it(jobfs, network):
    needs("java", "keytool")
    server, policy = inspected(network)
    job = jobfs.create(policy=policy, input=write("Fetch.java", FETCH_IN_JAVA))
    result = job.exec(["java", "-XX:TieredStopAtLevel=1", "/inputs/Fetch.java", server.url])
    assert (result.out, result.err) == ("hello\n", "")
    count = job.exec("grep -c BEGIN $SSL_CERT_FILE").out.strip()
    assert f"contains {count} entries" in job.exec("keytool -list -cacerts -storepass changeit").out


@pytest.mark.parametrize("store", ["nss", "policy"])
def test_chromium_trusts_the_ca(jobfs, network, store):
    needs("chromium")
    server, policy = inspected(network)
    other = {"nss": "/etc/chromium/policies/managed/jobfs.json", "policy": "~/.pki"}[store]
    job = jobfs.run(f"rm -r {other} && chromium --headless --no-sandbox --disable-gpu "
                    f"--disable-background-networking --dump-dom {server.url}",
                    policy=policy, writable_root=True)
    assert "hello" in job.out


@pytest.mark.parametrize("when", ["at once", "later"])
def test_nss_has_the_ca_and_a_database_of_its_own(jobfs, network, when):
    needs("certutil")
    job = job_with_network(jobfs, inspected(network)[1], when)
    job.exec("certutil -d sql:$HOME/.pki/nssdb -N --empty-password")
    assert "C,," in job.exec("certutil -d sql:$HOME/.pki/nssdb -L -h all").out


@pytest.mark.parametrize("when", ["at once", "later"])
def test_a_home_that_is_the_artifacts_stays_empty(jobfs, network, when):
    image = import_busybox(jobfs)
    job = job_with_network(jobfs, inspected(network)[1], when, image=image, artifacts_dir="/root")
    assert job.exec(["sh", "-c", "echo ~; ls -A ~"]).out == "/root\n"


def test_an_image_is_led_to_the_ca_and_keeps_nothing_of_it(jobfs, network):
    _, policy = inspected(network)
    security = "opt/java/openjdk/lib/security"
    image = import_busybox(jobfs, file(f"{security}/cacerts", "own\n"),
                           file("etc/pki/tls/certs/ca-bundle.crt"), file("etc/ssl/cert.pem"),
                           file("etc/firefox/policies/policies.json", "own\n"))
    check = ["sh", "-ec", f"""
        cmp /.ca/cacerts /{security}/jssecacerts
        cmp $SSL_CERT_FILE /etc/pki/tls/certs/ca-bundle.crt
        cmp $SSL_CERT_FILE /etc/ssl/cert.pem
        cmp /.ca/pkcs11.txt ~/.pki/nssdb/pkcs11.txt
        cat /{security}/cacerts /etc/firefox/policies/policies.json
        touch /{security}/new ~/.pki/nssdb/cert9.db; chown -hR 0 /etc /opt"""]
    job = jobfs.run(check, image=image, policy=policy)
    assert job.out == "own\nown\n"
    assert not any(b"CERTIFICATE" in read(path) for path in (job.dir / "root").rglob("*")
                   if path.is_file() and not path.is_symlink())
    jobfs("commit", job.id, "next")
    assert jobfs.run(check, image="next", policy=policy).out == "own\nown\n"

    later = jobfs.create(image=image)
    later.exec(["sh", "-c", f"test ! -e /{security}/jssecacerts"])
    jobfs("policy", "set", later.id, policy)
    later.exec(["sh", "-c", f"test -s /{security}/jssecacerts && test -s $SYSTEM_WGETRC"])


BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def test_an_images_bundle_is_left_alone_if_it_is_huge(jobfs, network):
    _, policy = inspected(network)
    size = 9 << 20
    job = jobfs.create(image=import_busybox(jobfs, file(BUNDLE[1:], bytes(size))))
    jobfs("policy", "set", job.id, policy)
    assert job.exec(["stat", "-c", "%s", BUNDLE]).out == f"{size}\n"


def test_a_job_gets_network_whatever_is_at_its_bundles_path(jobfs, network):
    _, policy = inspected(network)
    image = import_busybox(jobfs, file(BUNDLE[1:], "own\n"), file("etc/other", "own\n"))
    is_intact = f"test $(cat {BUNDLE}) = own"
    fill = "for size in 64k 1k 1; do dd if=/dev/zero bs=$size >> /full || true; done"
    for options, prepare, check in [
        ({}, f"rm {BUNDLE}; mkfifo {BUNDLE}", f"test -p {BUNDLE}"),
        ({}, f"rm {BUNDLE}; mkdir {BUNDLE}", f"rmdir {BUNDLE}"),
        ({}, f"ln -sf /etc/other {BUNDLE}", is_intact),
        ({"read_only_root": True}, "true", is_intact),
        ({"root_bytes": "1M"}, fill, is_intact),
        ({"root_bytes": "1M"}, f"yes | head -c 3900 | tee {BUNDLE} > /tmp/old; {fill}",
         f"cmp {BUNDLE} /tmp/old"),
        ({"root_bytes": "1M"}, f"echo own > {BUNDLE}; {fill}", is_intact),
    ]:
        job = jobfs.create(image=image, **options)
        job.exec(sh(prepare))
        jobfs("policy", "set", job.id, policy)
        job.exec(sh(f"test -s $SSL_CERT_FILE; {check}"))
