"""Queueing a kernel's job, with its environment if the nodes lack that."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..environments import building, choice, large_layers
from ..environments.cache import Cache
from ..environments.contents import Contents
from ..jobs import submitting
from ..jobs.job import Job
from ..personal.progress import Progress, silent
from ..schedd.access import NodesView
from ..submit import site_rules
from ..submit.environment_input import EnvironmentInput
from ..submit.options import SubmitOptions
from ..submitfile.description import describe
from ..submitfile.findings import refuse_errors
from ..tracking.pool_connection import PoolConnection
from ..transfer import selection
from . import description
from .profiles import Profile
from .records import Record
from .report import SlotReport


class KernelSubmitter:
    """`root` is the Jupyter server's folder, and `requirement` is added to each job's own.

    `inherited` are files that are copied whatever their size, because the kernel has made them.
    """

    def __init__(
        self,
        pool: PoolConnection,
        profile: Profile,
        record: Record,
        options: SubmitOptions,
        root: Path | None,
        requirement: str | None,
        inherited: Sequence[str] = (),
    ) -> None:
        self._inherited = inherited
        self._pool, self._profile, self._record = pool, profile, record
        self._options, self._root, self._requirement = options, root, requirement
        self._python = choice.python_to_send(pool.site, profile.runtime, profile.send_environment)
        self._is_open = choice.is_open(pool.site, profile.runtime, profile.send_environment)
        self.warnings: list[str] = []

    def queue_at_once(self) -> Job | None:
        """None if the environment must be built first, which is too slow for a kernel's start."""
        contents = self._contents()
        if contents and not building.is_built(contents, Cache(self._pool.settings)):
            self._checked_keys(None)
            return None
        self._build(contents, silent)
        return self.queue()

    def build(self, progress: Progress) -> None:
        self._build(self._contents(), progress)

    def queue(self, nodes: str | None = None) -> Job:
        """`nodes` is one more requirement."""
        return submitting.submit(self._pool, self._checked_keys(nodes), None, self._options)[0]

    def correct_guess(self, exit_code: int | None) -> bool:
        """Whether the job has ended for want of a Python that the next job can be sent."""
        python = self._profile.python
        codes = choice.exit_codes_to_correct(python) if self._is_open and not self._python else []
        if exit_code in codes:
            NodesView(self._pool.site).remember(Path(python), False)
            self._python = python
        return exit_code in codes

    def learn_from(self, report: SlotReport) -> None:
        if self._python and self._is_open and report.has_python:
            NodesView(self._pool.site).remember(Path(self._python), True)

    def _contents(self) -> Contents | None:
        site, left_out = self._pool.site, self._pool.settings.exclude_packages
        return building.contents_for(site, self._python, left_out) if self._python else None

    def _build(self, contents: Contents | None, progress: Progress) -> None:
        if contents:
            built = building.build(contents, Cache(self._pool.settings), progress)
            self.warnings = building.check(contents)
            self.warnings += large_layers.warnings(self._pool.site, built.layers)
            sent = EnvironmentInput(built, self._record.folder, str(self._options.name))
            self._options = replace(self._options, environment=sent)

    def _checked_keys(self, nodes: str | None) -> dict[str, Any]:
        fields, sent = self._record.fields, self._options.environment
        requirement, cwd = " && ".join(filter(None, (self._requirement, nodes))), Path(fields.cwd)
        room = (sent.disk if sent else 0) + self._room_for_folder(cwd)
        keys = description.submit_keys(
            self._pool, self._profile, fields.id, cwd, self._root, requirement or None, room
        )
        refuse_errors(site_rules.findings(self._pool.site, describe(keys, None, cwd), cwd))
        return keys

    def _room_for_folder(self, folder: Path) -> int:
        limit = self._profile.folder_bytes(self._pool.settings)
        named = selection.Patterns(self._profile.sent_files, folder).files()
        made = filter(os.path.isfile, (folder / name for name in self._inherited))
        return (limit or 0) + sum(map(os.path.getsize, named)) + sum(map(os.path.getsize, made))
