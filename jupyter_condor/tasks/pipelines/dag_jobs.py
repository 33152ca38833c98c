"""The jobs of a pipeline's DAG. Those of its nodes are read from DAGMan's own event log."""

from __future__ import annotations

import re
import threading
from pathlib import Path

from ...diagnosis.failures import one_line
from ...jobs.dag import NODE
from ...jobs.job_set import JobSet
from ...model import JobId, JobInfo, Status
from ...schedd import dag_log, events, rows
from ...schedd.dag_log import RunLog
from ...tracking.pool_connection import PoolConnection
from ...tracking.transitions import apply_event
from ..attempt_jobs import last_lines, raise_problems
from ..store import Attempt
from .records import DAG_FILE, PipelineStore


class DagJobs:
    """`rows` has the job of each node that was submitted, by the node's name."""

    def __init__(self, pool: PoolConnection, pipeline: PipelineStore, attempt: Attempt) -> None:
        self._pool, self._attempt = pool, attempt
        self._file = pipeline.folder / str(attempt.dag) / DAG_FILE
        self._log = events.EventLog(self._file.with_name(f"{DAG_FILE}.nodes.log"))
        self._names: dict[int, str] = {}
        self._lock = threading.Lock()
        self.rows: dict[str, JobInfo] = {}
        self.manager: JobSet | None = None  # It is empty if the manager had left before we asked.
        self.has_ended = False
        self._final_report: RunLog | None = None

    def refresh(self) -> None:
        """Raises if the schedd cannot be asked."""
        if self.has_ended:
            return
        watcher = self._pool.registry.watcher(self._attempt.schedd)
        if self.manager is None:
            clause = f'{rows.TAG} == "{self._attempt.tag}" && JobUniverse == 7'
            found = watcher.list_queue([clause], all_users=True)
            self.manager = JobSet(found, {watcher.schedd.name: watcher})
        has_ended = all(row.done for row in self.manager.infos())
        raise_problems(self.manager)
        if has_ended:
            self._pool.site.access.catch_up()
        self.read_log()
        self.has_ended = has_ended

    def read_log(self) -> None:
        schedd = self._pool.registry.watcher(self._attempt.schedd).schedd
        with self._lock:
            for event in (events.as_here(schedd, each) for each in self._log.read()):
                named = NODE.search(event.text) if event.code == events.SUBMITTED else None
                if named and event.cluster:
                    name = self._names[event.cluster] = named[1] or named[2]
                    job, owner = JobId(schedd.name, event.cluster, 0), schedd.known_user or ""
                    self.rows[name] = JobInfo(
                        job, Status.IDLE, owner, name, submitted=event.time, since=event.time
                    )
                elif name := self._names.get(event.cluster, ""):
                    self.rows[name] = apply_event(self.rows[name], event)

    def is_running(self, node: str) -> bool:
        return node in self.rows and self.rows[node].status is Status.RUNNING

    @property
    def report(self) -> RunLog:
        """What DAGMan has said so far."""
        has_ended = self.has_ended
        report = self._final_report or dag_log.read(self._file, f"{self._attempt.cluster}.0")
        self._final_report = report if has_ended else None
        return report

    @property
    def crash(self) -> str:
        """The error with which DAGMan has last ended. The schedd then starts it again."""
        found = re.findall(r'ERROR "(.*)" at line', last_lines(Path(f"{self._file}.dagman.out")))
        return one_line(found[-1]) if found else ""

    @property
    def was_removed(self) -> bool:
        return self.has_ended and (not self.report.text or "SIGUSR1" in self.report.text)
