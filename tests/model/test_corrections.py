"""Removing, relabelling and merging equal a clean `learn` on the clips that remain."""

import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelkeep import DataError, Learner
from reelkeep.data.sources import open_data
from reelkeep.research.contract import Clips
from reelkeep.testing.toy import toy_features, write_features
from support.killing import killed_at_each_step
from support.samples import STORED, contents, write_classes

NAMES = "abcd"
POOL, TRUTH = toy_features(dict.fromkeys(NAMES, 6), noise=1.5)
VIEWS = POOL[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(POOL), 2, *POOL.shape[1:]))


def group_of(row):
    return f"person {row % 5}"


def write(path, clips):
    """Write (row of the pool, label) pairs. Each clip has two augmented views."""
    rows, labels = map(list, zip(*sorted(clips), strict=True))
    named = {"ids": [f"clip {row}" for row in rows], "groups": list(map(group_of, rows))}
    np.savez(path, features=POOL[rows], views=VIEWS[rows], labels=labels, **named)
    return path


def true(*rows):
    return {(row, str(TRUTH[row])) for row in rows}


def answers(learner, probe):
    """Return the scores, and all that rejection says."""
    learner = learner if isinstance(learner, Learner) else Learner.load(learner)
    rejects = max(learner.info().clips.values()) > 1
    found = {"threshold": learner._model.calibrations.anywhere.threshold(5)} if rejects else {}
    for each in learner.predict(probe, reject=rejects, skip_bad=True):
        found |= {(each.input, top.label): top.score for top in each.top}
        found[each.input] = each.familiarity or 0
    return found


def assert_equals_clean(learner, clips, folder, **options):
    clean, probe = Learner(), write_features(folder / "probe.npz", dict.fromkeys("abz", 2), 7)
    clean.learn(write(folder / "clean.npz", clips), cross_validate=False, **options)
    assert answers(learner, probe) == pytest.approx(answers(clean, probe), abs=1e-4)
    info = (learner if isinstance(learner, Learner) else Learner.load(learner)).info()
    assert (info.clips, info.groups) == (clean.info().clips, clean.info().groups)
    assert sum(task.clips for task in info.tasks) == len(clips)


SOME_CLIPS = st.dictionaries(st.integers(0, len(POOL) - 1), st.sampled_from(NAMES), min_size=1)
VERBS = "learn", "move", "remove", "merge", "group", "join", "class", "save"
STEPS = st.lists(st.tuples(st.sampled_from(VERBS), SOME_CLIPS), min_size=1, max_size=8)


@settings(max_examples=80)
@given(st.booleans(), SOME_CLIPS, STEPS)
@pytest.mark.slow
def test_any_sequence_of_corrections_equals_one_clean_learn(tmp_path_factory, keep, held, steps):
    """Without `keep`, the features come from the files that the model was taught from."""
    folder, learner = tmp_path_factory.mktemp("sequence"), Learner()
    options = {"keep_features": keep or None, "cross_validate": False}
    learner.learn(write(folder / "first.npz", held.items()), **options)
    for number, (step, clips) in enumerate(steps):
        data, (row, label) = write(folder / f"{number}.npz", clips.items()), min(clips.items())
        own = held.get(row)
        gone = {
            "remove": clips.keys() & held.keys(),
            "group": {each for each in held if group_of(each) == group_of(row)},
            "class": {each for each in held if held[each] == label},
        }.get(step)
        if step == "learn":
            learner.learn(data, cross_validate=False)
            held = held | clips
        elif step == "move" and own:
            learner.move_clips(open_data(data).hashes[0][:16], label)
            held = held | {row: label}
        elif step == "join" and own not in (None, label):
            learner.rename(own, label, merge=True)
            held = {each: label if name == own else name for each, name in held.items()}
            break  # From now on, their old name would not move these clips.
        elif step == "merge":
            site, clips = Learner(), {each: held.get(each, clips[each]) for each in clips}
            site.learn(write(data, clips.items()), **options)
            learner.merge(site, join_groups=True)
            held = held | clips
        elif step == "save":
            learner.save(folder / "model")
            learner = Learner.load(folder / "model") if row % 2 else learner
        elif gone and gone != held.keys():
            forget = {"remove": learner.forget_clips, "group": learner.forget_group}
            forget.get(step, learner.forget)(
                {"remove": data, "group": group_of(row)}.get(step, label)
            )
            held = {each: held[each] for each in held.keys() - gone}
    assert_equals_clean(learner, held.items(), folder)
    assert learner.info().kept_features == keep * len(held)


