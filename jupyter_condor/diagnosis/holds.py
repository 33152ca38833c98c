"""Why a job is held."""

from __future__ import annotations

import errno
import math
import os
import re
import shlex

from ..model import Explanation, Fix
from ..units import exact_duration, format_duration, format_size
from . import credentials
from .facts import MEMORY_STEP, Facts

# Every hold code of HTCondor's manual and source: the kind, and the cause as "held because …".
CAUSES = {
    0: ("other", "HTCondor met an error to which it gives no code"),
    1: ("by_hand", "someone put it on hold"),
    2: ("grid", "the remote grid service reported an error"),
    3: ("policy", "its own periodic_hold or on_exit_hold became true"),
    4: ("credentials", "its credentials are missing, expired or damaged"),
    5: ("policy", "one of its own policy expressions has no value"),
    6: ("executable", "its program could not be started"),
    7: ("file", "its output file could not be opened"),
    8: ("file", "its input file could not be opened"),
    9: ("file", "its output could not be streamed to its file"),
    10: ("file", "its input could not be streamed from its file"),
    11: ("transfer", "a file transfer stopped with a protocol error"),
    12: ("output", "its output could not be returned"),
    13: ("input", "its input could not be sent to the slot"),
    14: ("folder", "its working folder cannot be opened"),
    15: ("by_hand", "it was submitted on hold"),
    16: ("spooling", "its input is still being uploaded to the schedd"),
    17: ("site", "the schedd has no shadow for its kind of job"),
    18: ("transfer", "a file transfer could not begin because of a protocol error"),
    19: ("site", "the execute node's hook that prepares jobs failed"),
    20: ("time", "it missed the time at which it was to start"),
    21: ("policy", "the execute node's policy stopped it"),
    22: ("log", "its event log cannot be written"),
    23: ("site", "the execute node has no usable account for it"),
    24: ("site", "the schedd has no shadow that is compatible with it"),
    25: ("description", "its cron settings are not valid"),
    26: ("policy", "the site's policy (SYSTEM_PERIODIC_HOLD) stopped it"),
    27: ("policy", "the site's policy expression has no value for it"),
    28: ("site", "glexec could not give its sandbox to its user"),
    29: ("site", "its sandbox could not be handed to its user"),
    30: ("site", "glexec could not hand its sandbox back to HTCondor"),
    31: ("site", "its sandbox could not be handed back to HTCondor"),
    32: ("transfer", "its input is larger than the limit on transfers"),
    33: ("transfer", "its output is larger than the limit on transfers"),
    34: ("resources", "it used more of a resource than it asked for"),
    35: ("container", "its Docker image is not valid"),
    36: ("checkpoint", "it failed when it was told to write a checkpoint"),
    37: ("grid", "its EC2 settings or keys are wrong"),
    38: ("grid", "HTCondor's EC2 support met an internal error"),
    39: ("grid", "the schedd is not set up for EC2"),
    40: ("grid", "EC2 could not be reached"),
    41: ("grid", "EC2 reported an error"),
    42: ("grid", "its EC2 instance may be lost, and may still be running at a cost"),
    43: ("executable", "its pre-script failed"),
    44: ("executable", "its post-script failed"),
    45: ("container", "its container failed Apptainer's test"),
    46: ("time", "it ran for longer than its allowed_job_duration"),
    47: ("time", "it ran for longer than its allowed_execute_duration"),
    48: ("site", "the schedd's hook that prepares jobs refused it"),
    49: ("site", "it could not be given the Unix group that it asked for"),
}
_ADVICE = {
    "executable": "Check that the program is built for the slot's system, or has a valid #! line.",
    "file": "Create the folder or fix its permissions, then release the job.",
    "folder": "Restore the folder or its permissions, then release the job.",
    "log": "Create the log's folder or fix its permissions, then release the job.",
    "input": "Put the file there or fix its permissions, then release the job.",
    "output": "The job may have failed before writing it, or transfer_output_files is misspelt.",
    "site": "Only the pool's admin can fix this. Send them HTCondor's message.",
    "spooling": "The job starts when the upload ends. If the submit was interrupted, remove it.",
}
_KERBEROS_ADVICE = (
    "If the folder is protected by Kerberos, this happens when you have no ticket, as after a "
    "reboot. Sign in and release the job; the setting release_when_folder_opens does that for you. "
    "The job then starts over, unless it was submitted with --reboot-safe."
)
_FILE_PATTERNS = (
    r"(?:reading from|writing to|sending) file (.+?): \(errno",
    r"Failed to execute '(.+?)'",
    r"Failed to open '(.+?)' as",
    r"initial working directory (.+?): ",
    r"user log to (.+)",
    r"URL file = (\S+)",
)
_TIME_LIMITS = {46: "AllowedJobDuration", 47: "AllowedExecuteDuration"}
# The subcodes of newer starters, and of the stock policies HOLD_IF_…_EXCEEDED.
_EXCEEDED = {102: "memory", 104: "disk"}
WATCHDOG = "The memory watchdog"  # It holds jobs with condor_hold, so they have code 1.
RELEASE = Fix("release", "Release it", "release")


