import io
import zipfile

import numpy as np
import pytest

from reelkeep import DataError
from reelkeep.data import feature_files as limits
from reelkeep.data.feature_files import read_feature_file

ONE = np.ones((1, 1, 1), np.int8)


def refusal(path):
    with pytest.raises(DataError) as error:
        read_feature_file(path)
    assert str(error.value).startswith(str(path))
    return str(error.value)


@pytest.mark.parametrize("key", ["features", "labels", "spec"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_small_file_that_declares_a_huge_array_is_refused(tmp_path, key, compression):
    header = io.BytesIO()
    declared = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 1000, 10000)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(tmp_path / "f.npz", "w", compression) as archive:
        archive.writestr(f"{key}.npy", header.getvalue() + bytes(8))
    assert "declares the shape (1000000, 1000, 10000), but holds 8 B" in refusal(tmp_path / "f.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": np.ones((1, 8193, 1), np.int8)}, "8,192 for frames"),
        ({"features": np.ones((1, 1, 32769), np.int8)}, "32,768 for width"),
        ({"features": np.ones((5_000_001, 1, 1), np.int8)}, "5,000,000 for clips"),
        ({"views": np.ones((1, 1025, 1, 1))}, "1,024 for views"),
        ({"labels": ["x" * 4097]}, "4,096 characters"),
        ({"spec": "x" * 300_000}, "far too long"),
    ],
)
def test_absurd_shapes_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **{"features": ONE} | arrays)
    assert message in refusal(tmp_path / "f.npz")


def test_only_a_large_array_is_refused_for_inflating(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "zeros.npz", features=np.zeros((64, 8, 512), np.float32))
    np.savez_compressed(tmp_path / "real.npz", features=np.random.default_rng(0).random((4, 8, 64)))
    assert len(read_feature_file(tmp_path / "zeros.npz")) == 64
    monkeypatch.setattr(limits, "FREELY_INFLATED_FEATURE_BYTES", 1000)
    assert "to 1.0 MiB, over the limit of 100 times" in refusal(tmp_path / "zeros.npz")
    assert len(read_feature_file(tmp_path / "real.npz")) == 4


def test_only_a_compressed_file_must_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 1000)
    np.savez(tmp_path / "plain.npz", features=np.ones((4, 8, 64)))
    np.savez_compressed(tmp_path / "packed.npz", features=np.ones((4, 8, 64)))
    assert len(read_feature_file(tmp_path / "plain.npz")) == 4
    assert "16.0 KiB do not fit" in refusal(tmp_path / "packed.npz")
    monkeypatch.setattr(limits, "MOST_FEATURE_BYTES", 2**13)
    assert "over the limit of 8.0 KiB" in refusal(tmp_path / "plain.npz")
