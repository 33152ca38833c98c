"""The private Kerberos cache, proxy and token of the agent's children."""

from __future__ import annotations

import contextlib
import os
import queue
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

VARIABLES = {"x509": "X509_USER_PROXY", "token": "BEARER_TOKEN_FILE"}


def store(folder: Path, kind: str, message: dict[str, Any]) -> None:
    """Replace the proxy or token. The first one arrives before any kernel starts."""
    with contextlib.suppress(OSError):  # On a full disk, the old one is better than none.
        _replace(folder / kind, message["content"])
        os.environ[VARIABLES[kind]] = str(folder / kind)


def _replace(path: Path, content: str) -> None:
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    draft.write_bytes(bytes.fromhex(content))
    draft.replace(path)


class TicketCache:
    """Stores the tickets that Jupyter sends, and renews the last one if no new one arrives."""

    def __init__(self, folder: Path, hook: list[str]) -> None:
        self._cache = folder / "ticket"
        self._hook = hook
        self._period = 0.0
        self._renew_at = float("inf")
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        os.environ["KRB5CCNAME"] = f"FILE:{self._cache}"
        threading.Thread(target=self._maintain, daemon=True).start()

    def update(self, message: dict[str, Any]) -> None:
        """The first ticket is stored, and its hook has run, before any kernel starts."""
        if self._period:
            self._messages.put(message)
        else:
            self._install(message)

    def _maintain(self) -> None:
        """One thread does every step in turn, so a renewal cannot restore a withdrawn ticket."""
        while True:
            with contextlib.suppress(queue.Empty, OSError):
                self._install(self._messages.get(timeout=1))
            if time.monotonic() > self._renew_at and self._cache.exists():
                self._renew_at = time.monotonic() + self._period
                if _run(["kinit", "-R"]):
                    _run(self._hook)

    def _install(self, message: dict[str, Any]) -> None:
        if message["content"]:
            _replace(self._cache, message["content"])
            _run(self._hook)
        else:
            self._cache.unlink(missing_ok=True)
        self._period = message["renew_every"]
        self._renew_at = time.monotonic() + message["renew_in"]


def _run(command: list[str]) -> bool:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return (
            bool(command)
            and not subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False
            ).returncode
        )
    return False
