"""Mistakes that can be seen before anything is queued. Nothing in a description is run.

`find_mistakes` lists the checks. Those of files are in file_checks.py, and those of macros and
items are in macro_checks.py.
"""

from __future__ import annotations

import contextlib
import difflib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..diagnosis.capacity import capacity_for
from ..errors import InvalidInput
from ..logs import tolerate
from ..model import Slot
from ..units import count_of, parse_size
from . import expansion, file_checks
from .description import Description
from .expansion import Group
from .findings import Finding
from .macro_checks import MacroCheck
from .statements import Statement, with_includes
from .vocabulary import KEYS

GetSlots = Callable[[], Sequence[Slot]]
SEPARATE_FOLDERS_HINT = (
    "Give each job a folder of its own, or use a different file name in each job."
)
# A request with no unit that is below these was probably meant in a larger unit.
MIN_PLAUSIBLE_MEMORY_MB = 33
MIN_PLAUSIBLE_DISK_KB = 10_241
_MAX_SPELL_CHECKED_KEYS = 1000

_KNOWN_KEYS = {"", "queue", *KEYS, *(key.replace("_", "") for key in KEYS)}
_EXPRESSION_KEY = re.compile(
    r"request_\w+|requirements|rank|universe|(periodic|on_exit)_(hold|release|remove)"
)
_KEYS_THAT_MOVE_OUTPUT = {"transfer_output_remaps", "output_destination", "output_directory"}
_KEYS_THAT_MOVE_OUTPUT |= {"initialdir", "iwd"}
_OPENING_CURLY_QUOTE = re.compile("(?:^|(?<=[\\s=(]))[\u201c\u201d\u201e\u2018]")
_STRING = re.compile(r'"(?:\\.|[^"\\])*+("?)')
_COMMENT = re.compile(r"\s#(\s|$)")
_PER_JOB_MACRO = re.compile(r"\$(?!\((cluster|clusterid)\))", re.IGNORECASE)


def find_mistakes(
    description: Description,
    cwd: Path,
    defaults: list[Statement],
    get_slots: GetSlots,
    inputs_exist: bool = True,
    elsewhere: file_checks.Elsewhere = file_checks.nowhere,
) -> list[Finding]:
    """Run every check, and return the findings in the order of their lines.

    `get_slots` is called only for a large request. `inputs_exist` is false for a DAG's node whose
    inputs an earlier node may write.
    """
    statements = list(with_includes(description.statements, cwd))
    groups = expansion.groups([*defaults, *description.statements], cwd)
    findings = [
        *_curly_quotes(statements),
        *_trailing_comments(statements),
        *_misspelt_keys(statements),
        *_shared_stream(groups, "output"),
        *_shared_stream(groups, "error"),
        *MacroCheck(description, cwd, defaults).findings(),
    ]
    for group in groups:
        findings += file_checks.findings(group, cwd, inputs_exist, elsewhere)
        findings += _missing_units(group)
        findings += _request_too_large(group, get_slots)
        findings += _short_items(group)
        findings += _streaming(group)
        findings += _shared_output_files(group, cwd)
    # One line can have the same mistake for every item. Only the first is reported.
    unique: dict[object, Finding] = {}
    for each in findings:
        each = replace(each, file=each.file or description.label)
        unique.setdefault((each.file, each.line or each.message, each.hint), each)
    return sorted(unique.values(), key=lambda each: (each.file, each.line))


def _typed_values(statements: list[Statement]) -> Iterator[tuple[Statement, str]]:
    """Each one-line statement that a person typed, and its value with the strings emptied."""
    for each in statements:
        if each.key and each.line and "\n" not in each.value:
            yield each, _STRING.sub(lambda string: '""' if string[1] else string[0], each.value)


def _curly_quotes(statements: list[Statement]) -> Iterator[Finding]:
    for each, value in _typed_values(statements):
        if _OPENING_CURLY_QUOTE.search(value):
            message = f"`{each.key}` has curly quotes, which HTCondor does not read as quotes."
            yield Finding.at(each, message, "Type straight quotes: \" and '.", error=True)


def _trailing_comments(statements: list[Statement]) -> Iterator[Finding]:
    for each, value in _typed_values(statements):
        is_expression = bool(_EXPRESSION_KEY.fullmatch(each.key))
        if _COMMENT.search(value) or (is_expression and "#" in value):
            is_attribute = each.key.startswith(("+", "my."))
            is_plain_queue = each.key == "queue" and "(" not in value
            yield Finding.at(
                each,
                f"HTCondor reads the # and the text after it as part of `{each.key}`.",
                "A comment needs its own line.",
                error=is_expression or is_attribute or is_plain_queue,
            )


