"""The TaskFailed that a user gets for an input's fault."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import TaskFailed
from . import by_value
from .parts import CANCELLED_KINDS, Fault
from .pickling import short_repr
from .store import Record

_SUBJECTS = {"cell": "The cell", "executor": "The call"}
_OPTIONS = {"time": "time", "timeout": "timeout", "memory": "max_memory"}  # By the fault's kind.


def result_of(pickled: bytes | memoryview, notes: Iterable[str]) -> Any:
    """The result, or the Fault that it cannot be unpickled. `notes` are the job's warnings."""
    try:
        return by_value.loads(pickled)
    except Exception as error:  # Unpickling runs the objects' own code.
        why = " ".join(notes) or f"{type(error).__name__}: {error}"
        return Fault("environment", f"Its result cannot be unpickled here. {why}")


def error_for(
    record: Record,
    index: int,
    load_input: Callable[[], object],
    fault: Fault,
    pickled: bytes | memoryview,
    notes: Iterable[str],
) -> TaskFailed:
    exception, value, shown = None, None, str(index)
    with contextlib.suppress(Exception):
        exception = by_value.loads(pickled)
    with contextlib.suppress(Exception):
        value = load_input()
        shown = short_repr(value)
    subject = _SUBJECTS.get(record.kind)
    ending = "was cancelled" if fault.kind in CANCELLED_KINDS else "failed"
    lines = [f"{subject or f'Input {index} of {record.name}'} {ending}."]
    lines[0] += f" {fault.summary.rstrip('.')}." * (fault.kind != "cancelled")
    lines += [f"The input is {shown}."] * (not subject and shown != str(index))
    lines += [fault.traceback.rstrip(), *notes] if fault.traceback else []
    option = _OPTIONS.get(fault.kind)
    hint = f"To debug it, call run.rerun({index}) and then %debug. " * (fault.kind == "exception")
    retry = f"run.retry({option}=…) with a larger value" if option else "run.retry()"
    hint += (
        f"To run the failed inputs again, call {retry}. To get the other results, call "
        'run.results(errors="skip").'
    )
    if subject:
        hint = f"Run it again with a larger `{option}`." if option else ""
    failure = TaskFailed("\n".join(lines), hint)
    failure.index, failure.input, failure.exception = index, value, exception
    failure.kind, failure.summary, failure.traceback = fault.kind, fault.summary, fault.traceback
    return failure
