"""E2B's protocol where no call of the SDK for JavaScript leads, and what a sandbox is as a job."""

import base64
import concurrent.futures
import gzip
import json
import os
import queue
import shutil
from contextlib import ExitStack

import pytest

from harness import MIB, machine, read, sha256, wait_until, write
from harness.api import Api
from harness.artifacts import png
from harness.e2b import Box, Control, frame, frames, start

START, WATCH = "/process.Process/Start", "/filesystem.Filesystem/WatchDir"
CONNECT = "/process.Process/Connect"
CONTROL_CALLS = [("GET", "/sandboxes/ID"), ("DELETE", "/sandboxes/ID"),
                 *(("POST", path) for path in ["/sandboxes/ID/connect", "/v2/sandboxes/ID/connect",
                                               "/sandboxes/ID/timeout", "/sandboxes/ID/pause"])]
OTHER_CONTROL_CALLS = [(method, path) for method in ["GET", "POST"]
                       for path in ["/sandboxes", "/v2/sandboxes", "/templates"]]
SANDBOX_CALLS = [("GET", "/health"), ("GET", "/files?path=f"), ("POST", "/files?path=f"),
                 *(("POST", f"/process.Process/{name}") for name in """
                     Start Connect StreamInput List SendInput CloseStdin SendSignal Update
                     """.split()),
                 *(("POST", f"/filesystem.Filesystem/{name}") for name in """
                     Stat ListDir MakeDir Move Remove WatchDir CreateWatcher GetWatcherEvents
                     RemoveWatcher""".split())]


@pytest.fixture
def control(api):
    return Control(api)


@pytest.fixture
def box(control):
    return control.create()


def form(*parts, end=b"--B--\r\n"):
    return b"".join(b'--B\r\nContent-Disposition: form-data; name="%s"; filename="%s"\r\n\r\n%s\r\n'
                    % part for part in parts) + end


def test_no_call_passes_without_its_own_key_or_token(api, control, box):
    box("POST", "/files?path=f", b"secret")
    revocable, stranger = api.as_tenant("default"), Control(api.as_tenant("other"))
    revoked = Box(api, Control(revocable)("POST", f"/sandboxes/{box.id}/connect").json)
    revocable.revoke()
    for method, path in CONTROL_CALLS + OTHER_CONTROL_CALLS:
        for caller in Control(api.with_key(None)), Control(revocable), box:
            assert caller(method, path.replace("ID", box.id), status=401).json["code"] == 401
    for method, path in CONTROL_CALLS:
        assert "never" in stranger(method, path.replace("ID", box.id), status=404).json["message"]
        control(method, path.replace("ID", box.job.record["job_id"]), status=404)

    tokens = ["", "x", api.key, revoked.headers["X-Access-Token"],
              control.create().headers["X-Access-Token"], box.headers["X-Access-Token"][:-1]]
    theirs = stranger.create().headers["X-Access-Token"]
    for method, path in SANDBOX_CALLS:
        control(method, path, {"path": "f"}, status=401)
        for token in tokens:
            box(method, path, {"path": "f"}, {"X-Access-Token": token}, status=401)
        assert b"never was" in box(method, path, {"path": "f"}, {"X-Access-Token": theirs},
                                   status=None).body
    assert box.run("cat f") == "secret" and box.job.record["usage"]["commands"] == 1


def test_replies_have_what_the_python_sdk_insists_on(control, box):
    assert {"templateID", "sandboxID", "clientID", "envdVersion"} <= set(box.handle)
    [listed] = control("GET", "/v2/sandboxes").json
    assert listed == control("GET", f"/sandboxes/{box.id}").json
    assert set(listed) >= set("""sandboxID templateID clientID envdVersion startedAt endAt state
                                 cpuCount memoryMB diskSizeMB""".split())
    assert listed["jobID"] == box.job.record["job_id"]
    control("POST", f"/sandboxes/{box.id}/pause", status=204)
    assert control("POST", f"/sandboxes/{box.id}/pause", status=409).json["code"] == 409
    control("POST", f"/sandboxes/{box.id}/timeout", {"timeout": 1}, status=409)
    assert control("POST", f"/sandboxes/{box.id}/connect", status=201).json == box.handle


