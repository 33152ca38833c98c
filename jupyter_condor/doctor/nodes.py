"""Checks of the execute nodes, from their ads and their config."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..bindings.client import CallFailed
from ..logs import tolerate
from ..model import Ad
from ..schedd.site import Site
from ..threads import in_parallel
from ..units import release_of
from .findings import Finding, short_list

_ATTRIBUTES = ["Machine", "MyAddress", "CondorVersion", "HasSingularity", "JupyterCondorWatchdog"]
_PARAMS = "BASE_CGROUP|CGROUP_MEMORY_LIMIT_POLICY|DISABLE_SWAP_FOR_JOB|ENABLE_SSH_TO_JOB"
_MAX_NODES_ASKED = 20
# The first release of each series in which a shell joins its container job's cgroup.
_FIXED_IN = {(24, 0): 20, (24, 12): 20, (25, 0): 10}
_SUMMARY_AND_FIX = {
    "cgroups": (
        "No cgroup limits the memory of jobs",
        "BASE_CGROUP = htcondor\nCGROUP_MEMORY_LIMIT_POLICY = hard",
    ),
    "swap": ("Jobs can exceed their memory request by swapping", "DISABLE_SWAP_FOR_JOB = true"),
    "apptainer": (
        "Container jobs cannot run because Apptainer is missing",
        "SINGULARITY = /usr/bin/apptainer",
    ),
    "attach": (
        "A condor_ssh_to_job shell escapes a container job's cgroup",
        "# Or upgrade to 24.0.20, 24.12.20, 25.0.10 or 25.10.1.\nENABLE_SSH_TO_JOB = false",
    ),
}


def examine(site: Site, collector: str | None) -> Iterator[Finding]:
    ads = site.advertised(collector, "Startd", _ATTRIBUTES, "DynamicSlot =!= true")
    nodes = {str(ad.get("Machine")): ad for ad in ads}
    if not nodes:
        yield Finding("nodes", "warning", "The pool has no execute nodes at the moment.")
        return
    asked = sorted(nodes)[:: -(-len(nodes) // _MAX_NODES_ASKED)]
    answers = zip(asked, in_parallel(lambda name: _params(site, nodes[name]), asked), strict=True)
    params = {name: answer for name, answer in answers if isinstance(answer, dict)}
    faults = {name: _faults(ad, params.get(name)) for name, ad in nodes.items()}
    for check, (what, config) in _SUMMARY_AND_FIX.items():
        if affected := sorted(name for name in nodes if check in faults[name]):
            evidence = short_list([f"{name} ({faults[name][check]})" for name in affected])
            summary = f"{what} on {len(affected):,} of {len(nodes):,} execute nodes."
            own = site.personal and check in ("cgroups", "apptainer")
            fix = (
                ("Run: jupyter-condor pool status", "") if own else ("Add to their config:", config)
            )
            yield Finding(check, "warning", summary, evidence, *fix)
    read = f"The config of {len(params):,} of {len(nodes):,} execute nodes was read."
    if not params:
        read = "The execute nodes' config cannot be read, so their memory limits were not checked."
    yield Finding(
        "nodes",
        "ok" if params else "warning",
        read,
        hint="To check a slot from the inside, run: jupyter-condor doctor --probe",
    )


def _params(site: Site, ad: Ad) -> Any:
    with tolerate(f"read the config of {ad.get('Machine')}", CallFailed):
        location = {name: ad.get(name) for name in ("MyAddress", "CondorVersion")}
        asked: dict[str, Any] = {"location": location | {"MyType": "Machine"}, "pattern": _PARAMS}
        return site.bindings.call("remote_params", site.settings.query_timeout, **asked)
    return None


def _faults(ad: Ad, params: dict[str, str] | None) -> dict[str, str]:
    """Each fault of a node, with its evidence."""
    release, found = release_of(ad.get("CondorVersion")), {}
    value = {name: text.lower() for name, text in (params or {}).items()}
    if ad.get("HasSingularity") is not True:
        found["apptainer"] = "HasSingularity is not true"
    elif _lets_shells_escape(release) and value.get("ENABLE_SSH_TO_JOB") != "false":
        found["attach"] = f"HTCondor {'.'.join(map(str, release))}"
    if ad.get("JupyterCondorWatchdog"):
        found["cgroups"] = "it only checks each job's memory once a second"
    elif params is not None and not value.get("BASE_CGROUP"):
        found["cgroups"] = "BASE_CGROUP is empty"
    elif value.get("CGROUP_MEMORY_LIMIT_POLICY") == "none":
        found["cgroups"] = "CGROUP_MEMORY_LIMIT_POLICY = none"
    elif params is not None and value.get("DISABLE_SWAP_FOR_JOB") != "true":
        found["swap"] = "DISABLE_SWAP_FOR_JOB is not true"
    return found


def _lets_shells_escape(release: tuple[int, ...]) -> bool:
    if not release or release >= (25, 10, 1):
        return False
    return release[2] < _FIXED_IN.get((release[0], release[1]), 1000)
