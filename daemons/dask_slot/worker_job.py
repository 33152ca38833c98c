"""A job that runs one Dask worker, and retires it before the job's time limit."""

from __future__ import annotations

import asyncio
import contextlib
import random
import sys
import time
from typing import Any, NamedTuple

import dask.config
from distributed import Nanny, Worker

from . import scratch
from .shared import scheduler

NO_SCHEDULER, NO_TIME, NOT_LOADED = 69, 70, 79
_START_SECONDS = 300
_CHECK_SECONDS = 0.5


class Timetable(NamedTuple):
    """The steps of a retirement, in Unix time."""

    replace: float  # The cluster queues a successor.
    drain: float  # The worker starts no more tasks, and hands over its results.
    leave: float  # It stops waiting for its tasks, and for a worker that takes the results.
    end: float  # The job ends, whatever is left.

    @classmethod
    def of(cls, start: float, limit: float) -> Timetable:
        margin, window = min(max(limit / 10, 4), limit / 4, 120), min(limit / 5, 600)
        leave = start + limit - margin
        # Workers that started together must not all stop together.
        drain = leave - window * random.uniform(0.5, 1)
        return cls(leave - 2 * window, drain, leave, leave + margin / 2)


class RetiringWorker(Worker):
    """Dask's own `lifetime` would abandon running tasks, and start anew after each restart."""

    def __init__(self, *args: Any, timetable: Timetable | None, **options: Any) -> None:
        super().__init__(*args, **options)
        if timetable:
            self.startup_information[scheduler.REPLACE_IN] = lambda _: (
                timetable.replace - time.time()
            )
            self.loop.add_callback(self._retire, timetable)

    async def _retire(self, timetable: Timetable) -> None:
        await asyncio.sleep(timetable.drain - time.time())
        with contextlib.suppress(OSError, asyncio.TimeoutError):
            await asyncio.wait_for(self._drain(), timetable.leave - time.time())
        self.periodic_callbacks["heartbeat"].stop()  # The scheduler would warn of a late one.
        with contextlib.suppress(OSError):
            await self.scheduler.retire_workers(workers=[self.address], remove=True)
        await self.close(executor_wait=False, reason="time-limit")

    async def _drain(self) -> None:
        while self.data or self.state.executing_count:
            if await self.scheduler.condor_has_others(worker=self.address):
                moved = await self.scheduler.retire_workers(workers=[self.address], remove=False)
                if moved and not self.state.executing_count:
                    return
            await asyncio.sleep(_CHECK_SECONDS)


def main(config: dict[str, Any]) -> int:
    timetable = config["limit"] and Timetable.of(scratch.job_start(), config["limit"])
    if timetable and time.time() > timetable.leave:
        return _fail(NO_TIME, "Its time was nearly over when its Python had started.")
    if not scratch.enter_work_folder(config):
        return _fail(scratch.NO_FOLDER, "The node does not see the working folder.")
    security = scheduler.security_of(config["tls"])
    if why := scheduler.why_unreachable(config["address"], security):
        return _fail(NO_SCHEDULER, why)
    job, slot = scratch.numbers_in_ad("job"), scratch.numbers_in_ad("machine")
    options = {
        "nthreads": slot.get("cpus") or 1,
        "memory_limit": slot.get("memory", 0) << 20,
        "local_directory": str(scratch.SCRATCH),
        "death_timeout": _START_SECONDS,
        **config["options"],
        "name": f"{job['clusterid']}.{job['procid']}",
        "security": security,
        "worker_class": RetiringWorker,
        "timetable": timetable,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
    }
    # Dask always serves HTTP, and anybody on the node could read those pages.
    dask.config.set({"distributed.worker.http.routes": []})
    try:
        asyncio.run(_run(config["address"], options, timetable))
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:  # Dask's own error only says that something has failed.
            cause = cause.__cause__
        return _fail(NOT_LOADED, " ".join(f"{type(cause).__name__}: {cause}".split()))
    return 0


async def _run(address: str, options: dict[str, Any], timetable: Timetable | None) -> None:
    nanny = await Nanny(address, **options)
    try:
        await asyncio.wait_for(nanny.finished(), timetable.end - time.time() if timetable else None)
    except asyncio.TimeoutError:  # A task that holds the GIL keeps the worker from retiring.
        await nanny.close(timeout=1, reason="time-limit")


def _fail(code: int, why: str) -> int:
    print(why, file=sys.stderr)
    return code
