"""A short job that checks a slot from the inside."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..credentials import tickets
from ..errors import CondorError
from ..kernels import shell
from ..kernels.profiles import make_profile
from ..kernels.slot import KernelSlot
from ..tracking.pool_connection import PoolConnection
from ..waiting import wait_until
from .findings import Finding


def run(pool: PoolConnection, image: str | None) -> Iterator[Finding]:
    try:
        forward = "forwardable" in (ticket := tickets.ticket(pool.settings)).flags and ticket.valid
        profile = make_profile(
            pool, memory="256MB", image=image, forward_ticket=forward, folder_limit=0
        )
        slot = KernelSlot.submit(profile, pool.settings, str(uuid.uuid4()), "probe", Path.cwd())
        with contextlib.closing(slot):
            yield from _examine(slot, forward, pool.settings.submit_timeout)
    except CondorError as error:
        yield Finding("probe", "problem", f"The probe failed. {error.message}", hint=error.hint)


def _examine(slot: KernelSlot, forward: bool, timeout: float) -> Iterator[Finding]:
    slot.serve()
    relay = slot.relay
    wait_until(lambda: relay.report or relay.end_reason, timeout)
    if relay.end_reason or not (report := relay.report):
        evidence = relay.end_reason or f"The job got no slot in {timeout:g} s. {relay.notice}"
        yield Finding("probe", "problem", "No kernel could run here.", evidence)
        return
    yield Finding("probe", "ok", f"A probe job on {report.host} connected to this machine.")
    yield Finding(
        "probe limits",
        "ok" if report.confined else "warning",
        f"The probe job has {report.limits}.",
    )
    yield Finding("probe container", "ok", f"The probe job's container: {report.container}.")
    if forward:
        test = 'klist -s 2>/dev/null || { [ $? = 127 ] && [ -s "${KRB5CCNAME#FILE:}" ]; }'
        if shell.exit_code_of(slot.record, ["/bin/sh", "-c", test]):
            yield Finding(
                "probe ticket", "problem", "The probe job has no valid ticket.", "klist -s failed."
            )
        else:
            yield Finding("probe ticket", "ok", "The probe job has your ticket.")
