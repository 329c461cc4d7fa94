"""`jobfs mcp`, as a model and its client see it."""

import base64
import json
import os
import re
import shutil

import jsonschema
import pytest

from harness import KIB, MIB, STAGE, noise, read, wait_until, write
from harness.api import Api
from harness.artifacts import png
from harness.e2b import Box, Control
from harness.mcp import META, MODERN, Model
from harness.sdk import node

# Every tool but `create`, with what it requires. The last ends the sandbox.
CALLS = {"list": {}, "info": {}, "set_timeout": {"timeoutMs": 99000},
         "commands_run": {"command": ":"}, "commands_kill": {"pid": 99999},
         "files_write": {"path": "f", "content": ""}, "files_read": {"path": "f"},
         "files_download": {"path": "f"}, "files_list": {}, "get_port_url": {"port": 8000},
         "artifacts_list": {}, "kill": {}}


@pytest.fixture
def model(jobfs):
    os.mkdir("workspace")
    with Model(jobfs, "--workspace", "workspace") as started:
        started.sandbox = started("create")
        yield started


@pytest.mark.parametrize("client", ["v1", "legacy", "modern"])
def test_a_site_is_built_and_shown_through_the_official_sdk(jobfs, api, client):
    os.mkdir("workspace")
    variables = {"CLIENT": client, "PNG": base64.b64encode(png()).decode()}
    ran = node(jobfs, STAGE / "tests/mcp/workflow.mjs", env=variables, needs_new=False)
    assert ran.out == "The end.\n"


def test_the_tools_have_their_names_and_valid_schemas(jobfs):
    with Model(jobfs, "--prefix", "x_", prefix="x_") as model:
        model.send("tools/list")
        listed = model.read()["result"]
        arguments = {tool["name"]: list(tool["inputSchema"]["properties"])
                     for tool in listed["tools"]}
        assert arguments == {f"x_sandbox_{name}": [*words.split(), "sandboxId"] for name, words in {
            "create": "template timeoutMs", "list": "", "info": "", "kill": "",
            "set_timeout": "timeoutMs", "commands_run": "command cwd background timeoutMs",
            "commands_kill": "pid", "files_write": "path content", "files_read": "path offset",
            "files_download": "path destination", "files_list": "path", "get_port_url": "port",
            "artifacts_list": ""}.items()}
        model.send("server/discover")
        assert not re.search(r"(?<!x_)sandbox_", json.dumps([listed, model.read()]))
        for tool in listed["tools"]:
            schema, name = tool["inputSchema"], tool["name"].removeprefix("x_sandbox_")
            jsonschema.Draft202012Validator.check_schema(schema)
            given = {key: "a" if schema["properties"][key]["type"] == "string" else 2000
                     for key in schema.get("required", [])}
            if name not in ("create", "list"):
                model.fails(name, "x_sandbox_create", **given)
        assert model("list") == {"sandboxes": []} and jobfs.job_ids == []


