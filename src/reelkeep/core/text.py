"""Small pieces of wording."""


def counted(count: int, noun: str) -> str:
    """`1 clip`, `2 clips`, `3 classes`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count} {noun}{ending}"


def byte_size(count: float) -> str:
    for unit, size in ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def words(name: str) -> str:
    """A class name as text: `ApplyEyeMakeup` and `apply_eye_makeup` give `apply eye makeup`."""
    spaced = []
    for before, letter, after in zip(" " + name, name, name[1:] + " ", strict=False):
        new_word = letter.isupper() and (before.islower() or (before.isalnum() and after.islower()))
        new_number = letter.isdigit() and before.islower()
        spaced.append(" " * (new_word or new_number) + (" " if letter in "_-" else letter))
    return " ".join("".join(spaced).lower().split())
