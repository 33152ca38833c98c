"""CondorCluster: what `Pool.dask` returns."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import logging
import os
import threading
import uuid
from collections.abc import Iterable
from typing import Any

from dask.utils import parse_timedelta
from distributed import Adaptive, Scheduler
from distributed.core import Status, rpc
from distributed.deploy.cluster import Cluster
from distributed.utils import NoOpAwaitable, format_dashboard_link, silence_logging_cmgr

from ..errors import CondorError, InvalidInput, WrongState
from ..jobs import credentials
from ..jobs.job_set import JobSet
from ..logs import log, tolerate, warn_caller
from ..paths import state_folder
from ..tasks.options import Options
from ..threads import ThreadGroup
from ..tracking.pool_connection import PoolConnection
from ..waiting import attempts
from . import address, options, orphans, relay, scheduler
from .scheduler_job import SchedulerJob
from .submitter import Submitter
from .worker_jobs import WorkerJobs

_REPORT_SECONDS = 0.2
_STEP_SECONDS = 0.25
_CLOSE_SECONDS = 5
_ADAPT_OPTIONS = ("interval", "wait_count", "target_duration", "worker_key", "Adaptive")


class CondorCluster(Cluster):
    """A Dask cluster with one worker in each job. A worker's name is its job's number.

    Attributes:
        security: The TLS key of this cluster, which `Client(cluster)` uses.
        scheduler: The scheduler, if it runs in this process.
    """

    def __init__(
        self,
        pool: PoolConnection,
        workers: int,
        for_workers: Options,
        for_nanny: dict[str, Any],
        for_scheduler: Options | None,
        dashboard: bool,
    ) -> None:
        super().__init__(name=uuid.uuid4().hex[:12], quiet=True)
        self.scheduler: Scheduler | None = None
        self._scheduler_job: SchedulerJob | None = None
        self._dashboard, self._pid = dashboard, os.getpid()
        self._threads, self._closing = ThreadGroup("dask"), threading.Lock()
        self._undo = contextlib.ExitStack()
        self._lost: CondorError | None = None
        self._is_disconnected = False
        try:
            self._set_up(pool, for_workers, for_nanny, for_scheduler)
            self.scale(workers)
        except BaseException:
            self.close()
            raise
        self._threads.start(self._maintain)
        atexit.register(self.close)

    def _set_up(
        self,
        pool: PoolConnection,
        for_workers: Options,
        for_nanny: dict[str, Any],
        for_scheduler: Options | None,
    ) -> None:
        watcher, keys = pool.submit_watcher(for_workers.schedd), scheduler.new_keys()
        schedd, self.security = watcher.schedd, scheduler.security_of(keys)
        self._max_workers = pool.settings.map_jobs
        self._undo.enter_context(silence_logging_cmgr(logging.WARNING))
        logging.getLogger("distributed.scheduler").addFilter(_is_no_cancellation)
        self._loop_runner.start()
        self._undo.callback(self._loop_runner.stop)
        folder = state_folder("dask", self.name)
        self._undo.callback(orphans.Guard(pool, schedd.name, folder).clean_up)
        submitter = Submitter(pool, schedd, folder, for_workers, "worker")
        if for_scheduler:
            own = Submitter(pool, schedd, folder, for_scheduler, "scheduler")
            job = self._scheduler_job = SchedulerJob(own, schedd, folder, keys)
            self.sync(job.end.start)
            self._undo.callback(self.sync, job.end.close)
            self._undo.callback(job.close_forward)
            contact = job.start()
        else:
            place = address.choose_address(schedd)
            self.scheduler, _ = self.sync(scheduler.start, *place, self.security, self._dashboard)
            self._undo.callback(self.sync, self.scheduler.close)
            contact = self.scheduler.address
        self.scheduler_comm = rpc(
            contact, connection_args=self.security.get_connection_args("client")
        )
        self._jobs = WorkerJobs(
            submitter, watcher, contact if self.scheduler else "", self._retire, self._warn
        )
        self._undo.enter_context(credentials.renewal_loop([watcher]))
        self._undo.callback(self._disconnect)
        self.sync(self._start)
        submitter.config = {"tls": keys, "address": self.scheduler_info["address"]}
        submitter.config |= {"limit": options.time_limit(pool, for_workers), "options": for_nanny}

    @property
    def jobs(self) -> JobSet:
        """The workers' jobs that are queued or running now."""
        jobs = self._jobs.jobs
        return JobSet([job.info for job in jobs], {job.id.schedd: job.watcher for job in jobs})

    def scale(self, n: int) -> Any:
        """Queue or remove jobs until there are `n` workers. One that leaves hands over its results.

        After workers have failed to start, this tries again.

        Raises:
            InvalidSubmit: The jobs were refused.
            WrongState: The cluster is closed.
        """
        options.check_count("n", n)
        if self.asynchronous:  # Dask's own loop calls this for `adapt`, and must not be blocked.
            self._jobs.target = n
            return NoOpAwaitable()
        self._require_running()
        self._jobs.try_again()
        before, self._jobs.target = self._jobs.target, n
        try:
            warnings = self._jobs.resize()
        except BaseException:
            self._jobs.target = min(before, n)
            raise
        for warning in warnings:
            warn_caller(warning)
        return None

    def adapt(self, minimum: int = 0, maximum: int | None = None, **more: Any) -> Adaptive:
        """Let the number of workers follow the work.

        Args:
            minimum: The fewest workers.
            maximum: The most workers. By default it is the setting `map_jobs`.
            more: `interval`, `wait_count`, `target_duration` and `worker_key`, as in Dask.
        """
        options.check_count("minimum", minimum)
        if maximum is None or maximum == float("inf"):
            maximum = max(self._max_workers, minimum)
        options.check_count("maximum", maximum)
        if maximum < minimum:
            raise InvalidInput("`maximum` is less than `minimum`.", "Raise it, or leave it out.")
        if unknown := sorted(set(more) - set(_ADAPT_OPTIONS)):
            raise InvalidInput(
                f"`adapt` does not take `{unknown[0]}`.",
                "Each job has one worker, so give `minimum` and `maximum`.",
            )
        self._require_running()
        self._jobs.try_again()
        # A slot is slow to get, so a worker is kept over a pause. Dask would wait for 3 s.
        return super().adapt(minimum=minimum, maximum=maximum, **{"wait_count": 30} | more)

    def scale_down(self, workers: Iterable[str]) -> None:
        """Remove the jobs of the workers that have these names."""
        self._jobs.drop(workers)

    @property
    def plan(self) -> set[str]:
        return self._jobs.plan

    @property
    def requested(self) -> set[str]:
        return self._jobs.plan

    @property
    def workers(self) -> set[str]:
        """The names of the workers that are running or asked for."""
        return self._jobs.plan

    @property
    def dashboard_link(self) -> str:
        port = self.scheduler_info["services"]["dashboard"] if self._dashboard else None
        return str(format_dashboard_link(relay.LOOPBACK, port)) if port else ""

    def wait_for_workers(self, n_workers: int, timeout: float | str | None = None) -> Any:
        """Wait for that many workers, or raise the error that keeps them from starting."""
        if self.asynchronous:
            return asyncio.to_thread(self.wait_for_workers, n_workers, timeout)
        options.check_count("n_workers", n_workers)
        for _ in attempts(parse_timedelta(timeout) or None):
            self._require_running()
            if len(self._jobs.ready) >= n_workers:
                return None
            if problem := self._jobs.problem_with(n_workers):
                raise problem.with_traceback(None)
        raise TimeoutError(
            f"Only {len(self._jobs.ready)} of {n_workers} workers have started in that time. To "
            "see why, call cluster.jobs.explain()."
        )

    def close(self, timeout: float | None = None) -> Any:
        """End the scheduler, remove the jobs and delete the key. It can be called again."""
        if self.asynchronous:  # As by `client.shutdown()`.
            self._threads.start(self.close)
            return NoOpAwaitable()
        if os.getpid() == self._pid:  # A forked child must leave the cluster alone.
            self._threads.stopping.set()
            with self._closing:
                self._undo.close()
                self.status = Status.closed
            atexit.unregister(self.close)
        return None

    async def _start(self) -> None:
        await super()._start()
        self._reports = asyncio.ensure_future(self._read_reports())

    async def _read_reports(self) -> None:
        try:
            while self.status == Status.running:
                self._jobs.note_report(await self.scheduler_comm.condor_report())
                if problem := self._jobs.problem_with(1):
                    await self.scheduler_comm.condor_cancel(message=str(problem))
                await asyncio.sleep(_REPORT_SECONDS)
        except OSError:
            self._is_disconnected = True

    def _maintain(self) -> None:
        while self._threads.sleep(_STEP_SECONDS):
            if self._is_disconnected or self._watch_worker_status_task.done():
                if self._scheduler_job:
                    self._lost = self._scheduler_job.why_lost()
                    self._warn(str(self._lost))
                self.close()
                return
            with self._closing:
                if not self._threads.stopping.is_set():
                    self._jobs.step()

    def _retire(self, names: list[str]) -> None:
        with tolerate("retire Dask workers", OSError):
            self.sync(self.scheduler_comm.retire_workers, names=names, close_workers=True)

    def _disconnect(self) -> None:
        async def disconnect() -> None:
            self.status = Status.closing
            if reports := getattr(self, "_reports", None):
                reports.cancel()
            await self._close()

        with tolerate("disconnect from the Dask scheduler", OSError):
            self.sync(disconnect, callback_timeout=_CLOSE_SECONDS)

    def _require_running(self) -> None:
        if self._lost or self.status != Status.running:
            raise self._lost or WrongState("The cluster is closed.", "Start one with pool.dask().")

    def _warn(self, message: str) -> None:
        self._log(message)
        log.warning("%s", message)


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """Dask logs a traceback for each request that is still open when its loop stops."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