def explain(facts: Facts) -> Explanation:
    job, reason = facts.job, facts.job.hold_reason or ""
    code = job.hold_code or 0
    kind, cause = CAUSES.get(code, ("other", f"of an error with hold code {code}"))
    details = [f"HTCondor said (hold code {code}): {reason}"] if reason else []
    measured = kind in ("resources", "policy") or reason.startswith(WATCHDOG)
    if measured and (found := _resources(facts, details)):
        return found
    if code in _TIME_LIMITS and isinstance(limit := facts.ad.get(_TIME_LIMITS[code]), int):
        time, fixes = facts.time, []
        if (more := min(2 * limit, time.most or 2 * limit)) > limit:
            label = f"Allow {format_duration(more)} and release it"
            fixes = [Fix("more_time", label, "release", {_TIME_LIMITS[code]: more})]
        else:
            details.append("The site allows no more time, so split the work into shorter jobs.")
        if time.limit == limit and time.longer:  # The site has derived the limit from its key.
            more_time = exact_duration(time.longer)
            changes = {"time": more_time, _TIME_LIMITS[code]: time.longer}
            fixes = [Fix("more_time", f"Allow {more_time} and release it", "release", changes)]
        return _held(facts, kind, f"{cause}, {format_duration(limit)}", details, fixes)
    if cause_of_its_own := credentials.cause_of_hold(facts):
        details += credentials.advice(facts)
        return _held(facts, "credentials", cause_of_its_own, details, [RELEASE])
    if path := next(filter(None, (re.search(each, reason) for each in _FILE_PATTERNS)), None):
        cause = _about_file(facts, kind, cause, path[1])
    elif code in (0, 1, 3, 21, 26) and reason:
        cause = f"{cause} ({reason.rstrip('.')})"
    if path and code == 6 and _errno(facts) == errno.EACCES:
        program = shlex.quote(str(facts.job.command or path[1]))
        cause += f". Make it executable with `chmod +x {program}`, and then release the job"
    elif kind in _ADVICE:
        details.append(_ADVICE[kind])
    denied = (
        kind in ("folder", "file", "input", "output") and facts.ad.get("HoldReasonSubCode") == 13
    )
    if denied or kind == "log":
        details.append(_KERBEROS_ADVICE)
    if facts.stderr:
        details.append(f"The end of its stderr:\n{facts.stderr}")
    if kind == "spooling":
        return Explanation(
            job.id, kind, f"Job {job.id} is uploading its input to the schedd.", details
        )
    return _held(facts, kind, cause, details, [RELEASE])


def _held(facts: Facts, kind: str, cause: str, details: list[str], fixes: list[Fix]) -> Explanation:
    return Explanation(
        facts.job.id, kind, f"Job {facts.job.id} is held because {cause}.", details, fixes
    )


def _errno(facts: Facts) -> int:
    found = re.search(r"errno[ =](\d{1,9})", facts.job.hold_reason or "")
    return int(found[1] if found else _number(facts.ad.get("HoldReasonSubCode")))


