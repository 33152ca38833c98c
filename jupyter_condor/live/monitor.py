"""A pool as its viewers see it: from memory, and without waiting for a schedd that hangs."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..errors import CondorError, Disconnected, NoPool
from ..jobs.listing import Selection, healths_to_dict, to_dict
from ..logs import dropped, tolerate
from ..model import Batch, Health, JobInfo, Problem, counts_by_status
from ..threads import ThreadGroup
from ..tracking.mirror import FEW_ROWS, Batches
from ..tracking.pool_connection import PoolConnection
from ..waiting import attempts
from . import first_page
from .poller import Poller

Listener = Callable[[dict[str, Any]], None]
log = logging.getLogger(__name__)
_SLOW_SCHEDD_SECONDS = 1
_MIN_LIST_INTERVAL = 5
_FOUND_LOCALLY = (NoPool.code, Disconnected.code)  # Asking again costs no daemon anything.
_MAX_ROWS_IN_A_MESSAGE = 500


class Monitor:
    """Queries a schedd only while there is a request or a listener. `close` ends its threads."""

    def __init__(self, pool: PoolConnection) -> None:
        self.pool = pool
        self.on_batch: Callable[[Batch], None] | None = None
        self._pollers: dict[str, Poller] = {}
        self._listeners: dict[Listener, bool] = {}  # And whether each wants all users' jobs.
        self._changed_rows: dict[object, JobInfo] = {}
        self._problem: Problem | None = None  # Why no schedd at all is known.
        self._cached_rows: dict[bool, tuple[object, list[JobInfo]]] = {}
        self._listed_at = -math.inf
        self._sending = False
        self._lock = threading.RLock()  # Never held during a query.
        self._listing = threading.Lock()
        self._threads = ThreadGroup("monitor")

    def close(self) -> None:
        self._listeners.clear()
        with self._lock:
            self._threads.stopping.set()
            self._stop_pollers(set(self._pollers))
        self._threads.stop(_SLOW_SCHEDD_SECONDS)

    def pollers(self) -> list[Poller]:
        with self._lock:
            return [poller for _, poller in sorted(self._pollers.items())]

    def batches(self, all_users: bool = False, refresh: bool = False) -> Batches:
        pollers = self._view(all_users, refresh, need_rows=False)
        found = [batch for each in pollers for batch in each.mirror.batches(all_users)]
        return Batches(found, self.problems(), (each.mirror.gap for each in pollers))

    def schedds(self, refresh: bool = False) -> list[Health]:
        self._view(False, refresh, need_rows=False)
        return self.healths()

    def healths(self) -> list[Health]:
        """What was last known. This asks no daemon."""
        shown = (p for p in self.pollers() if not p.problem or self.pool.concerns_user(p.watcher))
        return [replace(each.watcher.health(), problem=each.problem) for each in shown]

    def problems(self) -> list[Problem]:
        own = [p.problem for p in self.pollers() if self.pool.concerns_user(p.watcher)]
        return list(filter(None, [self._problem, *self.pool.collector_problems(), *own]))

    def rows(self, all_users: bool = False, refresh: bool = False) -> list[JobInfo]:
        """All known jobs, recently finished ones too, in the order of their ids."""
        pollers = self._view(all_users, refresh, need_rows=True)
        key = [(each, each.watcher.version, each.watcher.schedd.known_user) for each in pollers]
        cached = self._cached_rows.get(all_users)
        if not cached or cached[0] != key:
            cached = key, [row for each in pollers for row in each.mirror.jobs(all_users)]
            self._cached_rows[all_users] = cached
        return cached[1]

    def page(self, selection: Selection, refresh: bool = False) -> dict[str, Any]:
        """One page of jobs. A page near the start does not wait until a large queue is read."""
        if first_page.can_be_read_alone(selection):
            pollers, refresh = self._view(selection.all_users, refresh, need_rows=False), False
            if any(each.mirror.unread > FEW_ROWS for each in pollers):
                with tolerate("read a page of jobs by itself"):
                    page, total, counts = first_page.read([p.mirror for p in pollers], selection)
                    shown = to_dict(page, selection.own_problems(self.problems()))
                    return shown | {"total": total, "counts": counts_by_status(counts)}
        return selection.page(self.rows(selection.all_users, refresh), self.problems())

    def reconnect(self) -> None:
        """The pool has just been started, so do not wait out the pause after a failure."""
        with self._listing:
            self.pool.registry.watchers(max_age=0)
            self._update_pollers()
        for poller in self.pollers():
            poller.watcher.error = None
        self._view(False, True, need_rows=False)

    def maintain(self, folder_names: set[str] | None = None) -> None:
        """Poll for a moment, and fetch the results of spooled jobs. It returns at once.

        This is for all schedds, or for those with these folder names. No other method changes jobs.
        """
        self._list_schedds_if_due()
        for poller in self.pollers():
            if folder_names is None or poller.watcher.schedd.file_name in folder_names:
                poller.request_fetch()

    @contextlib.contextmanager
    def listening(self, listener: Listener, all_users: bool = False) -> Iterator[None]:
        """Have changes delivered, from another thread, as the messages of the REST stream."""
        with self._lock:
            self._listeners[listener] = all_users
            if not self._sending:
                self._sending = True
                self._threads.start(self._send_changes)
        try:
            yield
        finally:
            self._listeners.pop(listener, None)

    def _list_schedds_if_due(self) -> None:
        """Only the first viewers wait for the collector. Later it is asked in the background."""
        if not self._pollers and (not self._problem or self._problem.code in _FOUND_LOCALLY):
            with self._listing:
                if not self._problem or self._problem.code in _FOUND_LOCALLY:
                    self._update_pollers()
            return

        def in_background() -> None:
            try:
                self._update_pollers()
            finally:
                self._listed_at = time.monotonic()
                self._listing.release()

        due = time.monotonic() - self._listed_at > _MIN_LIST_INTERVAL and self.pool.registry.is_due
        with self._lock:
            if due and not self._threads.stopping.is_set() and self._listing.acquire(False):
                self._threads.start(in_background)

    def _update_pollers(self) -> None:
        try:
            watchers = {each.schedd.name: each for each in self.pool.watchers()}
        except CondorError as error:
            dropped("list the schedds", error)
            if not self._pollers:
                self._problem = Problem("collector (any)", error.code, error.message, error.hint)
            return
        with self._lock:
            self._problem = None
            self._stop_pollers(set(self._pollers) - set(watchers))
            for name, watcher in watchers.items():
                if name not in self._pollers and not self._threads.stopping.is_set():
                    watcher.listeners.append(self._on_row)
                    self._pollers[name] = Poller(watcher, self._on_batch, self._threads)
                    self._threads.start(self._pollers[name].run)

    def _stop_pollers(self, schedds: set[str]) -> None:
        for poller in map(self._pollers.pop, schedds):
            poller.stop()
            poller.watcher.listeners.remove(self._on_row)

    def _view(self, all_users: bool, refresh: bool, need_rows: bool) -> list[Poller]:
        """Wait until each poller is up to date, or its schedd has proved slow."""
        self._list_schedds_if_due()
        pollers, asked = self.pollers(), time.monotonic()
        for poller in pollers:
            poller.view(all_users, refresh)

        def is_ready(poller: Poller) -> bool:
            if poller.last_cycle_began >= asked or poller.watcher.error:
                return True
            size = sum(ad.get("JobsPresent", 0) for ad in poller.mirror.cluster_ads.values())
            in_scope = all_users <= poller.mirror.all_users
            return poller.loading and in_scope and not need_rows and size > FEW_ROWS

        timeout = self.pool.settings.submit_timeout
        for _ in attempts(timeout, shortest=0.005, stop=self._threads.stopping):
            waiting = [each for each in pollers if not is_ready(each)]
            # With nothing else to show, the first answer is worth its whole deadline.
            has_answer = any(each.watcher.answered_at for each in pollers)
            slow = time.monotonic() - _SLOW_SCHEDD_SECONDS
            all_slow = all((each.asking_since or math.inf) < slow for each in waiting)
            if not waiting or (has_answer and all_slow):
                break
            for each in waiting:
                each.view(all_users)
        return pollers

    def _on_row(self, row: JobInfo) -> None:
        if self._listeners and len(self._changed_rows) <= _MAX_ROWS_IN_A_MESSAGE:
            self._changed_rows[row.id] = row

    def _on_batch(self, batch: Batch) -> None:
        if batch.dag_node and batch.state == "finished":  # Only the end of its DAG is reported.
            return
        if self.on_batch:
            self.on_batch(batch)
        for listener in list(self._listeners):
            listener({"type": "batch", "event": batch.state, "batch": batch.to_dict()})

    def _send_changes(self) -> None:
        sent: dict[Listener, object] = {}
        pause = 0.0
        while self._threads.sleep(pause):
            with self._lock:
                if not (listeners := dict(self._listeners)):
                    self._sending = False
                    return
            try:
                sent = self._send_once(listeners, sent)
                pause = 0.1 if self._pollers else 2
            except Exception:  # If this thread ended, no viewer would get any more changes.
                log.exception("Cannot send the queue's changes.")
                pause = 2

    def _send_once(
        self, listeners: dict[Listener, bool], sent: dict[Listener, object]
    ) -> dict[Listener, object]:
        """`sent` and the result hold the schedds' health as each listener last got it."""
        self._list_schedds_if_due()
        for poller in self.pollers():
            poller.view(any(listeners.values()))
        changed, self._changed_rows = self._changed_rows, {}
        rows = list(changed.copy().values())
        healths, problems = self.healths(), self.problems()
        health = [(h.name, h.state) for h in healths], [(p.schedd, p.hint) for p in problems]
        for listener, all_users in listeners.items():
            if sent.get(listener) != health:
                listener({"type": "schedds", **healths_to_dict(healths, problems)})
            if message := self._rows_message(rows, all_users):
                listener(message)
        return dict.fromkeys(listeners, health)

    def _rows_message(self, rows: list[JobInfo], all_users: bool) -> dict[str, Any] | None:
        me = {p.watcher.schedd.name: p.watcher.schedd.known_user for p in self.pollers()}
        shown = [row.to_dict() for row in rows if all_users or row.owner == me.get(row.id.schedd)]
        more = len(rows) > _MAX_ROWS_IN_A_MESSAGE
        return {"type": "jobs", "jobs": shown, "more": more} if shown or more else None
