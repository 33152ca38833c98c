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
_NOT_COPIED = re.compile(
    r"ClusterId|ProcId|GlobalJobId|Owner|User|OsUser|QDate|Iwd|MyType|TargetType|ServerTime|ToE|"
    r"Condor(Version|Platform)|Submit(Version|_.*)|Auth(Token|entic).*|x509UserProxy.*|Accounting"
    r"Group|DAGManNodes.*|JupyterCondor(Tag|Spooled.*|Progress)|JobMaterialize.*|TotalSubmitProcs|"
    r"Job(Status.*|Current.*|Last.*|Start.*|Run.*Count|Finished.*|Duration|Pid|State|SetId|CoolDown.*"
    r"|Disconnected.*|SubmitMethod|BatchId)|Entered.*|Completion.*|First.*|Last.*|Num[A-Z].*|"
    r"Remote(Wall|User|Sys|Host|Slot|Pool|Group|Nego|Auto).*|Local(User|Sys)Cpu|Bytes.*|Block.*|"
    r"Recent.*|Cumulative.*|Committed.*|Total.*Suspensions|Exit(Code|Signal|BySignal|Status|Reason)|"
    r"(Hold|Remove|Release|Vacate)Reason.*|.*(Provisioned|Usage|_RAW)|(Image|ResidentSet|"
    r"ProportionalSet|Executable)Size.*|MachineAttr.*|MATCH_.*|Orig.*|Stage(In|Out).*|Spooled.*|"
    r"Transfer(In|Out|Err|Queued|Socket)|Transferring.*|"
    r"Transfer(In|Out)(Started|Finished|Queued)|Transfer(Input|Output)(Size.*|Stats|FileCounts)|"
    r"Activation.*|Shadow.*|Start(d|er).*|.*ClaimIds?|CurrentHosts|AutoCluster.*|Stats.*|"
    r"Termination.*|ScratchDir.*|Cpu(Family|Model.*)|IOWait|Execute.*Encrypted|InitialWait.*|"
    r"WallClockCheckpoint|ScheddBday|WantMatchDiagnostics|FileSystemDomain|TransferOutputRemaps",
    re.IGNORECASE,
)


def obstacle(ad: Ad) -> str | None:
    """What to do instead, for a job that cannot be queued again from its ad."""
    if rows.RUN in ad:
        return "It belongs to a run, so call run.retry(time=…)."
    if rows.KERNEL in ad:
        return "It was a kernel's job, so give the kernel's profile more --time."
    if "DAGManJobId" in ad:
        return "It is a node of a DAG, so change its submit file and submit the DAG again."
    has_our_ticket = "JupyterCondorSharedIn" in ad  # That copy is deleted with its job.
    if ad.get("JobUniverse") != _VANILLA or has_our_ticket:
        return "Submit it again with a larger `time`."
    if not os.path.isdir(folder_of(ad)):
        return f"Submit it again with a larger `time`, on a machine that has {folder_of(ad)}."
    return None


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
            keys[key] = _as_it_is(targets.pop(text, text) if is_stream else text)
    if targets:
        keys["transfer_output_remaps"] = _as_it_is(f'"{";".join(map("=".join, targets.items()))}"')
    for name, value in ad.items():
        is_spooling = name == "LeaveJobInQueue" and "StageInStart" in ad
        if not (name in _KEYS or is_spooling or _NOT_COPIED.fullmatch(name)):
            keys |= _attribute(name, value)
    return keys


def _attribute(name: str, value: object) -> dict[str, Any]:
    unit = {"RequestMemory": "MB", "RequestDisk": "KB"}.get(name)
    if unit and isinstance(value, int | float):
        return {f"request_{name.removeprefix('Request').lower()}": f"{value}{unit}"}
    if isinstance(value, str) and not isinstance(value, Expression):
        value = quoting.classad_string(value, f"The attribute {name}")
    if value is None or isinstance(value, dict):
        return {}
    return {f"MY.{name}": _as_it_is(value) if isinstance(value, str) else value}


def _original(ad: Ad, name: str) -> str:
    """The schedd keeps a spooled job's own paths in attributes of another name."""
    value = ad.get(f"SUBMIT_{name}") or ad.get(name)
    return "" if value is None else str(value)


def _as_it_is(text: str) -> str:
    """A `$$(…)` in an ad is still to be expanded, so only other dollar signs are protected."""
    return re.sub(r"\$\$\(|\$", lambda found: found[0] if found[0][1:] else "$(DOLLAR)", text)
