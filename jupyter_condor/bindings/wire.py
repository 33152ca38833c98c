"""Length-prefixed JSON between a worker and its parent."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

EXPRESSIONS = " expressions"  # A key of a whole ad. No attribute can have this name.
GLIDEIN_ATTRIBUTES = ("GLIDEIN_Site", "IS_GLIDEIN", "GlideinType", "IsAnnex")  # Of a slot.
_LENGTH = struct.Struct("!I")


def send(channel: socket.socket, message: object) -> None:
    body = json.dumps(message, separators=(",", ":")).encode()
    channel.sendall(_LENGTH.pack(len(body)) + body)


def receive(channel: socket.socket) -> Any:
    """The next message. Raises EOFError if the other side is gone."""
    (length,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    return json.loads(_exactly(channel, length))


def _exactly(channel: socket.socket, count: int) -> bytearray:
    data = bytearray()
    while len(data) < count:
        piece = channel.recv(min(count - len(data), 1 << 20))
        if not piece:
            raise EOFError
        data += piece
    return data
