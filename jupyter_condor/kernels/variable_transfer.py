"""Jupyter's end of a connection for variables. A slot is not trusted, so pickles are only bytes."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec

from ..errors import CondorError, TooLarge
from ..units import format_size
from . import tunnel, variable_stream
from .records import Record
from .saved_variables import PICKLES, Fields, LeftBehind, Part, Saved, notebook_of, sentences
from .variable_stream import BLOCK_BYTES, Broken, Stream

T = TypeVar("T")
Check = Callable[[], None]  # It raises an error if the transfer is to end.
_CHECK_SECONDS = 0.1


class Greeting(msgspec.Struct):
    version: int
    python: Annotated[str, msgspec.Meta(pattern=r"^[0-9.]{1,9}\Z")]


class Contents(msgspec.Struct):
    parts: list[Part]
    left_behind: list[LeftBehind]
    has_data: bool  # Whether any variable is more than an imported module.


class Outcome(msgspec.Struct):
    restored: list[str]
    failed: list[LeftBehind]


class VariableTransfer:
    """One save or one load. Its methods raise `Broken` if the kernel does not do its part."""

    def __init__(self, connection: socket.socket, check: Check) -> None:
        self._connection, self._check = connection, check
        self._stream = Stream(self)
        self._python = ""

    @property
    def has_begun(self) -> bool:
        return bool(self._python)

    def wait_for_kernel(self) -> None:
        try:
            tunnel.send_hello(self._connection, {"received": 0})
        except OSError as error:
            raise Broken("the connection was lost") from error
        self._connection.settimeout(_CHECK_SECONDS)
        greeting = self._read(Greeting)
        if greeting.version != variable_stream.VERSION:
            raise Broken("another release of jupyter-condor has started this kernel")
        self._python = greeting.python

    def ask_for_contents(self, limit: int, memory: int | None) -> Contents:
        """The kernel then sends up to `limit` MB, for `receive`, and uses up to `memory` MB."""
        self._stream.write_json({"action": "save", "limit": limit << 20, "memory": memory})
        contents = self._read(Contents)
        if sum(part.size for part in contents.parts) > limit << 20:
            raise Broken("the kernel offers more than the limit")
        reason = f"over the limit of {format_size(limit)}"
        contents.left_behind = [
            each if each.reason else LeftBehind(each.name, reason, True)
            for each in contents.left_behind
            if each.name
        ]
        return contents

    def receive(
        self, record: Record, contents: Contents, limit: int, is_last: bool, mid_cell: bool = False
    ) -> Saved:
        """Store the parts in the kernel's folder. With `is_last`, a failure keeps those here."""
        fields = Fields(
            kernel=record.fields.id,
            notebook=notebook_of(record),
            job=record.fields.job,
            saved=time.time(),
            python=self._python,
            cell_was_running=mid_cell,
            parts=[],
            crc32=0,
            pending=[],
            left_behind=list(contents.left_behind),
        )
        saved = Saved(record.folder / secrets.token_hex(4), fields)
        with contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, saved.folder, ignore_errors=True)
            try:
                saved.folder.mkdir(0o700)
                self._receive_parts(saved, contents.parts, limit << 20)
            except (Broken, OSError) as error:
                why = f"cannot write to {record.folder}: {error}"
                why = str(error) if isinstance(error, Broken) else why
                if not (is_last and fields.parts):
                    raise Broken(why) from error
                missing = (part.name for part in contents.parts[len(fields.parts) :])
                fields.left_behind += [LeftBehind(name, why) for name in missing]
            undo.pop_all()
        fields.pending = [part.name for part in fields.parts]
        return saved

    def _receive_parts(self, saved: Saved, parts: list[Part], room: int) -> None:
        fields, end = saved.fields, 0
        handle = os.open(saved.folder / PICKLES, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            for part in parts:
                size, crc32 = 0, fields.crc32
                with open(handle, "wb", closefd=False) as file:
                    while block := self._stream.read(BLOCK_BYTES):
                        size, crc32 = size + len(block), zlib.crc32(block, crc32)
                        if end + size > room:
                            raise Broken("the kernel sent more than the limit")
                        file.write(block)
                self._stream.next_record()
                fields.parts.append(Part(part.name, size, part.continues))
                fields.crc32, end = crc32, end + size
        finally:
            with open(handle, "wb") as file:
                file.truncate(end)

    def send(self, saved: Saved) -> Outcome:
        fields = saved.fields
        if fields.python != self._python:
            raise Broken(f"they are from Python {fields.python}, and it has Python {self._python}")
        with _opened(saved.folder / PICKLES) as file:
            self._verify(saved, file)
            parts = msgspec.to_builtins(fields.parts)
            self._stream.write_json({"action": "load", "parts": parts, "wanted": fields.pending})
            for part in fields.parts:
                for start in range(0, part.size, BLOCK_BYTES):
                    self._stream.write(file.read(min(BLOCK_BYTES, part.size - start)))
                self._stream.end_record()
        return self._read(Outcome)

    def _verify(self, saved: Saved, file: BinaryIO) -> None:
        """A damaged pickle could crash the kernel, or load as another value."""
        crc32 = 0
        while block := file.read(BLOCK_BYTES):
            self._check()
            crc32 = zlib.crc32(block, crc32)
        if (crc32, file.tell()) != (saved.fields.crc32, sum(p.size for p in saved.fields.parts)):
            raise Broken(f"the file {saved.folder / PICKLES} is damaged")
        file.seek(0)

    def _read(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self._stream.read_json(), kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise Broken(f"the kernel's answer is not valid: {error}") from error

    # The stream uses these two. Pickling can take any time, so only `check` ends a wait.

    def sendall(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[self._patiently(self._connection.send, view) :]

    def recv_into(self, view: memoryview) -> int:
        return self._patiently(self._connection.recv_into, view)

    def _patiently(self, call: Callable[[Any], int], view: memoryview) -> int:
        while True:
            self._check()
            with contextlib.suppress(TimeoutError):
                return call(view)


def refuse_losses(contents: Contents, strict: bool) -> None:
    """Without `strict`, a move goes on if a variable can never be pickled."""
    label = "These variables would be left behind"
    if large := [each for each in contents.left_behind if each.too_large]:
        raise TooLarge(
            sentences(label, large)[0],
            "Delete some with `del`, raise the setting kernel_variables_limit, or force the move.",
        )
    if strict and contents.left_behind:
        raise CondorError(
            sentences(label, contents.left_behind)[0],
            "Save what you need of them, delete them with `del`, and move the kernel again.",
        )


@contextlib.contextmanager
def explained(doing: str, hint: str) -> Iterator[None]:
    try:
        yield
    except Broken as error:
        raise CondorError(f"The variables could not be {doing}: {error}.", hint) from error


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise Broken(f"cannot read {path}: {error.strerror}") from error
