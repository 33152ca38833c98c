"""The steps of a pipeline's block, as they were given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InvalidInput
from ...submitfile import limits
from .. import mapping
from ..attempt_input import InputFiles, find_input_files
from ..options import Options
from ..payload import PackedFunction
from ..tracker import checked
from .records import Argument, DescribedJob, Errors, Kind

MAX_INPUTS = 1_000_000


@dataclass(frozen=True)
class Definition:
    """`values` are its inputs, with None for each earlier step. A submit has no `function`.

    `identities` take the place of `values` in telling whether an input is the same as before.
    """

    name: str
    kind: Kind
    options: Options
    values: list[Any]
    arguments: list[Argument | None]
    errors: Errors
    named: InputFiles
    function: PackedFunction | None = None
    description: str = ""
    jobs: list[DescribedJob] = field(default_factory=list)
    identities: list[str] | None = None

    @property
    def as_whole(self) -> Argument:
        return Argument(self.name, "all" if self.kind in ("map", "submit") else "one")


def of_map(
    name: str, function: Callable[..., Any], given: Sequence[Any], options: Options, errors: Errors
) -> Definition:
    """Like the built-in `map`. A step with one result gives that to every input."""
    arguments, columns = list[Argument | None](), list[list[Any] | None]()
    for each in given:
        if not isinstance(each, Definition):
            arguments.append(None)
            columns.append(mapping.listed(each))
        elif each.as_whole.how == "one":
            arguments.append(each.as_whole)
            columns.append(None)
        else:
            arguments.append(Argument(each.name, "each"))
            columns.append([None] * len(each.values))
    counts = [len(each) for each in columns if each is not None]
    if not counts:
        raise InvalidInput(
            f"The step {name} has no list of inputs. A DAG must know their number before it "
            "starts, so they cannot be the one result of a call.",
            "Give a list too, as in steps.map(f, range(10), earlier), or use steps.call.",
        )
    if len(set(counts)) > 1:
        raise InvalidInput(
            f"The step {name} is given {' and '.join(map(str, counts))} inputs side by side.",
            "Give lists and steps of one length. To give all results of a step to every input, "
            "pass steps.call(list, that_step).",
        )
    limits.check(counts[0], MAX_INPUTS, "inputs of a step", "Let each call take a group of them.")
    rows = list(zip(*(each or [None] * counts[0] for each in columns), strict=True))
    return of_function(name, "map", PackedFunction.of(function), rows, arguments, options, errors)


def of_call(
    name: str, function: Callable[..., Any], given: Sequence[Any], options: Options, errors: Errors
) -> Definition:
    arguments = [each.as_whole if isinstance(each, Definition) else None for each in given]
    row = tuple(None if isinstance(each, Definition) else each for each in given)
    return of_function(name, "call", PackedFunction.of(function), [row], arguments, options, errors)


def of_function(
    name: str,
    kind: Kind,
    function: PackedFunction,
    rows: list[tuple[Any, ...]],
    arguments: list[Argument | None],
    options: Options,
    errors: Errors,
) -> Definition:
    if "transfer_input_files" in checked(options).submit:
        raise InvalidInput(
            f"The step {name} cannot take `transfer_input_files`, because it would then not work "
            "in the folder that has the files of the other steps.",
            "Name those files in `files` instead.",
        )
    values = [row[0] for row in rows] if len(arguments) == 1 else rows
    named = find_input_files(options, "map", values)
    return Definition(name, kind, options, values, arguments, errors, named, function)


def relative(path: str | Path, folder: str) -> str:
    """It stays absolute if it is outside the folder."""
    return str(Path(path).relative_to(folder) if Path(path).is_relative_to(folder) else path)
