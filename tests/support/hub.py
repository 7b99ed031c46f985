"""A stand-in for the Hugging Face hub on loopback, with what its client needs to push and pull."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

TOKEN = "hf_stand_in"
ROUTE = re.compile(
    r"/(?:api/models/)?(?P<name>[^/]+/[^/]+)(?:/(?P<action>\w+)/(?P<revision>[^/]+)/?(?P<file>.*))?"
)


def repository(private, **files):
    """`revisions` maps `main` and each commit's hash to that hash and its files."""
    made = SimpleNamespace(private=private, gated=False, revisions={})
    commit(made, files | {".gitattributes": b""})
    return made


def commit(repository, files):
    number = hashlib.sha1(repr((len(repository.revisions), files)).encode()).hexdigest()
    repository.revisions |= dict.fromkeys(["main", number], (number, files))
    return number


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, repositories = unquote(urlsplit(self.path).path), self.server.repositories
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        owner = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.server.status:
            return self.answer({"error": "It is being repaired."}, self.server.status)
        if path == "/api/validate-yaml":
            return self.answer({})
        if self.command == "POST" and not owner:
            return self.answer({"error": "Invalid username or password."}, 401)
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            repositories[name] = repository(
                asked.get("private") or asked["visibility"] == "private"
            )
            return self.answer({"url": f"http://{self.headers['Host']}/{name}"})
        route = ROUTE.fullmatch(path)
        found = route and repositories.get(route["name"])
        if not found or (found.private and not owner):
            return self.answer({}, 404 if owner else 401, {"X-Error-Code": "RepoNotFound"})
        if not (revision := found.revisions.get(route["revision"] or "main")):
            return self.answer({}, 404, {"X-Error-Code": "RevisionNotFound"})
        return getattr(self, route["action"] or "revision")(found, *revision, route, body)

    do_HEAD = do_POST = do_GET

    def revision(self, found, number, files, route, body):
        siblings = [{"rfilename": name} for name in files]
        self.answer(
            {"id": route["name"], "sha": number, "private": found.private, "siblings": siblings}
        )

    def tree(self, found, number, files, route, body):
        self.answer(
            [{"type": "file", "path": k, "size": len(v), "oid": etag(v)} for k, v in files.items()]
        )

    def resolve(self, found, number, files, route, body):
        if found.gated:  # Anyone may list a gated repository's files.
            return self.answer({}, 403, {"X-Error-Code": "GatedRepo"})
        content = files[route["file"]]
        if self.command == "GET":
            self.server.fetched.append(f"{route['name']}/{route['file']}")
        self.answer(content, headers={"X-Repo-Commit": number, "ETag": f'"{etag(content)}"'})

    def preupload(self, found, number, files, route, body):
        plain = {"uploadMode": "regular", "shouldIgnore": False}
        self.answer({"files": [{"path": f["path"], **plain} for f in json.loads(body)["files"]]})

    def commit(self, found, number, files, route, body):
        files = dict(files)
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        number = commit(found, files)
        address = f"http://{self.headers['Host']}/{route['name']}/commit/{number}"
        self.answer({"commitOid": number, "commitUrl": address})

    def log_message(self, *_):
        pass

    def answer(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))


def etag(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def standing_in():
    """`fetched` lists the files that were downloaded. A `status` answers every request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.fetched, server.status = {}, [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
