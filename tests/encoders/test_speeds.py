"""The speed setting, and the path that a GPU takes, here on the CPU."""

import json
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from reelkeep import BackboneError, Learner
from reelkeep.core.machine import MOST_WORKERS, ordered_map
from reelkeep.encoders import batched
from reelkeep.encoders.encoder import PretrainedEncoder, frame_by_frame, load_pretrained
from reelkeep.encoders.views import fit_frame
from reelkeep.research.contract import Clips
from reelkeep.testing.toy import write_features
from support.odd_videos import truncate
from support.samples import as_flags, contents, spec_of, write_classes, write_recording


@pytest.fixture
def extract(cli, tiny, tmp_path):
    write_classes(tmp_path / "clips", ["red", "blue"])

    def run(*flags):
        out = tmp_path / "f.npz"
        cli("extract", tmp_path / "clips", "--out", out, "--backbone", tiny, *flags)
        return dict(np.load(out))

    return run


@pytest.fixture
def like_a_gpu(monkeypatch):
    def start():
        monkeypatch.setattr("reelkeep.encoders.encoder.half_type", lambda _: torch.bfloat16)
        monkeypatch.setattr(batched, "FRAMES_PER_BATCH", 32)

    return start


def test_each_speed_has_its_own_features_and_cache_entries(extract, cli, cache_folder):
    exact, int8, fast = (extract("--speed", speed) for speed in ("exact", "int8", "fast"))
    assert json.loads(str(fast["spec"]))["speed"] == "fast"
    assert len({each["features"].tobytes() for each in (exact, int8, fast)}) == 3
    np.testing.assert_allclose(int8["features"], exact["features"], atol=0.3)
    assert cli("cache", "--json").json["entries"] == 3 * 6
    assert len(list(cache_folder.glob("graphs/*"))) == 2
    cli("cache", "clear")
    assert not contents(cache_folder)


def test_a_model_keeps_its_speed(extract, cli, tiny, tmp_path):
    model, clips = tmp_path / "model", tmp_path / "clips"
    cli("learn", model, clips, "--backbone", tiny, "--speed", "fast")
    assert cli("info", model, "--json").json["spec"]["speed"] == "fast"
    assert cli("evaluate", model, clips, "--json", "--no-cache").json["accuracy"] == 100
    assert "started with speed=fast" in cli("learn", model, clips, "--speed", "int8", code=2).err
    extract()
    assert 'speed is "exact"' in cli("evaluate", model, tmp_path / "f.npz", code=2).err
    command = ["learn", tmp_path / "other", "--speed", "fast"]
    assert "its speed is exact, not fast" in cli(*command, tmp_path / "f.npz", code=2).err
    command += [clips, "--backbone", tiny, "--method", "l2p"]
    assert "Use --speed exact" in cli(*command, code=2).err


@pytest.fixture
def three_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_the_number_of_cores_changes_no_feature_and_is_left_as_it_was(extract, three_cores):
    on_three = extract("--no-cache", "--device", "cpu")["features"]
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    torch.set_num_threads(1)
    np.testing.assert_array_equal(extract("--no-cache", "--device", "cpu")["features"], on_three)


def test_each_frame_gets_one_core(three_cores):
    encode = frame_by_frame(lambda own: [np.array([[own.item(), torch.get_num_threads()]])])
    assert encode(np.arange(6)[:, None])[0].tolist() == [[number, 1] for number in range(6)]


def test_decoding_stays_only_a_few_clips_ahead():
    begun = []
    for done, _ in enumerate(ordered_map(begun.append, range(200))):
        assert len(begun) - done <= 2 * MOST_WORKERS + 1


