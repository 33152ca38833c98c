"""What the client adds to an attempt's log of claims. daemons/task/claims.py replays it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from ..schedd.site import Site

NAME = "jupyter-condor-claims"


def append(site: Site, attempt_folder: Path, *entries: Sequence[object]) -> None:
    text = "".join(f"\n{json.dumps(each)}\n" for each in entries)
    site.access.append(attempt_folder / NAME, text)
