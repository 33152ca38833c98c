"""Messages and blocks of bytes over one stream to or from an access point.

Both ends use this file, so it must run on Python 3.9 with only the standard library.
"""

from __future__ import annotations

import json
import socket
import struct
import zlib
from typing import Any

from .. import errors

_LENGTH = struct.Struct("!I")


class Closed(Exception):
    """The other end is gone, or did not answer in time. It is no OSError, unlike a full disk."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *details: object) -> None:
        self.socket.close()

    def send(self, **message: object) -> None:
        self.send_block(zlib.compress(json.dumps(message, separators=(",", ":")).encode(), 3))

    def receive(self) -> dict[str, Any]:
        """The next message. If that is an error, it is raised."""
        message: dict[str, Any] = json.loads(zlib.decompress(self.receive_block()))
        if "error" in message:
            raise error_from(message["error"])
        return message

    def send_block(self, data: bytes) -> None:
        try:
            self.socket.sendall(_LENGTH.pack(len(data)) + data)
        except OSError as error:
            raise Closed from error

    def receive_block(self) -> bytearray:
        return self._exactly(_LENGTH.unpack(self._exactly(_LENGTH.size))[0])

    def _exactly(self, count: int) -> bytearray:
        data = bytearray(count)
        rest = memoryview(data)
        while rest:
            try:
                got = self.socket.recv_into(rest)
            except OSError as error:
                raise Closed from error
            if not got:
                raise Closed
            rest = rest[got:]
        return data


def error_from(fields: dict[str, str]) -> errors.CondorError:
    """The error whose `to_dict` gave these fields."""
    kinds = [e for e in vars(errors).values() if isinstance(e, type) and "code" in vars(e)]
    kind = next((e for e in kinds if vars(e)["code"] == fields["code"]), errors.CondorError)
    error: errors.CondorError = kind(fields["message"], fields["hint"])
    return error