def test_bad_messages_get_the_protocols_errors(jobfs):
    def message(**fields):
        return json.dumps({"jsonrpc": "2.0", "method": "ping", "id": 7, **fields}).encode()

    def calling(**parameters):
        return message(method="tools/call", params={"_meta": MODERN, **parameters})

    with Model(jobfs) as model:
        for line, code, number, words in [
            (b"{", -32700, None, "JSON"), (b"\xff", -32700, None, "JSON"),
            (message(params={"a": "\ud800"}), -32700, 7, "JSON"),
            (b"[]", -32600, None, "one object"), (b"[%s]" % message(), -32600, None, "one object"),
            (message(id=None), -32600, None, "id"), (message(id=1.5), -32600, None, "id"),
            (message(jsonrpc="1.0"), -32600, 7, "2.0"), (message(method=1), -32600, 7, "method"),
            (b'{"params":{"a":"%s"},"id":7}' % (b"\\\"" * 9 * MIB), -32600, 7, "16 MiB"),
            (b'{"params":%s,"id":7}' % (b"[" * 9999 + b"]" * 9999), -32600, 7, "nested"),
            (message(method="prompts/list"), -32601, 7, "prompts/list"),
            (message(params=[]), -32602, 7, "object"),
            (message(method="tools/list"), -32602, 7, "initialize first"),
            (message(method="initialize"), -32602, 7, "protocolVersion"),
            (message(params={"_meta": {META + "protocolVersion": "2026-07-28"}}), -32602, 7, "Cap"),
            (message(params={"_meta": {META + "protocolVersion": "3000"}}), -32022, 7, "2026"),
            (calling(), -32602, 7, "name"), (calling(name="nope"), -32602, 7, "sandbox_create"),
            (calling(name="sandbox_list", arguments=[]), -32602, 7, "object"),
        ]:
            answer = model.write(line).read()
            assert (answer["error"]["code"], answer.get("id")) == (code, number), line[:80]
            assert ("id" in answer) == (number is not None)
            assert words in answer["error"]["message"]
        model.write(b'\r\n\n{"jsonrpc":"2.0","method":"nope"}').write({"id": 1, "result": {}})
        assert model.write(b"\xef\xbb\xbf" + message(id="a") + b"\r").read() == {
            "jsonrpc": "2.0", "id": "a", "result": {}}
        for wanted, given in ("2024-11-05", "2024-11-05"), ("1999", "2025-11-25"):
            model.write(message(method="initialize", params={"protocolVersion": wanted}))
            assert model.read()["result"]["protocolVersion"] == given


def test_bad_arguments_say_how_to_correct_them(model):
    model.fails("commands_run", "command: is required")
    model.fails("commands_run", "sandbox_id", "command, cwd", command="true", sandbox_id="a")
    model.fails("commands_run", "command", "string", command=["ls"])
    model.fails("commands_run", "NUL", command="a\0b")
    model.fails("commands_run", "write a longer one", command=":" * 128 * KIB)
    model.fails("commands_run", "background", "true or false", command=":", background="yes")
    for timeout in 0, -1, 1.5, "9", 1e30, 86400001:
        model.fails("set_timeout", "timeoutMs", "1 to 86400000", timeoutMs=timeout)
    model.fails("get_port_url", "1024", port=80)
    model.fails("files_read", "/artifacts/nope", "No such file", path="nope")
    model.fails("files_read", "directory", path="/tmp")
    model.fails("files_write", "/artifacts or /tmp", path="/usr/f", content="")
    model.fails("files_write", "relative to /artifacts", path="~/f", content="")
    for path in "", ".", "site/", "site/..":
        model.fails("files_write", "name a file", path=path, content="")
    model.fails("commands_kill", "no process", pid=99999)
    model.fails("create", "no sandbox", "sandbox_list", sandboxId="nope")
    model.fails("create", "nope", template="nope")
    assert model.run("echo -n still bound", cwd=None, timeoutMs=5e3)["stdout"] == "still bound"


def test_a_command_gives_its_code_its_streams_and_its_changes(model):
    model.run("echo same > same; echo old > changed; echo x > gone")
    ran = model.run("""echo same > same; echo new > changed; rm gone; mkdir d; echo a,b > d/t.csv
                       printf 'o\\0\\xff'; echo err >&2; cat; exit 3""")
    assert sorted(each["path"] for each in ran.pop("changedFiles")) == [
        "changed", "d/t.csv", "gone"]
    assert ran == {"exitCode": 3, "stdout": "o\ufffd\ufffd", "stderr": "err\n"}
    changes = model.run("mv d/t.csv t.csv; echo more >> changed; touch same")["changedFiles"]
    assert sorted((each["path"], each.get("bytes"), each.get("removed")) for each in changes) == [
        ("changed", 9, None), ("d/t.csv", None, True), ("t.csv", 4, None)]
    many = model.run("for n in {1..300}; do echo > $n; done")
    assert len(many["changedFiles"]) == 100 and "are more" in many["notes"][0]
    chart = base64.b64encode(png()).decode()
    many = model.run(f"for n in {{1..300}}; do echo b > $n; done; base64 -d <<< {chart} > z.png")
    assert many["changedFiles"][100]["path"] == "z.png"
    late = model.run("echo so far; sleep 100", timeoutMs=300)
    assert (late["exitCode"], late["stdout"]) == (124, "so far\n") and "timed" in late["notes"][0]


