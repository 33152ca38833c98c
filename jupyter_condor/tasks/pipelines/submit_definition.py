"""A step that is a submit description. HTCondor runs its jobs as they are described."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InvalidInput
from ...logs import warn_caller
from ...schedd.output import remaps_of
from ...submit import steps
from ...submit.options import SubmitOptions
from ...submitfile import requests
from ...submitfile.description import Items, Source
from ...submitfile.findings import refuse_errors
from ...submitfile.named_files import FOLDER_KEYS, UNKNOWN, GroupFiles
from ...submitfile.statements import with_includes
from ...tracking.pool_connection import PoolConnection
from .. import input_keys
from ..attempt_input import InputFiles
from ..options import Options
from . import node_files
from .definitions import Definition
from .node_files import SplitJob
from .records import Argument, DescribedJob

_OPTIONS = ("schedd", "time", "max_running", "send_environment", "submit")
# These keys change where and when a job runs, but not its result.
_RESOURCES = re.compile(r"request_?\w+|priority|requirements|rank|log|batch_name|accounting_\w+")
_NUMBERS = re.compile(r"(?i)\$\w*\(\s*(process|procid|step|row|itemindex)\b")


def of_description(
    pool: PoolConnection,
    name: str,
    source: Source,
    items: Items | None,
    after: Sequence[Definition],
    options: Options,
) -> Definition:
    cwd = Path(check_options(options).folder)
    described = steps.read(pool, source, items, cwd, SubmitOptions())
    described = requests.with_units(described) if described.from_mapping else described
    described = replace(described, statements=list(with_includes(described.statements, cwd)))
    if steps.wants_check(pool, SubmitOptions()):
        findings = steps.find_mistakes(pool, described, cwd, inputs_exist=not after)
        refuse_errors(findings)
        for warning in (*described.notes, *map(str, findings)):
            warn_caller(warning)
    split = node_files.split(described, cwd)
    groups = {job.queue: job.group for job in split}
    files = {queue: GroupFiles(group, cwd, 0) for queue, group in groups.items()}
    jobs = [_JobFiles(job, files[job.queue], cwd) for job in split]
    named = InputFiles({str(index): job.inputs for index, job in enumerate(jobs)})
    values = [_item(job, described.items) for job in split]
    arguments: list[Argument | None] = [Argument(each.name, "all") for each in after]
    return Definition(
        name,
        "submit",
        options,
        values,
        arguments,
        "raise",
        named,
        description=described.text_for_htcondor,
        jobs=[job.described for job in jobs],
        identities=[job.identity for job in jobs],
    )


def check_options(options: Options) -> Options:
    plain = Options(options.folder, None, options.python, {})
    for name, value in vars(options).items():
        if name not in _OPTIONS and value != getattr(plain, name):
            raise InvalidInput(
                f"A step that is a submit description takes no `{name.removesuffix('_given')}`.",
                "Leave it out, and use HTCondor's own submit keys.",
            )
    return options


def _item(job: SplitJob, given: Sequence[object]) -> object:
    if given:
        return given[int(job.macros["row"])]
    names = job.group.queue.variables or ["process"]
    return {name: job.macros[name] for name in names}


class _JobFiles:
    def __init__(self, job: SplitJob, files: GroupFiles, cwd: Path) -> None:
        self._job, self._files, self._cwd = job, files, cwd
        self._start = cwd / next(filter(None, map(self._value, FOLDER_KEYS)), "")

    def _value(self, key: str) -> str:
        return self._files.text(self._files.template(key), self._job.macros).strip()

    def _listed(self, key: str) -> list[str]:
        return [each.strip() for each in self._value(key).strip('"').split(",") if each.strip()]

    def _path(self, name: str) -> str:
        """It is empty if only the job will know it, or if it is no file."""
        path = os.path.normpath(self._start / name)
        return "" if not name or UNKNOWN in path or "://" in name or path == os.devnull else path

    @property
    def inputs(self) -> list[str]:
        names = [str(self._cwd / self._value("executable")), self._value("input")]
        names += self._listed("transfer_input_files")
        return [p for p in map(self._path, names) if os.path.exists(p) and p != str(self._cwd)]

    @property
    def described(self) -> DescribedJob:
        remaps = remaps_of(
            {"TransferOutputRemaps": self._value("transfer_output_remaps").strip('"')}
        )
        is_preserved = self._value("preserve_relative_paths").lower().startswith("t")
        listed = self._listed("transfer_output_files")
        names = [each if is_preserved else os.path.basename(each) for each in listed]
        names = [remaps.get(each, each) for each in names] if listed else list(remaps.values())
        streams = (self._path(self._value(key)) for key in ("output", "error"))
        outputs = list(filter(None, map(self._path, names)))
        return DescribedJob(self._job.queue, self._job.text, next(streams), next(streams), outputs)

    @property
    def identity(self) -> str:
        keys = self._job.group.keys
        values = sorted((key, keys[key].value) for key in keys if not _RESOURCES.fullmatch(key))
        used = {name.lower() for _, value in values for name in _NUMBERS.findall(value)}
        numbers = [self._job.macros[name] for name in sorted(used)]
        return input_keys.digest(values, self._job.group.queue.variables, self._job.line, numbers)