def test_kept_features_are_counted_and_make_forgetting_a_class_exact(cli, tmp_path):
    model = tmp_path / "model"
    cli("learn", model, write(tmp_path / "t.npz", true(*range(12))), "--keep-features")
    report = cli("learn", model, write(tmp_path / "t.npz", true(*range(12, 24))), "--json").json
    assert {
        name: own["clips"] for name, own in report["cross_validation"].items()
    } == dict.fromkeys(NAMES, 6)
    assert Learner.load(model).info().memory.episodic == 3 * POOL.nbytes // 2
    assert POOL[7].astype("f2").tobytes() in b"".join(contents(model).values())
    cli("forget", model, "b")
    assert_equals_clean(model, true(*range(6), *range(12, 24)), tmp_path)
    stored = b"".join(contents(model).values())
    assert POOL[7].astype("f2").tobytes() not in stored
    assert b"clip 7" not in stored and b"clip 5" in stored


def test_features_can_be_kept_later_and_deleted_again(cli, tmp_path):
    model, data = tmp_path / "model", write(tmp_path / "t.npz", true(*range(12)))
    cli("learn", model, data, "--no-keep-features")
    before = contents(model)
    assert b"clip 7" not in b"".join(before.values()) and b"t.npz" not in b"".join(before.values())
    assert "with --from" in cli("forget", model, "--group", "person 1", code=2).err
    assert contents(model) == before
    assert "features of 12 of its 12" in cli("learn", model, data, "--keep-features").out
    cli("learn", model, data, "--no-keep-features")
    assert contents(model) == before


def test_a_class_whose_feature_file_has_gone_is_removed_exactly_or_only_if_told(cli, tmp_path):
    model, data = tmp_path / "model", write(tmp_path / "t.npz", true(*range(24)))
    cli("learn", model, data)
    assert Learner.load(model).info().kept_features == 0
    moved = data.rename(tmp_path / "moved.npz")
    assert "--from" in cli("forget", model, "d", code=2).err
    cli("forget", model, "d", "--from", moved)
    assert_equals_clean(model, true(*range(18)), tmp_path)
    assert "share of the variances stays" in cli("forget", model, "c", "--inexact").err
    assert Learner.load(model).classes == ["a", "b"]


def test_a_mistyped_class_is_joined_to_the_right_one_without_any_features(cli, tmp_path):
    model, clips = tmp_path / "model", true(*range(1, 18, 2)) | {(0, "aa"), (2, "aa")}
    cli("learn", model, write(tmp_path / "t.npz", clips), "--no-keep-features")
    assert "give --merge" in cli("rename", model, "aa", "a", code=2).err
    assert "Joined aa to a" in cli("rename", model, "aa", "a", "--merge").out
    assert_equals_clean(model, true(0, 2, *range(1, 18, 2)), tmp_path)
    assert cli("evaluate", model, tmp_path / "t.npz", "--json").json["unlearned"] == {}
    assert "aa" in Learner.undo(model).classes


