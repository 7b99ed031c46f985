"""Diagnostics of a run's final model, measured now since the report cannot load that model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import MissingExtraError, import_extra
from reelkeep.data.feature_set import FeatureSet
from reelkeep.model.model import Model
from reelkeep.research.classifier import MethodClassifier
from reelkeep.research.methods.diagnostics import CountsPrompts, RetrievalProbe, Retrieves

CLIPS_PER_TASK = 64
POINTS_PER_KIND = 80
BYTES_PER_PARAMETER = 4


def diagnose(model: Model, tests: list[FeatureSet]) -> dict[str, Any]:
    """Return parameter counts, retrieval distances and t-SNE points.

    `tests` holds each task's test clips. The result's `tsne` is None without scikit-learn.
    """
    record, classifier = model.record, model.classifier
    method = classifier.method if isinstance(classifier, MethodClassifier) else None
    number = {name: label for label, name in enumerate(record.names)}
    distances: list[dict[str, Any]] = []
    last = None
    for task, test in enumerate(tests):
        if not (len(test) and isinstance(method, Retrieves)):
            continue
        order = np.random.default_rng([record.seed, task]).permutation(len(test))
        rows = np.sort(order[:CLIPS_PER_TASK])
        labels = np.array([number[test.labels[row]] for row in rows])
        probe = method.probe_retrieval(task, test.features[rows], labels, record.seed)
        # If the prompt's length is not the clip's, the output cannot be compared step by step.
        if probe is not None and probe.retrieved.shape == probe.dense.shape:
            distances.append({"task": task + 1, "clips": len(rows)} | retrieval_distances(probe))
            last = probe
    memory = classifier.memory()
    prompts = (
        method.prompt_values()
        if isinstance(method, CountsPrompts)
        else memory.semantic // BYTES_PER_PARAMETER
    )
    predictor = sum(weights.numel() for weights in classifier.torch_module().parameters())
    return {
        "parameters": {
            "predictor": predictor
            - prompts * classifier.settings.needs().frames,  # Then it holds the prompts.
            "retrieval": memory.retrieval // BYTES_PER_PARAMETER,
            "prompts": prompts,
        },
        "distances": distances,
        "fresh_prompt": True,
        "tsne": _views(last, record.seed) if last else {},
    }


def retrieval_distances(probe: RetrievalProbe) -> dict[str, float | None]:
    """Return the mean L2 distance from a step's true features to each reconstruction of them."""

    def distance(other: Floats | None) -> float | None:
        return None if other is None else float(np.linalg.norm(other - probe.dense, axis=-1).mean())

    return {
        "upsampled": distance(probe.upsampled),
        "learned": distance(probe.retrieved),
        "random": distance(probe.retrieved_with_random_prompt),
    }


def _views(probe: RetrievalProbe, seed: int) -> dict[str, Any] | None:
    """Return the t-SNE points of the paper's Figures 5 and 10, all from the same few clips."""
    try:
        tsne = import_extra("sklearn.manifold", "tsne", "t-SNE").TSNE
    except MissingExtraError:
        return None
    count, frames = probe.dense.shape[:2]
    clips = np.random.default_rng(seed).permutation(count)[: max(1, POINTS_PER_KIND // frames)]
    shared = {
        "dense": probe.dense[clips],
        "sparse": probe.sparse[clips],
        "learned": probe.retrieved[clips],
    }
    at_random, before, after = (
        probe.retrieved_with_random_prompt,
        probe.prompt_before,
        probe.prompt_after,
    )
    views = {"retrieval": shared if at_random is None else shared | {"random": at_random[clips]}}
    if before is not None and after is not None:
        views["prompt"] = shared | {"before": before, "after": after}
    return {name: _flattened(tsne, kinds, seed) for name, kinds in views.items()}


def _flattened(tsne: Any, kinds: Mapping[str, Floats], seed: int) -> dict[str, Any]:
    """Embed the vectors of all kinds in one t-SNE plane, and return the points by kind."""
    parts = [part.reshape(-1, part.shape[-1])[:POINTS_PER_KIND] for part in kinds.values()]
    vectors = np.concatenate(parts)
    perplexity = min(30, (len(vectors) - 1) / 3)
    # PCA initialisation would fail on identical vectors.
    mapping = tsne(perplexity=perplexity, max_iter=500, init="random", random_state=seed)
    points = mapping.fit_transform(vectors).astype(float).round(2)
    ends = np.cumsum([len(part) for part in parts])[:-1]
    return {kind: own.tolist() for kind, own in zip(kinds, np.split(points, ends), strict=True)}
