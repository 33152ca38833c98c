"""Step 4 of a submit: handing it to the schedd, and finding its jobs if the reply is lost."""

from __future__ import annotations

import functools
import time

from ..access.access_point import NotStarted
from ..errors import CondorError, Disconnected, InvalidSubmit, NoAnswer, Unreachable
from ..logs import tolerate
from ..model import JobId
from ..schedd import constraints
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..submitfile.keys import assignments
from . import refusals, send_with_bindings, send_with_tool, sign_in
from .submission import Submission, remove_if_empty

FAILED_SUBMIT = "The submit failed"  # Why the jobs of half a submit are removed.
_MAX_IDLE = 2000


def send(submission: Submission) -> list[JobId]:
    """Queue the jobs, with condor_submit if this machine has it and else with the bindings."""
    started = time.time()
    try:
        ids = sign_in.once_signed_in(submission.schedd, functools.partial(_send_once, submission))
    except NotStarted as error:
        _clean_up(submission)
        raise Disconnected(f"{error.message} Nothing was queued.", error.hint) from error
    except Unreachable as error:
        return _look_up_after(error, submission, started)
    except CondorError:
        _clean_up(submission)
        raise
    # A site's wrapper around condor_submit may not pass on the ids that it prints.
    if not (ids := ids or find_tagged(submission.schedd, submission.tag, started)):
        _clean_up(submission)
        raise refusals.makes_no_jobs(submission.description)
    return ids


def find_tagged(schedd: Schedd, tag: str, since: float) -> list[JobId]:
    """The jobs of a submit that began at `since`, in the queue or already out of it."""
    tagged, wanted = f'{TAG} == "{tag}"', ["ClusterId", "ProcId"]
    ads = schedd.query(tagged, wanted)
    older = constraints.before_submit_at(since)
    ads += schedd.history(tagged, wanted, limit=-1, since=older, deep=True)
    return sorted({JobId(schedd.name, ad["ClusterId"], ad["ProcId"]) for ad in ads})


def _send_once(submission: Submission) -> list[JobId]:
    program = submission.schedd.site.tool("condor_submit")
    hand = functools.partial(send_with_tool.send, program) if program else send_with_bindings.send
    late = assignments({"max_idle": _MAX_IDLE} if submission.may_materialize_late else {})
    try:
        ranges = hand(submission, submission.overrides + late)
    except InvalidSubmit as error:
        if not late or "materializ" not in error.message.lower():
            raise
        ranges = hand(submission, submission.overrides)  # That schedd does not allow it.
    name = submission.schedd.name
    return [JobId(name, cluster, proc) for cluster, procs in ranges for proc in procs]


def _look_up_after(error: CondorError, submission: Submission, started: float) -> list[JobId]:
    """The reply was lost, yet the jobs may be queued. A second submit could double them."""
    try:
        submission.schedd.site.access.wait_for_connection()
        ids = find_tagged(submission.schedd, submission.tag, started)
    except CondorError as also:
        raise NoAnswer(
            f"{error.message} It is not known whether the jobs were queued.",
            "Before you submit again, check: jupyter-condor jobs --constraint "
            f"""'{TAG} == "{submission.tag}"'""",
        ) from also
    if not ids:
        _clean_up(submission)
        raise type(error)(f"{error.message} Nothing was queued.", error.hint) from error
    return ids


def _clean_up(submission: Submission) -> None:
    schedd = submission.schedd
    if submission.spool:  # The jobs are queued before their input is sent.
        with tolerate("remove the jobs of a failed submit"):
            if ids := [each.local for each in find_tagged(schedd, submission.tag, time.time())]:
                schedd.call("act", action="Remove", ids=ids, reason=FAILED_SUBMIT)
    if submission.event_log:
        submission.event_log.unlink(missing_ok=True)
    remove_if_empty(submission.new_output_folder)
