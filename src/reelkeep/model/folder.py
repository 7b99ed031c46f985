"""The model folder: one writer at a time, any number of readers, and never half a model."""

import logging
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from reelkeep.core.errors import Command, ModelBusyError, ModelError, Remedy
from reelkeep.core.files import atomic_write, sync_folder
from reelkeep.encoders.cache import FeatureCache, cache_folder
from reelkeep.model.card import CARD, model_card
from reelkeep.model.files import (
    SUFFIXES,
    delete_unnamed,
    own_files,
    read_snapshot,
    same_knowledge,
    write_snapshot,
)
from reelkeep.model.hub import hub_name
from reelkeep.model.manifest import MANIFEST, Manifest, damaged, read_manifest
from reelkeep.model.model import Model
from reelkeep.model.record import Record

log = logging.getLogger(__name__)

ERASING = ".erasing"  # The note of an unfinished erasure.
LOCK = ".lock"
# Present until a model's first snapshot is complete. It tells the leftovers of a killed first run,
# which can go, from a model that has lost its model.json, which must stay.
UNFINISHED = ".unfinished"
# Marks a folder whose model was deleted. A new one may start there, beside the user's other files.
EMPTIED = ".emptied"
# A folder that holds only what version control or a file system put there counts as empty.
IGNORED = {
    *(LOCK, UNFINISHED, ERASING, ".git", ".gitattributes", ".gitignore", ".gitkeep", ".keep"),
    *(".DS_Store", "._.DS_Store", ".Spotlight-V100", ".Trashes", ".fseventsd", "lost+found"),
    *("Thumbs.db", "desktop.ini", "$RECYCLE.BIN", "System Volume Information", "@eaDir"),
}


@dataclass(frozen=True)
class Erasure:
    """The short hashes of clips that are to go, and the cache's tags of further ones.

    The model and the cache cannot change in one step. So the model's folder first gets a note of
    this, which stays until both are clean. Whoever next writes to the model acts on that note.
    """

    clips: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.clips or self.tags)

    def __or__(self, other: Self) -> Self:
        return type(self)(clips=self.clips | other.clips, tags=self.tags | other.tags)

    @classmethod
    def pending_in(cls, model: Path) -> Self:
        note = model / ERASING
        return TypeAdapter(cls).validate_json(note.read_bytes()) if note.exists() else cls()

    def note_in(self, model: Path) -> None:
        with atomic_write(model / ERASING) as file:
            file.write(TypeAdapter(Erasure).dump_json(self | self.pending_in(model)))

    def clean_cache(self, remaining: Record | None) -> None:
        """The entries of the clips that the model still has stay, since it may need them."""
        spared = {clip.short_hash for _, clip in remaining.examples} if remaining else set()
        FeatureCache(cache_folder()).erase(self.clips, self.tags, spared)


