"""Calling the user's function on each input."""

from __future__ import annotations

import contextlib
import importlib.machinery
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from ..slot.shared_folder import is_shared
from . import NOT_LOADED, UNFIT_SLOT, loading
from . import worker_state as st
from .claims import Block
from .earlier import Earlier, Skipped
from .file_use import FileUse
from .journal import NOTE, PRINTED, RESULT, Journal
from .loading import by_value, module_globals
from .printed import Printed

_MAX_TRACEBACK_LENGTH = 20_000


class NotLoaded(Exception):
    """The function or its inputs could not be loaded. stderr has the reason."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


def load(config: dict[str, Any], journal: Journal) -> loading.Work:
    """The function and its inputs, in a process that looks like the submitter's."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__spec__ = importlib.machinery.ModuleSpec(f"{__package__}.respawn", None)
    if config["home"] and is_shared(config["home"]):
        os.environ["HOME"] = config["home"]["path"]
    elif not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = loading.SCRATCH  # A slot's account often has none.
    try:
        work = loading.Work(config, vars(main))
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
        ours = theirs and getattr(sys.modules.get(name), "__version__", theirs)
        if name == missing:
            found.append(f"The slot has no {name}, and the submitter has {theirs or 'it'}.")
        elif theirs and str(ours) != theirs:
            found.append(f"The slot has {name} {ours}, and the submitter has {theirs}.")
    return " ".join(found)


class Worker:
    """It works through the blocks that the supervisor sends, one line of JSON for each."""

    def __init__(
        self,
        config: dict[str, Any],
        journal: Journal,
        state: memoryview[float],
        printed: Sequence[Printed],
        files: FileUse,
        memory_fault: str,
    ) -> None:
        """`memory_fault` says what a MemoryError means, if we have limited this process."""
        self._memory_fault = memory_fault
        self._config, self._journal, self._state = config, journal, state
        self._printed, self._files = printed, files
        self._pid, self._supervisor, self._share = os.getpid(), os.getppid(), ""
        self._work = load(config, journal)
        self._earlier = earlier_steps(config)

    def serve(self, orders: Iterable[bytes]) -> None:
        self._report()
        for line in orders:
            if not (order := json.loads(line)):
                return
            self._run(Block(*order["block"]), order["path"], order["until"])
            self._report()

    def _report(self) -> None:
        self._state[st.JOURNAL_SIZE] = self._journal.size
        self._state[st.STAGE] = st.WAITING
        os.kill(self._supervisor, signal.SIGUSR1)

    def _run(self, block: Block, path: str, until: float) -> None:
        """After the time `until` it starts no more inputs, so the supervisor can give them away."""
        if block.share not in self._config["shares"] and block.share != self._share:
            self._files.start_again()
        self._share, state = block.share, self._state
        for at in range(block.start, block.stop):
            if at > block.start and time.monotonic() > until:
                return
            state[st.STARTED] = at
            position, index = index_of(self._config, block.share, at)
            self._run_input(path, position, index, block.tried if at == block.start else 0)
            state[st.JOURNAL_SIZE], state[st.FINISHED] = self._journal.size, at + 1

    def _run_input(self, path: str, position: int, index: int, tried: int) -> None:
        state = self._state
        for state[st.TRIED] in range(tried, self._config["retries"] + 1):
            kind, outcome = self._call(path, position, index)
            if os.getpid() != self._pid:  # The function forked, and the child returned too.
                os._exit(0)
            if isinstance(outcome, bytes) or kind != "exception":
                break
        seconds = time.monotonic() - state[st.STARTED_AT]
        state[st.LONGEST] = max(state[st.LONGEST], seconds)
        self._files.record(self._journal, index, failed=not isinstance(outcome, bytes))
        for stream in (sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(Exception):  # The function may have closed it.
                stream.flush()  # type: ignore[union-attr]
        add_printed(self._journal, state, self._printed)
        if isinstance(outcome, bytes):
            self._journal.add(RESULT, outcome, seconds)
            state[st.SUCCEEDED] += 1
        else:
            missing = self._files.folder.missing_files(outcome)
            fault, exception = _failure(kind, outcome, missing)
            fault |= {"summary": self._memory_fault} if kind == "memory" else {}
            self._journal.add_failure(fault, exception, seconds)
            state[st.SUCCEEDED] += kind == "skipped"  # The node is not to blame.

    def _call(self, path: str, position: int, index: int) -> tuple[str, bytes | BaseException]:
        kind, self._state[st.STARTED_AT] = "environment", time.monotonic()
        try:
            value = self._work.inputs(path)[position]
            given = self._earlier.arguments(value, index) if self._earlier else [value]
            kind, self._state[st.STARTED_AT] = "exception", time.monotonic()
            result = self._files.returned(self._work.function(*self._files.given(given)))
            kind = "unpicklable"
            return kind, by_value.dumps(result)
        except Skipped as error:
            return "skipped", error
        except BaseException as error:
            is_stopped = isinstance(error, MemoryError) and self._memory_fault
            return "memory" if is_stopped else kind, error


def earlier_steps(config: dict[str, Any]) -> Earlier | None:
    return Earlier(config["step"], loading.job_key()) if "step" in config else None


def index_of(config: dict[str, Any], share: str, at: int) -> tuple[int, int]:
    """An input's position in its share's file, and its index in the run or among added calls."""
    if (positions := config["shares"].get(share)) is None:
        return at, at
    position = positions[at] if isinstance(positions, list) else at
    return position, int(share) % config["chunks"] + position * config["chunks"]


def add_printed(journal: Journal, state: memoryview[float], printed: Sequence[Printed]) -> None:
    """Add what was printed since the last call."""
    text = b""
    for place, stream in enumerate(printed, st.PRINTED):
        start, state[place] = int(state[place]), stream.size
        text += stream.between(start, int(state[place]))
    if text:
        journal.add(PRINTED, text)


def _failure(kind: str, error: BaseException, missing: list[str]) -> tuple[dict[str, Any], bytes]:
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
    elif kind == "skipped":
        summary, trace = str(error), ""
    elif kind == "environment":
        summary = f"The job cannot load it: {summary}"
    elif isinstance(error, SystemExit):
        kind, summary = "exit", f"The function called exit({error.code!r})"
    else:
        with contextlib.suppress(Exception):
            exception = by_value.dumps(error)
    places = traceback.extract_tb(frames)
    place = f"{type(error).__name__} {places[-1].filename}:{places[-1].lineno}" if places else ""
    fault = {"kind": kind, "summary": summary, "traceback": trace[-_MAX_TRACEBACK_LENGTH:]}
    more = {"place": place if kind == "exception" else "", "missing": missing}
    return {**fault, **more}, exception


def _summary(error: BaseException) -> str:
    text = ""
    with contextlib.suppress(Exception):
        text = str(error).strip()[:1000]
    return type(error).__name__ + (f": {text}" if text else "")


__tracebackhide__ = True  # Our frames mean nothing to the user.