@pytest.mark.parametrize("framing", ["squash", "crop", "pad"])
@pytest.mark.parametrize("shape", [(45, 80), (101, 50), (20, 31)])
def test_frames_are_fitted_on_the_device_as_pillow_fits_them(framing, shape, tiny):
    spec = spec_of(tiny, framing, 1)
    coarse = np.random.default_rng(0).integers(60, 200, (6, 6, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize(shape[::-1])
    encoder = batched.BatchedEncoder(load_pretrained(spec, torch.device("cpu")), spec)
    placed = encoder.place(encoder.stage([np.asarray(image)], False), False)
    assert np.abs(placed[0].numpy().astype(int) - fit_frame(image, spec)).max() <= 1


def test_batches_in_16_bits_are_cached_apart_and_leave_bad_clips_out(
    extract, like_a_gpu, cli, encoded, tmp_path
):
    exact = extract("--no-cache", "--set", "views=1")
    like_a_gpu()
    (tmp_path / "clips/blue/1-bad.mp4").write_text("no video")
    half = extract("--skip-bad", "--set", "views=1")
    assert half["ids"].tolist() == exact["ids"].tolist() and len(encoded) == 24
    for key in "features", "views":
        assert 0 < np.abs(half[key] - exact[key]).max() < 0.1
    (tmp_path / "clips/red/0.mp4").unlink()
    fewer = extract("--skip-bad", "--no-cache")["features"]
    np.testing.assert_array_equal(fewer, np.delete(half["features"], 3, 0))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reelkeep.encoders.encoder.half_type", lambda _: None)
        extract("--skip-bad")
    assert len(encoded) == 24 + 5 + 5


def test_batches_shrink_when_memory_runs_out(extract, like_a_gpu, monkeypatch, tiny, tmp_path):
    like_a_gpu()
    expected, real, sizes, room = (
        extract("--no-cache")["features"],
        PretrainedEncoder.forward,
        [],
        [1],
    )

    def cramped(encoder, clips):
        sizes.append(len(clips))
        if len(clips) > room[0]:
            raise torch.OutOfMemoryError
        return real(encoder, clips)

    monkeypatch.setattr(PretrainedEncoder, "forward", cramped)
    np.testing.assert_allclose(extract("--no-cache")["features"], expected, atol=0.05)
    assert sizes == [4, 2] + [1] * 6
    room[0] = 0
    with pytest.raises(BackboneError, match="too little free memory for one clip"):
        Learner(backbone=tiny).learn(tmp_path / "clips")


def test_an_adapter_runs_in_batches_too(cli, like_a_gpu, tiny, tmp_path):
    clips, out = Clips(tmp_path, tiny).write({"a": 2, "b": 2}, 0), tmp_path / "f.npz"
    settings = {"frames": 2, "adapter": True, "adapter_epochs": 3, "adapter_rate": 0.05}
    cli("learn", tmp_path / "m", clips, "--backbone", tiny, *as_flags(settings))

    def features(*flags):
        cli("extract", clips, "--out", out, "--no-cache", *flags)
        return np.load(out)["features"]

    adapted, plain = features("--model", tmp_path / "m"), features("--backbone", tiny)[:, ::4]
    like_a_gpu()
    error = np.abs(features("--model", tmp_path / "m") - adapted).max()
    assert 0 < error < np.abs(plain - adapted).max() / 5


@pytest.mark.parametrize("method", ["essential", "icarl"])
def test_features_kept_on_the_device_train_the_same_head(method, monkeypatch, tmp_path):
    arrays = dict(np.load(write_features(tmp_path / "f.npz", {"a": 4, "b": 4})))
    views = np.stack([arrays["features"] * 2, arrays["features"][:, ::-1]], 1)
    np.savez(tmp_path / "f.npz", **arrays, views=views)

    def predictions():
        learner = Learner(method, settings={"epochs": 2})
        learner.learn(tmp_path / "f.npz")
        return learner.predict(tmp_path / "f.npz")

    fetched = predictions()
    monkeypatch.setattr("reelkeep.research.methods.head_method.room_on", lambda _: 2**30)
    monkeypatch.delattr("reelkeep.research.methods.task.Task.random_views")
    assert predictions() == fetched


def test_a_full_gpu_and_a_misspelled_device_get_a_remedy(
    cli, like_a_gpu, monkeypatch, tiny, tmp_path
):
    def full(*_):
        raise torch.OutOfMemoryError

    clips = write_classes(tmp_path / "clips", ["red"], [0])
    command = ["extract", clips, "--backbone", tiny, "--out", tmp_path / "f.npz"]
    assert "'gpu' is none of" in cli(*command, "--speed", "fast", "--device", "gpu", code=2).err
    like_a_gpu()
    monkeypatch.setattr(batched.BatchedEncoder, "place", full)
    assert "ran out of memory. Free some" in cli(*command, code=2).err


def test_a_damaged_clip_is_warned_of_in_every_run(cli, tiny, tmp_path):
    truncate(cut := write_recording(tmp_path / "cut.mkv", {"red": 6}), 0.5)
    cli(
        "learn", tmp_path / "m", write_classes(tmp_path / "clips", ["red"], [0]), "--backbone", tiny
    )
    for _ in range(2):
        assert "cut.mkv: cut short" in cli("predict", tmp_path / "m", cut).err


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_child_encodes_on_threads_of_its_own():
    encode, frames = frame_by_frame(lambda frame: [-frame]), np.ones((4, 1))
    encode(frames)
    child = multiprocessing.get_context("fork").Process(target=encode, args=(frames,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
