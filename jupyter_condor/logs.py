"""Our log. `JUPYTER_CONDOR_LOG=debug` shows each call to a daemon or tool on stderr."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from .errors import CondorError

VARIABLE = "JUPYTER_CONDOR_LOG"
LEVELS = ("debug", "info", "warning", "error")
log = logging.getLogger("jupyter_condor")


class _Stderr(logging.Handler):
    """Looks up `sys.stderr` for each line, because notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


_handler = _Stderr()
_handler.setFormatter(
    logging.Formatter("[%(levelname).1s %(asctime)s.%(msecs)03d %(name)s] %(message)s", "%H:%M:%S")
)


def show(level: str) -> None:
    """Write our log to stderr from this level up."""
    log.addHandler(_handler)
    log.propagate = False
    if level.lower() in LEVELS:
        log.setLevel(level.upper())
    else:
        log.warning("%s is %r, which is not a level. Use %s.", VARIABLE, level, ", ".join(LEVELS))


@dataclass
class Call:
    """`outcome` can be set to say more than "ok", such as an exit code or a number of ads."""

    outcome: str = "ok"


@contextlib.contextmanager
def timed(what: str) -> Iterator[Call]:
    """Log one call to a daemon or tool, with its duration and outcome.

    Keep secrets, environments and submit descriptions out of `what`. Of an exception only the
    type is logged, because its text can repeat the call's input.
    """
    call, started = Call(), time.monotonic()
    try:
        yield call
    except BaseException as error:
        call.outcome = f"failed ({getattr(error, 'kind', None) or type(error).__name__})"
        raise
    finally:
        log.debug("%s: %s in %.0f ms", what, call.outcome, 1000 * (time.monotonic() - started))


@contextlib.contextmanager
def tolerate(doing: str, *also: type[Exception]) -> Iterator[None]:
    """Go on after a CondorError, or one of `also`, and log it as "Could not <doing>"."""
    kinds: tuple[type[Exception], ...] = (CondorError, *also)
    try:
        yield
    except kinds as error:
        dropped(doing, error)


def dropped(doing: str, error: BaseException) -> None:
    """Log an error that the caller goes on without."""
    log.debug("Could not %s: %s", doing, getattr(error, "message", error))


def warn_caller(warning: str) -> None:
    """Warn, and point at the user's own line of code."""
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(sys._getframe()))
    levels = (n for n, name in enumerate(modules, 1) if not name.startswith("jupyter_condor."))
    warnings.warn(warning, stacklevel=next(levels, 1))
