"""Records of any length on a connection, which is how variables leave and enter a kernel.

Both ends use this file: it is sent with each kernel job. So it must run on Python 3.9 with only
the standard library.
"""

from __future__ import annotations

import json
import pickle
import struct
from typing import Any

VERSION = 1
BLOCK_BYTES = 1 << 20
_MAX_JSON_BYTES = 16 << 20
_HEADER = struct.Struct("!BI")  # A block's kind and length.
_DATA, _END, _FAILURE = range(3)


class Broken(Exception):
    """The connection has ended, or the other end has given up. The text says why."""


class Stream:
    """A file for pickle, on anything with `sendall` and `recv_into`. A record reads as one file."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._left = 0  # The unread bytes of the current block.
        self._has_ended = False

    def write(self, data: Any) -> int:
        """A large array is not copied, because its kernel may have no memory to spare."""
        view = pickle.PickleBuffer(data).raw()
        for start in range(0, len(view), BLOCK_BYTES):
            self._send(_DATA, view[start : start + BLOCK_BYTES])
        return len(view)

    def end_record(self) -> None:
        self._send(_END, b"")

    def write_json(self, value: object) -> None:
        self.write(json.dumps(value).encode())
        self.end_record()

    def give_up(self, reason: str) -> None:
        self._send(_FAILURE, reason[:1000].encode(errors="replace"))

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while filled < len(view) and self._has_more():
            count = min(self._left, len(view) - filled)
            self._fill(view[filled : filled + count])
            filled, self._left = filled + count, self._left - count
        return filled

    def read(self, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self.readinto(buffer)])

    def readline(self) -> bytes:
        line = b""
        while not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return line

    def next_record(self) -> None:
        """Skip what is left of the record that is being read."""
        while self._has_more():
            self.read(self._left)
        self._has_ended = False

    def read_json(self) -> Any:
        text = b""
        while self._has_more():
            if len(text := text + self.read(self._left)) > _MAX_JSON_BYTES:
                raise Broken("the list of variables is too long")
        self.next_record()
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Broken("the list of variables is damaged") from error

    def _has_more(self) -> bool:
        while not self._left and not self._has_ended:
            self._fill(header := memoryview(bytearray(_HEADER.size)))
            kind, length = _HEADER.unpack(header)
            if kind > _FAILURE or length > BLOCK_BYTES or (kind == _END and length):
                raise Broken("the data is damaged")
            if kind == _FAILURE:
                self._fill(reason := memoryview(bytearray(length)))
                raise Broken(bytes(reason[:1000]).decode(errors="replace"))
            self._left, self._has_ended = length, kind == _END
        return not self._has_ended

    def _send(self, kind: int, data: bytes | memoryview) -> None:
        try:
            self._connection.sendall(_HEADER.pack(kind, len(data)) + data)
        except OSError as error:
            raise Broken("the connection was lost") from error

    def _fill(self, view: memoryview) -> None:
        while len(view):
            try:
                count = self._connection.recv_into(view)
            except OSError as error:
                raise Broken("the connection was lost") from error
            if not count:
                raise Broken("the connection was lost")
            view = view[count:]
