"""Checks of each schedd, of its jobs, and of schedds that share a host."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..credentials import mounts
from ..errors import CondorError
from ..schedd import rows
from ..schedd.connection import Schedd
from ..submit import credential_choice
from ..tracking.watcher import Watcher
from ..units import release_of
from .findings import Finding, short_list

Params = dict[str, str]
_PARAMS = r"SPOOL|JOB_QUEUE_LOG|LOCALNAME|\w+\.SPOOL|\w+_ENVIRONMENT|SCHEDD\.\w+\.\w+"
_MIN_VERSION = (23, 9)
_STUCK = (
    "(JobStatus == 5 && JobStatusOnRelease =?= 3) || "
    "(JobStatus == 3 && (JobUniverse == 9 || time() - EnteredCurrentStatus > 600))"
)


def examine(watcher: Watcher) -> tuple[list[Finding], Params]:
    """A schedd's findings, and the part of its config that is compared with other schedds'."""
    schedd, found = watcher.schedd, []
    try:
        watcher.probe()
        summary = f"The schedd {schedd.name} ({schedd.version}) answers. {_account(schedd)}"
        found.append(Finding("schedd", "ok", summary))
        found += [*_version(schedd), *_counts(schedd), *_stuck(schedd), *_reboot(schedd)]
        return found, schedd.call("remote_params", pattern=_PARAMS)
    except CondorError as error:
        counts = ", ".join(f"{n} {status}" for status, n in schedd.advertised.items())
        evidence = f"The collector counts {counts} there." if counts else ""
        if watcher.error:
            return [Finding("schedd", "problem", error.message, evidence, error.hint)], {}
        return [*found, Finding("schedd", "warning", f"Some checks failed. {error.message}")], {}


def _account(schedd: Schedd) -> str:
    summary = f'Your jobs there belong to the account "{schedd.user()}"'
    as_root = schedd.site.personal and os.getuid() == 0
    return f"{summary}, because HTCondor runs no jobs as root." if as_root else f"{summary}."


def _version(schedd: Schedd) -> Iterator[Finding]:
    if () < release_of(schedd.version) < _MIN_VERSION:
        summary = f"The schedd {schedd.name} is older than any that we have tested with."
        yield Finding(
            "version",
            "warning",
            summary,
            f"It is {schedd.version}.",
            "Upgrade it to 23.9 or later.",
        )


def _counts(schedd: Schedd) -> Iterator[Finding]:
    names = {"idle": "JobsIdle", "running": "JobsRunning", "held": "JobsHeld"}
    ads = schedd.query("ProcId is undefined", ["ClusterId", *names.values()], clusters=True)
    actual = {status: sum(ad.get(name, 0) for ad in ads) for status, name in names.items()}
    advertised = schedd.advertised
    # Jobs start and end between two updates, so only a large difference is reported.
    if any(abs(n - actual[status]) > 5 + actual[status] / 4 for status, n in advertised.items()):
        yield Finding(
            "counts",
            "warning",
            f"The collector's counts for {schedd.name} differ from that schedd's answer.",
            f"The collector has {advertised}, and the schedd {actual}.",
            "If this lasts longer than SCHEDD_INTERVAL, the schedd's updates are being lost.",
        )


def _stuck(schedd: Schedd) -> Iterator[Finding]:
    if ads := schedd.query(_STUCK, ["ClusterId", "ProcId"], limit=1000):
        ids = [f"{schedd.name}#{ad['ClusterId']}.{ad['ProcId']}" for ad in ads]
        summary = f"Jobs on {schedd.name} were removed, but are still in the queue."
        yield Finding(
            "removal", "warning", summary, short_list(ids), f"Run: jupyter-condor why '{ids[0]}'"
        )


def _reboot(schedd: Schedd) -> Iterator[Finding]:
    running = "JobStatus == 2 && StageInStart is undefined"
    ads = schedd.query(running, ["ClusterId", "Iwd"]) if schedd.runs_here else []
    protected = {f for f in {rows.text(ad, "Iwd") for ad in ads} if mounts.needs_ticket(Path(f))}
    if clusters := sorted({ad["ClusterId"] for ad in ads if ad.get("Iwd") in protected}):
        yield Finding(
            "reboot",
            "warning",
            f"A reboot would hold running jobs on {schedd.name}: their folders need a ticket.",
            f"Batches {short_list(list(map(str, clusters)))} in {short_list(sorted(protected))}",
            "Submit through jupyter-condor, or let the credential monitor open the homes:",
            "CREDMON_KRB_OPTIONS = --gssd /var/lib/condor-gssd",
        )


def credd(schedd: Schedd) -> Iterator[Finding]:
    site = schedd.site
    if credential_choice.has_producer(site):
        evidence = f"SEC_CREDENTIAL_PRODUCER = {site.params['SEC_CREDENTIAL_PRODUCER']}"
        if site.advertised(schedd.collector, "Credd", ["Name"]):
            yield Finding("credd", "ok", "The site's credd gives jobs their tickets.", evidence)
        else:
            summary = "There is a credential producer but no credd, so every submit fails."
            yield Finding(
                "credd",
                "problem",
                summary,
                evidence,
                "Add to the config:",
                "DAEMON_LIST = $(DAEMON_LIST) CREDD",
            )


def spools(params: dict[Schedd, Params]) -> Iterator[Finding]:
    sharing, obsolete, faults = defaultdict(list), set(), []
    for schedd, own in params.items():
        name = own.get("LOCALNAME", "")
        obsolete |= {knob for knob in own if re.fullmatch(r"SCHEDD\.\w+\.\w+", knob)}
        if log := own.get("JOB_QUEUE_LOG"):
            sharing[schedd.ad.get("Machine"), log].append((schedd.name, name))
        inherited = "_CONDOR_SPOOL" in own.get(f"{name.upper()}_ENVIRONMENT", "").upper()
        if name and f"{name.upper()}.SPOOL" in own and not inherited:
            summary = (
                f"The shadows of {schedd.name} do not inherit its spool, so a job can restore the "
                "checkpoint of another schedd's job with the same id."
            )
            evidence = f"{name}.SPOOL = {own['SPOOL']}, and {name}_ENVIRONMENT does not set it."
            faults.append(
                Finding(
                    "spool",
                    "problem",
                    summary,
                    evidence,
                    "Add to the config:",
                    _spool_setting(name, own["SPOOL"]),
                )
            )
    for (_, log), group in sharing.items():
        if group[1:]:
            summary = f"The schedds {short_list([n for n, _ in group])} write to one queue."
            lines = (
                _spool_setting(name, f"$(LOCAL_DIR)/spool-{name.lower()}")
                for _, name in group
                if name not in ("", "SCHEDD")
            )
            faults.append(
                Finding("spool", "problem", summary, log, "Add to the config:", "\n".join(lines))
            )
    if obsolete:
        summary = "The spelling SCHEDD.NAME.KNOB is obsolete, and HTCondor ignores it."
        config = "\n".join(f"{knob.removeprefix('SCHEDD.')} = …" for knob in sorted(obsolete))
        faults.append(
            Finding(
                "spelling",
                "problem",
                summary,
                short_list(sorted(obsolete)),
                "Write this instead:",
                config,
            )
        )
    yield from faults
    if not faults and len(sharing) > 1:
        yield Finding("spool", "ok", "Each schedd has a spool of its own, which its shadows use.")


def _spool_setting(name: str, spool: str) -> str:
    return f"{name}_ENVIRONMENT = \"'_CONDOR_SPOOL={spool}'\""
