"""Many streams over the input and output of one ssh command.

Both ends use this file, so it must run on Python 3.9 with only the standard library.
"""

from __future__ import annotations

import contextlib
import itertools
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import IO

from ..threads import ThreadGroup

_HEAD = struct.Struct("!BII")  # The kind, the stream, and a length.
_OPEN, _DATA, _CREDIT, _CLOSE, _PING = range(5)
_FRAME_BYTES = 1 << 16
_WINDOW_BYTES = 8 << 20  # A reader that has stopped holds up only its own stream.


class _Stream:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # An empty one is the end.
        self.credit = _WINDOW_BYTES
        self.is_closed = False
        self.changed = threading.Condition()

    def add_credit(self, count: int) -> None:
        with self.changed:
            self.credit += count
            self.changed.notify()

    def close(self) -> None:
        self.is_closed = True
        self.add_credit(0)
        self.arrived.put(b"")


class Multiplexer:
    """Each stream joins two sockets. The laptop opens them, and `accept` makes their other end."""

    def __init__(
        self,
        source: IO[bytes],
        sink: IO[bytes],
        accept: Callable[[], socket.socket] | None = None,
    ) -> None:
        self.heard_at = time.monotonic()
        self._source, self._sink, self._accept = source, sink, accept
        self._streams: dict[int, _Stream] = {}
        self._numbers = itertools.count()
        self.has_ended = False
        self._sending = threading.Lock()
        self._threads = ThreadGroup("stream")

    def open(self, connection: socket.socket) -> None:
        """The socket is closed when the stream ends."""
        number = next(self._numbers)
        self._send(_OPEN, number, 0)
        self._start(number, connection)

    def ping(self) -> None:
        self._send(_PING, 0, 0)

    def run(self) -> None:
        """Hand out what arrives, until the connection ends. It never waits for a stream."""
        try:
            while len(head := self._source.read(_HEAD.size)) == _HEAD.size:
                kind, number, count = _HEAD.unpack(head)
                data = self._source.read(count) if kind == _DATA else b""
                self.heard_at = time.monotonic()
                if kind == _OPEN and self._accept:
                    self._start(number, self._accept())
                elif stream := self._streams.get(number):
                    if kind == _DATA:
                        stream.arrived.put(data)
                    elif kind == _CREDIT:
                        stream.add_credit(count)
                    elif kind == _CLOSE:
                        stream.close()
        finally:
            self.has_ended = True
            for stream in self._streams.copy().values():
                stream.close()

    def _send(self, kind: int, number: int, count: int, data: bytes = b"") -> None:
        with self._sending, contextlib.suppress(OSError, ValueError):  # `run` sees the end too.
            self._sink.write(_HEAD.pack(kind, number, count) + data)
            self._sink.flush()

    def _start(self, number: int, connection: socket.socket) -> None:
        stream = self._streams[number] = _Stream(connection)
        if self.has_ended:
            stream.close()
        self._threads.start(lambda: self._send_all(number, stream))

    def _send_all(self, number: int, stream: _Stream) -> None:
        delivered = self._threads.submit(lambda: self._deliver(number, stream))
        with contextlib.suppress(OSError):
            while not stream.is_closed and (data := stream.socket.recv(_FRAME_BYTES)):
                self._send(_DATA, number, len(data), data)
                with stream.changed:
                    stream.credit -= len(data)
                    stream.changed.wait_for(lambda: stream.credit > 0 or stream.is_closed)
        if not stream.is_closed:
            self._send(_CLOSE, number, 0)
            stream.close()
        delivered.result()
        del self._streams[number]
        stream.socket.close()

    def _deliver(self, number: int, stream: _Stream) -> None:
        owed = 0
        while data := stream.arrived.get():
            with contextlib.suppress(OSError):  # Its last answer may still be waiting to be sent.
                stream.socket.sendall(data)
            if (owed := owed + len(data)) >= _WINDOW_BYTES // 8:
                self._send(_CREDIT, number, owed)
                owed = 0
        with contextlib.suppress(OSError):
            stream.socket.shutdown(socket.SHUT_RDWR)
