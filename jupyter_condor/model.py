"""The frozen values that every layer shares."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from .errors import CondorError, InvalidInput

Ad = dict[str, Any]

SPOOLING = 16  # The hold code of a job whose input is still on its way to the schedd.
_ID = re.compile(r"(?:([^#\s]+)#)?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:#[0-9]+)?")


class Expression(str):
    """The text of an attribute that is a ClassAd expression, and not a string."""

    def __repr__(self) -> str:
        return f"Expression({super().__repr__()})"


class Status(StrEnum):
    """A job's state, in the order of HTCondor's JobStatus numbers.

    UNKNOWN is ours. The job has left the queue, and no log or history tells how it ended.
    """

    IDLE = "idle"
    RUNNING = "running"
    REMOVED = "removed"
    COMPLETED = "completed"
    HELD = "held"
    TRANSFERRING = "transferring"
    SUSPENDED = "suspended"
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def number(self) -> int:
        """HTCondor's JobStatus for it."""
        return list(Status).index(self) + 1

    @classmethod
    def parse(cls, text: object) -> Status:
        """The status that a word names, in any case. It raises InvalidInput for another word."""
        try:
            return cls(str(text).strip().lower())
        except ValueError as error:
            raise InvalidInput(f"{text!r} is not a status.", f"Use {', '.join(cls)}.") from error


ENDED = frozenset({Status.COMPLETED, Status.REMOVED, Status.UNKNOWN})


def is_by_policy(reason: str | None) -> bool:
    """HTCondor adds the user's name to the reason if a person has asked for the action."""
    return bool(reason and "(by user " not in reason)


def counts_by_status(counts: Mapping[Any, int]) -> dict[str, int]:
    """Every status of HTCondor's, and ours only if it occurs."""
    shown = (each for each in Status if each is not Status.UNKNOWN or counts.get(each))
    return {each.value: counts.get(each, 0) for each in shown}


def parse_states(words: Iterable[object]) -> tuple[frozenset[Status], bool]:
    """The statuses among the words of a filter, and whether "failed" is one of the words."""
    given = {str(word).strip().lower() for word in words}
    try:
        return frozenset(map(Status.parse, given - {"failed"})), "failed" in given
    except InvalidInput as error:
        raise InvalidInput(error.message, f"Use {', '.join(Status)} or failed.") from error


@dataclass(frozen=True, slots=True, order=True)
class JobId:
    """A job's full name. As text it is, for example, `ap1.example.org#12.0`.

    Attributes:
        schedd: The name of its schedd.
        cluster: HTCondor's ClusterId, which all jobs of one batch share.
        proc: HTCondor's ProcId, its number within the batch.
    """

    schedd: str
    cluster: int
    proc: int

    @property
    def local(self) -> str:
        """The id as its own schedd knows it."""
        return f"{self.cluster}.{self.proc}"

    def __str__(self) -> str:
        return f"{self.schedd}#{self.local}"

    def __repr__(self) -> str:
        return f"<JobId {self}>"


class JobRef(NamedTuple):
    """An id as people type it. It may lack the schedd, or name a whole cluster."""

    schedd: str | None
    cluster: int
    proc: int | None

    @classmethod
    def parse(cls, text: object) -> JobRef:
        # As a float, 12.10 would silently become 12.1.
        found = None if isinstance(text, float) else _ID.fullmatch(str(text).strip())
        if not found:
            raise InvalidInput(
                f"{text!r} is not a job id.",
                'Write it as the text "12.0" or "ap1.example.org#12.0", or "12" for a whole batch.',
            )
        return cls(found[1], int(found[2]), int(found[3]) if found[3] else None)


