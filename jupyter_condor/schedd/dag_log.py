"""What DAGMan says of a run in its dagman.out: scripts, retries, and the reasons for failures.

None of this is in an event log.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..diagnosis.failures import one_line

_LINE = re.compile(
    r"""Running\ (?P<script>PRE|POST)\ script\ of\ Node\ (?P<scripted>\S+)\.\.\.
    | (?P<ended>PRE|POST)\ Script\ of\ (?i:job|node)\ (?P<judged>\S+)
      \ (?P<how>(?:failed|died|completed).*)
    | Submitting\ \w+\ Node\ (?P<submitted>\S+)\ job
    | Node\ (?P<completed>\S+)\ job\ proc\ \S+\ completed\ successfully\.
    | Retrying\ node\ (?P<retried>\S+)\ \(retry\ \#(?P<retry>\d{1,18})
    | Aborting\ further\ retries\ of\ node\ (?P<aborted>\S+)\ (?P<because>.*)
    | (?P<gave_up>submit\ failed\ after\ \d+)
    | (?P<cause>(?:could\ not\ open\ submit\ file|submit\ error:|ERROR:\ on\ Line
      |ERROR:\ Failed|Cannot\ access\ specified\ executable).*)
    | Node\ Name:\ (?P<listed>\S+)
    | \ {5}Error:\ (?P<error>.*)
    | (?P<fatal>ERROR.*\(line\ \d+\).*|ERROR.*:\d+\ .*|ERROR.*cycle\ exists.*
      |Aborting\ DAG\ because.*)
    | USING\ RESCUE\ DAG\ (?P<rescue>.*)
    """,
    re.VERBOSE,
)


@dataclass
class NodeLog:
    """`state` is set where DAGMan knows better than the events of the node's job."""

    state: str | None = None
    detail: str = ""
    refusal: str = ""  # Why it could not be submitted. A POST script replaces `detail`.
    retries: int = 0
    job_succeeded: bool = False


@dataclass
class RunLog:
    """`status` is DAGMan's exit code. `rescue` is the file that the run resumed from."""

    text: str = ""
    later: str | None = None  # The batch id of the DAG's latest run, if this is not it.
    rescue: str | None = None
    errors: list[str] = field(default_factory=list)
    nodes: dict[str, NodeLog] = field(default_factory=lambda: defaultdict(NodeLog))

    @property
    def status(self) -> int | None:
        found = re.search(r"EXITING WITH STATUS (\d+)", self.text[-1000:])
        return int(found[1]) if found else None


def runs(dag: Path) -> list[RunLog]:
    """DAGMan appends each of its runs to one file. None of them is parsed yet."""
    try:
        text = Path(f"{dag}.dagman.out").read_text(errors="replace")
    except OSError:
        return []
    return [RunLog(part) for part in text.split("STARTING UP")[1:]]


def read(dag: Path, batch_id: str) -> RunLog:
    """The last run of that batch. It is empty if DAGMan has not started."""
    every = runs(dag)
    run = next((r for r in reversed(every) if _batch_id(r) in (batch_id, None)), RunLog())
    if run.text and run is not every[-1]:
        run.later = _batch_id(every[-1])
    _parse(run)
    return run


def _batch_id(run: RunLog) -> str | None:
    """It is missing if the run has only just begun, or if DAGMan's debug level is low."""
    found = re.search(r"Workflow batch-id: <(.*)>", run.text)
    return found[1] if found else None


def _parse(run: RunLog) -> None:
    node, cause = NodeLog(), ""
    for line in _LINE.finditer(run.text):
        if name := line["scripted"]:
            node, cause = run.nodes[name], ""
            node.state, node.detail = "running", f"Its {line['script']} script is running."
        elif name := line["judged"]:
            node = run.nodes[name]
            node.state, node.detail = "done" if line["ended"] == "POST" else "waiting", ""
            if not line["how"].startswith("completed"):
                node.state = "failed"
                node.detail = (
                    f"Its {line['ended']} script {line['how'].rstrip('.')}. {cause}".strip()
                )
            cause = ""
        elif name := line["submitted"]:
            node, cause = run.nodes[name], ""
            node.state, node.detail = None, ""
        elif name := line["completed"]:
            run.nodes[name].job_succeeded = True
        elif name := line["retried"]:
            run.nodes[name].state, run.nodes[name].retries = "waiting", int(line["retry"])
        elif name := line["aborted"]:
            run.nodes[name].state = "failed"
            run.nodes[name].detail = f"DAGMan does not retry it {line['because'].strip()}."
        elif line["cause"]:
            cause = one_line(line["cause"])
            if node.state is None:
                node.detail = node.refusal = f"DAGMan cannot submit it: {cause}"
        elif line["gave_up"]:
            node.state = "failed"
        elif name := line["listed"]:
            node = run.nodes[name]
            node.state = "failed"
        elif line["error"]:
            node.detail = node.detail or f"{one_line(line['error']).rstrip('.')}."
        elif line["fatal"]:
            run.errors.append(one_line(line["fatal"]))
        else:
            run.rescue = line["rescue"].strip()
