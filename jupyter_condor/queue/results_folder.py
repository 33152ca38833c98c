"""Submit keys that return all of a job's new files, those in subfolders too, into one folder."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InvalidSubmit
from ..paths import shipped
from . import quoting, rewriting
from .description import Description
from .rewriting import Keys
from .statements import references

ATTRIBUTE = "JupyterCondorResults"
PER_JOB = "job-$(ClusterId).$(ProcId)"
_COLLECTED = ".jupyter-condor-files/new"
_CONFLICTS = ("transfer_output_remaps", "output_destination", "output_directory")
_CONFLICTS_AS_ATTRIBUTES = ("+precmd", "+postcmd", "my.precmd", "my.postcmd")


def apply(
    description: Description, folder: str, cwd: Path, defaults: Mapping[str, Any]
) -> Description:
    """`folder` is in submit language, so each job can have its own."""
    used = references(quoting.check_text(folder, "`results_folder`"))
    values = (row[name] for row in description.items for name in used & row.keys())
    for text in (folder, *values):
        if not text.strip() or re.search(r'[;"\\]', text):
            raise InvalidSubmit(
                f"{text[:60]!r} cannot be part of the name of a results folder.",
                "Use a name that is not empty and has no semicolon, double quote or backslash.",
            )
    in_force = rewriting.keys_at_queues(description, cwd, defaults)
    return rewriting.before_queues(description, in_force, lambda keys: _keys(keys, folder))


def _keys(keys: Keys, folder: str) -> dict[str, Any]:
    named = [name.strip() for name in keys.get("transfer_output_files", "").split(",")]
    named = [name for name in named if name.strip('"')]
    never_moved = keys.get("should_transfer_files", "").upper() == "NO"
    here = os.path.normpath(folder) == "."
    if here and (named or never_moved):
        return {}
    conflicts = [key for key in (*_CONFLICTS, *_CONFLICTS_AS_ATTRIBUTES) if key in keys]
    conflicts += ["should_transfer_files = NO"] * never_moved
    conflicts += [] if rewriting.is_plain_universe(keys) else [f"universe = {keys['universe']}"]
    conflicts += [f"transfer_output_files = {name}" for name in named if name.endswith("/")]
    if conflicts:
        raise InvalidSubmit(
            f"A results folder cannot be used together with `{conflicts[0]}`.",
            "Take one of the two out. Nothing was queued.",
        )
    if here:
        # As an attribute, it still lets a job with a forwarded ticket run in its own folder.
        return _scripts() | {"MY.TransferOutput": f'"{_COLLECTED}/"'}
    targets = {(name := os.path.basename(each)): f"{folder}/{name}" for each in named}
    targets = targets or {os.path.basename(_COLLECTED): folder}
    remaps = ";".join(f"{source}={target}" for source, target in targets.items())
    return ({} if named else _scripts() | {"transfer_output_files": _COLLECTED}) | {
        "should_transfer_files": "YES",
        "transfer_output_remaps": f'"{remaps}"',
        f"MY.{ATTRIBUTE}": f'"{folder}"',
    }


@functools.cache
def _scripts() -> dict[str, Any]:
    """The starter runs these around the job, which keeps its own program, signals and exit code."""
    lines = shipped("job/new-files.sh").read_text().splitlines()
    script = " ".join(line.strip() for line in lines if not line.strip().startswith("#"))
    keys: dict[str, Any] = {}
    for when, argument in (("Pre", "before"), ("Post", "after")):
        words = "-c '{}' sh {}".format(script.replace("'", "''"), argument)
        keys[f"MY.{when}Cmd"] = '"/bin/sh"'
        keys[f"MY.{when}Arguments"] = quoting.literal(quoting.classad_string(words, "The script"))
        keys[f"MY.{when}SuccessExitCode"] = 0
    return keys