@dataclass(frozen=True, slots=True)
class JobInfo:
    """What was last known about a job. Times are Unix seconds, and memory is in MB.

    Attributes:
        name: The batch name, or else the name of the program.
        since: When the job entered its present status.
        run_seconds: The wall-clock time of its runs that have ended.
        starts: How often it has started.
        host: The node on which it runs or last ran.
        in_queue: False once it has moved to the history.
        may_stay: Its `leave_in_queue` may keep it in the queue after its end.
        to_fetch: It was spooled from this machine or home, and its results are not fetched yet.
        removal_stuck: It was removed, but the schedd put it on hold instead.
        stale: Its schedd could not be asked, so the row may be out of date.
        dag_node: A DAG submitted it.
        progress: How far a notebook's job has got.
        description: Its submit key of that name, which is shown in place of the arguments.
        dag_file: The file of the DAG that it manages, if we submitted it.
        remove_reason: Why it was removed, in HTCondor's or the site's words.
        spooled_from: The machine that submitted it, while its results wait on the schedd.
    """

    id: JobId
    status: Status
    owner: str = ""
    name: str = ""
    command: str = ""
    arguments: str = ""
    submitted: int | None = None
    since: int | None = None
    run_seconds: int = 0
    starts: int = 0
    host: str | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_reason: str | None = None
    hold_code: int | None = None
    request_cpus: int | None = None
    request_memory: int | None = None
    memory_used: int | None = None
    in_queue: bool = True
    may_stay: bool = False
    to_fetch: bool = False
    removal_stuck: bool = False
    stale: bool = False
    dag_node: bool = False
    progress: str = ""
    description: str = ""
    dag_file: str = ""
    remove_reason: str | None = None
    spooled_from: str = ""

    @property
    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return self.status in ENDED

    @property
    def failed(self) -> bool:
        """Whether it completed with an exit code other than 0, or was killed by a signal."""
        return self.status is Status.COMPLETED and bool(self.exit_code or self.exit_signal)

    @property
    def state(self) -> str:
        """Its status, or "failed" for a job that completed with an error."""
        return "failed" if self.failed else self.status.value

    @property
    def stuck(self) -> bool:
        """Whether it is held, and not just while its input is spooled."""
        return self.status is Status.HELD and self.hold_code != SPOOLING

    @property
    def removed_by_policy(self) -> bool:
        """Whether the site's policy or its own has removed it. Otherwise a user is named."""
        return is_by_policy(self.remove_reason)

    @property
    def cause(self) -> tuple[object, ...]:
        """A key that is equal for jobs of one batch that are in one state for one reason."""
        waiting = self.stuck or self.status is Status.IDLE
        asked = (self.request_cpus, self.request_memory) if waiting else ()
        state = (self.status, self.hold_code, self.removal_stuck, self.exit_code, self.exit_signal)
        return (self.id.schedd, self.id.cluster, *state, self.removed_by_policy, *asked)

    @property
    def detail(self) -> str:
        """A few words to show beside the status."""
        if self.status is Status.HELD:
            prefix = "cannot be removed: " if self.removal_stuck else ""
            return f"{prefix}{self.hold_reason or ''}" if self.stuck else "uploading input"
        if self.status is Status.UNKNOWN:
            return "left the queue, and no history tells how"
        if self.removed_by_policy:
            return self.remove_reason or ""
        if self.exit_signal:
            return f"killed by signal {self.exit_signal}"
        if self.exit_code is not None:
            where = self.progress if self.progress.startswith("failed") else ""
            return where if self.failed and where else f"exit code {self.exit_code}"
        running = self.host and self.status is Status.RUNNING
        return f"{self.progress} on {self.host}".lstrip() if running else ""

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        row = {each.name: getattr(self, each.name) for each in fields(self)}
        place = {"schedd": self.id.schedd, "cluster": self.id.cluster, "proc": self.id.proc}
        derived = {"detail": self.detail, "failed": self.failed, "state": self.state}
        return row | place | {"id": str(self.id)} | derived


@dataclass(frozen=True, slots=True)
class Slot:
    """A slot of the pool. A partitionable slot includes all the dynamic slots made from it.

    Memory and disk are in MB. `containers` says whether it has Apptainer or Singularity, and
    `glidein` whether its machine has joined the pool only for a while.
    """

    name: str
    machine: str
    state: str
    cpus: int
    free_cpus: int
    memory: int
    free_memory: int
    disk: int
    gpus: int
    free_gpus: int
    containers: bool
    glidein: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        return asdict(self)


class Slots(list[Slot]):
    """The slots that a collector lists. `elsewhere()` says why there may be more, if there may."""

    elsewhere: Callable[[], str] = str


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a schedd or a collector could not be asked.

    Attributes:
        schedd: The schedd's name, or "collector " and the collector's name.
        code: The code of the error, as on a CondorError, which also has `message` and `hint`.
        advertised: The collector's counts of idle, running and held jobs for that schedd.
        pending: The answer is slow, but its deadline has not passed.
    """

    schedd: str
    code: str
    message: str
    hint: str
    advertised: dict[str, int] = field(default_factory=dict)
    pending: bool = False

    @property
    def of_collector(self) -> bool:
        """Whether it stands for a whole pool, whose schedds could not be listed."""
        return self.schedd.startswith("collector ")

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        return asdict(self)

    def __str__(self) -> str:
        counts = ", ".join(
            f"{count} {status}" for status, count in self.advertised.items() if count
        )
        listed = f"The collector counts {counts} there, for all users." if counts else ""
        return " ".join(filter(None, (self.message, listed, self.hint)))


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an action really did to one job.

    Attributes:
        status: The job's status afterwards, or None if that is not known.
        message: A sentence on what happened.
        changed: False if the job was left as it was.
        error: Why the action failed, if it did.
    """

    id: JobId
    status: Status | None
    message: str
    changed: bool = False
    error: CondorError | None = None

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        error = self.error.to_dict() if self.error else {"code": None, "hint": ""}
        result = {"id": str(self.id), "ok": not self.error, "changed": self.changed}
        return result | error | {"status": self.status, "message": self.message}

    def __str__(self) -> str:
        return str(self.error or self.message)

    def __repr__(self) -> str:
        return f"<Outcome: {self.message}>"


