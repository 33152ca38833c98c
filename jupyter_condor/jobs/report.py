"""BatchReport: why a batch's jobs failed, and what they used of their requests."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from ..diagnosis.batch import HostShare, host_of_most
from ..errors import WrongState
from ..formatting import display, tables
from ..model import Status
from ..schedd import rows
from ..schedd.site import Site
from ..submit import chosen_requests
from ..submitfile import quoting
from ..tracking.watcher import Watcher
from ..units import count_of, parse_duration, parse_size
from . import causes, report_parts, rerun, rerun_log, rerun_source, whole_batch
from .report_parts import FailureGroup, Usage
from .whole_batch import WholeBatch

_MAX_GROUPS = 20
_SHOWN_JOBS = 5
_BARS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True, repr=False)
class BatchReport:
    """How a batch went. In a notebook it shows with plots.

    Attributes:
        id: The batch, such as `ap1.example.org#12`.
        counts: The number of jobs in each state. Failed jobs are not among the completed ones.
        failures: The 20 largest groups of jobs that failed, are held or were removed for one cause.
        other_failures: The number of such jobs in smaller groups.
        host: The host that ran most of all failed jobs, unless it also ran most of the others.
        usage: Memory, disk and run time, each against its request.
        to_rerun: The number of jobs that `rerun` would submit.
        reruns: The ids of the batches in which its jobs were already rerun from here.
        rerun_of: The id of the batch whose jobs this one repeats, or None.
        chosen: The requests that later submits get, after `use_better_requests`.
        notes: Sentences on what the report lacks, or on why the jobs cannot be rerun.
    """

    id: str
    name: str
    total: int
    counts: dict[str, int]
    failures: list[FailureGroup]
    other_failures: int
    host: HostShare | None
    usage: list[Usage]
    to_rerun: int
    reruns: list[str]
    rerun_of: str | None
    chosen: dict[str, str]
    notes: list[str]
    _submit: tuple[Site, str, str] = field(compare=False)  # Its site, folder and program.

    @property
    def better_requests(self) -> dict[str, str]:
        """The requests that are far off, with better values, as in `{"request_memory": "1GB"}`."""
        return {each.key: each.better for each in self.usage if each.better}

    def use_better_requests(self) -> dict[str, str]:
        """Use the better requests from now on, and return them. No file or queued job is changed.

        They are for reruns, and for later submits of this program from this folder that still ask
        for the old amount. Each such submit says so in its warnings.

        Raises:
            WrongState: No request is far off.
        """
        if not self.better_requests:
            raise WrongState(
                f"Batch {self.id} has no request that is known to be far off.",
                "To change one anyway, give it to the next submit or rerun.",
            )
        site, folder, program = self._submit
        for each in self.usage:
            if each.better and each.request:
                is_time = each.key == "time"
                amount = parse_duration(each.better) if is_time else parse_size(each.better, "M")
                choice = chosen_requests.Choice(program, each.key, amount, [each.request], self.id)
                chosen_requests.add(site, folder, choice)
        self.chosen.update(self.better_requests)
        return self.better_requests

    def forget_requests(self) -> None:
        """Undo `use_better_requests`."""
        chosen_requests.forget(self.id)
        self.chosen.clear()

    @property
    def summary(self) -> str:
        """One line with the name and the counts."""
        listed = ", ".join(f"{count:,} {state}" for state, count in sorted(self.counts.items()))
        name = f" ({self.name})" if self.name else ""
        return f"Batch {self.id}{name}, {count_of(self.total, 'job')}: {listed}"

    def failure_cells(self) -> list[tuple[str, str, str, str]]:
        """Internal: the rows of a table of the failures."""

        def listed(group: FailureGroup) -> str:
            shown = [job.local for job in group.jobs[:_SHOWN_JOBS]]
            return " ".join(shown + ["…"] * (group.count > _SHOWN_JOBS))

        return [(f"{g.count:,}", g.cause, listed(g), g.message) for g in self.failures]

    def remarks(self) -> list[str]:
        """Sentences on hosts, and on what is left out."""
        hosts = [f"{g.cause.capitalize()}: {g.host}" for g in self.failures if g.host]
        hosts += [f"All failed jobs: {self.host}"] if self.host and not hosts else []
        others = f"Other causes are not shown ({count_of(self.other_failures, 'job')})."
        return [*hosts, *[others] * bool(self.other_failures), *self.notes]

    def next_steps(self, in_python: bool) -> list[str]:
        """Internal: what can be done, with the command or the call for it."""
        batch, steps = shlex.quote(self.id), []
        ways = [f"jupyter-condor {words}" for words in (f"rerun {batch}", f"report {batch}")]
        again, use, undo = ways[0], f"{ways[1]} --use-better", f"{ways[1]} --forget"
        if in_python:
            again = f"pool.rerun({self.id!r})"
            use, undo = "report.use_better_requests()", "report.forget_requests()"
        if self.rerun_of:
            steps.append(f"It repeats jobs of batch {self.rerun_of}.")
        if self.reruns:
            steps.append(f"Its jobs were rerun as batch {' and '.join(self.reruns)}.")
        if self.to_rerun:
            steps.append(f"To submit {count_of(self.to_rerun, 'job')} again: {again}")
        if self.better_requests.items() - self.chosen.items():
            steps.append(f"To use {_listed(self.better_requests)} next time: {use}")
        if self.chosen:
            steps.append(f"Reruns and later submits get {_listed(self.chosen)}. To undo it: {undo}")
        return steps

    def to_dict(self) -> dict[str, Any]:
        """Its attributes in the shape of the REST reply."""
        plain = {name: value for name, value in vars(self).items() if name != "_submit"}
        return plain | {
            "failures": [each.to_dict() for each in self.failures],
            "host": report_parts.host_to_dict(self.host),
            "usage": [each.to_dict() for each in self.usage],
            "better_requests": self.better_requests,
            "remarks": self.remarks(),
        }

    def as_text(self, in_python: bool) -> str:
        """Internal: the report for a terminal."""
        failures = tables.as_text(("JOBS", "CAUSE", "IDS", "MESSAGE"), self.failure_cells())
        cells = ((each.title, _bars(each), str(each)) for each in self.usage)
        parts = [
            [self.summary],
            [*(failures.split("\n") if self.failures else ()), *self.remarks()],
            tables.as_text(("RESOURCE", "SPREAD", "USED"), cells).split("\n"),
            self.next_steps(in_python),
        ]
        return "\n\n".join("\n".join(map(tables.printable, lines)) for lines in parts if lines)

    def __repr__(self) -> str:
        return self.as_text(in_python=True)

    def _ipython_display_(self) -> None:
        display.show(self)


def make(watcher: Watcher, cluster: int, procs: Collection[int] | None) -> BatchReport:
    """`procs` are the jobs to report on, or None for the whole batch."""
    batch, schedd = whole_batch.read(watcher, cluster, procs), watcher.schedd
    chosen = range(batch.total) if procs is None else sorted(procs)
    uses = list(filter(None, map(batch.uses.get, chosen)))
    troubled = [batch.troubles[proc].row for proc in chosen if proc in batch.troubles]
    counts = Counter(use.state for use in uses) + Counter(unknown=len(chosen) - len(uses))
    successes = Counter(use.host for use in uses if use.state == "completed")
    never_made = [proc for proc in batch.never_made if procs is None or proc in procs]
    groups = report_parts.failures(batch, troubled, never_made, successes)
    notes = [batch.why_unknown(n)] if (n := counts[Status.UNKNOWN.value]) else []
    if any(job.failed and job.spooled_from for job in troubled):
        notes.append("The stderr of some jobs is still on the schedd. Run: jupyter-condor fetch")
    if counts["failed"] > causes.MAX_READ:
        notes.append(f"The stderr of only a sample of {causes.MAX_READ:,} failed jobs was read.")
    entries = rerun_log.read(batch) if batch.is_users else []
    due = set(rerun.unsuccessful(batch, procs)) - rerun_log.new_jobs(entries).keys()
    usage = report_parts.usage(batch, uses, troubled)
    if obstacle := rerun_source.obstacle(batch):
        notes += [f"{obstacle.message} {obstacle.hint}"] * bool(due)
        due, usage = set(), [replace(each, better=None) for each in usage]
    folder, program = rerun_source.work_of(batch)
    choices = chosen_requests.stored(schedd.site, folder)
    parent = rows.text(batch.sample, rows.RERUN_OF).partition(".")[0]
    return BatchReport(
        id=batch.id,
        name=_name(batch, program),
        total=len(chosen),
        counts=dict(counts),
        failures=groups[:_MAX_GROUPS],
        other_failures=sum(group.count for group in groups[_MAX_GROUPS:]),
        host=host_of_most((job.host or "" for job in troubled if job.failed), successes),
        usage=usage,
        to_rerun=len(due),
        reruns=[f"{schedd.name}#{each.cluster}" for each in entries],
        rerun_of=f"{schedd.name}#{parent}" if parent.isdecimal() else None,
        chosen={
            c.key: chosen_requests.as_value(c.key, c.amount) for c in choices if c.batch == batch.id
        },
        notes=notes,
        _submit=(schedd.site, folder, program),
    )


def _name(batch: WholeBatch, program: str) -> str:
    name = quoting.unescaped(rows.text(batch.sample, "JobBatchName"))
    return name or (batch.record and batch.record.name) or os.path.basename(program).strip(".")


def _bars(usage: Usage) -> str:
    tallest = max((each["jobs"] for each in usage.bins), default=1)
    return "".join(_BARS[-(-each["jobs"] * 8 // tallest)] for each in usage.bins)


def _listed(requests: dict[str, str]) -> str:
    return " and ".join(f"{key} = {value}" for key, value in requests.items())
