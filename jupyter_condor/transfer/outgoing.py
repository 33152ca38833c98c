"""The folders of links in which HTCondor carries the user's files to a job.

HTCondor would lose a file's folder when it spools, and its lists cannot hold every name. So each
file gets a link with a plain name, and a manifest tells the slot where the file belongs.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InvalidInput
from . import selection

FOLDER = "jupyter-condor-files"


def stage(
    parent: Path, common: Sequence[str], by_job: Mapping[str, Iterable[str]], macro: str
) -> list[str]:
    """Returns the entries for `transfer_input_files`, in which `macro` is a key of `by_job`."""
    own = {job: sorted(set(selection.expand(paths)) - set(common)) for job, paths in by_job.items()}
    entries = []
    if common:
        entries.append(_link(parent / FOLDER, common))
    if any(own.values()):
        for job, files in own.items():
            _link(parent / f"{FOLDER}-{job}", files)
        entries.append(f"{FOLDER}-{macro}")
    return entries


def _link(folder: Path, files: Sequence[str]) -> str:
    folder.mkdir(mode=0o700)
    manifest = {}
    for number, path in enumerate(files):
        if not os.access(path, os.R_OK):
            raise InvalidInput(
                f"The file {path} cannot be sent, because you cannot read it.",
                "Nothing was queued. Correct its permissions, or leave it out.",
            )
        # The name is there for HTCondor's message about a file that has gone.
        name = re.sub(r"[^\w.]", "_", os.path.basename(path)[-80:], flags=re.ASCII)
        (folder / f"{number}-{name}").symlink_to(path)
        manifest[f"{number}-{name}"] = path
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder.name


def real_folders(
    work: Path, common: Sequence[str], by_job: Mapping[str, Iterable[str]]
) -> list[Path]:
    """The folders that the schedd must see to read these files. One test of `work` serves most."""
    paths = itertools.chain(common, *by_job.values())
    parents = {os.path.dirname(os.path.realpath(p) if os.path.islink(p) else p) for p in paths}
    found = [Path(os.path.realpath(each)) for each in sorted(parents)]
    return [work] * any(each.is_relative_to(work) for each in found) + found


def work_config(
    folder: Path, survey: Mapping[str, list[str]], in_scratch: bool, needs_files: bool
) -> dict[str, Any]:
    """What daemons/task/work_folder.py needs to stand in for the folder."""
    counts = {name: len(files) for name, files in survey.items() if not in_scratch}
    return {"path": str(folder), "folders": counts, "in_scratch": in_scratch, "needs": needs_files}
