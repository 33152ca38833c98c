"""Queueing a cluster's jobs, with the environment and the files that their nodes lack."""

from __future__ import annotations

import functools
import json
import sys
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..environments import archive, building, choice, large_layers
from ..environments.cache import Cache
from ..environments.folder_identity import identify_folder
from ..errors import CondorError, TooLarge, Unreachable
from ..jobs import submitting
from ..jobs.job_set import JobSet
from ..logs import warn_caller
from ..paths import shipped, write_private
from ..schedd.access import NodesView
from ..schedd.connection import Schedd
from ..submit import site_rules
from ..submit.environment_input import EnvironmentInput
from ..submit.options import SubmitOptions
from ..tasks import local_modules
from ..tasks.options import Options
from ..tracking.pool_connection import PoolConnection
from ..transfer import outgoing, selection
from .orphans import ATTRIBUTE

_CONFIG = "jupyter-condor-dask.json"  # It has the cluster's key.
_MODULES = "jupyter-condor-modules.zip"
_PACKAGE = "_jupyter_condor_dask"


class Submitter:
    """`role` is "worker" or "scheduler". The name of `folder` is the cluster's id.

    All that the jobs take with them is fixed at the start, so later jobs get the same.
    """

    def __init__(
        self, pool: PoolConnection, schedd: Schedd, folder: Path, options: Options, role: str
    ) -> None:
        self._pool, self._schedd, self._parent = pool, schedd, folder
        self._options, self._role = options, role
        site, self._work = pool.site, Path(options.folder)
        self._python = choice.python_to_send(site, options.runtime, options.send_environment)
        (patterns := selection.Patterns(options.files, self._work)).check()
        self._files = patterns.files()
        self._in_scratch = bool(options.value(pool, "transfer_input_files"))
        self._sends_files = self._in_scratch or not NodesView(site).sees(self._work)
        self._modules = _imported_modules()
        self._prepared: tuple[dict[str, Any], SubmitOptions] | None = None
        self._corrected: dict[int | None, int] = {}  # By exit code, the last cluster without it.
        self._last_cluster = 0
        self._unanswered: tuple[str, int] | None = None
        self._environment_warnings: list[str] = []
        self.config: dict[str, Any] = {}  # For the program in the slot.

    def submit(self, count: int) -> JobSet:
        try:
            keys, options = self._prepared = self._prepared or self._prepare()
        except OSError as error:
            raise CondorError(
                f"Cannot prepare the cluster's jobs: {error}.",
                "Nothing was queued. Check that file, and the free space on its disk.",
            ) from error
        # A submit that got no answer is repeated as it was, so that it finds its jobs.
        key, count = self._unanswered or (uuid.uuid4().hex, count)
        options, self._unanswered = replace(options, idempotency_key=key), None
        try:
            jobs = submitting.submit(self._pool, keys | {"queue": count}, None, options)
        except Unreachable:
            self._unanswered = (key, count)
            raise
        self._last_cluster = jobs.ids[0].cluster
        jobs.warnings += self._environment_warnings
        return jobs

    def correct_guess(self, cluster: int, exit_code: int | None) -> bool:
        """Whether a job has ended for want of something that the next jobs are sent."""
        if exit_code in self._corrected:
            return cluster <= self._corrected[exit_code]
        site, options = self._pool.site, self._options
        is_open = not self._python and choice.is_open(
            site, options.runtime, options.send_environment
        )
        python_codes = choice.exit_codes_to_correct(options.python) if is_open else []
        if exit_code in python_codes:
            NodesView(site).remember(Path(options.python), False)
            self._python = options.python
            self._corrected |= dict.fromkeys(python_codes, self._last_cluster)
        elif exit_code == archive.NO_FOLDER and not self._sends_files:
            NodesView(site).remember(self._work, False)
            self._sends_files, self._corrected[exit_code] = True, self._last_cluster
        else:
            return False
        self._prepared = None
        return True

    def _prepare(self) -> tuple[dict[str, Any], SubmitOptions]:
        pool, options, name = self._pool, self._options, f"dask {self._role}"
        folder = Path(tempfile.mkdtemp(prefix=f"{self._role}-", dir=self._parent))
        homes = options.home_folders(pool)
        self._write_files(folder, homes)
        files, linked = [_CONFIG, _MODULES], []
        if self._files and self._sends_files:
            files += outgoing.stage(folder, self._files, {}, "")
            linked = outgoing.real_folders(self._work, self._files, {})
        if sent := self._environment(folder, name):
            linked.append(Cache(pool.settings).folder)
        must_spool = functools.partial(options.must_spool, self._schedd, folder, linked)
        spool = site_rules.asking_for_keys(pool.site, must_spool)
        keys: dict[str, Any] = {"output": "$(Cluster).$(Process).out"}
        keys["error"] = "$(Cluster).$(Process).err"
        keys |= options.runtime.submit_keys(
            pool,
            options.submit,
            self._work,
            files,
            also_bound=homes,
            iwd=folder,
            spool=spool,
            environment_bytes=sent.disk if sent else 0,
        )
        encrypted = [_CONFIG, *filter(None, [options.value(pool, "encrypt_input_files")])]
        keys |= {"encrypt_input_files": ", ".join(encrypted), "transfer_output_files": '""'}
        keys[f"MY.{ATTRIBUTE}"] = f'"{self._parent.name}"'
        return keys, SubmitOptions(
            schedd=self._schedd.name,
            name=name,
            cwd=folder,
            spool=spool,
            reboot_safe=False,
            time=options.time,
            environment=sent,
        )

    def _write_files(self, folder: Path, homes: list[Path]) -> None:
        config = self.config | {
            "role": f"{self._role}_job",
            "python": sys.version_info[:2],
            "folder": identify_folder(self._work),
            "home": identify_folder(homes[0]) if homes else None,
            "in_scratch": self._in_scratch,
            "files_withheld": bool(self._files) and not self._sends_files,
        }
        write_private(folder / _CONFIG, json.dumps(config))
        data = {at: p.read_bytes() for at, p in local_modules.data_files(self._modules)[0].items()}
        write_private(folder / _MODULES, archive.bundle({}, data | self._modules.files))
        archive.install(folder, _slot_archive())

    def _environment(self, folder: Path, label: str) -> EnvironmentInput | None:
        if not self._python:
            return None
        site, compiled = self._pool.site, dict[str, Path]()
        if self._python == sys.executable:
            compiled = local_modules.compiled_among(self._modules.packages)
        left_out = self._options.packages_left_out(site.settings)
        contents = building.contents_for(site, self._python, left_out, compiled)
        built = building.build(contents, Cache(site.settings))
        self._environment_warnings = building.check(contents, ["dask", "distributed"])
        self._environment_warnings += large_layers.warnings(site, built.layers)
        return EnvironmentInput(built, folder, label)


def _imported_modules() -> local_modules.Dependencies:
    """We cannot know which of them the tasks will use."""
    local = local_modules.compiled_among(list(sys.modules))  # It finds any local module.
    try:
        return local_modules.find_dependencies(local)
    except TooLarge as error:
        warn_caller(f"{error.message} So the workers get none. Use client.upload_file() for some.")
        return local_modules.Dependencies()


@functools.cache
def _slot_archive() -> bytes:
    here = Path(__file__).parent
    ours = [*shipped("dask_slot").glob("*.py"), shipped("slot/shared_folder.py")]
    ours += [here / "relay.py", here / "scheduler.py"]
    sources = {f"{_PACKAGE}/{path.name}": path for path in ours}
    sources["__main__.py"] = sources.pop(f"{_PACKAGE}/__main__.py")
    return archive.bundle(sources, {})
