"""The files that the work writes in a slot that does not share its folder, ready to be returned."""

from __future__ import annotations

import hashlib
import os
import pickle
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from . import STAGED, full_disk
from .changes import Changes
from .loading import SCRATCH, placing
from .work_folder import WorkFolder

_STAGED = f"{SCRATCH}/{STAGED}"
_SMALL = 16 << 10
_END_BYTES = 4096
Entry = dict[str, Any]  # The fields of jupyter_condor.transfer.delivery.ReturnedFile.


class _Sent(NamedTuple):
    owner: int
    size: int
    digest: str
    end: bytes
    appended: bool


class NewFiles:
    """Each is copied into `STAGED`, because the next input may write the same name."""

    def __init__(self, folder: WorkFolder, job: str, watch: bool = False) -> None:
        os.makedirs(_STAGED, mode=0o700, exist_ok=True)
        self._folder, self._job = folder.path, job
        self._state = Path(_STAGED, f"state-{folder.number}")
        self._changes = Changes(folder.path, folder.is_ignored, watch)
        self._sent: dict[str, _Sent] = {}
        self._put_off: set[str] = set()
        self._appended: set[str] = set()

    def note_append(self, name: str) -> None:
        """Without the file's start, which is at home, what is appended must not replace it."""
        if not os.path.exists(f"{self._folder}/{name}"):
            self._appended.add(name)

    def take(self, owner: int, failed: bool = False, last: bool = False) -> list[Entry]:
        """The files that are new since the last call. `last` also takes those that were put off."""
        entries: list[Entry] = []
        for name in sorted({*self._changes.take(), *(self._put_off if last else ())}):
            try:
                entries += filter(None, [self._stage(name, owner, failed, last)])
            except (FileNotFoundError, PermissionError, IsADirectoryError):
                continue  # It was a temporary file.
        return entries

    def forget_sent(self) -> None:
        self._sent.clear()

    def save(self) -> None:
        """Hand over to the process that looks for files after this one has exited."""
        state = (self._changes.known, self._sent, self._put_off, self._appended)
        draft = self._state.with_suffix(".draft")
        full_disk.retrying(lambda: draft.write_bytes(pickle.dumps(state)))
        draft.replace(self._state)

    def resume(self) -> bool:
        if not self._state.exists():
            return False
        state = pickle.loads(self._state.read_bytes())
        self._changes.known, self._sent, self._put_off, self._appended = state
        return True

    def _stage(self, name: str, owner: int, failed: bool, last: bool) -> Entry | None:
        with open(f"{self._folder}/{name}", "rb") as file:
            status, before = os.fstat(file.fileno()), self._sent.get(name)
            grew = before if before and before.size < status.st_size else None
            if grew and _end_of(file, grew.size) != grew.end:
                grew = None
            # A log that every input adds to would otherwise be sent whole after each.
            if grew and not last and (failed or _SMALL < status.st_size < 2 * grew.size):
                self._put_off.add(name)
                return None
            blob, digest = f"{self._job}.{os.urandom(8).hex()}.file", hashlib.sha256()
            with open(os.open(f"{_STAGED}/{blob}", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as out:
                while block := file.read(min(placing.BLOCK_SIZE, status.st_size - out.tell())):
                    digest.update(block)
                    out.write(block)
                size = out.tell()
            end = _end_of(file, size)
        self._put_off.discard(name)
        if before and before.digest == digest.hexdigest():
            os.unlink(f"{_STAGED}/{blob}")
            return None
        earlier = before if last else grew  # Closing a file can rewrite its start.
        sent = _Sent(
            earlier.owner if earlier else owner,
            size,
            digest.hexdigest(),
            end,
            name in self._appended,
        )
        if not failed:
            self._sent[name] = sent
        entry = {"path": name, "blob": blob, "size": size, "sha256": sent.digest, "failed": failed}
        entry |= {"mode": status.st_mode & 0o777, "owner": sent.owner, "appended": sent.appended}
        return entry | {"replaces": earlier.digest if earlier else ""}


def _end_of(file: BinaryIO, size: int) -> bytes:
    return os.pread(file.fileno(), min(size, _END_BYTES), max(size - _END_BYTES, 0))
