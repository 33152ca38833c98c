"""One kernel process, a child of the agent. It may start before the agent has loaded ZeroMQ."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from jupyter_condor.kernels.channels import PORTS

from .workspace import Workspace

TYPE_CHECKING = False  # See startup.py.
if TYPE_CHECKING:
    from typing import Any


class KernelProcess:
    """`folder` is private and has a short path, as the kernel's Unix sockets go there."""

    def __init__(self, request: dict[str, Any], folder: Path, workspace: Workspace) -> None:
        self.request = request
        self._log, self._prefix = folder / "kernel.log", folder / "k"
        connection = {"transport": "ipc", "ip": str(self._prefix), "key": request["key"]}
        connection["signature_scheme"] = request["signature_scheme"]
        connection.update({f"{name}_port": port for name, port in PORTS.items()})
        file = folder / "kernel.json"
        file.write_text(json.dumps(connection))
        program, *arguments = (
            word.replace("{connection_file}", str(file)) for word in request["argv"]
        )
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [workspace.program(program), *arguments],
                cwd=workspace.folder,
                env=workspace.env({"JPY_PARENT_PID": str(os.getpid()), **request["env"]}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def address_of(self, channel: str) -> str:
        return f"ipc://{self._prefix}-{PORTS[channel]}"

    def poll(self) -> int | None:
        return self._process.poll()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def kill(self) -> None:
        """End the kernel with its children."""
        self.signal(signal.SIGKILL)
        self._process.wait()

    def log_tail(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 2000, 0))
            return log.read().decode(errors="replace").strip()
