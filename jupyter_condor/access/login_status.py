"""The state of an ssh login, and where the files and the socket of that login are."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from .. import paths
from ..errors import CondorError, Disconnected, InvalidInput
from ..records import RecordFormat
from .channel import error_from

CONNECTED, CONNECTING, RECONNECTING = "connected", "connecting", "reconnecting"
DISCONNECTED, FAILED = "disconnected", "failed"
PROTOCOL = 1  # Raise it when a login process that is running could not serve the new code.
_MAX_SOCKET_PATH = 90


@dataclass(frozen=True)
class Question:
    """What ssh asks. `context` is what it printed before, such as a menu of second factors."""

    id: str
    text: str
    secret: bool
    context: str = ""


@dataclass(frozen=True)
class Remote:
    """What the agent has told of its machine. Our files have their own paths under `mirror`."""

    name: str
    user: str
    folder: str
    mirror: str
    machine: str
    tools: dict[str, str]
    path: str
    utc_offset: int


@dataclass(repr=False)
class LoginStatus:
    """The state of the ssh login to an access point.

    Attributes:
        host: The access point, as it is given to ssh.
        state: One of connected, connecting, reconnecting, disconnected and failed.
        step: What it is doing while it connects.
        question: What ssh is waiting to be told, or None.
        problem: The `code`, `message` and `hint` of the error that ended the last connection.
        needs_answers: Whether the last login asked for a password or a second factor.
        remote: What is known of the access point, or None before the first login.
        download: The bytes that have come down and those that will, while a large transfer runs.
    """

    host: str
    state: str = DISCONNECTED
    step: str = ""
    question: Question | None = None
    problem: dict[str, str] | None = None
    needs_answers: bool = False
    remote: Remote | None = None
    download: list[int] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """The state in a sentence or two."""
        if self.state == CONNECTED:
            return f"You are connected to {self.host}."
        if self.state == CONNECTING:
            return f"Connecting to {self.host}. {self.step}".strip()
        if self.state == RECONNECTING:
            return f"The connection to {self.host} is down, and is being made again."
        return self.problem["message"] if self.problem else f"You are not connected to {self.host}."

    def failure(self) -> CondorError:
        """Why the last login has failed."""
        return error_from(self.problem) if self.problem else self.not_connected()

    def not_connected(self) -> Disconnected:
        """The error of a call that needs the connection."""
        if self.state == CONNECTED:  # The login process has yet to notice.
            return Disconnected(
                f"The connection to {self.host} was lost.", "Your jobs go on meanwhile."
            )
        if self.state in (CONNECTING, RECONNECTING):
            return Disconnected(self.summary, "Your jobs go on meanwhile.")
        return Disconnected(
            self.summary,
            "Your jobs go on. To log in, click Connect in the panel, call jc.connect(), or run: "
            f"jupyter-condor connect {self.host}",
        )

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        remote = fields.pop("remote")
        return fields | {"summary": self.summary, "folder": remote and remote["folder"]}

    def __repr__(self) -> str:
        return self.summary


FORMAT = RecordFormat(LoginStatus)


def checked_host(host: object) -> str:
    """ssh may hand the name to a shell, in a ProxyCommand."""
    pattern = r"(?!-)(?!.*@-)[\w.@:+/\[\]-]{1,255}"
    if not isinstance(host, str) or not re.fullmatch(pattern, host, re.ASCII):
        raise InvalidInput(
            f"{host!r:.100} is not a host to log in to.",
            "Write it like me@ap.example.org, or give a name from your ~/.ssh/config. Options for "
            "ssh go into the setting `ssh_options`.",
        )
    return host


def folder_of(host: str) -> Path:
    return paths.state_folder("ssh", _digest(host))


def status_file(host: str) -> Path:
    return folder_of(host) / "login.json"


def socket_of(host: str) -> str:
    if len(os.fsencode(path := folder_of(host) / "socket")) <= _MAX_SOCKET_PATH:
        return str(path)
    return str(paths.short_folder() / _digest(str(path)))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
