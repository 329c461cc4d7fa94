"""One private repository behind GitHub's contents API, with that API's statuses and messages."""

import base64
import hashlib
import json
import threading
from urllib.parse import unquote

from ..command import WAIT_SECONDS
from .servers import Response


def blob_sha(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _error(status, message):
    return Response({"message": message, "status": str(status)}, status)


class GitHub:
    """A `respond` function. Its first `overlapping` commits all start from the same head."""

    def __init__(self, repository, token, overlapping=0):
        self.prefix, self.token = f"/repos/{repository}/contents/", token
        self.files, self.head = {}, blob_sha(b"")
        self.put_statuses = []
        self.waiting = overlapping
        self.changed = threading.Condition()

    def __call__(self, request):
        with self.changed:
            response = self._route(request)
            if request.method == "PUT":
                self.put_statuses.append(response.status)
            return response

    def _route(self, request):
        authorization = request.headers["Authorization"]
        if authorization not in (None, f"Bearer {self.token}", f"token {self.token}"):
            return _error(401, "Bad credentials")
        if not request.headers["User-Agent"]:
            return _error(403, "Please make sure your request has a User-Agent header")
        handle = {"GET": self._get, "PUT": self._put}.get(request.method)
        if not (authorization and handle and request.path.startswith(self.prefix)):
            return _error(404, "Not Found")
        return handle(unquote(request.path.removeprefix(self.prefix)), request)

    def _entry(self, path):
        content = self.files.get(path, b"")
        return {"type": "file" if path in self.files else "dir", "name": path.rpartition("/")[2],
                "path": path, "size": len(content), "sha": blob_sha(content)}

    def _get(self, path, request):
        if path in self.files:
            if ".raw" in request.headers.get("Accept", ""):
                return Response(self.files[path])
            content = base64.encodebytes(self.files[path]).decode()
            return Response({**self._entry(path), "encoding": "base64", "content": content})
        names = {file.removeprefix(path + "/").partition("/")[0]
                 for file in self.files if file.startswith(path + "/")}
        if not names:
            return _error(404, "Not Found")
        return Response([self._entry(f"{path}/{name}") for name in sorted(names)])

    def _put(self, path, request):
        try:
            change = json.loads(request.body)
        except ValueError:
            return _error(400, "Problems parsing JSON")
        for field in ["message", "content"] + ["sha"] * (path in self.files):
            if field not in change:
                return _error(422, f'Invalid request.\n\n"{field}" wasn\'t supplied.')
        if path in self.files and change["sha"] != blob_sha(self.files[path]):
            return _error(409, f"{path} does not match {change['sha']}")
        try:
            content = base64.b64decode(change["content"].replace("\n", ""), validate=True)
        except ValueError:
            return _error(422, "content is not valid Base64")
        return self._commit(path, content)

    def _commit(self, path, content):
        """The branch moves only from the head that the commit was made on."""
        parent = self.head
        self.waiting -= 1
        self.changed.notify_all()
        self.changed.wait_for(lambda: self.waiting <= 0, WAIT_SECONDS)
        if self.head != parent:
            return _error(409, f"is at {self.head} but expected {parent}")
        status = 200 if path in self.files else 201
        self.files[path] = content
        self.head = blob_sha(f"{parent} {path} ".encode() + content)
        commit = {"sha": self.head, "parents": [{"sha": parent}]}
        return Response({"content": self._entry(path), "commit": commit}, status)
