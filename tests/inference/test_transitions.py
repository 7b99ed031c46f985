"""What a model counts of the recordings that it learned from, and the timelines that follow."""

import shutil

import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.inference.transitions import TransitionModel
from reelkeep.model.card import holdings
from reelkeep.model.folder import ModelFolder
from support.samples import write_recording

DAY = {"red": 4, "blue": 4, "green": 4}
ROWS = [("a", 0, 1), ("a", 1, 3), ("b", 3, 4), ("c", 4, 6), ("a", 9, 10), ("b", 10, 12)]


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("transitions") / "day.mp4", DAY)


@pytest.fixture
def teach(tmp_path, tiny):
    """Learn some rows of a recording as one more task, and return the stored snapshot."""
    learner = Learner(backbone=tiny, cache=False)

    def teach(video, rows, **options):
        learner.learn(written(tmp_path, video, rows), cross_validate=False, **options)
        learner.save(tmp_path / "model", overwrite=True)
        return ModelFolder(tmp_path / "model").load()[0]

    return teach


def written(folder, video, rows):
    lines = "".join(f"{video},{label},{start},{end}\n" for label, start, end in rows)
    (folder / "list.csv").write_text(f"path,label,start,end\n{lines}")
    return folder / "list.csv"


def assert_counts_rows(snapshot):
    transitions = TransitionModel.of(snapshot.record, "abc")
    assert transitions.seconds.tolist() == [2, 1.5, 2]
    assert transitions.successors == pytest.approx(
        np.array([[0, 10, 2], [3, 0, 9], [6, 6, 0]]) / 12
    )


def test_a_recording_is_known_by_its_content_across_tasks(teach, day, tmp_path):
    teach(day, [row for row in ROWS if row[0] == "b"])
    copy = shutil.copy(day, tmp_path / "copy.mp4")
    snapshot = teach(copy, [row for row in ROWS if row[0] != "b"])
    assert_counts_rows(snapshot)
    assert "when each class occurs in 1 recording" in holdings(snapshot)


def test_two_recordings_of_one_name_stay_apart(teach, tmp_path):
    teach(write_recording(tmp_path / "camera.mp4", DAY), ROWS[:4])
    teach(write_recording(tmp_path / "camera.mp4", {"white": 6}), ROWS[2:4])
    snapshot = teach(write_recording(tmp_path / "camera.mp4", {"pink": 6}), [("c", 0, 4)])
    assert TransitionModel.of(snapshot.record, "abc").seconds == pytest.approx([3, 1, 8 / 3])


def test_a_feature_file_gives_the_same_counts(cli, tiny, day, tmp_path):
    cli("extract", written(tmp_path, day, ROWS), "--backbone", tiny, "--out", tmp_path / "f.npz")
    cli("learn", tmp_path / "model", tmp_path / "f.npz")
    assert_counts_rows(ModelFolder(tmp_path / "model").load()[0])


def test_overlapping_ranges_count_once_and_an_inner_one_follows_nothing(teach, day):
    rows = [*ROWS, ("a", 0.5, 2.5), ("c", 1, 1.5)]
    transitions = TransitionModel.of(teach(day, rows).record, "abc")
    assert transitions.seconds.tolist() == [2, 1.5, 1.25]
    assert transitions.successors[0] == pytest.approx([0, 10 / 12, 2 / 12])


def test_a_gap_counts_whole_though_it_is_learned_in_pieces(teach, day):
    transitions = TransitionModel.of(
        teach(day, [("a", 4, 5), ("a", 11, 12)], gaps="b").record, "ab"
    )
    assert transitions.seconds.tolist() == [1, 5]


def test_ranges_that_follow_nothing_give_no_transitions(teach, day):
    rows = [("a", 0, 1), ("b", 1, 2), ("c", 5, 6), ("a", 9, 10)]
    assert TransitionModel.of(teach(day, rows).record, "abc") is None


def test_cuts_are_not_taken_for_unknown_actions(teach, tmp_path):
    for story in DAY, dict(reversed(DAY.items())):
        rows = [(list(story)[second // 4], second, second + 1) for second in range(12)]
        snapshot = teach(write_recording(tmp_path / "camera.mp4", story), rows)
    assert TransitionModel.of(snapshot.record, list(DAY)) is not None
    story = write_recording(tmp_path / "story.mp4", {"red": 3, "blue": 2, "white": 2, "green": 3})
    segments = Learner.load(tmp_path / "model").timeline(story, reject_rate=0).segments
    assert [each.label for each in segments] == ["red", "blue", "unknown", "green"]
    assert [each.end for each in segments] == pytest.approx([3, 5, 7, 10], abs=0.13)
