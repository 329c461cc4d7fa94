"""A job's events over HTTP: the stream, and the pages."""

import contextlib
import errno
import http.client
import itertools
import json
import re
import socket
from pathlib import Path

import pytest

from harness import MIB, SANITIZED, wait_until
from harness.api import Api
from harness.faults import Fault, FaultyDaemon

COMMENT = None


def frames(response):
    """Each frame's event, or COMMENT. Nothing but a whole stored event may carry an id."""
    while first := response.readline():
        lines = [first, *iter(response.readline, b"\n")] if first.endswith(b"\n") else []
        if first.startswith(b":"):
            assert len(lines) == 1
            yield COMMENT
            continue
        event = json.loads(lines[2].removeprefix(b"data: "))
        assert lines[:2] == [b"id: %d\n" % event["id"], b"event: %s\n" % event["type"].encode()]
        assert len(lines) == 3
        yield event


def events(response):
    return filter(None, frames(response))


def follow(api, path, last=None):
    response = api.open("GET", path, headers={} if last is None else {"Last-Event-ID": str(last)})
    assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
    return response


def read_all(api, path, last=None):
    with follow(api, path, last) as response:
        return list(events(response))


def stall(api, path):
    """A reader that has the head of the reply and takes no more, with small buffers on its way."""
    connection = api.connect()
    connection.sock = socket.socket()
    connection.sock.settimeout(connection.timeout)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
    connection.sock.connect(api.address)
    connection.request("GET", path, headers={"X-API-Key": api.key, "Connection": "close"})
    response = connection.getresponse()
    assert response.status == 200
    return response


def test_every_event_comes_once_wherever_the_reader_breaks_off(jobfs, api):
    job = jobfs.create()
    path = f"/v1/jobs/{job.id}/stream"
    steps = [lambda: job.exec("echo a > a.txt; echo b > $'b\\n\\nid: 99\\r.txt'"),
             lambda: job.exec("rm a.txt; exit 3", status=3), job.cancel]

    # While the job runs, with a new connection for each event, and one that stays open.
    with follow(api, path) as steady:
        seen = []
        for step in steps:
            step()
            for _ in job.events[len(seen):]:
                with follow(api, path, seen[-1]["id"] if seen else None) as response:
                    seen.append(next(events(response)))
        stored = job.events
        assert seen == stored == list(events(steady))
    assert stored[-1]["data"]["status"] == "interrupted" and len(stored) > 10

    jobfs("stop")
    api.serve_again()
    for count in range(len(stored) + 2):
        with follow(api, path) as response:
            before = list(filter(None, itertools.islice(frames(response), count)))
        last = before[-1]["id"] if before else 0
        assert before + read_all(api, path, last) == stored
        assert before + read_all(api, f"/v1/jobs/async/job/{job.id}/stream/{last}") == stored

    assert read_all(api, path + "/2", last=5) == stored[5:]
    assert read_all(api, path + "/2", last="") == stored[2:]
    assert read_all(api, path + "/999") == []
    api.get(path + "/-1", status=400).complains("last_event_id")
    api.get(path, headers={"Last-Event-ID": "5x"}, status=400).complains("Last-Event-ID")
    assert api.request("HEAD", path).body == b""
    latest = "/v1/jobs/latest/stream"
    assert read_all(api, latest) == stored
    api.get(latest, headers={"Last-Event-ID": "2"}, status=400).complains("job's id")


def test_a_stream_that_joins_a_busy_job_misses_nothing(jobfs, api):
    job = jobfs.create()
    path = f"/v1/jobs/{job.id}/stream"
    writer = job.start("for i in {1..1500}; do echo $i > $i.txt; done")
    seen = []
    while not seen or seen[-1]["type"] != "command.finished":
        with follow(api, path, len(seen)) as response:
            for event in itertools.islice(events(response), 37):
                seen.append(event)
                if event["type"] == "command.finished":
                    break
    writer.wait()
    assert seen == job.events and len(seen) > 1500


def test_readers_that_stall_hold_up_nobody_and_cost_little(jobfs, api):
    job = jobfs.create()
    path = f"/v1/jobs/{job.id}/stream"
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(stall(api, path)) for _ in range(50 if SANITIZED else 500)]
        job.exec(["true", *["x" * 100_000] * 8])  # two events, each of many windows
        job.exec("for i in {1..300}; do echo $i > $i.txt; done")
        stored = job.finish().events
        assert read_all(api, path) == stored == list(events(stalled[0]))
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{jobfs.pid}/status").read_text())
        assert SANITIZED or int(peak[1]) * 1024 < 256 * MIB

        # What is left of a deleted job's stream can't pass for all of it.
        api.delete(f"/v1/jobs/{job.id}", status=204)
        jobfs.run("true", id=job.id)
        with pytest.raises(http.client.IncompleteRead):
            stalled[1].read()


def test_a_stream_whose_end_cannot_be_stored_is_broken_off(jobfs):
    daemon = FaultyDaemon(jobfs, Fault("sync", 40, errno.EIO, lasts=True))
    api, job = Api.serve(jobfs), jobfs.create()
    path = f"/v1/jobs/{job.id}"
    with follow(api, path + "/stream") as response:
        assert any(job.exec("true", status=(0, 125)).status for _ in range(40))
        assert api.post(path + "/finish").json["end_reason"] == "store_error"
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    api.get("/healthz", status=503)
    daemon.clear_fault()
    wait_until(lambda: api.get("/healthz", status=None).status == 200, "it commits again")
    assert read_all(api, path + "/stream")[-1]["data"]["end_reason"] == "store_error"


def test_events_come_in_pages(jobfs, api):
    job = jobfs.create()
    job.exec("for i in {1..30}; do echo $i > $i.txt; done")
    job.exec("rm 1.txt")
    stored, path = job.events, f"/v1/jobs/{job.id}/events"

    def pages(query):
        found, after = [], 0
        while after is not None:
            page = api.get(f"{path}?after={after}&{query}").json
            assert page["last_event_id"] == stored[-1]["id"]
            found.append(page["events"])
            after = page["next_after"]
        return found

    assert pages("") == pages(f"limit={len(stored)}") == [stored]
    assert pages("limit=7") == [stored[at:at + 7] for at in range(0, len(stored), 7)]
    wanted = [event for event in stored if event["type"] in ("command.started", "artifact.removed")]
    assert pages("limit=1&type=command.started&type=artifact.removed") == [[e] for e in wanted]
    assert pages("type=command") == [[]]
    for query in ["limit=0", "limit=10001", "after=-1", "after=x", "type=a&" * 33]:
        api.get(f"{path}?{query}", status=400).complains(query.split("=")[0])

    for _ in range(3):
        job.exec(["true", *["x" * 100_000] * 10])
    stored = job.events
    large = pages("")
    assert len(large) == 2 and sum(large, []) == stored