def test_clips_are_listed_moved_and_removed_by_their_ids(cli, tmp_path):
    model = tmp_path / "model"
    cli("learn", model, write(tmp_path / "t.npz", true(*range(12))), "--keep-features")
    listing = [json.loads(line) for line in cli("clips", model, "--json").out.splitlines()]
    ids = {each["name"]: each.pop("id") for each in listing}
    assert listing[1] == {"name": "clip 1", "label": "a", "group": "person 1", "task": 1}
    assert f"{ids['clip 1']}  clip 1   a      person 1     1\n" in cli("clips", model).out
    for wrong in ["--remove"], [ids["clip 1"]], ["--move", ids["clip 1"]], ["--remove", "f00"]:
        cli("clips", model, *wrong, code=2)
    said = cli("clips", model, "--move", ids["clip 1"], ids["clip 2"], "--to", "c").out
    assert said == "Moved 2 clips from a to c.\n"
    assert "Forgot 2 clips" in cli("clips", model, "--remove", ids["clip 0"], ids["clip 7"]).out
    assert_equals_clean(model, true(3, 4, 5, 6, 8, 9, 10, 11) | {(1, "c"), (2, "c")}, tmp_path)
    assert "nothing to undo" in cli("undo", model, code=2).err


def test_data_that_gives_a_clip_two_labels_is_refused(cli, tmp_path):
    data = write(tmp_path / "t.npz", true(*range(12)) | {(3, "b")})
    said = cli("learn", tmp_path / "model", data, code=2).err
    assert "clip 3 is 'a', and also 'b'" in said and not (tmp_path / "model").exists()
    np.savez(data, features=POOL[[0, 0]], labels=["b", "a"], splits=["test", "train"])
    assert "a second label" in cli("learn", tmp_path / "model", data, code=2).err


@pytest.fixture
def footage(tmp_path, tiny):
    """A list of videos, in which each class has one clip of each of three people."""
    root = Clips(tmp_path, tiny).write({"a": 3, "b": 3}, 0)
    clips = {name: sorted(root.glob(f"{name}/*")) for name in "ab"}

    def listed(name, keep=lambda person: True, label=lambda label, person: label):
        rows = [
            f"{path},{label(own, person)},person {person}"
            for own, paths in clips.items()
            for person, path in enumerate(paths)
            if keep(person)
        ]
        (tmp_path / name).write_text("\n".join(["path,label,group", *rows]))
        return tmp_path / name

    listed.paths = [path for paths in clips.values() for path in paths]
    return listed


@pytest.mark.parametrize("way", ["videos", "features", "cache", "kept"])
def test_a_person_is_removed_from_the_model_its_undo_copy_and_the_cache(
    way, cli, footage, tiny, tmp_path, cache_folder, encoded
):
    model, clean, probe = tmp_path / "model", tmp_path / "clean", tmp_path / "probe.npz"
    flags = ["--backbone", tiny, "--set", "views=2", "--set", "flip=true"]
    person, rest = footage("person.csv", lambda p: p == 1), footage("rest.csv", lambda p: p != 1)
    cli("extract", footage("all.csv"), *flags, "--out", probe)
    cli("extract", person, *flags, "--out", tmp_path / "person.npz")
    cli("learn", clean, rest, *flags)
    cli("learn", model, person, *flags, *["--no-keep-features"] * (way != "kept"))
    cli("learn", model, rest, "--set", "views=2")
    cli("learn", model, rest, "--set", "views=1", "--set", "flip=false")  # For tasks to come.
    if way != "cache":
        cli("cache", "clear")
    if way != "videos":
        for path in footage.paths:
            shutil.rmtree(path)
    encoded.clear()
    how = {"features": ["--clips", tmp_path / "person.npz"], "cache": ["--group", "person 1"]}
    result = cli("forget", model, *how.get(way, ["--clips", person]))
    assert "Forgot 2 clips (1 of a, 1 of b)" in result.out
    assert ("Missing files are taken" in result.err) == ("Warning" in result.err) == (way == "kept")
    assert len(encoded) == 6 * (way == "videos")
    assert answers(model, probe) == pytest.approx(answers(clean, probe), abs=1e-4)
    assert len(list(cache_folder.rglob("*.f32"))) == 12 * (way == "cache")
    assert b"person 1" not in b"".join(contents(model).values())
    assert "nothing to undo" in cli("undo", model, code=2).err


