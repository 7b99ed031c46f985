"""Kept features lie in pieces, which are read and rewritten only when they must be."""

import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Learner, ModelBusyError, ModelError
from reelkeep.model.kept_features import compact, rounded

CLIP_BYTES = 8 * 64 * 2


def write(path, count, seed=0, width=64, frames=8):
    features = np.random.default_rng(seed).normal(size=(count, frames, width)).astype("f")
    groups = [f"p{row // 10}" for row in range(count)]
    np.savez(path, features=features, labels=np.arange(count) % 2, groups=groups)
    return path


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model of 95 clips, in pieces of ten."""
    monkeypatch.setattr("reelkeep.model.kept_features.PIECE_BYTES", 10 * CLIP_BYTES)
    with Learner.open(tmp_path / "model") as learner:
        learner.learn(write(tmp_path / "first.npz", 95), keep_features=True)
    (tmp_path / "first.npz").unlink()
    return tmp_path / "model"


def pieces(model):
    return {file for file in model.glob("arrays/*") if b'"F16"' in file.read_bytes()[:200]}


@given(st.integers(-30, 30), st.integers(0, 9))
def test_rounding_keeps_directions_at_any_scale_and_is_stored_without_loss(power, seed):
    features = (2.0**power * np.random.default_rng(seed).normal(size=(2, 4, 32))).astype("f")
    learned = rounded(features)
    assert np.abs(learned - features).max() < 1e-3 * np.abs(features).max()
    assert np.array_equal(compact(learned), learned)
    assert compact(learned).dtype == np.float16 or abs(power) > 6


def test_a_change_rewrites_only_the_pieces_that_it_touches(model, tmp_path):
    before = pieces(model)
    assert len(before) == 10 and Learner.load(model).info().memory.episodic == 95 * CLIP_BYTES
    with Learner.open(model) as learner:
        learner.learn(write(tmp_path / "one.npz", 1, seed=1))
    assert len(pieces(model) - before) == 1
    with Learner.open(model) as learner:
        learner.remove_clips(learner.clips()[0].id)
    assert len(pieces(model) & before) == 8 and len(pieces(model)) == 10
    assert Learner.load(model).forget_group("p5").removed == 10


def test_adding_a_clip_and_predicting_do_not_hold_the_kept_features(tmp_path, monkeypatch):
    monkeypatch.setattr("reelkeep.model.kept_features.PIECE_BYTES", 2**20)
    monkeypatch.setattr("reelkeep.model.learn.MOST_CLIPS_VALIDATED", 100)
    monkeypatch.setattr("reelkeep.model.held_out.MOST_CLIPS", 100)
    monkeypatch.setattr("reelkeep.model.held_out.SAMPLE", 25)
    with Learner.open(model := tmp_path / "model") as learner:
        many = write(tmp_path / "many.npz", 600, frames=256)
        learner.learn(many, keep_features=True, cross_validate=False)
    one = write(tmp_path / "one.npz", 1, seed=1, frames=256)
    tracemalloc.start()
    with Learner.open(model) as learner:
        learner.learn(one)
        learner.predict(one)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < learner.info().memory.episodic / 3


@pytest.mark.parametrize("gone", ["model", "copy"])
def test_a_learner_goes_on_while_any_folder_has_its_features(gone, model, tmp_path):
    learner = Learner.load(model)
    learner.forget_group("p0")
    learner.save(model)
    learner.save(tmp_path / "copy")
    shutil.rmtree(tmp_path / gone)
    assert learner.forget_group("p1").removed == 10
    learner.save(tmp_path / "last")
    assert Learner.load(tmp_path / "last").forget_group("p2").removed == 10


def test_features_that_another_writer_erased_are_not_made_up(model):
    stale = Learner.load(model)
    with Learner.open(model) as learner:
        learner.forget_group("p0")
    with pytest.raises(ModelBusyError, match="changed or moved since it was loaded"):
        stale.forget_group("p0")


@pytest.mark.parametrize("fault", ["missing", "cut off", "changed"])
def test_a_damaged_piece_is_named(fault, model):
    content = (piece := min(pieces(model))).read_bytes()
    piece.unlink()
    if fault != "missing":
        piece.write_bytes(content[:-2] + (b"" if fault == "cut off" else b"\xff\x7f"))
    with pytest.raises(ModelError, match=f"damaged: arrays/{piece.name} is .*{fault}"):
        Learner.load(model).save(model.with_name("copy"))
