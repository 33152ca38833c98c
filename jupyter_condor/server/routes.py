"""The routes, each with the name of the method of an `…Api` class that answers it."""

from __future__ import annotations

PREFIX = "/condor/api/v1"
_JOB = "/schedds/{schedd}/jobs/{job}"

ROUTES = {
    "/status": {"GET": "status"},
    "/health": {"GET": "health"},
    "/metrics": {"GET": "metrics"},
    "/openapi.yaml": {"GET": "specification"},
    "/schedds": {"GET": "schedds"},
    "/slots": {"GET": "slots"},
    "/history": {"GET": "history"},
    "/batches": {"GET": "batches"},
    "/batches/blocked": {"GET": "blocked_batches"},
    "/jobs": {"GET": "jobs", "POST": "submit"},
    "/jobs/ids": {"GET": "job_ids"},
    "/jobs/csv": {"GET": "jobs_as_csv"},
    "/preview": {"POST": "preview"},
    "/dry-run": {"POST": "dry_run"},
    "/check": {"POST": "check"},
    "/doctor": {"GET": "doctor", "POST": "probe"},
    f"{_JOB}/dag": {"GET": "dag", "POST": "resume_dag"},
    "/pool": {"POST": "start_pool"},
    "/schedds/{schedd}/batches/{batch}": {"GET": "batch"},
    "/schedds/{schedd}/jobs": {"POST": "submit"},
    _JOB: {"GET": "job"},
    f"{_JOB}/explanation": {"GET": "explanation"},
    f"{_JOB}/files": {"GET": "files"},
    f"{_JOB}/timeline": {"GET": "timeline"},
    f"{_JOB}/output/{{stream}}": {"GET": "output"},
    "/schedds/{schedd}/actions": {"POST": "act"},
    "/runs": {"GET": "runs"},
    "/runs/{run}": {"GET": "run", "DELETE": "delete_run"},
    "/runs/{run}/cancel": {"POST": "cancel_run"},
    "/runs/{run}/retry": {"POST": "retry_run"},
    "/credentials/kerberos": {"GET": "ticket", "PUT": "sign_in", "DELETE": "forget_ticket"},
    "/credentials/kerberos/renew": {"POST": "renew_ticket"},
    "/credentials/kerberos/forward": {"POST": "forward_ticket"},
}
# The headless daemon offers no kernels.
KERNEL_ROUTES = {
    "/kernels": {"GET": "kernels"},
    "/kernels/{kernel}": {"DELETE": "stop_kernel"},
    "/kernels/{kernel}/terminal": {"POST": "open_terminal"},
    "/room": {"POST": "room"},
    "/profiles": {"GET": "profiles", "POST": "add_profile"},
    "/profiles/{profile}": {"DELETE": "remove_profile"},
}
STREAM = "/stream"
