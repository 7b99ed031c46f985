import shutil
import unicodedata

import numpy as np
import pytest

from reelkeep import DataError
from reelkeep.core.progress import Progress
from reelkeep.data.identity import identify
from reelkeep.data.sources import open_data, open_inputs, take_split


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def listing(root, source=None):
    clips = open_data(source or root).clips
    return [(c.path.relative_to(root).as_posix(), c.label, c.split) for c in clips]


def test_class_folders_hold_videos_frame_folders_and_subfolders(tmp_path):
    touch(tmp_path, "wave/10.mp4", "wave/2.weird", "wave/day/3.mp4", "wave/frames/1.jpg")
    touch(tmp_path, "wave/notes.txt", "wave/2.jpg", "wave/._2.mp4", "README.md", "wave/Thumbs.db")
    touch(tmp_path, "__MACOSX/wave/a.mp4", ".ipynb_checkpoints/a.mp4")
    (tmp_path / "wave/day/loop").symlink_to(tmp_path / "wave")
    names = ["wave/2.weird", "wave/10.mp4", "wave/day/3.mp4", "wave/frames"]
    assert listing(tmp_path) == [(name, "wave", "") for name in names]


def test_split_folders_are_splits(tmp_path):
    touch(tmp_path, "Train/a/1.mp4", "test/a/2.mp4", "validation/a/3.mp4")
    assert [split for *_, split in listing(tmp_path)] == ["test", "train", "val"]
    assert len(take_split(open_data(tmp_path), "train")) == 1
    shutil.rmtree(tmp_path / "test")
    with pytest.raises(DataError, match="no test clips, only train and val"):
        take_split(open_data(tmp_path), "test")


def test_a_class_may_be_called_train(tmp_path):
    touch(tmp_path, "train/1.mp4", "car/2.mp4")
    assert listing(tmp_path) == [("car/2.mp4", "car", ""), ("train/1.mp4", "train", "")]


def test_a_lone_split_folder_beside_others_is_still_a_split(tmp_path, caplog):
    touch(tmp_path, "train/red/1.mp4", "annotations/a.json", "stray.mp4")
    assert listing(tmp_path) == [("train/red/1.mp4", "red", "train")]
    assert "stray.mp4: left out" in caplog.text


def test_a_frame_folder_may_hold_other_things(tmp_path):
    touch(tmp_path, "a/take/0.jfif", "a/take/1.jfif", "a/take/labels/0.txt")
    assert listing(tmp_path) == [("a/take", "a", "")]


def test_a_list_of_paths_with_spaces_is_not_split_at_them(tmp_path):
    (touch(tmp_path, "my clip.mp4") / "l.txt").write_text("my clip.mp4\n")
    assert open_inputs(tmp_path / "l.txt")[0].clips[0].path == tmp_path / "my clip.mp4"


@pytest.mark.parametrize(("title", "value"), [("start_tick", 3), ("EndMs", 9), ("use", "test")])
def test_a_column_that_may_be_a_time_or_a_split_is_not_passed_over(tmp_path, caplog, title, value):
    (tmp_path / "l.csv").write_text(f"path,label,{title}\na.mp4,x,{value}")
    with pytest.raises(DataError, match=f"line 1: the column '{title}' may be the"):
        open_data(tmp_path / "l.csv")
    (tmp_path / "l.csv").write_text("path,label,gender\na.mp4,x,f")
    assert open_data(tmp_path / "l.csv").labels == ["x"] and "not used: 'gender'" in caplog.text


def test_misplaced_files_are_problems_not_losses(tmp_path):
    touch(tmp_path, "a/1.mp4", "stray.mp4", "b/1.jpg", "b/2.jpg")
    faults = {clip.path.name: clip.fault for clip in open_data(tmp_path).clips}
    assert faults["1.mp4"] is None
    assert "not in a class folder" in faults["stray.mp4"] and "loose pictures" in faults["b"]


def test_unicode_forms_of_a_name_are_one_class(tmp_path):
    data = {unicodedata.normalize(form, "café"): tmp_path / "a.mp4" for form in ("NFC", "NFD")}
    assert open_data(data).labels == ["café", "café"]


@pytest.mark.parametrize(
    ("files", "target", "message"),
    [
        ([], "gone", "no such file or folder"),
        ([], ".", "no clips found"),
        (["1.mp4"], ".", "no labels"),
        (["1.mp4"], "1.mp4", "this is not a folder of class folders"),
    ],
)
def test_what_is_not_data_is_refused(tmp_path, files, target, message):
    with pytest.raises(DataError, match=message):
        open_data(touch(tmp_path, *files) / target)


