"""The command that the daemon runs when a batch finishes or is held."""

from __future__ import annotations

import json
import logging
import os
import queue
import subprocess
import threading

from ..model import Batch

_PATIENCE = 300


class BatchHook:
    """Runs it for one batch at a time. The batch goes in as data, never as words of it."""

    def __init__(self, command: list[str], log: logging.Logger) -> None:
        self._command = command
        self._log = log
        self._due: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True, name="jupyter-condor-hook").start()

    def __call__(self, batch: Batch) -> None:
        self._due.put(batch)

    def _run(self) -> None:
        while batch := self._due.get():
            env = {name: value for name, value in os.environ.items() if name != "JUPYTER_TOKEN"}
            env |= {"JUPYTER_CONDOR_EVENT": batch.state, "JUPYTER_CONDOR_BATCH": batch.id}
            data = json.dumps(batch.to_dict()).encode() + b"\n"
            try:
                subprocess.run(self._command, input=data, env=env, timeout=_PATIENCE, check=True)
            except (OSError, subprocess.SubprocessError) as error:
                self._log.error("on_batch_command failed for %s: %s", batch.id, error)
