"""ST-Prompt."""

import numpy as np
import torch

from reelkeep import Learner
from reelkeep.model.folder import ModelFolder
from reelkeep.research.contract import Clips
from reelkeep.research.methods.st_prompt import StPrompts, class_distances, grains, k_means


def test_a_frames_prompts_depend_on_its_neighbours_and_on_its_task():
    torch.manual_seed(0)
    prompts, features = StPrompts(4, (1, 2, 1, 8)), torch.randn(1, 5, 8)
    prompts.add_task(), prompts.add_task()
    changed = features.index_fill(1, torch.tensor([4]), 1)
    before, after, other = prompts(features, [0]), prompts(changed, [0]), prompts(features, [1])
    shared = [torch.equal(a, b) for a, b in zip(before[..., 0, :], after[..., 0, :], strict=True)]
    assert shared == [True, True, True, False, False]
    assert torch.equal(before[..., 0, :], other[..., 0, :])
    assert not torch.isclose(before[..., 1, :], other[..., 1, :]).any()


def test_centroids_of_changes_tell_a_clip_from_its_reverse():
    torch.manual_seed(0)
    forwards, random = torch.randn(1, 4, 16), np.random.default_rng(0)
    clips = torch.cat([forwards, forwards.flip(1)])
    centroids = [[k_means(each[0], 4, random) for each in grains(clip[None])] for clip in clips]
    distances = class_distances(clips, torch.stack([torch.stack(own) for own in centroids]))
    assert distances.diag().max() < 1e-4 and distances.flip(1).diag().min() > 0.5


def test_prompts_alone_lead_a_clip_to_its_name_and_old_ones_never_change(tiny, tmp_path):
    clips, states = Clips(tmp_path, tiny), []
    settings = {"frames": 2, "epochs": 1, "epoch_steps": 30, "learning_rate": 0.1}
    for name in "abc":  # Without training, a random encoder gives every clip the same name.
        options = {"preset": "paper", "settings": settings}
        with Learner.open(tmp_path / "m", "st-prompt", tiny, **options) as learner:
            learner.learn(clips.write({name: 1}, 0))
        states.append(ModelFolder(tmp_path / "m").load()[0].state["prompts"])
    result = learner.evaluate(clips.write(dict.fromkeys("bc", 2), 9))
    assert result.accuracy == result.selector_accuracy == 100
    assert all(np.array_equal(states[2][name], old) for name, old in states[1].items())
