"""Every route, against the keys that must not open it and against its description.

unit/test_routes.c shows that /openapi.json has exactly the routes that the daemon has.
"""

import json
import re

import jsonschema
import pytest

from harness.images import import_busybox, sh

PREFIXES = "/v1/jobs/{id}", "/v1/jobs/async/job/{id}"
OWN_KEY = object()

# A request that succeeds for each route, in an order in which they all can: (route, body).
REQUESTS = [
    ("GET /", None),
    ("GET /assets/{name}", None),
    ("GET /healthz", None),
    ("GET /openapi.json", None),
    ("GET /metrics", None),
    ("GET /signin", None),
    ("GET /v1/session", None),
    ("POST /v1/session", OWN_KEY),
    ("DELETE /v1/session", None),
    ("POST /v1/jobs", {"command": ["true"], "timeout": "1m", "limits": {"max_files": 9}}),
    ("GET /v1/jobs", None),
    ("GET /v1/jobs/{id}", None),
    ("POST /v1/jobs/{id}/exec", {"command": ["touch", "ran"], "env": {"A": "b"}, "detach": None}),
    ("PUT /v1/jobs/{id}/files/{path}", b"# Another\n"),
    ("GET /v1/jobs/{id}/files/{path}", None),
    ("GET /v1/jobs/{id}/artifacts", None),
    ("GET /v1/jobs/{id}/artifacts/{artifact_id}", None),
    ("GET /v1/jobs/{id}/artifacts/{artifact_id}/content", None),
    ("GET /v1/jobs/{id}/artifacts/{artifact_id}/rendered", None),
    ("GET /v1/jobs/{id}/archive.zip", None),
    ("GET /v1/jobs/{id}/logs/{name}", None),
    ("GET /v1/jobs/{id}/policy", None),
    ("GET /v1/jobs/{id}/commands/{number}/changes", None),
    ("POST /v1/jobs/{id}/commit", {"name": "a.md", "checkpoint": 1}),
    ("GET /v1/images", None),
    ("GET /v1/images/{path}", None),
    ("DELETE /v1/images/{path}", None),
    ("POST /v1/jobs/{id}/finish", None),
    ("POST /v1/jobs/{id}/cancel", None),
    ("GET /v1/jobs/{id}/events", None),
    ("GET /v1/jobs/{id}/stream", None),
    ("GET /v1/jobs/{id}/stream/{last_event_id}", None),
    ("DELETE /v1/jobs/{id}", None),
]


def closed(node):
    """The same schemas, in which a field that isn't described is an error."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    shut = {"additionalProperties": False} if "properties" in node else {}
    return {**shut, **{key: closed(value) for key, value in node.items()}}


class Description:
    def __init__(self, api):
        self.document = closed(api.get("/openapi.json").json)
        self.operations = {
            f"{method.upper()} {path}": operation
            for path, item in self.document["paths"].items()
            for method, operation in item.items() if method != "parameters"}

    def follow(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.document["components"][kind][name]

    def is_public(self, route):
        return self.operations[route].get("security") == []

    def validate(self, value, schema):
        jsonschema.Draft202012Validator(
            {**schema, "components": self.document["components"]}).validate(value)

    def check_reply(self, route, reply):
        responses = self.operations[route]["responses"]
        key = "default" if reply.status >= 400 else str(reply.status)
        content = self.follow(responses[key]).get("content")
        if not content:
            assert reply.body == b"", route
        elif "*/*" not in content:
            schema = content[reply.headers.get_content_type()].get("schema")
            if schema:
                self.validate(reply.json, schema)


@pytest.fixture
def description(api):
    return Description(api)


def requests(jobfs, api, prefix):
    """A new job, and REQUESTS about it as (route, method, path, body)."""
    job = jobfs.create(label="a=b", image=import_busybox(jobfs))
    job.exec(sh("echo '# Title ![](gone.png)' > a.md; touch $(printf '\\377'); echo private"))
    values = {"id": job.id, "path": "a.md", "number": 1, "last_event_id": 1,
              "artifact_id": job.artifacts["a.md"]["artifact_id"]}
    asset = re.search(r"assets/([\w.-]+)", api.get("/").text)[1]
    filled = []
    for route, body in REQUESTS:
        method, path = route.replace(PREFIXES[0], prefix).split(" ")
        path = path.format(**values, name="stdout" if "/logs/" in path else asset)
        filled.append((route, method, path, {"key": api.key} if body is OWN_KEY else body))
    return job, filled


def test_no_route_opens_without_a_live_key_of_the_jobs_tenant(jobfs, api, description):
    assert sorted(route for route, _ in REQUESTS) == sorted(description.operations)
    assert set(filter(description.is_public, description.operations)) == {
        "GET /", "GET /assets/{name}", "GET /healthz", "GET /openapi.json", "GET /signin",
        "POST /v1/session"}
    revoked, other = api.as_tenant("default"), api.as_tenant("other")
    revoked.revoke()

    for prefix in PREFIXES:
        job, filled = requests(jobfs, api, prefix)
        events = job.events
        for route, method, path, body in filled:
            for client in api.with_key(None), revoked, other:
                if route == "POST /v1/session":
                    body = {"key": client.key or ""}
                if client is other:
                    status = 404 if "{id}" in route or "{path}" in route else None
                else:
                    is_open = description.is_public(route) and route != "POST /v1/session"
                    status = None if is_open else 401
                reply = client.request(method, path, body, {"Origin": api.url}, status)
                description.check_reply(route, reply)
                assert status or reply.status < 400 and job.id not in reply.text, route
                if method == "GET":
                    client.request("HEAD", path, status=reply.status)
                if status == 404:
                    absent = other.request(method, path.replace(job.id, "none"), body, status=404)
                    assert absent.text == reply.text.replace(job.id, "none")
        assert job.events == events and job.record["status"] == "running"


def test_requests_and_replies_are_as_described(jobfs, api, description):
    for prefix in PREFIXES:
        job, filled = requests(jobfs, api, prefix)
        for route, method, path, body in filled:
            if isinstance(body, dict):
                content = description.operations[route]["requestBody"]["content"]
                description.validate(body, content["application/json"]["schema"])
            reply = api.request(method, path, body, {"Origin": api.url}, status=None)
            assert reply.status < 400, (route, reply.text)
            description.check_reply(route, reply)

    # The daemon lists the fields that it knows when it meets one that it doesn't.
    schemas = description.document["components"]["schemas"]
    for name, path, body in [("Submission", "/v1/jobs", {"?": 1}),
                             ("Limits", "/v1/jobs", {"limits": {"?": 1}}),
                             ("Command", f"/v1/jobs/{jobfs.create().id}/exec", {"?": 1})]:
        known = api.post(path, body, status=400).json["detail"].split("there are ")[1]
        assert known.split(", ") == list(schemas[name]["properties"])

    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    for reference in re.findall(r'"\$ref": "(.*?)"', json.dumps(description.document)):
        description.follow({"$ref": reference})
    for path, item in description.document["paths"].items():
        names = [description.follow(parameter)["name"] for parameter in item.get("parameters", [])]
        assert names == re.findall("{(.*?)}", path)