def test_a_watcher_is_polled(control, box):
    watcher = box.files("CreateWatcher", {"path": "/tmp", "recursive": True})
    assert box.files("GetWatcherEvents", watcher) == {"events": []}
    box.run("mkdir /tmp/d")
    seen = []
    wait_until(lambda: seen.extend(box.files("GetWatcherEvents", watcher)["events"]) or seen,
               "it has an event")
    assert seen == [{"name": "d", "type": "EVENT_TYPE_CREATE"}]
    assert control.create().files("GetWatcherEvents", watcher, status=404)["code"] == "not_found"
    assert box.files("RemoveWatcher", watcher) == {}
    box.files("RemoveWatcher", watcher, status=404)


def test_streamed_input_is_passed_on_as_it_comes(box):
    def typed(text):
        return frame({"data": {"input": {"stdin": base64.b64encode(text).decode()}}})

    with box.open(START, start("head -c 2; head -c 2")) as response:
        events, received = (each["event"] for each in frames(response)), queue.Queue()

        def keys(pid):
            yield frame({"start": {"process": pid}}) + typed(b"ab") + frame({"keepalive": {}})
            received.put(next(events))
            yield from (bytes([byte]) for byte in typed(b"cd"))

        assert box.stream("/process.Process/StreamInput", keys(next(events)["start"])) == [{}, {}]
        assert [received.get(), next(events)] == [{"data": {"stdout": "YWI="}},
                                                  {"data": {"stdout": "Y2Q="}}]


def output_of(events):
    return b"".join(base64.b64decode(each["event"]["data"]["stdout"]) for each in events)


def test_a_late_subscriber_gets_the_start_and_what_follows(box):
    with box.open(START, start("echo early; cat", tag="t")) as first, ExitStack() as stack:
        events, process = frames(first), {"process": {"tag": "t"}}
        started = next(events)
        assert output_of([next(events)]) == b"early\n"
        late = [frames(stack.enter_context(box.open(CONNECT, frame(process)))) for _ in range(15)]
        assert [next(each) for each in late] == [started] * 15
        assert box.stream(CONNECT, frame(process))[0]["error"]["code"] == "resource_exhausted"
        box("POST", "/process.Process/SendInput", {**process, "input": {"stdin": "bGF0ZQ=="}})
        box("POST", "/process.Process/CloseStdin", process)
        for each in [events, *late]:
            *output, end, last = each
            assert (output_of(output), end["event"]["end"]["exitCode"], last) == (b"late", 0, {})
    assert box.stream(CONNECT, frame(process))[0]["error"]["code"] == "not_found"


@pytest.mark.parametrize("then", ["reads", "leaves", "kills"])
def test_a_subscriber_that_does_not_read_holds_its_command_up(api, box, then):
    def logged():
        path = f"/v1/jobs/{box.job.record['job_id']}/logs/stdout"
        return int(api.request("HEAD", path).headers["Content-Length"])

    def has_stalled():
        before = logged()
        box.run("true")
        return 0 < before == logged()

    def has_ended():
        return box("POST", "/process.Process/List", {}).json == {"processes": []}

    with box.open(START, start(f"head -c {48 * MIB} /dev/zero")) as response:
        events = frames(response)
        process = next(events)["event"]["start"]
        wait_until(has_stalled, "the command is held up")
        assert logged() < 32 * MIB and not has_ended()
        if then == "kills":
            box("POST", "/process.Process/SendSignal",
                {"process": process, "signal": "SIGNAL_SIGKILL"})
            wait_until(has_ended, "it has ended unread")
        if then != "leaves":
            *output, end, _ = events
            assert len(output_of(output)) == logged()
            assert (end["event"]["end"]["exitCode"] == 0) == (then == "reads")
    wait_until(has_ended, "it has ended")
    assert (logged() == 48 * MIB) == (then != "kills")


def test_a_silent_stream_is_kept_alive_until_its_deadline(box):
    headers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "2500"}
    first, *between, last = box.stream(WATCH, frame({}), headers)
    assert first == {"start": {}} and last["error"]["code"] == "deadline_exceeded"
    assert between and all(each == {"keepalive": {}} for each in between)


