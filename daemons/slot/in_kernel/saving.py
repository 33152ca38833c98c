"""Pickling a notebook's variables one by one, so that a bad one does not cost the others.

Variables that share an object form a group. A group has one pickler, which keeps that sharing.
"""

from __future__ import annotations

import io
import pickle
import sys
import traceback
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from . import surroundings
from .shipped import by_value, variable_stream

DEFINITIONS = (ModuleType, FunctionType, type)
_NEVER_SHARED = {int, float, complex, bool, type(None), tuple, BuiltinFunctionType, CodeType}
_SET_BY_IPYTHON = ("", "_", "__", "___", "_exit_code")
_LONG_TEXT = 1 << 16
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def variables_of(shell: Any) -> dict[str, object]:
    """The user's own names, without IPython's history and helpers."""
    hidden, missing = shell.user_ns_hidden, object()
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if type(name) is str
        and name not in _SET_BY_IPYTHON
        and not name[:2] == name[-2:] == "__"
        and hidden.get(name, missing) is not value
    }


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()[:300]


def save(stream: variable_stream.Stream, shell: Any, limit: int) -> None:
    """Send the list of parts, and then each part. Small ones go first, as time may run out."""
    variables = variables_of(shell)
    values: dict[str, object] = {"": surroundings.capture(variables)} | variables
    groups, left_behind = _groups(values)
    parts: list[dict[str, Any]] = []
    for group in groups:
        fits = True
        for place, (name, size) in enumerate(group.items()):
            if fits := fits and size <= limit:  # The later ones of a group need the earlier ones.
                limit -= size
                parts.append({"name": name, "size": size, "continues": place > 0})
            elif name:
                left_behind.append({"name": name, "reason": "", "too_large": True})
    has_data = not all(issubclass(type(value), ModuleType) for value in variables.values())
    stream.write_json({"parts": parts, "left_behind": left_behind, "has_data": has_data})
    for part in parts:
        if not part["continues"]:
            pickler = _Pickler(stream)
        pickler.dump(values[part["name"]])
        stream.end_record()


def _groups(values: dict[str, object]) -> tuple[list[dict[str, int]], list[dict[str, Any]]]:
    """The size of each variable, by group, and the variables that cannot be pickled."""
    sizes: dict[str, int] = {}
    group_of: dict[str, list[str]] = {}
    owners: dict[int, str] = {}
    left_behind = []
    for name, value in values.items():
        try:
            sizes[name], others = _survey(name, value, owners)
        except (Exception, SystemExit) as error:  # Pickling runs the object's own code.
            left_behind.append(_failure(name, error))
            continue
        group = group_of[name] = [name]
        for other in others & group_of.keys():
            if (joined := group_of[other]) is not group:
                joined += group
                group_of.update(dict.fromkeys(group, joined))
                group = joined
    groups = [
        _sizes_together(sorted(names, key=sizes.__getitem__), values, left_behind)
        if names[1:]
        else {names[0]: sizes[names[0]]}
        for names in {id(each): each for each in group_of.values()}.values()
    ]

    def order(group: dict[str, int]) -> tuple[bool, bool, int]:
        """The code of a class may use modules and functions while an instance is loaded."""
        is_code = all(issubclass(type(values[name]), DEFINITIONS) for name in group)
        return "" not in group, not is_code, sum(group.values())

    return sorted(groups, key=order), left_behind


def _survey(name: str, value: object, owners: dict[int, str]) -> tuple[int, set[str]]:
    """Its pickle's size, and who holds its objects too. These are added to `owners`, by id."""
    survey = _Survey()
    # A method in C is several times faster than ours would be, and it is called for each object.
    surveyor = type("Surveyor", (_Pickler,), {"persistent_id": survey.recent.append})
    surveyor(survey).dump(value)
    seen = survey.seen
    # Pickling makes temporary objects, and their ids would be used again.
    lasting, held = [], object()
    only_here = sys.getrefcount(held)
    for key in list(seen):
        held = seen.pop(key)
        if sys.getrefcount(held) > only_here:
            lasting.append(key)
    others = {owners[key] for key in lasting if key in owners}
    owners.update(dict.fromkeys(lasting, name))
    return survey.size, others


def _has_identity(obj: Any) -> bool:
    """Whether it matters that two variables hold this very object. What is imported stays one."""
    kind = type(obj)
    if kind is FunctionType:
        return bool(obj.__module__ == "__main__" or "<" in obj.__qualname__)
    return not issubclass(kind, (type, ModuleType)) and kind.__module__ != "numpy.dtypes"


def _sizes_together(
    names: list[str], values: dict[str, object], left_behind: list[dict[str, Any]]
) -> dict[str, int]:
    pickler, sizes = _Pickler(counter := _Counter()), {}
    try:
        for name in names:
            pickler.dump(values[name])
            sizes[name], counter.size = counter.size, 0
    except Exception as error:
        left_behind += [_failure(name, error) for name in names[len(sizes) :]]
    return sizes


def _failure(name: str, error: BaseException) -> dict[str, Any]:
    if isinstance(error, MemoryError):
        return {"name": name, "reason": "too little memory is left to pickle it", "too_large": True}
    return {"name": name, "reason": str(error) if isinstance(error, _Refused) else describe(error)}


class _Refused(Exception):
    pass


class _Counter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += pickle.PickleBuffer(data).raw().nbytes


class _Survey(_Counter):
    """Pickle writes after every 64 KB, and at the end. Each time, `recent` is sorted out."""

    def __init__(self) -> None:
        self.recent: list[Any] = []
        self.seen: dict[int, object] = {}

    def write(self, data: Any) -> None:
        super().write(data)
        for obj in self.recent:
            if (kind := type(obj)) is str or kind is bytes:
                if len(obj) > _LONG_TEXT:
                    self.seen[id(obj)] = obj
            elif kind not in _NEVER_SHARED and (kind in (dict, list) or _has_identity(obj)):
                self.seen[id(obj)] = obj
        self.recent.clear()


class _Pickler(by_value.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in _FILES:  # cloudpickle would turn one into a copy of its text.
            raise _Refused("it is or holds a file object")
        if kind.__name__ == "Comm" and kind.__module__.startswith("ipykernel"):
            raise _Refused("it is or holds a widget")
        # by_value needs Python 3.11 for these, and a kernel's may be older.
        if sys.hexversion < 0x030B0000 and issubclass(kind, (type, BaseException)):
            return super(by_value.Pickler, self).reducer_override(obj)
        reduced = super().reducer_override(obj)
        is_the_notebooks = kind is FunctionType and obj.__globals__ is vars(sys.modules["__main__"])
        if is_the_notebooks and reduced is not NotImplemented:
            reduced[2][1]["__globals__"].clear()  # Each is a variable, with a pickle of its own.
        return reduced
