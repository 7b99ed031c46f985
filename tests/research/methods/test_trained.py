"""The methods that train their backbone: each one's own mechanism, on a tiny ResNet."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from reelkeep import DataError, Learner, ModelError, SettingsError, TrainingError, read_frames
from reelkeep.model.folder import ModelFolder
from reelkeep.research.methods.trained import hce, tsn
from reelkeep.research.methods.trained.stsp import held_directions
from reelkeep.research.methods.trained.tcd import (
    Tcd,
    feature_distance,
    frame_correlation,
    map_distance,
)
from reelkeep.research.methods.trained.tsn import TsnBic
from reelkeep.testing.tiny import SIZE
from reelkeep.testing.toy import write_features
from support.samples import TRAINED, settings_for

FRAMES = 4


def write_patterns(folder, counts):
    """Frame folders of coarse noise. A class has a picture of its own, which its frames vary."""
    for name, count in counts.items():
        random = np.random.default_rng(ord(name))
        centre = random.uniform(0, 255, (4, 4, 3))
        for clip in range(count):
            (own := folder / name / str(clip)).mkdir(parents=True)
            for frame in range(FRAMES):
                picture = (centre + random.normal(0, 60, centre.shape)).clip(0, 255)
                image = Image.fromarray(picture.astype(np.uint8)).resize((SIZE, SIZE))
                image.save(own / f"{frame}.bmp")
    return folder


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    root = tmp_path_factory.mktemp("patterns")
    return [write_patterns(root / names, dict.fromkeys(names, 4)) for names in ("ab", "cd")]


@pytest.fixture
def teach(tiny_resnet, tasks, tmp_path):
    """Gives the method as it stands after each task. `later` changes settings for the second."""

    def run(method, count=2, later=None, **settings):
        chosen = settings_for(method, TRAINED | {"frames": FRAMES}) | settings
        folder, methods = tmp_path / str(len(list(tmp_path.iterdir()))), []
        for task, own in zip(tasks[:count], (chosen, later), strict=False):
            with Learner.open(folder, method, tiny_resnet, settings=own, cache=False) as learner:
                learner.learn(task)
            model = ModelFolder(folder).load()[0]
            methods.append(model.running(device="cpu").classifier.method)
        return methods

    return run


def frames_of(task, name):
    clips = sorted((task / name).iterdir())
    return torch.tensor(np.stack([read_frames(clip, FRAMES) for clip in clips]))


@torch.no_grad()
def drift(before, after, frames):
    return (after.network(frames).features - before.network(frames).features).norm()


def test_tcds_losses_on_a_worked_example():
    logits, labels = torch.tensor([[1.0, 3, 0], [1, 3, 0]]), torch.tensor([0, 1])
    e = np.e
    expected = (np.log(e**3 + e**3 + 1) - 1 + np.log(e + e**3 + 1) - 3) / 2
    assert Tcd.class_loss(None, logits, labels).item() == pytest.approx(expected)
    # One clip of four frames and two channels. Only channel 0 moves, to a disjoint place.
    old = torch.tensor([[2.0, 0], [1, 1]]).reshape(1, 1, 2, 1, 2).repeat(1, 4, 1, 1, 1)
    new = old.flip(4)
    assert map_distance(new, old, torch.tensor([2.0, 0])).item() == pytest.approx(2**0.5 / 2)
    assert map_distance(new, old, torch.tensor([0, 2.0])).item() == 0
    assert frame_correlation(old).item() == pytest.approx(2 * 12**0.5 / 12)
    old, new = torch.tensor([[[3.0, 0]]]), torch.tensor([[[0, 5.0]]])
    assert feature_distance(new, old, torch.tensor([[0.5, 2]])).item() == 2.5


def test_tcds_importance_is_the_squared_gradient_of_each_clips_loss(teach, tasks):
    (method,) = teach("tcd", 1, clips_at_once=3)
    method.network.requires_grad_(True)
    squares = []
    for label, name in enumerate("ab"):
        for clip in frames_of(tasks[0], name):
            maps, features = method.network(clip[None])
            loss = method.class_loss(method.classifier(features), torch.tensor([label]))
            squares.append(torch.autograd.grad(loss, maps[1])[0].square().sum((0, 3, 4)))
    expected = sum(squares) / sum(squares).mean()
    torch.testing.assert_close(method.importance[1], expected, rtol=1e-2, atol=1e-3)


def test_tcds_importance_decides_which_channels_are_held(teach, tasks, monkeypatch):
    def drift_by_half(held):
        def importance(self, task, clips):
            maps = real(self, task, clips)
            assert all(each.mean() == pytest.approx(1) and each.std() > 0.1 for each in maps)
            return [2.0 * (torch.arange(m.shape[1]) % 2 == held).expand_as(m) for m in maps]

        monkeypatch.setattr(Tcd, "measure_importance", importance)
        later = {"epochs": 30, "map_weight": 20, "feature_weight": 0, "learning_rate": 0.002}
        methods = teach("tcd", later=later, batch_norm="frozen", decorrelation=1)
        frames = frames_of(tasks[1], "c")
        old, new = (method.network(frames).maps[-1].detach() for method in methods)
        return [map_distance(new[:, :, half::2], old[:, :, half::2], 1) for half in (0, 1)]

    real = Tcd.measure_importance
    even_held, odd_held = drift_by_half(0), drift_by_half(1)
    assert even_held[0] < odd_held[0] / 2 and odd_held[1] < even_held[1] / 2


def test_tcd_turns_old_vectors_only_in_balancing(teach):
    def turn(epochs):
        methods = teach("tcd", balancing_epochs=epochs, balancing_rate=0.1)
        old, new = (torch.nn.functional.normalize(m.classifier.weight[:2]) for m in methods)
        return (new - old).abs().max()

    assert turn(0) < 1e-6 and turn(2) > 1e-3


def test_a_condensed_frame_matches_its_clip_better_than_the_mean_frame(teach, tasks):
    (method,) = teach("framemaker", 1, exemplars=1, condensing_steps=100, prompt_rate=0.01)
    clips, stored = frames_of(tasks[0], "a"), torch.tensor(method.store.classes[0]["frames"])
    assert stored.shape == (1, 1, SIZE, SIZE, 3) and stored.dtype == torch.uint8

    def feature(frames):
        return method.network(frames.expand(1, FRAMES, -1, -1, -1)).features.mean(1)

    mean_frames = clips.float().mean(1, keepdim=True)
    own = (mean_frames - stored).square().flatten(1).sum(1).argmin()
    condensed, mean = (
        (feature(f) - feature(clips[own])).norm() for f in (stored, mean_frames[own])
    )
    assert condensed < mean / 2


def test_stsps_updates_lie_in_the_null_space_and_its_old_bases_stay(teach, tasks):
    later = {"epochs": 12, "learning_rate": 0.01}
    first, second = teach("stsp", later=later)
    layers = zip(first.network.convolutions, second.network.convolutions, strict=True)
    for number, (old, new) in enumerate(layers):
        update = (new.weight - old.weight).detach().flatten(1)
        held = held_directions(torch.tensor(first.covariances[str(number)]), 0.01)
        assert held.numel() and (update @ held).norm() < 1e-5
        assert update.norm() > 1e-3 or held.shape[0] == held.shape[1]
    assert torch.equal(second.classifier.bases[:2], first.classifier.bases)
    free = teach("stsp", later=later | {"null_share": 1})
    frames = frames_of(tasks[0], "a")
    assert drift(first, second, frames) < drift(*free, frames) / 5


def test_stsp_still_names_old_classes_after_a_task_without_their_clips(teach, tasks):
    _, method = teach("stsp", later={"epochs": 6, "learning_rate": 0.01})
    for label, (task, name) in enumerate([(0, "a"), (0, "b"), (1, "c"), (1, "d")]):
        logits, _ = method.predictor()(None, frames_of(tasks[task], name))
        assert (logits.argmax(1) == label).all()


def test_stsp_pools_more_clips_of_a_class_with_its_earlier_ones(tiny_resnet, tasks, tmp_path):
    def labels(*classes):
        return [{each.label for each in learner.predict(sorted(own.iterdir()))} for own in classes]

    learner = Learner("stsp", tiny_resnet, settings={"frames": FRAMES, "epochs": 1}, cache=False)
    learner.learn(write_patterns(tmp_path / "first", dict.fromkeys("0ab", 4)))
    learner.forget("0")  # The later classes' rows move up.
    other_look = tasks[1] / "c"
    meant = "b" if labels(other_look) == [{"a"}] else "a"
    shutil.copytree(other_look, tmp_path / "more" / meant)
    learner.learn(tmp_path / "more")
    assert labels(tasks[0] / "a", tasks[0] / "b", other_look) == [{"a"}, {"b"}, {meant}]


def test_stsp_fills_the_basis_of_a_class_of_few_frames_and_warns(tiny_resnet, tmp_path, caplog):
    def learner(basis):
        return Learner("stsp", tiny_resnet, settings={"frames": 2, "epochs": 1, "basis": basis})

    data = write_patterns(tmp_path / "data", {"a": 3, "b": 1})
    with pytest.raises(SettingsError, match="basis of 64 would hold every feature"):
        learner(64).learn(data)
    (taught := learner(5)).learn(data)
    assert "'b' has fewer frames" in caplog.text and "'a' has fewer" not in caplog.text
    taught.save(tmp_path / "model")
    model = ModelFolder(tmp_path / "model").load()[0]
    classifier = model.running(device="cpu").classifier.method.classifier
    assert classifier.overlaps()[0] < 1e-8 and (classifier.singular_values > 1e-4).all()


def test_stsp_takes_no_direction_from_rounding_error(tiny_resnet, tmp_path):
    still = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    for name, picture in {"blank": np.full_like(still, 200), "still": still}.items():
        (clip := tmp_path / "data" / name / "0").mkdir(parents=True)
        for number in range(2):
            Image.fromarray(picture).save(clip / f"{number}.png")
    learner = Learner("stsp", tiny_resnet, settings={"frames": 2, "epochs": 1}, cache=False)
    learner.learn(tmp_path / "data")
    learner.save(tmp_path / "model")
    head = ModelFolder(tmp_path / "model").load()[0].state["head"]
    lengths = np.linalg.norm(head["classifier.weight"].reshape(2, 4, -1), axis=2)
    # The temporal shift makes a blank clip's two frames differ.
    np.testing.assert_allclose(lengths, [[1, 1, 0, 0], [1, 1, 1, 1]], atol=1e-5)
    assert (head["classifier.singular_values"][1] > 1e-4).all()


@pytest.mark.parametrize("method", ["stsp", "tsn-finetune"])
def test_a_last_step_that_diverges_teaches_nothing(method, teach):
    with pytest.raises(TrainingError, match="diverged in its last step"):
        teach(method, 1, epochs=1, learning_rate=1e15, batch_norm="frozen")


def test_stsps_covariance_gives_each_filters_energy(teach, tasks):
    (method,) = teach("stsp", 1)
    layer, outputs = method.network.convolutions[2], []
    layer.register_forward_hook(lambda *given: outputs.append(given[2].detach()))
    method.network(torch.cat([frames_of(tasks[0], name) for name in "ab"]))
    filters, covariance = layer.weight.detach().flatten(1), torch.tensor(method.covariances["2"])
    energies = (filters @ covariance * filters).sum(1)
    torch.testing.assert_close(energies, outputs[0].square().sum((0, 2, 3)), rtol=1e-3, atol=0)


def test_hce_forgives_features_that_only_moved():
    torch.manual_seed(0)
    maps = [torch.randn(1, 2, 64, 4, 4), torch.randn(1, 2, 64, 2, 2)]
    old, moved = hce.places(maps), hce.places([each.flip(1, 4) for each in maps])
    other = hce.places([torch.randn_like(each) for each in maps])
    assert hce.matched_distance(old, moved, 0.05) < 1e-3
    assert hce.matched_distance(old, other, 0.05) > 0.5


@pytest.mark.parametrize("method", ["stsp", "hce"])
def test_what_mps_lacks_is_given_only_tensors_that_have_left_it(method, teach, monkeypatch):
    moved, checked = [], []

    def guard(owner, name, lacks=lambda *_: True):
        real = getattr(owner, name)

        def guarded(tensor, *given, **options):
            if lacks(tensor, *given):
                checked.append(any(tensor is each for each in moved))
            return real(tensor, *given, **options)

        monkeypatch.setattr(owner, name, guarded)

    def off_mps(tensor):
        moved.append(tensor.clone())
        return moved[-1]

    monkeypatch.setattr(f"reelkeep.research.methods.trained.{method}.off_mps", off_mps)
    for name in "eigh", "svd", "matrix_rank":
        guard(torch.linalg, name)
    guard(hce, "adaptive_avg_pool2d", lambda maps, grid: maps.shape[2] % grid[0])
    teach(method, size=36, epochs=1)
    assert checked and all(checked)


def test_hce_weighs_classes_by_their_hypercorrelations_variance(teach, tasks):
    (method,) = teach("hce", 1, shift=False)
    varied = frames_of(tasks[0], "a")

    class Clips:
        labels, frames = np.array([0, 1]), torch.stack([varied[0], varied[0] * 0 + 128])
        __len__, plain = lambda self: 2, lambda self, rows: self.frames[rows]

    weights = method.class_weights(Clips())
    assert weights.mean().item() == pytest.approx(1) and weights[0] > 1.2 * weights[1]


def test_hces_class_weights_steer_its_training(teach, monkeypatch):
    def backbone_stays(weights):
        monkeypatch.setattr(hce.Hce, "class_weights", lambda *_: torch.tensor(weights))
        later = {"map_weight": 0, "weight_decay": 0, "balancing_epochs": 0, "dropout": 0}
        first, second = teach("hce", later=later, batch_norm="frozen")
        return torch.equal(*(m.network.convolutions[-1].weight for m in (first, second)))

    assert backbone_stays([0.0] * 4) and not backbone_stays([1.0] * 4)


@pytest.mark.parametrize("method", ["tsn-icarl", "tsn-bic"])
def test_vclimbs_distillation_holds_the_old_classes_answers(method, teach, tasks, monkeypatch):
    @torch.no_grad()
    def change(first, second):
        frames = torch.cat([frames_of(tasks[1], name) for name in "cd"])
        old, new = (m.classifier(m.network(frames).features)[:, :2] for m in (first, second))
        return (new.softmax(1) - old.softmax(1)).abs().mean()

    settings = {"epochs": 15, "optimiser": "adamw", "dropout": 0, "batch_norm": "frozen"}
    settings |= {"temperature": 1} if method == "tsn-bic" else {}
    held = change(*teach(method, **settings))
    monkeypatch.setattr(tsn, f"{method.removeprefix('tsn-')}_loss", lambda action, *_: action)
    assert held < 0.7 * change(*teach(method, **settings))


def test_bics_correction_lowers_the_loss_on_held_out_clips(teach, monkeypatch):
    def correct(classifier, logits, labels, known):
        real(classifier, logits, labels, known)
        found.append((logits, torch.tensor(labels), known))

    def features_of(self, clips, rows):
        features.append(real_features(self, clips, rows))
        return features[-1]

    found, features, real, real_features = [], [], tsn.correct_bias, TsnBic.features_of
    monkeypatch.setattr(tsn, "correct_bias", correct)
    monkeypatch.setattr(TsnBic, "features_of", features_of)
    _, method = teach("tsn-bic", held_out=0.25)
    ((before, labels, known),) = found
    assert known == 2 and sorted(labels.tolist()) == [0, 1, 2, 3]
    after = method.classifier(features[2]).detach()  # The first task's two classes came before.
    torch.testing.assert_close(after[:, :2], before[:, :2])
    loss = torch.nn.functional.cross_entropy
    assert loss(after, labels) < loss(before, labels)


@pytest.mark.parametrize("method", ["tcd", "framemaker", "hce", "stsp", "tsn-bic"])
def test_mixed_precision_learns_nearly_the_same_network(method, teach, tasks, monkeypatch):
    frames = frames_of(tasks[0], "a")
    exact = teach(method, epochs=1)[1].network(frames).features
    with monkeypatch.context() as patch:
        patch.setattr("reelkeep.encoders.encoder.half_type", lambda _: torch.bfloat16)
        _, mixed = teach(method, epochs=1)
    assert {each.dtype for each in mixed.network.parameters()} == {torch.float32}
    assert 0 < (mixed.network(frames).features - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("method", ["hce", "framemaker"])
def test_distillation_holds_the_backbone(method, teach, tasks):
    later, frames = {"epochs": 15, "optimiser": "adamw"}, frames_of(tasks[0], "a")
    held, free = (
        drift(*teach(method, later=later | {"map_weight": value}, batch_norm="frozen"), frames)
        for value in (300, 0)
    )
    assert held < 0.7 * free


def test_smile_keeps_one_frame_of_every_clip_and_a_budget_keeps_the_best(teach, tasks):
    (method,) = teach("tsn-icarl", 1, smile=True, exemplars=1)
    stored, clips = method.store.classes[0]["frames"], frames_of(tasks[0], "a").numpy()
    places = np.argwhere((stored[:, None] == clips).all((3, 4, 5)))
    assert sorted(places[:, 1]) == [0, 1, 2, 3] and len(set(places[:, 2])) > 1
    first, second = (each.store for each in teach("tsn-bic", budget=8, stored_frames=2))
    assert first.counts == {0: 4, 1: 4} and second.counts == dict.fromkeys(range(4), 2)
    assert np.array_equal(second.classes[0]["frames"], first.classes[0]["frames"][:2])
    assert second.classes[0]["frames"].shape[1] == 2


def test_temporal_consistency_also_classifies_the_thinned_clip(teach, monkeypatch):
    from reelkeep.research.nn.video_resnet import VideoResNet

    def forward(self, clips):
        seen.extend([clips] * self.training)
        return real(self, clips)

    seen, real = [], VideoResNet.forward
    monkeypatch.setattr(VideoResNet, "forward", forward)
    teach("tsn-icarl", 1, temporal_consistency=True, stored_frames=2, epochs=1)
    whole, thinned = seen
    assert torch.equal(thinned, whole[:, [1, 3]])


def test_what_does_not_fit_is_refused_by_name(tiny, tiny_resnet, tasks, tmp_path):
    with pytest.raises(SettingsError, match=r"tcd trains a ResNet, which .* is not"):
        Learner("tcd", tiny).learn(tasks[0])
    with pytest.raises(SettingsError, match=r"l2p .* needs a transformer"):
        Learner("l2p", tiny_resnet).learn(tasks[0])
    with pytest.raises(DataError, match="tcd runs the encoder itself, so it needs the videos"):
        Learner("tcd").learn(write_features(tmp_path / "f.npz", {"a": 2}))
    learner = Learner("tsn-finetune", tiny_resnet, settings={"epochs": 1, "frames": 2})
    learner.learn(tasks[0])
    with pytest.raises(ModelError, match="cannot be exported"):
        learner.export(tmp_path / "m.onnx")
