"""Jobs of our own that never run, and that the user's lists leave out."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..credentials.proxies import Proxy
from ..logs import tolerate
from ..model import JobId
from ..paths import state_folder, write_private
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..submitfile.description import describe
from ..submitfile.keys import assignments
from ..submitfile.rewriting import Keys
from . import credential_choice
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
    """It gets the account and proxy of `job_keys`, because the site may require those."""
    tag = uuid.uuid4().hex
    tagged = assignments({f"MY.{TAG}": f'"{tag}"'})
    with _proxy_keys(schedd, job_keys, tag) as proxy:
        description = describe(account_in(job_keys) | proxy | _SMALL_JOB | dict(keys), None, cwd)
        (job,) = send(
            Submission(schedd, description, cwd, tag, spool, "", [], tagged, False, None, None, [])
        )
    return job


@contextlib.contextmanager
def _proxy_keys(schedd: Schedd, job_keys: Keys, tag: str) -> Iterator[dict[str, Any]]:
    """The schedd reads the proxy at the submit. The job never runs, so its copy can then go."""
    site = schedd.site
    is_wanted = "x509" in credential_choice.wanted(site, job_keys)
    if not (is_wanted and Proxy().status().valid):
        yield {"use_x509userproxy": True} if is_wanted and site.ssh else {}
        return
    write_private(copy := state_folder("locks") / f"proxy-{tag}", Proxy().export().content)
    try:
        yield {"x509userproxy": copy}
    finally:
        copy.unlink()
        with tolerate("delete a test job's proxy on the access point"):
            site.access.discard(copy)


def account_in(keys: Keys) -> dict[str, str]:
    return {k: v for k, v in keys.items() if _ABOUT_THE_ACCOUNT.fullmatch(k) and "$" not in v}


def remove_test_job(schedd: Schedd, job: JobId) -> None:
    with tolerate(f"remove the test job {job}"):
        schedd.call("act", action="Remove", ids=[job.local], reason="The test is over")
