"""How an event from a job's log changes its row."""

from __future__ import annotations

import re
from dataclasses import replace

from ..diagnosis.holds import memory_used
from ..model import JobInfo, Status
from ..schedd import events
from ..schedd.events import Event

_STATUS_AFTER = {
    events.EXECUTING: Status.RUNNING,
    events.EVICTED: Status.IDLE,
    events.TERMINATED: Status.COMPLETED,
    events.SHADOW_FAILED: Status.IDLE,
    events.ABORTED: Status.REMOVED,
    events.SUSPENDED: Status.SUSPENDED,
    events.RESUMED: Status.RUNNING,
    events.HELD: Status.HELD,
    events.RELEASED: Status.IDLE,
    events.RECONNECT_FAILED: Status.IDLE,
}


def apply_event(row: JobInfo, event: Event) -> JobInfo:
    """The job's row after the event."""
    if event.code == events.IMAGE_SIZE:
        used = event.memory_usage
        used = used and memory_used(used, row.hold_reason, row.request_memory)
        return replace(row, memory_used=used) if used else row
    status = _STATUS_AFTER.get(event.code)
    is_final = (
        not row.in_queue and row.status is not Status.UNKNOWN
    ) or row.status is Status.COMPLETED
    if status is None or is_final or _is_out_of_order(event, row.status):
        return row
    changed = replace(row, status=status, stale=False, hold_reason=None, hold_code=None)
    if status is not row.status:
        now = event.time
        ran = max(now - row.since, 0) if row.status is Status.RUNNING and row.since else 0
        changed = replace(
            changed, since=now, run_seconds=row.run_seconds + ran, removal_stuck=False
        )
    if event.code == events.EXECUTING:
        slot = re.search(r"SlotName: (?:\S*@)?(\S+)|alias=([^&>]+)$", event.text)
        host = slot[1] or slot[2] if slot else row.host
        return replace(changed, host=host, starts=row.starts or 1)
    if event.code == events.HELD:
        reason, code = event.hold
        used = memory_used(row.memory_used, reason, row.request_memory)
        return replace(changed, hold_reason=reason, hold_code=code, memory_used=used)
    if event.code == events.TERMINATED:
        return replace(
            changed,
            memory_used=event.number(r"Memory \(MB\) +: +(\d+) +\d+ +\d+") or row.memory_used,
            exit_code=event.exit_code,
            exit_signal=event.number(r"\(signal (\d+)"),
            in_queue=row.may_stay,
        )
    if event.code == events.ABORTED:
        reason = event.text.partition("\n")[2].strip().partition("\n")[0]
        changed = replace(changed, remove_reason=reason or None)
    return replace(changed, in_queue=event.code != events.ABORTED or row.may_stay)


def _is_out_of_order(event: Event, status: Status) -> bool:
    """The schedd and the shadow write to the log independently of each other."""
    if event.code == events.RELEASED:
        return status is not Status.HELD
    ends = (events.HELD, events.ABORTED, events.TERMINATED)
    return status in (Status.HELD, Status.REMOVED) and event.code not in ends
