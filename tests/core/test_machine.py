"""Containers' CPU limits, from files laid out as Linux has them."""

import pytest

from reelkeep.core import machine

V1 = "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n0::/"


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "10000 100000\n"}, [1]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/a", {"b/cpu.max": "100000 100000"}, []),
        (V1, {"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "50000\n"}, [3]),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
        ("nonsense", {"cpu.max": "200000 100000"}, []),
    ],
)
def test_limits_are_read_from_both_versions_of_control_groups(groups, files, limits, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.quotas(tmp_path) == limits


def test_a_system_without_control_groups_has_no_limit(tmp_path):
    assert machine.quotas(tmp_path) == []
