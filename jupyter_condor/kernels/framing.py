"""The tunnel's wire format. It is sent with each kernel job, so it must run on Python 3.9."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import socket
import struct
from typing import Any

CHANNELS = ("ack", "agent", "shell", "control", "stdin", "iopub", "terminal", "files")
MAX_MESSAGE_BYTES = 1 << 30
MAX_FRAMES = 10_000
LARGE = 1 << 18  # A frame of more bytes may be a view, and not `bytes`.
_HEADER = struct.Struct("!BQI")  # Channel, number, count of frames. Their lengths follow.
_READ_BYTES = 1 << 15


def _header(channel: str, number: int, frames: list[bytes]) -> bytes:
    lengths = struct.pack(f"!{len(frames)}Q", *map(len, frames))
    return _HEADER.pack(CHANNELS.index(channel), number, len(frames)) + lengths


def encode(channel: str, number: int, frames: list[bytes]) -> list[bytes]:
    """A message, in pieces. Large frames are not copied."""
    pieces = [_header(channel, number, frames), *frames]
    return pieces if sum(map(len, frames)) > LARGE else [b"".join(pieces)]


def _frame_offsets(data: bytearray | memoryview) -> list[int] | None:
    """Where the first message's frames lie, or None if too little is there. Raises ValueError."""
    if len(data) < _HEADER.size:
        return None
    channel, _, count = _HEADER.unpack_from(data)
    if channel >= len(CHANNELS) or count > MAX_FRAMES:
        raise ValueError("the data is not a tunnel message")
    start = _HEADER.size + 8 * count
    if len(data) < start:
        return None
    lengths = struct.unpack_from(f"!{count}Q", data, _HEADER.size)
    offsets = list(itertools.accumulate(lengths, initial=start))
    if offsets[-1] > MAX_MESSAGE_BYTES:
        raise ValueError("the message is too large")
    return offsets


class Reader:
    """Cuts a stream into messages. A large one is read straight into memory of its own."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._large: memoryview | None = None
        self._filled = 0

    def read_from(self, connection: socket.socket) -> int:
        if self._large:
            count = connection.recv_into(self._large[self._filled :])
            self._filled += count
            return count
        piece = connection.recv(_READ_BYTES)
        self._buffer += piece
        return len(piece)

    def take(self) -> tuple[str, int, list[bytes]] | None:
        """The next message, if all of it is there. Raises ValueError."""
        if self._large and self._filled < len(self._large):
            return None
        data = self._large or self._buffer
        if not (offsets := _frame_offsets(data)):
            return None
        if len(data) < offsets[-1]:
            if offsets[-1] > LARGE:
                self._large, self._filled = _allocate(offsets[-1]), len(data)
                self._large[: len(data)], self._buffer = data, bytearray()
            return None
        channel, number, _ = _HEADER.unpack_from(data)
        frames: list[Any] = [data[offsets[n] : offsets[n + 1]] for n in range(len(offsets) - 1)]
        del self._buffer[: offsets[-1]]
        self._large = None
        return CHANNELS[channel], number, [f if len(f) > LARGE else bytes(f) for f in frames]


def _allocate(size: int) -> memoryview:
    """Memory that costs nothing until it is written to. Huge pages make the writing faster."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError, AttributeError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)
