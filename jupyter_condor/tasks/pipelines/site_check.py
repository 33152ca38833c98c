"""Whether a site can run a pipeline. It is asked before anything is queued."""

from __future__ import annotations

import re
from pathlib import Path

from ...errors import InvalidSubmit
from ...paths import home_folder
from ...schedd.connection import Schedd
from ...submit import own_jobs, reboot, sharing, site_rules
from ...submitfile.keys import in_submit_language
from ...submitfile.rewriting import Keys
from ..options import Options

_ASKED = re.compile(r"request_\w+|allowed_\w+_duration")
_USE_MAPS = "Nothing was queued. Run the steps one after the other with pool.map."


def check_schedd(schedd: Schedd) -> None:
    if schedd.site.personal:
        return
    for name in ("START_SCHEDULER_UNIVERSE", "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"):
        if (value := schedd.param(name).strip()).lower() in ("false", "0"):
            raise _refusal(f"{schedd.title} runs no DAGs. It has {name} = {value}", _USE_MAPS)


def check_step(schedd: Schedd, name: str, options: Options, linked: list[Path]) -> None:
    """DAGMan submits on the schedd's machine, so nothing of a step can be spooled."""
    site = schedd.site
    if options.spool or options.reboot_safe:
        option = "spool" if options.spool else "reboot_safe"
        raise _refusal(f"the step {name} has {option}=True", "Nothing was queued. Leave it out.")
    folders = [home_folder("runs"), *linked]
    if closed := next((each for each in folders if reboot.needs_ticket(site, each)), None):
        raise _refusal(f"DAGMan could not open {closed} without your Kerberos ticket", _USE_MAPS)
    keys = in_submit_language(site.submit_defaults | options.submit)
    folders += sharing.credential_folders(schedd, [keys], Path(options.folder))
    if unseen := site_rules.asking_for_keys(
        site, lambda: sharing.first_unseen(schedd, folders, keys, insist=True)
    ):
        raise _refusal(
            f"DAGMan runs on the machine of {schedd.title}, which does not see {unseen}",
            f"{_USE_MAPS} Or log in to that machine: jc.Pool(ssh=…). If it does see the folder, "
            "name that in the setting `shared_with_access_point`.",
        )


def check_requirements(schedd: Schedd, keys: Keys, folder: Path) -> None:
    """A schedd would refuse a node only hours later. So a held job with its keys tries that now."""
    asked = {key: text for key, text in keys.items() if _ASKED.fullmatch(key) and "$" not in text}
    held = {key: value for key, value in sharing.TEST_JOB.items() if key != "log"}
    own_jobs.remove_test_job(schedd, own_jobs.submit(schedd, asked | held, keys, folder))


def has_requirements(schedd: Schedd) -> bool:
    return not schedd.site.personal and bool(schedd.param("SUBMIT_REQUIREMENT_NAMES").strip())


def _refusal(why: str, hint: str) -> InvalidSubmit:
    return InvalidSubmit(f"A pipeline cannot run here, because {why}.", hint)
