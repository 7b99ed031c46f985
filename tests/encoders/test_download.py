"""Downloads and their errors, with the hub's real client and a stand-in for its server."""

import errno
import logging
import os

import pytest
from huggingface_hub import constants, file_download

from reelkeep import BackboneError, ModelError
from reelkeep.core.progress import Progress
from reelkeep.core.text import byte_size
from reelkeep.encoders.cache import graph_folder
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.hub import checkpoint_of, download_backbones, find_checkpoint
from reelkeep.encoders.onnx.runtime import graph_name
from reelkeep.model.hub import local_folder
from reelkeep.model.manifest import MANIFEST
from support.hub import commit, repository, standing_in
from support.progress import Recording
from support.samples import spec_of

NAMES = A, B = "owner/a", "owner/b"
NEEDED = "config.json", "model.safetensors", "preprocessor_config.json"


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("reelkeep"), "propagate", True)
    caplog.set_level(logging.INFO, "reelkeep")
    files = {file.name: file.read_bytes() for file in tiny.iterdir()}
    with standing_in() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        others = {"pytorch_model.bin": b"The same weights.", MANIFEST: b"{}"}
        server.repositories |= {name: repository(False, **files, **others) for name in NAMES}
        server.size = sum(len(files[name]) for name in NEEDED)
        server.said = lambda: [line for line in caplog.messages if "Downloading" in line]
        yield server


def announcement(names, size):
    return f"Downloading {names} from the model hub: {byte_size(size)}. This is done once."


def test_backbones_are_announced_together_and_only_needed_files_come(hub, tiny, capfd):
    progress = Recording()
    download_backbones([A, str(tiny), B], progress)
    assert sorted(hub.fetched) == [f"{name}/{file}" for name in NAMES for file in NEEDED]
    hub.status = 503
    download_backbones(NAMES, progress)
    assert find_checkpoint(B).weights == find_checkpoint(str(tiny)).weights
    assert hub.said() == [announcement(f"{A} and {B}", 2 * hub.size)]
    assert progress.stages == [["Downloading", 100, 100]]
    assert "Fetching" not in capfd.readouterr().err


def test_what_is_on_disk_does_not_count(hub):
    folder = find_checkpoint(A).folder
    (find_checkpoint(B).folder / "config.json").resolve().unlink()
    download_backbones(NAMES, Progress())
    assert hub.said()[2:] == [announcement(B, (folder / "config.json").stat().st_size)]


def test_progress_moves_while_one_file_comes(hub, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", hub.size // 10)
    reached = []
    monkeypatch.setattr("reelkeep.core.progress.Percentage.reach", lambda _, to: reached.append(to))
    download_backbones([A], Progress())
    assert len({to // 10 for to in reached}) >= 9 and max(reached) == 100


@pytest.mark.parametrize("converted", [False, True])
def test_a_model_from_elsewhere_fetches_its_revisions_together(
    converted, hub, tmp_path, monkeypatch
):
    specs = [spec_of(A), spec_of(B, speed="int8")]
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "elsewhere"))
    commit(hub.repositories[A], {"config.json": b"{}", "model.safetensors": b"Other weights."})
    if converted:
        graph_folder().mkdir()
        (graph_folder() / graph_name(specs[1])).touch()
    LocalEncoding(specs[0], "cpu", joined=specs).load()
    names = [A] if converted else NAMES
    assert hub.said()[2:] == [announcement(" and ".join(names), len(names) * hub.size)]
    assert checkpoint_of(specs[0]).revision == specs[0].revision


def test_nothing_is_fetched_if_one_backbone_is_refused(hub):
    hub.repositories[B].gated = True
    with pytest.raises(BackboneError, match=f"Backbone {B} could not be downloaded: it is gated"):
        download_backbones(NAMES, Progress())
    assert not hub.fetched and not hub.said()


def failing_write(number):
    def write(*_, **__):
        raise OSError(number, os.strerror(number))

    return lambda hub, patch: patch.setattr(file_download, "http_get", write)


FAULTS = {
    "gated": (
        lambda hub, _: setattr(hub.repositories[A], "gated", True),
        rf"it is gated\.\nAsk for access at http://\S+/{A}, and then log in",
    ),
    "not found": (
        lambda hub, _: hub.repositories.clear(),
        r"it was not found, or it is private\.\nCheck the name",
    ),
    "no revision": (
        lambda hub, _: hub.repositories[A].revisions.clear(),
        r"that revision was not found\.\nSee which ones",
    ),
    "offline": (
        lambda _, patch: patch.setattr(constants, "HF_HUB_OFFLINE", True),
        r"the hub's client is set to work offline\.\nUnset HF_HUB_OFFLINE",
    ),
    "unreachable": (
        lambda hub, _: (hub.shutdown(), hub.server_close()),
        r"http://\S+ cannot be reached \(.*refused.*\)\.\nCheck your connection",
    ),
    "down": (
        lambda hub, _: setattr(hub, "status", 503),
        r"the hub answered 503 \(It is being repaired\.\)\.\nTry again later",
    ),
    "disk full": (failing_write(errno.ENOSPC), r"the disk is full\.\nFree some space, or set HF_"),
    "read-only": (failing_write(errno.EROFS), r".*Read-only file system\.\nMake it writable"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_error_keeps_its_cause_and_has_a_remedy(fault, hub, monkeypatch):
    bring_about, message = FAULTS[fault]
    bring_about(hub, monkeypatch)
    with pytest.raises(BackboneError, match=f"Backbone {A} could not be downloaded: {message}"):
        find_checkpoint(A)
    with pytest.raises(ModelError, match=f"hf://{A}: the model could not be downloaded: {message}"):
        local_folder(f"hf://{A}")
