import json
import re
from importlib.util import find_spec
from typing import NamedTuple

import pytest
from hypothesis import settings

from reelkeep.cli.main import main
from support.odd_videos import make
from support.samples import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not (SHARED / "data").is_dir():
        pytest.skip("needs the research data in ../shared/data, which may not be redistributed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A mirror of the hub may lack a backbone. Any other failure to download stays a failure."""
    try:
        return (yield)
    except Exception as error:
        failed = re.search(r"Backbone (\S+) could not be downloaded", str(error))
        if failed and item.get_closest_marker("hub") and is_refused(failed[1]):
            pytest.skip(f"the model hub refuses {failed[1]}")
        raise


def is_refused(repository):
    from huggingface_hub import get_session, hf_hub_url

    return get_session().head(hf_hub_url(repository, "config.json")).status_code in (403, 404)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REELKEEP_CACHE", str(folder))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder.with_name(f"{folder.name}-state")))
    return folder


@pytest.fixture(autouse=True, scope="module")
def without_tsne(request):
    """It would be most of the time of every bench run. A module that looks at it says so."""
    with pytest.MonkeyPatch.context() as patch:
        if find_spec("torch") and not getattr(request.module, "WITH_TSNE", False):
            patch.setattr("reelkeep.research.bench.diagnostics._views", lambda *_: {})
        yield


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """The folder of odd videos, and what each should yield."""
    folder = tmp_path_factory.mktemp("odd")
    return folder, make(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A tiny random CLIP."""
    pytest.importorskip("torch")
    from reelkeep.testing.tiny import save_tiny_backbone

    return save_tiny_backbone("clip", tmp_path_factory.mktemp("tiny-clip"))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    pytest.importorskip("torch")
    from reelkeep.testing.tiny import save_tiny_backbone

    return save_tiny_backbone("resnet", tmp_path_factory.mktemp("tiny-resnet"))


@pytest.fixture
def encoded(monkeypatch):
    """Grows by one each time that a clip really goes through a backbone."""
    from reelkeep.encoders.encoding import LocalEncoding

    calls, real = [], LocalEncoding.encode

    def counted(results):
        for result in results:
            calls.extend([] if result.fault else [1])
            yield result

    monkeypatch.setattr(LocalEncoding, "encode", lambda *given: counted(real(*given)))
    return calls


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        result = Result(*capsys.readouterr())
        assert (exit.value.code or 0) == code, result.err
        return result

    return run


@pytest.fixture(scope="session")
def colour_model(tmp_path_factory, tiny):
    """A model of one-second clips at int8, with its export beside it as MODEL.onnx."""
    from reelkeep import Learner
    from support.samples import write_classes

    folder = tmp_path_factory.mktemp("live")
    learner = Learner(backbone=tiny, settings={"speed": "int8"}, cache=False)
    learner.learn(write_classes(folder / "clips", ["red", "blue", "green"], range(8)))
    learner.save(folder / "model")
    learner.export(folder / "model.onnx")
    return folder / "model"
