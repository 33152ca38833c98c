"""The client's requests, which jobs copy into their log of claims (daemons/task/claims.py)."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from ..schedd.site import Site

NAME = "jupyter-condor-claims"
_REQUESTS = "jupyter-condor-requests"


def append(site: Site, attempt_folder: Path, *entries: Sequence[object]) -> None:
    text = "".join(f"\n{json.dumps(each)}\n" for each in entries)
    site.access.append(attempt_folder / _REQUESTS, text)
