"""The worker process: answers its parent's calls until the parent exits or stops calling."""

from __future__ import annotations

import contextlib
import math
import signal
import socket
import sys
from collections.abc import Generator

from . import wire

IDLE_SECONDS = 150


def serve(channel: socket.socket) -> None:
    # The import exits the process on a broken config, and can hang on DNS.
    signal.alarm(IDLE_SECONDS)
    from .operations import OPERATIONS

    while True:
        # SIGALRM's default action ends us even inside the bindings, should our parent have died.
        signal.alarm(IDLE_SECONDS)
        call = wire.receive(channel)
        timeout = math.ceil(call["timeout"]) + 5
        signal.alarm(timeout)
        try:
            result = OPERATIONS[call["name"]](**call["arguments"])
            if isinstance(result, Generator):
                result = _send_parts(channel, result, timeout)
            reply = {"result": result}
        except Exception as error:
            reply = {"error": type(error).__name__, "text": str(error)}
        wire.send(channel, reply)


def _send_parts(channel: socket.socket, parts: Generator[object], timeout: int) -> object:
    """Returns what the generator returns."""
    while True:
        try:
            wire.send(channel, {"part": next(parts)})
        except StopIteration as end:
            return end.value
        signal.alarm(timeout)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=int(sys.argv[1])))
