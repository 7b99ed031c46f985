"""Parsing the times in a list file, in the many ways that people write them."""

import re
import unicodedata
from collections.abc import Iterable

CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)", re.ASCII)
SECONDS = re.compile(r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?", re.ASCII)
GROUPED = re.compile(r"([1-9]\d{0,2}([,. '])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)?", re.ASCII)
EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
UNIT = re.compile(r"(?<=\d) ?(s|secs?|seconds?)$")
LONGEST_TEXT = 40


def is_time(text: str) -> bool:
    return _value(_plain(text)) is not None


def doubtful_marks(times: Iterable[str], semicolons: bool) -> str:
    """Return which of `,` and `.` could be either a thousands or a decimal separator.

    The answer is inferred from all the times of one list.
    """
    plain = set(map(_plain, set(times)))
    sure = [time for time in plain if not EITHER_WAY.fullmatch(time)]
    decimal = {mark[1] for time in sure if (mark := re.search(r"([.,])\d+$", time))}
    if decimal == {","}:
        return "."
    # Semicolons come from spreadsheets that write 950 and 1.200 for whole numbers.
    whole = semicolons and not decimal and any(re.fullmatch(r"[1-9]\d\d", t) for t in sure)
    return ",." if whole or "," in decimal else ","


def seconds(text: str, doubtful: str) -> float | None:
    """Parse a time as seconds, or return None for an empty cell."""
    if not text:
        return None
    plain = _plain(text)
    if (either := EITHER_WAY.fullmatch(plain)) and either[1] in doubtful:
        whole, part = plain.split(either[1])
        raise ValueError(
            f"{text!r} may have decimals or thousands; write {whole}.{part}0 or {whole}{part}"
        )
    if (value := _value(plain)) is None:
        raise ValueError(f"{text!r} is not a time; write seconds, mm:ss or hh:mm:ss, or nothing")
    return value


def _plain(text: str) -> str:
    return UNIT.sub("", unicodedata.normalize("NFKC", text)) if len(text) <= LONGEST_TEXT else ""


def _value(text: str) -> float | None:
    if SECONDS.fullmatch(text):
        return float(text.replace(",", "."))
    if clock := CLOCK.fullmatch(text):
        whole, _, part = clock[3].replace(",", ".").partition(".")
        # Adding floats would make 1:01.029 differ from 61.029, and so be another clip.
        return float(f"{3600 * int(clock[1] or 0) + 60 * int(clock[2]) + int(whole)}.{part}")
    if grouped := GROUPED.fullmatch(text):
        return float(grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", "."))
    return None