def test_long_output_is_cut_and_the_rest_can_be_read(model):
    model.run("echo earlier >&2")
    whole = "".join(f"é{number}\n" for number in range(1, 30001))
    head, path, offset, tail = re.fullmatch(
        r"(.*)\n\[\d+ bytes are left out.* path (\S+), from offset (\d+)\.]\n(.*)",
        model.run("seq -f é%g 30000 >&2")["stderr"], re.DOTALL).groups()
    assert len(head) < 9 * KIB and whole.endswith(tail[1:]) and tail.endswith("é30000\n")
    rest, offset = "", int(offset) - len(head.rstrip("\ufffd").encode()) - head.count("\ufffd")
    while offset is not None:
        text, *more = model.texts("files_read", path=path, offset=offset)
        rest, offset = rest + text, int(re.search(r"\d+", more[0])[0]) if more else None
    assert rest == whole and read(path).decode() == "earlier\n" + whole


def test_output_that_the_log_could_not_keep_is_given_no_offset(jobfs):
    jobfs.configure("limits: {log_bytes: 10}")
    with Model(jobfs) as model:
        model("create")
        out = model.run("seq 30000")["stdout"]
        assert "couldn't keep" in out and "offset" not in out and out.endswith("\n30000\n")


def test_what_runs_in_the_background_has_a_log_and_can_be_killed(model):
    started = model.run("setsid sleep 100 & echo $!; wait", background=True)
    wait_until(lambda: "[" not in model.texts("files_read", **started["stdoutLog"])[0], "it logs")
    [child] = model.texts("files_read", **started["stdoutLog"])
    left = model.run("sleep 100 >&- 2>&- & echo -n $!")["stdout"]
    for pid in started["pid"], int(left):
        assert model("commands_kill", pid=pid)["killed"]
    look = f"ls -d /proc/{{{started['pid']},{int(child)},{left}}}"
    wait_until(lambda: model.run(look)["stdout"] == "", "all are gone")


def test_calls_keep_their_order_and_a_command_holds_none_up(jobfs):
    with Model(jobfs) as model:
        model.start("create")
        model.start("files_write", path="script", content="until [ -e go ]; do sleep 0.02; done")
        waiting = model.start("commands_run", {"progressToken": "p"}, command="bash script")
        model.start("files_list")
        assert [model.read()["id"] for _ in range(3)] == [1, 2, 4]
        assert model.read()["params"]["progressToken"] == "p"
        model.start("files_write", path="go", content="")
        answers = {answer["id"]: answer["result"] for answer in [model.read(), model.read()]}
        assert answers[waiting]["structuredContent"]["exitCode"] == 0
        model.start("commands_run", command="sleep 100")
    job = jobfs.job("latest")
    wait_until(lambda: sum(event["type"] == "command.finished" for event in job.events) == 2,
               "the command that was left is killed")
    assert job.record["status"] == "running"


