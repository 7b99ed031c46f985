import json
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from reelkeep import Learner
from support.browser import browser, page, sized_page  # noqa: F401
from support.samples import write_recording
from support.streaming import http_server, jpeg, send_motion_jpeg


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
def camera():
    """Start a camera, whose `colour` can be changed. With None it hangs up."""

    def start(colour, noise=20):
        def answer(request):
            colours = iter(lambda: answer.colour, None)
            send_motion_jpeg(request, (jpeg(each, noise) for each in colours))

        answer.colour, answer.url = colour, stack.enter_context(http_server(answer))
        return answer

    with ExitStack() as stack:
        yield start


@pytest.fixture
def site_file(tuned_model, tmp_path):
    shutil.copytree(tuned_model, tmp_path / "model")

    def write(cameras, **more):
        sources = {k: v if isinstance(v, dict) else {"source": v} for k, v in cameras.items()}
        (path := tmp_path / "site.yaml").write_text(
            json.dumps({"model": "model", "cameras": sources} | more)
        )
        return path

    return write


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
