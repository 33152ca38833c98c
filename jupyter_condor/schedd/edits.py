"""From the keys of an edit to the attributes that they really change."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..errors import InvalidInput
from ..sites import time_limits
from ..submitfile import quoting
from ..units import parse_size
from .site import Site

ATTRIBUTES = {
    "request_memory": "RequestMemory",
    "request_disk": "RequestDisk",
    "request_cpus": "RequestCpus",
    "request_gpus": "RequestGPUs",
    "priority": "JobPrio",
    "batch_name": "JobBatchName",
    "name": "JobBatchName",
    "requirements": "Requirements",
    "rank": "Rank",
    "periodic_hold": "PeriodicHold",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
    "on_exit_hold": "OnExitHold",
    "on_exit_remove": "OnExitRemove",
    "leave_in_queue": "LeaveJobInQueue",
    "max_retries": "JobMaxRetries",
    "job_lease_duration": "JobLeaseDuration",
    "allowed_job_duration": "AllowedJobDuration",
    "allowed_execute_duration": "AllowedExecuteDuration",
}
_SIZE_UNITS = {"requestmemory": "M", "requestdisk": "K"}
_COUNTS = ("requestcpus", "requestgpus", "jobprio")


def attributes(site: Site, changes: Mapping[str, object]) -> dict[str, str]:
    """ClassAd text by attribute. A key is a submit key, an attribute, or +Name for a new one."""
    if not changes:
        raise InvalidInput(
            "The edit changes nothing.", "Name a value to change, such as request_memory."
        )
    if "time" in changes:
        spelt = time_limits.keys_for(site.profile, time_limits.parse(changes["time"]))
        changes = spelt | {key: value for key, value in changes.items() if key != "time"}
    return {_attribute(key): _value(site, key, value) for key, value in changes.items()}


def _attribute(key: str) -> str:
    if known := ATTRIBUTES.get(key.lower()):
        return known
    # The schedd would store request_memroy without complaint, and nothing would change.
    found = re.fullmatch(r"(?:\+|(?i:my)\.)([A-Za-z_]\w*)|([A-Z]\w*)", key, re.ASCII)
    if not found:
        raise InvalidInput(
            f"{key!r} is not a submit key that can be edited.",
            f"Use an attribute's own name, +Name for a new one, or: time, {', '.join(ATTRIBUTES)}.",
        )
    return found[1] or found[2]


def _value(site: Site, key: str, value: object) -> str:
    what = f"The value of {key}"
    attribute, text = _attribute(key).lower(), quoting.as_text(value, what)
    if attribute == "jobbatchname":
        return quoting.classad_string(quoting.escaped(text), what)
    # A bare word is a valid expression, but as a request it is surely a mistake.
    if not re.search(r"[(*/+?]", text):
        if unit := _SIZE_UNITS.get(attribute):
            return str(parse_size(text, unit))
        if attribute in _COUNTS and not re.fullmatch(
            r"-?\d+" if attribute == "jobprio" else r"\d+", text
        ):
            raise InvalidInput(f"{what} cannot be {text!r}.", "Give a whole number.")
    site.check_expression(text, what)
    return text
