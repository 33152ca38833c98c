"""What an attempt's jobs take with them besides the function: an environment, and files."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..environments import building, choice, large_layers
from ..environments.archive import NO_FOLDER
from ..environments.cache import Cache
from ..environments.contents import Contents
from ..errors import InvalidInput
from ..logs import tolerate, warn_caller
from ..records import RecordFormat
from ..schedd.access import NodesView
from ..tracking.pool_connection import PoolConnection
from ..transfer import outgoing, selection
from . import local_modules, payload
from .options import Options
from .store import Attempt, Record, Store

_INPUT_FILES = "jupyter-condor-paths.json"


@dataclass(frozen=True)
class InputFiles:
    """The absolute paths that each input names, by its index. Some were `absolute` in it too."""

    paths: dict[str, list[str]] = field(default_factory=dict)
    absolute: bool = False


_FORMAT = RecordFormat(InputFiles)


def find_input_files(options: Options, kind: str, values: Sequence[Any]) -> InputFiles:
    # A cell's variable that holds a folder is more often a place for its output.
    finder = selection.InputPaths(Path(options.folder), folders_too=kind != "cell")
    found = {str(at): paths for at, value in enumerate(values) if (paths := finder.of(value))}
    return InputFiles(found, finder.has_absolute)


def store_input_files(store: Store, named: InputFiles) -> None:
    """They are stored, because a retry must not have to unpickle the inputs."""
    if named.paths or named.absolute:
        _FORMAT.write(store.files / _INPUT_FILES, named)


class AttemptInput:
    """It decides what is sent, and notes in the record and the attempt what it has decided."""

    def __init__(
        self, pool: PoolConnection, store: Store, record: Record, attempt: Attempt
    ) -> None:
        self._pool, self._record, self._attempt = pool, record, attempt
        self._folder = store.attempt_folder(len(record.attempts))
        self._options = options = record.options
        self.config: dict[str, Any] = json.loads((self._folder / payload.CONFIG).read_bytes())
        self._named = _FORMAT.read(store.files / _INPUT_FILES) or InputFiles()
        self._patterns = selection.Patterns(options.files, Path(options.folder))
        self.entries: list[str] = []  # For `transfer_input_files`.
        self.has_own_files = False  # Whether a job is sent files that other jobs lack.
        self.folders: list[Path] = []  # The schedd reads files in these.

    def add_files(self, in_scratch: bool) -> None:
        record, options, folder = self._record, self._options, Path(self._options.folder)
        if "version" not in self.config:
            if options.files:
                raise InvalidInput(
                    "An earlier release started this run, and its jobs cannot take `files`.",
                    "Give the function again, as in: run.retry(f, files=[…])",
                )
            return
        self._patterns.check()
        by_job = {
            job: [p for i in record.indices(self._attempt, job) for p in self._paths_of(i)]
            for job in (self._attempt.shares if self._named.paths else ())
        }
        needs_files = bool(self._patterns.wanted or any(by_job.values()))
        site, must_send = self._pool.site, in_scratch or record.send_files
        is_shared = not must_send and NodesView(site).sees(folder)
        self._attempt.returns_files = not is_shared
        # A step's job may need the files of earlier steps.
        if withheld := (needs_files or bool(record.pipeline)) and is_shared:
            self._attempt.retry_on.append(NO_FOLDER)
        elif needs_files:
            common = self._patterns.files()
            self.entries = outgoing.stage(self._folder, common, by_job, "$(chunk)")
            self.has_own_files = any("$(chunk)" in each for each in self.entries)
            self.folders = outgoing.real_folders(folder, common, by_job)
        survey = {} if site.personal else selection.survey(folder)
        work = outgoing.work_config(folder, survey, in_scratch, withheld)
        self.config |= {
            "work": work,
            "chunks": record.chunks,
            "absolute_paths": self._named.absolute or bool(record.pipeline and not is_shared),
        }

    def _paths_of(self, index: int) -> list[str]:
        return self._named.paths.get(str(index), [])

    def add_environment(self, new_code: bool) -> None:
        """A run keeps its layers. With `new_code`, the user's own code is taken as it is now."""
        record, options, site = self._record, self._options, self._pool.site
        runtime, wanted, old = options.runtime, options.send_environment, record.environment
        python = choice.python_to_send(site, runtime, wanted)
        if old and wanted is None and old.python == runtime.python:
            python = old.python
        self.config["sent_python"] = None
        if not python:
            record.environment = None
            if choice.is_open(site, runtime, wanted):
                self._attempt.retry_on += choice.exit_codes_to_correct(runtime.python)
            return
        cache = Cache(site.settings)
        is_same = old and old.python == python
        if old and is_same and all(cache.get(each.name) for each in old.layers):
            record.environment = old
            with tolerate("pack your code as it is now"):  # The environment may be gone.
                if new_code:
                    contents = self._contents(python, old.exclude)
                    record.environment = building.with_new_code(old, contents, cache)
        else:
            contents = self._contents(python, options.packages_left_out(site.settings))
            notes = building.check(contents, self.config["packages"])
            self._warn(notes + [_LAYERS_ARE_GONE] * bool(is_same))
            record.environment = building.build(contents, cache)
            self._warn(building.check(contents, self.config["packages"]))
            self._warn(large_layers.warnings(site, record.environment.layers))
        payload.drop_modules(self._folder, record.environment.modules)
        self.folders.append(cache.folder)
        with tolerate("describe the Python that is sent", OSError):
            self.config["sent_python"] = choice.identify_python(python) if wanted is None else None

    def _warn(self, warnings: list[str]) -> None:
        for warning in (each for each in warnings if each not in self._record.notes):
            self._record.notes.append(warning)
            warn_caller(warning)

    def _contents(self, python: str, exclude: Sequence[str]) -> Contents:
        compiled: Mapping[str, Path] = {}
        if python == sys.executable:
            compiled = local_modules.compiled_among(self.config["packages"])
        return building.contents_for(self._pool.site, python, exclude, compiled)


_LAYERS_ARE_GONE = (
    "The layers of this run's environment were deleted, so the retry uses your packages as they "
    "are now."
)
