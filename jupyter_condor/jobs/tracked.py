"""TrackedJobs: the state behind a Job or a JobSet."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..model import JobId, JobInfo, Outcome, Problem
from ..tracking import spool
from ..tracking.watcher import Watcher
from .actions import Actions

_MIN_POLL_INTERVAL = 0.05


class TrackedJobs:
    """Some jobs, with the watchers of their schedds. The watchers keep their rows while it lives.

    `whole` has the clusters whose every job is meant, those not yet materialized too.
    """

    def __init__(
        self,
        first_rows: Iterable[JobInfo],
        watchers: Mapping[str, Watcher],
        problems: Sequence[Problem] = (),
        whole: Iterable[tuple[str, int]] = (),
    ) -> None:
        self.first_rows = list(first_rows)
        self.watchers = dict(watchers)
        self.problems = list(problems)
        self._whole = set(whole)
        self._polled_at = time.monotonic()
        self._poll_interval = _MIN_POLL_INTERVAL
        self._ids: dict[str, list[JobId]] = {}
        for row in self.first_rows:
            self._ids.setdefault(row.id.schedd, []).append(row.id)
        for watcher, ids in self.by_schedd():
            watcher.retain(self, {job.cluster for job in ids})

    def by_schedd(self) -> list[tuple[Watcher, list[JobId]]]:
        return [(self.watchers[name], ids) for name, ids in self._ids.items()]

    def by_batch(self) -> list[tuple[Watcher, int, set[int] | None]]:
        """Each cluster with the ProcIds of these jobs, or with None if all its jobs are meant."""
        procs: dict[tuple[str, int], set[int]] = {}
        for row in self.first_rows:
            procs.setdefault((row.id.schedd, row.id.cluster), set()).add(row.id.proc)
        return [
            (self.watchers[batch[0]], batch[1], None if batch in self._whole else own)
            for batch, own in procs.items()
        ]

    def subset(self, rows: list[JobInfo]) -> TrackedJobs:
        part = TrackedJobs(rows, self.watchers, self.problems)
        part._polled_at = self._polled_at
        return part

    def poll(self) -> None:
        """Read new events, and query a schedd if that is due."""
        if time.monotonic() - self._polled_at < self._poll_interval:
            return
        started = time.thread_time()
        for watcher, ids in self.by_schedd():
            watcher.poll(ids, self._polled_at)
        self._polled_at = time.monotonic()
        spent = time.thread_time() - started  # It is long for a huge set.
        self._poll_interval = min(max(_MIN_POLL_INTERVAL, 10 * spent), 1)

    def refresh(self) -> None:
        """Query the schedds now."""
        self._polled_at = -math.inf
        self.poll()

    def last_known(self, first_row: JobInfo) -> JobInfo:
        watcher = self.watchers[first_row.id.schedd]
        row = watcher.row(first_row.id) or first_row
        return replace(row, stale=True) if watcher.error and row.in_queue else row

    def current(self, first_row: JobInfo) -> JobInfo:
        self.poll()
        return self.last_known(first_row)

    def snapshot(self) -> list[JobInfo]:
        return list(map(self.last_known, self.first_rows))

    def infos(self) -> list[JobInfo]:
        self.poll()
        return self.snapshot()

    def counts(self) -> dict[str, int]:
        return {str(status): n for status, n in Counter(r.status for r in self.infos()).items()}

    def current_problems(self) -> list[Problem]:
        failing = [w.schedd.problem(w.error) for w, _ in self.by_schedd() if w.error]
        return failing + [each for each in self.problems if each.schedd not in self._ids]

    def fetch(self) -> list[JobId]:
        self.poll()
        return [job for watcher, ids in self.by_schedd() for job in spool.fetch(watcher, ids)]

    def catch_up(self) -> None:
        """Return when the files of those that have ended are here. Raises if one cannot be."""
        for watcher, ids in self.by_schedd():
            watcher.catch_up()
            access = watcher.schedd.site.access
            if access.declined:
                watcher.reconcile([job for job in ids if job not in watcher.files])
                folders = {files.folder for job in ids if (files := watcher.files.get(job))}
                for folder in filter(None, map(access.path_here, folders)):
                    access.require_arrived(folder)

    def act(self, action: Callable[[Actions], list[Outcome]]) -> list[Outcome]:
        outcomes = []
        for watcher, ids in self.by_schedd():
            whole = {cluster for schedd, cluster in self._whole if schedd == watcher.schedd.name}
            outcomes += action(Actions(watcher, ids, whole))
        return outcomes
