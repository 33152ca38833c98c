"""The thread that maintains a run while its program does something other than wait for it."""

from __future__ import annotations

import functools
import json
import weakref

from ..logs import tolerate
from ..threads import ThreadGroup
from .payload import CONFIG
from .tracker import Tracker

_INTERVAL = 1


class Maintainer:
    """Its thread ends when the run is done or deleted, at `stop`, or when this object is freed."""

    def __init__(self, tracker: Tracker) -> None:
        self._threads = ThreadGroup("maintenance")
        weakref.finalize(self, self._threads.stopping.set)
        if tracker.needs_maintenance or (not tracker.done and _is_spooled(tracker)):
            self._threads.start(functools.partial(_maintain, tracker, self._threads))

    def stop(self) -> None:
        self._threads.stop()


def _maintain(tracker: Tracker, threads: ThreadGroup) -> None:
    with tolerate(f"go on with the maintenance of the run {tracker.record.name!r}"):
        while (not tracker.done or tracker.index.files.are_waiting) and threads.sleep(_INTERVAL):
            if tracker.maintain_locally() or _is_spooled(tracker):
                tracker.maintain()


def _is_spooled(tracker: Tracker) -> bool:
    configs = (tracker.store.attempt_folder(number) / CONFIG for number in tracker.open_attempts)
    with tolerate(f"tell whether {tracker.record.name!r} is spooled", OSError, ValueError):
        return not all(json.loads(each.read_bytes())["live"] for each in configs)
    return False
