"""Step 4 of a submit: handing it to the schedd, and finding its jobs if the reply is lost."""

from __future__ import annotations

import functools
import time

from ..access.access_point import NotStarted
from ..errors import CondorError, Disconnected, InvalidSubmit, NoAnswer, Unreachable
from ..logs import dropped
from ..model import Ad, JobId
from ..schedd import constraints
from ..schedd.connection import Schedd
from ..schedd.rows import TAG, text
from ..submitfile.keys import assignments
from ..waiting import wait_until
from . import refusals, send_with_bindings, send_with_tool, sign_in
from .submission import Submission, remove_if_empty

FAILED_SUBMIT = "The submit failed"  # Why the jobs of half a submit are removed.
OF_FAILED_SUBMIT = ("RemoveReason", "StageInStart", "StageInFinish")
_MAX_IDLE = 2000
_WAITS_FOR_INPUT = "JobStatus == 5 && HoldReasonCode == 16 && (StageInFinish ?: 0) == 0"
_SPOOL_SECONDS = 3  # The schedd notes that it has the files a moment after they have arrived.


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
    except CondorError as error:
        if not _clean_up(submission):
            raise _not_known(error, submission) from error
        raise
    # A site's wrapper around condor_submit may not pass on the ids that it prints.
    if not (ids := ids or find_tagged(submission.schedd, submission.tag, started)):
        _clean_up(submission)
        raise refusals.makes_no_jobs(submission.description)
    return ids


def find_tagged(schedd: Schedd, tag: str, since: float) -> list[JobId]:
    """The jobs of a submit that began at `since`, in the queue or already out of it."""
    tagged, wanted = f'{TAG} == "{tag}"', ["ClusterId", "ProcId", *OF_FAILED_SUBMIT]
    ads = schedd.query(tagged, wanted)
    older = constraints.before_submit_at(since)
    ads += schedd.history(tagged, wanted, limit=-1, since=older, deep=True)
    ads = [ad for ad in ads if not is_of_failed_submit(ad)]
    return sorted({JobId(schedd.name, ad["ClusterId"], ad["ProcId"]) for ad in ads})


def settle_cut_off(schedd: Schedd, tag: str, since: float) -> list[JobId]:
    """Like `find_tagged`. Jobs whose input was never spooled cannot start, and are removed."""
    if _has_its_input(schedd, tag, _SPOOL_SECONDS):
        return find_tagged(schedd, tag, since)
    _remove(schedd, find_tagged(schedd, tag, since))
    return []


def confirm_spooled(submission: Submission) -> None:
    """A schedd that dies in the second after it has received the input holds the jobs for ever."""
    schedd = submission.schedd
    try:
        if _has_its_input(schedd, submission.tag, schedd.site.settings.submit_timeout / 5):
            return
    except CondorError as error:
        raise _not_known(error, submission) from error
    lost = Unreachable(f"The input files were lost by {schedd.title}.", "Submit again.")
    if not _clean_up(submission):
        raise _not_known(lost, submission)
    raise Unreachable(f"{lost.message} Nothing was queued.", lost.hint)


def _has_its_input(schedd: Schedd, tag: str, timeout: float) -> bool:
    waiting = f'{TAG} == "{tag}" && {_WAITS_FOR_INPUT}'
    timeout = max(timeout, _SPOOL_SECONDS)
    return bool(wait_until(lambda: not schedd.query(waiting, ["ProcId"]), timeout, shortest=0.4))


def is_of_failed_submit(ad: Ad) -> bool:
    """Whether we or the schedd have removed the job, because its input did not arrive."""
    reason = text(ad, "RemoveReason")
    is_half_spooled = ad.get("StageInStart") and not ad.get("StageInFinish")
    return reason.startswith(FAILED_SUBMIT) or bool(reason and is_half_spooled)


def _remove(schedd: Schedd, ids: list[JobId]) -> None:
    if ids:
        schedd.call("act", action="Remove", ids=[each.local for each in ids], reason=FAILED_SUBMIT)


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
        ids = settle_cut_off(submission.schedd, submission.tag, started)
    except CondorError as also:
        raise _not_known(error, submission) from also
    if not ids:
        _clean_up(submission)
        raise type(error)(f"{error.message} Nothing was queued.", error.hint) from error
    return ids


def _not_known(error: CondorError, submission: Submission) -> NoAnswer:
    return NoAnswer(
        f"{error.message} It is not known whether the jobs were queued.",
        "Before you submit again, check: jupyter-condor jobs --constraint "
        f"""'{TAG} == "{submission.tag}"'""",
    )


def _clean_up(submission: Submission) -> bool:
    """False if the schedd has gone meanwhile, and may have kept jobs of this submit."""
    schedd, is_clean = submission.schedd, True
    if submission.spool:  # The jobs are queued before their input is sent.
        try:
            _remove(schedd, find_tagged(schedd, submission.tag, time.time()))
        except CondorError as error:
            dropped("remove the jobs of a failed submit", error)
            is_clean = not isinstance(error, Unreachable)
    if submission.event_log:
        submission.event_log.unlink(missing_ok=True)
    remove_if_empty(submission.new_output_folder)
    return is_clean
