"""Removing an executor's jobs when its process dies, since nobody could read their results."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import uuid

from ..logs import tolerate
from ..tracking.pool_connection import PoolConnection
from ..waiting import wait_until
from . import tracker
from .attempt_jobs import AttemptJobs
from .store import Store

# The shell survives a signal that is sent to all processes, as at a logout or by systemd.
_WAIT_FOR_PARENT = 'trap "" HUP INT TERM; read -r line || exec "$@"'
_SUBMIT_TIMEOUT = 3


def start_guard(
    pool: PoolConnection, module: str, what: str, stdin: int, **more: str
) -> subprocess.Popen[bytes]:
    """A shell that runs `module` if `stdin` ends with no line. It gets `what` and the pool."""
    site = pool.site
    where = {"collector": list(filter(None, site.collectors)), "config": site.config}
    where |= {"ssh": site.ssh.host if site.ssh else "", **more}
    arguments = [what, json.dumps(where | {"personal": site.personal is not None})]
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_FOR_PARENT, "jupyter-condor-guard", *command],
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class OrphanGuard:
    """A shell that deletes the runs whose names start with `prefix` when our pipe to it closes.

    Unlike a signal handler, it can be set up from any thread, and also works after a SIGKILL.
    """

    def __init__(self, pool: PoolConnection) -> None:
        self.prefix = f"executor-{uuid.uuid4().hex[:6]}-"
        read_end, self._pipe = os.pipe()
        try:
            self._shell = start_guard(pool, __name__, self.prefix, read_end)
        finally:
            os.close(read_end)

    def close(self) -> None:
        self._shell.kill()
        self._shell.wait()
        self.close_pipe()

    def close_pipe(self) -> None:
        """A forked child calls this, because its copy would keep the pipe open after we die."""
        os.close(self._pipe)


def _delete_runs(prefix: str, pool: PoolConnection) -> None:
    names = [name for name in Store.names() if name.startswith(prefix)]
    for name in names:
        with tolerate(f"wait for the submit of the run {name!r}"):
            store = Store(name)
            for number, attempt in enumerate(store.read().attempts):
                if not attempt.cluster:  # condor_submit outlives the process that started it.
                    jobs = AttemptJobs(pool, attempt, store.attempt_folder(number))
                    wait_until(jobs.find, _SUBMIT_TIMEOUT, shortest=0.5)
        with tolerate(f"delete the run {name!r}"):
            tracker.delete(pool, name)


if __name__ == "__main__":
    _delete_runs(sys.argv[1], PoolConnection(**json.loads(sys.argv[2]), start=False))
