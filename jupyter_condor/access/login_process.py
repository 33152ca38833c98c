"""The process that holds the one ssh login to a host, for all of the user's other processes.

It ends when there is no connection and it may not make one. An answer passes through it to ssh,
and is kept nowhere.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import secrets
import shlex
import signal
import socket
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from .. import paths
from ..errors import CondorError, Disconnected, LoginFailed, WrongState
from ..logs import tolerate
from ..threads import ThreadGroup
from ..waiting import attempts
from . import login_status
from .channel import Channel, Closed
from .connection import Connection
from .login_status import (
    CONNECTED,
    CONNECTING,
    DISCONNECTED,
    FAILED,
    FORMAT,
    PROTOCOL,
    RECONNECTING,
    LoginStatus,
    Question,
)
from .ssh_session import PATIENCE_SECONDS, Choices, SshSession

_LINGER_SECONDS = 3
_LONGEST_PAUSE = 15
_ANSWER_SECONDS = 300
_IS_NO_SECRET = re.compile(r"\(yes/no|type 'yes'")


class LoginProcess:
    def __init__(self, host: str) -> None:
        self._host, self._folder = host, login_status.folder_of(host)
        self.status = LoginStatus(host)
        with tolerate("read the state of the last login"):
            self.status = FORMAT.read(login_status.status_file(host)) or self.status
        self.status.state = DISCONNECTED if self.status.state != FAILED else FAILED
        self._session: SshSession | None = None
        self._connection: Connection | None = None
        self._choices = Choices([], "", {}, {})
        self._answer: Future[str] = Future()
        self._ended_by: CondorError | None = None  # Why we have ended the ssh program ourselves.
        self._may_ask, self._shown_to = False, 0
        self._idle_since: float | None = time.monotonic()
        self._lock = threading.Lock()
        self._retry, self._stop = threading.Event(), threading.Event()
        self._threads = ThreadGroup("login")

    def serve(self, listener: socket.socket) -> None:
        listener.settimeout(0.5)
        while True:
            with contextlib.suppress(TimeoutError):
                self._threads.start(functools.partial(self._handle, Channel(listener.accept()[0])))
            if self._idle_since and time.monotonic() - self._idle_since > _LINGER_SECONDS:
                self._lock.acquire()  # No login can begin any more.
                if self._idle_since:
                    return
                self._lock.release()

    def disconnect(self) -> None:
        self._stop.set()
        self._retry.set()
        self._answer.cancel()
        if session := self._session:
            session.close(patience=5 if self.status.state == CONNECTED else 0)
        for _ in attempts(30, shortest=0.01):
            if self._idle_since:
                break
        self._set(state=DISCONNECTED, problem=None)

    def kill_ssh(self) -> None:
        self._stop.set()
        if self._session:
            self._session.kill()

    def _handle(self, channel: Channel) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(Closed):
            stack.enter_context(channel)
            request = channel.receive()
            try:
                if request["do"] == "open":
                    self._open(channel, request["protocol"])
                    stack.pop_all()
                elif request["do"] == "ask":
                    channel.send(answer=self._ask(request["text"], request["kind"]))
                else:
                    self._obey(request)
                    channel.send(status=FORMAT.to_dict(self._current_status()))
            except CondorError as error:
                channel.send(error=error.to_dict())

    def _current_status(self) -> LoginStatus:
        """A caller learns of a lost connection before the thread that makes the next one does."""
        status, connection = replace(self.status), self._connection
        if status.state == CONNECTED and (not connection or connection.streams.has_ended):
            status.state = RECONNECTING
        return status

    def _open(self, channel: Channel, protocol: int) -> None:
        if protocol != PROTOCOL:
            raise WrongState(
                f"Another release of jupyter-condor has made the login to {self._host}.",
                "Run `jupyter-condor disconnect`, restart Jupyter, and connect again.",
            )
        if not (connection := self._connection):
            raise self._current_status().not_connected()
        connection.streams.open(channel.socket)

    def _obey(self, request: dict[str, Any]) -> None:
        if request["do"] == "connect":
            self._connect(Choices(**request["choices"]), request["may_ask"])
        elif request["do"] == "disconnect":
            self.disconnect()
        elif request["do"] == "answer":
            with self._lock:
                if not self.status.question or self.status.question.id != request["id"]:
                    raise WrongState("That question is no longer being asked.", "Connect again.")
                self.status.question = None
                self._answer.set_result(request["text"])

    def _connect(self, choices: Choices, may_ask: bool) -> None:
        with self._lock:
            self._choices = choices
            self._may_ask = may_ask or (self._may_ask and not self._idle_since)
            if self._idle_since:
                self._idle_since = None
                self._stop.clear()
                self._set(state=CONNECTING)
                self._threads.start(self._stay_connected)
            elif self.status.state == RECONNECTING:
                self._set(state=CONNECTING)
                self._retry.set()

    def _stay_connected(self) -> None:
        problem = CondorError("The login process has failed.", f"See {self._folder}/log.")
        pause = 0.5
        try:
            while not self._stop.is_set():
                began = time.monotonic()
                self._retry.clear()
                problem = self._connect_once()
                # A login that asks would fail with nobody there, and failures can lock an account.
                is_harmless = isinstance(problem, Disconnected) and not self.status.needs_answers
                if not is_harmless or not self.status.remote or self._stop.is_set():
                    break
                self._set(state=RECONNECTING, problem=problem.to_dict())
                pause = 0.5 if time.monotonic() - began > 60 else min(2 * pause, _LONGEST_PAUSE)
                self._retry.wait(pause)
        finally:
            with self._lock:
                if not self._stop.is_set():
                    self._set(state=FAILED, problem=problem.to_dict())
                self._idle_since = time.monotonic()

    def _connect_once(self) -> CondorError:
        """Returns why the connection has ended, or was never made."""
        self._ended_by, self._shown_to, asked_before = None, 0, self.status.needs_answers
        lost = Disconnected(f"The connection to {self._host} was lost.", "Connect again.")
        self.status.needs_answers = False
        try:
            session = self._session = SshSession(self._host, self._choices, self._askpass())
            streams = session.start_agent(_name_of_laptop(), self._show_step)
            connection = Connection(streams, self.status, self._choices.own_folders)
            remote = connection.start()
            self._connection, self._may_ask = connection, False
            self._set(state=CONNECTED, problem=None, remote=remote)
            connection.wait()
            return lost
        except Closed:
            return lost
        except CondorError as error:
            self.status.needs_answers |= asked_before and isinstance(error, Disconnected)
            return self._ended_by or error
        finally:
            self._connection = None
            self._answer.cancel()
            if self._session:
                self._session.close()

    def _ask(self, text: str, kind: str) -> str:
        """If no answer comes, ssh is killed. It would otherwise try an empty password."""
        if kind == "none":  # A notice, such as to touch a security key.
            self.status.needs_answers = True
            self._show_step(text)
            return ""
        if not (session := self._session):
            raise Closed
        is_secret = kind != "confirm" and not _IS_NO_SECRET.search(text)
        self.status.needs_answers |= is_secret or kind == "confirm" or not self._may_ask
        if self._may_ask:
            session.deadline, self._answer, said = float("inf"), Future(), session.said
            context, self._shown_to = said[self._shown_to :].strip()[-2000:], len(said)
            self.status.question = Question(secrets.token_hex(8), text.strip(), is_secret, context)
            with contextlib.suppress(Exception):
                answer, self._answer = self._answer.result(_ANSWER_SECONDS), Future()
                session.deadline = time.monotonic() + PATIENCE_SECONDS
                return answer
        self._ended_by = LoginFailed(
            f"The login to {self._host} needs an answer from you: {' '.join(text.split())[:300]}",
            f"Click Connect in the panel, or run: jupyter-condor connect {self._host}",
        )
        session.kill()
        raise Closed

    def _show_step(self, step: str) -> None:
        self.status.step = step

    def _set(self, **fields: Any) -> None:
        vars(self.status).update(fields, step="", question=None)
        with tolerate("store the state of the login", OSError):
            FORMAT.write(login_status.status_file(self._host), replace(self.status, download=[]))

    def _askpass(self) -> str:
        program, script = (
            [sys.executable, "-P", "-m", f"{__package__}.askpass"],
            self._folder / "askpass",
        )
        command = shlex.join([*program, login_status.socket_of(self._host)])
        paths.write_private(script, f'#!/bin/sh\nexec {command} "$@"\n', 0o700)
        return str(script)


def _name_of_laptop() -> str:
    """Two machines of one user may have different files at one path, so each has its own mirror."""
    file = paths.state_folder("ssh") / "name"
    with paths.locked(file.with_suffix(".lock")):
        if not file.exists():
            paths.write_private(file, secrets.token_hex(4), sync=True)
    return file.read_text()


def main(host: str) -> None:
    """It returns to its caller as soon as the socket is there."""
    address = login_status.socket_of(host)
    lock = (login_status.folder_of(host) / "lock").open("a")
    for _ in attempts(shortest=0.02):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as other:
            other.connect(address)
            return
    with contextlib.suppress(FileNotFoundError):
        os.unlink(address)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(128)
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    process = LoginProcess(host)
    try:
        process.serve(listener)
    except SystemExit:  # The stored state stays, so that the next server takes up the connection.
        process.kill_ssh()
    finally:
        os.unlink(address)


if __name__ == "__main__":
    main(sys.argv[1])
