"""Reading a job's stdout and stderr, while it runs and after."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..access import tools
from ..access.access_point import AccessPoint
from ..errors import CondorError, NoAnswer, NotFound
from ..logs import dropped
from ..model import Ad, JobInfo, Status
from . import earlier_output, rows
from .connection import Schedd

Stream = Literal["stdout", "stderr"]
OUTPUT_ATTRIBUTES = (
    *("Iwd", "Out", "Err", "StreamOut", "StreamErr", "ShouldTransferFiles"),
    *("TransferOutputRemaps", "SUBMIT_Iwd", "SUBMIT_TransferOutputRemaps"),
)
_MAX_TAIL_BYTES = 4 << 20
_TAIL_TIMEOUT = 5
_BUFFERED = (
    "The job has written nothing yet. Programs buffer output that goes to a file; for Python, "
    "add environment = PYTHONUNBUFFERED=1."
)
_LEFT_IN_SLOT = (
    "No output was returned. If a job runs in a scratch folder, HTCondor returns its output only "
    "when the program exits, and not when the job is held or removed before that."
)


class OutputFiles(NamedTuple):
    """Where a job's output ends up, and which streams grow there while it runs."""

    stdout: str | None
    stderr: str | None
    streamed: tuple[Stream, ...]
    transfer: str
    folder: str

    @classmethod
    def of(cls, ad: Ad) -> OutputFiles:
        folder = rows.text(ad, "SUBMIT_Iwd") or rows.text(ad, "Iwd")
        remaps = remaps_of(ad)

        def path(attribute: str) -> str | None:
            name = rows.text(ad, attribute)
            return (
                None if name in ("", os.devnull) else os.path.join(folder, remaps.get(name, name))
            )

        streams: dict[Stream, str] = {"stdout": "StreamOut", "stderr": "StreamErr"}
        streamed = tuple(stream for stream, attribute in streams.items() if ad.get(attribute))
        return cls(path("Out"), path("Err"), streamed, rows.text(ad, "ShouldTransferFiles"), folder)


def remaps_of(ad: Ad) -> dict[str, str]:
    """The path to which each file is returned, by its name in the slot."""
    listed = rows.text(ad, "SUBMIT_TransferOutputRemaps") or rows.text(ad, "TransferOutputRemaps")
    pairs = (re.split(r"(?<!\\)=", each, maxsplit=1) for each in re.split(r"(?<!\\);", listed))
    return {p[0].strip(): re.sub(r"\\([;=])", r"\1", p[1].strip()) for p in pairs if p[1:]}


@dataclass(frozen=True)
class Chunk:
    """Bytes from `offset` of a stream that has `size` so far. `note` explains an empty one.

    With `tail_only`, both count from the start of the last part, which is all that the slot gives.
    """

    data: bytes = b""
    offset: int = 0
    size: int = 0
    note: str = ""
    tail_only: bool = False

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


