"""A job that runs the Dask scheduler, for a client that the nodes cannot reach."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from distributed.utils import get_ip

from . import scratch
from .shared import relay, scheduler

NO_CLIENT = 68
_FIRST_CONTACT_SECONDS = 120


def main(config: dict[str, Any]) -> int:
    scratch.enter_work_folder(config)  # It unpickles each graph, and so needs the local modules.
    return asyncio.run(_run(config))


async def _run(config: dict[str, Any]) -> int:
    security = scheduler.security_of(config["tls"])
    server, report = await scheduler.start(get_ip(config["schedd_host"]), 0, security)
    offers = relay.offer(config["ports"], config["token"], server.ip, server.port)
    ends = [asyncio.ensure_future(each) for each in (offers, server.finished())]
    # A client that was cut off closes no connection, and only stops asking.
    deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
    while time.monotonic() < (report.asked_at + config["grace"] if report.asked_at else deadline):
        if (await asyncio.wait(ends, timeout=1, return_when=asyncio.FIRST_COMPLETED))[0]:
            break
    await server.close()
    return 0 if report.asked_at else NO_CLIENT
