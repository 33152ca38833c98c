"""The files that a job has written or returned, as far as its ad and its folder tell."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model import Ad, JobInfo, Status
from ..schedd import rows
from ..schedd.output import OutputFiles, remaps_of
from ..schedd.site import Site
from ..submit import results_folder
from ..transfer import awaited

RETURNED_IN = "JupyterCondorReturnedIn"  # The folder that a notebook's job returns its files into.
MAX_FILES = 200
_MAX_LOOKED_AT = 20_000
_SLACK = 1  # The ad's times are whole seconds.


@dataclass(frozen=True)
class JobFile:
    """`size` is in bytes."""

    path: Path
    size: int


@dataclass(frozen=True, repr=False)
class JobFiles:
    """`note` says why the list is empty, cut short, or may hold other jobs' files."""

    folder: Path
    files: list[JobFile]
    note: str = ""

    def name_of(self, file: JobFile) -> str:
        inside = file.path.is_relative_to(self.folder)
        return str(file.path.relative_to(self.folder) if inside else file.path)

    def to_dict(self) -> dict[str, Any]:
        files = [{"name": self.name_of(f), "path": str(f.path), "size": f.size} for f in self.files]
        return {"folder": str(self.folder), "files": files, "note": self.note}

    def __repr__(self) -> str:
        lines = [f"{file.size:>13,}  {file.path}" for file in self.files]
        return "\n".join(filter(None, [*lines, self.note]))


def of(site: Site, job: JobInfo, ad: Ad) -> JobFiles:
    folder = Path(rows.text(ad, "SUBMIT_Iwd") or rows.text(ad, "Iwd"))
    if ad and site.ssh:
        if not (here := site.ssh.path_here(folder)):
            return JobFiles(folder, [], f"The job's files are in {folder} on {site.ssh.host}.")
        folder, ad = here, rows.as_here(site.access, ad)
    if not ad:
        return JobFiles(folder, [], "The job is not in the history, so its files cannot be listed.")
    if not job.done or job.to_fetch:
        return JobFiles(folder, [], "The job's files are listed when it has ended.")
    if not (began := rows.number(ad, "JobStartDate")):
        return JobFiles(folder, [], "The job never started.")
    if rows.number(ad, "StageOutStart"):  # Spooled files come back with their own times.
        began = rows.number(ad, "QDate") or began
    ended = rows.number(ad, "StageOutFinish") or job.since or math.inf
    remaps = remaps_of(ad)
    listed = (name.strip() for name in rows.text(ad, "TransferOutput").split(","))
    names = [os.path.basename(name) for name in listed if name]
    own = rows.text(ad, results_folder.ATTRIBUTE)
    # A name that ends in a slash stands for a folder's contents, whatever they were.
    named = bool(names) and all(names) and job.status is Status.COMPLETED
    if own:
        roots = [folder / own]
    else:
        roots = [folder / remaps.get(name, name) for name in names] if named else [folder]
    streams = OutputFiles.of(ad)
    others = {streams.stdout, streams.stderr, str(folder / rows.text(ad, "UserLog"))}
    seen = list(itertools.islice(_walk(roots), _MAX_LOOKED_AT))

    def is_from_the_job(found: os.stat_result) -> bool:
        changed = found.st_mtime if site.ssh else found.st_ctime  # A copy comes down later.
        return began - _SLACK <= changed <= ended + _SLACK + 1 or (named and not own)

    ours = (JobFile(p, s.st_size) for p, s in seen if is_from_the_job(s) and str(p) not in others)
    files = sorted(ours, key=lambda file: file.path)
    notes = [] if files else [f"No file that the job wrote was found in {folder}."]
    if files and not (own or named):
        notes.append("These files changed while the job ran, so some may be from other jobs.")
    staged = rows.text(ad, RETURNED_IN)
    if returned := staged and awaited.files_of(Path(staged), job.id.proc):
        copies = [file for file in files if file.path.suffix == ".ipynb"]
        placed = [JobFile(path, found.st_size) for path, found in _walk(returned[0])]
        files, notes = list(dict.fromkeys([*copies, *placed])), returned[1]
    if files[MAX_FILES:] or len(seen) == _MAX_LOOKED_AT:
        notes.append(f"There may be more files in {folder}.")
    return JobFiles(folder, files[:MAX_FILES], " ".join(notes))


def _walk(roots: list[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Upper levels first, so that one huge folder cannot hide the rest. Hidden ones are skipped."""
    queue = list(roots)
    for path in queue:
        with contextlib.suppress(OSError, ValueError):
            found = path.stat() if path in roots else path.lstat()
            if stat.S_ISREG(found.st_mode):
                yield path, found
            elif stat.S_ISDIR(found.st_mode) and len(queue) < 2 * _MAX_LOOKED_AT:
                inside = itertools.islice(os.scandir(path), _MAX_LOOKED_AT)
                queue += (Path(each) for each in inside if not each.name.startswith("."))