def _misspelt_keys(statements: list[Statement]) -> Iterator[Finding]:
    unknown = [
        each
        for each in statements
        if each.key not in _KNOWN_KEYS and not each.key.startswith(("+", "my.", "jc_"))
    ]
    if not unknown:
        return
    # A key that is used as a macro is the user's own variable.
    text = "\n".join(each.text for each in statements).lower()
    macros = set(re.findall(r"(?:\(|\bdefined\s+)([\w.]+)", text))
    macros |= {name.partition(".")[0] for name in macros}
    for each in [each for each in unknown if each.key not in macros][:_MAX_SPELL_CHECKED_KEYS]:
        if similar := difflib.get_close_matches(each.key[:100], KEYS, n=1, cutoff=0.82):
            message = f"`{each.key}` is not a submit key."
            yield Finding.at(each, message, f"Did you mean `{similar[0]}`?")


def _shared_stream(groups: list[Group], key: str) -> Iterator[Finding]:
    """The first `output` or `error` file that more than one job writes to."""
    writers: Counter[tuple[str | None, str]] = Counter()
    for group in groups:
        for item in group.samples() if group.certain else ():
            name, folder = group.expand(key, item), group.expand("initialdir", item)
            if not name or name == os.devnull or _PER_JOB_MACRO.search(f"{name}{folder}"):
                continue
            item_is_known = bool(item) or not group.queue.mode
            writers[folder, name] += (group.queue.count if item_is_known else group.size) or 0
            if writers[folder, name] > 1:
                message = f"Several jobs write their {key} to {name}, and overwrite one another."
                yield Finding.at(group.statement_of(key), message, "Put $(ProcId) into the name.")
                return


def _shared_output_files(group: Group, cwd: Path) -> Iterator[Finding]:
    statement, jobs = group.keys.get("transfer_output_files"), group.size or 0
    if not statement or not group.certain or jobs < 2 or _KEYS_THAT_MOVE_OUTPUT & group.keys.keys():
        return
    for name in file_checks.file_list(statement.value):
        # The files of a folder are merged into it, and may well differ in their names.
        is_folder = name.endswith("/") or os.path.isdir(cwd / name)
        if not is_folder and not _PER_JOB_MACRO.search(name):
            message = f"All {jobs:,} jobs return {name}, so only one copy will be kept."
            yield Finding.at(statement, message, SEPARATE_FOLDERS_HINT)
            return


def _missing_units(group: Group) -> Iterator[Finding]:
    for key, unit, minimum in (
        ("request_memory", "MB", MIN_PLAUSIBLE_MEMORY_MB),
        ("request_disk", "KB", MIN_PLAUSIBLE_DISK_KB),
    ):
        value = group.value(key)
        if re.fullmatch("[0-9]{1,9}", value) and 0 < int(value) < minimum:
            message = f"`{key} = {value}` means {value} {unit}."
            yield Finding.at(group.statement_of(key), message, "Write its unit, as in 4GB.")


def _request_too_large(group: Group, get_slots: GetSlots) -> Iterator[Finding]:
    keys = ("request_disk", "request_gpus", "request_memory", "request_cpus")
    requests = dict.fromkeys(keys, 0)
    for key in keys:
        with contextlib.suppress(InvalidInput):  # It is not set, or it is an expression.
            requests[key] = parse_size(group.value(key), "K" if key == "request_disk" else "M")
    disk_kb, gpus, memory_mb, cpus = requests.values()
    fits_any_pool = cpus <= 1 and memory_mb <= 2048 and not gpus and disk_kb <= 1 << 20
    if fits_any_pool or group.value("universe").lower() not in ("", "vanilla", "container"):
        return
    slots: Sequence[Slot] = ()
    with tolerate("list the pool's slots to check a request"):
        slots = get_slots()
    capacity = capacity_for(slots, cpus, memory_mb, gpus, container=False, disk=disk_kb // 1024)
    if slots and capacity.fits == "never":
        statement = next(group.statement_of(key) for key in keys if requests[key])
        hint = "Request less. The job cannot start on the machines that the pool has now."
        yield Finding.at(statement, capacity.text, hint)


def _streaming(group: Group) -> Iterator[Finding]:
    for key in ("stream_output", "stream_error"):
        if group.value(key).lower() in ("true", "yes"):
            yield Finding.at(
                group.statement_of(key),
                f"With `{key}`, HTCondor can lose the last 64 KB that the job writes.",
                f"Remove `{key}`. You can read the output of a running job without it.",
            )


def _short_items(group: Group) -> Iterator[Finding]:
    if row := short_row(group):
        expected = count_of(len(group.queue.variables), "value")
        yield Finding.at(
            group.statement,
            f"The item {row[:60]!r} has fewer than {expected}.",
            "Add the missing values. Some versions of HTCondor take them from the item before.",
        )


def short_row(group: Group) -> str | None:
    """An item that has too few values, which HTCondor's versions fill in differently."""
    queue = group.queue
    written_by_us = "jc_end" in queue.variables
    if len(queue.variables) < 2 or written_by_us:
        return None
    short = (line for line in group.lines or () if len(queue.values(line)) < len(queue.variables))
    return next(short, None)
