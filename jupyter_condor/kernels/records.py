"""What is stored about each kernel, so that other processes can find it or take it over."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

import msgspec

from ..credentials.protocol import Kind
from ..logs import tolerate
from ..paths import state_folder, state_root
from ..records import RecordFormat

_FOLDER, _FILE, _LOCK = "kernels", "record.json", "owner.lock"


class Identity(msgspec.Struct, frozen=True):
    """How the two ends authenticate each other. The agent gets the token and the certificate."""

    token: str
    certificate: str
    key: str

    def __repr__(self) -> str:
        return "Identity(<secret>)"


class LaunchRequest(msgspec.Struct, frozen=True):
    """How the agent starts a kernel. It ignores a repeated request with the same `id`."""

    id: str
    argv: list[str]
    env: dict[str, str]
    key: str
    signature_scheme: str

    def __repr__(self) -> str:
        return f"LaunchRequest({self.id})"


class NotebookSession(msgspec.Struct, frozen=True):
    """The arguments of Jupyter's `save_session`."""

    session_id: str
    path: str | None
    name: str | None
    type: str | None


class Fields(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The content of a kernel's record."""

    id: str
    name: str  # The name of its kernelspec, or "shell".
    cwd: str
    created: float
    profile: dict[str, Any]
    job: str
    sockets: str  # The folder of its Unix sockets.
    principal: str | None  # Whose ticket we forward to it.
    host: str
    port: int
    identity: Identity
    ssh_ports: list[int] = msgspec.field(name="pipe")
    grace: float
    last_withdrawal: float | None = None  # Each `forget` until then was followed by a new ticket.
    launch: LaunchRequest | None = msgspec.field(default=None, name="order")
    kernelspec: dict[str, Any] | None = None
    instance: str | None = None  # The random id of the agent that connected first.
    server: str | None = None  # The root folder of its Jupyter server.
    session: NotebookSession | None = None
    is_spare: bool = False  # The kernel is moving to this slot, or has just left it.
    owners: dict[Kind, str] = {}  # Whose proxy and token we forward to it.

    @property
    def all_owners(self) -> dict[Kind, str]:
        ticket: dict[Kind, str] = {"kerberos": self.principal} if self.principal else {}
        return ticket | self.owners


_FORMAT = RecordFormat(Fields, migrations=[dict])  # Version 2 has only added `owners`.


class Record:
    """A kernel's private folder, which is also its job's. Who holds its lock serves the kernel."""

    def __init__(self, folder: Path, fields: Fields) -> None:
        self.folder = folder
        self.fields = fields
        self._lock_file: IO[bytes] | None = None
        self._writing = threading.Lock()
        self._unsaved = False

    @classmethod
    def create(cls, fields: Fields) -> Record:
        """A new record that this process owns. Other processes see it after the first `save`."""
        record = cls(Path(tempfile.mkdtemp(dir=state_folder(_FOLDER))), fields)
        (record.folder / _LOCK).touch(0o600)
        record.claim()
        return record

    def __getitem__(self, name: str) -> Any:
        """A field by its name in the stored file. Programs get records from `status.find`."""
        stored_names = dict(
            zip(Fields.__struct_encode_fields__, Fields.__struct_fields__, strict=True)
        )
        return msgspec.to_builtins(getattr(self.fields, stored_names[name]))

    def save(self) -> None:
        """Write `fields` to disk. It does nothing unless this object owns the record."""
        with self._writing:
            if self._lock_file:
                _FORMAT.write(self.folder / _FILE, self.fields)

    def save_when_possible(self) -> None:
        """A full disk must not stop a kernel that has a job. Each `touch` then tries again."""
        self._unsaved = True
        with tolerate("save a kernel's record", OSError):
            self.save()
            self._unsaved = False

    def claim(self) -> bool:
        """Become the owner, unless there is one. The system frees the lock when an owner dies."""
        # filelock does not fit. It would create the folder of a deleted record again, and it
        # truncates the file, whose modification time says when the owner was last alive.
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            file = undo.enter_context((self.folder / _LOCK).open("r+b"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._lock_file = file
            undo.pop_all()
            return True
        return False

    def touch(self) -> None:
        """Record that the owner is alive."""
        with contextlib.suppress(OSError):
            os.utime(self.folder / _LOCK)
        if self._unsaved:
            self.save_when_possible()

    @property
    def expired(self) -> bool:
        """Whether the owner was last alive so long ago that the agent has exited."""
        with contextlib.suppress(OSError):
            return time.time() - (self.folder / _LOCK).stat().st_mtime > self.fields.grace + 5
        return True

    def release(self) -> None:
        with self._writing:
            if self._lock_file:
                self._lock_file.close()
            self._lock_file = None

    @property
    def sockets(self) -> str:
        """The sockets' folder, if it is still ours. It is in /tmp, where anyone can create it."""
        found = os.lstat(self.fields.sockets)
        if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
            raise FileNotFoundError(self.fields.sockets)
        return self.fields.sockets

    def delete_sockets(self) -> None:
        with contextlib.suppress(OSError):
            shutil.rmtree(self.sockets)

    def delete(self) -> None:
        with self._writing:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.delete_sockets()
        self.release()


def stored() -> list[Record]:
    """All records, oldest first. An unreadable one may be a newer release's, so it is skipped."""
    found = []
    for path in state_root().glob(f"{_FOLDER}/*/{_FILE}"):
        with tolerate("read a kernel's record"):
            if fields := _FORMAT.read(path):
                found.append(Record(path.parent, fields))
    return sorted(found, key=lambda record: record.fields.created)
