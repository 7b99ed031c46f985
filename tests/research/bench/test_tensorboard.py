import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reelkeep.core.errors import ReelkeepError
from reelkeep.research.bench.tasks import TensorBoardLog

MEMORY = {"total": 3 * 2**20, "paper": 2**19}


def scalars(folder, tag):
    return [(e.step, e.value) for e in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def test_each_name_and_seed_is_a_run_that_can_be_read_at_once(tmp_path):
    log = TensorBoardLog(tmp_path)
    log("essential", 1, 1, 90.0, MEMORY)
    log("essential", 2, 1, 70.0, MEMORY)
    log("essential", 1, 2, 80.0, MEMORY)
    run = tmp_path / "essential" / "seed-1"
    assert scalars(run, "accuracy") == [(1, 90), (2, 80)]
    log.close()
    assert scalars(run, "memory_mib/total") == [(1, 3), (2, 3)]
    assert scalars(run, "memory_mib/paper") == [(1, 0.5), (2, 0.5)]
    assert scalars(run.with_name("seed-2"), "accuracy") == [(1, 70)]


def test_odd_names_stay_apart_and_inside_the_folder(tmp_path):
    names = ["x", "X", "../x", "太", "极", "..", "x" * 300]
    log = TensorBoardLog(tmp_path / "log")
    for name in names:
        log(name, 1, 1, 50.0, MEMORY)
    log.close()
    assert [folder.name for folder in tmp_path.iterdir()] == ["log"]
    assert len(list(tmp_path.glob("log/*/seed-1"))) == len(names)


def test_a_missing_extra_is_refused_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ReelkeepError, match=r'pip install "reelkeep\[tensorboard\]"'):
        TensorBoardLog(tmp_path)
