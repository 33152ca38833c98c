"""ClassAd constraints that select jobs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ..model import JobId

FAILED = "(JobStatus == 4 && (ExitBySignal is true || (ExitCode ?: 0) != 0))"
_MAX_RANGES = 100
_MAX_CLOCK_SKEW = 600


def older_than(seconds: int) -> str:
    """Where a search of the history can stop. A spooled job may leave long after it ended."""
    return f"EnteredCurrentStatus < {seconds} && StageInStart is undefined"


def before_submit_at(seconds: float) -> str:
    """Where a search for the jobs of a submit can stop. `seconds` is on this machine's clock."""
    return older_than(int(seconds) - _MAX_CLOCK_SKEW)


def in_clusters(clusters: Iterable[int]) -> str:
    return "member(ClusterId, {" + ",".join(map(str, sorted(set(clusters)))) + "})"


def exactly(ids: Iterable[JobId]) -> list[str]:
    """Constraints that together match these jobs and no others."""
    terms = []
    ordered = enumerate(sorted((each.cluster, each.proc) for each in ids))
    for (cluster, _), run in itertools.groupby(ordered, lambda at: (at[1][0], at[1][1] - at[0])):
        procs = [proc for _, (_, proc) in run]
        terms.append(f"(ClusterId == {cluster} && ProcId >= {procs[0]} && ProcId <= {procs[-1]})")
    return [" || ".join(terms[at : at + _MAX_RANGES]) for at in range(0, len(terms), _MAX_RANGES)]


def covering(ids: Iterable[JobId]) -> str:
    """One constraint that matches these jobs, and may match others of their clusters."""
    ids = list(ids)
    exact = exactly(ids)
    return exact[0] if len(exact) == 1 else in_clusters(each.cluster for each in ids)
