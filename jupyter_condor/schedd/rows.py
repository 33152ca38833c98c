"""From the ads of jobs and slots to our rows."""

from __future__ import annotations

import re
import shlex
import socket
import sys
from collections.abc import Container

from ..access.access_point import AccessPoint
from ..bindings.wire import GLIDEIN_ATTRIBUTES
from ..diagnosis.holds import memory_used
from ..model import Ad, JobId, JobInfo, Slot, Status
from ..submitfile.quoting import unescaped

TAG = "JupyterCondorTag"
COMMAND = "JupyterCondorCommand"  # The job's own, where its Cmd is our wrapper.
PROGRESS = "JupyterCondorProgress"
DAG_FILE = "JupyterCondorDag"
SPOOLED_FROM = "JupyterCondorSpooledFrom"
FOLDER_TEST = "JupyterCondorFolderTest"
KEPT_LAYERS = "JupyterCondorKeptLayers"
OWN_JOBS = (FOLDER_TEST, KEPT_LAYERS)  # A job with one of these is ours, and is not listed.
RUN = "JupyterCondorRun"
DASK = "JupyterCondorDask"  # It holds the id of the job's Dask cluster.
KERNEL = "JupyterCondorKernel"
RERUN_OF = "JupyterCondorRerunOf"  # The id of the job that this one repeats, such as "12.3".
PROCESS = "JupyterCondorProcess"  # Its $(Process), which is that of the first of those jobs.
JOB_ATTRIBUTES = (
    *("ClusterId", "ProcId", "JobStatus", "Owner", "JobBatchName", "Cmd", "Args", "Arguments"),
    *(
        "JobStatusOnRelease",
        "LeaveJobInQueue",
        "QDate",
        "EnteredCurrentStatus",
        "RemoteWallClockTime",
        "NumJobStarts",
        "RemoteHost",
    ),
    *("LastRemoteHost", "ExitCode", "ExitSignal", "ExitBySignal", "HoldReason", "HoldReasonCode"),
    "RemoveReason",
    *(
        "RequestCpus",
        "RequestMemory",
        "MemoryUsage",
        "DAGManNodesLog",
        "StageOutFinish",
        SPOOLED_FROM,
        COMMAND,
        "DAGManJobId",
        PROGRESS,
        "JobDescription",
        DAG_FILE,
    ),
)
SLOT_ATTRIBUTES = [
    *("Name", "Machine", "State", "PartitionableSlot", "Cpus", "Memory", "GPUs", "HasSingularity"),
    *("TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs"),
    *GLIDEIN_ATTRIBUTES,
]
_STATUSES = {each.number: each for each in Status if each is not Status.UNKNOWN}
_THIS_HOST = socket.gethostname()


def job_row(schedd: str, ad: Ad, *, in_queue: bool = True, ours: Container[int] = ()) -> JobInfo:
    """`ours` has the spooled clusters that another login node has submitted from this home."""
    spooled_from = text(ad, SPOOLED_FROM) if in_queue and not ad.get("StageOutFinish") else ""
    status = _STATUSES.get(ad.get("JobStatus", 1), Status.IDLE)
    held, ended = status is Status.HELD, status is Status.COMPLETED
    signalled = ad.get("ExitBySignal") is True
    command = text(ad, COMMAND) or text(ad, "Cmd")
    host = text(ad, "RemoteHost") or text(ad, "LastRemoteHost")
    reason = text(ad, "HoldReason") if held else None
    return JobInfo(
        id=JobId(schedd, ad["ClusterId"], ad["ProcId"]),
        status=status,
        owner=text(ad, "Owner"),
        name=unescaped(text(ad, "JobBatchName")) or sys.intern(command.rpartition("/")[2]),
        command=command,
        arguments=_as_in_a_shell(unescaped(text(ad, "Arguments"))) or unescaped(text(ad, "Args")),
        submitted=number(ad, "QDate"),
        since=number(ad, "EnteredCurrentStatus"),
        run_seconds=number(ad, "RemoteWallClockTime") or 0,
        # The ad's count lags behind a start.
        starts=number(ad, "NumJobStarts") or int(ended or status is Status.RUNNING),
        host=host.rpartition("@")[2] or None,
        exit_code=number(ad, "ExitCode") if ended and not signalled else None,
        exit_signal=number(ad, "ExitSignal") if ended and signalled else None,
        hold_reason=reason,
        hold_code=number(ad, "HoldReasonCode") if held else None,
        request_cpus=number(ad, "RequestCpus"),
        request_memory=number(ad, "RequestMemory"),
        memory_used=memory_used(number(ad, "MemoryUsage"), reason, number(ad, "RequestMemory")),
        in_queue=in_queue,
        dag_node="DAGManJobId" in ad,
        progress=text(ad, PROGRESS),
        description=unescaped(text(ad, "JobDescription")),
        dag_file=text(ad, DAG_FILE),
        may_stay=ad.get("LeaveJobInQueue") not in (None, False),
        removal_stuck=held and ad.get("JobStatusOnRelease") == Status.REMOVED.number,
        to_fetch=bool(spooled_from) and (spooled_from == _THIS_HOST or ad["ClusterId"] in ours),
        spooled_from=spooled_from,
        remove_reason=text(ad, "RemoveReason") or None if status is Status.REMOVED else None,
    )


def _as_in_a_shell(arguments: str) -> str:
    """HTCondor stores `a b` as a' 'b, which is hard to read and to search for."""
    if "'" not in arguments:
        return arguments
    quoted = re.compile("'((?:[^']|'')*)'")
    words = re.findall(r"(?:'[^']*'|[^\s'])+", arguments)
    return shlex.join(quoted.sub(lambda part: part[1].replace("''", "'"), word) for word in words)


def slot_row(ad: Ad) -> Slot:
    def free(name: str) -> int:
        usable = ad.get("State") == "Unclaimed" or (
            ad.get("PartitionableSlot") and ad.get("State") != "Drained"
        )
        return (number(ad, name) or 0) if usable else 0

    return Slot(
        name=text(ad, "Name"),
        machine=text(ad, "Machine"),
        state=text(ad, "State").lower(),
        cpus=number(ad, "TotalSlotCpus") or 0,
        free_cpus=free("Cpus"),
        memory=number(ad, "TotalSlotMemory") or 0,
        free_memory=free("Memory"),
        disk=(number(ad, "TotalSlotDisk") or 0) // 1024,
        gpus=number(ad, "TotalSlotGPUs") or 0,
        free_gpus=free("GPUs"),
        containers=ad.get("HasSingularity") is True,
        glidein=any(map(ad.get, GLIDEIN_ATTRIBUTES)),
    )


def as_here(access: AccessPoint, ad: Ad) -> Ad:
    """The ad with the paths that our files have on this machine."""
    return {name: access.as_here(v) if type(v) is str else v for name, v in ad.items()}


def text(ad: Ad, name: str) -> str:
    """A string attribute. Most are the same for a whole batch, so one copy is kept."""
    value = ad.get(name)
    return sys.intern(value) if isinstance(value, str) else ""


def number(ad: Ad, name: str) -> int | None:
    value = ad.get(name)
    return int(value) if isinstance(value, int | float) else None