def _about_file(facts: Facts, kind: str, cause: str, path: str) -> str:
    reason = facts.job.hold_reason or ""
    number = _errno(facts)
    in_sandbox = re.sub(r".*/dir_\d+/(scratch/)?", "", path)
    if kind == "output" and number == errno.ENOENT and "writing to" not in reason:
        return f"it ended without writing its output file {in_sandbox}"
    if "invalid interpreter" in reason:
        return f"{cause}: the #! line of {in_sandbox} names a program that the slot does not have"
    why = f" ({os.strerror(number).lower()})" if 0 < number < 134 else ""
    return f"{cause}: {in_sandbox}{why}"


def memory_used(in_ad: int | None, hold_reason: str | None, asked: int | None) -> int | None:
    """A job's memory use in MB. The figure in the reason for a hold is newer than the ad's."""
    if not (peak := re.search(r"(?:Peak|Last measured) usage: (\d{1,18})", hold_reason or "")):
        return in_ad
    # The ad's figure counts shared pages twice, and the reason's can be 0 after a quick kill.
    return int(peak[1]) if int(peak[1]) > (asked or 0) else max(in_ad or 0, int(peak[1]))


def _resources(facts: Facts, details: list[str]) -> Explanation | None:
    """A site's own policy has no code for memory or disk, so the text of the reason decides."""
    reason = re.sub(r"^Error from \S+: ", "", facts.job.hold_reason or "")  # Drop the host.
    what = _EXCEEDED.get(facts.ad.get("HoldReasonSubCode", 0), "")
    # The ad's usage can be minutes older than the figure that a node's policy saw.
    stock = facts.job.hold_code == 21 and reason.startswith(f"{what} usage exceeded")
    by_code = facts.job.hold_code == 34 or stock
    if (by_code and what == "disk") or re.search("disk|scratch", reason, re.IGNORECASE):
        asked, used = (_number(facts.ad.get(name)) / 1024 for name in ("RequestDisk", "DiskUsage"))
        return (
            _raise_request(facts, "disk", asked, used, math.inf, details)
            if by_code or used > asked
            else None
        )
    asked = facts.job.request_memory or 0
    used = memory_used(facts.job.memory_used, reason, asked) or 0
    if by_code or (re.search("memory|ResidentSetSize", reason, re.IGNORECASE) and used > asked):
        largest = facts.match.max_memory if facts.match else 0
        maximum = largest // MEMORY_STEP * MEMORY_STEP or math.inf
        limit = re.search(r"(?:over its|limit of) (\d{1,18}) ?(?:megabytes|M[Bb])", reason)
        if limit and int(limit[1]) > asked:
            details.append(
                f"HTCondor rounded the request of {format_size(asked)} up to "
                f"{format_size(int(limit[1]))}, which was the job's real limit."
            )
        return _raise_request(facts, "memory", asked, used, maximum, details)
    return None


def _raise_request(
    facts: Facts, what: str, asked: float, used: float, maximum: float, details: list[str]
) -> Explanation:
    # A cgroup kills the job at its limit, so what it really needs is not known.
    usage = f"used {format_size(used)}" if used > asked else "needed more"
    cause = f"it asked for {format_size(asked)} of {what} and {usage}"
    if maximum <= max(asked, used):
        details.append(f"No slot has more than {format_size(maximum)}, so the job must use less.")
        return _held(facts, what, cause, details, [])
    # The job was stopped while it grew, so its use is only a lower bound.
    wanted = math.ceil(max(2 * asked, 1.5 * used, 1) / MEMORY_STEP) * MEMORY_STEP
    size = int(min(wanted, maximum))
    details.append(f"For later submits, raise request_{what} in the description too.")
    label = f"Raise request_{what} to {format_size(size)} and release it"
    fix = Fix(f"more_{what}", label, "release", {f"request_{what}": f"{size}MB"})
    return _held(facts, what, cause, details, [fix])


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0
