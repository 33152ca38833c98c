"""What multiprocessing runs in place of the submitter's script, in a process that it spawns."""

from __future__ import annotations

import json
from typing import Any

from . import loading


def _submitters_main() -> dict[str, Any]:
    main: dict[str, Any] = {}
    with open(f"{loading.SCRATCH}/jupyter-condor-order.json") as file:
        loading.Work(json.load(file), main)
    return {name: value for name, value in main.items() if not name.startswith("__")}


globals().update(_submitters_main())
