"""The parts for training a ResNet: the shift, batch norm in pieces, augmentation and schedules."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.describe import geometry
from reelkeep.encoders.views import ClipFrames, jittered
from reelkeep.research.nn.video_resnet import StepNorm, VideoResNet, shifted
from reelkeep.research.training.loop import Accumulator, train
from reelkeep.research.training.settings import TrainingSettings
from reelkeep.testing.tiny import SIZE
from support.samples import spec_of, write_video

CPU = torch.device("cpu")


def test_the_shift_moves_an_eighth_each_way_and_never_between_clips():
    maps = torch.arange(1.0, 7).reshape(6, 1, 1, 1).expand(6, 8, 1, 1)
    by_channel = shifted(maps, 3)[..., 0, 0].T.tolist()
    assert by_channel[:2] == [[2, 3, 0, 5, 6, 0], [0, 1, 2, 0, 4, 5]]
    assert by_channel[2:] == [[1, 2, 3, 4, 5, 6]] * 6


@pytest.mark.parametrize("name", ["tiny", pytest.param("resnet-50", marks=pytest.mark.hub)])
def test_only_the_shift_sets_the_network_apart_from_transformers_own(name, tiny_resnet):
    spec = spec_of(tiny_resnet if name == "tiny" else name, frames=3, size=SIZE)
    backbone = Backbone(lambda: spec, CPU)
    clips = torch.randint(256, (1, 3, SIZE, SIZE, 3), generator=torch.Generator().manual_seed(0))
    plain, shifting = (VideoResNet(backbone.own_copy(), s, True).eval() for s in (False, True))
    (theirs,) = backbone.own_copy()(clips)
    torch.testing.assert_close(plain(clips).features, theirs, atol=1e-4, rtol=1e-4)
    for network, sees_order in (plain, False), (shifting, True):
        forwards, backwards = (network(each).features.mean(1) for each in (clips, clips.flip(1)))
        assert torch.allclose(forwards, backwards, atol=1e-4) != sees_order
    widths = sorted(layer.weight[0].numel() for layer in plain.convolutions)
    assert widths == sorted(geometry(spec).patch_widths)


def test_running_statistics_are_the_whole_batchs_however_it_is_split():
    torch.manual_seed(0)
    maps, theirs = torch.randn(7, 3, 2, 2) + torch.arange(7.0).view(7, 1, 1, 1), nn.BatchNorm2d(3)
    ours, frozen = (StepNorm(copy.deepcopy(theirs)) for _ in range(2))
    for _ in range(2):
        theirs(maps)
        pieces = [ours(piece) for piece in maps.split(3)]
        ours.end_step()
    torch.testing.assert_close(ours.running_mean, theirs.running_mean)
    torch.testing.assert_close(ours.running_var, theirs.running_var)
    torch.testing.assert_close(pieces[0], theirs(maps[:3]))
    torch.testing.assert_close(frozen.requires_grad_(False)(maps), maps, atol=1e-4, rtol=1e-4)


def test_micro_batches_leave_no_clip_alone():
    layer, sizes = nn.Linear(1, 1), []

    def loss(rows, _):
        sizes.append(len(rows))
        return layer(torch.ones(1)).sum()

    Accumulator(layer, loss, 4).backward(np.arange(9), np.random.default_rng(0))
    assert sizes == [3, 3, 3]


def test_sgd_has_momentum_steps_and_a_clipped_gradient():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    settings = {"optimiser": "sgd", "momentum": 0.5, "schedule": "steps", "gradient_norm": 2}
    settings |= {"learning_rate": 1, "warmup_epochs": 0, "weight_decay": 0, "epoch_steps": 1}
    train(
        [layer],
        lambda *_: -1000 * layer.weight.sum(),
        clips=24,
        epochs=5,
        settings=TrainingSettings(**settings),
        random=np.random.default_rng(0),
        progress=Progress(),
        description="",
    )
    assert layer.weight.item() == pytest.approx(2 + 3 + 0.1 * 3.5 + 0.01 * (3.75 + 3.875))


@pytest.mark.parametrize("framing", ["crop", "pad", "squash"])
def test_a_clips_frames_share_a_crop_and_are_mirrored_only_if_asked(framing, tiny_resnet):
    spec, random = spec_of(tiny_resnet, framing), np.random.default_rng(0)
    ramp = np.linspace(40, 255, 90).astype(np.uint8)[None, :, None].repeat(60, 0).repeat(3, 2)
    for mirror in False, True:
        clips = np.array([jittered([ramp, ramp], spec, random, mirror) for _ in range(20)], int)
        assert clips.shape == (20, 2, SIZE, SIZE, 3) and (clips[:, 0] == clips[:, 1]).all()
        assert len(np.unique(clips, axis=0)) > 10
        rising = clips[:, 0, SIZE // 2, -1, 0] > clips[:, 0, SIZE // 2, 0, 0]
        assert rising.any() and rising.all() != mirror


def test_every_step_draws_another_frame_of_each_segment(tiny_resnet, tmp_path):
    frames = [np.full((32, 32, 3), 20 * number + 10, np.uint8) for number in range(12)]
    clips = ClipFrames(
        [Clip(write_video(tmp_path / "a.mp4", frames))], spec_of(tiny_resnet, frames=3)
    )
    drawn = clips.augmented(np.zeros(30, int), np.random.default_rng(0), False)[:, :, 0, 0, 0] // 20
    assert [set(column) for column in drawn.T] == [set(range(n, n + 4)) for n in (0, 4, 8)]
