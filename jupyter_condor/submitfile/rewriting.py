"""Adding statements just before each queue statement, where they override all others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .description import Description
from .keys import assignments, in_submit_language
from .statements import Statement, with_includes
from .vocabulary import LATE_MATERIALIZATION_KEYS

Keys = Mapping[str, str]
_ALIASES = {"initial_dir": "initialdir", "iwd": "initialdir"}


def keys_at_queues(description: Description, cwd: Path, defaults: Mapping[str, Any]) -> list[Keys]:
    """For each queue statement, the unexpanded values in force there, with that of `queue`."""
    keys = in_submit_language(defaults)
    found: list[Keys] = []
    for statement in description.statements:
        for each in with_includes([statement], cwd):
            keys[_ALIASES.get(each.key, each.key)] = each.value
        if statement.key == "queue":
            found.append({key: value for key, value in keys.items() if key and value})
    return found


def before_queues(
    description: Description, in_force: list[Keys], make: Callable[[Keys], Mapping[str, Any]]
) -> Description:
    """Insert the keys that `make` returns for the values in force at each queue statement."""
    statements: list[Statement] = []
    remaining = iter(in_force)
    for statement in description.statements:
        statements += assignments(make(next(remaining))) if statement.key == "queue" else []
        statements.append(statement)
    return replace(description, statements=statements, file=None)


def is_plain_universe(keys: Keys) -> bool:
    """Whether the job is an ordinary program in a slot."""
    return keys.get("universe", "vanilla").lower() in ("vanilla", "container", "docker")


def materializes_late(keys: Keys) -> bool:
    return bool(LATE_MATERIALIZATION_KEYS & set(keys))
