import json
import os
import pickle

import numpy as np
import pytest

from reelkeep.research.datasets.registry import read_annotations
from reelkeep.testing.toy import toy_features
from support import miniatures
from support.miniatures import write, write_vclimb

LAYOUTS = {
    "ucf101": "tcd-ucf101-2x25",
    "hmdb51": "tcd-hmdb51-1x25",
    "ssv2": "tcd-ssv2-5x18",
    "kinetics400": "vclimb-kinetics400-20",
    "activitynet": "vclimb-activitynet-20",
    "vclimb_ucf101": "vclimb-ucf101-10",
    "vclimb_activitynet": "vclimb-activitynet-10",
    "vclimb_kinetics400": "vclimb-kinetics400-10",
}
HEADER = "label,youtube_id,time_start,time_end,split\n"


def bench(cli, data, protocol, out, *more, code=0):
    command = [
        "bench",
        data,
        "--no-report",
        "--protocol",
        protocol,
        "--method",
        "gist",
        "--seeds",
        1000,
    ]
    return cli(*command, "--out", out, "--json", *more, code=code)


@pytest.mark.parametrize(("layout", "protocol"), LAYOUTS.items())
def test_each_publishers_layout_runs_end_to_end(cli, tiny, tmp_path, layout, protocol):
    made = getattr(miniatures, layout)(tmp_path / "data")
    result = bench(cli, tmp_path / "data", protocol, tmp_path / "out", "--backbone", tiny)
    settings, (run,) = result.json["settings"], result.json["runs"]
    # The classes are colours, so all are right only if each clip was read where it lies.
    assert run["per_class"] == dict.fromkeys(made.classes, 100)
    counts = {"missing": made.missing, "empty_segments": made.empty}
    assert settings["clips"] == {"train": 6, "test": 3, "unusable": 0, **counts}
    assert len(settings["left_out"]["missing"]) == made.missing
    assert settings["protocol"] == protocol and settings["spec"]["framing"] == "crop"
    assert f"Left out as missing: {made.missing} of" in result.err
    assert all(line in result.err for line in settings["departures"])
    assert not settings["warnings"]

    # Classes without clips leave their tasks, and the others stay where the plan has them.
    plan = cli("bench", tmp_path / "data", "--protocol", protocol, "--plan", "--json").json
    tasks = [[name for name in t["classes"] if name in made.classes] for t in plan["tasks"]]
    assert run["class_order"] == [name for task in tasks for name in task]
    assert run["task_sizes"] == [len(task) for task in tasks if task]
    assert len(settings["left_out"]["classes"]) == sum(len(t["classes"]) for t in plan["tasks"]) - 3
    assert plan["clips"].items() >= counts.items()


def test_a_damaged_video_stops_a_run_or_is_counted(cli, tiny, tmp_path):
    made = miniatures.ucf101(tmp_path / "data")
    test_clip = next((tmp_path / "data/UCF-101" / made.classes[0]).glob("*g01*"))
    write(test_clip, b"not a video")
    command = (cli, tmp_path / "data", "tcd-ucf101-10x5", tmp_path / "out", "--backbone", tiny)
    assert "--skip-bad" in bench(*command, code=2).err
    result = bench(*command, "--skip-bad")
    settings = result.json["settings"]
    assert settings["left_out"]["unusable"] == [str(test_clip)]
    assert made.classes[0] in settings["left_out"]["classes"]
    assert (settings["clips"]["train"], settings["clips"]["test"]) == (4, 2)
    assert "Left out as unusable: 1 of" in result.err and "99 classes" in result.err

    write(
        tmp_path / "data/again" / test_clip.name,
        test_clip.with_name(test_clip.name.replace("g01", "g08")).read_bytes(),
    )
    result = bench(*command)
    assert result.json["settings"]["clips"]["test"] == 3
    assert "Found more than once: 1 clip" in result.err


def test_rows_of_a_feature_file_are_matched_by_name_and_time(cli, tmp_path):
    pytest.importorskip("torch")
    made = miniatures.activitynet(tmp_path / "data")
    features, _ = toy_features(dict.fromkeys(made.classes, 3))
    ids = [
        f"C:\\videos\\v_{miniatures.youtube_id(0, clip)}.mp4#t={start + 0.1},{start + 0.9}"
        for start in range(3)
        for clip in range(3)
    ]
    ids[0] = ids[0].partition("#")[0]  # The whole video is not the segment.
    np.savez(tmp_path / "f.npz", features=features, ids=ids, labels=["wrong"] * 9)
    lists = ["--annotations", tmp_path / "data/activity_net.v1-3.min.json"]
    result = bench(cli, tmp_path / "f.npz", "vclimb-activitynet-10", tmp_path / "out", *lists).json
    assert result["runs"][0]["per_class"] == dict.fromkeys(made.classes, 100)
    assert result["settings"]["clips"]["train"] == 5
    assert "unknown origin" in result["settings"]["departures"][0]

    np.savez(tmp_path / "f.npz", features=features, ids=list("abcdefghi"))
    result = bench(cli, tmp_path / "f.npz", "vclimb-activitynet-10", tmp_path, *lists, code=2)
    assert "none of its ids, such as 'a'" in result.err


