"""The routes, each with the function that answers it. This module loads the whole package."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import unquote

from ..errors import InvalidInput, NotFound
from .request import Json, Reply, Request
from .resources import (
    batches,
    credentials,
    environment,
    job,
    jobs,
    kernels,
    pipelines,
    pool,
    profiles,
    reports,
    runs,
    sites,
    ssh,
    status,
    submits,
)
from .service import Service

Endpoint = Callable[[Service, Request], Json | Reply]
Methods = dict[str, Endpoint]
_JOB = "/schedds/{schedd}/jobs/{job}"

ROUTES: dict[str, Methods] = {
    "/status": {"GET": status.show},
    "/health": {"GET": status.health},
    "/metrics": {"GET": status.metrics},
    "/openapi.yaml": {"GET": status.specification},
    "/schedds": {"GET": pool.schedds},
    "/slots": {"GET": pool.slots},
    "/ssh": {"GET": ssh.show, "PUT": ssh.connect, "DELETE": ssh.disconnect},
    "/ssh/answer": {"POST": ssh.answer},
    "/sites": {"GET": sites.list_all},
    "/site": {"GET": sites.show},
    "/site/keys": {"PUT": sites.remember},
    "/environment": {"GET": environment.show, "POST": environment.build},
    "/layers": {"GET": environment.list_all, "DELETE": environment.delete},
    "/layers/{layer}": {"DELETE": environment.delete},
    "/history": {"GET": jobs.history},
    "/batches": {"GET": batches.list_all},
    "/batches/blocked": {"GET": batches.list_blocked},
    "/jobs": {"GET": jobs.list_page, "POST": submits.submit},
    "/jobs/ids": {"GET": jobs.list_ids},
    "/jobs/csv": {"GET": jobs.list_as_csv},
    "/preview": {"POST": submits.preview},
    "/dry-run": {"POST": submits.dry_run},
    "/check": {"POST": submits.check},
    "/doctor": {"GET": pool.doctor, "POST": pool.probe},
    f"{_JOB}/dag": {"GET": job.dag, "POST": job.resume_dag},
    "/pool": {"POST": pool.start},
    "/schedds/{schedd}/batches/{batch}": {"GET": batches.show},
    "/schedds/{schedd}/batches/{batch}/report": {"GET": reports.show},
    "/schedds/{schedd}/batches/{batch}/requests": {
        "PUT": reports.use_better_requests,
        "DELETE": reports.forget_requests,
    },
    "/schedds/{schedd}/batches/{batch}/rerun": {"POST": reports.rerun_failed},
    "/schedds/{schedd}/jobs": {"POST": submits.submit},
    _JOB: {"GET": job.show},
    f"{_JOB}/explanation": {"GET": job.explanation},
    f"{_JOB}/files": {"GET": job.files},
    f"{_JOB}/timeline": {"GET": job.timeline},
    f"{_JOB}/output/{{stream}}": {"GET": job.output},
    "/schedds/{schedd}/actions": {"POST": jobs.act},
    "/runs": {"GET": runs.list_all},
    "/runs/{run}": {"GET": runs.show, "DELETE": runs.delete},
    "/runs/{run}/inputs/{index}/output": {"GET": runs.output},
    "/runs/{run}/cancel": {"POST": runs.cancel},
    "/runs/{run}/retry": {"POST": runs.retry},
    "/pipelines": {"GET": pipelines.list_all},
    "/pipelines/{pipeline}": {"GET": pipelines.show, "DELETE": pipelines.delete},
    "/pipelines/{pipeline}/cancel": {"POST": pipelines.cancel},
    "/pipelines/{pipeline}/retry": {"POST": pipelines.retry},
    "/credentials": {"GET": credentials.list_all},
    "/credentials/forward": {"POST": credentials.forward_all},
    "/credentials/x509": {"PUT": credentials.create_proxy},
    "/credentials/token/renew": {"POST": credentials.renew_token},
    "/credentials/kerberos": {
        "GET": credentials.show,
        "PUT": credentials.sign_in,
        "DELETE": credentials.forget,
    },
    "/credentials/kerberos/renew": {"POST": credentials.renew},
    "/credentials/kerberos/forward": {"POST": credentials.forward},
}
# The headless daemon offers no kernels.
KERNEL_ROUTES: dict[str, Methods] = {
    "/kernels": {"GET": kernels.list_all},
    "/kernels/{kernel}": {"DELETE": kernels.stop},
    "/kernels/{kernel}/terminal": {"POST": kernels.open_terminal},
    "/kernels/{kernel}/move": {"POST": kernels.move, "DELETE": kernels.cancel_move},
    "/kernels/{kernel}/restore": {"POST": kernels.restore},
    "/saved-variables": {"GET": kernels.list_saved},
    "/saved-variables/{saved}": {"DELETE": kernels.discard_saved},
    "/room": {"POST": profiles.room},
    "/profiles": {"GET": profiles.list_all, "POST": profiles.add},
    "/profiles/{profile}": {"DELETE": profiles.remove},
}
_PATTERNS = {
    route: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route))
    for route in ROUTES | KERNEL_ROUTES
}


def find(path: str, headless: bool) -> tuple[Methods, dict[str, str]]:
    """The functions of the route that a percent-encoded path matches, and its parameters."""
    for route, methods in (ROUTES if headless else ROUTES | KERNEL_ROUTES).items():
        if match := _PATTERNS[route].fullmatch(path):
            return methods, {name: _decode(name, text) for name, text in match.groupdict().items()}
    raise NotFound(
        f"There is no route {path[:100]!r}.", "GET /condor/api/v1/openapi.yaml lists the routes."
    )


def _decode(name: str, text: str) -> str:
    try:
        return unquote(text.encode("latin-1"), errors="strict")
    except UnicodeError as error:
        raise InvalidInput(
            f"The `{name}` in the URL is not UTF-8.", "Percent-encode it as UTF-8."
        ) from error
