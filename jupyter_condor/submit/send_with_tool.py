"""Sending a submission with condor_submit, which defines what a submit file means."""

from __future__ import annotations

import os
import re

from ..submitfile.statements import Statement
from . import refusals, sign_in, uploading
from .submission import Submission

_RANGE = re.compile(r"^(\d+)\.(\d+) - \d+\.(\d+)$", re.MULTILINE)


def send(
    program: str, submission: Submission, overrides: list[Statement]
) -> list[tuple[int, range]]:
    """Each new cluster, with the proc ids of its jobs."""
    schedd, description = submission.schedd, submission.description
    description, upload = uploading.for_submit(
        schedd.site, description, submission.defaults, submission.cwd
    )
    command = [program, "-terse", *schedd.tool_flags, *(["-spool"] if submission.spool else [])]
    command += [re.sub(r"^\+", "MY.", s.text).replace(" = ", "=", 1) for s in submission.defaults]
    command += [word for each in overrides for word in ("-append", each.text)]
    command += ["-file", str(description.file)] if description.file else ["-"]
    text = "" if description.file else description.text_for_htcondor
    timeout = schedd.site.settings.submit_timeout
    with sign_in.environment(submission) as env, sign_in.showing_prompts(schedd) as show:
        done = schedd.site.access.run(command, env, timeout, submission.cwd, text, show, upload)
    printed, complaint = os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
    if asked := re.search(r"Please visit:?\s+\S+", f"{printed}\n{complaint}"):
        raise sign_in.needed_first(asked[0]) or refusals.error_for(submission, asked[0])
    if done.returncode:
        reply = complaint or printed or f"condor_submit ended with exit code {done.returncode}"
        raise refusals.error_for(submission, reply)
    submission.warnings.extend(refusals.warnings_in(done.stderr, description))
    return [(int(c), range(int(a), int(b) + 1)) for c, a, b in _RANGE.findall(printed)]
