"""A real server on loopback, in a thread of this process."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import uvicorn

from reelkeep import SavedModel
from reelkeep.serve.app import make_app
from reelkeep.serve.guard import Access
from reelkeep.serve.model import ServedModel


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def ask(self, route, files=None, headers=(), chunked=False, **fields):
        """The status and the JSON or text of a GET, or with `files` of a POST."""
        body, headers = None, dict(headers)
        if files is not None:
            parts = [(f'name="{key}"', str(value).encode()) for key, value in fields.items()]
            parts += [(f'name="file"; filename="{f.name}"', f.read_bytes()) for f in files]
            head = "--cut\r\nContent-Disposition: form-data; {}\r\n\r\n"
            body = b"".join(head.format(name).encode() + data + b"\r\n" for name, data in parts)
            body += b"--cut--\r\n"
            body = iter([body]) if chunked else body
            headers["Content-Type"] = "multipart/form-data; boundary=cut"
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request("GET" if files is None else "POST", route, body, headers)
            response = connection.getresponse()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()
        finally:
            connection.close()

    def finished(self):
        while (teaching := self.ask("/api/progress")[1])["state"] == "running":
            time.sleep(0.02)
        return teaching

    def teach(self, label, files, **fields):
        assert self.ask("/api/learn", files, label=label, **fields)[0] == 202
        return self.finished()


@contextmanager
def serving(
    path,
    backbone,
    host="127.0.0.1",
    token=None,
    names=(),
    read_only=False,
    most=2**24,
    port=0,
    metrics=None,
    **settings,
):
    """`host` only decides the rules: the socket is always on loopback."""
    model = ServedModel(SavedModel(path), None, backbone and str(backbone), settings, "auto")
    app = make_app(model, Access.of(host, token, names, read_only, most), metrics)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()
