import pytest

from reelkeep import Learner
from support.samples import write_classes


@pytest.fixture(scope="session")
def model(tmp_path_factory, tiny):
    """A model of one-second clips at int8, with its export beside it as MODEL.onnx."""
    folder = tmp_path_factory.mktemp("live")
    learner = Learner(backbone=tiny, settings={"speed": "int8"}, cache=False)
    learner.learn(write_classes(folder / "clips", ["red", "blue", "green"], range(8)))
    learner.save(folder / "model")
    learner.export(folder / "model.onnx")
    return folder / "model"