def test_bad_frames_get_the_protocols_errors(box):
    good = start("touch ran")
    for body, words in [
        (b"", "no message"), (good[:3], "middle of a frame"), (good[:-1], "middle of a frame"),
        (good + good, "more than one"), (frame({}, flags=1), "flags"), (frame(b"{"), "JSON"),
        (frame([]), "object"), (b"\0\xff\xff\xff\xff", "larger than 16 MiB"),
        (frame(b'{"a":' * 99), "nested"), (frame({}), "process.cmd"),
        (frame({"a": [{}] * 70000}), "65536 values"),
        (frame({"process": {"cmd": 7}}), "process.cmd"),
        (frame({"process": {"cmd": "a\0"}}), "NUL"),
        (frame({"process": {"cmd": "a", "envs": {"a=": ""}}}), "process.envs"),
        (start("true", pty={"size": {"cols": 70000}}), "pty.size.cols"),
    ]:
        [end] = box.stream(START, body)
        assert end["error"]["code"] == "invalid_argument" and words in end["error"]["message"]
    [end] = box.stream(START, good, {"Content-Type": "application/connect+proto"})
    assert end["error"]["code"] == "unimplemented"
    [end] = box.stream(START, good, {"Connect-Timeout-Ms": "soon"})
    assert "Connect-Timeout-Ms" in end["error"]["message"]
    assert box.job.record["usage"]["commands"] == 0


def test_bad_bodies_and_paths_get_the_protocols_errors(control, box):
    for body, words in [(b"{", "JSON"), ({"timeout": -1}, "timeout"), ({"timeout": "9"}, "timeout"),
                        ({"metadata": {"a": 1}}, "metadata"), ({"envVars": []}, "envVars")]:
        refusal = control("POST", "/sandboxes", body, status=400).json
        assert refusal["code"] == 400 and words in refusal["message"]
    for query in "limit=0", "state=gone", "nextToken=x", "metadata=a", "startedAfter=now":
        refusal = control("GET", f"/v2/sandboxes?{query}", status=400).json
        assert query.split("=")[0] in refusal["message"]
    for method, body in [("Stat", b"["), ("Stat", {"path": 1}), ("Stat", {"path": "a\0"}),
                         ("Stat", {"path": "a/" * 3000}), ("MakeDir", {"path": "a" * 300}),
                         ("ListDir", {"depth": -1}), ("Move", {"source": "a"}), ("Remove", {})]:
        assert box.files(method, body, status=400)["code"] == "invalid_argument"
    assert box.files("Chmod", {}, status=501)["code"] == "unimplemented"
    assert len(control("GET", "/sandboxes").json) == 1


def test_false_or_empty_is_accepted_only_where_it_is_known_to_ask_for_nothing(control, box):
    for body, name in [
        ({"allowInternetAccess": False}, "allowInternetAccess"), ({"newLimit": 0}, "newLimit"),
        ({"network": {"allowIn": []}}, "network.allowIn"), ({"mcp": {"search": {}}}, "mcp"),
        ({"network": {"allow_public_traffic": False}}, "network.allow_public_traffic"),
        ({"network": {"egressProxy": {"address": ""}}}, "network.egressProxy"),
        ({"network": {"allowOut": ["a.example.test"]}}, "network.allowOut"),
        ({"network": {"allowOut": [], "denyOut": ["0.0.0.0/0"]}}, "network.denyOut"),
    ]:
        assert control("POST", "/sandboxes", body, status=501).json["message"].startswith(name)
    for body in ({"network": False}, {"network": {"allowPublicTraffic": 0}}, {"templateID": ""},
                 {"network": {"allowPublicTraffic": "false"}}):
        control("POST", "/sandboxes", body, status=400)
    control("POST", f"/sandboxes/{box.id}/connect", {"network": {"allowPublicTraffic": False}},
            status=501)
    box.run("mkdir -p d/e")
    box.files("Remove", {"path": "d", "recursive": False}, status=501)
    assert len(control("GET", "/sandboxes").json) == 1 and box.run("ls d") == "e\n"
    control.create(autoPause=False, autoResume={"enabled": False}, secure=False, mcp=None, new=None,
                   iam={"tokens": {}}, volumeMounts=[], metadata={}, envVars={},
                   network={"denyOut": [], "dnsServers": [], "rules": {}, "httpsPorts": [],
                            "maskRequestHost": "", "egressProxy": None, "allowPublicTraffic": None})


