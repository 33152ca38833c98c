"""DAGs, on HTCondor's own DAGMan. Their nodes' states are read from its files."""

from __future__ import annotations

import glob
import re
import shlex
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CondorError, WrongState
from ..model import Ad, JobId, JobInfo
from ..schedd import dag_log, dag_rescue, events, rows
from ..schedd.dag_log import NodeLog
from ..submitfile import dag_files
from ..submitfile.dag_files import DeclaredNode
from ..tracking.watcher import Watcher

# From HTCondor 25.11 a submit event names its node in an ad.
NODE = re.compile(r'DAG Node: (\S+)|\bDAGNodeName = "([^"]+)"')
_AFTER = {events.EXECUTING: "running", events.HELD: "held", events.ABORTED: "failed"}
_AFTER |= dict.fromkeys((events.SUBMITTED, events.EVICTED, events.RELEASED), "idle")
_STATE_PRIORITY = ("held", "running", "idle", "failed", "done")


@dataclass(frozen=True)
class Node:
    """`state` is waiting, idle, running, held, done, failed or not run. `job` is its last job.

    `detail` says why it failed, or which of its scripts is running.
    The job of a node of the kind `subdag` has a DAG of its own.
    """

    name: str
    kind: str
    state: str
    job: str | None
    tries: int
    retries: int
    depth: int
    parents: list[str]
    detail: str = ""


@dataclass(frozen=True, repr=False)
class Dag:
    """A DAG at one moment. If it has ended with a `rescue` file, submitting `file` resumes it."""

    file: str
    folder: str
    nodes: list[Node]
    ended: bool
    rescue: str | None
    errors: list[str] = field(default_factory=list)  # DAGMan's, about the DAG as a whole.
    superseded_by: str | None = None  # The manager of its latest run, if this is an earlier one.

    @property
    def counts(self) -> dict[str, int]:
        """The number of nodes in each state."""
        return dict(Counter(node.state for node in self.nodes))

    @property
    def summary(self) -> str:
        """The counts as text, such as "3 done, 1 failed"."""
        return ", ".join(f"{count:,} {state}" for state, count in self.counts.items())

    @property
    def reasons(self) -> list[str]:
        """Why it failed, in DAGMan's words."""
        failed = [node for node in self.nodes if node.state == "failed"]
        nodes = [f"Node {node.name} failed. {node.detail}".strip() for node in failed[:10]]
        more = [f"{len(failed) - 10:,} more nodes failed."] if failed[10:] else []
        return [*(f"DAGMan logged: {error}" for error in self.errors[:10]), *nodes, *more]

    def to_dict(self) -> dict[str, Any]:
        """The DAG in the shape of the REST reply."""
        return asdict(self) | {"counts": self.counts, "summary": self.summary}

    def __repr__(self) -> str:
        shown = sorted(self.nodes, key=lambda node: node.state not in ("failed", "held"))[:50]
        lines = [
            f"  {n.state:8} {n.name}  {n.job or ''}"
            + (f"  ({n.tries} tries)" if n.tries > 1 else "")
            + f"  {n.detail}"
            for n in sorted(shown, key=lambda node: node.depth)
        ]
        lines += [f"DAGMan logged: {error}" for error in self.errors[:10]]
        lines += [f"It was run again as job {self.superseded_by}."] * bool(self.superseded_by)
        failed = next((node.job for node in shown if node.state == "failed" and node.job), None)
        lines += [f"A failed node's stderr: jupyter-condor logs '{failed}' --stderr"] * bool(failed)
        lines += [f"To resume from {self.rescue}, submit {self.file} again."] * bool(self.rescue)
        return "\n".join([f"{self.file}: {self.summary}", *map(str.rstrip, lines)])


def is_dag(job: JobInfo) -> bool:
    return job.command.endswith("condor_dagman")


