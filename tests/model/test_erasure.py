"""After `forget`, neither the model nor the cache holds anything of the forgotten clips."""

import os
import shutil
from pathlib import Path

import pytest

from reelkeep import Learner
from reelkeep.research.contract import Clips
from support.killing import killed_at_each_step
from support.samples import contents


@pytest.fixture
def listed(tmp_path, tiny):
    """Writes lists of some people's clips. Each of p0, p1 and p2 has one in each class and split.

    p3 has only test clips.
    """
    rows = []
    for seed, (split, people) in enumerate({"train": 3, "test": 4}.items()):
        root = Clips(tmp_path, tiny).write(dict.fromkeys("abc", people), seed)
        for clip in sorted(root.glob("*/*")):
            rows.append([str(clip), clip.parent.name, split, f"p{int(clip.name)}"])

    def write(without=None):
        lines = (",".join(row) for row in rows if without not in row)
        (path := tmp_path / f"without {without}.csv").write_text(
            "\n".join(["path,label,split,group", *lines])
        )
        return path

    write.rows = rows
    return write


@pytest.fixture
def use(cli, tiny, monkeypatch):
    """Learns a list, and fills the cache beside the model in all the ways that users do."""

    def run(folder, data):
        monkeypatch.setenv("REELKEEP_CACHE", str(folder / "cache"))
        cli("learn", folder / "model", data, "--backbone", tiny)
        cli("evaluate", folder / "model", data)
        other = "--backbone", tiny, "--out", folder / "other.npz"
        cli("extract", data, *other, "--set", "framing=pad", "--set", "views=1")
        with monkeypatch.context() as earlier:
            earlier.setattr("reelkeep.encoders.cache.PIPELINE_VERSION", 1)
            cli("extract", data, *other)

    return run


@pytest.mark.parametrize("person", ["p1", "p3"])
@pytest.mark.slow
def test_the_cache_is_as_if_a_person_had_never_been_in_it(person, cli, listed, use, tmp_path):
    use(tmp_path / "clean", listed(person))
    use(tmp_path, listed())
    cli("forget", tmp_path / "model", "--group", person)
    assert contents(tmp_path / "cache") == contents(tmp_path / "clean/cache")
    assert f'"{person}"'.encode() not in b"".join(contents(tmp_path / "model").values())
    assert "has no group" in cli("forget", tmp_path / "model", "--group", person, code=2).err


def test_a_test_clip_that_was_predicted_without_its_list_goes_too(
    cli, listed, tiny, tmp_path, cache_folder
):
    cli("learn", model := tmp_path / "model", listed(), "--backbone", tiny)
    cli("predict", model, *(row[0] for row in listed.rows if row[2:] == ["test", "p1"]))
    assert cli("cache", "--json").json["entries"] == 12
    cli("forget", model, "--group", "p1")
    assert cli("cache", "--json").json["entries"] == 6


def test_a_group_that_only_another_list_has_named_is_found(cli, listed, tiny, tmp_path):
    learner = Learner(backbone=tiny)
    learner.learn({name: [r[0] for r in listed.rows if r[1:3] == [name, "train"]] for name in "ab"})
    learner.save(model := tmp_path / "model")
    cli("evaluate", model, listed())
    assert "have no groups" in cli("forget", model, "--group", "p1", code=2).err
    cli("evaluate", model, listed(), "--split", "train")
    assert "Forgot 2 clips" in cli("forget", model, "--group", "p1").out


def test_clips_that_were_undone_can_still_be_erased(cli, listed, tiny, tmp_path):
    cli("learn", model := tmp_path / "model", listed("c"), "--backbone", tiny)
    cli("learn", model, listed())
    cli("undo", model)
    cli("forget", model, "--clips", Path(listed.rows[8][0]).parent)
    assert cli("cache", "--json").json["entries"] == 6


def test_a_class_leaves_the_cache_and_the_other_classes_after_its_videos_are_gone(
    cli, listed, tiny, tmp_path
):
    model, clean, probe = tmp_path / "model", tmp_path / "clean", tmp_path / "probe.npz"
    cli("extract", listed(), "--backbone", tiny, "--no-cache", "--out", probe)
    cli("learn", clean, listed("c"), "--backbone", tiny)
    cli("learn", model, listed(), "--backbone", tiny)
    for row in listed.rows:
        shutil.rmtree(row[0])
    cli("forget", model, "c")
    assert cli("cache", "--json").json["entries"] == 6
    now, expected = (Learner.load(each).predict(probe, reject=True) for each in (model, clean))
    for one, other in zip(now, expected, strict=True):
        assert (one.label, one.unknown) == (other.label, other.unknown)
        assert (one.score, one.familiarity) == pytest.approx(
            (other.score, other.familiarity), abs=1e-4
        )


def test_a_cached_adapter_goes_only_with_the_clips_that_trained_it(
    cli, listed, tiny, tmp_path, cache_folder
):
    flags = "--backbone", tiny, "--set=adapter=true", "--set=adapter_epochs=1", "--set=frames=2"
    cli("learn", tmp_path / "other", listed("p1"), *flags)
    (theirs,) = cache_folder.glob("adapters/*")
    cli("learn", tmp_path / "model", listed(), *flags)
    cli("forget", tmp_path / "model", "--group", "p1")
    assert list(cache_folder.glob("adapters/*")) == [theirs]


def test_entries_without_a_folder_are_used_and_erased_but_for_the_models_own(
    cli, listed, tiny, tmp_path, cache_folder, encoded
):
    cli("learn", model := tmp_path / "model", listed(), "--backbone", tiny, "--no-keep-features")
    cli("evaluate", model, listed())
    entries = {file.name: file.read_bytes() for file in cache_folder.rglob("*.f32")}
    cli("cache", "clear")
    for name, content in entries.items():
        (cache_folder / "features" / name[:2]).mkdir(exist_ok=True)
        (cache_folder / "features" / name[:2] / name).write_bytes(content)
    encoded.clear()
    cli("predict", model, listed.rows[0][0])
    for person, left in ("p1", 6), ("p2", 3):
        cli("forget", model, "--group", person)
        assert cli("cache", "--json").json["entries"] == left
    assert not encoded


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
@pytest.mark.parametrize("flags", [[], ["--no-keep-features"]])
@pytest.mark.slow
def test_running_a_killed_forget_again_finishes_it(flags, cli, listed, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("REELKEEP_CACHE", str(tmp_path / "cache"))
    cli("learn", tmp_path / "model", listed("c"), "--backbone", tiny, *flags)
    cli("evaluate", tmp_path / "model", listed("c"))
    cli("rename", tmp_path / "model", "a", "z")
    *killed, whole = killed_at_each_step(tmp_path, ["forget", "model", "--group", "p1"])
    assert len(killed) > 20 and b'"p1"' not in b"".join(contents(whole).values())
    for folder in killed:
        if contents(folder) != contents(whole):
            monkeypatch.setenv("REELKEEP_CACHE", str(folder / "cache"))
            cli("forget", folder / "model", "--group", "p1")
            assert contents(folder) == contents(whole)
