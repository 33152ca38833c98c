"""The reader of job event logs. Following them costs the schedd nothing."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from ..model import JobId
from ..paths import state_folder
from .connection import Schedd

SUBMITTED = 0
EXECUTING = 1
EVICTED = 4
TERMINATED = 5
IMAGE_SIZE = 6
SHADOW_FAILED = 7
EDITED = 8  # HTCondor's generic event.
ABORTED = 9
SUSPENDED = 10
RESUMED = 11
HELD = 12
RELEASED = 13
POST_SCRIPT_ENDED = 16
REMOTE_ERROR = 21
DISCONNECTED = 22
RECONNECTED = 23
RECONNECT_FAILED = 24
SLOT_ERRORS = (REMOTE_ERROR, SHADOW_FAILED)
_HEAD = re.compile(
    r"^(\d{3}) \((\d{1,18})\.(\d{1,18})\.\d+\) ([\d/-]+[ T][\d:.]+Z?) ", re.MULTILINE
)
_END = b"\n...\n"
_MAX_READ_BYTES = 1 << 22


class Event(NamedTuple):
    code: int
    cluster: int
    proc: int
    stamp: str
    text: str
    utc_offset: int | None = None  # Of the machine that wrote it, in seconds. None means ours.

    @property
    def time(self) -> int:
        """In Unix seconds. The oldest log format has no year, so there it is the present."""
        try:
            moment = datetime.fromisoformat(self.stamp)
            if self.utc_offset is not None and not moment.tzinfo:
                moment = moment.replace(tzinfo=timezone(timedelta(seconds=self.utc_offset)))
            return min(int(moment.timestamp()), int(time.time()))
        except ValueError:
            return int(time.time())

    @property
    def hold(self) -> tuple[str, int | None]:
        """The reason and the code of a HELD event."""
        text = " ".join(self.text.split()).removeprefix("Job was held.")
        found = re.match(r"(.*) Code (\d{1,18}) Subcode", text)
        return (found[1].strip(), int(found[2])) if found else (text.strip(), None)

    @property
    def exit_code(self) -> int | None:
        return self.number(r"return value (\d+)")

    @property
    def memory_usage(self) -> int | None:
        """In MB."""
        return self.number(r"\b(\d+)\s+-\s+MemoryUsage")

    def number(self, pattern: str) -> int | None:
        """The first group of `pattern` in the text."""
        found = re.search(pattern, self.text)
        return int(found[1]) if found and len(found[1]) < 20 else None


def parse(record: str) -> Event | None:
    """One event. A writer that died may have left half of another in front of it."""
    if not (heads := list(_HEAD.finditer(record))):
        return None
    code, cluster, proc, stamp = heads[-1].groups()
    return Event(int(code), int(cluster), int(proc), stamp, record[heads[-1].end() :])


class EventLog:
    """Each `read` gives the events since the last. One that is half written waits for its end."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path = path
        self._offset = offset
        self._is_written = False

    @property
    def is_written(self) -> bool:
        """Whether HTCondor writes to it in the format that we read. Its first event tells."""
        if not self._is_written:
            with contextlib.suppress(OSError), self.path.open(errors="replace") as file:
                first = _HEAD.match(file.read(100))
                self._is_written = bool(first and int(first[1]) != EDITED)
        return self._is_written

    def read(self) -> Iterator[Event]:
        while data := self._new_bytes():
            yield from filter(None, map(parse, data.decode(errors="replace").split(_END.decode())))

    def _new_bytes(self) -> bytes:
        try:
            if (size := os.stat(self.path).st_size) == self._offset:
                return b""
            if size < self._offset:
                self._offset = 0
            with self.path.open("rb") as file:
                file.seek(self._offset)
                data = file.read(_MAX_READ_BYTES)
        except OSError:
            return b""
        whole, end, _ = data.rpartition(_END)
        self._offset += len(whole) + len(end) if end or len(data) < _MAX_READ_BYTES else len(data)
        return whole + end


def folder_of(schedd: Schedd) -> Path:
    """The folder of our own event logs for that schedd."""
    return state_folder("events", schedd.file_name)


def as_here(schedd: Schedd, event: Event) -> Event:
    """An event from the access point, with our paths and a time that we can read."""
    access = schedd.site.access
    if access.utc_offset is None:
        return event
    return event._replace(text=access.as_here(event.text), utc_offset=access.utc_offset)


def note_edit(schedd: Schedd, log: Path, job: JobId) -> None:
    """HTCondor logs no edits, so tell the other processes that follow this log."""
    access = schedd.site.access
    zone = None if access.utc_offset is None else timezone(timedelta(seconds=access.utc_offset))
    stamp = datetime.now(zone).strftime("%Y-%m-%d %H:%M:%S")
    access.append(log, f"{EDITED:03} ({job.local}.0) {stamp} Edited with jupyter-condor\n...\n")