def read(watcher: Watcher, job: JobInfo, ad: Ad) -> Dag:
    words = shlex.split(job.arguments) if is_dag(job) else []
    if "-Dag" not in words[:-1]:
        raise WrongState(f"Job {job.id} is not a DAG.", "Use the job that `submit_dag` returned.")
    name, there = words[words.index("-Dag") + 1], Path(rows.text(ad, "Iwd"))
    if job.done:
        watcher.catch_up()
    access, beside = watcher.schedd.site.access, [f"{glob.escape(Path(name).name)}.*", "*.dag"]
    path, cwd = access.copy_of(there / name, beside), access.copy_of(there)
    try:
        declared = dag_files.read(path, cwd)
    except CondorError as error:
        raise WrongState(error.message, "The DAG's files are needed to show it.") from error
    run = dag_log.read(path, rows.text(ad, "JobBatchId") or job.id.local)
    # A later run has replaced the event log, and may have set the rescue file aside.
    tries, skipped = ({}, set()) if run.later else _tries(Path(f"{path}.nodes.log"), job)
    start = cwd / run.rescue if run.rescue else None if run.text else dag_rescue.latest(path)
    done = dag_rescue.done_nodes(start) or dag_rescue.done_nodes(start and Path(f"{start}.old"))
    nodes = {}
    for name, depth in dag_files.depths(declared).items():
        node, runs, logged = declared[name], tries.get(name, []), run.nodes.get(name, NodeLog())
        state = _state(node, [state for _, state in runs], logged, name in skipped, job.done)
        state = "done" if node.done or name in done else state
        last = str(runs[-1][0]) if runs else None
        figures = (len(runs), node.retries, depth, sorted(node.parents))
        nodes[name] = Node(
            name,
            node.kind,
            state,
            last,
            *figures,
            access.as_here(logged.detail) * (state != "done"),
        )
    for each in sorted(nodes.values(), key=lambda node: node.depth):
        blocked = any(nodes[parent].state in ("failed", "not run") for parent in each.parents)
        if each.state == "waiting" and blocked:
            nodes[each.name] = replace(each, state="not run")
    unfinished = job.done and any(node.state != "done" for node in nodes.values())
    rescue = (
        dag_rescue.latest(path)
        if unfinished and not (run.later and _needs_no_resume(path))
        else None
    )
    original = path.with_name(path.name.removeprefix(dag_files.COPY_PREFIX))
    file = original.relative_to(cwd) if original.is_relative_to(cwd) else original
    later = run.later and f"{job.id.schedd}#{run.later}"
    listed = list(nodes.values())
    return Dag(
        str(file),
        access.as_here(str(there)),
        listed,
        job.done,
        rescue.name if rescue else None,
        run.errors,
        later,
    )


def _state(
    node: DeclaredNode, tries: list[str], logged: NodeLog, skipped: bool, ended: bool
) -> str:
    """The events are ahead of DAGMan, and only DAGMan knows of scripts and retries."""
    state = tries[-1] if tries else "done" if skipped or logged.job_succeeded else "waiting"
    if logged.state and not (skipped and logged.state != "running" and not node.has_post_script):
        state = logged.state
    elif state in ("done", "failed") and node.has_post_script and not (skipped or ended):
        state = "running"
    elif state == "failed" and not ended and max(logged.retries, len(tries) - 1) < node.retries:
        state = "waiting"
    if ended and state not in ("done", "failed"):
        return "not run" if state == "waiting" and not tries else "failed"
    return state


def _tries(log: Path, manager: JobInfo) -> tuple[dict[str, list[tuple[JobId, str]]], set[str]]:
    """For each node, the job and state of each of its tries; and the nodes done with no job."""
    skipped: dict[str, bool] = {}
    names: dict[int, str] = {}
    states: dict[int, dict[int, str]] = defaultdict(dict)
    for event in events.EventLog(log).read():
        if not event.cluster:  # DAGMan's own event, for a NOOP or a PRE_SKIP.
            if name := NODE.search(event.text):
                passed = event.code != events.POST_SCRIPT_ENDED or event.exit_code == 0
                skipped[name[1] or name[2]] = passed
            continue
        procs = states[event.cluster]
        if event.code == events.SUBMITTED and (name := NODE.search(event.text)):
            names[event.cluster] = name[1] or name[2]
        outcome = "done" if event.exit_code == 0 else "failed"
        if event.code == events.POST_SCRIPT_ENDED:  # Its exit code replaces the job's.
            procs.update(dict.fromkeys(procs, outcome))
        elif state := outcome if event.code == events.TERMINATED else _AFTER.get(event.code):
            procs[event.proc] = state
    found = defaultdict(list)
    for cluster, name_of in names.items():
        proc, state = min(states[cluster].items(), key=lambda each: _STATE_PRIORITY.index(each[1]))
        if cluster > manager.id.cluster:  # Lower ones are an earlier run's.
            found[name_of].append((JobId(manager.id.schedd, cluster, proc), state))
    return found, {node for node, passed in skipped.items() if passed}


def _needs_no_resume(path: Path) -> bool:
    return Path(f"{path}.lock").exists() or dag_rescue.last_run_succeeded(path)