@dataclass(frozen=True, slots=True)
class Health:
    """Whether a schedd answers.

    Attributes:
        collector: The collector that lists it, or None for the default one.
        version: Its HTCondor version.
        local: Whether it runs on this machine.
        advertised: The collector's counts of its idle, running and held jobs, for all users.
        answered_at: When it last answered, in Unix seconds.
        problem: Why it cannot be asked, or None.
    """

    name: str
    collector: str | None
    version: str
    local: bool
    advertised: dict[str, int]
    answered_at: float | None
    problem: Problem | None

    @property
    def state(self) -> str:
        """Either "fine", "stale" if it answered earlier, or "problem" if it never has."""
        return "fine" if not self.problem else "stale" if self.answered_at else "problem"

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        since = self.answered_at if self.problem else None
        return asdict(self) | {"state": self.state, "stale_since": since}


@dataclass(frozen=True, slots=True)
class Batch:
    """The jobs of one cluster.

    Attributes:
        total: The number of jobs that were submitted.
        counts: The number of jobs in each status. Jobs that ended long ago may be missing.
        failed: How many of the completed jobs did not exit with 0.
        uploading: How many of the held jobs only wait for their input to be spooled.
        stale: Its schedd could not be asked, so the counts may be out of date.
        dag_node: A DAG submitted it.
        superseded_by: The batch that has rerun its failed jobs, or that is its DAG's latest run.
        removed_by_policy: How many of the removed jobs a policy has removed, as at a time limit.
    """

    schedd: str
    cluster: int
    name: str
    owner: str
    submitted: int | None
    total: int
    counts: dict[str, int]
    failed: int = 0
    uploading: int = 0
    stale: bool = False
    dag_node: bool = False
    superseded_by: str | None = None
    removed_by_policy: int = 0

    @property
    def id(self) -> str:
        """Such as `ap1.example.org#12`."""
        return f"{self.schedd}#{self.cluster}"

    @property
    def state(self) -> str:
        """Either "held" if any job needs help, "active" or "finished"."""
        if self.counts.get("held", 0) > self.uploading:
            return "held"
        active = any(n for status, n in self.counts.items() if status not in ENDED)
        return "active" if active else "finished"

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        return {"id": self.id, "state": self.state} | asdict(self)


@dataclass(frozen=True, slots=True)
class Fix:
    """One remedy that `fix` can apply to a job.

    Attributes:
        name: What to pass to `fix`.
        label: The words for a button.
        action: What is done to the job after the `changes`. "resubmit" queues a new job with them.
        changes: The submit keys that are edited.
        warning: Its side effect. A fix that has one is applied only if it is asked for by name.
    """

    name: str
    label: str
    action: Literal["edit", "release", "hold", "force_remove", "resubmit"]
    changes: dict[str, Any] = field(default_factory=dict)
    warning: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a job is in its state, and what can be done about it.

    Attributes:
        code: A word for the kind of cause, such as "memory".
        summary: The cause in one sentence.
        details: More paragraphs, such as HTCondor's own words and the end of stderr.
        fixes: The remedies that `fix` can apply, the best one first.
    """

    id: JobId
    code: str
    summary: str
    details: list[str] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        return asdict(self) | {"id": str(self.id)}

    def command_for(self, fix: Fix) -> str:
        """The shell command that applies one of its fixes."""
        named = f" --fix {fix.name}" if fix.warning or fix is not self.fixes[0] else ""
        return f"jupyter-condor fix {shlex.quote(str(self.id))}{named}"

    def __repr__(self) -> str:
        fixes = [f"{fix.label}: {self.command_for(fix)}" for fix in self.fixes]
        return "\n\n".join([self.summary, *self.details, *fixes])
