import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reelkeep.data.clips import Clip
from reelkeep.encoders.cache import FeatureCache
from reelkeep.encoders.views import View, augmented_views, render
from reelkeep.testing.tiny import WIDTH
from support.samples import contents, spec_of, write_classes


@pytest.fixture
def extract(cli, tiny, tmp_path):
    """Extracts two training clips and a test clip."""
    write_classes(tmp_path / "clips/train", ["red"], [0, 1])
    write_classes(tmp_path / "clips/test", ["red"], [2])

    def run(*flags):
        cli("extract", tmp_path / "clips", "--out", tmp_path / "f.npz", "--backbone", tiny, *flags)
        with np.load(tmp_path / "f.npz") as archive:
            return dict(archive)

    return run


def test_a_feature_file_says_what_made_it(extract):
    arrays = extract("--set", "frames=4", "--set", "framing=pad")
    assert arrays["features"].shape == (3, 4, WIDTH)
    assert arrays["labels"].tolist() == ["red"] * 3
    assert arrays["splits"].tolist() == ["test", "train", "train"]
    assert arrays["format_version"] == 2
    spec = json.loads(str(arrays["spec"]))
    assert (spec["family"], spec["framing"], spec["frames"]) == ("clip", "pad", 4)


def test_a_clip_is_encoded_once_whatever_its_name(extract, encoded, tmp_path):
    first = extract()["features"]
    (tmp_path / "clips/train/red/1.mp4").rename(tmp_path / "clips/train/red/9.mp4")
    np.testing.assert_array_equal(extract()["features"], first)
    assert len(encoded) == 3


def test_other_content_or_another_spec_is_encoded_again(extract, encoded, tmp_path):
    first = extract()["features"]
    write_classes(tmp_path / "other", ["blue"], [0])
    shutil.copy(tmp_path / "other/blue/0.mp4", tmp_path / "clips/test/red/2.mp4")
    assert not np.array_equal(extract()["features"][0], first[0]) and len(encoded) == 4
    extract("--set", "framing=pad")
    assert len(encoded) == 7


def test_damaged_entries_are_encoded_again(extract, encoded, cache_folder):
    first = extract()["features"]
    cut, changed, _ = cache_folder.rglob("*.f32")
    cut.write_bytes(cut.read_bytes()[:50])
    changed.write_bytes(bytes(8) + changed.read_bytes()[8:])
    np.testing.assert_array_equal(extract()["features"], first)
    assert len(encoded) == 5


def test_no_cache_leaves_nothing_behind(extract, cache_folder):
    extract("--no-cache")
    assert not contents(cache_folder)


def test_a_cache_that_cannot_be_written_costs_one_warning(extract, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("REELKEEP_CACHE", str(tmp_path / "file"))
    assert len(extract()["features"]) == 3
    assert caplog.text.count("cannot be cached") == 1


def test_clearing_the_cache_spares_the_users_files(extract, cli, cache_folder):
    extract()
    (cache_folder / "features/mine.txt").write_text("mine")
    assert cli("cache", "--json").json["entries"] == 3
    assert "Deleted 3" in cli("cache", "clear").out
    assert list(contents(cache_folder).values()) == [b"mine"]


def test_writers_and_readers_share_the_cache(tiny, tmp_path):
    spec, features = spec_of(tiny, "crop", 8), np.ones((8, WIDTH), np.float32)

    def write_and_read(_):
        cache = FeatureCache(tmp_path)
        cache.put("ab" * 32, "key", [features])
        return cache.get("ab" * 32, "key", spec)[0]

    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(got, features) for got in pool.map(write_and_read, range(200)))


def test_a_cached_run_loads_no_torch(extract, tiny, tmp_path):
    extract()
    command = ["extract", tmp_path / "clips", "--out", tmp_path / "g.npz", "--backbone", tiny]
    run = [sys.executable, "-X", "importtime", "-m", "reelkeep", *command]
    imports = subprocess.run(run, capture_output=True, text=True, check=True).stderr
    assert " numpy\n" in imports and " torch\n" not in imports


def test_only_training_clips_are_augmented_and_always_alike(extract, encoded):
    arrays = extract("--set", "views=2")
    features, views = arrays["features"], arrays["views"]
    assert len(encoded) == 3 + 2 * 2
    np.testing.assert_array_equal(views[0], [features[0]] * 2)
    assert len({row.tobytes() for row in (features[1], *views[1])}) == 3
    np.testing.assert_array_equal(extract("--set", "views=2", "--no-cache")["views"], views)


def test_views_are_mirrored_only_when_asked(odd, tiny):
    clip, spec = Clip(odd[0] / "baseline.mp4", hash="1f"), spec_of(tiny, "squash", 8)

    def sides(view):
        """Whether the red marker shows on the left, and on the right."""
        frames = render(clip, view, spec).astype(int)
        red = frames[..., 0] - frames[..., 1] > 60
        return red[..., :16].any(), red[..., 16:].any()

    assert sides(View()) == (True, False)
    assert not any(sides(view)[1] for view in augmented_views(8, flip=False))
    flipped = [sides(view) for view in augmented_views(8, flip=True)]
    assert (True, False) in flipped and (False, True) in flipped