def test_classes_keep_the_publishers_order(tmp_path):
    write(tmp_path / "classInd.txt", "\ufeff2 HammerThrow\r\n\r\n1 Hammering\r\n")
    assert read_annotations(tmp_path, "ucf101", None).classes == ("Hammering", "HammerThrow")
    for name in "climb_stairs", "climb":
        write(tmp_path / f"{name}_test_split1.txt", "a.avi 1 \n")
    assert read_annotations(tmp_path, "hmdb51", None).classes == ("climb", "climb_stairs")
    write(tmp_path / "something-something-v2-labels.json", json.dumps({"a": "10", "b": "9"}))
    assert read_annotations(tmp_path, "ssv2", None).classes == ("b", "a")


def test_a_pickle_that_names_a_global_is_refused_unrun(cli, tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = write(tmp_path / "split.pkl", pickle.dumps({"train": [Folder()]}))
    result = cli("bench", "--protocol", "vclimb-ucf101-10", "--annotations", path, "--plan", code=2)
    assert "mkdir, and code is never loaded" in result.err
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("protocol", "name", "content", "message"),
    [
        ("tcd-ucf101-10x5", "classInd.txt", "1 A\nB\n", "classInd.txt, line 2: 'B' is not like"),
        ("tcd-ucf101-10x5", "classInd.txt", "1 A\n", "lists 1 classes"),
        ("tcd-ucf101-10x5", "classInd.txt", b"1 A\n2 \x81\n", "line 2: not UTF-8"),
        ("tcd-ucf101-10x5", "testlist01.txt", "A/v.avi\n", "no classInd.txt"),
        ("tcd-ucf101-10x5", "testlist02.txt", "A/v.avi\n", "not a file of UCF-101"),
        ("tcd-ucf101-10x5", "split.pkl", b"", "TCD uses no vCLIMB file"),
        ("tcd-hmdb51-5x5", "a_test_split1.txt", "", "the file is empty"),
        ("tcd-hmdb51-5x5", "a_test_split1.txt", "a.avi 3\n", "line 1"),
        ("tcd-ssv2-10x9", "labels.json", '{"a": "0",\n', "line 2: not JSON"),
        ("tcd-ssv2-10x9", "labels.json", '{"a": "first"}', "at a: Input should be"),
        ("vclimb-kinetics400-10", "val.csv", "youtube_id,split\nx,test\n", "under the header"),
        ("vclimb-kinetics400-10", "val.csv", HEADER + "a,#NAME?,0,10,val\n", "line 2"),
        ("vclimb-activitynet-10", "anet.json", "{}", "at database: Field required"),
        ("vclimb-ucf101-10", "split.pkl", pickle.dumps({"train": []})[:-3], "not a vCLIMB split"),
        ("vclimb-ucf101-10", "split.pkl", pickle.dumps([1]), "at the top"),
        (
            "vclimb-ucf101-10",
            "split.pkl",
            pickle.dumps({"train": [{"A": ["v_A_g01_c01"]}]}),
            "no test split",
        ),
        (
            "vclimb-kinetics400-10",
            "split.pkl",
            pickle.dumps({split: [{"A": ["v_A_g01_c01"]}] for split in ("train", "test")}),
            "a split of UCF-101, not of Kinetics-400",
        ),
    ],
)
def test_unusable_annotations_say_why(cli, tmp_path, protocol, name, content, message):
    path = write(tmp_path / name, content)
    result = cli("bench", "--protocol", protocol, "--annotations", path, "--plan", code=2)
    assert message in result.err and name in result.err and not result.out


def test_a_folder_gives_the_vclimb_file_that_fits_or_says_that_two_do(cli, tmp_path):
    def split(name, classes, sizes):
        clips = {"train": lambda c: [f"v_{c}_g01_c01"], "test": lambda c: [f"v_{c}_g02_c01"]}
        write_vclimb(tmp_path / name, classes, sizes, **clips)

    def plan(tasks, code=0):
        command = ["--protocol", f"vclimb-ucf101-{tasks}", "--annotations", tmp_path]
        return cli("bench", *command, "--plan", "--json", code=code)

    classes = miniatures.names(101)
    split("a.pkl", classes, [11] + [10] * 9)
    regrouped = plan(20)
    assert regrouped.json["tasks"][0]["classes"] == classes[:6] and "regrouped" in regrouped.err
    split("b.pkl", classes[::-1], [6] + [5] * 19)
    assert plan(20).json["tasks"][0]["classes"] == classes[::-1][:6]
    assert plan(10).json["tasks"][0]["classes"] == classes[:11]
    split("c.pkl", classes, [6] + [5] * 19)
    assert "could be meant" in plan(20, code=2).err
