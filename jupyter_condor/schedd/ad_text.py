"""The parser for ads as HTCondor prints them: one attribute on each line."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from ..model import Ad

STRING = re.compile(r'"((?:\\"(?!$)|[^"])*)"')
_ATTRIBUTE = re.compile(r"^(\w+) ?= ?(.*)$", re.MULTILINE)
_CONSTANTS = {"true": True, "false": False, "undefined": None}


def parse(text: str) -> Iterator[Ad]:
    """An empty line ends an ad. Undefined is None, and an expression is its text."""
    for block in re.split(r"\n\s*\n", text.strip()):
        if ad := {name: value_of(value) for name, value in _ATTRIBUTE.findall(block)}:
            yield ad


def value_of(text: str) -> Any:
    if text[:1] == '"' and text.find('"', 1) == len(text) - 1:  # Most strings hold no quote.
        return text[1:-1]
    if string := STRING.fullmatch(text):
        return string[1].replace('\\"', '"')
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"-?[0-9.]+(e[-+]?[0-9]+)?", text, re.IGNORECASE):
            number = int(text) if text.lstrip("-").isdigit() else float(text)
            return number if abs(number) < math.inf and len(text) < 100 else text
    return _CONSTANTS.get(text.lower(), text)
