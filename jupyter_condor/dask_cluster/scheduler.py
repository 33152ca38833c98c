"""Dask's scheduler, and what the cluster asks it. This file also runs in a slot."""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
import time
from typing import Any

import dask.config
from distributed import Scheduler, SchedulerPlugin, Security
from distributed.comm.addressing import get_address_host_port, unparse_host_port

REPLACE_IN = "condor_replace_in"  # A worker says after how many seconds it needs a successor.
_CONNECT_SECONDS = 8
_ROLES = ("client", "scheduler", "worker")


def new_keys() -> dict[str, str]:
    """One self-signed certificate and its key, which all parts of one cluster share."""
    made = Security.temporary()
    return {"cert": made.tls_client_cert, "key": made.tls_client_key}


def security_of(keys: dict[str, str]) -> Security:
    roles = {f"tls_{role}_{part}": keys[part] for role in _ROLES for part in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=keys["cert"], **roles)


def why_unreachable(address: str, security: Security) -> str:
    """It is empty if a connection can be made. Dask itself would keep trying for minutes."""
    context = security.get_connection_args("worker")["ssl_context"]
    try:
        plain = socket.create_connection(get_address_host_port(address), _CONNECT_SECONDS)
        # A process that is busy accepts the connection, and answers late.
        with plain, contextlib.suppress(socket.timeout):
            context.wrap_socket(plain).close()
    except OSError as error:
        return str(error.strerror or error)
    return ""


async def start(
    host: str, port: int, security: Security, dashboard: bool = False
) -> tuple[Scheduler, WorkerReport]:
    # Dask always serves HTTP, and anybody on this machine could read those pages.
    with dask.config.set({} if dashboard else {"distributed.scheduler.http.routes": []}):
        server = Scheduler(
            host=f"tls://{unparse_host_port(host, port)}",
            security=security,
            dashboard=dashboard,
            dashboard_address="127.0.0.1:0",
        )
    server.add_plugin(report := WorkerReport(server))
    return await server, report


class WorkerReport(SchedulerPlugin):
    """It checks each new worker, because Dask needs connections in both directions."""

    def __init__(self, server: Scheduler) -> None:
        self._server = server
        self._checks: set[asyncio.Task[None]] = set()
        self._replace_at: dict[str, float] = {}  # By address, for those that passed the check.
        self._news: dict[str, str] = {}  # By name: why it cannot be reached, or nothing.
        self.asked_at = 0.0  # When the cluster last asked for a report.
        server.handlers["condor_report"] = self._report
        server.handlers["condor_has_others"] = self._has_others
        server.handlers["condor_cancel"] = self._cancel

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._checks.add(check := asyncio.ensure_future(self._check(scheduler.workers[worker])))
        check.add_done_callback(self._checks.discard)

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self._replace_at.pop(worker, None)

    async def _check(self, worker: Any) -> None:
        replace_at = time.monotonic() + worker.extra.get(REPLACE_IN, math.inf)
        if why := await asyncio.to_thread(why_unreachable, worker.address, self._server.security):
            await asyncio.sleep(1)  # A worker that has just died is gone by then.
        is_there = worker.address in self._server.workers
        self._news[worker.name] = f"{worker.address} ({why})" if why and is_there else ""
        if is_there and not why:
            self._replace_at[worker.address] = replace_at

    def _report(self) -> dict[str, Any]:
        self.asked_at, workers = time.monotonic(), self._server.workers
        times = {workers[at].name: when for at, when in self._replace_at.items() if at in workers}
        news, self._news = self._news, {}
        leaving = [name for name, when in times.items() if when < self.asked_at]
        return {"ready": list(times), "leaving": leaving, "news": news}

    def _has_others(self, worker: str) -> bool:
        return any(each.address != worker for each in self._server.running)

    def _cancel(self, message: str) -> None:
        """End every wait for a result, because no worker will come."""
        for name, client in list(self._server.clients.items()):
            for key in [task.key for task in client.wants_what if task.state != "erred"]:
                self._server.stimulus_cancel([key], name, True, "no-workers", message)
