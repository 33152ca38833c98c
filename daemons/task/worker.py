"""Calling the user's function on each input."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from ..slot.shared_folder import is_shared
from . import NOT_LOADED, UNFIT_SLOT, loading
from .file_use import FileUse
from .journal import NOTE, RESULT, Journal
from .loading import by_value, module_globals

_MAX_TRACEBACK_LENGTH = 20_000


class NotLoaded(Exception):
    """The function or its inputs could not be loaded. stderr has the reason."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


def load(config: dict[str, Any], journal: Journal) -> tuple[Callable[[Any], Any], list[Any]]:
    """The function and its inputs, in a process that looks like the submitter's."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__spec__ = importlib.machinery.ModuleSpec(f"{__package__}.respawn", None)
    if config["home"] and is_shared(config["home"]):
        os.environ["HOME"] = config["home"]["path"]
    elif not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = loading.SCRATCH  # A slot's account often has none.
    try:
        work = loading.load(config, vars(main))
    except Exception as error:
        if message := _differences(config, error):
            print(message, file=sys.stderr)
            raise NotLoaded(UNFIT_SLOT) from error
        traceback.print_exc()
        print(f"The job cannot load the function or its inputs: {_summary(error)}", file=sys.stderr)
        raise NotLoaded(UNFIT_SLOT if isinstance(error, ImportError) else NOT_LOADED) from error
    notes = (
        _differences(config),
        module_globals.differences(config["expected"]),
        loading.missing_data_warning(),
    )
    for message in filter(None, notes):
        journal.add(NOTE, message.encode(errors="replace"))
    return work


def _differences(config: dict[str, Any], error: Exception | None = None) -> str:
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    found = []
    for name, theirs in config["packages"].items():
        ours = getattr(sys.modules.get(name), "__version__", theirs)
        if name == missing:
            found.append(f"The slot has no {name}, and the submitter has {theirs or 'it'}.")
        elif theirs and str(ours) != theirs:
            found.append(f"The slot has {name} {ours}, and the submitter has {theirs}.")
    return " ".join(found)


def run(
    function: Callable[[Any], Any],
    values: list[Any],
    positions: Iterable[int],
    journal: Journal,
    files: FileUse,
) -> None:
    worker_pid = os.getpid()
    for position in positions:
        kind = "exception"
        try:
            result = files.returned(function(files.given(values[position])))
            kind = "unpicklable"
            outcome: bytes | BaseException = by_value.dumps(result)
            del result
        except BaseException as error:
            outcome = error
        if os.getpid() != worker_pid:  # The function forked, and the child returned too.
            os._exit(0)
        files.record(journal, position, failed=not isinstance(outcome, bytes))
        if isinstance(outcome, bytes):
            journal.add(RESULT, outcome)
        else:
            _add_failure(journal, kind, outcome, files.folder.missing_files(outcome))


def _add_failure(journal: Journal, kind: str, error: BaseException, missing: list[str]) -> None:
    frames = error.__traceback__
    while frames and "__tracebackhide__" in frames.tb_frame.f_globals:
        frames = frames.tb_next
    summary, trace = (
        _summary(error),
        "".join(traceback.format_exception(type(error), error, frames)),
    )
    exception = b""
    if kind == "unpicklable":
        summary, trace = f"Its result cannot be pickled ({summary})", ""
    elif isinstance(error, SystemExit):
        kind, summary = "exit", f"The function called exit({error.code!r})"
    else:
        with contextlib.suppress(Exception):
            exception = by_value.dumps(error)
    places = traceback.extract_tb(frames)
    place = f"{type(error).__name__} {places[-1].filename}:{places[-1].lineno}" if places else ""
    fault = {"kind": kind, "summary": summary, "traceback": trace[-_MAX_TRACEBACK_LENGTH:]}
    more = {"place": place if kind == "exception" else "", "missing": missing}
    journal.add_failure({**fault, **more}, exception)


def _summary(error: BaseException) -> str:
    text = ""
    with contextlib.suppress(Exception):
        text = str(error).strip()[:1000]
    return type(error).__name__ + (f": {text}" if text else "")


__tracebackhide__ = True  # Our frames mean nothing to the user.