def read(
    schedd: Schedd, job: JobInfo, files: OutputFiles, stream: Stream, offset: int, limit: int | None
) -> Chunk:
    """Up to `limit` bytes from `offset`, which counts from the end if it is negative."""
    path = files.stdout if stream == "stdout" else files.stderr
    if path is None:
        key = "output" if stream == "stdout" else "error"
        raise NotFound(
            f"Job {job.id} does not keep its {stream}.",
            f"Add a line such as `{key} = $(ClusterId).$(ProcId).{stream[3:]}` and submit again.",
        )
    nothing, access = Chunk(offset=max(offset, 0)), schedd.site.access
    active = job.status in (Status.RUNNING, Status.TRANSFERRING, Status.SUSPENDED)
    if not (active or job.starts or job.host or job.status in (Status.COMPLETED, Status.UNKNOWN)):
        # A file of that name is an earlier job's.
        return replace(nothing, note="The job has not started.")
    try:
        # The personal pool's slot shares every folder, also before the job has made its file.
        in_place = schedd.site.personal and files.transfer != "YES" and not job.to_fetch
        if active and not (in_place or _grows(access, job, files, stream, path)):
            chunk = _tail_from_slot(schedd, job, stream, offset, limit)
        else:
            chunk = Chunk(*_read_file(access, job, path, offset, limit)[:3])
        return (
            replace(chunk, note=_BUFFERED) if active and not (chunk.size or chunk.note) else chunk
        )
    except FileNotFoundError as error:
        if job.status is not Status.COMPLETED:
            return replace(nothing, note=_BUFFERED if active else _LEFT_IN_SLOT)
        raise NotFound(
            f"The {stream} of job {job.id} is not at {access.as_here(path)}.",
            "It was moved or deleted, or lies on a disk that this machine does not see.",
        ) from error
    except OSError as error:
        if error.errno == tools.NOT_A_FILE:
            message = f"{access.as_here(path)} is not a regular file."
            raise NotFound(message, "Send the job's output to a file.") from error
        raise CondorError(
            f"Cannot read {access.as_here(path)}: {error.strerror}.",
            "Check the permissions of that file and its folder.",
        ) from error


def _grows(
    access: AccessPoint, job: JobInfo, files: OutputFiles, stream: Stream, path: str
) -> bool:
    """Whether the running job writes to that file itself."""
    if stream in files.streamed or files.transfer == "NO":
        return True
    try:
        return files.transfer != "YES" and access.read(path, 0, 0).modified >= (job.since or 0) - 1
    except OSError:
        return False


def _read_file(
    access: AccessPoint, job: JobInfo, path: str, offset: int, limit: int | None
) -> tools.Piece:
    """If the job was rerun, its file may be the new job's by now."""
    if job.failed or job.status is Status.REMOVED:
        with contextlib.suppress(OSError):
            place = earlier_output.place_of(path, job.id.cluster)
            kept = _read_nearest(access, job, place, offset, limit)
            if kept.modified >= (job.submitted or 0):  # A new pool uses old numbers again.
                return kept
    return _read_nearest(access, job, path, offset, limit)


def _read_nearest(
    access: AccessPoint, job: JobInfo, path: str, offset: int, limit: int | None
) -> tools.Piece:
    """Our copy of an ended job's file is whole, and needs no connection."""
    if job.done and (here := access.path_here(path)):
        return tools.read_file(str(here), offset, limit)
    return access.read(path, offset, limit)


def _tail_from_slot(
    schedd: Schedd, job: JobInfo, stream: Stream, offset: int, limit: int | None
) -> Chunk:
    """Ask the slot. condor_tail gives only a stream's end, and does not say where that lies."""
    later = "All of it arrives when the job ends."
    nothing = Chunk(offset=max(offset, 0))
    if not (program := schedd.site.tool("condor_tail")):
        return replace(
            nothing, note=f"The output is in the slot, and there is no condor_tail here. {later}"
        )
    which = ["-no-stdout", "-stderr"] if stream == "stderr" else []
    command = [program, *schedd.tool_flags, "-maxbytes", str(_MAX_TAIL_BYTES), *which, job.id.local]
    try:
        done = schedd.site.access.run(command, schedd.site.env, _TAIL_TIMEOUT)
    except NoAnswer as error:
        dropped(f"read the output of job {job.id} in its slot", error)
        done = None
    if done is None or done.returncode:
        return replace(nothing, note=f"The output cannot be read from the slot just now. {later}")
    data, note = done.stdout, ""
    if len(data) >= _MAX_TAIL_BYTES:
        note = f"Only the last {_MAX_TAIL_BYTES >> 20} MB can be read from the slot. {later}"
        if offset > 0:
            return replace(nothing, note=note)
    start, count = tools.span(len(data), offset, limit)
    return Chunk(data[start : start + count], start, len(data), note, tail_only=bool(note))
