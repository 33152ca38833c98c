"""Started by ssh, with our folder there and the laptop's name. It talks on its stdin and stdout."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import socket
import sys
import time
from typing import IO

from jupyter_condor.access.multiplexer import Multiplexer
from jupyter_condor.threads import ThreadGroup

from . import processes
from .agent import Agent

_SILENCE_SECONDS = 600  # sshd may never notice that a laptop has gone to sleep.


def take_over(path: str) -> IO[str]:
    """End the agent of a connection that was cut, so that no submit of its is still under way."""
    file = open(path, "a+")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        for pid in processes.other_agents(sys.argv[1:]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError:
        pass  # Some network file systems have no locks.
    return file


def main(root: str, laptop: str, bindings: str, ready: str) -> None:
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.makedirs(folder := os.path.join(root, laptop), 0o700, exist_ok=True)
    with take_over(os.path.join(folder, f"lock-{socket.gethostname()}")):
        agent = Agent(root, folder, bindings)
        streams = Multiplexer(source, sink, agent.accept)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, frame: sys.exit())
        sink.write(f"\n{ready}\n".encode())
        sink.flush()
        try:
            connection = ThreadGroup("connection").submit(streams.run)
            while time.monotonic() - streams.heard_at < _SILENCE_SECONDS:
                with contextlib.suppress(Exception):
                    connection.result(10)
                if connection.done():
                    break
        finally:
            processes.end_descendants()
            agent.close()
            os._exit(0)  # A thread may still be reading stdin.


main(*sys.argv[1:])
