"""The user's values for the keys that a site requires. They are kept for each site."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_core.paths import jupyter_config_dir

from ..errors import BadConfig
from ..paths import locked
from ..records import RecordFormat
from .reader import FOLDER


@dataclass
class Answers:
    """For each pool, by its collector's host name, keys and values in submit language."""

    sites: dict[str, dict[str, str]] = field(default_factory=dict)


FORMAT = RecordFormat(Answers, repair="Delete that file. You will be asked for its values again.")


def path() -> Path:
    """It is in the home, so that every login node has it."""
    return Path(jupyter_config_dir(), FOLDER, "answers.json")


def of(site: str) -> dict[str, str]:
    stored = FORMAT.read(path()) if os.path.exists(path()) else None  # The home may be closed.
    return stored.sites.get(site, {}) if stored else {}


def remember(site: str, key: str, value: str | None) -> None:
    """A value of None forgets the key."""
    try:
        path().parent.mkdir(parents=True, exist_ok=True)
        with locked(path().with_suffix(".lock")):
            stored = FORMAT.read(path()) or Answers()
            kept = {k: v for k, v in stored.sites.get(site, {}).items() if k.lower() != key.lower()}
            stored.sites[site] = kept if value is None else kept | {key: value}
            FORMAT.write(path(), stored)
    except OSError as error:
        raise BadConfig(
            f"Cannot write {path()}: {error.strerror}.",
            "Correct that folder's permissions, or put the key into the setting `submit_defaults`.",
        ) from error
