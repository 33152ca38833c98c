"""The parent's side of the bindings workers.

The bindings hold the GIL, ignore timeouts and can exit the process. So each call runs in a
worker, and a worker that passes its deadline is killed. This package also runs on an access point,
with Python 3.9 and only the standard library.
"""

from __future__ import annotations

import os
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Optional

from ..logs import timed
from ..units import count_of
from ..waiting import attempts
from . import wire
from .worker import IDLE_SECONDS

OnLog = Optional[Callable[[str], None]]
COMMAND = (sys.executable, "-P", "-m", f"{__package__}.worker")
_MAX_WORKERS_PER_DAEMON = 4
_MAX_IDLE_WORKERS = 3
_MAX_IDLE_BYTES = 100 << 20


class CallFailed(Exception):
    """A call went wrong. `kind` is "timeout", "exit" or the name of the bindings' exception."""

    def __init__(self, kind: str, text: str, log: str) -> None:
        super().__init__(kind, text, log)
        self.kind = kind
        self.text = text
        self.log = log  # Some causes are only ever written to stderr.


class _Worker:
    def __init__(self, env: Mapping[str, str], command: Sequence[str]) -> None:
        self._channel, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=env,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # A notebook's interrupt is not meant for it.
            )
        self._parent = os.getpid()
        self._used_at = time.monotonic()
        self.close = weakref.finalize(
            self, _end, self._parent, self._process, self._channel, self._log
        )

    @property
    def usable(self) -> bool:
        """False well before an idle worker would exit by itself, and in a forked child of ours."""
        fresh = time.monotonic() - self._used_at < IDLE_SECONDS - 30
        return fresh and self._parent == os.getpid() and self._process.poll() is None

    @property
    def is_too_large(self) -> bool:
        """The memory that a large query took is never given back."""
        try:
            with open(f"/proc/{self._process.pid}/statm") as file:  # The bindings need Linux.
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") > _MAX_IDLE_BYTES
        except OSError:
            return True

    def call(self, request: dict[str, Any], on_part: Callable[[Any], None], on_log: OnLog) -> Any:
        self._log.truncate(0)
        self._log.seek(0)  # The worker shares this offset.
        self._channel.settimeout(request["timeout"])
        try:
            wire.send(self._channel, request)
            if on_log:
                self._follow_log(request["timeout"], on_log)
            while "part" in (reply := wire.receive(self._channel)):
                on_part(reply["part"])
        except socket.timeout as error:
            raise CallFailed("timeout", f"{request['timeout']:g} s", self._stderr()) from error
        except (EOFError, ConnectionError) as error:
            raise CallFailed("exit", str(self._process.wait()), self._stderr()) from error
        self._used_at = time.monotonic()
        if "error" in reply:
            raise CallFailed(reply["error"], reply["text"], self._stderr())
        return reply["result"]

    def _follow_log(self, timeout: float, on_log: Callable[[str], None]) -> None:
        """Pass on what the worker and its children print, until it answers."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel, selectors.EVENT_READ)
            for _ in attempts(timeout, shortest=0, longest=0):
                if selector.select(0.2):
                    return
                on_log(os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace"))
        raise socket.timeout

    def _stderr(self) -> str:
        self._log.seek(0)
        return self._log.read(1 << 16).decode(errors="replace").strip()


def _end(
    parent: int, process: subprocess.Popen[bytes], channel: socket.socket, log: IO[bytes]
) -> None:
    if parent == os.getpid():
        process.kill()
        process.wait()
    channel.close()
    log.close()


class Bindings:
    """Workers for one HTCondor config. A call has a worker to itself, so it can stall no other."""

    def __init__(self, env: Mapping[str, str], command: Sequence[str] = COMMAND) -> None:
        self._env, self._command = dict(env), command
        self._idle: list[_Worker] = []
        self._free_workers: dict[str, threading.Semaphore] = {}
        self._lock = threading.Lock()

    def call(
        self,
        name: str,
        timeout: float,
        on_part: Callable[[Any], None] | None = None,
        daemon: str = "",
        on_log: OnLog = None,
        **arguments: object,
    ) -> Any:
        """Run one of `operations.OPERATIONS`. The timeout starts anew with each part.

        `daemon` names whom it asks. One that hangs ties up only a few workers. `on_log` is called
        now and then with all that the call has printed.
        """
        # Of the arguments only the constraint is logged. Others can hold an environment.
        about = str(arguments.get("constraint") or arguments.get("action") or "")[:200]
        with timed(f"call {name}({about}) to {daemon or 'the bindings'}") as call:
            ads = 0

            def count(part: list[Any]) -> None:
                nonlocal ads
                ads += len(part)
                if on_part:
                    on_part(part)

            request = {"name": name, "timeout": timeout, "arguments": arguments}
            result = self.send(daemon, request, count, on_log)
            call.outcome = count_of(ads, "ad") if on_part else "ok"
            return result

    def send(
        self, daemon: str, request: dict[str, Any], on_part: Callable[[Any], None], on_log: OnLog
    ) -> Any:
        """Give a request of `call` to a worker, once one is free for that daemon."""
        free_workers = self._free_workers.setdefault(
            daemon, threading.Semaphore(_MAX_WORKERS_PER_DAEMON)
        )
        if not free_workers.acquire(timeout=request["timeout"]):
            raise CallFailed("timeout", f"{request['timeout']:g} s", "")
        try:
            worker = self._take()
            try:
                result = worker.call(request, on_part, on_log)
            except BaseException:
                # It may be mid-call, or hold a security session that the daemon has forgotten.
                worker.close()
                raise
            self._give_back(worker)
            return result
        finally:
            free_workers.release()

    def close(self) -> None:
        """End the idle workers."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _take(self) -> _Worker:
        with self._lock:
            while self._idle:
                if (worker := self._idle.pop()).usable:
                    return worker
                worker.close()
        return _Worker(self._env, self._command)

    def _give_back(self, worker: _Worker) -> None:
        if worker.is_too_large:
            worker.close()
            return
        with self._lock:
            self._idle.append(worker)
            if len(self._idle) > _MAX_IDLE_WORKERS:
                self._idle.pop(0).close()