def test_a_bad_upload_changes_no_file(box):
    box("POST", "/files?path=f", b"old")
    packed, multipart = gzip.compress(b"new" * 1000), "multipart/form-data; boundary=B"
    for path, body, kind, coding, status in [
        ("f", packed[:-4], None, "gzip", 400), ("f", b"new", None, "gzip", 400),
        ("f", b"", None, "gzip", 400), ("f", packed + b"tail", None, "gzip", 400),
        ("f", b"new", None, "br", 415), ("f", b"new", "text/plain", None, 415),
        ("", b"new", None, None, 400), ("f/below", b"new", None, None, 400),
        ("f", b"new", multipart, None, 400), ("f", b"new", "multipart/form-data", None, 400),
        ("", form((b"file", b"f", b"new"), end=b""), multipart, None, 400),
        ("", form((b"other", b"f", b"new")), multipart, None, 400),
        ("f", form((b"file", b"a", b"new"), (b"file", b"b", b"new")), multipart, None, 400),
    ]:
        headers = {"Content-Type": kind or "application/octet-stream",
                   "Content-Encoding": coding or "identity"}
        assert box("POST", f"/files?path={path}", body, headers, status=status).json["message"]
    assert box.run("ls -A; cat f") == "f\nold"
    box("POST", "/files?path=f", packed + packed, {"Content-Encoding": "gzip"})
    assert box("GET", "/files?path=f").body == b"new" * 2000


def test_a_form_may_come_in_any_pieces(box):
    files = {b"empty": b"", b"dashes": b"\r\n--\r\n-B\r", b"again": b"", b"last": b"x"}
    body = form(*((b"file", name, content) for name, content in files.items()))
    for size in 1, 2, 7, 64:
        box.run("rm -f *")
        written = box("POST", "/files", (body[at:at + size] for at in range(0, len(body), size)),
                      {"Content-Type": 'multipart/form-data; boundary="B"'}).json
        assert [each["name"].encode() for each in written] == list(files)
        assert {name: read(box.job.files / name.decode()) for name in files} == files


def test_what_unpacks_past_a_quota_is_refused(jobfs):
    jobfs.configure("limits: {max_bytes: 4MiB, scratch: 4MiB}")
    box = Control(Api.serve(jobfs)).create()
    for path, words in ("f", "max_bytes"), ("/tmp/f", "No space"):
        reply = box("POST", f"/files?path={path}", gzip.compress(bytes(64 * MIB)),
                    {"Content-Encoding": "gzip"}, status=507)
        assert words in reply.json["message"]
    assert box.run("find . /tmp -type f") == ""


def test_a_repeated_create_makes_one_sandbox_and_a_full_daemon_says_so(jobfs):
    jobfs.configure("limits: {jobs: 1}")
    control = Control(Api.serve(jobfs))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(
            lambda _: control("POST", "/sandboxes", {}, {"Idempotency-Key": "a"}).body,
            range(8)))) == 1
    control("POST", "/sandboxes", {"network": {"allowPublicTraffic": False}},
            {"Idempotency-Key": "a"}, status=409)
    assert "limits.jobs" in control("POST", "/sandboxes", {}, status=503).json["message"]


def test_the_network_is_the_templates_or_only_the_platforms(jobfs, network):
    granted, models, other = (network.serve(f"{name}.example.test") for name in "abc")
    network.configure(templates={"base": {"policy": str(network.policy(granted.endpoint()))}},
                      platform_egress={"m": {"name": "m", "endpoints": [models.endpoint()]}})
    control = Control(Api.serve(jobfs))
    script = f"for url in {granted.url} {models.url} {other.url}; do curl -fs $url || echo -; done"
    assert control.create(allow_internet_access=True).run(script).split() == ["hello", "hello", "-"]
    assert control.create(allow_internet_access=False).run(script).split() == ["-", "hello", "-"]
    no_rules = control.create(allow_internet_access=True, network={"allowOut": [], "denyOut": []})
    assert no_rules.run(script).split() == ["hello", "hello", "-"]
    assert len(granted.seen) == 2 and not other.seen