def test_files_are_written_read_and_listed(model):
    content = "é\0\r\n" * 512 * KIB
    assert model("files_write", path="c/../a/b", content=content)["bytes"] == 2560 * KIB
    [kept] = model("artifacts_list")["artifacts"]
    assert read(kept["hostPath"]) == content.encode()
    model.fails("files_read", "binary", "sandbox_files_download", path="a/b")
    model("files_write", path="/tmp/t", content="scratch")
    model.run("ln -s /tmp/t link; touch empty; cp /tmp/t a/t")
    for path in "link", kept["hostPath"][:-1] + "t":
        assert model.texts("files_read", path=path) == ["scratch"]
    assert model("files_list")["entries"] == [
        {"name": "a", "type": "directory"}, {"name": "empty", "type": "file", "bytes": 0},
        {"name": "link", "type": "link", "target": "/tmp/t"}]
    assert model("files_list", path="/tmp/t")["entries"][0]["bytes"] == 7
    model.run("touch /tmp/{1..600}")
    assert "first 500" in model("files_list", path="/tmp")["note"]
    model.run("{ printf GIF89a; head -c 5M /dev/zero; } > /tmp/large.gif")
    model.fails("files_read", "smaller copy", path="/tmp/large.gif")
    model("files_write", path="/tmp/t", content="GIF89a is a format")
    assert model.texts("files_read", path="/tmp/t") == ["GIF89a is a format"]


def test_a_host_path_is_the_records_and_can_be_read_back(jobfs, model):
    model.run("t=$(mktemp -p .); echo one > $t; mv $t out.csv; echo two > $'\\xff'")
    records = jobfs("ls", model.sandbox["jobId"], "--json").json["artifacts"]
    paths = [each["hostPath"] for each in model("artifacts_list")["artifacts"]]
    assert paths == [record["host_path"] for record in records]
    assert [read(path) for path in paths] == [b"one\n", b"two\n"]
    for _ in "running", "ended":
        assert [model.texts("files_read", path=path) for path in [
            *paths, model.sandbox["artifactsHostPath"] + "/out.csv"]] == [
            ["one\n"], ["two\n"], ["one\n"]]
        model("kill")


def test_downloads_are_exact_and_stay_in_the_workspace(jobfs, tmp, model):
    job = jobfs.job(model.sandbox["jobId"])
    job.exec("cat > data; touch empty .hidden", stdin=noise(3 * MIB))
    for destination, place in [(None, "data"), ("a/b/", "a/b/data"), ("a", "a/data"),
                               (str(tmp / "workspace/c"), "c"), ("a/../data", "data")]:
        saved = model("files_download", path="data", destination=destination)
        assert saved["hostPath"] == str(tmp / "workspace" / place)
        assert read(saved["hostPath"]) == noise(3 * MIB)
    assert read(model("files_download", path="empty")["hostPath"]) == b""

    os.mkdir("outside")
    os.symlink("../outside", "workspace/way")
    os.symlink("../outside/f", "workspace/link")
    write("workspace/theirs", "theirs")
    write("workspace/c", "edited")
    before = sorted(os.listdir("workspace"))
    for destination, words in [("../outside/f", "must lie in"), (str(tmp / "workspace2"), "lie in"),
                               ("way/f", "link"), ("link", "already"), ("theirs", "already"),
                               ("c", "already"), (".git/hooks/x", "dot"), ("a/.envrc", "dot")]:
        model.fails("files_download", words, path="data", destination=destination)
    model.fails("files_download", "dot", path=".hidden")
    model.fails("files_download", "No such file", path=str(tmp / "workspace/theirs"),
                destination="new/f")
    assert sorted(os.listdir("workspace")) == before and os.listdir("outside") == []
    assert (read("workspace/theirs"), read("workspace/c")) == (b"theirs", b"edited")
    with Model(jobfs) as homeless:
        homeless("create")
        homeless.fails("files_download", "--workspace", path="f")


def test_a_url_says_whether_its_server_has_come_up(model):
    model.run("nosuchprogram", background=True)
    assert "stderrLog" in model("get_port_url", port=8000)["note"]
    model.run("python3 -m http.server -b :: 8000", background=True)
    wait_until(lambda: model("get_port_url", port=8000)["listening"], "it is up")


