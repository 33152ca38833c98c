"""Slots share their node's disk, so another job can fill it for a while."""

from __future__ import annotations

import errno
import signal
import time
from collections.abc import Callable
from typing import TypeVar

ERRORS = (errno.ENOSPC, errno.EDQUOT)
_TIMEOUT = 60
T = TypeVar("T")


def retrying(write: Callable[[], T]) -> T:
    """Try again until there is space, for a minute at most, or until the job is evicted."""
    deadline = time.monotonic() + _TIMEOUT
    while True:
        try:
            return write()
        except OSError as error:
            is_over = time.monotonic() > deadline or signal.SIGTERM in signal.sigpending()
            if error.errno not in ERRORS or is_over:
                raise
        time.sleep(0.5)
