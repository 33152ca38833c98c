"""The files that a description's jobs name, worked out for each job without running anything."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from . import quoting
from .expansion import Budget, Group

UNKNOWN = "\0"  # It stands for a part of a name that only HTCondor knows.
FOLDER_KEYS = ("initialdir", "initial_dir", "iwd")
PROGRAM_KEYS = ("executable", "my.cmd")  # They start from the submit's folder, unlike all others.
INPUT_KEYS = ("input", "stdin", "x509userproxy", "scitokens_file", "container_image")
LIST_KEYS = ("transfer_input_files", "jar_files", "public_input_files")
REMAPS = "transfer_output_remaps"
OUTPUT_KEYS = ("output", "stdout", "error", "stderr", "log", "dagman_log", REMAPS)
KEYS = (*FOLDER_KEYS, *PROGRAM_KEYS, *INPUT_KEYS, *LIST_KEYS, *OUTPUT_KEYS)
_MACRO = re.compile(r"(\$+)(\w*)\(((?:[^()]|\([^()]*\))*)\)")
_PER_JOB = re.compile(r"(?i)\((process|procid|step)\b")
_SET_BY_HTCONDOR = {"cluster", "clusterid", "process", "procid", "step", "row", "itemindex", "node"}
_SET_BY_HTCONDOR |= {"arch", "opsys", "opsysandver", "year", "month", "day", "submit_time", "retry"}
_MAX_DEPTH = 20
Job = Mapping[str, str]


def spans(key: str, value: str) -> list[tuple[int, int]]:
    """Where each name is in a key's value."""
    plain = _MACRO.sub(lambda found: "$" * len(found[0]), value)
    if key == REMAPS:
        pattern = r'(?<!\\)=\s*((?:\\.|[^;"])*[^;"\s])'
    elif key in LIST_KEYS:
        pattern = r'([^,"\s](?:[^,]*[^,"\s])?)'
    else:
        pattern = r'^"(.*)"$' if key == "my.cmd" else r"(\S.*)"
    return [found.span(1) for found in re.finditer(pattern, plain)]


def as_pattern(name: str) -> str:
    return "*".join(map(glob.escape, re.split(f"{UNKNOWN}+", name)))


class GroupFiles:
    """The jobs of one queue statement. `first` is the first one's $(Process), if that is known."""

    def __init__(self, group: Group, cwd: Path, first: int | None) -> None:
        self.group = replace(group, budget=Budget())
        self._first = first if group.size is not None else None
        self._lines = group.lines  # The items that a slice leaves out do no harm.
        if group.queue.mode == "matching":
            found = (m for each in self.patterns for m in glob.glob(each, root_dir=cwd))
            self._lines = sorted(os.path.relpath(m, cwd) if m[0] == "/" else m for m in found)

    @property
    def patterns(self) -> list[str]:
        """Those of `queue matching`."""
        words = self.text(self.group.queue.source, {}).strip("()").replace(",", " ").split()
        words = words[1:] if words and words[0].lower() in ("files", "dirs", "any") else words
        return [each.replace(UNKNOWN, "*") for each in words]

    def template(self, key: str) -> str:
        """A key's value, with the macros expanded that are the same for all jobs."""
        is_fixed = key in self.group.keys and key not in self.group.conditional
        return self.group.value(key) if is_fixed or key in self.group.queue.variables else ""

    def values(self, *templates: str) -> set[tuple[str, ...]]:
        """What these expand to together, for each job."""
        if not any("$" in each for each in templates):
            return {templates}
        texts = [
            *templates,
            *(each.value for each in self.group.keys.values() if "$" in each.value),
        ]
        jobs = self._jobs(any(map(_PER_JOB.search, texts)))
        return {tuple(self.text(each, job) for each in templates) for job in jobs}

    def text(self, template: str, job: Job, depth: int = 0) -> str:
        if "$" not in template or depth > _MAX_DEPTH:
            return template
        return _MACRO.sub(lambda found: self._macro(found, job, depth + 1), template)

    def _jobs(self, each_one: bool) -> Iterator[Job]:
        queue, first = self.group.queue, self._first
        for row, line in enumerate(self._lines or ()):
            item = dict.fromkeys(queue.variables, "") | dict(
                zip(queue.variables, queue.values(line), strict=False)
            )
            item |= {} if queue.sliced else {"row": str(row), "itemindex": str(row)}
            if not each_one or queue.count is None:
                yield item
                continue
            for step in range(queue.count):
                process = UNKNOWN if first is None else str(first + row * queue.count + step)
                yield item | {"step": str(step), "process": process, "procid": process}
        if self._lines is None:
            yield {}

    def _macro(self, found: re.Match[str], job: Job, depth: int) -> str:
        dollars, function, inside = found.groups()
        if len(dollars) > 1:
            text = quoting.unescaped(found[0])
            return UNKNOWN if text == found[0] else text
        name, *rest = re.split("[:,]", inside, maxsplit=1)
        value = self._variable(name.strip().lower(), "".join(rest) * (not function), job, depth)
        if not function:
            return value
        if UNKNOWN in value:
            return UNKNOWN
        if function == "INT":
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                return ("".join(rest)[:8] or "%d") % int(value)
        return _part_of_path(value, function[1:]) if function[0] == "F" else UNKNOWN

    def _variable(self, name: str, default: str, job: Job, depth: int) -> str:
        group = self.group
        if name in job:
            return self.text(job[name], job, depth)
        if name in group.conditional or name in group.queue.variables:
            return UNKNOWN
        if name in group.keys:
            return self.text(group.keys[name].value, job, depth)
        if name in ("dollar", "jc_nothing"):
            return "$" * (name == "dollar")
        return (
            UNKNOWN
            if name in _SET_BY_HTCONDOR or not group.certain
            else self.text(default, job, depth)
        )


def _part_of_path(path: str, flags: str) -> str:
    """HTCondor's $F. With `f`, a relative path stays so, since it names the same file."""
    if set(flags) - set("fpnx"):
        return UNKNOWN
    folder, name = path[: path.rfind("/") + 1], path[path.rfind("/") + 1 :]
    parts = dict(zip("pnx", (folder, *os.path.splitext(name)), strict=True))
    return "".join(part for flag, part in parts.items() if flag in flags or set(flags) <= {"f"})
