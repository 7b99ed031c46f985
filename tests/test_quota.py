"""Containers' CPU limits, from files laid out as Linux has them."""

import os

import numpy as np
import pytest
import torch

from reelkeep.backbones import cores
from reelkeep.backbones.quick import runtime
from reelkeep.core import quota
from reelkeep.core.parallel import usable_cores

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
    assert quota.quotas(tmp_path) == limits


def test_a_system_without_control_groups_has_no_limit(tmp_path):
    assert quota.quotas(tmp_path) == []


@pytest.mark.parametrize(("limits", "threads"), [([8, 3], 3), ([100], 64), ([], 64)])
def test_decoding_and_encoding_keep_to_the_lowest_limit(limits, threads, monkeypatch):
    pools, real = [], cores.lasting_pool
    monkeypatch.setattr(quota, "quotas", lambda _: limits)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(cores, "lasting_pool", lambda count, _: pools.append(count) or real(count))
    cores.frame_by_frame(np.sum)
    assert [usable_cores()] == pools == [threads]


@pytest.mark.parametrize(("asked", "threads"), [("32", 3), ("2", 2), ("", 3), ("0", 3)])
def test_the_quick_speeds_keep_to_both_limits(asked, threads, monkeypatch):
    monkeypatch.setattr(quota, "quotas", lambda _: [3])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert runtime._threads() == threads