@pytest.mark.parametrize("options, is_modern", [([], False), (["--conversation", "c"], True)])
def test_in_one_conversation_a_second_sandbox_replaces_the_first(jobfs, options, is_modern):
    with Model(jobfs, *options, is_modern=is_modern) as model:
        first = model("create")["sandboxId"]
        model.run("echo one > /tmp/f")
        second = model("create")["sandboxId"]
        assert model.run("cat /tmp/f", sandboxId=first)["stdout"] == "one\n"
        assert model.run("cat /tmp/f")["exitCode"] == 1
        assert [(each["sandboxId"], each["inUse"]) for each in model("list")["sandboxes"]] == [
            (second, True), (first, False)]
        assert model("create", sandboxId=first)["sandboxId"] == first
        assert model.run("cat /tmp/f")["stdout"] == "one\n"


def test_two_chats_on_one_server_each_have_to_name_their_sandbox(jobfs, model):
    first, second = model.sandbox["sandboxId"], model("create")["sandboxId"]
    for tool, arguments in CALLS.items():
        for unnamed in [{}, {"sandboxId": ""}, {"sandboxId": None}] * (tool != "list"):
            model.fails(tool, "sandboxId: is required", first, second, **arguments, **unnamed)
    assert [each["inUse"] for each in model("list")["sandboxes"]] == [False, False]
    for own in first, second:
        model("files_write", path="f", content=own, sandboxId=own)
    for own in first, second:
        assert model.run("cat f", sandboxId=own)["stdout"] == own
        assert model.texts("files_read", path="f", sandboxId=own) == [own]
        assert read(model("artifacts_list", sandboxId=own)["artifacts"][0]["hostPath"]) == \
            own.encode()
        assert [each["sandboxId"] for each in model("list", sandboxId=own)["sandboxes"]] == [own]
    model("files_download", path="f", sandboxId=first)
    model.fails("files_download", "already", path="f", sandboxId=second)
    assert read("workspace/f") == first.encode()

    model("set_timeout", timeoutMs=1, sandboxId=model.sandbox["jobId"])
    jobfs("wait", first, status=124)
    model.fails("files_read", f"{first} (ended", f"{second} (running", path="f")
    model.fails("commands_run", "has expired", command=":", sandboxId=first)
    assert model.texts("files_read", path="f", sandboxId=first) == [first]


def test_naming_a_sandbox_leaves_it_as_it_is(jobfs, api):
    with Model(jobfs) as earlier:
        made = earlier("create", timeoutMs=600000)
    token, job = made["sandboxId"], jobfs.job(made["jobId"])
    labels = job.record["labels"]
    with Model(jobfs) as model:
        model.run("echo kept > f", sandboxId=token)
        assert model("info", sandboxId=token)["expiresAt"] == made["expiresAt"]
        model.fails("info", "no sandbox yet")
        Control(api)("POST", f"/sandboxes/{token}/pause")
        model.fails("commands_run", "paused", command=":", sandboxId=token)
        assert job.record["labels"] == labels
        job.finish()
        assert model.texts("files_read", path="f", sandboxId=token) == ["kept\n"]


def test_a_restart_with_other_inputs_does_not_go_on_with_the_old_ones(jobfs):
    jobfs.configure("templates: {a: {}, b: {}}")
    data = jobfs.create(id="data")
    for version in "12":
        data.exec(f"echo {version} > f")
    write("dir/f", "old")
    for number, (old, new) in enumerate([
        ("--input-job data@1", "--input-job data@2"), ("--input-job data:a", "--input-job data:b"),
        ("--input dir:a", "--input dir:b"), ("--input dir", "--ro dir"),
        ("--from data@1", "--from data@2"), ("--copy dir:a", "--copy dir:b"),
        ("--template a", "--template b --allow-template a"), ("--workdir a", "--workdir b"),
        ("--input dir", None),
    ]):
        def server(options):
            return Model(jobfs, "--conversation", str(number), *options.split())

        with server(old) as model:
            token = model("create")["sandboxId"]
        with server(old) as model:
            assert model("info")["sandboxId"] == token
        if not new:
            os.rename("dir", "earlier")
            write("dir/f", "new")
        with server(new or old) as model:
            model.fails("info", "than this server", "sandbox_create")
            model.fails("info", "than this server", sandboxId=token)
            model.fails("create", "than this server", sandboxId=token)
            assert model("list") == {"sandboxes": []}
        jobfs("finish", token)


