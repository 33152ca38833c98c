"""The paths in a function's input. It is sent with jobs, so it must run on Python 3.9."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

MAX_DEPTH = 4
_MAX_NAMES = 10
_LONG = 1000  # A longer list is only searched if it does not start with a number.


def with_paths(value: Any, change: Callable[[str], str], depth: int = MAX_DEPTH) -> Any:
    """The value with `change` applied to each text and path. It copies only what changes."""
    if isinstance(value, (str, PurePath)):
        return value if (text := change(str(value))) == str(value) else type(value)(text)
    old = members_of(value) if depth else []
    new = [with_paths(each, change, depth - 1) for each in old]
    if all(each is old[at] for at, each in enumerate(new)):
        return value
    if type(value) is functools.partial:
        count = len(value.args)
        return functools.partial(value.func, *new[:count], **dict(zip(value.keywords, new[count:])))
    if type(value) is dict:
        return dict(zip(value, new))
    return getattr(value, "_make", type(value))(new)


def members_of(value: Any) -> list[Any]:
    """What a list, a dict or a call's arguments hold. Other objects are not searched."""
    kind = type(value)
    if kind is dict:
        return list(value.values())
    if kind is functools.partial:
        return [*value.args, *value.keywords.values()]
    if kind in (list, tuple) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return [] if len(value) > _LONG and isinstance(value[0], (int, float)) else list(value)
    return []


def names_in(message: str) -> list[str]:
    """The paths that a FileNotFoundError may mean. Many libraries put them only in its text."""
    quoted = re.findall(r"""['"`]([^'"`]+)['"`]""", message[:1000])
    words = re.findall(r"""[^\s'"`:,()]*[\w/]\.\w+""", message[:1000])
    return [*quoted, *words, message.removesuffix(" not found.")[:500]][:_MAX_NAMES]
