"""A run's folder and its record."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from ..environments.cache import Environment
from ..errors import CondorError, InvalidInput, NotFound, WrongState
from ..paths import home_folder, locked, roots, state_folder
from ..records import Fields, RecordFormat
from ..submit import credential_choice
from ..units import count_of
from .options import Options

MAX_NAME_BYTES = 80
MAX_INPUTS = 10_000_000
_RECORD = "run.json"
_REPLACEMENT, _DELETED = "replacement-", ".deleted-"
_FREE_LOCK_TIMEOUT = 0.1  # Long enough for another reader to release the lock.
Shares = dict[str, int | list[int]]
Stamp = tuple[int, int]


@dataclass
class Attempt:
    """One submit of a run.

    `shares` maps each job's key to the size of its chunk, or to the positions in that chunk that it
    retries. The key is the chunk's number, plus a multiple of the run's `chunks` if a retry split
    the chunk.
    """

    shares: Shares
    schedd: str
    key: str  # The idempotency key of the submit.
    cluster: int | None = None
    over: bool = False  # Its jobs have ended, and all their results were returned.
    tag: str | None = None  # In its jobs' ads. If None, it follows from `key`.
    returns_files: bool = False  # Its nodes were taken not to share the folder.
    # The exit codes by which a job says that we guessed wrongly what its node has.
    retry_on: list[int] = field(default_factory=list)
    has_policy: bool = False  # Its jobs stop in time, and HTCondor runs them again.
    balanced: bool = False  # Its jobs take over each other's inputs.
    time_limit: int | None = None  # The seconds that its jobs were told they have.
    removals: int = 0  # How often in a row the site had removed the jobs that it replaces.
    kept: bool = False  # It has no jobs, but the outcomes of the run that this one has replaced.
    # For a step: its DAG's folder, and how its nodes' names begin. `cluster` is the DAG's manager.
    dag: str | None = None
    nodes: str = ""
    started: float = 0  # For a step. Its files replace those that are older.


@dataclass
class Record:
    """The content of run.json. docs/formats.md describes its fields."""

    id: str
    name: str
    created: float
    total: int
    chunks: int
    function: str  # This and `inputs` are fingerprints.
    inputs: str
    input_modules: list[str]
    options: Options
    attempts: list[Attempt] = field(default_factory=list)
    kind: str = "map"  # "map", "cell" or "executor".
    subfolder: str = ""  # Where its files are, if it replaced another run.
    modules: dict[str, list[str]] | None = None  # If None, `function` covers the modules too.
    notes: list[str] = field(default_factory=list)
    environment: Environment | None = None  # The layers that its jobs are sent.
    send_files: bool = False  # A node has turned out not to share the folder.
    fixed_shares: bool = False  # It was started with a `chunksize`.
    keep_warm: float = 0  # The seconds for which an executor's jobs wait for more calls.
    learned_limit: int | None = None  # The site has removed its jobs after about that long.
    pipeline: str | None = None  # The pipeline of which it is a step.

    def whole_shares(self) -> Shares:
        return {str(c): len(range(c, self.total, self.chunks)) for c in range(self.chunks)}

    def indices(self, attempt: Attempt, job: str) -> Sequence[int]:
        """The inputs of one job, in the order in which it takes them."""
        share = attempt.shares[job]
        chunk = range(int(job) % self.chunks, self.total, self.chunks)
        return chunk if isinstance(share, int) else [chunk[at] for at in share]

    def check_index(self, index: object) -> None:
        if not isinstance(index, int) or not 0 <= index < self.total:
            raise InvalidInput(
                f"There is no input {index!r:.60}.",
                f"The run has {count_of(self.total, 'input')}, and the first has the index 0.",
            )

    def __post_init__(self) -> None:
        """Raises ValueError if the numbers do not agree."""
        if not 0 <= self.chunks <= self.total <= MAX_INPUTS or not 0 <= self.created < 2**37:
            raise ValueError("its counts or its time are out of range")
        if not re.fullmatch(rf"({_REPLACEMENT}\w+)?", self.subfolder):
            raise ValueError("its subfolder has an invalid name")
        if any(len(each) != 2 for each in (self.modules or {}).values()):
            raise ValueError("a module lacks its path or its digest")
        for number, attempt in enumerate(self.attempts):
            if not re.fullmatch(r"[\w-]*", attempt.dag or ""):
                raise ValueError("the folder of a DAG has an invalid name")
            for job, share in attempt.shares.items():
                known = self.chunks and 0 <= int(job) < (self.chunks if not number else 2**63)
                if job != str(int(job)) or not known:
                    raise ValueError(f"there is no chunk {job[:20]}")
                chunk = str(int(job) % self.chunks)
                size = len(range(int(chunk), self.total, self.chunks))
                positions = share if isinstance(share, list) else []
                if positions and not 0 <= min(positions) <= max(positions) < size:
                    raise ValueError(f"a retry names an input that chunk {chunk} does not have")
                if number and chunk not in self.attempts[0].shares:
                    raise ValueError(f"chunk {chunk} is retried, but is not in the first attempt")

    @property
    def has_unconfirmed_submit(self) -> bool:
        """Whether the last submit is still going on, or was interrupted."""
        last = self.attempts[-1] if self.attempts else None
        return not (last.cluster or last.kept) if last else bool(self.total)


def _with_ticket_key(fields: Fields) -> Fields:
    """From version 5, the choice of credentials is among the submit keys."""
    options = dict(fields["options"])
    keys = credential_choice.keys_for(None, options.pop("forward_ticket", None))
    return fields | {"options": options | {"submit": options["submit"] | keys}}


class Store:
    """The files of one run. `files` is `folder`, or a subfolder if the run replaced another."""

    def __init__(self, name: str, subfolder: str = "", *, local: bool = False) -> None:
        """A new run is kept in the home, where every login node finds it, unless it is `local`."""
        valid = isinstance(name, str) and name.strip(" .") and name.isprintable()
        if not valid or len(name.encode()) > MAX_NAME_BYTES or name.endswith("\\"):
            raise InvalidInput(
                f"{name!r:.100} cannot be a run's name.",
                f"Use printable text of at most {MAX_NAME_BYTES} bytes, with no backslash at "
                "its end.",
            )
        self.name = name
        on_this_disk = state_folder("runs") / quote(name, safe="").replace(".", "%2E", 1)
        self._is_local = local or on_this_disk.exists()
        self.folder = on_this_disk if self._is_local else home_folder("runs") / on_this_disk.name
        self.files = self.folder / subfolder
        self._record = self.folder / _RECORD
        self._format = RecordFormat(
            Record,
            migrations=[dict, dict, dict, _with_ticket_key],  # Versions 2 to 4 only added fields.
            repair="If the file is damaged or cut short, start the run again with replace=True, "
            f"or delete it: {self._delete_command}",
        )

    @staticmethod
    def names() -> list[str]:
        """It includes folders that have no record, so that they can be listed and deleted."""
        found = set()
        for root in roots():
            with contextlib.suppress(OSError):  # The home may need a ticket.
                found |= {unquote(p.name) for p in root.glob("runs/[!.]*") if p.is_dir()}
        return sorted(found)

    def of(self, record: Record) -> Store:
        return Store(self.name, record.subfolder, local=self._is_local)

    def draft(self, subfolder: str | None = None) -> Store:
        """A run that will replace this one. Its record is in its subfolder until its `commit`."""
        subfolder = subfolder or f"{_REPLACEMENT}{uuid.uuid4().hex[:8]}"
        draft = Store(self.name, subfolder, local=self._is_local)
        draft._record = draft.files / _RECORD
        return draft

    def drafts(self) -> list[Store]:
        """The drafts that were never committed."""
        return [self.draft(p.parent.name) for p in self.folder.glob(f"{_REPLACEMENT}*/{_RECORD}")]

    def commit(self) -> None:
        self._record = self._record.replace(self.folder / _RECORD)

    def erase_others(self, keep: Iterable[str] = ()) -> set[Path]:
        """Delete what earlier runs of this name have left, apart from `keep`. Returns the paths."""
        needed = {self.files, self._record, *(self.folder / name for name in keep)}
        for path in (others := set(self.folder.iterdir()) - needed):
            with contextlib.suppress(OSError):
                path.unlink() if not path.is_dir() else shutil.rmtree(path)
        return others

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Turn an OSError, such as that of a full disk, into a CondorError."""
        try:
            yield
        except OSError as error:
            raise CondorError(
                f"Cannot store the run in {self.folder}: {error.strerror or error}.",
                "Nothing was queued. Free some space on that disk. To see the size of each run, "
                "use: jupyter-condor runs",
            ) from error

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Keep other submits, retries and deletes of this run out.

        A submit holds this lock while it calls the schedd, so a listing must never wait for it.
        """
        return locked(self.lock_file)

    @contextlib.contextmanager
    def locked_if_free(self) -> Iterator[bool]:
        """Like `locked`, but it does not wait. It yields whether it got the lock."""
        import filelock

        with contextlib.ExitStack() as stack:
            lock = filelock.FileLock(self.lock_file, _FREE_LOCK_TIMEOUT, poll_interval=0.01)
            with contextlib.suppress(filelock.Timeout):
                stack.enter_context(lock)
            yield lock.is_locked

    @property
    def lock_file(self) -> Path:
        # All names share 256 files, so that deleted runs leave no growing pile of them.
        folder_of = state_folder if self._is_local else home_folder
        return folder_of("locks") / f"run-{hashlib.sha256(self.name.encode()).digest()[0]}"

    def attempt_folder(self, number: int) -> Path:
        return self.files / f"attempt-{number + 1}"

    def exists(self) -> bool:
        return self._record.exists()

    def stamp(self) -> Stamp:
        """A value that changes whenever the record does."""
        try:
            found = self._record.stat()
        except FileNotFoundError as error:
            raise self.missing() from error
        return found.st_ino, found.st_mtime_ns

    def read(self) -> Record:
        if record := self._format.read(self._record):
            return record
        raise self.unsubmitted() if self.folder.exists() else self.missing()

    def read_submitted(self, wait: bool) -> tuple[Record, Stamp | None]:
        """Read the record without an attempt that is being submitted now, and return its stamp.

        Such an attempt has no jobs yet, and would be taken for an interrupted one. If it is left
        out, the stamp is None. If it is the first attempt, this waits or raises NotFound.
        """
        record = None
        if self.exists():
            stamp, record = self.stamp(), self.read()
            if not record.has_unconfirmed_submit:
                return record, stamp
        with self.locked_if_free() as is_ours:
            if is_ours:
                return self.read(), self.stamp()
        if record and record.attempts[1:]:
            del record.attempts[-1]
            return record, None
        if not wait:
            raise NotFound(
                f"The run {self.name!r} is still being submitted.",
                "It is listed by `jupyter-condor runs` as soon as its jobs are queued.",
            )
        with self.locked():
            return self.read(), self.stamp()

    def write(self, record: Record) -> None:
        self._format.write(self._record, record)

    def unsubmitted(self) -> WrongState:
        return WrongState(
            f"The run {self.name!r} has no jobs, because its submit was interrupted.",
            f"Make the same call again, or delete the run: {self._delete_command}",
        )

    @property
    def _delete_command(self) -> str:
        return f"jupyter-condor runs delete {shlex.quote(self.name)}"

    def missing(self) -> NotFound:
        known = ", ".join(map(repr, self.names()[:20]))
        return NotFound(
            f"There is no run called {self.name!r}.",
            f"Your runs are: {known}." if known else "Start one with pool.map(f, inputs, name=…).",
        )

    def size(self) -> int:
        """The size of all files of the run, in bytes."""
        total = 0
        for folder, _, files in os.walk(self.folder):
            for name in files:
                with contextlib.suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total

    def erase(self) -> None:
        """Delete the files. To a reader it is one step, and it works on a full disk too."""
        with contextlib.suppress(FileNotFoundError):
            self.files.rename(self.folder.with_name(f"{_DELETED}{uuid.uuid4().hex}"))
        for each in self.folder.parent.glob(f"{_DELETED}*"):  # A killed process may leave one.
            shutil.rmtree(each, ignore_errors=True)
