"""Restore a method from a snapshot, and take a snapshot of a method."""

from dataclasses import asdict, replace
from typing import Any

from reelkeep.core.arrays import stored_bytes
from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.encoders.backbone import Backbone
from reelkeep.encoders.encoder import choose_device
from reelkeep.encoders.resolve import text_spec
from reelkeep.model.configure import method_settings
from reelkeep.model.model import OWN_PARTS, Record, Snapshot
from reelkeep.model.registry import DEFAULT_METHOD, method_class
from reelkeep.research.methods.additive import AdditiveMethod
from reelkeep.research.methods.base import Method


def restore(snapshot: Snapshot, device: str) -> Method[Any]:
    record, source = snapshot.record, snapshot.record.source
    settings = method_settings(record)
    assert source.shape is not None
    method = method_class(record.method)(settings, source.shape, choose_device(device))
    if settings.needs().text or settings.needs().frames:
        method.backbone = Backbone(
            lambda: text_spec(source, record.method), method.device, source.settings.clips_at_once
        )
    if record.tasks:
        method.load_state(
            {name: part for name, part in snapshot.state.items() if name not in OWN_PARTS}
        )
    return method


def is_additive(record: Record) -> bool:
    return issubclass(method_class(record.method), AdditiveMethod)


def require_additive(record: Record, action: str) -> None:
    if not is_additive(record):
        raise SettingsError(
            f"{record.method} cannot {action}: only {DEFAULT_METHOD} keeps sums, from which a "
            "clip's share can be told.",
            Remedy(
                "Learn a new model from the right clips, with {} {} if you will need this again.",
                Option("method"),
                DEFAULT_METHOD,
            ),
        )


def restore_additive(snapshot: Snapshot) -> AdditiveMethod[Any]:
    method = restore(snapshot, "cpu")
    assert isinstance(method, AdditiveMethod)
    return method


def snapshot_of(method: Method[Any], record: Record, before: Snapshot) -> Snapshot:
    """Store the method's state and memory, and take the parts that are not its from `before`."""
    memory = method.memory()
    memory = replace(
        memory,
        episodic=memory.episodic + before.kept.nbytes,
        semantic=memory.semantic + stored_bytes(before.adapter or {}),
    )
    state = method.state() | {name: before.state[name] for name in before.state.keys() & OWN_PARTS}
    return Snapshot(record.changed(memory=asdict(memory)), state, before.kept)
