import json
import shutil
from contextlib import contextmanager

import pytest

from reelkeep import Learner
from support.samples import write_recording
from support.streaming import http_server


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def tuned_model(colour_model, tmp_path_factory):
    """It has the alert `fire` for red."""
    folder = tmp_path_factory.mktemp("tuned")
    write_recording(folder / "day.mp4", {"green": 2, "red": 2, "blue": 2})
    (folder / "day.csv").write_text("path,label,start,end\nday.mp4,red,2,4\n")
    with Learner.open(shutil.copytree(colour_model, folder / "model"), cache=False) as learner:
        learner.tune(folder / "day.csv", {"fire": "red"})
        learner.export(folder / "model.onnx")
    return folder / "model"


@pytest.fixture
def receiver():
    """A webhook's server. It takes events into `got` while its `status` is 200."""

    @contextmanager
    def serve(**options):
        def answer(request):
            body, status = (
                request.rfile.read(int(request.headers["Content-Length"] or 0)),
                answer.status,
            )
            answer.tries += 1
            if body and status == 200:
                answer.got.append(json.loads(body))
            request.reply(status, Content_Length=0)

        answer.status, answer.got, answer.tries = 200, [], 0
        with http_server(answer, **options) as answer.url:
            yield answer

    return serve