class ModelFolder:
    def __init__(self, path: Path) -> None:
        if name := hub_name(path):
            raise ModelError(
                "a model on the hub cannot be changed in place.",
                Remedy(
                    "Copy it to a folder with {}, and upload a folder with {}.",
                    Command("pull"),
                    Command("push"),
                ),
                input=name,
            )
        self.path = path
        self.resumed = Erasure()  # What a killed writer left unerased, and this one has erased.

    def holds_model(self) -> bool:
        return (self.path / MANIFEST).exists()

    def load(self) -> tuple[Model, str]:
        """Return the current snapshot and its digest, without taking a lock."""
        try:
            while True:
                manifest = read_manifest(self.path)
                try:
                    return read_snapshot(self.path, manifest.current), manifest.current
                except ModelError:
                    if read_manifest(self.path) == manifest:  # Otherwise a writer saved: retry.
                        raise
        except OSError as error:
            raise ModelError(f"cannot be read: {error.strerror}.", input=self.path) from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the writer's lock, which the system frees if the process dies. Calls may nest."""
        try:
            if not (existed := self.path.exists()):
                with suppress(FileNotFoundError):
                    self.path.stat()  # Raises the real cause, such as a loop of links.
                self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path.resolve() / LOCK, timeout=0, is_singleton=True)
            if not (self.path / LOCK).exists():  # Leave no lock file in a folder that is not ours.
                self._require_ours()
            lock.acquire()
        except Timeout:
            raise ModelBusyError(
                "the model is busy: another process is changing it.",
                "Try again when that has finished.",
                input=self.path,
            ) from None
        except OSError as error:
            kept = "The model is unchanged." if os.access(self.path / MANIFEST, os.F_OK) else ""
            raise ModelError(
                f"cannot be written: {error.strerror}.", kept, input=self.path
            ) from None
        try:
            self._require_ours()
            try:
                self.resumed |= self._finish_erasure()
            except ModelError as error:
                log.warning("%s", error)
            yield
        finally:
            if not existed and not self.holds_model():
                self._remove_if_unused()
            lock.release()

    def save(
        self,
        model: Model,
        replaceable: Container[str] | None,
        erased: Container[str] = (),
        erasure: Erasure | None = None,
    ) -> str:
        """Make `model` the current one, and return its digest.

        An existing model is replaced only if its digest is in `replaceable`, or that is None;
        saving the same snapshot again does nothing. The replaced one is kept for undo, unless its
        digest is in `erased`. The `erasure` is then carried out in the cache.
        """
        with self.writing():
            old = read_manifest(self.path) if self.holds_model() else None
            try:
                digest = self._commit(model, old, replaceable, erased, erasure)
            except OSError as error:
                kept = "The model is as it was." if old else ""
                raise ModelError(
                    f"cannot be saved: {error.strerror}.",
                    kept,
                    "Make room or fix the cause, and try again.",
                    input=self.path,
                ) from None
            finally:
                self._tidy()
            if erasure:
                self._finish_erasure()
            return digest

    def undo(self) -> None:
        """Make the previous snapshot current, and delete the one that it replaces."""
        read_manifest(self.path)
        with self.writing():
            if (previous := read_manifest(self.path).previous) is None:
                raise ModelError(
                    "there is nothing to undo.",
                    "One step is kept, but not before the first task or a removal.",
                    input=self.path,
                )
            model = read_snapshot(self.path, previous)  # A damaged one must not become current.
            try:
                self._name(Manifest(current=previous, previous=None), model)
            except OSError as error:
                raise ModelError(
                    f"the last change cannot be undone: {error.strerror}.",
                    "The model is unchanged. Make room or fix the cause, and try again.",
                    input=self.path,
                ) from None
            self._tidy()

    def delete_model(self) -> None:
        """Delete the model, its undo copy and its clips' cache entries. Other files stay."""
        read_manifest(self.path)
        with self.writing():
            clips = {clip.short_hash for _, clip in self.load()[0].record.examples}
            try:
                Erasure(clips=clips).note_in(self.path)
                (self.path / EMPTIED).touch()
                sync_folder(self.path)
                (self.path / MANIFEST).unlink()
            except OSError as error:
                raise ModelError(
                    f"the model cannot be deleted: {error.strerror}.",
                    "It is unchanged.",
                    input=self.path,
                ) from None
            self._finish_erasure()

    def _commit(
        self,
        model: Model,
        old: Manifest | None,
        replaceable: Container[str] | None,
        erased: Container[str],
        erasure: Erasure | None,
    ) -> str:
        if not old:
            (self.path / UNFINISHED).touch()
        digest, previous = write_snapshot(self.path, model), None
        if old:
            if old.current == digest and not erasure:
                return digest
            if old.current != digest and replaceable is not None and old.current not in replaceable:
                raise ModelBusyError(
                    "it holds another model, or was changed since it was loaded, and saving would "
                    "lose that.",
                    "Go on from it with Learner.open, choose another folder, or pass "
                    "overwrite=True.",
                    input=self.path,
                )
            # A change of settings alone must not use up the one undo step.
            previous = (
                old.previous if same_knowledge(self.path, old.current, digest) else old.current
            )
            previous = None if old.current in erased else previous
        if erasure:
            erasure.note_in(self.path)
        sync_folder(self.path)
        self._name(Manifest(current=digest, previous=previous), model)
        return digest

    def _name(self, manifest: Manifest, current: Model) -> None:
        with atomic_write(self.path / MANIFEST) as file:
            file.write(manifest.model_dump_json(indent=1).encode() + b"\n")
        with suppress(OSError):  # The model is saved, whatever happens to its card.
            self._write_card(current)

    def _write_card(self, current: Model | None) -> None:
        (self.path / CARD).unlink(missing_ok=True)
        if current:
            with atomic_write(self.path / CARD, sync=False) as file:
                file.write(model_card(current).encode())

    def _finish_erasure(self) -> Erasure:
        """Act on the folder's note of an erasure, if it has one, and return that erasure.

        If the writer was killed before it replaced the model, the model's own clips are spared.
        """
        if erasure := Erasure.pending_in(self.path):
            try:
                current = self.load()[0] if self.holds_model() else None
                self._delete_old_files()
                self._write_card(current)
                erasure.clean_cache(current.record if current else None)
                (self.path / ERASING).unlink()
            except OSError as error:
                raise ModelError(
                    "the model has changed, but not all that it forgot is erased: "
                    f"{error.filename}: {error.strerror}.",
                    "Fix that, and try again.",
                    input=self.path,
                ) from None
        return erasure

    def _tidy(self) -> None:
        try:
            self._delete_old_files()
        except (OSError, ModelError) as error:
            log.warning("Old files were left in %s: %s", self.path, error)

    def _delete_old_files(self) -> None:
        manifest = read_manifest(self.path) if self.holds_model() else None
        named = [manifest.current, manifest.previous] if manifest else []
        delete_unnamed(self.path, [digest for digest in named if digest])
        (self.path / UNFINISHED).unlink(missing_ok=True)
        if manifest:
            (self.path / EMPTIED).unlink(missing_ok=True)

    def _require_ours(self) -> None:
        if self.holds_model():
            read_manifest(self.path)
            return
        if not self.path.is_dir():
            raise ModelError(
                "this is a file.", "A model is a folder; choose a new name.", input=self.path
            )
        if (self.path / EMPTIED).exists():
            return
        ours = own_files(self.path)
        entries = [
            *self.path.iterdir(),
            *(f for kind in SUFFIXES for f in self.path.glob(f"{kind}/*")),
        ]
        for entry in entries:
            if not (
                entry.name in IGNORED
                or (entry.name == CARD and ours)
                or entry in ours
                or (entry.name in SUFFIXES and entry.is_dir())
            ):
                raise ModelError(
                    "not a model, and not empty, so it is left alone.",
                    "Choose a new or empty folder.",
                    input=self.path,
                )
        if ours and not (self.path / UNFINISHED).exists():
            raise damaged(self.path, f"{MANIFEST} is missing")

    def _remove_if_unused(self) -> None:
        with suppress(OSError):
            for kind in SUFFIXES:
                with suppress(FileNotFoundError):
                    (self.path / kind).rmdir()
            (self.path / LOCK).unlink(missing_ok=True)
            self.path.rmdir()
