"""Sending a queued job what its node turned out to lack, although we had guessed otherwise.

Such a job holds itself. A map's jobs are submitted again instead, by their run.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..environments.archive import NO_FOLDER
from ..model import JobId, JobInfo
from ..paths import home_folder, locked
from ..records import RecordFormat
from ..schedd import constraints, rows
from ..schedd.access import NodesView
from ..schedd.connection import Schedd
from ..submit import uploading
from ..submitfile import quoting
from ..tracking import markers
from ..tracking.watcher import Watcher
from ..units import count_of

log = logging.getLogger(__name__)
_GUESS_FILE, _SPARE_FILES = "JupyterCondorGuess", "JupyterCondorSpareFiles"
_BY_OWN_POLICY, _SUBCODE = 3, 7701
REASON = (
    "The node lacks your Python or your folder. jupyter-condor sends them and releases the job, "
    "as soon as you wait for it or a Jupyter server runs"
)


@dataclass(frozen=True)
class Guess:
    """What the jobs were not sent: the `python`, and the files of `folder`, with their size."""

    label: str
    folder: str
    python: str | None
    exclude: list[str]
    file_bytes: int
    job_keys: dict[str, str]


_GUESS = RecordFormat(Guess)


def keys(guess: Guess, file: Path, codes: Sequence[int], spare: Sequence[str]) -> dict[str, Any]:
    """The jobs hold themselves at one of the exit `codes`. `spare` is the input that they lack."""
    _GUESS.write(file, guess)
    return {
        "on_exit_hold": f"member(ExitCode ?: 0, {{{', '.join(map(str, codes))}}})",
        "on_exit_hold_reason": f'"{REASON}"',
        "on_exit_hold_subcode": _SUBCODE,
        f"MY.{_GUESS_FILE}": file,
        f"MY.{_SPARE_FILES}": f'"{", ".join(spare)}"',
    }


def send_for_marked(watcher: Watcher) -> list[str]:
    """Do it for the clusters that were submitted on a guess. Returns a sentence if it did."""
    if not (marked := markers.clusters(markers.GUESSED, watcher.schedd)):
        return []
    queued = watcher.list_queue([constraints.in_clusters(marked)], False)
    for cluster in marked.keys() - {row.id.cluster for row in queued if not row.done}:
        marked[cluster].unlink(missing_ok=True)
    return send(watcher, [row for row in queued if row.stuck])


def send(watcher: Watcher, held: Iterable[JobInfo]) -> list[str]:
    """Jobs that are held for another cause are left alone."""
    schedd = watcher.schedd
    if not (by_policy := [row.id for row in held if row.hold_code == _BY_OWN_POLICY]):
        return []
    wanted = ["ClusterId", "ProcId", "ExitCode", "TransferInput", "RequestDisk", "SUBMIT_Iwd"]
    ours = (
        f"JobStatus == 5 && HoldReasonCode == {_BY_OWN_POLICY} && HoldReasonSubCode == {_SUBCODE}"
    )
    with locked(home_folder("locks") / f"missing-input-{schedd.file_name}"):
        constraint = f"{constraints.in_clusters({job.cluster for job in by_policy})} && {ours}"
        ads = schedd.query(constraint, [*wanted, _GUESS_FILE, _SPARE_FILES])
        staged: dict[str, tuple[list[str], int]] = {}
        ids = [job for ad in ads if (job := _correct(schedd, ad, staged))]
        if ids:
            uploading.refresh_held(schedd, ids)
            reason = "It now takes its environment and files with it"
            schedd.call("act", action="Release", ids=[each.local for each in ids], reason=reason)
    watcher.reconcile(by_policy)  # Another process may have been faster.
    if not ids:
        return []
    log.info(note := f"Sent {count_of(len(ids), 'job')} the environment or files that nodes lack.")
    return [note]


def _correct(
    schedd: Schedd, ad: dict[str, Any], staged: dict[str, tuple[list[str], int]]
) -> JobId | None:
    if not (guess := _GUESS.read(file := Path(rows.text(ad, _GUESS_FILE)))):
        return None
    entries, hold = [rows.text(ad, "TransferInput")], "false"
    if ad.get("ExitCode") == NO_FOLDER or not guess.python:
        NodesView(schedd.site).remember(Path(guess.folder), False)
        entries, size = [*entries, rows.text(ad, _SPARE_FILES)], guess.file_bytes
    else:
        NodesView(schedd.site).remember(Path(guess.python), False)
        if str(file) not in staged:
            staged[str(file)] = _stage(schedd, guess, file.parent, spooled="SUBMIT_Iwd" in ad)
        (more, size), hold = staged[str(file)], f"ExitCode is {NO_FOLDER}"
        entries += more
    job, before = JobId(schedd.name, ad["ClusterId"], ad["ProcId"]), ad.get("RequestDisk")
    values = {
        "TransferInput": quoting.classad_string(", ".join(filter(None, entries)), "The input"),
        "RequestDisk": str((before if isinstance(before, int) else 0) + size // 1024),
        "OnExitHold": hold,
    }
    schedd.call("edit", constraint=next(iter(constraints.exactly([job]))), values=values)
    return job


def _stage(schedd: Schedd, guess: Guess, folder: Path, spooled: bool) -> tuple[list[str], int]:
    """A job that was spooled can be given no more files, but it can read those of another job."""
    from ..environments import building  # Every wait loads this module, and few need these.
    from ..environments.cache import Cache
    from ..submit import environment_input

    settings = schedd.site.settings
    built = building.build(
        building.contents_for(schedd.site, str(guess.python), guess.exclude), Cache(settings)
    )
    given = environment_input.EnvironmentInput(built, folder, guess.label, expires=True)
    staged = environment_input.stage(schedd, given, spooled, guess.job_keys, in_one_folder=True)
    return [
        staged.on_schedd or schedd.site.access.path_there(staged.files[0]),
        *staged.urls,
    ], given.disk
