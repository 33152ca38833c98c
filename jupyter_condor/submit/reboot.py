"""Jobs whose shadow needs nothing in their folder, so that they outlive this machine's reboot.

After a reboot nobody has a ticket. A shadow that cannot open a Kerberos home holds its job, and
the work starts over. A spooled job's files are all in the schedd's own folder.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..credentials import mounts
from ..schedd.connection import Schedd
from ..schedd.site import Site
from ..submitfile.rewriting import Keys, is_plain_universe, materializes_late

# By default the schedd would drop the results after ten days.
UNTIL_FETCHED = "JobStatus == 4 && (StageOutFinish =?= undefined || StageOutFinish == 0)"
_FILES = ("initialdir", "log", "output", "error")


def needs_ticket(site: Site, folder: Path) -> bool:
    """Whether a shadow needs the user's ticket for it. A site with a producer keeps AFS open."""
    kind = mounts.needs_ticket(folder)
    return bool(kind and not ("afs" in kind and site.params["SEC_CREDENTIAL_PRODUCER"]))


def at_risk(schedd: Schedd, cwd: Path, in_force: list[Keys]) -> Path | None:
    """A folder of the jobs' that needs a ticket."""
    named = {
        cwd / keys[key].partition("$")[0] for keys in in_force for key in _FILES if key in keys
    }
    return next((each for each in (cwd, *sorted(named)) if needs_ticket(schedd.site, each)), None)


def obstacle(in_force: list[Keys]) -> str | None:
    for keys in in_force:
        if not is_plain_universe(keys):
            return f"its universe is {keys['universe']}"
        if keys.get("should_transfer_files", "").upper() == "NO":
            return "it says should_transfer_files = NO"
        if materializes_late(keys):
            return "HTCondor cannot spool jobs that use late materialization"
        if any(" " in name.strip() for name in keys.get("transfer_input_files", "").split(",")):
            return "HTCondor cannot spool an input file with a space in its path"
    return None


def additions(keys: Keys, lease: int) -> dict[str, Any]:
    wanted = {"job_lease_duration": lease, "leave_in_queue": UNTIL_FETCHED}
    forced = {"should_transfer_files": "YES", "stream_output": False, "stream_error": False}
    return {key: value for key, value in wanted.items() if key not in keys} | forced
