"""A client of `jobfs mcp`, a line at a time.

    model = Model(jobfs, "--prefix", "x_")
    model("create"); model("commands_run", command="ls")["stdout"]; model.fails("info", "words")
"""

import itertools
import json

from .command import Process

META = "io.modelcontextprotocol/"
MODERN = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}


class Model:
    def __init__(self, jobfs, *options, prefix="", is_modern=True):
        self.process = Process(["jobfs", "mcp", *options], env=jobfs.env)
        jobfs.execs.append(self.process)
        self.lines = open(self.process.popen.stdout.fileno(), "rb", closefd=False)
        self.ids, self.prefix = itertools.count(1), prefix
        self.meta = MODERN if is_modern else {}
        if not is_modern:
            self.send("initialize", protocolVersion="2025-11-25")
            self.read()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        assert self.process.wait().out == ""

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        with open(self.process.popen.stdin.fileno(), "wb", closefd=False) as pipe:
            pipe.write(line + b"\n")
        return self

    def read(self):
        return json.loads(self.lines.readline())

    def send(self, method, meta=None, **parameters):
        number = next(self.ids)
        self.write({"jsonrpc": "2.0", "id": number, "method": method,
                    "params": {"_meta": {**self.meta, **(meta or {})}, **parameters}})
        return number

    def start(self, tool, meta=None, **arguments):
        return self.send("tools/call", meta, name=f"{self.prefix}sandbox_{tool}",
                         arguments=arguments)

    def result(self, tool, **arguments):
        number, answer = self.start(tool, **arguments), self.read()
        assert answer["id"] == number
        return answer["result"]

    def texts(self, tool, **arguments):
        __tracebackhide__ = True
        result = self.result(tool, **arguments)
        assert not result.get("isError"), result["content"]
        return [each["text"] for each in result["content"] if each["type"] == "text"]

    def __call__(self, tool, **arguments):
        __tracebackhide__ = True
        return json.loads(self.texts(tool, **arguments)[0])

    def fails(self, tool, *words, **arguments):
        __tracebackhide__ = True
        result = self.result(tool, **arguments)
        [content] = result["content"]
        assert result.get("isError") and all(word in content["text"] for word in words), content

    def run(self, command, **arguments):
        return self("commands_run", command=command, **arguments)