@pytest.mark.parametrize("kept", [False, True])
def test_a_clip_that_is_taught_again_under_another_class_moves(kept, cli, footage, tiny, tmp_path):
    model, clean, probe = tmp_path / "model", tmp_path / "clean", tmp_path / "probe.npz"
    right, wrong = (
        footage("right.csv"),
        footage("wrong.csv", label=lambda own, p: own if p else "z"),
    )
    cli("extract", right, "--backbone", tiny, "--out", probe)
    cli("learn", clean, right, "--backbone", tiny)
    cli("learn", model, wrong, "--backbone", tiny, *["--no-keep-features"] * (not kept))
    assert (
        "1 clip of 'z' would move to 'a'" in cli("learn", model, right, "--no-relabel", code=2).err
    )
    cli("cache", "clear")
    for path in footage.paths * kept:
        shutil.rmtree(path)
    result = cli("learn", model, right)
    assert "Moved 1 clip from z to b.\nSkipped 4 clips" in result.out
    assert "'z' has no clips" in result.err
    assert answers(model, probe) == pytest.approx(answers(clean, probe), abs=1e-4)
    assert Learner.undo(model).classes == ["a", "b", "z"]


def test_a_removal_that_cannot_be_exact_says_why_and_changes_nothing(cli, footage, tiny, tmp_path):
    model, person = tmp_path / "model", footage("person.csv", lambda person: person == 1)
    flags = "--backbone", tiny, "--no-cache", "--no-keep-features", "--set", "views=1"
    cli("learn", model, footage("all.csv"), *flags)
    cli("extract", person, "--model", model, "--no-cache", "--out", tmp_path / "plain.npz")
    before = contents(model)
    refusals = {
        "features of 2 clips of 'a', 'b'": ["--group", "person 1"],
        "with any augmented views": ["--clips", tmp_path / "plain.npz"],
        "Did you mean 'person 2'?": ["--group", "Person 2"],
        "all of the model's clips": ["--clips", footage("all.csv")],
        "has learned none": ["--clips", STORED / "v1/red.mp4"],
        "known by its content. Give these again": ["--clips", tmp_path / "gone.mp4"],
        "in one way": ["a", "--group", "person 1"],
    }
    for cause, arguments in refusals.items():
        assert cause in cli("forget", model, *arguments, code=2).err
    assert contents(model) == before


@pytest.mark.parametrize("noise, said", [(0.02, "differ slightly"), (9, "are not those")])
def test_other_features_under_the_same_hashes_are_noticed(noise, said, cli, tmp_path):
    hashes = [f"{row:016x}" * 4 for row in range(len(POOL))]
    np.savez(tmp_path / "t.npz", features=POOL, labels=TRUTH, hashes=hashes)
    other = POOL + np.random.default_rng(0).normal(0, noise, POOL.shape)
    np.savez(tmp_path / "other.npz", features=other[::2], hashes=hashes[::2])
    cli("learn", model := tmp_path / "model", tmp_path / "t.npz")
    assert said in cli("forget", model, "--clips", tmp_path / "other.npz", code=2 * (noise > 1)).err


def test_sites_merge_without_their_clips_and_shared_ones_need_features(cli, tmp_path):
    one, two, out = tmp_path / "one", tmp_path / "two", tmp_path / "out"
    cli("learn", one, write(tmp_path / "t.npz", true(*range(9))), "--no-keep-features")
    cli("learn", two, write(tmp_path / "t.npz", true(*range(7, 24))), "--no-keep-features")
    refusal = cli("merge", one, two, "--out", out, code=2).err
    assert "2 clips of 'b'" in refusal and "Both models have" in refusal and not out.exists()
    cli("forget", two, "--clips", write(tmp_path / "t.npz", true(7, 8)))
    assert (
        "knows 4 classes from 2 tasks" in cli("merge", one, two, "--out", out, "--join-groups").out
    )
    assert_equals_clean(out, true(*range(24)), tmp_path, keep_features=False)
    assert Learner.load(out).info().memory.episodic == 0
    assert "holds another model" in cli("merge", one, two, "--out", out, code=2).err
    cli("merge", one, two, "--out", two, "--join-groups")
    assert_equals_clean(two, true(*range(24)), tmp_path, keep_features=False)
    assert Learner.undo(two).classes == list("bcd")


