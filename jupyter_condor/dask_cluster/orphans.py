"""Removing a cluster's jobs and its key, also when its process is killed.

A running worker notices that by itself. But a job that is still idle would first wait for a slot.
"""

from __future__ import annotations

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

from ..errors import CondorError, Unreachable
from ..jobs import lookup
from ..logs import log
from ..schedd import rows
from ..tasks.orphans import start_guard
from ..threads import ThreadGroup
from ..tracking.pool_connection import PoolConnection
from ..waiting import FAST_BACKOFF, attempts

ATTRIBUTE = rows.DASK
_SUBMIT_SECONDS = 3


class Guard:
    """A shell that cleans up when our pipe to it closes, unless `clean_up` has done that."""

    def __init__(self, pool: PoolConnection, schedd: str, folder: Path) -> None:
        self._pool, self._folder = copy.copy(pool), folder
        self._pool.schedd_name = schedd  # No other schedd is asked, so none can delay us.
        self._threads = ThreadGroup("dask-clean-up")
        self._shell = start_guard(pool, __name__, str(folder), subprocess.PIPE, schedd=schedd)

    def clean_up(self) -> None:
        """If the schedd cannot be reached, a thread keeps trying, and after that the shell."""
        if error := self._try():
            log.warning("The Dask cluster's jobs will be removed later. %s", error.message)
        if isinstance(error, Unreachable):
            self._threads.start(self._keep_trying)

    def _keep_trying(self) -> None:
        for _ in attempts(shortest=5, longest=600, backoff=FAST_BACKOFF):
            if not isinstance(self._try(), Unreachable):
                return

    def _try(self) -> CondorError | None:
        try:
            _clean_up(self._pool, self._folder)
        except CondorError as error:
            return error
        self._shell.communicate(b"\n")
        return None


def _clean_up(pool: PoolConnection, folder: Path) -> None:
    """The jobs are found by their ads, so those of a submit that gave no answer go too."""
    try:
        jobs = lookup.queued(pool, None, f'{ATTRIBUTE} == "{folder.name}"', False, None)
        jobs.remove()
        for problem in jobs.problems:
            raise Unreachable(problem.message, problem.hint)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    pool.site.access.discard(folder)


if __name__ == "__main__":
    _pool = PoolConnection(**json.loads(sys.argv[2]), start=False)
    # condor_submit outlives the process that started it, so look once more.
    for _ in attempts(_SUBMIT_SECONDS, shortest=_SUBMIT_SECONDS):
        _clean_up(_pool, Path(sys.argv[1]))
