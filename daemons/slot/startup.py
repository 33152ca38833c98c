"""The agent's first steps. The kernel starts first if it may, and the agent loads beside it.

The kernel waits for each import of this module and of those that it imports. So they do without
slow ones such as typing, socket, tempfile and hashlib.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from . import confinement, workspace
from .kernel_process import KernelProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SECRET = "jupyter-condor-secret.json"
EVICTION_SIGNALS = (signal.SIGTERM, signal.SIGWINCH)  # Over ssh a job gets the second.
EVICTED = 128 + signal.SIGTERM


class Startup:
    """`folder` is private. The secret has a launch request only if no step must come before it."""

    def __init__(self, secret: dict[str, Any], folder: Path) -> None:
        self.secret, self.folder = secret, folder
        self.sockets = workspace.short_path(folder)
        self.workspace = workspace.Workspace(secret)
        self._early: KernelProcess | None = None
        request = secret["launch"]
        # Jupyter refuses a slot that lacks its container, so nothing may run there.
        if request and (not secret["needs_container"] or confinement.is_in_container()):
            with contextlib.suppress(OSError):  # `process_for` fails alike, and Jupyter hears why.
                self._early = KernelProcess(request, self.sockets, self.workspace)

    def process_for(self, request: dict[str, Any]) -> KernelProcess:
        """The kernel that has started early, unless it was restarted while the job was queued."""
        if (early := self._early) and early.request["id"] == request["id"]:
            self._early = None
            return early
        self.end_unused_kernel()
        return KernelProcess(request, self.sockets, self.workspace)

    def end_unused_kernel(self) -> None:
        early, self._early = self._early, None
        if early:
            early.kill()


@contextlib.contextmanager
def begin() -> Iterator[Startup]:
    # Daemons that were started in the background ignore these, and so would the agent's children.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    for number in EVICTION_SIGNALS:
        signal.signal(number, lambda number, frame: sys.exit(EVICTED))
    secret = json.loads(Path(SECRET).read_text())
    os.unlink(SECRET)
    with workspace.private_folder() as folder:
        startup = Startup(secret, folder)
        try:
            yield startup
        finally:
            startup.end_unused_kernel()
