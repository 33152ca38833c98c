"""Jobs of our own that never run, and that the user's lists leave out."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..logs import tolerate
from ..model import JobId
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..submitfile.description import describe
from ..submitfile.keys import assignments
from ..submitfile.rewriting import Keys
from .send import send
from .submission import Submission

_ABOUT_THE_ACCOUNT = re.compile(r"accounting_group\w*|(\+|my\.)(?!jupytercondor|cmd|transfer).*")
_SMALL_JOB = {
    "executable": "/bin/true",
    "transfer_executable": False,
    "should_transfer_files": "YES",
    "request_memory": "128MB",
    "request_disk": "16MB",
}


def submit(
    schedd: Schedd, keys: Mapping[str, Any], job_keys: Keys, cwd: Path, spool: bool = False
) -> JobId:
    """It gets the account that is in `job_keys`, because the site may require one."""
    account = account_in(job_keys)
    description, tag = describe(account | _SMALL_JOB | dict(keys), None, cwd), uuid.uuid4().hex
    tagged = assignments({f"MY.{TAG}": f'"{tag}"'})
    (job,) = send(
        Submission(schedd, description, cwd, tag, spool, "", [], tagged, False, None, None, [])
    )
    return job


def account_in(keys: Keys) -> dict[str, str]:
    return {k: v for k, v in keys.items() if _ABOUT_THE_ACCOUNT.fullmatch(k) and "$" not in v}


def remove_test_job(schedd: Schedd, job: JobId) -> None:
    with tolerate(f"remove the test job {job}"):
        schedd.call("act", action="Remove", ids=[job.local], reason="The test is over")
