"""L2P and CODA-Prompt."""

import pytest
import torch

from reelkeep import Learner
from reelkeep.research.contract import Clips
from reelkeep.research.methods.coda_prompt import ComponentPool
from reelkeep.research.methods.l2p import KeyedPool


def test_l2p_takes_each_clips_own_nearest_keys_whatever_the_majority():
    pool = KeyedPool(size=4, length=2, top=2, width=4)
    pool.keys.data = torch.eye(4)
    queries = torch.tensor([[0.8, 0.6, 0, 0]] * 3 + [[0, 0, 0.6, 0.8]])
    prompts, distance = pool(queries)
    assert torch.equal(prompts[0], pool.prompts[[0, 1]].flatten(0, 1))
    assert torch.equal(prompts[3], pool.prompts[[3, 2]].flatten(0, 1))
    assert distance.item() == pytest.approx(0.2 + 0.4)


def test_coda_weighs_components_by_attended_cosine():
    pool = ComponentPool()
    share = pool.grow(layers=1, components=2, length=2, width=2)
    share.keys.data = torch.tensor([[[2.0, 0], [0, 1]]])
    share.attention.data = torch.tensor([[[1.0, 0], [1, 1]]])
    prefixes = pool(torch.tensor([[3.0, 4]]))
    expected = 1.0 * share.prompts[0, 0] + 0.8 * share.prompts[0, 1]
    torch.testing.assert_close(prefixes, expected.reshape(1, 1, 2, 1, 2))


def test_new_components_are_orthogonal_to_the_old():
    pool = ComponentPool()
    for _ in range(3):
        pool.grow(layers=2, components=4, length=2, width=16)
    assert pool.overlap() < 1e-10
    pool.tasks[2].keys.data = pool.tasks[0].keys.data
    assert pool.overlap() > 0.01


def test_l2p_with_the_published_classifier_needs_its_replay(tiny, tmp_path, caplog):
    clips = Clips(tmp_path, tiny)

    def accuracy(exemplars):
        settings = {"frames": 2, "clips_at_once": 8, "learning_rate": 0.03, "epochs": 10}
        settings |= {"exemplars": exemplars, "stored_frames": 1, "pool": 2, "top": 1}
        learner = Learner("l2p", tiny, preset="paper", settings=settings)
        for seed, name in enumerate("abc"):
            learner.learn(clips.write({name: 2}, seed))
        assert learner.info().memory.paper == 3 * exemplars * 224 * 224 * 3
        assert ("keeps pictures" in caplog.text) == bool(exemplars)
        return learner.evaluate(clips.write(dict.fromkeys("abc", 2), 9)).accuracy

    assert accuracy(0) < 70 and accuracy(2) == 100
