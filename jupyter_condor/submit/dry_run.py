"""The ads that a submit would make, from `condor_submit -dry-run`. No command is run."""

from __future__ import annotations

import itertools
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..diagnosis.failures import one_line
from ..errors import InvalidSubmit
from ..model import Ad
from ..schedd import ad_text
from ..schedd.site import Site
from ..submitfile.description import Description
from ..submitfile.expansion import QueueLine
from ..submitfile.findings import Finding
from ..submitfile.keys import assignments
from ..submitfile.requests import with_units
from ..submitfile.statements import Statement, with_includes
from ..submitfile.vocabulary import LATE_MATERIALIZATION_KEYS
from ..units import count_of
from . import uploading
from .refusals import warnings_in

MAX_JOBS = 10_000
_MAX_UPLOADED_BYTES = 1 << 20  # Over ssh, a preview does not wait for large inputs.
_INCLUDES = re.compile(r"^[^\S\n]*@?(include|use)\b(?!\s*@?=)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True, repr=False)
class DryRun:
    """`jobs` are whole ads, each of cluster 1. `warnings` also says what was left out.

    A DAG has no ads. Its `dag` has the number of `nodes`, and any `rescue` file that it would
    resume from, with the number of nodes `skipped`.
    """

    jobs: list[Ad]
    warnings: list[str]
    dag: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"jobs": self.jobs, "warnings": self.warnings, "dag": self.dag}

    def __repr__(self) -> str:
        if self.dag:
            message = f"Nothing was queued. The DAG has {count_of(self.dag['nodes'], 'node')}."
            if self.dag["rescue"]:
                message += (
                    f" It would resume from {self.dag['rescue']} and skip {self.dag['skipped']}."
                )
            return "\n".join([*self.warnings, message])
        lines = [
            f"  {ad.get('ProcId')}: {ad.get('Cmd')} {ad.get('Arguments') or ad.get('Args') or ''}"
            for ad in self.jobs[:20]
        ]
        more = [f"  and {len(self.jobs) - 20:,} more"] if self.jobs[20:] else []
        would = f"Nothing was queued. The dry run shows {count_of(len(self.jobs), 'job')}."
        return "\n".join([*self.warnings, would, *map(str.rstrip, lines), *more])


def dry_run(site: Site, description: Description, cwd: Path, findings: list[Finding]) -> DryRun:
    warnings = [*description.notes, *map(str, findings)]
    if not (program := site.tool("condor_submit")):
        return DryRun(
            [], [*warnings, "Only the check was run, because showing the jobs needs condor_submit."]
        )
    description = with_units(description) if description.from_mapping else description
    whole = replace(description, statements=list(with_includes(description.statements, cwd)))
    macros_may_pipe = _may_hide_a_pipe(whole)
    left_out: list[str] = []
    safe = [_without_commands(each, whole, macros_may_pipe, left_out) for each in whole.statements]
    warnings += left_out
    first = assignments(site.submit_defaults)
    sent, upload = uploading.for_submit(
        site, replace(description, statements=first + safe), [], cwd
    )
    # A site's producer and storer are commands too, and would store a credential.
    programs = ("SEC_CREDENTIAL_PRODUCER", "SEC_CREDENTIAL_STORER")
    env = site.env | {f"_CONDOR_{name}": "" for name in programs if site.params[name]}
    with tempfile.TemporaryDirectory() as folder:
        ads, access = Path(folder, "ads"), site.access
        command = [program, "-dry-run", access.path_there(ads), "-"]
        if upload:
            upload.leave_out_large_files(_MAX_UPLOADED_BYTES)
            upload.add_destination(folder)
            command.insert(1, "-disable")
        timeout = site.settings.submit_timeout
        done = access.run(command, env, timeout, cwd, sent.text_for_htcondor, None, upload)
        access.catch_up()
        access.discard(Path(folder))
        if done.returncode:
            message = one_line((done.stderr or done.stdout).decode(errors="replace"))

            raise InvalidSubmit(
                f"HTCondor refuses {description.label}: {message.removeprefix('ERROR: ')}",
                " ".join(left_out) or "Correct the description. A submit would be refused too.",
            )
        warnings += warnings_in(done.stderr, description)
        jobs = ads_in(access.as_here(ads.read_text(errors="replace")) if ads.exists() else "")
    if not jobs:
        warnings.append(f"The queue statement of {description.label} makes no jobs.")
    if jobs[MAX_JOBS:]:
        warnings.append(f"This preview is partial: it has the first {MAX_JOBS:,} jobs.")
    return DryRun(jobs[:MAX_JOBS], warnings)


def ads_in(text: str) -> list[Ad]:
    """A dry run prints each cluster's first job whole, and of the others only what differs."""
    jobs: list[Ad] = []
    cluster: Ad = {}
    for ad in itertools.islice(ad_text.parse(text), MAX_JOBS + 1):
        cluster = ad if "ClusterId" in ad and "Iwd" in ad and not ad.get("ProcId") else cluster
        jobs += [cluster | ad] if "ProcId" in ad else []
    return jobs


def _without_commands(
    statement: Statement, description: Description, macros_may_pipe: bool, notes: list[str]
) -> Statement:
    """Blank a statement that may run a command. An include that is still there may be one."""
    # HTCondor may cut the lines differently, so those that we take for data are looked at too.
    joined = re.sub(r"\\\s*\n(\s*#.*\n)*\s*", "", statement.text)
    inner = re.search(r"(?i)\n[^\S\n]*queue\b.*[|$]", joined)
    includes = inner or any(map(_INCLUDES.search, (joined, statement.text)))
    queue = QueueLine.of(statement) if statement.key == "queue" else None
    first = statement.value if queue else ""
    # A macro anywhere before an inline list could expand to `from command |`.
    pipes = queue and (queue.is_command or "|" in first or ("$" in first and macros_may_pipe))
    if includes or pipes:
        where = f"{statement.file or description.label}, line {statement.line}"
        notes.append(f"This preview is partial: {where} may run a command, and was left out.")
        return Statement("queue" if queue else "")
    # With late materialization, a dry run would show no jobs.
    return Statement("") if statement.key in LATE_MATERIALIZATION_KEYS else statement


def _may_hide_a_pipe(description: Description) -> bool:
    outside = re.search(r"\$(ENV|CHOICE|RANDOM_CHOICE|SUBSTR)", description.text, re.IGNORECASE)
    piped = any(re.search(r"(?<!\|)\|(?!\|)", each.value) for each in description.statements)
    return bool(outside or piped)
