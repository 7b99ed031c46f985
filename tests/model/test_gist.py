import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Learner
from reelkeep.core.spec import FeatureShape, join_streams, joined_shape
from reelkeep.data.sources import open_data
from reelkeep.model.configure import new_record
from reelkeep.model.gist import STREAM_OVERLAP, ClassStatistics, cosine_basis, summarise
from reelkeep.model.model import Model
from reelkeep.testing.toy import toy_features, write_features
from support.samples import SHARED


def learned(folder, features, labels, groups, **arrays):
    learner = Learner("gist")
    for rows in groups:
        extra = {name: array[rows] for name, array in arrays.items()}
        np.savez(folder / "task.npz", features=features[rows], labels=labels[rows], **extra)
        learner.learn(folder / "task.npz")
    return learner


@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=6),
    tasks=st.integers(1, 8),
    seed=st.integers(0, 10**6),
)
def test_labels_do_not_depend_on_order_or_grouping(tmp_path_factory, sizes, tasks, seed):
    folder, counts = tmp_path_factory.mktemp("gist"), dict(zip("abcdef", sizes, strict=False))
    features, labels = toy_features(
        counts, seed, noise=2
    )  # So noisy that many clips are close calls.
    np.savez(folder / "test.npz", features=toy_features(dict.fromkeys("abxyz", 20), noise=3)[0])
    rows = np.random.default_rng(seed).permutation(len(labels))
    groups = np.array_split(rows, min(tasks, len(rows)))
    at_once = learned(folder, features, labels, [np.sort(rows)]).predict(folder / "test.npz")
    in_turn = learned(folder, features, labels, groups).predict(folder / "test.npz")
    assert [p.label for p in in_turn] == [p.label for p in at_once]
    assert [p.score for p in in_turn] == pytest.approx([p.score for p in at_once], abs=1e-3)


def test_an_exact_tie_does_not_depend_on_order_either(tmp_path):
    clip, labels = toy_features({"a": 1})[0], np.array(["x", "y"])
    features = np.concatenate([clip, 2 * clip])  # They are two clips, with the same direction.
    for groups in [[0], [1]], [[1], [0]]:
        assert (
            learned(tmp_path, features, labels, groups).predict(tmp_path / "task.npz")[0].label
            == "x"
        )


def test_a_summary_on_a_worked_example():
    # Two frames, 1 then 0: the mean is 1/2, the trend sqrt(2)/2 x cos(pi/4), the deviation 1/2.
    summary = summarise(np.array([[[1.0], [0.0]]]), cosine_basis(2))
    assert summary.flatten().tolist() == pytest.approx([0.5, 0.5, 0, 0, 0.5])


@pytest.mark.parametrize("difference", ["order", "motion"])
def test_it_sees_what_the_mean_frame_cannot(tmp_path, difference):
    random = np.random.default_rng(0)
    scene, direction = random.normal(size=(2, 24))
    if difference == "order":
        courses = np.outer([1, -1], np.linspace(-1, 1, 8)).repeat(30, 0)
    else:  # Shaking at any phase, against keeping still.
        courses = np.concatenate(
            [random.permuted(np.tile([1, -1], (30, 4)), axis=1), np.zeros((30, 8))]
        )
    features = scene + 0.5 * courses[..., None] * direction + 0.1 * random.normal(size=(60, 8, 24))
    labels = np.repeat(["p", "q"], 30)
    learner = learned(tmp_path, features, labels, [np.arange(0, 60, 2)])
    np.savez(tmp_path / "test.npz", features=features[1::2], labels=labels[1::2])
    assert learner.evaluate(tmp_path / "test.npz").accuracy == 100


def test_a_small_class_is_not_crowded_out_by_large_ones(tmp_path):
    counts = {f"c{i}": 1 if i < 6 else 40 for i in range(18)}
    write_features(tmp_path / "train.npz", counts, width=64, noise=1.6)
    write_features(tmp_path / "test.npz", {f"c{i}": 100 for i in range(6)}, 9, width=64, noise=1.6)

    def recall(**settings):
        learner = Learner("gist", settings=settings)
        learner.learn(tmp_path / "train.npz")
        return learner.evaluate(tmp_path / "test.npz").accuracy

    assert recall() > recall(mean_noise=0) + 5