def test_a_server_keeps_its_sandbox_when_an_input_job_moves_on(jobfs):
    data = jobfs.create(id="data")
    data.exec("echo 1 > f")
    with Model(jobfs, "--conversation", "c", "--input-job", "data") as model:
        token = model("create")["sandboxId"]
        data.exec("echo 2 > f")
        assert len(model("list")["sandboxes"]) == 1
        model("create", sandboxId=token)
    with Model(jobfs, "--conversation", "c", "--input-job", "data") as model:
        model.fails("commands_run", "inputs", command="cat /inputs/data/f")
        model("create")
        assert model.run("cat /inputs/data/f")["stdout"] == "2\n"


def test_a_conversation_finds_its_sandbox_again_unless_that_is_paused(jobfs, api):
    def restarted(conversation="chat", *options):
        return Model(jobfs, "--conversation", conversation, *options)

    with restarted() as model:
        first = model("create")["sandboxId"]
        model("create")
        model("create", sandboxId=first)
    for stranger in restarted("other"), Model(jobfs):
        with stranger:
            stranger.fails("info", "sandbox_create")
            assert stranger("list") == {"sandboxes": []}
    with restarted("chat", "--pids", "50") as narrower:
        narrower.fails("info", "sandbox_create", "limits")
    with restarted() as model:
        assert model("info")["sandboxId"] == first
        Control(api)("POST", f"/sandboxes/{first}/pause")
        model.fails("commands_run", "paused", "sandbox_create", command="true")
    with restarted() as model:
        model.fails("info", "paused", "sandbox_create", first)
        assert model("create", sandboxId=first)["state"] == "running"
        model.run("echo kept > f")
    box = Box(api, Control(api)("POST", f"/sandboxes/{first}/connect").json)
    assert box.run("cat f") == box("GET", "/files?path=f").text == "kept\n"
    jobfs("stop")
    with restarted() as model:
        model.fails("commands_run", "has ended", "sandbox_create", command="true")
        assert model.texts("files_read", path="f") == ["kept\n"]


def test_after_expiry_the_files_can_be_read_and_gone_on_with(jobfs):
    write("project/f", "first")
    options = "--copy", "project", "--workspace", "."
    with Model(jobfs, *options, "--conversation", "c") as model:
        model("create")
        continued = model("create", sandboxId=model("kill")["sandboxId"])
    with Model(jobfs, *options, "--conversation", "c") as model:
        assert model("info")["sandboxId"] == continued["sandboxId"]
    with Model(jobfs, *options) as model:
        expired = model("create")["sandboxId"]
        model.run("echo edited > project/f; mkdir project/d; touch project/d/{a,b}")
        model("set_timeout", timeoutMs=1)
        jobfs("wait", expired, status=124)
        for tool, arguments in [("commands_run", {"command": ":"}),
                                ("get_port_url", {"port": 8000}),
                                ("files_write", {"path": "f", "content": ""}),
                                ("files_read", {"path": "/tmp/f"}), ("commands_kill", {"pid": 9}),
                                ("set_timeout", {"timeoutMs": 1000})]:
            model.fails(tool, "has expired", "sandbox_create", expired, **arguments)
        assert model.texts("files_read", path="project/f") == ["edited\n"]
        assert [each["name"] for each in model("files_list", path="project")["entries"]] == [
            "d", "f"]
        assert read(model("files_download", path="project/f")["hostPath"]) == b"edited\n"
        assert model("create", sandboxId=expired)["startedWithFilesOf"] == expired
        assert model.run("cat project/f")["stdout"] == "edited\n"
        jobfs("rm", jobfs.job(model("kill")["jobId"]).id)
        model.fails("artifacts_list", "deleted", "sandbox_create")


