"""Keeping as many workers' jobs in the queue as the cluster is to have."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import CondorError, NoPool, Unreachable
from ..jobs.job import Job
from ..jobs.job_set import JobSet
from ..logs import log, tolerate
from ..model import JobInfo, Status
from ..tracking.watcher import Watcher
from . import endings
from .submitter import Submitter

_MAX_FAILURES = 3
_EXPLAIN_AFTER, _EXPLAIN_INTERVAL = 5, 60
_SUBMIT_AGAIN_AFTER = 10


@dataclass
class _Worker:
    job: Job
    batch: JobSet
    has_joined: bool = False
    is_leaving: bool = False  # Its time is nearly over, so it does not count.
    is_unwanted: bool = False
    unreachable: str = ""


class WorkerJobs:
    """A worker's name is its job's number, such as "12.0".

    `step` and `resize` call the schedd. The rest never blocks, so Dask's event loop can call it.
    `retire` has the scheduler move the results off some workers, and `warn` tells the user.
    """

    def __init__(
        self,
        submitter: Submitter,
        watcher: Watcher,
        local_address: str,
        retire: Callable[[list[str]], object],
        warn: Callable[[str], None],
    ) -> None:
        self._submitter, self._watcher, self._local_address = submitter, watcher, local_address
        self._retire, self._warn = retire, warn
        self._workers: dict[str, _Worker] = {}
        self._news: dict[str, str] = {}
        self._leaving: set[str] = set()
        self._lock, self._calling = threading.RLock(), threading.RLock()
        self._said: set[object] = set()
        self._failures, self._has_worked = 0, False
        self._explain_at = self._submit_at = 0.0
        self.target = 0
        self.ready: set[str] = set()
        self.problem: CondorError | None = None  # While there is one, no job is submitted.

    def note_report(self, report: Mapping[str, Any]) -> None:
        with self._lock:
            self._news |= report["news"]
            self.ready, self._leaving = set(report["ready"]), set(report["leaving"])

    @property
    def jobs(self) -> list[Job]:
        with self._lock:
            return [worker.job for worker in self._workers.values()]

    @property
    def plan(self) -> set[str]:
        with self._lock:
            names = self._counted()[: self.target]
            return {*names, *(f"not queued {n}" for n in range(self.target - len(names)))}

    def problem_with(self, count: int) -> CondorError | None:
        """Why that many workers will never be there."""
        with self._lock:
            may_join = not all(worker.has_joined for worker in self._workers.values())
            is_sure = self._failures >= _MAX_FAILURES or not may_join
            return self.problem if is_sure and len(self._workers) < count else None

    def try_again(self) -> None:
        with self._lock:
            self.problem, self._failures, self._submit_at = None, 0, 0
            self._said.clear()

    def drop(self, names: Iterable[str]) -> None:
        with self._lock:
            self.target -= len(self.plan & (names := set(names)))
            for name in names & set(self._workers):
                self._workers[name].is_unwanted = True

    def resize(self) -> list[str]:
        """Submit or remove jobs. Returns the warnings of a submit, and raises its errors."""
        with self._calling:
            with self._lock:
                counted = self._counted()
                missing = 0 if self.problem else self.target - len(counted)
                for name in counted[self.target :]:
                    self._workers[name].is_unwanted = True
                unwanted = [name for name, each in self._workers.items() if each.is_unwanted]
            if running := [name for name in unwanted if name in self.ready]:
                self._retire(running)
            self._remove(unwanted)
            if missing <= 0:
                return []
            batch = self._submitter.submit(missing)
            with self._lock:
                self._workers |= {job.id.local: _Worker(job, batch) for job in batch}
            self._explain_at = time.monotonic() + _EXPLAIN_AFTER
            return [each for each in batch.warnings if self._is_new(each)]

    def step(self) -> None:
        with self._calling:
            try:
                self._follow()
                for warning in self.resize() if time.monotonic() > self._submit_at else ():
                    self._warn(warning)
            except CondorError as error:
                if not isinstance(error, Unreachable):  # A schedd that is down may come back.
                    self.problem = error
                self._submit_at = time.monotonic() + _SUBMIT_AGAIN_AFTER
                self._warn_once(error.code, error)

    def _counted(self) -> list[str]:
        """Those that are best kept come first."""
        names = [n for n, w in self._workers.items() if not (w.is_leaving or w.is_unwanted)]
        return sorted(names, key=lambda name: name not in self.ready)

    def _follow(self) -> None:
        infos = {name: worker.job.info for name, worker in self._workers.items()}
        self._read_news()
        ended = [name for name, info in infos.items() if self._has_ended(self._workers[name], info)]
        if self._failures >= _MAX_FAILURES and not self.ready:  # The others would fail too.
            ended = list(self._workers)
        self._remove(ended)
        idle = [name for name, info in infos.items() if info.status is Status.IDLE]
        if idle and list(self._workers) == idle and time.monotonic() > self._explain_at:
            self._explain_at = time.monotonic() + _EXPLAIN_INTERVAL
            self._check_matching(self._workers[idle[0]].job)
        if self._workers:
            try:
                self._watcher.raise_if_pool_is_stopped()
            except NoPool:
                with self._lock:
                    self._workers.clear()
                raise

    def _read_news(self) -> None:
        with self._lock:
            news, self._news = self._news, {}
            for name, worker in self._workers.items():
                if name in self.ready:  # A job that was started again has its whole time again.
                    worker.is_leaving = name in self._leaving
                worker.unreachable = news.get(name, worker.unreachable)
                if news.get(name) == "" and not worker.has_joined:
                    worker.has_joined = self._has_worked = True
                    self._failures = 0
                    self.problem = None  # So the nodes that failed were exceptions.

    def _has_ended(self, worker: _Worker, info: JobInfo) -> bool:
        job = worker.job
        if worker.is_unwanted:
            return False
        if worker.unreachable:
            error = endings.unreachable_worker(job, worker.unreachable, bool(self._local_address))
            self._note_failure("unreachable", error)
        elif worker.has_joined and job.id.local not in self.ready and _was_evicted(info):
            # The same job would keep its old memory use, and could be evicted again for that.
            self._warn_once("evicted", endings.evicted(job, info))
        elif not (info.done or info.stuck):
            if worker.has_joined or not (failure := endings.cannot_start(job)):
                return False
            self._note_failure("in slot", failure)
        elif info.status is Status.REMOVED and not info.removed_by_policy:
            self.drop([job.id.local])  # The user has removed it, and so wants one less.
            if not self.target:
                self.problem = CondorError(
                    "The jobs of all Dask workers were removed.", "Call cluster.scale() for more."
                )
        elif info.exit_code == 0 and worker.has_joined:
            log.debug("The Dask worker in job %s has retired.", job.id)
        elif not self._submitter.correct_guess(job.id.cluster, info.exit_code):
            self._note_end(worker, info)
        return True

    def _note_end(self, worker: _Worker, info: JobInfo) -> None:
        kind = (info.status, info.exit_code, info.hold_code)
        if kind in self._said and (worker.has_joined or self.problem):
            self._failures += not worker.has_joined
            return  # Explaining it would cost the schedd a query for each job.
        failure = endings.of_job(worker.job, info, "worker", self._local_address)
        if worker.has_joined:
            self._warn_once(kind, failure)
        else:
            self._note_failure(kind, failure)

    def _note_failure(self, kind: object, error: CondorError) -> None:
        """One bad node is common. But a cluster that has never worked gets no further jobs."""
        self._failures += 1
        self._warn_once(kind, error)
        if self._failures >= _MAX_FAILURES or not self._has_worked:
            self.problem = error

    def _check_matching(self, job: Job) -> None:
        if error := endings.never_starts(job):
            self._warn_once("never", error)
            if self._watcher.schedd.site.personal:  # No machine will ever join it.
                self.problem = error
                self._remove(list(self._workers))

    def _remove(self, names: list[str]) -> None:
        """Those that have ended are removed too, because a spooled job would stay in the queue."""
        gone = [self._workers[name] for name in names]
        for batch in {id(worker.batch): worker.batch for worker in gone}.values():
            queued = [str(w.job.id) for w in gone if w.batch is batch and w.job.info.in_queue]
            with tolerate("remove the jobs of Dask workers"):  # `close` tries it again.
                batch.only(queued).remove()
        with self._lock:
            for name in names:
                del self._workers[name]

    def _is_new(self, kind: object) -> bool:
        is_new = kind not in self._said
        self._said.add(kind)
        return is_new

    def _warn_once(self, kind: object, error: CondorError) -> None:
        if self._is_new(kind):
            self._warn(str(error))


def _was_evicted(info: JobInfo) -> bool:
    return info.starts > {Status.IDLE: 0, Status.RUNNING: 1}.get(info.status, info.starts)
