"""What a release shows of a store, and what it offers to programs, as plain data.

make.py records these at a release, and test_released.py holds every later version to them.
"""

import json
import os
import re
import stat

from harness import read, sha256, write
from harness.api import Api
from harness.mcp import Model


def describe_file(path):
    found = os.lstat(path)
    facts = {"mode": stat.filemode(found.st_mode), "mtime": found.st_mtime_ns}
    if stat.S_ISLNK(found.st_mode):
        facts["target"] = os.readlink(path)
    if stat.S_ISREG(found.st_mode):
        facts.update(sha256=sha256(read(path)), blocks=found.st_blocks, links=found.st_nlink,
                     xattrs={name: os.getxattr(path, name).hex() for name in os.listxattr(path)})
    return facts


def describe_tree(top):
    paths = [os.path.join(directory, name) for directory, directories, files in os.walk(top)
             for name in directories + files]
    return {os.path.relpath(path, top): describe_file(path) for path in paths}


def describe_job(job):
    """Its files are compared whole. Its records may gain fields."""
    folders = ["artifacts", "logs"]
    folders += [f"checkpoints/{number}" for number in os.listdir(job.dir / "checkpoints")]
    return {"files": {folder: describe_tree(job.dir / folder) for folder in folders},
            "record": job.record, "artifacts": job.artifacts, "events": job.events}


def describe_store(jobfs):
    views = {view: jobfs.host(["sqlite3", "-json", jobfs.store / "jobs.db",
                               f"select * from {view} order by 1"]).json
             for view in ("jobs", "artifacts")}
    return {"jobs": {name: describe_job(jobfs.job(name)) for name in jobfs.job_ids},
            "spaces": describe_tree(jobfs.mount / "spaces"), "views": views,
            "keys": jobfs("key", "ls", "--json").json}


def fields_of(value, path=""):
    """Each field with its type, as in "jobs[].usage.files: number". A null says nothing of that."""
    if isinstance(value, dict):
        return {field for key, inner in value.items()
                for field in {f"{path}.{key}", *fields_of(inner, f"{path}.{key}")}
                if not path.endswith(("labels", "input_file_hashes"))}
    if isinstance(value, list):
        return {field for inner in value for field in fields_of(inner, f"{path}[]")}
    kinds = {str: "string", bool: "boolean", int: "number", float: "number"}
    return set() if value is None else {f"{path}: {kinds[type(value)]}"}


def list_commands(jobfs):
    def offered(*words):
        lines = jobfs("__complete", "--", *words).out.splitlines()[1:]
        return [line.split("\t")[0] for line in lines]

    commands = [[name, *rest] for name in offered("") for rest in
                ([[word] for word in offered(name, "")] if name in ("policy", "key") else [[]])]
    return {f"jobfs {' '.join(command)} {' '.join(flag.split())}" for command in commands
            for line in re.findall(r"^  (-.*?)  ", jobfs(*command, "--help").out, re.MULTILINE)
            for flag in re.sub(r" [A-Z].*", " VALUE", line).split(", ")}


def list_json(jobfs):
    policy = write("pinned.yaml", "version: 1\nnetwork_policies: {a: {endpoints: [{host: a.test, "
                                  "port: 80, protocol: rest, access: read-only}]}}\n")
    jobfs("serve", "127.0.0.1:0")
    jobfs.run("true")
    answers = {"create": jobfs("create", "--json", "--id", "pinned", "--policy", policy, "--space",
                               "s", "--label", "a=b", "--timeout", "1h", "--pids", "99").json}
    jobfs.job("pinned").exec("echo a | tee a.txt b.txt c.png; curl -s b.test || true")
    jobfs.job("pinned").exec("echo more >> a.txt; rm b.txt; touch d")
    for line in ("policy set pinned pinned.yaml", "port pinned 8000", "cancel pinned", "ls",
                 "ls pinned", "show pinned", "diff pinned", "du", "sync", "gc", "verify", "mount",
                 "status", "doctor", "serve", "key create --tenant t --expires 1d --note n",
                 "key ls"):
        name = " ".join(line.split()[:2]).replace("pinned", "JOB")
        answers[name] = jobfs(*line.split(), "--json").json
    events = {f"event {event['type']} {field}" for event in jobfs.job("pinned").events
              for field in fields_of(event) if "cgroup_version:" not in field}  # null on some hosts
    return events | {f"json {name} {field}" for name, answer in answers.items()
                     for field in fields_of(answer)}


def list_routes(jobfs):
    document = Api.serve(jobfs).get("/openapi.json").json
    routes = {f"route {method.upper()} {path}" for path, methods in document["paths"].items()
              for method in methods if method != "parameters"}
    fields = {f"http {name}.{field}" for name, schema in document["components"]["schemas"].items()
              for field in schema.get("properties", {})}
    parameters = re.findall(r'"name": "(\w+)", "in": "query"', json.dumps(document))
    return routes | fields | {f"http parameter {name}" for name in parameters}


def list_tools(jobfs):
    with Model(jobfs) as model:
        model.send("tools/list")
        return {f"mcp {tool['name']} {argument}".strip() for tool in model.read()["result"]["tools"]
                for argument in ["", *tool["inputSchema"]["properties"]]}


def list_keys(name, complaint, sections):
    """From what a file with an unknown key is told."""
    def known(text):
        return re.search(r"known here: (.*)\)", complaint(text)).group(1).split(", ")

    return {f"{name} {key}" for key in known("nonsense: 1")} | {
        f"{name} {section}.{key}" for section in sections
        for key in known(f"{section}: {{nonsense: 1}}")}


def list_settings(jobfs):
    def complaint(text):
        other.configure(text)
        return other("status", status=1).err

    other = jobfs.other(store=jobfs.tmp / "misconfigured")
    return list_keys("setting", complaint,
                     ["mount", "control", "tls", "network", "artifacts", "limits", "remote"])


def list_policy_keys(jobfs):
    def complaint(text):
        return jobfs.refuses(policy=write("p.yaml", f"version: 1\n{text}")).err

    return list_keys("policy", complaint,
                     ["filesystem_policy", "landlock", "process", "artifacts", "limits"])


def list_interface(jobfs):
    """One line for each thing that a program may rely on. The store must have a bucket."""
    found = list_commands(jobfs) | list_json(jobfs) | list_routes(jobfs) | list_tools(jobfs)
    found |= list_settings(jobfs) | list_policy_keys(jobfs)
    found |= {f"view {view} {line}" for view in ("jobs", "artifacts")
              for line in jobfs.sql(f"select cid || ' ' || name from pragma_table_info('{view}')")}
    job = jobfs.job("pinned").dir
    return found | {f"path {name}" for name in os.listdir(jobfs.mount)} | {
        f"path jobs/ID/{path.relative_to(job)}" for path in [*job.iterdir(), *job.glob("logs/*")]}