def test_models_that_differ_are_refused_by_name(cli, footage, tiny, tmp_path):
    def refusal(one, other, *flags):
        for name, arguments in ("one", one), ("other", other):
            shutil.rmtree(tmp_path / name, ignore_errors=True)
            cli("learn", tmp_path / name, *arguments)
        models = tmp_path / "one", tmp_path / "other"
        return cli("merge", *models, "--out", tmp_path / "out", code=2).err

    video, toy = [footage("all.csv"), "--backbone", tiny], [write(tmp_path / "t.npz", true(0, 9))]
    assert 'framing is "pad"' in refusal(video, [*video, "--set", "framing=pad"])
    assert "a feature file without a spec" in refusal(video, toy)
    assert "other: these are" in refusal(
        toy, [write_features(tmp_path / "w.npz", {"a": 1}, width=8)]
    )
    assert "shrinkage is 0.5, not 0.25" in refusal(toy, [*toy, "--set", "shrinkage=0.5"])
    assert "finetune cannot be merged" in refusal(
        toy, [*toy, "--method=finetune", "--set=epochs=1"]
    )


def test_merged_sites_keep_their_groups_apart(cli, tmp_path):
    out, sites = tmp_path / "out", [tmp_path / name / "model" for name in "xyz"]
    for number, (site, rows) in enumerate(
        zip(sites, [(0, 1, 2), (5, 7, 2), (10, 13)], strict=True)
    ):
        cli("learn", site, write(tmp_path / f"{number}.npz", true(*rows)))
    assert "kept apart as 'x/person 0', 'y/person 0'" in cli("merge", *sites, "--out", out).err
    apart = {f"{site}/person 0": 1 for site in "xyz"}
    # Person 2 shares a clip between two sites, and so is one person.
    assert Learner.load(out).info().groups == apart | {"person 1": 1, "person 2": 2, "person 3": 1}
    assert "Say which one" in cli("forget", out, "--group", "person 0", code=2).err
    assert "which one it is" in cli("learn", out, write(tmp_path / "y.npz", true(15)), code=2).err
    cli("learn", out, write(tmp_path / "y.npz", true(5, 15)))
    assert "Forgot 2 clips" in cli("forget", out, "--group", "y/person 0").out
    assert {"x/person 0", "z/person 0"} < Learner.load(out).info().groups.keys()


def test_a_group_is_named_after_its_own_site_however_many_came_before(cli, tmp_path):
    for name, row in {"a": 1, "b": 2, "c": 7}.items():
        cli("learn", tmp_path / name, write(tmp_path / f"{name}.npz", true(row)))
    cli("merge", *(tmp_path / name for name in "abc"), "--out", tmp_path / "out")
    groups = {(clip.label, clip.group) for clip in Learner.load(tmp_path / "out").clips()}
    assert groups == {("a", "person 1"), ("a", "b/person 2"), ("b", "c/person 2")}


def test_models_that_give_a_clip_different_labels_are_not_merged(cli, tmp_path):
    cli("learn", tmp_path / "one", write(tmp_path / "t.npz", true(*range(12))))
    cli("learn", tmp_path / "two", write(tmp_path / "t.npz", {(5, "c")}))
    said = cli("merge", tmp_path / "one", tmp_path / "two", "--out", tmp_path / "out", code=2).err
    assert "is 'c', not 'a'" in said


