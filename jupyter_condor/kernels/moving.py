"""Moving a kernel to a new slot with its variables, and restoring variables that were saved."""

from __future__ import annotations

import math
import time as clock
from collections.abc import Callable
from typing import Any

from .. import errors
from ..errors import CondorError, InvalidInput, Unreachable, WrongState
from ..logs import warn_caller
from ..waiting import attempts
from . import control_socket, status
from .profiles import Profile
from .questions import unit_questions

Progress = dict[str, Any]
_AWAY_SECONDS = 10


def move(
    id: str,
    *,
    cpus: int | None = None,
    memory: str | int | None = None,
    gpus: int | None = None,
    time: str | int | None = None,
    force: bool = False,
    strict: bool = False,
    free_first: bool = False,
    wait: bool = True,
) -> Progress:
    """Move a kernel to a new slot, with its variables. No cell is run again.

    The kernel goes on until the new slot is there and no cell runs. If the move fails, it stays
    where it is. Variables that cannot be pickled are left behind, and named in the result.

    Args:
        id: The job's id, or at least the first eight characters of the kernel's id.
        cpus: The number of CPUs. Like the next three, it stays as it is by default.
        memory: MB, or a text such as "8GB".
        gpus: The number of GPUs.
        time: The new slot's time limit in seconds, a text such as "8h", or "none".
        force: Move even if some variables are over the size limit, or cannot be loaded.
        strict: Stay in the old slot if any variable would be left behind.
        free_first: Save the variables and free the old slot before the new one is there. It is for
            a pool that has no room for both.
        wait: Whether to wait until the move is over. A kernel must not wait for its own move.

    Returns:
        A dict as in the REST API, with `id`, `kind`, `state`, `summary`, `job_id`, `restored`,
        `left_behind` and `error`. The state is "waiting", "copying" or "done".

    Raises:
        InvalidInput: A choice is not valid, or the variables are over the size limit.
        NotFound: No kernel has that id.
        WrongState: The kernel has not started, is not IPython, or is moving already.
        CondorError: The move failed or was cancelled. The message says why.

    Example:
        >>> moving.move("12.0", memory="16GB")["left_behind"]
        [{'name': 'log', 'reason': 'it is or holds a file object'}]
    """
    choices = {"cpus": cpus, "memory": memory, "gpus": gpus, "time": time}
    request = checked_request(choices, force=force, strict=strict, free_first=free_first)
    for question in unit_questions(choices):
        warn_caller(question.warning)
    return _begin(id, request, wait)


def restore(id: str, saved: str | None = None, *, wait: bool = True) -> Progress:
    """Load saved variables into a kernel. A name that the kernel has set keeps its value.

    The saved variables are then deleted, except those that could not be loaded.

    Args:
        id: The kernel, as for `move`.
        saved: The id of a set from `saved_variables.stored`. By default it is the newest set of
            this kernel or of its notebook.
        wait: Whether to wait until they are loaded. A kernel must not wait for its own restore.

    Returns:
        A dict as from `move`.

    Raises:
        NotFound: No kernel has that id, or there are no such variables.
        WrongState: The kernel has ended, is not IPython, or is moving.
        CondorError: They could not be loaded, and are still saved.
    """
    return _begin(id, {"restore": saved}, wait)


def cancel(id: str) -> None:
    """Cancel a kernel's move or restore. The new job is removed, and the kernel goes on.

    Args:
        id: The kernel, as for `move`.

    Raises:
        NotFound: No kernel has that id.
        WrongState: It is not moving.
    """
    ask(id, {"cancel": True})


def wait_for(id: str, say: Callable[[str], None] = lambda text: None) -> Progress:
    """Wait until a kernel's latest move or restore is over.

    Args:
        id: At least the first eight characters of the kernel's id. Its job's id changes.
        say: It is called with a sentence about each step.

    Returns:
        A dict as from `move`.

    Raises:
        CondorError: It failed or was cancelled, or the kernel is gone.
    """
    said, answered_at = "", clock.monotonic()
    for _ in attempts(longest=0.5):
        row = status.of(status.find(id))
        if row["state"] == "away" and clock.monotonic() - answered_at < _AWAY_SECONDS:
            continue
        answered_at = clock.monotonic() if row["state"] != "away" else -math.inf
        if not (progress := row.get("move")):
            break
        if progress["state"] == "done":
            return dict(progress)
        if progress["state"] in ("failed", "cancelled"):
            raise _error(progress["error"] or {"message": progress["summary"]})
        if progress["summary"] != said:
            say(said := progress["summary"])
    raise WrongState(
        "This kernel is not moving. A move ends if its Jupyter server stops.",
        "To see the kernel's state, run: jupyter-condor kernel status",
    )


def checked_request(choices: dict[str, Any], **flags: bool) -> dict[str, Any]:
    """The message for `ask`. `choices` are sizes as for `Profile.of`, and None keeps one."""
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise InvalidInput(f"`{name}` cannot be {flag!r:.60}.", "Give True or False.")
    if flags["force"] and flags["strict"]:
        raise InvalidInput("A move cannot be both forced and strict.", "Choose one of the two.")
    given = {name: value for name, value in choices.items() if value not in (None, "")}
    profile = Profile.of(**given)
    sizes = {name: getattr(profile, name) or 0 for name in given}
    return {"move": sizes | flags}


def ask(id: str, message: dict[str, Any]) -> status.Row:
    """Send a request to the process that serves a kernel, and return the kernel's status."""
    record = status.find(id)
    try:
        connection, row = control_socket.request(record.sockets, message)
    except OSError as error:
        raise Unreachable(
            f"The Jupyter server of job {record.fields.job} does not answer.",
            "Start Jupyter again in the same folder. `jupyter-condor kernel status` names it.",
        ) from error
    connection.close()
    if "error" in row:
        raise _error(row["error"])
    if "move" not in row:
        raise WrongState(
            "An older release of jupyter-condor serves this kernel.", "Start Jupyter again."
        )
    return row


def _begin(id: str, message: dict[str, Any], wait: bool) -> Progress:
    row = ask(id, message)
    return wait_for(row["id"]) if wait else dict(row["move"])


def _error(described: dict[str, str]) -> CondorError:
    kinds = (k for k in vars(errors).values() if isinstance(k, type) and issubclass(k, CondorError))
    kind = next((k for k in kinds if k.code == described.get("code")), CondorError)
    return kind(described["message"], described.get("hint", ""))
