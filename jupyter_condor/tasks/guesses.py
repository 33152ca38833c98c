"""Correcting the guess at what the nodes see, from what a run's jobs have found."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..environments.archive import NO_FOLDER
from ..schedd.access import NodesView
from ..schedd.site import Site
from .options import Options
from .store import Record


def note_seen(site: Site, record: Record, seen: Collection[str]) -> None:
    """Of "folder" and "python" in `seen`, only what was sent needlessly is noted."""
    if "chirp" in seen or "no_chirp" in seen:
        NodesView(site).remember_chirp("no_chirp" not in seen)
    if "folder" in seen and any(each.returns_files for each in record.attempts):
        NodesView(site).remember(Path(record.options.folder), True)
    if "python" in seen and record.environment:
        NodesView(site).remember(Path(record.environment.python), True)


def note_lacking(site: Site, options: Options, exit_codes: set[int]) -> Options:
    """Returns the options for the next attempt."""
    if NO_FOLDER in exit_codes:
        NodesView(site).remember(Path(options.folder), False)
    if not exit_codes - {NO_FOLDER}:
        return options
    NodesView(site).remember(Path(options.python), False)
    return replace(options, send_environment=True)
