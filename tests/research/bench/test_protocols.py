import json
import re
import subprocess
import sys

import numpy as np
import pytest

from reelkeep.model.configure import new_record
from reelkeep.research.bench.request import Request
from reelkeep.research.paper.protocols import PROTOCOLS
from reelkeep.research.paper.published import published_row
from reelkeep.testing.toy import toy_features
from support import miniatures
from support.samples import SHARED, write_split_features

ANNOTATIONS = SHARED / "data/annotations"
# Task sizes, N_s x l, and the memory in MiB that Tables 1 and 2 give for ESSENTIAL (CLIP).
PAPER = {
    "tcd-ucf101-10x5": ([51] + [10] * 5, (10, 1), 3.1),
    "tcd-ucf101-5x10": ([51] + [5] * 10, (10, 1), 3.2),
    "tcd-ucf101-2x25": ([51] + [2] * 25, (10, 1), 3.6),
    "tcd-hmdb51-5x5": ([26] + [5] * 5, (10, 1), 1.6),
    "tcd-hmdb51-1x25": ([26] + [1] * 25, (10, 1), 2.1),
    "tcd-ssv2-10x9": ([84] + [10] * 9, (4, 4), 8.4),
    "tcd-ssv2-5x18": ([84] + [5] * 18, (4, 4), 8.6),
    "vclimb-ucf101-10": ([11] + [10] * 9, (16, 2), 9.7),
    "vclimb-ucf101-20": ([6] + [5] * 19, (16, 2), 9.9),
    "vclimb-activitynet-10": ([20] * 10, (32, 2), 37.7),
    "vclimb-activitynet-20": ([10] * 20, (32, 2), 37.9),
    "vclimb-kinetics400-10": ([40] * 10, (32, 2), 75.2),
    "vclimb-kinetics400-20": ([20] * 20, (32, 2), 75.5),
}
PUBLISHED_CLIPS = {
    "tcd-ucf101": (9537, 3783),
    "tcd-hmdb51": (3570, 1530),
    "tcd-ssv2": (None, 24777),
    "vclimb-ucf101": (9280, 2726),
    "vclimb-activitynet": (15410, 7654),
    "vclimb-kinetics400": (None, 19906),
}


@pytest.fixture
def plan(cli):
    return lambda name, *more: cli("bench", "--protocol", name, "--plan", "--json", *more).json


@pytest.fixture
def ucf(tmp_path):
    """The start of a command: features of 12 of a miniature UCF-101's classes, and its lists."""
    miniatures.ucf101(tmp_path / "ucf")
    features, labels = toy_features(dict.fromkeys(miniatures.names(12), 3))
    ids = [miniatures.ucf_clip(name, (1, 8, 9)[row % 3]) for row, name in enumerate(labels)]
    np.savez(tmp_path / "f.npz", features=features, ids=ids)
    return ["bench", tmp_path / "f.npz", "--no-report", "--annotations", tmp_path / "ucf"]


@pytest.mark.parametrize("name", PAPER)
def test_a_plan_needs_no_list_to_give_the_papers_tasks_and_memory(plan, name):
    assert PAPER.keys() == PROTOCOLS.keys()
    made, (sizes, kept, mib) = plan(name), PAPER[name]
    assert [len(task["classes"]) for task in made["tasks"]] == sizes
    assert {(task["train"], task["test"]) for task in made["tasks"]} == {(None, None)}
    assert made["memory"]["paper"] / 2**20 == pytest.approx(mib, abs=0.1)
    assert made["published"]["memory_mib"] == mib
    assert made["memory"]["total"] > made["memory"]["paper"]
    settings, ucf = made["settings"], "ucf101" in name
    assert (settings["exemplars"], settings["stored_frames"]) == kept
    training = [settings[key] for key in ("epochs", "rehearsal_epochs", "batch_size")]
    assert training == ([30, 30, 80] if ucf else [50, 30, 192 if "activitynet" in name else 576])
    assert settings["temporal_layers"] == (1 if ucf else 3)
    assert settings["rehearse_first_task"] == settings["flip"] == ("ssv2" not in name)
    assert (made["backbone"], made["preset"], settings["framing"]) == ("clip", "authors", "crop")
    assert len(made["departures"]) == (3 if "ssv2" in name else 2)  # Adapter, views and preset.


