"""Removing a cluster's jobs and its key, also when its process is killed.

A running worker notices that by itself. But a job that is still idle would first wait for a slot.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path

from ..errors import Unreachable
from ..jobs import lookup
from ..tracking.pool_connection import PoolConnection
from ..waiting import attempts

ATTRIBUTE = "JupyterCondorDask"  # In a job's ad, the id of its cluster.
# The shell survives a signal that is sent to all processes, as at a logout or by systemd.
_WAIT_FOR_PARENT = 'trap "" HUP INT TERM; read -r line || exec "$@"'
_SUBMIT_SECONDS = 3


class Guard:
    """A shell that calls `clean_up` when our pipe to it closes."""

    def __init__(self, pool: PoolConnection, schedd: str, folder: Path) -> None:
        site = pool.site
        where = {"collector": list(filter(None, site.collectors)), "config": site.config}
        where |= {"ssh": site.ssh.host if site.ssh else "", "schedd": schedd}
        arguments = [str(folder), json.dumps(where | {"personal": site.personal is not None})]
        command = [sys.executable, "-P", "-m", __name__, *arguments]
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_FOR_PARENT, "jupyter-condor-dask", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._shell.communicate(b"\n")


def clean_up(pool: PoolConnection, folder: Path) -> None:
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
        clean_up(_pool, Path(sys.argv[1]))
