import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Learner, SettingsError
from reelkeep.core.spec import FeatureShape
from reelkeep.model.folder import ModelFolder
from reelkeep.research.memory import Exemplars, share_slots
from reelkeep.research.methods.essential import RetrievalBank
from reelkeep.research.nn.head import TemporalEncoder
from reelkeep.research.nn.layers import CrossAttention, upsample_linear, upsample_nearest
from reelkeep.research.nn.retrieval import MemoryRetrieval
from reelkeep.research.paper.ablations import ABLATIONS
from reelkeep.research.settings.features import EssentialSettings
from reelkeep.testing.toy import toy_features, write_features

BRIEF = {"epochs": 2, "rehearsal_epochs": 2, "learning_rate": 0.01, "reference_batch": 0}


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.fixture
def teach(tmp_path):
    """Learns toy tasks, and gives the method after each."""

    def run(tasks, method="essential", preset="authors", **settings):
        learner, methods = Learner(method, preset=preset, settings=BRIEF | settings), []
        for seed, counts in enumerate(tasks):
            learner.learn(write_features(tmp_path / "task.npz", counts, seed))
            learner.save(tmp_path / "model", overwrite=True)
            methods.append(
                ModelFolder(tmp_path / "model").load()[0].running(device="cpu").classifier.method
            )
        return methods

    return run


@pytest.mark.parametrize("preset", ["default", "paper", "authors"])
def test_the_mr_module_has_the_published_size(preset):
    settings = EssentialSettings.resolve(preset, {}, "essential")
    assert parameters(RetrievalBank(settings, FeatureShape(8, 768), {}).take(0, [0])) == 7_095_552


def test_a_temporal_layer_has_the_authors_size():
    assert parameters(TemporalEncoder(768, 1).layers) == 2_365_440


@pytest.mark.parametrize(("queries", "shared"), [(1, True), (1, False), (5, True), (5, False)])
def test_attention_agrees_with_torchs_own(queries, shared):
    torch.manual_seed(0)
    ours, theirs = CrossAttention(24, 4, 24), torch.nn.MultiheadAttention(24, 4, batch_first=True)
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter.normal_(std=0.4)
        theirs.in_proj_weight.copy_(
            torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
        )
        theirs.in_proj_bias.copy_(torch.cat([ours.query.bias, ours.key.bias, ours.value.bias]))
        theirs.out_proj.load_state_dict(ours.output.state_dict())
    query, context = torch.randn(1 if shared else 3, queries, 24), torch.randn(3, 7, 24)
    normed = ours.context_norm(context)
    expected, shares = theirs(ours.query_norm(query).expand(3, -1, -1), normed, normed)
    torch.testing.assert_close(ours(query, context), expected)
    torch.testing.assert_close(ours.shares(query, context), shares)


def test_upsampling_on_a_worked_example():
    sparse, frames = torch.tensor([[[10.0], [40.0]]]), torch.tensor([[1, 4]])
    assert upsample_nearest(sparse, frames, 6).flatten().tolist() == [10, 10, 10, 40, 40, 40]
    assert upsample_linear(sparse, frames, 6).flatten().tolist() == pytest.approx(
        [10, 10, 20, 30, 40, 40]
    )


def test_memory_holds_real_frames_with_their_indices(teach):
    (method,) = teach([{"a": 7, "b": 2}], preset="paper", exemplars=3, stored_frames=2)
    features, _ = toy_features({"a": 7, "b": 2})
    assert method.exemplars.labels.tolist() == [0, 0, 0, 1, 1]
    assert method.exemplars.frames.tolist() == [[2, 6]] * 5
    assert (
        len(
            {row.tobytes() for row in method.exemplars.values}
            & {f[[2, 6]].tobytes() for f in features}
        )
        == 5
    )
    assert method.memory().paper == (5 * 2 + 8) * 24 * 4


def test_later_tasks_leave_earlier_memory_untouched(teach):
    first, second = teach([{"a": 5, "b": 5}, {"c": 5, "d": 5}])
    for part in "retrieval.0_-1", "semantic":
        for name, array in first.state()[part].items():
            np.testing.assert_array_equal(second.state()[part][name], array)
    np.testing.assert_array_equal(second.exemplars.values[:10], first.exemplars.values)
    assert second.memory().retrieval == 2 * first.memory().retrieval


def test_local_cross_entropy_leaves_old_classes_weights_alone(teach):
    first, second = teach([{"a": 5, "b": 5}, {"c": 5, "d": 5}], rehearsal_epochs=0, weight_decay=0)
    assert torch.equal(second.head.classifier.weight[:2], first.head.classifier.weight)
    assert not torch.equal(second.head.positions, first.head.positions)


def test_inference_needs_no_mr_module(teach):
    (method,) = teach([{"a": 5, "b": 5}])
    assert method.predictor() is method.head


def test_only_the_rate_auto_depends_on_the_size_of_a_stage():
    usual, given = EssentialSettings(), EssentialSettings(learning_rate="0.01")
    assert [usual.for_stage(clips)[1] for clips in (2, 200, 400, 9000)] == [0.1, 0.25, 1, 1]
    assert usual.for_stage(2)[0].learning_rate == 0.002 and given.for_stage(2) == (given, 1)