@pytest.mark.shared
@pytest.mark.parametrize("name", PAPER)
def test_the_real_lists_give_the_published_counts_and_memory(plan, name):
    made, (sizes, _, mib) = plan(name, "--annotations", ANNOTATIONS), PAPER[name]
    assert [len(task["classes"]) for task in made["tasks"]] == sizes
    train, test = PUBLISHED_CLIPS[name.rpartition("-")[0]]
    assert (made["clips"]["train"], made["clips"]["test"]) == (train, test)
    assert sum(task["test"] for task in made["tasks"]) == test
    assert made["clips"]["empty_segments"] == (12 if "activitynet" in name else 0)
    assert made["memory"]["paper"] / 2**20 == pytest.approx(mib, abs=0.1)
    leaks = [line for line in made["warnings"] if "leaks" in line]
    assert bool(leaks) == name.startswith("vclimb-ucf101")
    assert name != "vclimb-ucf101-10" or "2692 of the 2726" in leaks[0]


@pytest.mark.shared
def test_the_real_lists_give_tcds_class_orders(plan):
    ucf = (ANNOTATIONS / "ucf101/classInd.txt").read_text().split()[1::2]
    hmdb = sorted(f.name.removesuffix("_test_split1.txt") for f in ANNOTATIONS.glob("hmdb51/*"))
    ssv2 = list(json.loads(next(ANNOTATIONS.glob("ssv2/*labels.json")).read_text()))
    for name, classes, seed, first in [
        ("tcd-ucf101-10x5", ucf, 1000, [37, 97, 56, 55, 33]),
        ("tcd-ucf101-10x5", ucf, 1993, [68, 56, 78, 8, 23]),
        ("tcd-ucf101-10x5", ucf, 2021, [90, 2, 46, 4, 78]),
        ("tcd-hmdb51-5x5", hmdb, 1000, [9, 34, 8, 43, 29]),
        ("tcd-hmdb51-5x5", hmdb, 1993, [43, 41, 23, 14, 13]),
        ("tcd-hmdb51-5x5", hmdb, 2021, [15, 19, 13, 34, 11]),
        ("tcd-ssv2-10x9", ssv2, 1000, [33, 28, 129, 145, 147]),
    ]:
        made = plan(name, "--annotations", ANNOTATIONS, "--seeds", seed)
        assert made["tasks"][0]["classes"][:5] == [classes[i] for i in first]


@pytest.mark.shared
def test_a_partial_copy_of_ucf101_is_counted(plan):
    made = plan("tcd-ucf101-10x5", SHARED / "data/ucf16", "--annotations", ANNOTATIONS / "ucf101")
    assert made["clips"]["missing"] == 13320 - 400
    assert "85 classes" in made["departures"][-1]


