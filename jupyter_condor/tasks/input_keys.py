"""A digest for each input, by which a run with other inputs finds the results that it has."""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Sequence

from . import payload
from .fingerprint import fingerprint

_PLAIN = (int, float, complex, bool, type(None))
_MAX_MEMBERS = 64
_MAX_SHORT_TEXT = 1000


def digest(*parts: object) -> str:
    """For plain values, whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def keys_of(values: Sequence[object]) -> list[str]:
    """An object that many inputs hold is read only once."""
    known: dict[int, str] = {}

    def of_member(member: object) -> str:
        if type(member) in _PLAIN or (type(member) is str and len(member) < _MAX_SHORT_TEXT):
            return hex(member) if type(member) is int else repr(member)
        if id(member) not in known:
            known[id(member)] = fingerprint(member)
        return known[id(member)]

    def of_input(value: object) -> str:
        if type(value) is functools.partial:
            members = [value.func, *value.args, *value.keywords, *value.keywords.values()]
        elif type(value) is dict and len(value) <= _MAX_MEMBERS:
            members = [*value, *value.values()]
        elif (type(value) is tuple or type(value) is list) and len(value) <= _MAX_MEMBERS:
            members = list(value)
        else:
            return digest(of_member(value))
        return digest(type(value).__name__, *map(of_member, members))

    try:
        return list(map(of_input, values))
    except Exception as error:  # Pickling runs the objects' own code.
        raise payload.input_pickling_error(values, error) from error


def match(old: Sequence[str | None], new: Sequence[str | None]) -> dict[int, int]:
    """By old index, the new one with that key. Equal keys are paired in their order."""
    waiting: dict[str | None, collections.deque[int]] = collections.defaultdict(collections.deque)
    for index, key in enumerate(new):
        waiting[key].append(index)
    return {at: waiting[key].popleft() for at, key in enumerate(old) if key and waiting[key]}
