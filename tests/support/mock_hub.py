"""As much of the Hugging Face hub as Sampan uses, on loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event
from urllib.parse import unquote, urlparse

NAME = "owner/model"
_DATE = "2024-01-01T00:00:00.000Z"


def _hash(content):
    return hashlib.sha1(content).hexdigest()


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.trees, self.parents, self.refs = {}, {}, {}
        self.pull_requests, self.requests = [], []
        self.statuses = {}  # by a path's last part, the status that its requests fail with
        self.broken_files = set()  # their downloads fail after a sound HEAD
        self.responsive = Event()  # the list of pull requests waits for this
        self.responsive.set()

    def commit(self, files, ref="main", parent=None):
        sha = hashlib.sha1(str(len(self.trees)).encode()).hexdigest()
        self.trees[sha], self.parents[sha], self.refs[ref] = files, parent, sha
        return sha

    def pull_request(self, files, parent, author="SFconvertbot", status="open"):
        number = len(self.pull_requests) + 1
        self.commit(files, f"refs/pr/{number}", parent)
        self.pull_requests.append(
            {
                "num": number,
                "title": "Adding `safetensors` variant of this model",
                "author": {"name": author},
                "status": status,
                "isPullRequest": True,
                "createdAt": _DATE,
                "repo": {"name": NAME, "type": "model"},
            }
        )

    @property
    def downloads(self):
        return {p.split("/")[-1] for verb, p in self.requests if verb == "GET" and "/resolve/" in p}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        self.server.requests.append((self.command, self.path))
        return parsed

    def do_GET(self):
        hub, path = self.server, urlparse(self.path).path
        if "owner/gated" in path:
            return self.fail(403, "GatedRepo")
        if status := hub.statuses.get(path.rpartition("/")[2]):
            return self.fail(status, "Refused")
        if path == f"/api/models/{NAME}/discussions":  # ignores the filters, so the client must not
            hub.responsive.wait()
            listed = hub.pull_requests
            return self.reply({"count": len(listed), "start": 0, "discussions": listed})
        match = re.fullmatch(
            f"(?:/api/models)?/{NAME}/(revision|commits|resolve)/([^/]+)/?(.*)", path
        )
        if not match:
            return self.fail(404, "RepoNotFound")
        action, revision, file = map(unquote, match.groups())
        if (sha := hub.refs.get(revision, revision)) not in hub.trees:
            return self.fail(404, "RevisionNotFound")
        if action == "revision":
            siblings = [{"rfilename": n, "blobId": _hash(c)} for n, c in hub.trees[sha].items()]
            card = {"license": "cc-by-nc-4.0"}
            return self.reply({"id": NAME, "sha": sha, "siblings": siblings, "cardData": card})
        if action == "commits":
            blank = {"authors": [], "date": _DATE, "title": "", "message": ""}
            return self.reply([{"id": commit, **blank} for commit in (sha, hub.parents[sha])])
        if file in hub.broken_files and self.command == "GET":
            return self.fail(403, "Refused")
        content = hub.trees[sha][file]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{_hash(content)}"'}
        return self.send(200, content, headers)

    do_HEAD = do_GET

    def reply(self, value):
        self.send(200, json.dumps(value).encode(), {})

    def fail(self, status, code):
        self.send(status, b"{}", {"X-Error-Code": code})

    def send(self, status, content, headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)
