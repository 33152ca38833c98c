"""One run of condor_ssh_to_job on an access point, whose connections reach us in the ssh login."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from ..access.channel import Channel
from ..logs import tolerate
from ..threads import ThreadGroup
from . import tunnel
from .listener import Listener

if TYPE_CHECKING:
    from ..access.over_ssh import OverSsh


class LoginForward:
    """The agent there adds the path of a socket to `word`, which is the command's last."""

    def __init__(
        self, access: OverSsh, command: list[str], word: str, listener: Listener, log: Path
    ) -> None:
        self.has_failed = False  # The command has ended, and not the login.
        self._login, self._listener, self._name = access.login, listener, secrets.token_hex(8)
        self._channel: Channel | None = None
        self._threads = ThreadGroup("forward")
        self._run = self._threads.submit(lambda: self._keep_running(command, word, log))

    @property
    def has_ended(self) -> bool:
        return self._run.done()

    def close(self) -> None:
        self._threads.stopping.set()
        if self._channel:
            tunnel.shut_down(self._channel.socket)
        self._threads.stop(timeout=1)

    def _keep_running(self, command: list[str], word: str, log: Path) -> None:
        asked = {"name": self._name, "command": command, "word": word}
        with (
            tolerate("forward a kernel's connection", OSError),
            self._login.stream("forward", None, **asked) as channel,
        ):
            self._channel = channel
            channel.receive()
            if not self._threads.stopping.is_set():
                self._threads.start(self._accept)
                printed, self.has_failed = channel.receive()["result"], True
                log.write_text(printed)

    def _accept(self) -> None:
        with tolerate("wait for a kernel's connection"):
            while not self._threads.stopping.is_set():
                with self._login.stream("accept", None, name=self._name) as channel:
                    channel.receive()
                    self._listener.take(channel.socket.dup())
