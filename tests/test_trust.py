"""Each kind of client trusts the job's CA, and one that can't be served is told why."""

import shutil

import pytest

from harness import host, python, write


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