def test_a_model_cannot_widen_what_the_server_was_started_with(jobfs, tmp):
    data = write(tmp / "data", "secret")
    shutil.copy("/bin/busybox", write(tmp / "image/bin/sh", mode=0o755))
    write(jobfs.store / "own.yaml", "version: 1\n")
    jobfs.env["TOKEN"] = "value"
    jobfs.configure(json.dumps({"templates": {
        "inputs": {"inputs": [str(data)]}, "secrets": {"secrets": ["TOKEN@a.example.test"]},
        "policy": {"policy": "own.yaml"}, "bare": {"rootfs": str(tmp / "image")}}}))
    control = Control(Api.serve(jobfs))

    def token_of(job):
        return re.search(r"-(\w+)\.", jobfs("port", job.id, "8000").out)[1]

    def refuses(name, words):
        for tool, arguments in {"create": {}, **CALLS}.items():
            model.fails(tool, words, sandboxId=name, **arguments)

    wider = [jobfs.create(**options) for options in [
        {"input": data}, {"space": "shared"}, {"secret": "TOKEN@a.example.test"}, {"pids": "9999"},
        {"tenant": "other"}, {"template": "inputs"}, {"input_job": jobfs.run("true").id},
        {"env": "PASSWORD=a"}, {"copy": data}, {"from": jobfs.run("touch f").id},
        {"workdir": "elsewhere"}, {"tty": True}]]
    private = control.create(network={"allowPublicTraffic": False})
    with Model(jobfs, "--input", data) as neighbour:
        ended = neighbour("create")
        neighbour("kill")
        neighbour("create")
    with Model(jobfs) as model:
        for template in "inputs", "secrets", "policy":
            model.fails("create", "--allow-template", template=template)
        for token in *map(token_of, wider), private.id:
            refuses(token, "than this server")
        alike = jobfs.create()
        token = token_of(alike)
        for name in alike.id, "latest":
            refuses(name, "no sandbox")
        alike.finish()
        for name in token, ended["sandboxId"]:
            refuses(name, "isn't this conversation's")
        refuses(ended["jobId"], "no sandbox")
        assert model("list") == {"sandboxes": []}
        assert model("create", sandboxId=control.create().id)["state"] == "running"
        bare = model("kill", sandboxId=model("create", template="bare")["sandboxId"])
        again = model("create", sandboxId=bare["sandboxId"])["sandboxId"]
        model("create")
        assert model.run("echo -n /bin/*", sandboxId=again)["stdout"] == "/bin/sh"

    with Model(jobfs, "--template", "policy", "--allow-template", "inputs", "--timeout", "9m",
               "--max-bytes", "1M", "--env", "A=b") as model:
        model.fails("create", "--allow-template", template="bare")
        made = model("create", template="inputs", timeoutMs=86400000)
        soon = model.run("date -uIs -d +10min")["stdout"]
        assert max(made["expiresAt"], model("set_timeout", timeoutMs=86400000)["expiresAt"]) < soon
        assert model.run("cat /inputs/data; echo $A")["stdout"] == "secretb\n"
        model.fails("files_write", "max_bytes", path="f", content="x" * 2 * MIB)
        assert model("create", sandboxId=made["sandboxId"])["jobId"] == made["jobId"]


def test_bad_options_are_refused_at_once(jobfs):
    for options, status, words in [
        (["--prefix", "a b"], 2, "--prefix"), (["--id", "a"], 2, "--id"), (["-t"], 2, "--tty"),
        (["--workspace", "missing"], 1, "missing"), (["--input", "missing"], 2, "missing"),
        (["--conversation", "a" * 2000], 2, "1024"),
    ]:
        jobfs("mcp", *options, status=status).complains(words)


def test_a_server_exits_cleanly_while_the_thread_of_a_call_ends(jobfs):
    with Model(jobfs, "--conversation", "a") as model:
        model("create")
    for _ in range(50):
        with Model(jobfs, "--conversation", "a") as model:
            model("list")
