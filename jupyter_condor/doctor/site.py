"""Checks of the site's profile, and of what this machine shares with the pool."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from jupyter_core.paths import jupyter_config_dir

from ..errors import CondorError
from ..schedd.access import AccessPointView, nodes_see
from ..schedd.site_status import SiteStatus
from ..sites import reader
from ..tracking.pool_connection import PoolConnection
from . import draft
from .findings import Finding

_SEES = {True: "sees", False: "does not see", None: "may or may not see"}
_SEE = {True: "see", False: "do not see", None: "may or may not see"}


def examine(pool: PoolConnection) -> Iterator[Finding]:
    if pool.site.personal:
        return
    try:
        yield from _profile(pool)
        yield _sharing(pool)
    except CondorError as error:  # The checks of the schedds report why.
        yield Finding("site", "warning", f"Some checks of the site failed. {error.message}")


def _profile(pool: PoolConnection) -> Iterator[Finding]:
    status = SiteStatus.of(pool.site)
    evidence = "\n".join(status.lines)
    if status.profile:
        yield Finding("site", "ok", status.summary, evidence)
    else:
        file = Path(jupyter_config_dir(), reader.FOLDER, "my-site.toml")
        hint = (
            "If the site has time limits or required keys, choose a profile from `jupyter-condor "
            f"site list`, or save this draft as {file} and complete it:"
        )
        yield Finding("site", "ok", status.summary, evidence, hint, draft.for_pool(pool).strip())
    if missing := status.missing:
        hint = f"Run: jupyter-condor site set {missing.key}=VALUE"
        yield Finding("site", "warning", missing.message, "None is remembered yet.", hint)


def _sharing(pool: PoolConnection) -> Finding:
    site, schedd, cwd = pool.site, pool.submit_watcher().schedd, Path.cwd()
    seen, tool = AccessPointView(schedd).sees(cwd), site.tool("condor_submit")
    if site.ssh:
        how = {
            True: "reads them from our folder there",
            False: "gets them by spooling",
            None: "may need them spooled",
        }[seen]
        summary = f"Submits go through {site.ssh.host} to the schedd {schedd.name}."
        return Finding("sharing", "ok", summary, f"Their files are sent up, and the schedd {how}.")
    then = {
        True: "so nothing is spooled",
        False: "so input is spooled, and DAGs cannot run from it",
        None: "which the first submit finds out",
    }
    lines = [
        f"Jobs are submitted with {tool or 'the bindings, because there is no condor_submit'}.",
        f"The schedd {_SEES[seen]} this folder, {then[seen]}.",
        f"The nodes {_SEE[nodes_see(site, cwd)]} this folder.",
    ]
    where = "this machine" if schedd.runs_here else "another machine"
    summary = f"Submits from {cwd} go to the schedd {schedd.name}, on {where}."
    return Finding("sharing", "ok", summary, "\n".join(lines))