def test_inputs_keep_their_order(tmp_path):
    touch(tmp_path, "b.mp4", "a.mp4", "frames/1.png", "more/x/c.mp4")
    (clips,) = open_inputs([tmp_path / name for name in ("b.mp4", "frames", "more", "a.mp4")])
    assert [clip.path.name for clip in clips.clips] == ["b.mp4", "frames", "c.mp4", "a.mp4"]


def test_a_clip_is_known_by_content_and_time_range(tmp_path):
    for name, content in {"a.mp4": "same", "b.avi": "same", "c.mp4": "other"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "l.csv").write_text("a.mp4,x\nb.avi,x\nc.mp4,x\na.mp4,x,,1,2\ngone.mp4,x")
    clips = identify(open_data(tmp_path / "l.csv"), Progress())
    a, b, c, part, _ = clips.hashes
    assert a == b and len({a, c, part}) == 3
    assert "no such file" in clips.clips[-1].fault


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,label,split,start,end\nv/a 1.mp4,café,train,1.5,62\nb.mp4,run,test,,\n", "utf-8"),
        ("v/a 1.mp4,café,train,1.5,62\r\n\r\nb.mp4,run,test\r\n", "utf-8-sig"),
        (
            "My clips\n\nEnd;File;Class;Start;Set\n"
            "1:02;v\\a 1.mp4;café;1,5;Train\n;b.mp4;run;;TEST",
            "utf-16",
        ),
        ("v/a 1.mp4\tcafé\ttrain\t00:00:01.5\t62\nb.mp4\trun\ttest\t\t\n", "utf-8"),
        ('"v/a 1.mp4" café train 1.5 62\nb.mp4 run test\n', "utf-8"),
    ],
)
def test_list_files_in_common_forms_give_the_same_clips(tmp_path, text, encoding):
    (tmp_path / "l.csv").write_bytes(text.encode(encoding))
    assert listing(tmp_path, tmp_path / "l.csv") == [
        ("v/a 1.mp4", "café", "train"),
        ("b.mp4", "run", "test"),
    ]
    clips = open_data(tmp_path / "l.csv").clips
    assert [(c.start_seconds, c.end_seconds) for c in clips] == [(1.5, 62), (None, None)]


def test_every_bad_row_of_a_list_is_named(tmp_path):
    rows = [
        "path,label,split,start,end",
        "a,x,train,soon,",
        "b,x,exam,,",
        "c,,train,,",
        "d,x,train,,",
    ]
    (tmp_path / "l.csv").write_text("\n".join([*rows, 'e,x,train,"1,500",']))
    with pytest.raises(DataError) as error:
        open_data(tmp_path / "l.csv")
    for expected in (
        "2: 'soon' is not a time",
        "3: the split is 'exam'",
        "4: no label",
        "6: '1,500' may have",
    ):
        assert f"line {expected}" in str(error.value)


GOOD = {"features": np.ones((2, 3, 4), np.float16), "labels": np.array(["a", "b"])}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.ones((2, 4))}, "not clips x frames x width"),
        ({"features": np.ones((0, 3, 4))}, "not clips x frames x width"),
        (
            {"features": np.array([[[1.0]], [[np.nan]]]), "ids": ["p", "q"]},
            r"NaN.* 1 of 2 clips \(q\)",
        ),
        ({"features": np.full((2, 1, 1), 1e300)}, "huge"),
        ({"features": np.full((2, 1, 1), "x")}, "not numbers"),
        ({"labels": np.array(["a"])}, "'labels' has shape"),
        ({"labels": np.array(["a", " "])}, "is empty"),
        ({"labels": np.array(["a", None], dtype=object)}, "Python objects"),
        ({"splits": np.array(["train", "exam"])}, "'exam'"),
        ({"spec": "{}"}, "'spec' is damaged"),
        ({"format_version": 99}, "newer reelkeep"),
    ],
)
def test_a_bad_feature_file_is_refused_with_its_cause(tmp_path, change, message):
    np.savez(tmp_path / "f.npz", **GOOD | change)
    with pytest.raises(DataError, match=rf"f\.npz: .*{message}"):
        open_data(tmp_path / "f.npz")


def test_a_cut_off_feature_file_is_refused(tmp_path):
    np.savez(tmp_path / "f.npz", **GOOD)
    (tmp_path / "f.npz").write_bytes((tmp_path / "f.npz").read_bytes()[:200])
    with pytest.raises(DataError, match="cut off"):
        open_data(tmp_path / "f.npz")


@pytest.mark.parametrize("labels", [[7, 10], [7.0, 10.0], [b"7", b"10"]])
def test_labels_of_any_type_become_names(tmp_path, labels):
    np.savez(tmp_path / "f.npz", **GOOD | {"labels": labels})
    assert open_data(tmp_path / "f.npz").labels == ["7", "10"]
