"""The one loop that keeps credentials fresh. A server, a kernel's slot and a wait each run it."""

from __future__ import annotations

import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Self

from ..errors import CondorError
from ..logs import dropped, tolerate
from ..settings import CondorSettings
from ..threads import ThreadGroup
from ..waiting import attempts
from . import copies
from .kinds import credentials
from .protocol import KINDS, NAMES, Kind

log = logging.getLogger(__name__)
_NOTICE_SECONDS = 0.5
_INTERVALS_TO_SECOND_OFFER = 15  # By default that is more than the time between a shadow's checks.


def renew(settings: CondorSettings, kind: Kind) -> str | None:
    """Renew it if that is due, and update the jobs' copies. Returns what the user should know."""
    try:
        status = credentials(settings)[kind].keep_fresh()
        if kind == "x509":
            copies.offer_proxies_again(_INTERVALS_TO_SECOND_OFFER * settings.ticket_interval)
    except (CondorError, OSError) as error:  # Its server may be back before it expires.
        dropped(f"renew the {NAMES[kind]}", error)
        return error.message if isinstance(error, CondorError) else str(error)
    return f"{status.name}: {status.summary}" if status.state == "expired" else status.warning


class RenewalLoop:
    """Renews `kinds` once in each `ticket_interval`. With `warns`, it logs each problem once.

    With `only_in_use`, it leaves out a kind while no job has it.
    `pass_on` is called after each renewal, and at once after a sign-in in any of our processes.
    It and each kind have a thread of their own, so that one hung server lets nothing else expire.
    """

    def __init__(
        self,
        settings: CondorSettings,
        pass_on: Callable[[], object],
        kinds: Collection[Kind] = KINDS,
        *,
        only_in_use: bool = False,
        warns: bool = False,
    ) -> None:
        self._settings, self._pass_on, self._kinds, self._warns = settings, pass_on, kinds, warns
        self._only_in_use = only_in_use
        self._threads = ThreadGroup("credentials")
        self._renewed = threading.Event()

    def start(self) -> None:
        for kind in self._kinds:
            self._threads.start(functools.partial(self._keep_fresh, kind))
        self._threads.start(self._keep_passing_on)

    def stop(self) -> None:
        self._threads.stop(_NOTICE_SECONDS)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _keep_fresh(self, kind: Kind) -> None:
        interval, last = self._settings.ticket_interval, None
        for _ in attempts(shortest=interval, longest=interval, stop=self._threads.stopping):
            with _going_on(f"renew the {NAMES[kind]}"):
                if self._only_in_use and kind not in copies.kinds_in_use():
                    continue
                if last != (last := renew(self._settings, kind)) and last and self._warns:
                    log.warning(last)
                self._renewed.set()

    def _keep_passing_on(self) -> None:
        pause, seen = min(self._settings.ticket_interval, _NOTICE_SECONDS), None
        for _ in attempts(shortest=pause, longest=pause, stop=self._threads.stopping):
            with _going_on("pass credentials on"):
                if seen != (seen := copies.changed_at()) or self._renewed.is_set():
                    self._renewed.clear()
                    self._pass_on()


@contextlib.contextmanager
def _going_on(action: str) -> Iterator[None]:
    """No error ends the loop, because the user's jobs would then fail hours later."""
    try:
        with tolerate(action, OSError):
            yield
    except Exception:
        log.exception("jupyter-condor could not %s, and will try again.", action)