def test_a_plan_loads_no_torch(tmp_path):
    miniatures.ucf101(tmp_path)
    script = (
        "import sys\nfrom reelkeep.cli.main import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    arguments = ["bench", tmp_path, "--protocol", "tcd-ucf101-10x5", "--plan"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "all 101 202 101 294" in " ".join(done.stdout.split())
    assert "total" in done.stdout and "paper" in done.stdout


def test_what_a_plan_cannot_know_is_null(plan, cli, tmp_path):
    assert plan("tcd-ssv2-10x9", "--method", "joint")["memory"] is None
    assert plan("tcd-ssv2-10x9", "--backbone", "someone/model")["memory"] is None
    miniatures.ssv2(tmp_path)
    (tmp_path / "labels/train.json").unlink()
    made = plan("tcd-ssv2-10x9", tmp_path / "labels")  # A folder without videos.
    assert made["clips"] == {"train": None, "test": 174, "missing": None, "empty_segments": 0}
    result = cli("bench", tmp_path, "--protocol", "tcd-ssv2-10x9", "--out", tmp_path / "o", code=2)
    assert "no list of train clips" in result.err and "train.json" in result.err
    assert not (tmp_path / "o").exists()


def test_a_plan_with_increment_is_what_the_run_then_does(cli, tmp_path):
    command = ["bench", write_split_features(tmp_path / "f.npz", list("abcde")), "--increment", 2]
    command += ["--set", "epochs=1", "--set", "exemplars=3", "--json", "--no-report"]
    made = cli(*command, "--plan").json
    (run,) = cli(*command, "--out", tmp_path).json["runs"]
    assert [name for task in made["tasks"] for name in task["classes"]] == run["class_order"]
    assert [(task["train"], task["test"]) for task in made["tasks"]] == [(16, 8), (16, 8), (8, 4)]
    assert made["memory"] == run["memory"] and "No protocol" in made["departures"][-1]


def test_flags_win_over_the_protocol_and_each_is_a_departure(plan):
    flags = ["--backbone", "dinov2-small", "--preset", "paper", "--seeds", 7]
    for setting in "exemplars=5", "epochs=30", "framing=pad", "views=2", "flip=no", "frames=4":
        flags += ["--set", setting]
    made = plan("tcd-ucf101-10x5", *flags)
    assert made["memory"]["paper"] == (101 * 5 + 6 * 4) * 384 * 4
    assert made["settings"]["temporal_layers"] == 3
    expected = ["dinov2-small", "pad", "4 frames", "2 cached views", "flip is False"]
    expected += ["norm is clipped to 1", "exemplars is 5, not 10", "seeds 7"]
    for line, words in zip(made["departures"], expected, strict=True):
        assert words in line
    vit = plan("vclimb-ucf101-10", "--backbone", "vit")["published"]
    assert (vit["accuracy"], vit["metric"]) == (91.5, "average_accuracy_unweighted")


def test_a_protocols_settings_go_to_the_methods_that_have_them(cli, ucf, tmp_path):
    command = [*ucf, "--protocol", "tcd-ucf101-10x5", "--method", "gist,finetune,essential"]
    command += ["--set", "epochs=1", "--set", "rehearsal_epochs=1"]
    results = cli(*command, "--out", tmp_path, "--json").json
    runs = {run["name"]: run for run in results["runs"]}
    assert [run["seed"] for run in results["runs"]] == [1000, 1993, 2021] * 3
    assert [run["preset"] for run in runs.values()] == ["default", "authors", "authors"]
    assert [run["settings"].get("batch_size") for run in runs.values()] == [None, 80, 80]
    assert [run["settings"].get("stored_frames") for run in runs.values()] == [None, None, 1]
    assert runs["gist"]["published"] is None
    assert runs["essential"]["published"] == {
        "accuracy": 95.1,
        "metric": results["settings"]["metric"],
        "memory_mib": 3.1,
        "source": "ESSENTIAL paper, Table 2, ESSENTIAL (CLIP)",
    }
    assert results["settings"]["metric"] == "average_incremental_accuracy"
    assert "The setting epochs is 1, not 30." in results["settings"]["departures"]
    ours = np.mean([run["average_incremental_accuracy"] for run in results["runs"][-3:]])
    table = cli(*command, "--out", tmp_path, "--no-report").out
    assert re.search(rf"essential +average_incremental_accuracy +{ours:.1f} ± \S+ +95.1", table)


@pytest.mark.parametrize(
    ("protocol", "method", "option", "accuracy"),
    [
        ("tcd-hmdb51-1x25", "ucir", None, 39.4),
        ("tcd-hmdb51-1x25", "bic", None, None),
        ("vclimb-ucf101-10", "icarl", None, 81.0),
        ("vclimb-ucf101-10", "icarl", "temporal_consistency", 75.8),
        ("vclimb-ucf101-20", "icarl", "temporal_consistency", None),
        ("vclimb-kinetics400-20", "bic", "smile", 48.2),
    ],
)
def test_a_baseline_gets_the_row_of_its_options(protocol, method, option, accuracy):
    record = new_record("gist", "default", {}, 0).changed(method=method, settings={option: True})
    assert (published_row(PROTOCOLS[protocol], record) or {}).get("accuracy") == accuracy


def test_one_source_video_on_both_sides_gets_a_warning(cli, tmp_path):
    features, labels = toy_features({"a": 3, "b": 3})
    ids = ["x.mp4#t=0,1", "x.mp4#t=5,6", "y.mp4", "v_B_g01_c01", "v_B_g01_c02", "v_B_g02_c01"]
    columns = {"ids": ids, "labels": labels, "splits": ["train", "test", "test"] * 2}
    features[2] = features[0]  # A copy under another name.
    np.savez(tmp_path / "f.npz", features=features, **columns)
    command = [
        "bench",
        tmp_path / "f.npz",
        "--no-report",
        "--increment",
        1,
        "--method",
        "gist",
        "--json",
    ]
    result = cli(*command, "--out", tmp_path)
    (warning,) = result.json["settings"]["warnings"]
    assert "3 of the 4 test clips" in warning and result.err.count(warning) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--plan", "--increment N or --protocol P"),
        ("--plan --increment 2", "Give DATA"),
        ("--plan --protocol tcd", "The protocols: tcd-ucf101-10x5"),
        ("--plan --protocol tcd-ssv2-10x9 --base 3", "Leave out --increment and --base"),
        ("--plan --increment 2 --annotations .", "goes with --protocol"),
        ("--plan --protocol tcd-ssv2-10x9 --annotations nowhere", "nowhere: no such file"),
        ("--plan --protocol tcd-ssv2-10x9 --method gist --preset paper", "no preset 'paper'"),
        ("--protocol tcd-ssv2-10x9 --out out", "needs DATA"),
        (". --protocol tcd-ssv2-10x9", "needs --out"),
        (". --protocol tcd-ssv2-10x9 --out out", "no annotations of Something"),
        ("typo --protocol tcd-ssv2-10x9 --out out", "typo: not a folder or a feature file"),
    ],
)
def test_an_incomplete_command_says_what_it_lacks(cli, monkeypatch, tmp_path, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("bench", *arguments.split(), code=2)
    assert message in result.err and not result.out


def test_one_line_says_where_the_authors_preset_leaves_the_papers_text(plan):
    assert plan("tcd-ucf101-10x5")["departures"][1] == (
        "The preset authors follows their code, not the paper's text: 1 temporal layer, not 3; "
        "no FFN in the temporal encoder; batches of 80, inferred as 10 on each of their 8 GPUs; "
        "a peak learning rate of 0.00031, not 0.001; "
        "random stored frames, not uniform ones; an extra loss on the sparse frames in rehearsal."
    )
    made = plan("tcd-hmdb51-5x5", "--set", "frame_choice=uniform")
    _, line = made["departures"]
    assert "rate of 0.0023" in line and "layer" not in line and "random" not in line
    assert "frame_choice is uniform, as in the paper's text" in made["code_differences"][0]


def test_the_papers_preset_departs_from_the_text_only_by_clipping(cli):
    result = cli("bench", "--protocol", "tcd-ucf101-10x5", "--preset", "paper", "--plan", "--json")
    always, own = result.json["departures"]
    assert always.startswith("No augmentation") and "norm is clipped to 1" in own
    assert "Differs from the authors' code: The preset is paper" in result.err


@pytest.mark.parametrize(
    ("protocol", "flags", "accuracy", "departs"),
    [
        ("vclimb-ucf101-10", "--method icarl --set temporal_consistency=true", 75.8, False),
        ("vclimb-ucf101-20", "--method icarl --set temporal_consistency=true", None, True),
        ("vclimb-ucf101-10", "--set retrieval_scope=global", 94.8, False),
        ("vclimb-ucf101-20", "--set retrieval_scope=global", 95.9, True),
        ("tcd-ucf101-10x5", "--backbone vit", 92.8, False),
        ("tcd-ssv2-10x9", "--backbone vit --ablation scope", None, True),
        ("tcd-ssv2-10x9", "--ablation scope", 42.1, False),
    ],
)
def test_what_selects_a_published_row_is_no_departure(plan, protocol, flags, accuracy, departs):
    made = plan(protocol, *flags.split())
    assert (made["published"] or {}).get("accuracy") == accuracy
    lines = [line for line in made["departures"] if re.match("The (setting|backbone)", line)]
    assert len(lines) == departs
    assert any(line.startswith("No augmentation") for line in made["departures"])


@pytest.mark.parametrize(
    ("ablation", "protocol", "backbone", "figures"),
    [
        ("memory-10", "tcd-ucf101-10x5", "clip", [95.1, 95.3, 93.0]),
        ("memory-10", "tcd-ucf101-2x25", "vit", [90.1, 89.1, 84.1]),
        ("memory-16", "tcd-ssv2-5x18", "clip", [45.8, 47.5, 44.6]),
        ("memory-16", "tcd-ssv2-10x9", "vit", [42.3, 44.9, 40.2]),
        ("memory-16", "tcd-ucf101-10x5", "clip", [None] * 3),
    ],
)
def test_table_6_is_by_protocol_and_backbone(ablation, protocol, backbone, figures):
    request = Request(protocol=PROTOCOLS[protocol], ablation=ablation)
    found = [
        request.published(v, r.changed(source=r.source.changed(backbone=backbone)))
        for v, r, *_ in request.entrants()
    ]
    assert [figure and figure["accuracy"] for figure in found] == figures


@pytest.mark.parametrize("method", ["icarl", "bic", "ucir"])
def test_a_baseline_keeps_every_frame_and_smile_spreads_them(plan, method):
    command = "tcd-ucf101-10x5", "--method", method
    whole, smile = plan(*command), plan(*command, "--set", "smile=true")
    assert whole["settings"]["stored_frames"] == 8
    assert whole["memory"]["paper"] == smile["memory"]["paper"] == 101 * 10 * 8 * 768 * 4
    assert smile["memory"]["episodic"] - whole["memory"]["episodic"] == 101 * 70 * 8  # Labels.


def test_under_a_protocol_a_copy_under_another_name_leaks(cli, ucf):
    arrays = dict(np.load(ucf[1]))
    arrays["features"][0] = arrays["features"][1]
    np.savez(ucf[1], **arrays)
    (warning,) = cli(*ucf, "--protocol", "tcd-ucf101-10x5", "--plan", "--json").json["warnings"]
    assert "1 of the 101 test clips" in warning


def test_pivot_has_its_own_recipe_under_vclimb(plan):
    made = plan("vclimb-activitynet-10", "--method", "pivot")
    keys = "optimiser", "learning_rate", "batch_size", "epochs", "budget", "warm_start"
    assert [made["settings"][key] for key in keys] == ["sgd", 0.01, 50, 40, 2000, False]
    assert made["backbone"] == "openai/clip-vit-base-patch32"
    assert made["memory"]["paper"] == 2000 * 8 * 224 * 224 * 3
    assert made["published"]["accuracy"] == 73.8
    assert [line.split(";")[0] for line in made["departures"]] == [
        "No augmentation",
        "pivot stores a video's sampled frames",
    ]


@pytest.mark.parametrize("name", ["tcd-ucf101-10x5", "tcd-hmdb51-1x25", "tcd-ssv2-10x9"])
def test_l2p_replays_as_much_as_in_table_2(plan, name):
    made = plan(name, "--method", "l2p")
    assert made["backbone"] == "vit"
    published = made["published"]["memory_mib"]
    assert made["memory"]["paper"] / 2**20 == pytest.approx(published, abs=0.1)


def test_only_ssv2_turns_the_adapter_on_for_essential_and_its_ablations(plan):
    made, without = plan("tcd-ssv2-10x9"), plan("tcd-ssv2-10x9", "--set", "adapter=false")
    values = 12 * 4 * (2 * 768 * 192 + 192 + 768) + 8 * 768
    assert made["memory"]["total"] - without["memory"]["total"] == 4 * values
    assert any(line.startswith("No adapter") for line in without["departures"])
    assert plan("tcd-ssv2-5x18", "--ablation", "scope")["settings"]["adapter"]
    assert not plan("tcd-ssv2-10x9", "--method", "icarl")["settings"]["adapter"]
    assert not plan("tcd-ucf101-10x5")["settings"]["adapter"]


@pytest.mark.parametrize(
    ("protocol", "method", "backbone", "accuracy"),
    [
        ("tcd-ucf101-10x5", "tcd", "resnet-34", 77.2),
        ("tcd-hmdb51-5x5", "framemaker", "resnet-50", 51.1),
        ("tcd-ssv2-5x18", "hce", "resnet-50", 32.8),
        ("tcd-ucf101-2x25", "stsp", "resnet-34", 79.3),
    ],
)
def test_trained_backbones_have_their_published_memory(plan, protocol, method, backbone, accuracy):
    made = plan(protocol, "--method", method)
    assert (made["backbone"], made["published"]["accuracy"]) == (backbone, accuracy)
    unit = 10**6 if method == "stsp" else 2**20  # That row seems to be in millions of bytes.
    assert made["memory"]["paper"] / unit == pytest.approx(made["published"]["memory_mib"], 0.03)
    assert not any("augmentation" in line for line in made["departures"])
    assert any(line.startswith(method) for line in made["departures"])


def test_the_papers_own_unclipped_gradient_is_no_departure(plan):
    made = plan("tcd-ucf101-10x5", "--preset", "paper", "--set", "gradient_norm=0")
    assert not any("gradient" in line for line in made["departures"])


def test_a_task_smaller_than_the_authors_batch_gets_one_step_an_epoch(plan):
    settings = plan("tcd-hmdb51-5x5")["settings"]
    assert (settings["batch_size"], settings["tiny_epoch_steps"]) == (576, 1)


@pytest.mark.parametrize(("dataset", "inferred"), [("ucf101", False), ("activitynet", True)])
def test_an_inferred_budget_is_a_departure(dataset, inferred, plan):
    departures = plan(f"vclimb-{dataset}-10", "--method", "tsn-icarl")["departures"]
    assert any("is inferred, not published" in line for line in departures) == inferred
