"""The ssh login to one host, as each of the user's processes sees it."""

from __future__ import annotations

import contextlib
import getpass
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace

from .. import asking, paths
from ..errors import CondorError, Disconnected, InvalidInput, LoginFailed
from ..formatting import display
from ..formatting.tables import printable
from ..logs import tolerate
from ..settings import CondorSettings
from ..waiting import attempts
from . import login_status
from .channel import Channel, Closed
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
from .ssh_session import Choices

_MAX_ANSWER_LENGTH = 1000  # ssh reads no more.


class Login:
    """`settings.ssh` names the host."""

    def __init__(self, settings: CondorSettings) -> None:
        self.host, self._settings = login_status.checked_host(settings.ssh), settings
        self._address = login_status.socket_of(self.host)

    def status(self) -> LoginStatus:
        """This needs no network."""
        with contextlib.suppress(Closed):
            return self._tell("status")
        stored = self._stored()
        if stored and stored.state != FAILED:
            return replace(stored, state=DISCONNECTED, problem=None)
        return stored or LoginStatus(self.host)

    def ensure(self) -> None:
        """Log in, unless that would repeat a failed login with nobody there to see it fail."""
        status = self.status()
        if status.state in (CONNECTED, RECONNECTING):
            return
        was_refused = status.problem and status.problem["code"] == LoginFailed.code
        if not (status.needs_answers and asking.is_possible(in_scripts=True)):
            if was_refused and status.state == FAILED:
                raise LoginFailed(
                    status.failure().message,
                    "A failed login is not repeated by itself. To try again, call jc.connect() or "
                    f"run: jupyter-condor connect {self.host}",
                )
            if status.needs_answers and status.state != CONNECTING:
                return
        try:
            self.connect()
        except Disconnected:
            if not status.remote:  # Otherwise what has come down can still be read.
                raise

    def resume(self) -> None:
        """Make again, in the background, a connection that a shutdown has ended."""
        stored = self._stored()
        was_up = stored and stored.state in (CONNECTED, RECONNECTING) and not stored.needs_answers
        if was_up and self.status().state == DISCONNECTED:
            self.begin(may_ask=False)

    def connect(self) -> LoginStatus:
        """Log in, and ask the user what ssh asks."""
        may_ask = asking.is_possible(in_scripts=True)
        status, shown = self.begin(may_ask), ""
        try:
            for _ in attempts(shortest=0.02):
                if (status := self.status()).state != CONNECTING:
                    break
                if status.question and may_ask:
                    self.answer(status.question.id, _ask(status.question))
                elif (step := status.step.partition(":")[0].rstrip(".")) and step != shown:
                    print(f"{printable(shown := step)}.", file=sys.stderr, flush=True)
        except (KeyboardInterrupt, EOFError) as error:
            self.disconnect()
            if isinstance(error, KeyboardInterrupt):
                raise
            raise LoginFailed(
                f"The login to {self.host} needs an answer from you, and none can be given here.",
                f"In a terminal, run: jupyter-condor connect {self.host}",
            ) from error
        if status.state != CONNECTED:
            raise status.failure()
        return status

    def begin(self, may_ask: bool) -> LoginStatus:
        """Start to log in, and return at once. With `may_ask`, the status can have a question."""
        settings = self._settings
        choices = Choices(
            settings.ssh_options, settings.ssh_folder, dict(os.environ), self._own_folders()
        )
        for _ in range(3):  # The process may be about to end.
            with contextlib.suppress(Closed):
                return self._tell("connect", choices=asdict(choices), may_ask=may_ask)
            self._start_process()
        raise CondorError(
            "The process that holds the ssh login does not start.",
            f"Its messages are in {login_status.folder_of(self.host)}/log.",
        )

    def answer(self, question: str, text: str) -> LoginStatus:
        if len(text.encode(errors="replace")) > _MAX_ANSWER_LENGTH or not text.isprintable():
            raise InvalidInput(
                f"An answer must be one line of at most {_MAX_ANSWER_LENGTH:,} bytes.",
                "Connect again, and type only the answer.",
            )
        try:
            return self._tell("answer", id=question, text=text)
        except Closed as error:
            raise self.status().failure() from error

    def disconnect(self) -> LoginStatus:
        with contextlib.suppress(Closed):
            return self._tell("disconnect")
        if (status := self.status()).remote and status.state == DISCONNECTED:
            FORMAT.write(login_status.status_file(self.host), status)  # So that nothing resumes.
        return status

    def wait_for_connection(self) -> bool:
        """Wait while a connection that was lost is being made again. Returns whether it was."""
        with display.progress_bar() as bar:
            for _ in attempts(self._settings.submit_timeout, shortest=0.1):
                if (status := self.status()).state not in (CONNECTING, RECONNECTING):
                    return status.state == CONNECTED
                bar(lambda: (0, 1, status.summary))
        return False

    @contextlib.contextmanager
    def stream(self, do: str, timeout: float | None, /, **arguments: object) -> Iterator[Channel]:
        """A call to the agent. `timeout` is for each message. Raises Disconnected."""
        try:
            with self._channel() as channel:
                channel.socket.settimeout(timeout)
                channel.send(do="open", protocol=PROTOCOL)
                try:
                    channel.send(do=do, **arguments)
                    yield channel
                except Closed as closed:
                    if isinstance(closed.__cause__, ConnectionError):
                        channel.receive()  # It may have said why it stopped reading.
                    raise
        except Closed as closed:
            status = self.status()
            if status.state == CONNECTED and isinstance(closed.__cause__, TimeoutError):
                message = f"The connection to {self.host} does not answer."
                raise Disconnected(message, "Your jobs go on meanwhile.") from closed
            raise status.not_connected() from closed

    def _stored(self) -> LoginStatus | None:
        with tolerate("read the state of the last login"):
            return FORMAT.read(login_status.status_file(self.host))
        return None

    def _channel(self) -> Channel:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._address)
        except OSError as error:
            connection.close()
            raise Closed from error
        return Channel(connection)

    def _tell(self, do: str, **arguments: object) -> LoginStatus:
        with self._channel() as channel:
            channel.socket.settimeout(60)
            channel.send(do=do, **arguments)
            return FORMAT.from_dict(channel.receive()["status"], "the state of the login")

    def _start_process(self) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.login_process", self.host]
        with (login_status.folder_of(self.host) / "log").open("ab") as log:
            subprocess.run(
                command,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _own_folders(self) -> dict[str, int]:
        depths = {
            "runs": 1,
            "pipelines": 1,
            "kernels": 1,
            paths.TICKETS: 2,
            "events": 2,
            "lists": 1,
        }
        own = {str(root / name): depth for root in paths.roots() for name, depth in depths.items()}
        return own | {os.path.realpath(paths.layers_folder(self._settings.environment_cache)): 1}


def _ask(question: Question) -> str:
    *before, prompt = map(printable, f"{question.context}\n{question.text}".strip().split("\n"))
    if before:
        print(*before, sep="\n", file=sys.stderr, flush=True)
    if not question.secret:
        return asking.line(f"{prompt} ")
    try:
        return getpass.getpass(f"{prompt} ")
    except NotImplementedError as error:
        raise EOFError from error
