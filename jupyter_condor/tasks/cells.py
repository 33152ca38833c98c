"""A notebook cell as a run of one input."""

from __future__ import annotations

import functools
import keyword
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle

from ..errors import InvalidInput
from ..logs import tolerate
from ..tracking.pool_connection import PoolConnection
from . import by_value, cell_shell, mapping
from .cell_names import NameUses, names_in_text
from .options import Options
from .payload import FUNCTION
from .pickling import Packer, can_pickle, pickling_error, unpack
from .run import Run
from .store import Store
from .tracker import Tracker

cloudpickle.register_pickle_by_value(cell_shell)
_MAX_TITLE_LENGTH = 24
_MAX_QUERY_LENGTH = 10_000


def start(
    pool: PoolConnection,
    source: str,
    variables: Mapping[str, Any],
    wanted: Sequence[str],
    options: Options,
    name: str | None,
    replace: bool,
) -> Run:
    for each in wanted:
        if not each.isidentifier() or keyword.iskeyword(each):
            raise InvalidInput(f"{each!r} cannot be a variable's name.", "Write: %%condor a b")
    uses = NameUses()
    try:
        uses.add(source)
    except SyntaxError as error:
        raise InvalidInput(
            f"Line {error.lineno} of the cell is not valid Python: {error.msg}.",
            "Nothing was queued. Fix that line, and run the cell again.",
        ) from error
    name = _new_name(source, wanted) if name is None else name
    if not replace and (names := _sent_by_first_release(pool, name)) is not None:
        sent = {each: variables[each] for each in names if each in variables}
    else:
        sent = _to_send(uses, variables)
        uses.modules += _modules_used_by(sent)  # An edit to one of these is a change of the cell.
    cell = {"source": source, "variables": sent, "wanted": list(wanted)}
    runner = (None if replace else _stored_runner(name)) or _new_runner()
    return Run(
        mapping.start(pool, runner, [cell], options, name, None, replace, uses.modules, "cell")
    )


def _to_send(uses: NameUses, variables: Mapping[str, Any]) -> dict[str, Any]:
    sent = {name: variables[name] for name in uses.read if name in variables}
    queries = [
        each for each in sent.values() if type(each) is str and len(each) < _MAX_QUERY_LENGTH
    ]
    in_queries = [name for each in queries for name in names_in_text(each)]
    for name in [*uses.mentioned, *(name for name in in_queries if name not in uses.bound)]:
        if name in variables and name not in sent and can_pickle(variables[name]):
            sent[name] = variables[name]
    return sent


def _modules_used_by(variables: dict[str, Any]) -> set[str]:
    packer = Packer()
    try:
        packer.pack(variables)
    except Exception as error:  # Pickling runs the objects' own code.
        raise pickling_error("The cell", variables, error) from error
    return packer.modules


def _new_name(source: str, wanted: Sequence[str]) -> str:
    """Name a run after the cell's results, or else after its first comment or statement."""
    lines = [each for each in source.splitlines() if not re.match("import |from |%%", each)]
    # Everyone can read the name in the jobs' ads, so values and options stay out of it.
    texts = [" ".join(wanted), *(re.split(r"""["'=:]| -""", each)[0] for each in lines)]
    words = next(filter(None, (re.findall(r"\w+", text, re.ASCII) for text in texts)), [])
    title = "-".join(words)[:_MAX_TITLE_LENGTH].rstrip("-")
    return "-".join(filter(None, ["cell", title, uuid.uuid4().hex[:6]]))


def _new_runner() -> Callable[[Any], Any]:
    styled = functools.partial(cell_shell.run_cell, plot_style=_plot_style())
    return functools.partial(cell_shell.call_pickled, by_value.dumps(styled))


def _stored_runner(name: str) -> Callable[[Any], Any] | None:
    """A named run keeps the runner that it began with, so an upgrade is not a changed cell."""
    store = Store(name)
    # A run of that name that is not a cell holds a user's function, which must not be loaded here.
    with tolerate(f"reuse the runner of the run {name!r}", Exception):
        path = store.of(store.read()).attempt_folder(0) / FUNCTION
        if cell_shell.__name__.encode() in (data := path.read_bytes()):
            runner: Callable[[Any], Any] = unpack(data)
            return runner
    return None


def _sent_by_first_release(pool: PoolConnection, name: str) -> list[str] | None:
    """Release 0.1.0 sent fewer of a cell's variables, and sending more would count as a change."""
    with tolerate(f"read the variables of the run {name!r}", Exception):  # It runs users' code.
        if Store(name).read().modules is None and _stored_runner(name):
            return list(Run(Tracker(pool, name)).input(0)["variables"])
    return None


def _plot_style() -> bytes:
    """The settings of matplotlib that the notebook has changed. A slot without it skips them."""
    if not (matplotlib := sys.modules.get("matplotlib")):
        return b""
    now, first = matplotlib.rcParams, matplotlib.rcParamsOrig
    keys = (key for key in now if not key.startswith(("backend", "interactive")))
    changed = {key: now[key] for key in keys if repr(now[key]) != repr(first.get(key))}
    return pickle.dumps(changed) if changed else b""
