"""Sizes, times and versions, as people write them."""

from __future__ import annotations

import math
import re

from .errors import InvalidInput

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*(?:([KMGT])(?:I?B)?)?", re.IGNORECASE)
_POWERS = "KMGT"
_DURATION = re.compile(
    r"([0-9]{1,7}(?:\.[0-9]+)?)\s*([smhd]|(?:sec|second|min|minute|hr|hour|day)s?)?",
    re.IGNORECASE | re.ASCII,
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: object, unit: str) -> int:
    """A size in `unit` ("K" or "M"), rounded up. As in HTCondor, a bare number is in that unit."""
    found = _SIZE.fullmatch(str(text).strip())
    if not found or not float(found[1]):
        raise InvalidInput(f"{text!r} is not a size.", "Write it like 512MB or 4GB.")
    steps = _POWERS.index((found[2] or unit).upper()) - _POWERS.index(unit)
    return math.ceil(float(found[1]) * 1024.0**steps)


def parse_duration(text: object) -> int:
    """A time in seconds. As in HTCondor, a bare number is in that unit."""
    found = _DURATION.fullmatch(str(text).strip())
    seconds = math.ceil(float(found[1]) * _SECONDS[(found[2] or "s")[0].lower()]) if found else 0
    if not 0 < seconds < 2**30:
        raise InvalidInput(f"{text!r} is not a length of time.", "Write it like 30min, 8h or 2d.")
    return seconds


def format_size(megabytes: float) -> str:
    for unit, factor in (("TB", 1024**2), ("GB", 1024)):
        if megabytes >= factor:
            return f"{round(megabytes / factor, 1):g} {unit}"
    return f"{math.ceil(megabytes)} MB"


def format_duration(seconds: float) -> str:
    for unit, factor in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * factor:
            return f"{seconds / factor:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def exact_duration(seconds: int) -> str:
    """Without rounding, in a form that `parse_duration` reads."""
    for unit, factor in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= factor * (2 if unit == "d" else 1) and not seconds % factor:
            return f"{seconds // factor} {unit}"
    return f"{seconds} s"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def release_of(version: object) -> tuple[int, ...]:
    """(23, 9, 6) from that text, or from a daemon's whole CondorVersion."""
    words = [word.split(".") for word in str(version).split() if word.count(".") == 2]
    return next((tuple(map(int, w)) for w in words if all(map(str.isdecimal, w))), ())
