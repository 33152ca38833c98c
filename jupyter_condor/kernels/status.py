"""The status of your kernels and shells on this machine, whichever process serves them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ..errors import AmbiguousJob, NotFound
from ..model import JobInfo, Status
from ..units import format_duration, format_size
from . import control_socket, records

if TYPE_CHECKING:
    from .relay import Relay

Row = dict[str, Any]
_SIZES = ("cpus", "memory", "gpus", "time")
_MIN_PREFIX = 8  # Longer than a job's number is likely to be.
# JupyterLab starts a session under a random path, and gives it the notebook's path a moment later.
_TEMPORARY_PATH = re.compile(r"(.*/)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CONFINEMENTS = {
    "cgroup": "limit enforced",
    "watchdog": "limit monitored",
    "not enforced": "limit not enforced",
}


def running() -> list[Row]:
    """List the kernels and shells that have a slot or wait for one. No schedd is asked.

    Returns:
        One dict for each, oldest first, as `of` describes it.

    Example:
        >>> [(row["job_id"], row["state"]) for row in status.running()]
        [('ap1.example.org#12.0', 'running')]
    """
    pairs = ((record, of(record)) for record in _current())
    return [row for record, row in pairs if row["state"] != "away" or not record.expired]


def _current() -> list[records.Record]:
    """A kernel that moves has two records, and for a moment neither is the spare."""
    return list({r.fields.id: r for r in records.stored() if not r.fields.is_spare}.values())


def of(record: records.Record) -> Row:
    """Ask the process that serves a kernel for its status.

    Args:
        record: The kernel, from `find`.

    Returns:
        A dict as in the REST API, with `id`, `profile`, `notebook`, `job_id`, `state`, `summary`,
        `job`, `slot`, `usage`, `ticket`, `proxy`, `token`, `problem`, `request`, `can_move`,
        `move` and `saved`. The
        state is "queued", "starting", "running", "unreachable", "ended", or "away" if no process
        serves the kernel.
    """
    try:
        connection, row = control_socket.request(record.sockets, {})
    except OSError:
        return _row(record, "away", _away_summary(record))
    connection.close()
    return row


def _away_summary(record: records.Record) -> str:
    summary = "No Jupyter server is connected to it."
    if root := record.fields.server:
        summary += f" Start Jupyter in {root} to use it again, or stop it to free its slot."
    return summary


def find(id: str) -> records.Record:
    """Find a kernel or shell of yours on this machine.

    Args:
        id: Its job's id, such as "12.0", or at least the first eight characters of its kernel id.

    Returns:
        Its record, for `of` and `leftovers.stop`.

    Raises:
        NotFound: No kernel or shell has that id.
        AmbiguousJob: Several have it, on different schedds.
    """
    found = [record for record in _current() if _matches(record, id)]
    if len(found) > 1:
        names = " or ".join(record.fields.job for record in found)
        raise AmbiguousJob(
            f"The id {id} matches {len(found)} kernels.", f"Use the full id: {names}."
        )
    if not found:
        raise NotFound(
            f"{id[:80]!r} is not a kernel or shell of yours on this machine.",
            "To list them, run: jupyter-condor kernel status",
        )
    return found[0]


def _matches(record: records.Record, id: str) -> bool:
    job = record.fields.job
    names = (job, job.partition("#")[2])
    by_job = (bool(id) and id in names) or f"{id}.0" in names
    return by_job or (len(id) >= _MIN_PREFIX and record.fields.id.startswith(id))


def describe(record: records.Record, relay: Relay, job: JobInfo | None) -> Row:
    """Build the dict that `of` returns. Only the process that serves the kernel can call this.

    Args:
        record: The kernel's record.
        relay: Its connection to the slot.
        job: The last known state of its job, if there is one yet.
    """
    report, usage = relay.report, relay.usage
    if relay.end_reason:
        row = _row(record, "ended", relay.end_text)
    elif not report:
        idle = job is None or job.status is Status.IDLE
        row = _row(record, "queued" if idle else "starting", relay.notice)
    elif not relay.connected:
        row = _row(record, "unreachable", f"The connection to {report.host} is down.")
    else:
        memory = f"{format_size(usage.memory) if usage else '…'} of {format_size(report.memory)}"
        parts = [report.host, memory, _CONFINEMENTS[report.confinement]]
        parts += [f"{format_duration(usage.time_left)} left"] if usage and usage.time_left else []
        parts += ["copying files"] if relay.folder and relay.folder.is_sending else []
        parts += ["schedd stale"] if job and job.stale else []
        row = _row(record, "running", " · ".join(parts)) | {"usage": usage and usage.to_dict()}
    return row | {"job": job and job.to_dict(), "slot": report and report.to_dict()}


def _row(record: records.Record, state: str, summary: str) -> Row:
    path = record.fields.session.path if record.fields.session else None
    return {
        "id": record.fields.id,
        "profile": record.fields.name,
        "notebook": None if path and _TEMPORARY_PATH.fullmatch(path) else path,
        "job_id": record.fields.job,
        "state": state,
        "summary": summary,
        "job": None,
        "slot": None,
        "usage": None,
        "ticket": None,
        "proxy": None,
        "token": None,
        "problem": None,
        "request": {name: record.fields.profile.get(name) for name in _SIZES},
        "can_move": False,
        "move": None,
        "saved": None,
    }
