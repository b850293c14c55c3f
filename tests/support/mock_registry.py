"""Mozilla's registry of Firefox's models, on loopback. The `registry` fixture starts one.

registry.add("zh", "en", folder)  # a folder with model.*.bin and its vocabularies
"""

import gzip
import hashlib
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

LISTING = "db/models.json"
_PATTERNS = {
    "model": "model*.bin",
    "vocab": "vocab*.spm",
    "srcVocab": "srcvocab*.spm",
    "trgVocab": "trgvocab*.spm",
}


class MockRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.base_url}/{LISTING}"
        self.models = {}  # the listing's entries, by pair
        self.files = {}  # what is sent, by path
        self.faults = {}  # by path: a status, "silent", "trickle" or "cut"
        self.requests = []
        self.stopped = Event()

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.stop()

    def stop(self):
        """Refuse every connection from now on."""
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def add(self, source, target, folder, score=0.8, status="Release", architecture="base-memory"):
        """List a folder's model for a pair in Mozilla's spelling, and return the entry."""
        entries = self.models.setdefault(f"{source}-{target}", [])
        files = {}
        for role, pattern in _PATTERNS.items():
            for file in folder.glob(pattern):
                path = f"models/{source}-{target}/{len(entries)}/{file.name}.gz"
                content = file.read_bytes()
                self.files[path] = gzip.compress(content, 1)
                files[role] = {"path": path}
                if role == "model":
                    files[role]["uncompressedSize"] = len(content)
                    files[role]["uncompressedHash"] = hashlib.sha256(content).hexdigest()
        entry = {
            "architecture": architecture,
            "releaseStatus": status,
            "sourceLanguage": source,
            "targetLanguage": target,
            "files": files | {"lexicalShortlist": {"path": "models/lex.bin.gz"}},
        }
        if score is not None:
            entry["metrics"] = {"flores200-plus": {"comet22": score, "chrf": 50.0}}
        entries.append(entry)
        return entry

    def content(self, path):
        if path == LISTING and path not in self.files:
            listing = {"generated": "2026-01-01", "baseUrl": self.base_url, "models": self.models}
            return json.dumps(listing).encode()
        return self.files.get(path)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        registry, path = self.server, self.path.removeprefix("/")
        registry.requests.append(path)
        content = registry.content(path)
        fault = 404 if content is None else registry.faults.get(path)
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault == "silent":
            registry.stopped.wait()
        else:
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            with suppress(ConnectionError):  # the client has seen enough
                self.send_body(content, fault)

    def send_body(self, content, fault):
        if fault == "trickle":
            for start in range(0, len(content), 2):
                self.wfile.write(content[start : start + 2])
                if self.server.stopped.wait(0.02):
                    return
        else:
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
