"""What a model holds of the clips that it learned from, in words."""

from reelkeep.core.text import counted
from reelkeep.storage.snapshot import Snapshot


def holdings(snapshot: Snapshot) -> list[str]:
    """List phrases that follow "The model holds". None of them has a user's text in it."""
    record = snapshot.record
    arrays = (array for part in snapshot.state.values() for array in part.values())
    pictures = any(array.dtype == "uint8" and array.shape[4:] == (3,) for array in arrays)
    held = ["pictures from the training videos" if pictures else "no pictures"]
    if snapshot.kept:
        held.append(f"the features and the file names of {counted(len(snapshot.kept), 'clip')}")
    elif record.memory.get("episodic"):
        held.append("features of single training clips")
    held.append("statistics or weights derived from the clips, which can say much about them")
    if single := sum(len(entry.clips) == 1 for entry in record.classes):
        held.append(f"{counted(single, 'class')} of one clip, whose mean is that clip's summary")
    held.append("the class names, and each clip's hash and length")
    if record.feature_files:
        held.append("the paths of the feature files that it learned from")
    if recordings := {clip.place.recording for _, clip in record.lessons if clip.place}:
        held.append(f"when each class occurs in {counted(len(recordings), 'recording')}")
    if groups := {clip.group for _, clip in record.lessons if clip.group}:
        held.append(f"the names of {counted(len(groups), 'group')}, and which clips are theirs")
    return held
