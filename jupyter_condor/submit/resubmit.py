"""The description of a new job that is like one which has left the queue, made from its ad."""

from __future__ import annotations

import os
import re
from typing import Any

from ..model import Ad, Expression
from ..schedd import rows
from ..submitfile import quoting

_VANILLA = 5
_KEYS = {
    "Cmd": "executable",
    "In": "input",
    "Out": "output",
    "Err": "error",
    "UserLog": "log",
    "TransferInput": "transfer_input_files",
    "ShouldTransferFiles": "should_transfer_files",
    "WhenToTransferOutput": "when_to_transfer_output",
    "TransferExecutable": "transfer_executable",
    "x509userproxy": "x509userproxy",
    "AcctGroup": "accounting_group",
    "AcctGroupUser": "accounting_group_user",
}
# What the schedd, the shadow or a submit sets anew for each job.
# The patterns are narrow, so that they take no attribute of the user's, such as NumEvents.
_NOT_COPIED = re.compile(
    r"""ClusterId | ProcId | GlobalJobId | Owner | User | OsUser | QDate | Iwd | MyType | TargetType
    | ServerTime | ToE | Condor(Version|Platform) | SubmitVersion | SUBMIT_\w+ | MATCH_\w+
    | AuthToken\w+ | x509UserProxy\w+ | AccountingGroup | FileSystemDomain | TransferOutputRemaps
    | DAGManNodes(Log|Mask) | JupyterCondor(Tag|SpooledFrom|Progress) | TotalSubmitProcs
    | Job(Status\w* | Materialize\w+ | Current\w+ | Last\w+ | StartDate | RunCount | Duration | Pid
      | FinishedHookDone | State | SetId | CoolDownExpiration | DisconnectedDate | SubmitMethod)
    | Entered(CurrentStatus|History) | CompletionDate | FirstJobMatchDate | OrigMaxHosts
    | Last(Job|Match|Remote|Public|Hold|Release|Rej|Vacate|Suspension|Shadow)\w+
    | Num(Job|Shadow|Holds|Ckpts|Restarts|SystemHolds|Vacates|Pids|(In|Out)putTransfer)\w*
    | Remote(WallClockTime|UserCpu|SysCpu|Host|SlotID|Pool) | Bytes(Sent|Recvd) | IOWait
    | (Recent)?(Block(Read|Write)(s|Kbytes|Bytes) | Stats(Lifetime|TickTime)\w* | WindowMax\w*)
    | (Cumulative|Committed)\w*(Time|Cpu) | TotalSuspensions | CurrentHosts | WallClockCheckpoint
    | Exit(Code|Signal|BySignal|Status|Reason) | (Hold|Remove|Release|Vacate)Reason\w*
    | (Cpus|Memory|Disk|GPUs)(Provisioned|Usage|MemoryUsage|AverageUsage) | \w+_RAW
    | (Image|ResidentSet|ProportionalSet|Executable)Size(Kb)? | MachineAttr\w+ | AutoCluster\w+
    | Stage(In|Out)(Start|Finish) | SpooledOutputFiles | Transferring(In|Out)put
    | Transfer(In|Out|Err|Queued|Socket) | Transfer(In|Out)(Started|Finished|Queued)
    | Transfer(In|Out)put(SizeMB|Stats|FileCounts) | Activation\w*Duration | InitialWaitDuration
    | Shadow(Bday|IpAddr|Version) | ScheddBday | Start(d|er)(IpAddr|Principal) | (Public)?ClaimIds?
    | TerminationPending | ScratchDirFileCount | WantMatchDiagnostics | ExecuteDirWasEncrypted""",
    re.VERBOSE,
)


def obstacle(ad: Ad) -> str | None:
    """What to do instead, for a job that cannot be queued again from its ad."""
    if rows.RUN in ad:
        return "It belongs to a run, so call run.retry(time=…)."
    if rows.KERNEL in ad:
        return "It was a kernel's job, so give the kernel's profile more --time."
    if rows.DASK in ad:
        return "It belongs to a Dask cluster, so give pool.dask() a larger `time`."
    if "DAGManJobId" in ad:
        return "It is a node of a DAG, so change its submit file and submit the DAG again."
    if lacks(ad):
        return "Submit it again with a larger `time`."
    if not os.path.isdir(folder_of(ad)):
        return f"Submit it again with a larger `time`, on a machine that has {folder_of(ad)}."
    return None


def lacks(ad: Ad) -> str | None:
    """Why the ad is not enough to make the job again."""
    if "JupyterCondorSharedIn" in ad:
        return "its jobs had copies of your credentials, which were deleted with them"
    return None if ad.get("JobUniverse") == _VANILLA else "its universe is not vanilla"


def folder_of(ad: Ad) -> str:
    return _original(ad, "Iwd")


def keys_of(ad: Ad) -> dict[str, Any]:
    """Files are named by their submit keys, so that they are spooled if need be."""
    remaps = _original(ad, "TransferOutputRemaps")
    targets = dict(each.split("=", 1) for each in remaps.split(";") if "=" in each)
    keys: dict[str, Any] = {}
    for attribute, key in _KEYS.items():
        if text := _original(ad, attribute):
            # condor_submit has moved the folder of `output` and `error` into a remap.
            is_stream = key in ("output", "error") and text.startswith("_condor_std")
            keys[key] = as_it_is(targets.pop(text, text) if is_stream else text)
    if targets:
        keys["transfer_output_remaps"] = as_it_is(f'"{";".join(map("=".join, targets.items()))}"')
    for name, value in ad.items():
        is_spooling = name == "LeaveJobInQueue" and "StageInStart" in ad
        if not (name in _KEYS or is_spooling or _NOT_COPIED.fullmatch(name)):
            keys |= _attribute(name, value)
    for old, new in (("Args", "Arguments"), ("Env", "Environment")):
        if ad.get(old) and not ad.get(new):  # A submit adds an empty one, which would come first.
            keys[f"MY.{new}"] = "undefined"
    return keys | _requests(ad)


def _requests(ad: Ad) -> dict[str, str]:
    """A default request is an expression on the job's use, of which we have only the value."""
    keys = {}
    for name, unit in (("Memory", "MB"), ("Disk", "KB")):
        if (asked := rows.number(ad, f"Request{name}")) is None:  # For a short job it can be 0.
            continue
        is_default = asked <= (rows.number(ad, f"{name}Usage") or 0)
        given = rows.number(ad, f"{name}Provisioned") if is_default else None
        if amount := max(asked, given or 0):
            keys[f"request_{name.lower()}"] = f"{amount}{unit}"
    return keys


def _attribute(name: str, value: object) -> dict[str, Any]:
    if name in ("RequestMemory", "RequestDisk") and isinstance(value, int | float):
        return {}
    if isinstance(value, str) and not isinstance(value, Expression):
        value = quoting.classad_string(value, f"The attribute {name}")
    elif isinstance(value, Expression):  # A list in it is printed over several lines.
        value = re.sub(r"\s*\n\s*", " ", value)
    if value is None or isinstance(value, dict):
        return {}
    return {f"MY.{name}": as_it_is(value) if isinstance(value, str) else value}


def _original(ad: Ad, name: str) -> str:
    """The schedd keeps a spooled job's own paths in attributes of another name."""
    value = ad.get(f"SUBMIT_{name}") or ad.get(name)
    return "" if value is None else str(value)


def as_it_is(text: str) -> str:
    """A `$$(…)` in an ad is still to be expanded, so only other dollar signs are protected."""
    return re.sub(r"\$\$\(|\$", lambda found: found[0] if found[0][1:] else "$(DOLLAR)", text)