def test_a_missing_file_is_known_by_name_only_if_every_clip_has_one(cli, footage, tiny, tmp_path):
    model, site, gone = tmp_path / "model", tmp_path / "site", footage.paths[0]
    cli("learn", model, footage("all.csv"), "--backbone", tiny, "--keep-features")
    cli(
        "learn",
        site,
        write_classes(tmp_path / "other", ["red"]),
        "--backbone",
        tiny,
        "--no-keep-features",
    )
    cli("merge", model, site, "--out", site)
    shutil.rmtree(gone)
    assert "known by its content" in cli("forget", site, "--clips", gone, code=2).err
    assert "learned under their names" in cli("forget", model, "--clips", gone).err


def test_version_1_clips_need_the_models_views_and_get_a_warning(cli, tmp_path):
    model = shutil.copytree(STORED / "v1/models/gist", tmp_path / "model")
    np.savez(first := tmp_path / "f.npz", features=np.load(STORED / "v1/task.npz")["features"][:1])
    assert "augmented views" in cli("forget", model, "--clips", first, "--set=views=2", code=2).err
    assert "in format version 1" in cli("forget", model, "--clips", first).err


def test_groups_that_cannot_be_loaded_are_left_out(cli, tmp_path):
    np.savez(tmp_path / "t.npz", features=POOL, labels=TRUTH, groups=TRUTH.astype(object))
    assert "groups are not used" in cli("learn", tmp_path / "model", tmp_path / "t.npz").err


def test_a_trained_method_says_what_it_cannot_do(cli, tmp_path):
    model, data = tmp_path / "model", write(tmp_path / "t.npz", true(*range(12)))
    cli("learn", model, data, "--method", "replay", "--set", "epochs=1")
    for action, command in {
        "remove clips": ["forget", model, "--group", "person 1"],
        "relabel clips": ["learn", model, write(tmp_path / "moved.npz", {(0, "b")})],
        "join classes": ["rename", model, "a", "b", "--merge"],
        "use kept features": ["learn", model, data, "--keep-features"],
    }.items():
        assert f"replay cannot {action}" in cli(*command, code=2).err


def test_clips_are_removed_from_a_version_1_model_which_then_gets_groups(tmp_path):
    stored = dict(np.load(STORED / "v1/task.npz"))
    np.savez(tmp_path / "grouped.npz", **stored, groups=["x", "y"] * (len(stored["labels"]) // 2))
    np.savez(tmp_path / "first.npz", features=stored["features"][:1])
    learner = Learner.load(STORED / "v1/models/gist")
    with pytest.raises(DataError, match="have no groups"):
        learner.forget_group("x")
    before, probe = learner.info().clips, STORED / "v1/probe.npz"
    then = [each.score for each in learner.predict(probe)]
    assert learner.forget_clips(tmp_path / "first.npz").per_class == {stored["labels"][0]: 1}
    assert [each.score for each in learner.predict(probe)] != pytest.approx(then, abs=1e-4)
    assert learner.learn(tmp_path / "grouped.npz").learned == 1
    assert [each.score for each in learner.predict(probe)] == pytest.approx(then, abs=1e-4)
    assert (learner.info().clips, learner.info().groups) == (before, {"x": 3, "y": 3})


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
@pytest.mark.parametrize("change", ["remove", "relabel", "merge"])
@pytest.mark.slow
def test_a_kill_during_a_correction_leaves_the_old_model_or_the_new(change, cli, tmp_path):
    model, site, probe = tmp_path / "model", tmp_path / "site", write(tmp_path / "p.npz", true(23))
    cli("learn", model, write(tmp_path / "t.npz", true(*range(12))), "--keep-features")
    cli("learn", site, write(tmp_path / "site.npz", true(*range(9, 18))))
    command = {
        "remove": ["forget", "model", "--group", "person 1"],
        "relabel": ["learn", "model", write(tmp_path / "t.npz", {(0, "b")})],
        "merge": ["merge", "model", site, "--out", "model"],
    }[change]
    outcomes = [answers(each / "model", probe) for each in killed_at_each_step(tmp_path, command)]
    old, new = answers(model, probe), outcomes[-1]
    assert old != new and outcomes.count(old) > 1 and outcomes.count(new) > 1
    assert outcomes == [old] * outcomes.count(old) + [new] * outcomes.count(new)
