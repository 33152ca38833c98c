"""Sending a submission with the bindings, on a machine that has no condor_submit."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from ..bindings.client import CallFailed
from ..errors import InvalidSubmit
from ..logs import tolerate
from ..submitfile import checks, expansion
from ..submitfile.keys import assignments
from ..submitfile.statements import Statement, with_includes
from . import refusals, sign_in
from .submission import Submission


def send(submission: Submission, overrides: list[Statement]) -> list[tuple[int, range]]:
    """The new cluster, with the proc ids of its jobs."""
    schedd, description = submission.schedd, submission.description
    _refuse_what_bindings_misread(submission)
    (queue,) = description.queues
    ordered = [
        *assignments({"SUBMIT_FILE": description.path}),
        *submission.defaults,
        *description.statements[: description.statements.index(queue)],
        *overrides,
        queue,
    ]
    try:
        with sign_in.environment(submission) as env, sign_in.showing_prompts(schedd) as show:
            answer = schedd.call_once(
                "submit",
                schedd.site.settings.submit_timeout,
                on_log=show,
                text=replace(description, statements=ordered).text,
                cwd=str(submission.cwd),
                env=env,
                spool=submission.spool,
            )
    except CallFailed as failed:
        if failed.kind in ("timeout", "exit"):
            raise schedd.error(failed) from failed
        raise refusals.error_for(submission, f"{failed.text} {failed.log}") from failed
    if isinstance(answer, str):
        raise sign_in.needed_first(answer) or refusals.error_for(submission, answer)
    cluster, first, count = answer
    with tolerate("ask for a negotiation cycle"):
        schedd.call("reschedule")
    return [(cluster, range(first, first + count))]


def _refuse_what_bindings_misread(submission: Submission) -> None:
    description, cwd = submission.description, submission.cwd
    if len(description.queues) > 1:
        raise InvalidSubmit(
            f"Line {description.queues[1].line} of {description.label} is a second queue "
            "statement. Without condor_submit, HTCondor would silently drop its jobs.",
            "Merge them into one `queue … from`, or put condor_submit on PATH.",
        )
    for each in with_includes(description.statements, cwd):
        if what := _misread_in(each, cwd):
            raise InvalidSubmit(
                f"Line {each.line} of {each.file or description.label} has {what}, which "
                "HTCondor's Python bindings may misread.",
                "Put condor_submit on PATH, or write that line in another way.",
            )
    program = description.get("executable") or ""
    remote = (description.get("transfer_executable") or "").lower() == "false"
    elsewhere = remote or description.get("container_image", "docker_image", "grid_resource")
    if program and "$" not in program and not elsewhere and not (cwd / program).exists():
        raise refusals.error_for(submission, f"Executable file {program} does not exist")


def _misread_in(statement: Statement, cwd: Path) -> str | None:
    if statement.key == "queue":
        short = any(map(checks.short_row, expansion.groups([statement], cwd)))
        return "an item with too few values" if short else statement.file and "a queue statement"
    if odd := re.search(r"\$(INT|REAL|CHOICE|RANDOM_INTEGER)\(", statement.value):
        return f"${odd[1]}()"
    return "an @= value" if statement.key and re.match(r"\s*[+\w.]+\s*@=", statement.text) else None
