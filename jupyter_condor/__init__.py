"""HTCondor for Jupyter: submit and watch jobs, and run kernels in slots."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from . import joblib_registration as _joblib_registration
from .errors import (
    AmbiguousJob,
    BadConfig,
    CheckFailed,
    CondorError,
    Disconnected,
    InvalidInput,
    InvalidSubmit,
    JobHeld,
    JobNotFound,
    LoginFailed,
    MissingKey,
    NoAnswer,
    NoCredential,
    NoPool,
    NotAllowed,
    NotAuthenticated,
    NotFound,
    NoTicket,
    RemovalStuck,
    TaskFailed,
    TicketExpired,
    TooLarge,
    Unreachable,
    WrongState,
)
from .formatting import display as _display

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .access.login_status import LoginStatus
    from .connecting import Disconnection, connect, disconnect
    from .credentials.kinds import credentials_status
    from .credentials.protocol import CredentialStatus
    from .credentials.ticket import Ticket
    from .credentials.tickets import ticket
    from .doctor.examination import diagnose
    from .environments.cache import Layer
    from .environments.report import EnvironmentReport
    from .environments.stored_layers import delete_layers, list_layers
    from .jobs.job import Job
    from .jobs.job_set import JobSet
    from .jobs.report import BatchReport
    from .jobs.saved_job import explain_saved
    from .model import (
        Batch,
        Explanation,
        Fix,
        Health,
        JobId,
        JobInfo,
        Outcome,
        Problem,
        Slot,
        Status,
    )
    from .personal.pool import PersonalPool
    from .pool import Pool
    from .schedd.site_status import SiteStatus
    from .sites.choosing import list_sites, use_site
    from .tasks.pipelines.pipeline import Pipeline
    from .tasks.pipelines.status import PipelineStatus
    from .tasks.pipelines.step import Step
    from .tasks.run import Run
    from .tasks.status import RunStatus

__version__ = "0.1.0"

__all__ = [
    "AmbiguousJob",
    "BadConfig",
    "Batch",
    "BatchReport",
    "CheckFailed",
    "CondorError",
    "CredentialStatus",
    "Disconnected",
    "Disconnection",
    "EnvironmentReport",
    "Explanation",
    "Fix",
    "Health",
    "InvalidInput",
    "InvalidSubmit",
    "Job",
    "JobHeld",
    "JobId",
    "JobInfo",
    "JobNotFound",
    "JobSet",
    "Layer",
    "LoginFailed",
    "LoginStatus",
    "MissingKey",
    "NoAnswer",
    "NoCredential",
    "NoPool",
    "NoTicket",
    "NotAllowed",
    "NotAuthenticated",
    "NotFound",
    "Outcome",
    "PersonalPool",
    "Pipeline",
    "PipelineStatus",
    "Pool",
    "Problem",
    "RemovalStuck",
    "Run",
    "RunStatus",
    "SiteStatus",
    "Slot",
    "Status",
    "Step",
    "TaskFailed",
    "Ticket",
    "TicketExpired",
    "TooLarge",
    "Unreachable",
    "WrongState",
    "connect",
    "credentials_status",
    "delete_layers",
    "diagnose",
    "disconnect",
    "explain_saved",
    "list_layers",
    "list_sites",
    "ticket",
    "use_site",
]

# Jupyter imports this package at every start, so the rest is loaded on first use.
_HOMES = {
    "LoginStatus": "access.login_status",
    "Disconnection": "connecting",
    "connect": "connecting",
    "disconnect": "connecting",
    "EnvironmentReport": "environments.report",
    "Layer": "environments.cache",
    "list_layers": "environments.stored_layers",
    "delete_layers": "environments.stored_layers",
    "BatchReport": "jobs.report",
    "Job": "jobs.job",
    "JobSet": "jobs.job_set",
    "PersonalPool": "personal.pool",
    "Pool": "pool",
    "Pipeline": "tasks.pipelines.pipeline",
    "PipelineStatus": "tasks.pipelines.status",
    "Step": "tasks.pipelines.step",
    "Run": "tasks.run",
    "RunStatus": "tasks.status",
    "SiteStatus": "schedd.site_status",
    "list_sites": "sites.choosing",
    "use_site": "sites.choosing",
    "CredentialStatus": "credentials.protocol",
    "Ticket": "credentials.ticket",
    "credentials_status": "credentials.kinds",
    "diagnose": "doctor.examination",
    "explain_saved": "jobs.saved_job",
    "ticket": "credentials.tickets",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES.get(name, 'model')}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _show(value: object) -> None:
    from .notebook.display import show

    show(value)


def _progress_bar() -> _display.ProgressBar:
    from .notebook.progress_bar import wait_bar

    return wait_bar()


_display.show, _display.progress_bar = _show, _progress_bar
_joblib_registration.install()
if _level := os.environ.get("JUPYTER_CONDOR_LOG"):
    importlib.import_module(".logs", __name__).show(_level)


def load_ipython_extension(shell: InteractiveShell) -> None:
    from .notebook.completion import submit_keys
    from .notebook.magics import CondorMagics

    shell.register_magics(CondorMagics)
    if submit_keys not in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.append(submit_keys)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from .server.extension import CondorExtension

    return [{"module": __name__, "app": CondorExtension}]
