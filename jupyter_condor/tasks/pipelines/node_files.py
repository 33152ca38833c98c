"""A submit file for each job of a description.

Each job is a node of its own, because DAGMan removes all jobs of a node when one of them fails.
"""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...errors import InvalidSubmit
from ...schedd.connection import Schedd
from ...submit import site_rules, wrapper
from ...submit.options import SubmitOptions
from ...submit.preparation import SubmitPreparation
from ...submitfile import expansion, limits, quoting, rewriting
from ...submitfile.description import Description
from ...submitfile.expansion import Group
from ...submitfile.named_files import GroupFiles
from ...submitfile.rewriting import Keys
from ...submitfile.statements import Statement
from ...submitfile.vocabulary import LATE_MATERIALIZATION_KEYS
from ..options import MAX_JOBS

_SET_BY_DAGMAN = {"dagman_log", "queue"}


class SplitJob(NamedTuple):
    """`macros` are its item's values and its numbers. `text` follows its queue's assignments."""

    queue: int
    group: Group
    line: str
    macros: dict[str, str]
    text: str


def split(description: Description, cwd: Path) -> list[SplitJob]:
    jobs: list[SplitJob] = []
    for number, group in enumerate(expansion.groups(description.statements, cwd)):
        queue, lines = group.queue, _lines(group, cwd)
        if lines is None or queue.count is None or queue.sliced or not group.certain:
            raise InvalidSubmit(
                f"The jobs of {description.label} cannot be known before it is submitted, because "
                "of a condition, a command, a slice or a macro at its queue statement.",
                "Nothing was queued. End it with a plain `queue`, and give `items` in Python.",
            )
        limits.check(len(jobs) + len(lines) * queue.count, MAX_JOBS, "jobs in a step")
        for row, line in enumerate(lines):
            item = dict.fromkeys(queue.variables, "") | dict(
                zip(queue.variables, queue.values(line), strict=False)
            )
            last = f"queue {','.join(queue.variables)} from (\n{line}\n)" if queue.mode else "queue"
            for step in range(queue.count):
                numbers = {"process": len(jobs), "procid": len(jobs), "step": step, "row": row}
                own = {key: str(n) for key, n in (numbers | {"itemindex": row}).items()}
                text = "".join(f"{key} = {value}\n" for key, value in own.items()) + last
                jobs.append(SplitJob(number, group, line, own | item, text))
    return jobs


def _lines(group: Group, cwd: Path) -> list[str] | None:
    queue = group.queue
    if queue.mode != "matching":
        return group.lines and [line for line in group.lines if line.strip() or not queue.mode]
    kind = queue.source.lower().partition(" ")[0]
    fits = {"files": os.path.isfile, "dirs": os.path.isdir}.get(kind, os.path.exists)
    found = (sorted(glob.glob(each, root_dir=cwd)) for each in GroupFiles(group, cwd, 0).patterns)
    return list(dict.fromkeys(name for names in found for name in names if fits(cwd / name)))


@contextlib.contextmanager
def prepared(
    schedd: Schedd, description: Description, cwd: Path, tag: str, options: SubmitOptions
) -> Iterator[tuple[list[str], list[str]]]:
    """Yields the text before each queue statement, and warnings. The block submits the DAG."""
    site = schedd.site
    site_rules.asking_for_keys(site, lambda: site_rules.require(site, description, cwd))
    # DAGMan limits the number of jobs instead.
    own = [each for each in description.statements if each.key not in LATE_MATERIALIZATION_KEYS]
    options = replace(options, spool=False, reboot_safe=False)
    preparation = SubmitPreparation(schedd, replace(description, statements=own), cwd, tag, options)
    with preparation.prepared() as submission:
        statements = [*submission.defaults, *submission.description.statements]
        ends = [at for at, each in enumerate(statements) if each.key == "queue"]
        yield (
            [_text([*statements[:end], *submission.overrides]) for end in ends],
            submission.warnings,
        )


def _text(statements: list[Statement]) -> str:
    return "".join(f"{each.text}\n" for each in statements if each.key not in _SET_BY_DAGMAN)


def with_whole_paths(description: Description, in_force: list[Keys], cwd: Path) -> Description:
    """DAGMan submits from the attempt's folder, since a DAG file cannot name every other one."""
    groups = iter(expansion.groups(description.statements, cwd))

    def make(keys: Keys) -> dict[str, str]:
        group = next(groups)

        def whole(key: str) -> str:
            first = group.expand(key, next(group.samples(), {})) or ""
            start = "" if first.upper().startswith(("/", "$ENV(")) else quoting.literal(str(cwd))
            return os.path.join(start, keys.get(key, ""))

        is_sent = "executable" in keys and wrapper.is_transferred(keys)
        return {key: whole(key) for key in ("initialdir", *["executable"] * is_sent)}

    return rewriting.before_queues(description, in_force, make)
