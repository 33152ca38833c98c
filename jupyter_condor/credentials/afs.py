"""The AFS token of this machine. It ends with the ticket that it came from, unless aklog runs."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import threading

from ..logs import timed
from .ticket import Ticket

log = logging.getLogger(__name__)
_TIMEOUT = 30
_NO_CELL = 3  # aklog's exit code on a machine where AFS is not set up.
# A token is shared only by the processes of one login (a PAG), so each process runs aklog.
_lock = threading.Lock()
_has_token: Ticket | None = None
_warned_of: Ticket | None = None


def refresh_token(ticket: Ticket, home_realm: str | None, *, is_new: bool) -> None:
    """Run aklog, if this machine has it and we have not yet run it for this ticket.

    A failure is only a warning, because the ticket is still good for everything else.
    """
    global _has_token, _warned_of
    # A user has one token for a cell. One from another realm would close their own folders.
    foreign = home_realm and not f"{ticket.principal}".endswith(f"@{home_realm}")
    if not ticket.valid or foreign or not (program := shutil.which("aklog")):
        return
    with _lock:
        if ticket == _has_token and not is_new:
            return
        failure = _run(program, f"{ticket.cache}")
        _has_token = None if failure else ticket
        if failure and (is_new or ticket != _warned_of):
            _warned_of = ticket
            log.warning(
                "The ticket of %s is valid, but it gave no AFS token (%s). "
                "If your AFS folders are closed, run `aklog -d` to see why.",
                ticket.principal,
                failure,
            )


def _run(program: str, cache: str) -> str | None:
    """Returns why it failed, if it did."""
    try:
        with timed("tool aklog") as call:
            done = subprocess.run(
                [program],
                env=os.environ | {"KRB5CCNAME": cache},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
                check=False,
            )
            call.outcome = f"exit code {done.returncode}"
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode in (0, _NO_CELL):
        return None
    return " ".join(done.stderr.split()) or f"aklog ended with {call.outcome}"
