"""Why a job has not started."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from ..model import Explanation, Fix
from ..units import count_of, format_duration, format_size
from .facts import MEMORY_STEP, Clause, Facts, Match

_NOT_MATCHED_UNIVERSES = {7: "scheduler", 9: "grid", 12: "local"}
_TIME_IS_OVER = 85  # With this code a map's job asks for its next slot.
_MIN_TRIES_OF_LOOP = 3
_RESOURCES: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "memory": ("RequestMemory", "request_memory", lambda n: f"{format_size(n)} of memory"),
    "disk": ("RequestDisk", "request_disk", lambda n: f"{format_size(n / 1024)} of disk"),
    "cpus": ("RequestCpus", "request_cpus", lambda n: count_of(int(n), "CPU")),
    "gpus": ("RequestGPUs", "request_gpus", lambda n: count_of(int(n), "GPU")),
}


def split_clauses(expression: str) -> list[str]:
    """The parts of an expression that must all hold. The bindings cannot walk its tree."""
    text, depth, operators, closed_early = expression.strip(), 0, [], False
    for token in re.finditer(r'"(?:\\.|[^"\\])*"|&&|\|\||=\?=|[?()\[\]{}]', text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        closed_early |= depth == 0 and token.end() < len(text)
        if depth == 0 and token[0] in ("||", "?"):
            return [text]
        if depth == 0 and token[0] == "&&":
            operators.append(token.span())
    if not operators:
        bracketed = text.startswith("(") and text.endswith(")") and not closed_early
        return split_clauses(text[1:-1]) if bracketed else [text]
    edges = zip(
        [0, *(end for _, end in operators)], [*(start for start, _ in operators), None], strict=True
    )
    return [clause for start, end in edges for clause in split_clauses(text[start:end])]


def explain_loop(facts: Facts) -> Explanation | None:
    """HTCondor retries some failures without end, and the job then only looks idle or running."""
    job, tries = facts.job, facts.ad.get("NumShadowStarts") or 0
    exit_code = facts.ad.get("ExitCode")
    if tries - job.starts >= _MIN_TRIES_OF_LOOP or (
        facts.slot_error and tries >= _MIN_TRIES_OF_LOOP and job.status == "idle"
    ):
        what = f"has been given a slot {tries} times and failed to start"
    elif (
        exit_code
        and not (facts.ad.get("JupyterCondorRun") and exit_code == _TIME_IS_OVER)
        and (runs := max(job.starts, facts.ad.get("NumJobCompletions") or 0)) >= _MIN_TRIES_OF_LOOP
    ):
        what = f"has run {runs} times, exits with code {exit_code} and is queued again"
    else:
        return None
    details = _last_error(facts)
    details += [f"The end of its stderr:\n{facts.stderr}"] if facts.stderr else []
    fix = Fix("hold", "Hold it while you fix the cause", "hold")
    return Explanation(job.id, "loop", f"Job {job.id} fails in a loop: it {what}.", details, [fix])


def _last_error(facts: Facts) -> list[str]:
    error = facts.slot_error or facts.ad.get("LastVacateReason") or facts.ad.get("VacateReason")
    return [f"HTCondor last said: {error}"] if error else []


def explain(facts: Facts) -> Explanation:
    job, match = facts.job, facts.match
    waited = f"Job {job.id} has waited {format_duration(time.time() - (job.since or time.time()))}"
    until = facts.ad.get("JobCoolDownExpiration")
    if isinstance(until, int) and (left := until - time.time()) > 0:
        summary = f"{waited}, and the schedd delays it for {format_duration(left)} more"
        return Explanation(job.id, "waiting", f"{summary} (a cool-down).", _last_error(facts))
    if universe := _NOT_MATCHED_UNIVERSES.get(facts.ad.get("JobUniverse", 0)):
        return Explanation(
            job.id, "waiting", f"{waited} for the schedd to start it as a {universe} job."
        )
    if match is None:
        return Explanation(
            job.id, "waiting", f"{waited}, and the collector cannot be reached to find out why."
        )
    details = [f"{c.alone} of {count_of(match.slots, 'slot')}: {c.text}" for c in match.clauses]
    details = ["Slots that meet each requirement:\n" + "\n".join(details)] if match.slots else []
    if not match.ever:
        return _never_starts(facts, match, details)
    fitting = count_of(match.ever, "slot")
    if not match.now:
        return Explanation(
            job.id,
            "busy",
            f"{waited} because slots are busy: {fitting} could run it, and none is free now.",
            details,
        )
    free = f"{count_of(match.now, 'slot')} could run it now"
    if backlog := facts.backlog:
        return Explanation(
            job.id,
            "turn",
            f"{waited} although {free}: the schedd offers only your first {backlog.offered} idle "
            "jobs for matching, even if those cannot start.",
            [*details, "An admin can remove the limit with MAX_CONCURRENT_UPLOADS_PER_USER = 0."],
            [Fix("go_first", "Put it first", "edit", {"priority": backlog.top_priority + 1})],
        )
    rejection = str(facts.ad.get("LastRejMatchReason") or "").strip()
    # "No match" is from before the slot came free.
    if rejection and rejection != "no match found":
        return Explanation(
            job.id,
            "turn",
            f"{waited} although {free}; the negotiator says: {rejection}.",
            details,
        )
    return Explanation(
        job.id,
        "not_negotiated",
        f"{waited} for HTCondor's next round of matching jobs to slots: {free}.",
        details,
    )


def _never_starts(facts: Facts, match: Match, details: list[str]) -> Explanation:
    fixes: list[Fix] = []
    failing = next((c for c in match.clauses if not c.alone), None)
    failing = failing or next((c for c in match.clauses if not c.so_far), None)
    if not match.slots:
        cause = "the pool has no slots"
    elif failing:
        cause, fixes = _unmet_clause(facts, failing)
    else:
        suited = count_of(match.clauses[-1].so_far, "slot")
        cause = f"it would fit {suited}, whose policy (START) refuses it"
    if match.elsewhere:
        summary = (
            f"Job {facts.job.id} fits none of the slots that the pool has now: {cause}. It may "
            f"still start, because {match.elsewhere}."
        )
        return Explanation(facts.job.id, "elsewhere", summary, details, fixes)
    details.append("This is the pool as it is now. A machine that joins later may fit.")
    return Explanation(
        facts.job.id, "never", f"Job {facts.job.id} can never start: {cause}.", details, fixes
    )


def _unmet_clause(facts: Facts, clause: Clause) -> tuple[str, list[Fix]]:
    among = " that meets its other requirements" if clause.alone else ""
    for name, values in clause.offered.items():
        attribute, key, amount = _RESOURCES.get(name.lower(), ("", "", str))
        asked = facts.ad.get(attribute)
        largest = max((v for v in values if isinstance(v, int | float)), default=0)
        if isinstance(asked, int | float) and asked > largest:
            cause = (
                f"it asks for {amount(asked)}, and the largest slot{among} has {amount(largest)}"
            )
            largest -= largest % MEMORY_STEP if key == "request_memory" else 0
            fix = Fix("ask_less", f"Ask for {amount(largest)}", "edit", {key: int(largest)})
            return cause, [fix] if largest else []
    offers = [
        f"{name} is {' or '.join(map(repr, values[:3]))}" if values else f"none defines {name}"
        for name, values in clause.offered.items()
    ]
    return f"no slot{among} meets {clause.text}" + (f" ({'; '.join(offers)})" if offers else ""), []
