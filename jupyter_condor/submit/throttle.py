"""Keeping to `max_materialize` where HTCondor would ignore it.

Late materialization does not work with spooling, and a schedd can have it turned off. All jobs
are then queued at once, and a concurrency limit keeps the number that run within the limit.
"""

from __future__ import annotations

from typing import Any

from ..bindings.client import CallFailed
from ..errors import CondorError, InvalidSubmit
from ..logs import dropped
from ..schedd.connection import Schedd
from ..submitfile.rewriting import Keys
from ..submitfile.vocabulary import LATE_MATERIALIZATION_KEYS

_GROUP = "jupyter_condor"
_DEFAULTS = (f"CONCURRENCY_LIMIT_DEFAULT_{_GROUP}".upper(), "CONCURRENCY_LIMIT_DEFAULT")
_BUILT_IN_DEFAULT = 2308032
# The negotiator counts the claims in the collector, which hears of a new one only after a moment.
_DELAY, _MIN_CYCLE_DELAY = "NEGOTIATOR_CYCLE_DELAY", 5


def obstacle(schedd: Schedd, spool: bool, warnings: list[str]) -> str | None:
    """Why late materialization cannot be used."""
    if spool:
        return "HTCondor cannot spool jobs that use late materialization"
    if not (allowed := schedd.param("SCHEDD_ALLOW_LATE_MATERIALIZE")):
        warnings.append(
            f"The schedd {schedd.name} does not tell whether it allows late materialization. If "
            "it does not, the number of running jobs is not limited."
        )
    if allowed.lower() in ("false", "f", "no", "0"):
        return f"{schedd.title} has late materialization turned off"
    return None


def keys_instead(
    keys: Keys, schedd: Schedd, tag: str, why: str, warnings: list[str]
) -> dict[str, Any]:
    without = dict.fromkeys(sorted(LATE_MATERIALIZATION_KEYS & set(keys)), "")
    if not (limit := keys.get("max_materialize")):
        return without
    if not (limit.isdecimal() and len(limit) < 10 and int(limit)):
        raise _refusal(limit, why, "it is not a plain number")
    if "concurrency_limits_expr" in keys:
        raise _refusal(limit, why, "the jobs set concurrency_limits_expr")
    if not (negotiator := _ask_negotiator(schedd)):
        raise _refusal(limit, why, "the pool's negotiator does not tell its limits")
    units, delay = negotiator
    if delay < _MIN_CYCLE_DELAY:
        warnings.append(
            f"More than {limit} jobs may run at times. The limit is a concurrency limit, because "
            f"{why}, and this pool's NEGOTIATOR_CYCLE_DELAY is too short for an exact count."
        )
    # A limit that the pool does not define has this many units. Each job takes its share of them.
    share = f"{_GROUP}.t{tag[:16]}:{units / (int(limit) + 0.5):.6f}"
    listed = filter(None, (keys.get("concurrency_limits"), share))
    return without | {"concurrency_limits": ",".join(listed)}


def _ask_negotiator(schedd: Schedd) -> tuple[float, float] | None:
    """The units of a limit that is not defined, and the seconds between two rounds of matching."""
    site, names = schedd.site, (*_DEFAULTS, _DELAY)
    try:
        for ad in site.advertised(schedd.collector, "Negotiator", ["MyAddress", "CondorVersion"]):
            timeout, location = site.settings.query_timeout, ad | {"MyType": "Negotiator"}
            values = site.bindings.call("remote_values", timeout, location=location, names=names)
            units = next(filter(None, map(values.get, _DEFAULTS)), _BUILT_IN_DEFAULT)
            return float(units), float(values[_DELAY] or _MIN_CYCLE_DELAY)
    except (CondorError, CallFailed, ValueError) as error:
        dropped("ask the negotiator for its default concurrency limit", error)
    return None


def _refusal(limit: str, why: str, also: str) -> InvalidSubmit:
    return InvalidSubmit(
        f"The limit of {limit[:40]} running jobs cannot be enforced, because {why}. A concurrency "
        f"limit cannot be used instead, because {also}.",
        "Nothing was queued. Leave out max_running or max_materialize, or submit fewer jobs at a "
        "time.",
    )
