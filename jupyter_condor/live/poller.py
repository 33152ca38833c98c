"""The thread that refreshes one schedd's mirror while it has viewers."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import os
import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..access import login_status
from ..errors import CondorError, Disconnected, NoAnswer
from ..logs import dropped, tolerate
from ..model import Batch, Problem, Status
from ..schedd import events
from ..threads import ThreadGroup
from ..tracking import last_known, markers, spool
from ..tracking.mirror import Mirror
from ..tracking.watcher import Watcher

log = logging.getLogger(__name__)
_CYCLE_SECONDS = 0.1
_VIEWER_SECONDS = 2  # For so long after a request, its sender counts as a viewer.
_MIN_REFRESH_INTERVAL = 0.5
_FIRST_RETRY_SECONDS = 5
_SAVE_SECONDS = 2


class Poller:
    """Viewers only say that they are there, so fifty cost the schedd no more than one.

    Its owner calls `run` in a thread, and `stop` to end that.
    """

    def __init__(
        self, watcher: Watcher, on_batch: Callable[[Batch], None], threads: ThreadGroup
    ) -> None:
        self.watcher = watcher
        self.mirror = Mirror(watcher)
        self.refreshes = 0
        self.asking_since: float | None = None  # Set until the first answer of a refresh.
        self.loading = False  # Set for the rest of that refresh.
        self.last_cycle_began = 0.0  # Of the last cycle that has ended.
        self._on_batch, self._threads = on_batch, threads
        self._searched_back, self._started_at = False, time.time()
        self._viewed_at = self._all_viewed_at = self._refreshed_at = -math.inf
        self._refresh_wanted = self._fetch_wanted = False
        self._fetched_after_refresh = 0
        self._failures = 0
        # Without it many schedds would be asked at the same moment, each by a new worker process.
        self._jitter = random.uniform(1, 1.1)
        self._file_stamps: object = None
        self._announced = (-1, -1)
        self._saved = (-1, 0.0)  # The watcher's version, and when the next may be stored.
        self._known_logs: set[str] = set()
        self._empty_logs: set[str] = set()
        self._batch_states: dict[int, str] | None = None
        self._wake, self._stopped = threading.Event(), threading.Event()

    def view(self, all_users: bool = False, refresh: bool = False) -> None:
        """Count the caller as a viewer. With `refresh`, the schedd is asked without delay."""
        self._viewed_at = time.monotonic()
        if all_users:
            self._all_viewed_at = self._viewed_at
        if refresh:
            self._refresh_wanted, self._failures = True, 0
        self._wake.set()

    def request_fetch(self) -> None:
        """Have the results of spooled jobs fetched. That edits jobs, so `view` never does it."""
        self._fetch_wanted = True
        self.view()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    @property
    def problem(self) -> Problem | None:
        """Why the schedd cannot be asked. A slow one is reported before its deadline."""
        schedd, error, since = self.watcher.schedd, self.watcher.error, self.asking_since
        if not error and since and (waited := time.monotonic() - since) >= 1:
            message = f"The schedd {schedd.name} has not answered yet, after {waited:.0f} s."
            slow = NoAnswer(message, "It may be overloaded or paused. It is still being asked.")
            return replace(schedd.problem(slow), pending=True)
        return schedd.problem(error) if error else None

    def run(self) -> None:
        while True:
            self._wake.clear()
            if self._stopped.is_set():
                return
            began = time.monotonic()
            if has_viewer := began - self._viewed_at < _VIEWER_SECONDS:
                try:
                    self._cycle()
                except Exception as error:  # Even a fault of ours must not look like "no jobs".
                    what = f"Polling {self.watcher.schedd.title} failed"
                    log.exception(what)
                    hint = "The traceback is in the server's log."
                    self.watcher.error = CondorError(f"{what}: {error!r}", hint)
                    self._failures += 1
                    self._stopped.wait(1)
                self.last_cycle_began = began
            self._wake.wait(_CYCLE_SECONDS if has_viewer else None)

    def _cycle(self) -> None:
        watcher, interval = self.watcher, self.watcher.schedd.site.steady_interval
        states = self._batch_states or {}
        watcher.read_events([c for c in list(watcher.clusters) if states.get(c) != "finished"])
        all_users = time.monotonic() - self._all_viewed_at < 2 * interval + _VIEWER_SECONDS
        widened = all_users and not self.mirror.all_users
        self._refresh_wanted |= self._files_changed() or bool(watcher.edited) or widened
        pause = interval * self._jitter
        if self._failures and isinstance(watcher.error, Disconnected):
            pause = 1  # Such a try ends on this machine.
        elif self._failures:
            pause = min(pause, _FIRST_RETRY_SECONDS * 2 ** min(self._failures - 1, 10))
        elif self._refresh_wanted:
            self._stopped.wait(
                max(self._refreshed_at + _MIN_REFRESH_INTERVAL - time.monotonic(), 0)
            )
            pause = 0
        if time.monotonic() - self._refreshed_at >= pause and not self._stopped.is_set():
            self._refresh(all_users)
        if self._fetch_wanted and not self._failures:
            self._fetch_wanted = False
            self._fetch_spooled()
        self._announce_batches()
        is_due = watcher.version != self._saved[0] and time.monotonic() > self._saved[1]
        if is_due and watcher.schedd.site.ssh and not watcher.error:
            self._saved = watcher.version, time.monotonic() + _SAVE_SECONDS
            last_known.save(watcher)

    @functools.cached_property
    def _watched_files(self) -> list[Path]:
        schedd = self.watcher.schedd
        kinds = (markers.SPOOLED, markers.SUBMITTED)
        submits = [folder for kind in kinds for folder in markers.folders(kind, schedd)]
        # Only the personal pool's queue log changes rarely enough to act on.
        own = [schedd.site.personal.queue_log(schedd.name)] if schedd.site.personal else []
        own += [login_status.status_file(schedd.site.ssh.host)] if schedd.site.ssh else []
        return [events.folder_of(schedd), *submits, *own]

    def _files_changed(self) -> bool:
        """Whether another process has submitted. Files tell, so this costs the schedd nothing."""
        log_folder = self._watched_files[0]
        stamps = list(map(_stamp, self._watched_files))
        changed, self._file_stamps = stamps != self._file_stamps, stamps
        if changed:
            names = set(os.listdir(log_folder))
            is_first_look = not (self._known_logs or self.refreshes)
            self._empty_logs = set() if is_first_look else names - self._known_logs
            self._known_logs = names - self._empty_logs
        # A log is made before its submit is committed, and written to after.
        written = {name for name in self._empty_logs if _stamp(log_folder / name)[1]}
        self._empty_logs -= written
        self._known_logs |= written
        return changed or bool(written)

    def _refresh(self, all_users: bool) -> None:
        def answered() -> None:
            self.loading, self.asking_since = True, None

        self._refresh_wanted, self.asking_since = False, time.monotonic()
        try:
            self.mirror.refresh(all_users, on_batches=answered)
            self._failures = 0
            if self.mirror.gap and not self._searched_back:
                self._searched_back = True
                self._threads.start(self._search_further_back)  # No viewer waits for it.
        except CondorError as error:  # Viewers see it as the watcher's error.
            dropped(f"refresh the queue of {self.watcher.schedd.title}", error)
            self._failures += 1
        finally:
            self.refreshes += 1
            self._refreshed_at, self.asking_since, self.loading = time.monotonic(), None, False

    def _search_further_back(self) -> None:
        with tolerate(f"search the older history of {self.watcher.schedd.title}"):
            self.mirror.search_further_back()

    def _fetch_spooled(self) -> None:
        """At most once for each refresh, so that a fetch that fails is not tried every second."""
        if self._fetched_after_refresh == self.refreshes:
            return
        self._fetched_after_refresh = self.refreshes
        # The last refresh could not see a cluster that was submitted after it, or just before.
        scanned_before = time.time() - (time.monotonic() - self._refreshed_at) - 10
        for cluster, marker in spool.outstanding(self.watcher.schedd).items():
            try:
                spool.fetch(self.watcher, [row.id for row in self.watcher.rows_of(cluster)])
            except CondorError as error:
                log.warning("%s %s", error.message, error.hint)
            with contextlib.suppress(OSError):
                has_left = cluster not in self.mirror.cluster_ads
                if has_left and marker.stat().st_mtime < scanned_before:
                    marker.unlink()

    def _announce_batches(self) -> None:
        """Report each batch that has become finished or held since the polling began."""
        mark = (self.watcher.version, self.refreshes)
        if not self.watcher.answered_at or self.watcher.error or mark == self._announced:
            return
        self._announced = mark
        before, batches = self._batch_states, self.mirror.batches(False)
        self._batch_states = {batch.cluster: self._state_of(batch) for batch in batches}
        for batch in batches:
            state = self._batch_states[batch.cluster]
            if before is None or state == "active" or state == before.get(batch.cluster):
                continue
            ends = (row.since or 0 for row in self.watcher.rows_of(batch.cluster))
            was_found_late = self.mirror.gap and max(ends, default=0) < self._started_at
            if batch.cluster in before or not was_found_late:
                self._on_batch(batch)

    def _state_of(self, batch: Batch) -> str:
        if batch.state == "finished" and batch.cluster in self.mirror.cluster_ads:
            rows = self.watcher.rows_of(batch.cluster)
            if any(row.to_fetch and row.status is Status.COMPLETED for row in rows):
                return "active"  # For its owner it is not done until the results are fetched.
        return batch.state


def _stamp(path: Path) -> tuple[int, int]:
    try:
        found = path.stat()
    except OSError:
        return 0, 0
    return found.st_mtime_ns, found.st_size
