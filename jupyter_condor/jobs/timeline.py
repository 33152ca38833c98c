"""What happened to a job and what it used, from its event log and its ad."""

from __future__ import annotations

import re
import time
from dataclasses import asdict, dataclass
from typing import Any

from ..model import Ad, Status
from ..schedd import events, rows
from ..schedd.events import Event

_MAX_EVENTS = 200
_MAX_POINTS = 500
_WORDS = {
    events.SUBMITTED: "Submitted",
    events.EXECUTING: "Started",
    events.EVICTED: "Left its slot",
    events.TERMINATED: "Ended",
    events.SHADOW_FAILED: "Error",
    events.EDITED: "Edited",
    events.ABORTED: "Removed",
    events.SUSPENDED: "Suspended",
    events.RESUMED: "Resumed",
    events.HELD: "Held",
    events.RELEASED: "Released",
    events.REMOTE_ERROR: "Error",
    events.RECONNECT_FAILED: "Lost its slot",
    events.DISCONNECTED: "Disconnected",
    events.RECONNECTED: "Reconnected",
}
_DETAILS = {
    events.EXECUTING: r"SlotName: (\S+)",
    events.TERMINATED: r"termination \((.*)\)",
    events.EVICTED: r"Reason: (.*)",
}
_CPU = re.compile(r"Usr (\d+) (\d+):(\d+):(\d+), Sys (\d+) (\d+):(\d+):(\d+)\s+-\s+Run Remote")


@dataclass(frozen=True)
class Timeline:
    """Events are (time, what, detail). Points are (time, MB) and (time, CPUs in use on average)."""

    events: list[tuple[int, str, str]]
    memory: list[tuple[int, float]]
    cpu: list[tuple[int, float]]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def build(ad: Ad, logged: list[Event]) -> Timeline:
    happened, memory, cpu, started = [], [], [], None
    for event in logged:
        at = event.time
        if event.code in _WORDS:
            detail = re.search(_DETAILS.get(event.code, r"\n\s*(.*)"), event.text)
            happened.append((at, _WORDS[event.code], detail[1] if detail else ""))
        if event.code == events.EXECUTING:
            started = at
            memory.append((at, 0.0))
        if (used := event.memory_usage) is not None:
            memory.append((at, float(used)))
        if started and at > started and (spent := _CPU.search(event.text)):
            seconds = sum(
                int(n) * unit
                for n, unit in zip(spent.groups(), (86400, 3600, 60, 1) * 2, strict=True)
            )
            cpu += [(when, seconds / (at - started)) for when in (started, at)]
    status = rows.job_row("", ad).status if ad else Status.UNKNOWN
    now = int(time.time()) if status is Status.RUNNING else ad.get("EnteredCurrentStatus", 0)
    if megabytes := rows.number(ad, "MemoryUsage"):
        memory.append((now, float(megabytes)))
    begun = rows.number(ad, "JobCurrentStartDate")
    if (
        begun
        and now > begun
        and (status is Status.RUNNING or (not cpu and status is not Status.IDLE))
    ):
        spent_so_far = sum(ad.get(name) or 0 for name in ("RemoteUserCpu", "RemoteSysCpu"))
        cpu += [(when, spent_so_far / (now - begun)) for when in (begun, now)]
    memory = memory if any(megabytes for _, megabytes in memory) else []
    happened = happened or _from_ad(ad, status)
    return Timeline(happened[-_MAX_EVENTS:], memory[-_MAX_POINTS:], cpu[-_MAX_POINTS:])


def _from_ad(ad: Ad, status: Status) -> list[tuple[int, str, str]]:
    """The few dates that an ad has, for a job with no log that we can read."""
    dates = [("QDate", "Submitted"), ("JobCurrentStartDate", "Started")]
    if status not in (Status.IDLE, Status.RUNNING):
        dates.append(("EnteredCurrentStatus", status.capitalize()))
    return [(at, what, "") for name, what in dates if (at := rows.number(ad, name))]
