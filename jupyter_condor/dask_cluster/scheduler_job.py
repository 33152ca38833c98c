"""The scheduler in a job, which we reach through condor_ssh_to_job as a kernel does."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any, cast

from ..errors import CondorError, NotAllowed, Unreachable
from ..formatting import display
from ..jobs.job import Job
from ..kernels import ssh_forward
from ..logs import tolerate, warn_caller
from ..model import Status
from ..schedd.connection import Schedd
from ..schedd.site import host_of
from ..waiting import attempts
from . import endings, relay
from .submitter import Submitter

_EXPLAIN_AFTER, _EXPLAIN_INTERVAL = 5, 60
_END_SECONDS = 5


class SchedulerJob:
    """`end` must be started in Dask's event loop before `start` is called."""

    def __init__(
        self, submitter: Submitter, schedd: Schedd, folder: Path, keys: dict[str, str]
    ) -> None:
        self._submitter, self._schedd, self._folder = submitter, schedd, folder
        self._ports, token = ssh_forward.choose_ports(), secrets.token_hex(32)
        self._forward: ssh_forward.SshForward | None = None
        self._job: Job | None = None
        self.end = relay.ClientEnd(token)
        submitter.config = {"tls": keys, "token": token, "ports": self._ports}
        submitter.config["schedd_host"] = host_of(schedd.address())
        submitter.config["grace"] = schedd.site.settings.kernel_grace

    def start(self) -> str:
        """Wait until the scheduler can be reached, and return its address on this machine."""
        while not self._has_started():
            self.close_forward()
        return f"tls://{relay.LOOPBACK}:{self.end.client_port}"

    def close_forward(self) -> None:
        """HTCondor ends no job that has an ssh session."""
        if self._forward:
            self._forward.close()

    def why_lost(self) -> CondorError:
        self.close_forward()
        if (job := self._job) and not job.refresh().info.stale:
            with tolerate(f"wait for the end of job {job.id}", TimeoutError):
                job.wait(_END_SECONDS)
            if (info := job.info).stuck or (info.done and info.exit_code != 0):
                return endings.of_job(job, info, "scheduler")
        return CondorError(
            "The connection to the Dask scheduler's job was lost, and so the cluster has ended.",
            "Start a new one with pool.dask(). For work that outlives a connection, use pool.map.",
        )

    def _has_started(self) -> bool:
        """False if its node lacked something that the next job is sent."""
        jobs = self._submitter.submit(1)
        for warning in jobs.warnings:
            warn_caller(warning)
        job = self._job = jobs[0]
        listener = cast(Any, self.end)  # It has the `port` and `take` of a kernel's listener.
        forward = ssh_forward.SshForward(self._ports, relay.LOOPBACK, listener, self._folder)
        self._forward, explain_at = forward, time.monotonic() + _EXPLAIN_AFTER
        with display.progress_bar() as bar:
            for _ in attempts():
                if self.end.has_connected:
                    bar(lambda: (1, 1, f"The Dask scheduler runs in job {job.id}."))
                    break
                bar(lambda: (0, 1, f"Waiting for the Dask scheduler in job {job.id}."))
                if (info := job.info).done or info.stuck:
                    if self._submitter.correct_guess(job.id.cluster, info.exit_code):
                        return False
                    if info.exit_code == endings.NO_CLIENT:
                        raise _no_forward(Unreachable, "could not connect", forward)
                    raise endings.of_job(job, info, "scheduler")
                if error := endings.cannot_start(job):
                    raise error
                if info.status is Status.RUNNING:
                    self._open(forward, job)
                elif time.monotonic() > explain_at:
                    explain_at = time.monotonic() + _EXPLAIN_INTERVAL
                    self._check_matching(job)
                job.watcher.raise_if_pool_is_stopped()
        return True

    def _open(self, forward: ssh_forward.SshForward, job: Job) -> None:
        if forward.is_forbidden:
            raise _no_forward(NotAllowed, "this site does not offer", forward)
        if forward.trouble:
            warn_caller(f"The Dask scheduler's job {job.id} is running.{forward.trouble}")
        forward.keep_open(self._schedd, job.id)

    def _check_matching(self, job: Job) -> None:
        if error := endings.never_starts(job):
            if self._schedd.site.personal:  # No machine will ever join it.
                raise error
            warn_caller(error.message)


def _no_forward(kind: type[CondorError], why: str, forward: ssh_forward.SshForward) -> CondorError:
    return kind(
        f"A Dask scheduler in a job is reached through condor_ssh_to_job, which {why}: "
        f"{forward.log_tail}",
        "Run Jupyter on the access point, or use pool.map or pool.executor. Or ask the site's "
        "admin about ENABLE_SSH_TO_JOB.",
    )
