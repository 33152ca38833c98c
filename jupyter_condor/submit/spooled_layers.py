"""Keeping an environment on a schedd that does not see our files, so that it is spooled only once.

HTCondor spools the input of each job separately. So the layers are spooled with one job of their
own, which is complete at once and stays in the queue. Later jobs read them from its folder.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

from ..environments.cache import Layer
from ..errors import InvalidSubmit, MissingKey
from ..logs import dropped
from ..paths import home_folder, locked
from ..schedd import constraints, rows
from ..schedd.connection import Schedd
from ..submitfile.rewriting import Keys
from ..waiting import FAST_BACKOFF, wait_until
from . import own_jobs

_KEEP_UNTIL = "JupyterCondorKeepUntil"
_DAY = 86400
_SPOOL_TIMEOUT = 30  # The schedd notes that it has the files a moment after the submit has ended.


def keep(schedd: Schedd, folder: Path, layers: Sequence[Layer], job_keys: Keys) -> str | None:
    """The path of a copy of the folder on the schedd's machine. None if it cannot keep one."""
    name = hashlib.sha256(" ".join(each.name for each in layers).encode()).hexdigest()[:16]
    until = int(time.time() + (schedd.site.settings.keep_spooled_environment or 1) * _DAY)
    with locked(home_folder("locks") / f"layers-{schedd.file_name}"):
        if not (spooled := _find(schedd, name, until)):
            keys = {
                "noop_job": True,
                "transfer_input_files": folder.name,
                "transfer_output_files": '""',
                "leave_in_queue": f"JobStatus == 4 && time() < {_KEEP_UNTIL}",
                "batch_name": "jupyter-condor: an environment for other jobs",
                f"MY.{rows.KEPT_LAYERS}": f'"{name}"',
                f"MY.{_KEEP_UNTIL}": until,
            }
            try:
                own_jobs.submit(schedd, keys, job_keys, folder.parent, spool=True)
            except MissingKey:
                raise
            except InvalidSubmit as error:  # Each job then takes its own copy.
                dropped(f"keep an environment on {schedd.title}", error)
                return None
            spooled = wait_until(
                lambda: _find(schedd, name, until), _SPOOL_TIMEOUT, backoff=FAST_BACKOFF
            )
    return spooled and f"{spooled}/{folder.name}"


def _find(schedd: Schedd, name: str, until: int) -> str | None:
    """The folder of the job that has these layers. That job is made to stay until then."""
    ours = f'{schedd.mine()} && {rows.KEPT_LAYERS} == "{name}" && JobStatus != 3'
    whole = f"{ours} && StageInFinish > 0 && {_KEEP_UNTIL} > time() + 60"
    for ad in schedd.query(whole, ["ClusterId", "Iwd", _KEEP_UNTIL]):
        if ad[_KEEP_UNTIL] < until - 3600:
            job = constraints.in_clusters([ad["ClusterId"]])
            schedd.call("edit", constraint=job, values={_KEEP_UNTIL: str(until)})
        return rows.text(ad, "Iwd")
    return None