@pytest.mark.shared
def test_on_real_features_scores_are_near_the_share_that_is_right():
    file, learner = SHARED / "data/features/ucf16.npz", Learner("gist")
    learner.learn(file)
    with np.load(file) as arrays:
        test = arrays["splits"] == "test"
    scores = np.array([p.score for p in learner.predict(file)])[test]
    accuracy = learner.evaluate(file).accuracy
    assert accuracy >= 92.5 and abs(100 * scores.mean() - accuracy) < 5


def test_views_count_as_parts_of_their_clip(tmp_path):
    features, labels = toy_features({"a": 4, "b": 4}, noise=2)

    np.savez(tmp_path / "other.npz", features=toy_features({"z": 20}, noise=2)[0])

    def scores(**arrays):
        learner = learned(tmp_path, features, labels, [np.arange(8)], **arrays)
        return [p.score for p in learner.predict(tmp_path / "other.npz")]

    assert scores(views=np.stack([features] * 3, 1)) == pytest.approx(scores(), abs=1e-5)
    assert scores(views=features[:, None, ::-1]) != pytest.approx(scores(), abs=1e-5)


def test_memory_for_101_classes_at_width_768_is_under_3_1_mib():
    statistics = ClassStatistics.empty(768)
    statistics.grow(101)
    assert sum(array.nbytes for array in statistics.arrays().values()) <= 3.1 * 2**20


def test_memory_does_not_grow_with_the_clips(tmp_path):
    features, labels = toy_features({"a": 300, "b": 300})
    few, many = (learned(tmp_path, features, labels, [np.arange(0, 600, n)]) for n in (300, 1))
    assert few.info().memory == many.info().memory


def test_with_several_streams_each_has_its_own_statistics_and_their_scores_add_up(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("reelkeep.model.gist.LEAST_BLOCK_WEIGHT", 1)
    random, labels = np.random.default_rng(0), np.arange(30) % 3
    streams = [random.normal(size=(30, *shape)).astype("f") for shape in [(8, 6), (4, 5), (1, 7)]]

    def logits(streams, tasks):
        shape = joined_shape([FeatureShape(*stream.shape[1:]) for stream in streams])
        features, rows = join_streams(streams, shape), np.arange(30)
        np.savez(tmp_path / "f.npz", features=features, labels=labels)
        record = new_record("gist", "default", {}, 0)
        model = Model.of(
            record.changed(source=record.source.changed(streams=shape.streams)), device="cpu"
        )
        for task in np.array_split(rows, tasks):
            model = model.with_task(open_data(tmp_path / "f.npz").select(task))
        return model.classifier.torch_module()(torch.tensor(features))[0]

    apart = sum(logits([stream], 1) for stream in streams)
    for tasks in 1, 4:
        torch.testing.assert_close(
            logits(streams, tasks), apart / 3**STREAM_OVERLAP, atol=1e-3, rtol=0
        )


def weighing(labels, course, seed=0):
    """Return statistics of clips whose class is in their mean or, with `course`, in their trend."""
    random, statistics = np.random.default_rng(seed), ClassStatistics.empty(32, weighs_blocks=True)
    signs = np.linspace(-1, 1, 8)[:, None] if course else np.ones((8, 1))
    centres = np.random.default_rng(9).normal(size=(3, 1, 32))
    clips = 5 + centres[labels] * signs + random.normal(size=(len(labels), 8, 32))
    statistics.grow(3)
    for label in np.unique(labels):
        statistics.add(label, clips[labels == label, None], 0.5)
    return statistics, clips


def test_the_block_that_tells_the_classes_apart_counts_most():
    for course in False, True:
        weights = weighing(np.arange(60) % 3, course)[0].block_weights()
        assert weights.tolist() == [1 if block == course else 0.5 for block in range(5)]
    assert (weighing(np.arange(3), False)[0].block_weights() == 1).all()


def test_the_blocks_spreads_follow_merging_and_taking_out():
    labels = np.arange(30) % 3
    (one, first), (other, second) = (weighing(labels, False, seed) for seed in (1, 2))
    before, clips = one.spreads.copy(), np.concatenate([first, second])
    one.merge(other, np.arange(3))
    summaries = summarise(clips / np.linalg.norm(clips, axis=2, keepdims=True), cosine_basis(8))
    residuals = summaries - one.means[np.tile(labels, 2)]
    np.testing.assert_allclose(one.spreads, np.square(residuals).sum((0, 2)))
    for label in range(3):
        one.add(label, second[labels == label, None], 0.5, sign=-1)
    np.testing.assert_allclose(one.spreads, before)