def test_only_the_hybrid_has_gists_statistics_and_it_trains_the_same_head(teach):
    (plain,), (hybrid,) = (
        teach([{"a": 5, "b": 5}], method, "default") for method in ("essential", "essential+gist")
    )
    assert plain.predictor() is plain.head and plain.memory().statistics == 0
    assert type(plain.bank.take(0, [0]).networks["0_-1"]) is MemoryRetrieval
    assert hybrid.memory().statistics > 0
    assert torch.equal(hybrid.head.classifier.weight, plain.head.classifier.weight)


def test_the_random_prompt_is_not_the_one_that_training_began_with(teach):
    (method,) = teach([{"a": 5, "b": 5}], learning_rate=1e-9)
    probe = method.probe_retrieval(0, toy_features({"a": 2})[0], np.array([0, 0]), 0)
    np.testing.assert_allclose(probe.prompt_before, probe.prompt_after, atol=1e-6)
    assert np.abs(probe.retrieved_with_random_prompt - probe.retrieved).mean() > 0.2


def test_each_matching_loss_pulls_its_own_distance_down(teach):
    features, _ = toy_features({"a": 20, "b": 20}, seed=9)

    def distances(**weights):
        (method,) = teach(
            [{"a": 20, "b": 20}], epochs=60, rehearsal_epochs=0, drop_path=0, **weights
        )
        probe = method.probe_retrieval(0, features, np.repeat([0, 1], 20), 0)
        dense, retrieved = torch.tensor(probe.dense), torch.tensor(probe.retrieved)
        clips = method.head.embed(dense), method.head.embed(retrieved)
        return torch.dist(dense, retrieved), torch.dist(*clips)

    neither = distances(alpha=0, beta=0)
    assert distances(alpha=1, beta=0)[0] < neither[0] / 2
    assert distances(alpha=0, beta=1)[1] < neither[1] / 2


def test_the_default_preset_sees_frame_order(tmp_path):
    def write(name, seed):
        noise = np.random.default_rng(seed).normal(size=(40, 8, 24))
        forward = 0.3 * noise + np.linspace(-1, 1, 8)[:, None] * np.cos(np.arange(24))
        features = np.concatenate([forward, forward[:, ::-1]])
        np.savez(tmp_path / name, features=features, labels=np.repeat(["open", "close"], 40))
        return tmp_path / name

    learner = Learner("essential")
    learner.learn(write("train.npz", 0))
    assert learner.evaluate(write("test.npz", 1)).accuracy > 95


@given(st.integers(1, 12), st.integers(0, 50), st.integers(1, 50))
def test_slots_are_shared_without_waste_or_loss(slots, earlier, new):
    held = min(slots, earlier)
    staying, joining = share_slots(slots, held, earlier, new)
    assert staying + joining == min(slots, earlier + new)
    assert 1 <= joining <= new and min(held, slots - 1, 1) <= staying <= held


@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_8_bit_memory_is_within_half_a_step(seed, scale):
    features = (scale * np.random.default_rng(seed).normal(size=(3, 2, 40))).astype(np.float32)
    features[0, 0] = scale  # A frame without any range.
    stored = Exemplars.of(features, np.zeros((3, 2), int), np.arange(3), 0, bits=8)
    error = np.abs(stored.features(np.arange(3)) - features)
    assert stored.values.dtype == np.uint8
    assert (error <= 0.501 * np.ptp(features, axis=-1, keepdims=True) / 255).all()


def test_compact_takes_under_a_twentieth_of_the_authors_memory():
    authors, compact = (
        EssentialSettings.resolve(preset, {"stored_frames": 1}, "essential")
        .planned_memory(FeatureShape(8, 768), [[36] * 4] * 4)
        .total
        for preset in ("authors", "compact")
    )
    assert 20 * compact <= authors


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablations_variants_run_and_differ(teach, name):
    tasks, outputs = [{"a": 6, "b": 6}, {"c": 6, "d": 6}], set()
    features = torch.tensor(toy_features({"a": 2}, seed=9)[0])
    variants = [each for each in ABLATIONS[name].variants if not each.if_left_out]
    for variant in variants:
        *_, method = teach(tasks, variant.method, **{"stored_frames": 2, **variant.settings})
        assert method.settings.planned_memory(method.shape, [[6, 6]] * 2) == method.memory()
        outputs.add(tuple(method.predictor().eval()(features)[0].flatten().tolist()))
    assert len(outputs) == len(variants)


def test_class_scope_gives_each_class_its_own_and_forgets_it(teach):
    (method,) = teach([{"a": 4, "b": 4, "c": 4}], retrieval_scope="class", prompt_scope="class")
    features, labels = toy_features({"c": 2, "a": 2})[0], np.array([2, 2, 0, 0])
    before, memory = method.probe_retrieval(0, features, labels, 0).retrieved, method.memory()
    method.forget(1)
    np.testing.assert_array_equal(
        method.probe_retrieval(0, features, labels // 2, 0).retrieved, before
    )
    assert 3 * method.memory().total == 2 * memory.total


@pytest.mark.parametrize(
    "settings",
    [
        {"retrieve_at_inference": True},
        {"retrieval": "add", "prompt_length": 16},
        {"retrieval": "mlp", "retrieval_input": "dense"},
    ],
)
def test_settings_that_exclude_each_other_are_refused(settings):
    with pytest.raises(SettingsError, match="retriev"):
        Learner("essential", settings=settings)
