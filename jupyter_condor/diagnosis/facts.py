"""What is gathered about a job before it is explained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..credentials.protocol import CredentialStatus
from ..model import Ad, JobInfo

MEMORY_STEP = 128  # A startd rounds each request up to this many MB.


@dataclass(frozen=True)
class Clause:
    """One of a job's requirements, with the job's own values filled in.

    `alone` counts the slots that meet it. `so_far` counts those that also meet all earlier clauses.
    `offered` has, for each attribute that it names, the values in the slots that it was tested on.
    """

    text: str
    alone: int
    so_far: int
    offered: dict[str, list[Any]]


@dataclass(frozen=True)
class Match:
    """How a job matches the pool's slots."""

    slots: int
    ever: int  # The slots that could run it if they were empty.
    now: int  # The slots that could run it now.
    max_memory: int
    clauses: list[Clause]
    elsewhere: str = ""  # Why it may get a slot that the collector does not list.


@dataclass(frozen=True)
class Backlog:
    """The owner's earlier jobs, which keep the schedd from offering this one for matching."""

    offered: int  # How many of an owner's jobs the schedd offers.
    top_priority: int  # The highest priority among the earlier jobs.


@dataclass(frozen=True)
class TimeFacts:
    """What the site's profile says about a job's time, in seconds."""

    limit: int | None = None
    longer: int | None = None  # What to ask for next.
    most: int | None = None
    instead_of_resubmit: str | None = None  # Set if a removed job cannot be queued again by a fix.


@dataclass(frozen=True)
class Facts:
    job: JobInfo
    ad: Ad
    stderr: str = ""  # The last lines only.
    slot_error: str = ""  # The last error in the event log.
    match: Match | None = None
    backlog: Backlog | None = None
    dag_reasons: Sequence[str] = ()  # For a DAG's manager that failed.
    dag_superseded_by: str | None = None
    time: TimeFacts = TimeFacts()
    credentials: Sequence[CredentialStatus] = ()  # The user's present ones, of a held job's kinds.
