"""The description of some jobs of a recorded batch, with changed keys.

The new jobs are numbered from 0. So each gets its earlier numbers as item values, and these take
the place of `$(Process)` and its like.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InvalidSubmit
from ..schedd import edits, rows
from ..submitfile import quoting, vocabulary
from ..submitfile.description import Description
from ..submitfile.keys import assignments
from ..submitfile.requests import unit_for
from ..submitfile.statements import Statement, references, words
from .batch_record import BatchRecord, Queue
from .options import SubmitOptions

PARENT, PROCESS, _STEP, _ROW = "rerun_of", "rerun_process", "rerun_step", "rerun_row"
_IN_PLACE_OF = {"process": PROCESS, "procid": PROCESS, "step": _STEP, "row": _ROW}
_IN_PLACE_OF |= {"itemindex": _ROW}
_NUMBER = re.compile(rf"(?i)(?<!\$)(\$(?!ENV)\w*\(\s*)({'|'.join(_IN_PLACE_OF)})(?=\s*[:,)])")
_BUILT_IN = {each.lower() for each in (*vocabulary.BUILT_IN_MACROS, *vocabulary.KEYS)}
_OTHER_ATTRIBUTES = {
    "environment": ("env",),
    "env": ("environment",),
    "executable": ("cmd", rows.COMMAND.lower(), f"{rows.COMMAND.lower()}travels"),
    "transfer_output_files": ("transferoutput",),
    "retry_until": ("onexitremove",),
    "max_retries": ("onexitremove",),
    "success_exit_code": ("onexitremove",),
    "stream_output": ("streamout",),
    "stream_error": ("streamerr",),
}


class Rerun(NamedTuple):
    description: Description
    items: list[dict[str, str]] | None
    options: SubmitOptions


def changed_keys(changes: Mapping[str, Any]) -> list[Statement]:
    """Raises InvalidInput."""
    if any(str(key).lower() == "queue" for key in changes):
        raise InvalidSubmit(
            "A rerun cannot change `queue`, because it submits each failed job once.",
            "Nothing was queued. Leave that key out.",
        )
    return [s.with_value(s.value + unit_for(s.key, s.value)) for s in assignments(changes)]


def needs_record(record: BatchRecord, changed: Sequence[Statement]) -> bool:
    """Whether the changes use or set a macro or an item, of which an ad has only the effect."""
    own = {each.key for each in record.statements} | _item_names(record)
    named = {name for each in changed for name in (each.key, *references(each.value))}
    macros = {name for name in own - _BUILT_IN if not name.startswith(("+", "my."))}
    return bool(named & (macros | {"step", "row", "itemindex"}))


def describe(
    record: BatchRecord,
    cluster: int,
    procs: Mapping[int, int],
    changed: Sequence[Statement],
    per_job: Mapping[str, Sequence[str]],
) -> Rerun:
    """`procs` has each job's ProcId by its position in the record, in ascending order.

    `per_job` has keys with a plain word for each of these jobs.
    """
    written, names = record.statements, _item_names(record)
    own = {each.key for each in (*written, *changed)} | names
    if PARENT in names and _STEP not in names:
        _refuse_unknown_macros(cluster, changed, own)

    def renumbered(text: str) -> str:
        text = re.sub(r"(?i)(?<!\$)\$\(JobId\)", "$(ClusterId).$(ProcId)", text)
        return _NUMBER.sub(
            lambda m: m[0] if m[2].lower() in own else m[1] + _IN_PLACE_OF[m[2].lower()], text
        )

    last, varying = [], {}
    for key, values in per_job.items():
        if len(set(values)) > 1:
            varying[name := _free(f"rerun_{key}", names)] = values
            values = [f"$({name})"]
        last.append(Statement.assign(key, values[0]))
    stamps = {rows.RERUN_OF: f'"{cluster}.$({PARENT})"', rows.PROCESS: f"$({PROCESS})"}
    last += [*changed, *(Statement.assign(f"MY.{name}", text) for name, text in stamps.items())]
    # An item's value would win over a key of the same name.
    renamed = {each.key: _free(f"rerun_{each.key}", names) for each in changed if each.key in names}
    body = [Statement.assign(old, f"$({new})") for old, new in renamed.items()]
    replaced = {name for each in last for name in _attributes_set_by(each.key)}
    parts, items = _selected(record, procs), None
    more = iter(zip(*varying.values(), strict=True) if varying else [()] * len(procs))
    for each in written:
        if each.key != "queue":
            body += [] if each.key.replace("+", "my.") in replaced else [each]
            continue
        queue, jobs = next(parts)
        added = [_extended(key, body, bool(record.items)) for key in last]
        if jobs and record.items:
            items = [
                {renamed.get(name, name): text for name, text in record.items[row].items()}
                | _numbers(proc, row, step, PARENT in names)
                | dict(zip(varying, next(more), strict=True))
                for proc, row, step in jobs
            ]
            body += [*added, each]
        elif jobs:
            variables = [renamed.get(name, name) for name in queue.variables]
            listed = _queue(replace(queue, variables=variables), jobs, list(varying), more)
            body += [*added, replace(listed, text=renumbered(listed.text))]
    while body[-1].key != "queue":
        body.pop()
    body = [
        each.with_value(new) if each.key and (new := renumbered(each.value)) != each.value else each
        for each in body
    ]
    description = Description(
        body,
        f"the rerun of batch {cluster}",
        from_mapping=record.from_mapping,
        path=Path(record.path) if record.path else None,
        remote_folders=tuple(record.remote_folders),
    )
    options = SubmitOptions(
        name=None if "my.jobbatchname" in replaced else record.name,
        cwd=record.cwd,
        spool=record.spool,
        reboot_safe=record.reboot_safe,
        check=record.check,
        results_folder=record.results_folder and renumbered(record.results_folder),
        send_environment=record.send_environment,
    )
    return Rerun(description, items, options)


_Job = tuple[int, int, int]  # Its ProcId, its row and its step.


def _selected(record: BatchRecord, procs: Mapping[int, int]) -> Iterator[tuple[Queue, list[_Job]]]:
    positions, first = list(procs), 0
    for queue in record.queues:
        end = first + queue.count * len(record.items or queue.lines)
        own = positions[bisect.bisect_left(positions, first) : bisect.bisect_left(positions, end)]
        yield queue, [(procs[at], *divmod(at - first, queue.count)) for at in own]
        first = end


def _numbers(proc: int, row: int, step: int, is_rerun: bool) -> dict[str, str]:
    """A rerun's items have the numbers from the first submit already."""
    first = {} if is_rerun else {PROCESS: proc, _STEP: step, _ROW: row}
    return {name: str(number) for name, number in ({PARENT: proc} | first).items()}


