"""Encoding keeps within a container's CPU limit."""

import os

import numpy as np
import pytest
import torch

from reelkeep.core import machine
from reelkeep.core.machine import usable_cores
from reelkeep.encoders import encoder as cores
from reelkeep.encoders.onnx import runtime


@pytest.mark.parametrize(("limits", "threads"), [([8, 3], 3), ([100], 64), ([], 64)])
def test_decoding_and_encoding_keep_to_the_lowest_limit(limits, threads, monkeypatch):
    pools, real = [], cores.lasting_pool
    monkeypatch.setattr(machine, "quotas", lambda _: limits)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(cores, "lasting_pool", lambda count, _: pools.append(count) or real(count))
    cores.frame_by_frame(np.sum)
    assert [usable_cores()] == pools == [threads]


@pytest.mark.parametrize(("asked", "threads"), [("32", 3), ("2", 2), ("", 3), ("0", 3)])
def test_the_quick_speeds_keep_to_both_limits(asked, threads, monkeypatch):
    monkeypatch.setattr(machine, "quotas", lambda _: [3])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert runtime._threads() == threads
