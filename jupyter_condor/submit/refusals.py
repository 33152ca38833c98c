"""From what HTCondor says about a description to our errors and warnings."""

from __future__ import annotations

import re

from ..credentials import proxies
from ..diagnosis.failures import connection_error, one_line
from ..errors import CondorError, InvalidSubmit, Unreachable
from ..sites import answers, required
from ..submitfile.description import Description
from ..submitfile.statements import references
from .submission import Submission

_NO_SPACE = re.compile("No space left on device|Disk quota exceeded")


def error_for(submission: Submission, reply: str) -> CondorError:
    """`reply` is what condor_submit or the bindings said when the submit failed."""
    schedd = submission.schedd
    error = connection_error(schedd.title, schedd.peer, reply)
    if error and not (isinstance(error, Unreachable) and "credd" in reply.lower()):
        return schedd.site.blame_ticket(error)
    if "spoolJobFiles" in reply and (why := _NO_SPACE.search(reply)):
        return CondorError(
            f"The input files cannot be stored on {schedd.title}: {why[0]}.",
            "Nothing was queued. Fetch or remove your finished jobs, or tell the pool's admin that "
            "the spool is full. Then submit again.",
        )
    keys = [each.key for each in (*submission.defaults, *submission.description.statements)]
    said = one_line(reply).removeprefix("ERROR: ")
    if choice := required.named_in_refusal(said, keys):
        return required.error_for(choice)
    hint = f"Correct the description and submit again. Relative paths start from {submission.cwd}."
    if re.search("Extra data .* after queue statement", reply):
        hint = "This HTCondor takes only one queue statement, at the end. Use `queue … from`."
    if re.search("proxy (has expired|lifetime too short|file)|x509", said, re.IGNORECASE):
        there = (
            f"Run voms-proxy-init on {schedd.site.ssh.host}, or here." if schedd.site.ssh else ""
        )
        hint = there or proxies.MAKE_ONE
    elif remembered := answers.of(schedd.site.pool_name):
        listed = ", ".join(f"{key} = {value}" for key, value in remembered.items())
        hint += (
            f" Every job at this site also gets {listed}, which `jupyter-condor site set` changes."
        )
    return InvalidSubmit(
        f"HTCondor refused {submission.description.label}: {said}",
        f"Nothing was queued. {hint}",
    )


def warnings_in(stderr: bytes, description: Description) -> list[str]:
    """condor_submit's warnings, except those about the lines that we wrote for the items."""
    notes = map(one_line, re.split(r"(?im)^(?=warning)", stderr.decode(errors="replace")))
    # A macro through which items arrive is no longer used once they have been worked in.
    ours = {name for each in description.written for name in references(each.value)}
    ours = ours | set(description.items[0]) if description.items else set()

    def is_ours(note: str) -> bool:
        named = re.search(r"'([\w.]+)(?: =|')", note)
        return bool(named and (named[1].lower() in ours or named[1].startswith("JC_")))

    return [re.sub(r"\$\(JC_C\d+\)", "…", note) for note in notes if note and not is_ours(note)]


def makes_no_jobs(description: Description) -> InvalidSubmit:
    return InvalidSubmit(
        f"The queue statement of {description.label} makes no jobs.",
        "Check its count, and that its list or pattern matches something.",
    )
