"""The frozen values that every layer shares. `to_dict` gives a value's REST shape."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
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
    """A job's state, in the order of HTCondor's JobStatus numbers."""

    IDLE = "idle"
    RUNNING = "running"
    REMOVED = "removed"
    COMPLETED = "completed"
    HELD = "held"
    TRANSFERRING = "transferring"
    SUSPENDED = "suspended"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def number(self) -> int:
        return list(Status).index(self) + 1

    @classmethod
    def parse(cls, text: object) -> Status:
        try:
            return cls(str(text).strip().lower())
        except ValueError:
            raise InvalidInput(f"{text!r} is not a status.", f"Use {', '.join(cls)}.") from None


def parse_states(words: Iterable[object]) -> tuple[frozenset[Status], bool]:
    """The statuses among the words of a filter, and whether "failed" is one of the words."""
    given = {str(word).strip().lower() for word in words}
    try:
        return frozenset(map(Status.parse, given - {"failed"})), "failed" in given
    except InvalidInput as error:
        raise InvalidInput(error.message, f"Use {', '.join(Status)} or failed.") from None


@dataclass(frozen=True, slots=True, order=True)
class JobId:
    """A job's name, such as `ap1.example.org#12.0`."""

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
    """What was last known of a job. Times are Unix seconds, and memory is in MB."""

    id: JobId
    status: Status
    owner: str = ""
    name: str = ""
    command: str = ""
    arguments: str = ""
    submitted: int | None = None
    since: int | None = None  # When it entered this status.
    run_seconds: int = 0  # Of runs that have ended.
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
    may_stay: bool = False  # Its leave_in_queue may keep it there after its end.
    to_fetch: bool = False  # Spooled from this machine, and its results are not yet back.
    removal_stuck: bool = False  # It was removed, and came back as held.
    stale: bool = False  # Its schedd could not be asked.
    dag_node: bool = False
    progress: str = ""  # What a notebook's job last said of itself.
    description: str = ""  # Its submit key of that name, shown in place of the arguments.
    dag_file: str = ""  # Of a DAG's manager that we submitted.

    @property
    def done(self) -> bool:
        return self.status in (Status.COMPLETED, Status.REMOVED)

    @property
    def failed(self) -> bool:
        return self.status is Status.COMPLETED and bool(self.exit_code or self.exit_signal)

    @property
    def state(self) -> str:
        """Its status, or "failed" for a job that completed with an error."""
        return "failed" if self.failed else self.status.value

    @property
    def stuck(self) -> bool:
        """Held, and not just while its input uploads."""
        return self.status is Status.HELD and self.hold_code != SPOOLING

    @property
    def cause(self) -> tuple[object, ...]:
        """Equal for jobs of one batch that are in the same state for the same reason."""
        waiting = self.stuck or self.status is Status.IDLE
        asked = (self.request_cpus, self.request_memory) if waiting else ()
        state = (self.status, self.hold_code, self.removal_stuck, self.exit_code, self.exit_signal)
        return (self.id.schedd, self.id.cluster, *state, *asked)

    @property
    def detail(self) -> str:
        """A few words to show beside the status."""
        if self.status is Status.HELD:
            prefix = "will not go: " if self.removal_stuck else ""
            return f"{prefix}{self.hold_reason or ''}" if self.stuck else "uploading input"
        if self.exit_signal:
            return f"killed by signal {self.exit_signal}"
        if self.exit_code is not None:
            where = self.progress if self.progress.startswith("failed") else ""
            return where if self.failed and where else f"exit code {self.exit_code}"
        running = self.host and self.status is Status.RUNNING
        return f"{self.progress} on {self.host}".lstrip() if running else ""

    def to_dict(self) -> dict[str, Any]:
        row = {each.name: getattr(self, each.name) for each in fields(self)}
        place = {"schedd": self.id.schedd, "cluster": self.id.cluster, "proc": self.id.proc}
        derived = {"detail": self.detail, "failed": self.failed, "state": self.state}
        return row | place | {"id": str(self.id)} | derived


@dataclass(frozen=True, slots=True)
class Slot:
    """A slot, with all that was carved out of it. Memory and disk are in MB."""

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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a schedd could not be asked. `advertised` has the collector's counts for it."""

    schedd: str
    code: str
    message: str
    hint: str
    advertised: dict[str, int] = field(default_factory=dict)
    pending: bool = False  # The answer is slow, and its deadline has not passed.

    @property
    def of_collector(self) -> bool:
        """Whether it stands for a whole pool, whose schedds could not be listed."""
        return self.schedd.startswith("collector ")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        counts = ", ".join(
            f"{count} {status}" for status, count in self.advertised.items() if count
        )
        listed = f"The collector counts {counts} there, for all users." if counts else ""
        return " ".join(filter(None, (self.message, listed, self.hint)))


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an action really did to one job."""

    id: JobId
    status: Status | None
    message: str
    changed: bool = False
    error: CondorError | None = None

    def to_dict(self) -> dict[str, Any]:
        said = self.error.to_dict() if self.error else {"code": None, "hint": ""}
        result = {"id": str(self.id), "ok": not self.error, "changed": self.changed}
        return result | said | {"status": self.status, "message": self.message}

    def __str__(self) -> str:
        return str(self.error or self.message)

    def __repr__(self) -> str:
        return f"<Outcome: {self.message}>"


@dataclass(frozen=True, slots=True)
class Health:
    """Whether a schedd answers. With a `problem`, what we show of it is from `answered_at`."""

    name: str
    collector: str | None
    version: str
    local: bool
    advertised: dict[str, int]
    answered_at: float | None
    problem: Problem | None

    @property
    def state(self) -> str:
        return "fine" if not self.problem else "stale" if self.answered_at else "problem"

    def to_dict(self) -> dict[str, Any]:
        since = self.answered_at if self.problem else None
        return asdict(self) | {"state": self.state, "stale_since": since}


@dataclass(frozen=True, slots=True)
class Batch:
    """One cluster. `counts` is by status, and lacks jobs that ended before we looked.

    Of the completed jobs, `failed` did not exit with 0. Of the held ones, `uploading` need no help.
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
    superseded_by: str | None = None  # The batch of a later run of the same DAG.

    @property
    def id(self) -> str:
        return f"{self.schedd}#{self.cluster}"

    @property
    def state(self) -> str:
        if self.counts.get("held", 0) > self.uploading:
            return "held"
        active = any(
            n for status, n in self.counts.items() if status not in ("completed", "removed")
        )
        return "active" if active else "finished"

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "state": self.state} | asdict(self)


@dataclass(frozen=True, slots=True)
class Fix:
    """`changes` are made before the `action`. A fix with a `warning` must be asked for by name."""

    name: str
    label: str
    action: Literal["edit", "release", "hold", "force_remove"]
    changes: dict[str, Any] = field(default_factory=dict)
    warning: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    """One sentence on a job, then detail, then what `fix` can do. `code` is the kind of cause."""

    id: JobId
    code: str
    summary: str
    details: list[str] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"id": str(self.id)}

    def command_for(self, fix: Fix) -> str:
        named = f" --fix {fix.name}" if fix.warning or fix is not self.fixes[0] else ""
        return f"jupyter-condor fix {shlex.quote(str(self.id))}{named}"

    def __repr__(self) -> str:
        fixes = [f"{fix.label}: {self.command_for(fix)}" for fix in self.fixes]
        return "\n\n".join([self.summary, *self.details, *fixes])
