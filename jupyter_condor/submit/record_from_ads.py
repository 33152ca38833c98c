"""The record of a batch that we did not submit, made from the ads of some of its jobs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..credentials import copies
from ..model import Ad
from ..schedd import rows
from ..submitfile import items, quoting
from ..submitfile.keys import in_submit_language
from ..submitfile.statements import Statement
from . import credential_choice, resubmit
from .batch_record import BatchRecord, Queue
from .rerun_description import PARENT, PROCESS

# A submit adds these clauses again, and would warn of them.
_ADDED_BY_A_SUBMIT = re.compile(r"TARGET\.(Disk|Memory) >= Request\1\b")
_WORD_LISTS = {"arguments": ("Args", "Arguments"), "environment": ("Env", "Environment")}


def make(ads: Sequence[Ad], cwd: str, remote_folders: Sequence[str] = ()) -> BatchRecord:
    """One job for each ad, in their order. A key whose values differ becomes a column."""
    jobs = [_keys(ad, cwd) for ad in ads]
    body, columns = [], dict[str, list[str]]()
    for key, written in {key.lower(): key for job in jobs for key in job}.items():
        values = [job.get(written, "undefined" if key.startswith("my.") else "") for job in jobs]
        if len(set(values)) > 1:
            columns[name := f"JC_A{len(columns)}"] = values
            values = [f"$({name})"]
        body.append(
            Statement.assign(written, f'"{values[0]}"' if key in _WORD_LISTS else values[0])
        )
        if key == "requirements" and values[0].startswith("$(JC_A"):
            # This prevents late materialization, which gives all jobs the first one's.
            body.append(Statement.assign("hold", "false"))
    numbers = ((ad["ProcId"], ad.get(rows.PROCESS, ad["ProcId"])) for ad in ads)
    lines = [
        ",".join(
            [*map(str, own), *(items.cell(v or quoting.NOTHING) for v in cells), quoting.NOTHING]
        )
        for own, *cells in zip(numbers, *columns.values(), strict=True)
    ]
    text = "".join(f"{each.text}\n" for each in (*body, *items.separator_macros()))
    return BatchRecord(
        tag="",
        submitted=0,
        total=len(ads),
        cwd=cwd,
        text=f"{text}queue\n",
        queues=[Queue(1, [PARENT, PROCESS, *columns, "JC_END"], lines)],
        spool=False if remote_folders else None,
        remote_folders=list(remote_folders),
    )


def has_columns(record: BatchRecord) -> bool:
    """Whether it was made here, and has whole values in place of the user's own macros."""
    return "$(JC_A0)" in record.text


def _keys(ad: Ad, cwd: str) -> dict[str, str]:
    """What users are likely to extend, as in `$(arguments) -v`, goes under its submit key."""
    keys = resubmit.keys_of(ad)
    if (folder := resubmit.folder_of(ad)) != cwd:
        keys["initialdir"] = quoting.literal(folder)
    if isinstance(requirements := keys.pop("MY.Requirements", None), str):
        requirements = _ADDED_BY_A_SUBMIT.sub("true", requirements)
    keys["requirements"] = requirements
    for key, (old, new) in _WORD_LISTS.items():
        listed = rows.text(ad, new).replace('"', '""') or " ".join(
            _old_words(key, rows.text(ad, old))
        )
        keys |= {key: resubmit.as_it_is(listed), f"MY.{old}": None, f"MY.{new}": None}
    keys |= {f"MY.{rows.RERUN_OF}": None, f"MY.{rows.PROCESS}": None}
    # A job gets what it had. Our copy of its proxy was deleted with it.
    had_copy = rows.text(ad, "x509userproxy").endswith(copies.FILE_NAMES["x509"])
    keys |= credential_choice.keys_for("none,x509" if had_copy else "none")
    keys |= {"x509userproxy": None} if had_copy else {}
    limit = rows.number(ad, "JobMaterializeLimit")
    if limit and limit < (rows.number(ad, "TotalSubmitProcs") or 0):
        keys["max_materialize"] = limit
    values = in_submit_language(keys)
    return {key: values[key.lower()] for key in keys if key.lower() in values}


def _old_words(key: str, text: str) -> list[str]:
    """The words of an attribute in the old syntax, each quoted in the new one."""
    parts = filter(None, text.split(";")) if key == "environment" else text.split()
    return [f"'{quoting.in_single_quotes(each)}'" for each in parts]
