"""Which inputs of a block have to run, and which keep the result that they have."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...transfer import selection
from .. import input_keys
from ..kept import Kept
from ..result_index import SUCCEEDED
from . import file_stamps
from .definitions import Definition
from .records import StepRecord
from .stored_step import StoredStep, dependent


@dataclass(frozen=True)
class Plan:
    """`same` has the new index of each unchanged input. `moves` are those that keep a result."""

    definition: Definition
    old: StoredStep | None
    step: StepRecord
    same: dict[int, int]
    moves: dict[int, int]
    to_run: list[int]

    @property
    def is_unchanged(self) -> bool:
        counts = {len(self.same), len(self.step.keys), self.old.record.total if self.old else -1}
        return len(counts) == 1 and all(old == new for old, new in self.same.items())

    @functools.cached_property
    def kept(self) -> Kept:
        old = self.old
        return Kept.of(old.store.folder, old.index.places(), {}, self.moves) if old else Kept()


def plan(definitions: Sequence[Definition], stored: Mapping[str, StoredStep]) -> list[Plan]:
    plans: dict[str, Plan] = {}
    written = {path for each in stored.values() for path in each.written}
    for definition in definitions:
        plans[definition.name] = _plan(definition, stored.get(definition.name), plans, written)
    return list(plans.values())


def _plan(
    definition: Definition,
    old: StoredStep | None,
    earlier: Mapping[str, Plan],
    written: Collection[str],
) -> Plan:
    keys, before = _keys(definition, earlier), old.step.stamps if old else {}
    stamps = file_stamps.of(_named_files(definition), before)
    same, function = {}, definition.function
    # A retry may have sent other code than the keys tell of.
    if old and (not function or function.is_stored_as(old.record.function, old.record.modules)):
        changed = file_stamps.changed(before, stamps, written)
        same = input_keys.match(old.step.keys, _unless_files_changed(definition, keys, changed))
    to_run = {name: each.to_run for name, each in earlier.items()}
    outdated, moves = dependent(definition.arguments, len(keys), to_run), {}
    tokens = [os.urandom(8).hex() for _ in keys]
    for at, index in same.items():
        assert old
        has_result = old.index.states[at] == SUCCEEDED
        if not (has_result and index in outdated):
            tokens[index] = old.step.tokens[at]
            moves.update({at: index} if has_result else {})
    step = StepRecord(
        definition.kind, definition.arguments, definition.errors, keys, tokens, before | stamps
    )
    step = replace(step, description=definition.description, jobs=definition.jobs)
    rest = sorted(set(range(len(keys))) - set(moves.values()))
    return Plan(definition, old, step, same, moves, rest)


def _keys(definition: Definition, earlier: Mapping[str, Plan]) -> list[str]:
    options, function = definition.options, definition.function
    modules = sorted(function.deps.files.items()) if function else []
    columns = [definition.identities or input_keys.keys_of(definition.values)]
    taken: list[object] = []
    for argument in definition.arguments:
        tokens = earlier[argument.step].step.tokens if argument else []
        if argument and argument.how == "each":
            columns.append(tokens)
        taken.append(argument and (argument.how, argument.how == "each" or tokens))
    python = options.python if options.python_given else None
    # These decide what a function does. A description's added keys can mean anything.
    added = {
        k: v for k, v in options.submit.items() if k in ("environment", "arguments", "executable")
    }
    where = (options.folder, options.image, python, added)
    common = input_keys.digest(function and function.digest, modules, taken, where)
    return [input_keys.digest(common, *row) for row in zip(*columns, strict=True)]


def _named_files(definition: Definition) -> dict[str, list[str]]:
    patterns = selection.Patterns(definition.options.files, Path(definition.options.folder))
    named = {path: [path] for paths in definition.named.paths.values() for path in paths}
    for pattern in patterns.wanted:
        unwanted = [f"!{each}" for each in patterns.unwanted]
        named[f"files={pattern}"] = selection.Patterns(
            [pattern, *unwanted], patterns.folder
        ).files()
    return named


def _unless_files_changed(
    definition: Definition, keys: list[str], changed: set[str]
) -> list[str | None]:
    if any(name.startswith("files=") for name in changed):
        return []
    paths = definition.named.paths
    return [
        key if changed.isdisjoint(paths.get(str(i), ())) else None for i, key in enumerate(keys)
    ]
