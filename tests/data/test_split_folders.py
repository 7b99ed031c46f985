"""Split folders are told from classes whose names hold a split's word."""

import pytest

from reelkeep import DataError
from reelkeep.data.sources import open_data


def found(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        (root / folder / "1.mp4").touch()
    return {(clip.label, clip.split) for clip in open_data(root).clips}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set", "test_set"),
        ("01_train", "02_test"),
        ("hmdb-train", "hmdb-test"),
        ("Training Data", "Testing Data"),
        ("train2", "test2"),
        ("TrainSet", "testset"),
        ("ucf101Train", "ucf101Test"),
        ("trainval", "test"),
        ("train", "test_unseen_people"),
        ("train (80%)", "test (20%)"),
        ("ucftrain", "ucftest"),
        ("UCF101TRAIN", "UCF101TEST"),
        ("trainclips2", "testclips2"),
        ("trainaug", "testaug"),
        ("data_train", "data_test"),
        ("1_hmdb_train", "2_hmdb_test"),
        ("train", "final_test"),
    ],
)
@pytest.mark.parametrize("form", ["{split}/{label}", "{label}/{split}"])
def test_split_folders_with_a_prefix_or_a_suffix(train, test, form, tmp_path):
    folders = [form.format(split=s, label=x) for s in (train, test) for x in ("wave", "clap")]
    assert found(tmp_path, *folders) == {
        (x, s) for x in ("wave", "clap") for s in ("train", "test")
    }


def test_a_lone_split_folder_may_have_a_suffix(tmp_path):
    assert found(tmp_path, "train_set/wave") == {("wave", "train")}


@pytest.mark.parametrize("pair", [("scenetrain", "sceneval"), ("train", "evaluation")])
def test_a_doubtful_name_for_val_counts_beside_its_train_folder(pair, tmp_path):
    assert found(tmp_path, *(f"{name}/a" for name in pair)) == {("a", "train"), ("a", "val")}


def test_a_class_and_its_split_may_share_a_folders_name(tmp_path):
    assert found(tmp_path, "wave_train", "wave_test", "train-pour tea", "test-pour tea") == {
        (label, split) for label in ("wave", "pour tea") for split in ("train", "test")
    }


@pytest.mark.parametrize(
    "folders",
    [
        ["weight_training"],
        ["weight_training", "eye_test"],
        ["weight_training", "train_station", "running"],
        ["weight_training/p1", "weight_training/p2", "eye_test/p1", "running/p1"],
        ["strength_training", "strength_test", "running"],
        ["train1", "train2", "car"],
        ["contest/p1", "restraining/p1", "interval/p1"],
        ["wave/test1", "wave/test2", "clap/test1"],
        ["gym/weight_training", "gym/rowing", "clinic/eye_test"],
        [f"{x}/{p}" for x in ("weight_training", "eye_test") for p in ("p1", "p2")],
        [f"{x}/{p}" for x in ("assembly", "final_test", "packing") for p in ("op1", "op2")],
        ["assembly/anna", "final_test/anna", "packing/anna"],
        ["evaluation/p1", "treatment/p1", "rest/p1"],
        ["assembly", "final_test", "packing", "evaluation"],
        ["data_validation", "data_entry", "part_test"],
        ["data_validation/anna", "data_entry/anna"],
        ["final_test", "evaluation"],
        ["training", "evaluation", "rest"],
        ["walk", "test_1", "training_2"],
        ["01_assembly/op1", "02_testing/op1"],
        ["01_weight_training/p1", "02_testing/p1"],
        ["weight_training/p1", "weight_training/p2"],
        ["trainer/anna", "tester/anna", "contest/anna", "interval/anna"],
        ["pump/final_test", "pump/evaluation", "valve/assembly"],
    ],
)
def test_classes_with_a_splits_word_stay_classes(folders, tmp_path):
    assert found(tmp_path, *folders) == {(name.split("/")[0], "") for name in folders}


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["hmdb-test/wave", "hmdb-test/clap"], "unclear whether 'hmdb-test' names a split"),
        (["grip_training/p1", "grip_test/p1", "running/p1"], "unclear whether"),
        (["grip_training/p1", "grip_test/p1"], "unclear whether"),
        (["kitchen_train/wave", "garden_test/wave"], "split's word.* Call a split's folder train"),
        (["wave/kitchen_train", "wave/garden_test"], "unclear whether .* are splits"),
        (["train_aug/a", "val_clean/a", "extra/a"], "unclear whether"),
        (["train_aug/c1", "val_clean/c1", "notes/x"], "unclear whether"),
        (["ucftrain/a", "hmdbtest/a"], "unclear whether"),
        (["ucftrain/a", "ucftrain/b"], "unclear whether"),
        (["ucf_train/a", "ucf_test"], "unclear whether"),
        (["train2/a", "holdout/a"], "unclear whether"),
        (["hmdb-train", "hmdb-test"], "splits with no class folders"),
        (["train_set", "test_set"], "no labels"),
    ],
)
def test_what_may_be_a_split_or_a_class_is_refused(folders, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        found(tmp_path, *folders)


@pytest.mark.parametrize("header", ["", "path,label,split\n"])
def test_a_list_may_name_its_splits_as_folders_do(header, tmp_path):
    rows = "a.mp4,weight_training,train_set\nb.mp4,eye_test,Test 1"
    (tmp_path / "l.csv").write_text(header + rows)
    data = open_data(tmp_path / "l.csv")
    assert (data.labels, data.splits) == (["weight_training", "eye_test"], ["train", "test"])
