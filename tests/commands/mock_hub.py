"""A hub and its file host on the loopback address, serving one folder as owner/model."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.server, self.command, self.path, self.headers))
        if hub.statuses:
            self.reply(*hub.statuses.pop(0))
        elif self.server is hub.files:
            self.send_weights(hub)
        else:
            self.resolve(hub)

    do_HEAD = do_GET

    def resolve(self, hub):
        url = urlsplit(self.path)
        repository, _, rest = url.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if repository == "old/name":
            return self.reply(307, {"Location": f"/moved/again/resolve/{rest}?signed=1"})
        if repository == "moved/again" and url.query == "signed=1":
            return self.reply(308, {"Location": f"{hub.url(hub.api)}/owner/model/resolve/{rest}"})
        if repository != "owner/model":
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", "refs/pr/1", COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        commit = {"X-Repo-Commit": COMMIT}
        if not (hub.folder / name).exists():
            return self.reply(404, {**commit, "X-Error-Code": "EntryNotFound"})
        data = (hub.folder / name).read_bytes()
        if name == "model.safetensors":
            linked = {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
            return self.reply(302, {**commit, **linked, "Location": f"{hub.url(hub.files)}/blob?key=1"})
        etag = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        return self.reply(200, {**commit, "ETag": f'W/"{etag}"'}, data)

    def send_weights(self, hub):
        data = hub.tamper((hub.folder / "model.safetensors").read_bytes())
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.honours_ranges else 0
        self.reply(206 if start else 200, {"Content-Length": len(data) - start}, data[start : hub.stops_at])


class MockHub:
    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        self.statuses = []  # Replies that come before any proper one.
        self.stops_at = None
        self.honours_ranges = True
        self.tamper = lambda data: data
        self.api, self.files = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.api, self.files):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    @staticmethod
    def url(server):
        return f"http://127.0.0.1:{server.server_port}"

    def stop(self):
        for server in (self.api, self.files):
            server.shutdown()
            server.server_close()
