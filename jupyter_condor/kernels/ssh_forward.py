"""A port forward through condor_ssh_to_job, for nodes that cannot connect to us directly.

It runs no command, because such a command could start outside the job's cgroup.
"""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from ..logs import timed
from ..model import JobId
from ..schedd.connection import Schedd
from .listener import Listener
from .login_forward import LoginForward

_MAX_PAUSE = 60
_END_SECONDS = 2
_FORBIDDEN = re.compile(
    "has no condor_ssh_to_job|ENABLE_SSH_TO_JOB|ssh access is not allowed", re.I
)


def choose_ports() -> list[int]:
    """Ports on the node's loopback. The agent tries each, and finds ours by its certificate."""
    return random.sample(range(20000, 32000), 3)


class SshForward:
    """It ends at the port of `listener` on `host`. With no `host`, it ends in the ssh login."""

    def __init__(self, ports: list[int], host: str, listener: Listener, folder: Path) -> None:
        self._ports, self._listener = ports, listener
        self._target = f"[{host}]:{listener.port}"
        self._log = folder / "ssh.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._on_access_point: LoginForward | None = None
        self._tries, self._has_served = 0, False
        self._next_try = 0.0

    @property
    def log_tail(self) -> str:
        with contextlib.suppress(OSError):
            return self._log.read_text(errors="replace").strip()[-500:]
        return ""

    @property
    def trouble(self) -> str:
        """A sentence, once several tries have failed. The first ones can come too early."""
        said = self.log_tail if self._tries > 3 else ""
        return said and f" condor_ssh_to_job cannot reach it yet: {said}"

    @property
    def is_forbidden(self) -> bool:
        return bool(_FORBIDDEN.search(self.log_tail))

    def note_connection(self) -> None:
        self._has_served, self._tries = True, 0

    def keep_open(self, schedd: Schedd, job: JobId) -> None:
        """Call it while the agent is not connected."""
        if self._has_served and self._is_running:
            # The agent may have exited, and HTCondor ends no job that has an ssh session.
            self._stop()
            self._next_try = max(self._next_try, time.monotonic() + _END_SECONDS)
        self._has_served = False
        if time.monotonic() < self._next_try or self._is_running:
            return
        site = schedd.site
        if self._on_access_point and not self._on_access_point.has_failed:
            self._tries = 0  # The link was down, which costs the site nothing.
        self._tries += 1
        self._next_try = time.monotonic() + min(2 ** min(self._tries, 10) / 2, _MAX_PAUSE)
        if not (tool := site.tool("condor_ssh_to_job")):
            self._log.write_text(
                f"{site.ssh.host if site.ssh else 'This machine'} has no condor_ssh_to_job."
            )
            return
        command = [tool, *schedd.tool_flags, job.local, "-N", "-oExitOnForwardFailure=yes"]
        command += ["-oServerAliveInterval=20"]
        self._ports = [*self._ports[1:], self._ports[0]]
        forward = f"-R127.0.0.1:{self._ports[0]}:"
        if site.ssh:
            self._on_access_point = LoginForward(
                site.ssh, command, forward, self._listener, self._log
            )
            return
        with self._log.open("wb") as log, timed(f"start condor_ssh_to_job for {job}"):
            self._process = subprocess.Popen(
                [*command, forward + self._target],
                env=site.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def close(self) -> None:
        self._next_try = float("inf")
        self._stop()

    def _stop(self) -> None:
        if self._on_access_point:
            self._on_access_point.close()
        if self._process and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
            self._process.wait()

    @property
    def _is_running(self) -> bool:
        if self._on_access_point:
            return not self._on_access_point.has_ended
        return bool(self._process and self._process.poll() is None)
