"""Why a call to a daemon failed."""

from __future__ import annotations

import re

from ..errors import (
    BadConfig,
    CondorError,
    NoAnswer,
    NotAllowed,
    Unreachable,
)
from . import authentication
from .authentication import Peer

_TIME_STAMP = re.compile(r"^\d\d/\d\d/\d\d \d\d:\d\d:\d\d(\.\d+)? ", re.MULTILINE)
_NOT_AUTHENTICATED = re.compile("AUTHENTICATE:100[34]|Failed to authenticate|No auth methods")
_DENIED = re.compile("DENIED|SECMAN:2010")
_DOWN = re.compile(
    "CEDAR:600|SECMAN:20(0[347]|11)|[Ff]ailed to connect|Connection (closed|refused|reset)"
    "|Can't find address|Failed communication"
)


def one_line(text: str) -> str:
    """HTCondor's message on one line, without its time stamps."""
    return " ".join(_TIME_STAMP.sub("", text).split())[:600]


def is_about_authentication(reply: str) -> bool:
    return bool(_NOT_AUTHENTICATED.search(reply))


def connection_error(daemon: str, peer: Peer, reply: str) -> CondorError | None:
    """The error for HTCondor's reply, if the reply is about reaching `daemon`."""
    if is_about_authentication(reply):
        return authentication.explain(daemon, peer, reply)
    if _DENIED.search(reply):
        who = re.search(r"for user (\S+)", reply)
        return NotAllowed(
            f"{_capitalized(daemon)} does not let {who[1] if who else 'you'} do this.",
            "Ask the pool's admin for access.",
        )
    if "did not respond in a reasonable time" in reply:
        return _no_answer(daemon, "in time")
    if _DOWN.search(reply):
        return Unreachable(
            f"{_capitalized(daemon)} is down, or cannot be reached from here.",
            "Run `jupyter-condor doctor` to check the pool. If the problem lasts, tell its admin.",
        )
    return None


def call_error(daemon: str, peer: Peer, kind: str, text: str, log: str) -> CondorError:
    """The error for a failed call in a bindings worker."""
    if kind == "timeout":
        return _no_answer(daemon, f"within {text}")
    if kind == "exit" and text.startswith("-"):
        return Unreachable(
            f"The process that was asking {daemon} was killed by signal {text[1:]}.",
            "Repeat the request. If it fails again, set JUPYTER_CONDOR_LOG=debug to see the call.",
        )
    if kind == "exit" and re.search("No module named '(htcondor2|classad2)'", log):
        return BadConfig(
            "HTCondor's Python bindings are not installed here. They exist only for Linux.",
            "To use a pool through its access point, run: jupyter-condor connect me@ap.example.org",
        )
    if kind == "exit":
        return BadConfig(
            f"HTCondor cannot use its configuration: {one_line(log)}",
            "Correct that file, or set CONDOR_CONFIG to a valid config file.",
        )
    return connection_error(daemon, peer, f"{text}\n{log}") or CondorError(
        f"{_capitalized(daemon)} refused the request: {one_line(f'{text} {log}')}",
        "Ask the pool's admin to look for the cause in that daemon's log.",
    )


def _no_answer(daemon: str, when: str) -> NoAnswer:
    return NoAnswer(
        f"{_capitalized(daemon)} did not answer {when}: it is overloaded, paused or disconnected.",
        "Repeat the request later, or raise the setting query_timeout.",
    )


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