def _queue(
    queue: Queue, jobs: list[_Job], more_names: list[str], more: Iterator[tuple[str, ...]]
) -> Statement:
    """Our columns come first, because the last variable takes the rest of a line."""
    is_rerun = PARENT in queue.variables
    lines = []
    for proc, row, step in jobs:
        line = queue.lines[row]
        separator = "\x1f" if "\x1f" in line else ","
        cells = [*_numbers(proc, row, step, is_rerun).values(), *next(more)]
        if is_rerun:
            line = line.partition(separator)[2]
        if queue.variables:
            cells.append(line + quoting.NOTHING * (line[-1:] in ("", "\\")))
        lines.append(separator.join(cells))
    names = [*_numbers(0, 0, 0, is_rerun), *more_names, *queue.variables[is_rerun:]]
    return Statement("\n".join([f"queue {','.join(names)} from (", *lines, ")"]), "queue", "from (")


def _extended(changed: Statement, before: list[Statement], has_items: bool) -> Statement:
    """In `$(arguments) -v`, HTCondor would put the quotes of the earlier value in the middle."""
    key, own = changed.key, f"$({changed.key})"
    if key not in ("arguments", "environment") or own not in changed.value.lower():
        return changed
    earlier = next((each.value for each in reversed(before) if each.key == key), "")
    if key == "arguments" and not has_items and '"' not in (earlier[:1], changed.value[0]):
        return changed
    given = changed.value
    if key == "environment" and given[0] != '"':  # Its old syntax has semicolons.
        given = re.sub(rf"(?i)\s*{re.escape(own)}\s*", f";{own};", given)
    listed = (" ".join(words(key, earlier)) if w.lower() == own else w for w in words(key, given))
    return changed.with_value(f'"{" ".join(listed)}"')


def _item_names(record: BatchRecord) -> set[str]:
    variables = {name.lower() for queue in record.queues for name in queue.variables}
    return variables | set(record.items[0] if record.items else ())


def _free(name: str, taken: set[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _attributes_set_by(key: str) -> set[str]:
    """As keys of the form my.name. Such a key would win over the submit key."""
    if key.startswith(("+", "my.")):
        return {key.replace("+", "my.")}
    if key not in _BUILT_IN and not key.startswith("request_"):  # It is a macro.
        return set()
    plain = key.replace("_", "")
    names = (plain, f"job{plain}", edits.ATTRIBUTES.get(key, "").lower())
    return {f"my.{name}" for name in (*names, *_OTHER_ATTRIBUTES.get(key, ()))}


def _refuse_unknown_macros(cluster: int, changed: Sequence[Statement], own: set[str]) -> None:
    known = own | (_BUILT_IN - {"step", "row", "itemindex"})
    for each in changed:
        used = set(
            map(str.lower, re.findall(r"(?<!\$)\$(?:F\w*|INT|REAL)?\((\w+)[,)]", each.value))
        )
        if unknown := {name for name in used - known if not name.startswith("jc_")}:
            raise InvalidSubmit(
                f"`{each.key}` uses $({min(unknown)}), but the items and macros of batch {cluster} "
                "are not known. Its jobs are submitted again from their ads.",
                "Nothing was queued. Use $(Process), or extend a key, as in: $(arguments) --more",
            )
