"""Backbone folders as other programs leave them, and the hub's cache."""

import json
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers

from reelkeep import BackboneError, DataError, Learner
from reelkeep.research.contract import Clips
from reelkeep.testing.tiny import SIZE, save_tiny_backbone

NAME, OLD, NEW = "owner/tiny", "a" * 40, "b" * 40


@pytest.fixture
def clips(tmp_path, tiny):
    return Clips(tmp_path, tiny).write({"a": 2, "b": 2}, 0)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and a download that copies from the folder `served`, or fails without one."""
    cache = tmp_path / "hub/models--owner--tiny"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache.parent))
    hub = SimpleNamespace(served=None, fetched=[], snapshots=cache / "snapshots")

    def move_main(revision):
        (cache / "refs").mkdir(parents=True, exist_ok=True)
        (cache / "refs/main").write_text(revision)
        (hub.snapshots / revision).mkdir(parents=True, exist_ok=True)
        return hub.snapshots / revision

    def download(repository, revision, allow_patterns, tqdm_class, dry_run=False):
        if hub.served is None or repository != NAME:
            hub.fetched.append(repository)
            raise ConnectionError("no network")
        folder = hub.snapshots / OLD
        wanted = {
            file: not (folder / file.name).exists()
            for file in hub.served.iterdir()
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns)
        }
        if dry_run:
            return [
                SimpleNamespace(filename=file.name, file_size=1, will_download=absent)
                for file, absent in wanted.items()
            ]
        move_main(OLD)
        for file in filter(wanted.get, wanted):
            hub.fetched.append(shutil.copy(file, folder / file.name).name)
        return folder

    hub.move_main = move_main
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return hub


def learn(backbone, clips, model):
    with Learner.open(model, backbone=backbone, cache=False) as learner:
        learner.learn(clips)
    return learner.predict(clips)


def test_a_folder_saved_by_a_transformers_5_processor_loads(tiny, clips, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "saved")
    (folder / "preprocessor_config.json").unlink()
    kind = getattr(transformers, "CLIPImageProcessorPil", None) or transformers.CLIPImageProcessor
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tiny / "tokenizer.json"))
    transformers.CLIPProcessor(kind(size=SIZE, crop_size=SIZE), tokenizer).save_pretrained(folder)
    assert not (folder / "preprocessor_config.json").exists()
    assert learn(folder, clips, tmp_path / "m") == learn(tiny, clips, tmp_path / "reference")


def test_the_pinned_revision_serves_offline_after_main_has_moved(hub, tiny, clips, tmp_path):
    hub.served = tiny
    expected = learn(NAME, clips, tmp_path / "m")
    shutil.copy(tiny / "config.json", hub.move_main(NEW))
    hub.served, hub.fetched = None, []
    assert Learner.load(tmp_path / "m", cache=False).predict(clips) == expected
    assert not hub.fetched


@pytest.mark.parametrize("with_index", [True, False])
def test_a_download_that_stopped_after_one_shard_is_resumed(with_index, hub, tiny, clips, tmp_path):
    sharded = tmp_path / "sharded"
    transformers.CLIPModel.from_pretrained(tiny).save_pretrained(sharded, max_shard_size="60KB")
    shutil.copy(tiny / "preprocessor_config.json", sharded)
    _, *rest = sorted(file.name for file in sharded.glob("*.safetensors"))
    lacking = rest if with_index else [*rest, "model.safetensors.index.json"]
    for folder in hub.move_main(OLD), tmp_path / "copied":
        shutil.copytree(sharded, folder, ignore=lambda *_: lacking, dirs_exist_ok=True)
    with pytest.raises(BackboneError, match=f"it has no {lacking[0 if with_index else -1]}"):
        learn(tmp_path / "copied", clips, tmp_path / "m")
    hub.served = sharded
    assert learn(NAME, clips, tmp_path / "m") == learn(tiny, clips, tmp_path / "reference")
    assert sorted(hub.fetched) == sorted(lacking)


@pytest.mark.parametrize(
    ("own", "added"),
    [("pytorch_model.bin", "model.safetensors"), ("model.safetensors", "model.fp16.safetensors")],
)
def test_a_model_keeps_its_weights_when_others_appear(own, added, tiny, clips, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "backbone")
    if own.endswith(".bin"):
        torch.save(safetensors.torch.load_file(tiny / "model.safetensors"), folder / own)
        (folder / "model.safetensors").unlink()
    expected = learn(folder, clips, tmp_path / "m")
    other = save_tiny_backbone("clip", tmp_path / "other", seed=1)
    shutil.copy(other / "model.safetensors", folder / added)
    moved = folder.rename(tmp_path / "moved")
    assert Learner.load(tmp_path / "m", backbone=moved, cache=False).predict(clips) == expected


@pytest.mark.parametrize(("name", "fetched"), [("vit", []), (NAME, ["config.json"])])
def test_another_family_is_refused_before_its_download(name, fetched, hub, tiny, clips, tmp_path):
    learn(tiny, clips, tmp_path / "m")
    hub.served = save_tiny_backbone("vit", tmp_path / "vit")
    with pytest.raises(DataError, match=r"is a vit model, but .* a clip model"):
        Learner.load(tmp_path / "m", backbone=name).predict(clips)
    assert hub.fetched == fetched


def test_shards_may_have_any_names_that_their_index_gives(tiny, clips, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "sharded")
    (folder / "model.safetensors").rename(folder / (name := "model-00000-of-00001.safetensors"))
    index = {
        "metadata": {},
        "weight_map": dict.fromkeys(safetensors.torch.load_file(folder / name), name),
    }
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert learn(folder, clips, tmp_path / "m") == learn(tiny, clips, tmp_path / "reference")


def test_another_machine_fetches_the_format_that_a_model_was_made_with(hub, tiny, clips, tmp_path):
    hub.served = shutil.copytree(tiny, tmp_path / "served")
    weights = hub.served / "model.safetensors"
    torch.save(safetensors.torch.load_file(weights), hub.served / "pytorch_model.bin")
    weights.unlink()
    expected = learn(NAME, clips, tmp_path / "m")
    shutil.rmtree(hub.snapshots)
    shutil.copy(tiny / weights.name, weights)
    assert Learner.load(tmp_path / "m", cache=False).predict(clips) == expected