def test_a_root_with_no_such_home_gets_one(jobfs, tmp):
    write(tmp / "image/home/other/f", "theirs")
    shutil.copy("/bin/busybox", write(tmp / "image/bin/sh", mode=0o755))
    write(jobfs.store / "all.yaml", "version: 1\nfilesystem_policy: {read_only: [/]}\n")
    jobfs.configure(f"templates: {{image: {{rootfs: {tmp}/image}}, host: {{policy: all.yaml}}}}")
    control = Control(Api.serve(jobfs))
    for template, script in ("image", "cat /home/other/f"), ("host", "echo -n theirs"):
        box = control.create(templateID=template)
        assert box.run(f"{script} > f; pwd -P") == "/home/user\n"
        assert read(box.job.files / "f") == b"theirs"


def test_the_home_is_understood_wherever_a_path_is(jobfs, api, box):
    entry = {"path": "/home/user/a.png", "title": "A", "source_files": ["/home/user/rows"]}
    files = {"a.png": png(), "rows": b"1", "r.md": b"![](/home/user/a.png)",
             "manifest.json": json.dumps({"version": 1, "artifacts": [entry]})}
    for path, content in files.items():
        box("POST", f"/files?path={path}", content)
    box.run("mkdir d; ln -s /home/user/d link; ln -s /home/user/../other out; ln -s ~/rows rows2")
    api.put(f"/v1/jobs/{box.id}/files/link/f", b"put")
    record = box.job.finish().artifacts["a.png"]
    assert record["title"] == "A"
    assert list(record["provenance"]["input_file_hashes"].values()) == [sha256(b"1")]
    assert jobfs("report", box.id, "r.md", "--out", "out").err == ""
    fork = jobfs.run("true", **{"from": box.id})
    jobfs("stop")
    for top in box.job.files, box.job.dir / "checkpoints/1", fork.files:
        assert read(top / "rows2") == b"1" and os.readlink(top / "out").startswith("/proc/")
    assert jobfs("cat", box.id, "/home/user/link/f").out == "put"
    plain = jobfs.run("echo > rows; ln -s /home/user/rows link")
    assert not (plain.files / "link").exists()


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_a_paused_sandbox_does_not_survive_the_daemon_and_its_files_do(jobfs, api, control, end):
    box = control.create()
    with box.open(START, start("exec > f; echo open; sleep 100")), box.open(WATCH, frame({})):
        box.files("CreateWatcher", {})
        wait_until(lambda: box.run("cat f") == "open\n", "it has written")
        control("POST", f"/sandboxes/{box.id}/pause")
        assert jobfs.sql("select paused from jobs") == ["1"]
        jobfs.crash() if end == "crash" else jobfs("stop")
    api.serve_again()
    for reply in control("GET", f"/sandboxes/{box.id}", status=404), box("GET", "/health",
                                                                         status=502):
        assert "daemon" in reply.json["message"] and "/artifacts" in reply.json["message"]
    assert read(box.job.files / "f") == b"open\n" and not box.job.record["paused"]
    assert box.id not in os.listdir(jobfs.mount / "jobs")


def test_sandboxes_leave_nothing_in_the_daemon(jobfs, control):
    def resources():
        return [len(os.listdir(f"/proc/{pid}/{kind}")) for kind in ["fd", "task"]
                if os.getuid() == 0 or kind == "task"], len(machine.descendants())

    def live_and_die():
        box = control.create()
        box("POST", "/files?path=f", bytes(8 * MIB))
        with (box.open(START, start("yes")), box.open(WATCH, frame({})),
              box.api.open("GET", "/files?path=f", headers=box.headers)):
            control("DELETE", f"/sandboxes/{box.id}", status=204)

    pid = jobfs.pid
    before = resources()
    for _ in range(10):
        live_and_die()
    wait_until(lambda: all(now < then + 10 for now, then in zip(resources()[0], before[0]))
               and resources()[1] <= before[1] + 1, "all is given back")
