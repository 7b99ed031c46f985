import tracemalloc

import numpy as np
import pytest

from reelkeep import DataError, Learner
from reelkeep.data import feature_set as stored_rows
from reelkeep.data.feature_files import read_feature_file
from reelkeep.testing.toy import toy_features


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(stored_rows, "LARGE_BYTES", 0)
    monkeypatch.setattr(stored_rows, "SCAN_BYTES", 2**16)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_on_disk_are_the_rows_in_memory(tmp_path, dtype, order):
    features, labels = toy_features({"a": 300, "b": 300})
    features = np.asarray(features, dtype, order)
    arrays = {"labels": labels, "features": features, "views": features[:, None, ::-1].copy()}
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    plain, packed = (read_feature_file(tmp_path / name) for name in ("plain.npz", "packed.npz"))
    assert isinstance(plain.features, stored_rows.StoredRows) == (order == "C")
    assert plain.hashes == packed.hashes
    ours, theirs = (data.select([599, 3, 40, 3]).select([2, 0]) for data in (plain, packed))
    np.testing.assert_array_equal(ours.features[:], theirs.features)
    np.testing.assert_array_equal(ours.views[[1]], theirs.views[[1]])


@pytest.mark.slow
def test_learning_holds_a_fraction_of_the_file(tmp_path):
    pytest.importorskip("torch")
    features, labels = toy_features({f"c{i}": 50 for i in range(80)}, frames=32, width=64)
    np.savez(tmp_path / "f.npz", features=features, labels=labels)
    learner = Learner("gist")
    np.savez(tmp_path / "first.npz", features=features[:1], labels=labels[:1])
    learner.learn(tmp_path / "first.npz")  # Imports are not what is measured.
    tracemalloc.start()
    learner.learn(tmp_path / "f.npz")
    accuracy = learner.evaluate(tmp_path / "f.npz").accuracy
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy == 100 and peak < features.nbytes / 3


def test_damage_and_nan_are_found_before_any_work(tmp_path):
    features, labels = toy_features({"a": 300})
    np.savez(tmp_path / "f.npz", features=features, labels=labels)
    content = np.fromfile(tmp_path / "f.npz", np.uint8)
    content[100_000] ^= 1
    content.tofile(tmp_path / "f.npz")
    with pytest.raises(DataError, match="damaged"):
        read_feature_file(tmp_path / "f.npz")
    features[250, 3, 3] = np.nan
    np.savez(tmp_path / "f.npz", features=features, labels=labels)
    with pytest.raises(DataError, match=r"NaN.*\[250\]"):
        read_feature_file(tmp_path / "f.npz")


def test_a_file_that_is_cut_short_while_in_use_says_so(tmp_path):
    np.savez(tmp_path / "f.npz", features=toy_features({"a": 30})[0])
    data = read_feature_file(tmp_path / "f.npz")
    (tmp_path / "f.npz").write_bytes(b"PK")
    with pytest.raises(DataError, match="cut short while it was in use"):
        data.features[[29]]
