"""Submit keys that are given as a dict or as KEY=VALUE words, turned into statements."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidInput, InvalidSubmit
from . import quoting
from .statements import Statement

_KEY = re.compile(r"\+?[A-Za-z_][\w.]*", re.ASCII)


def assignments(keys: Mapping[str, Any]) -> list[Statement]:
    """A statement for each key. A string is submit language, and any other value stays literal."""
    for key in keys:
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise InvalidSubmit(
                f"{key!r} is not a submit key.", "Keys look like request_memory or +ProjectName."
            )
    return [Statement.assign(k, _value(k, v)) for k, v in keys.items() if v is not None]


def in_submit_language(keys: Mapping[str, Any]) -> dict[str, str]:
    """The keys and values as their `assignments` have them."""
    return {each.key: each.value for each in assignments(keys)}


def _value(key: str, value: object) -> str:
    what = f"The value of `{key}`"
    custom = key.lower().startswith(("+", "my."))
    if isinstance(value, str):
        text = quoting.check_text(value, what).strip()
        return text + quoting.NOTHING if text.endswith("\\") else text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping) and key.lower() in ("environment", "env"):
        return quoting.environment(value)
    if isinstance(value, list | tuple):
        parts = [quoting.as_text(each, f"Entry {n} of `{key}`") for n, each in enumerate(value)]
        if key.lower() in ("arguments", "args"):
            return quoting.word_list(parts)
        if custom:
            listed = (
                text if isinstance(each, int | float) else quoting.classad_string(text, what)
                for each, text in zip(value, parts, strict=True)
            )
            return quoting.literal("{" + ", ".join(listed) + "}")
        names = [quoting.file_name(each, f"An entry of `{key}`") for each in parts]
        return quoting.literal(", ".join(names) or '""')
    text = quoting.as_text(value, what)
    is_text = custom and isinstance(value, os.PathLike | bytes)
    return quoting.literal(quoting.classad_string(text, what) if is_text else text)


def parse_key_values(words: Sequence[str]) -> dict[str, str]:
    """The keys and values of words such as request_memory=4GB."""
    for word in words:
        if "=" not in word:
            raise InvalidInput(f"{word!r} is not KEY=VALUE.", "Write it like request_memory=4GB.")
    return {key.strip(): value for key, _, value in (word.partition("=") for word in words)}
