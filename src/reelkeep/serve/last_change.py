"""Naming the change that an undo would take back."""

from reelkeep.core.text import counted, listed
from reelkeep.storage.snapshot import Record


def describe_change(before: Record, after: Record) -> str:
    """Return a phrase such as `teaching the new class “waving” (5 clips)`."""
    clips_before = {entry.name: len(entry.clips) for entry in before.classes}
    gone = [name for name in before.names if name not in after.names]
    parts = []
    for entry in after.classes:
        name = entry.name
        if name not in clips_before and entry.former and entry.former[-1] in gone:
            gone.remove(name := entry.former[-1])
            parts.append(f"renaming “{name}” to “{entry.name}”")
        added = len(entry.clips) - clips_before.get(name, 0)
        clips = counted(abs(added), "clip")
        if name not in clips_before:
            parts.append(f"teaching the new class “{name}” ({clips})")
        elif added > 0:
            parts.append(f"adding {clips} to “{entry.name}”")
        elif added < 0:
            parts.append(f"taking {clips} from “{entry.name}”")
    parts += [f"removing the class “{name}”" for name in gone]
    return listed(parts) or "a change that kept every class's name and number of clips"
