"""Requests for memory and disk. A site can refuse one that has no unit."""

from __future__ import annotations

import re
from dataclasses import replace

from .description import Description

_UNITS = {"request_memory": "MB", "request_disk": "KB", "gpus_minimum_memory": "MB"}
_UNITS |= {key.replace("_", ""): unit for key, unit in _UNITS.items()}


def unit_for(key: str, value: object) -> str:
    """The unit that HTCondor assumes for this value, or nothing if it needs none."""
    return _UNITS.get(key.lower(), "") if re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value)) else ""


def with_units(description: Description) -> Description:
    statements = [
        each.with_value(each.value + unit) if (unit := unit_for(each.key, each.value)) else each
        for each in description.statements
    ]
    return replace(description, statements=statements)
