"""Loading a run's function and inputs, and the local modules that came with them."""

from __future__ import annotations

import glob
import importlib.machinery
import importlib.util
import json
import linecache
import os
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jupyter_condor.tasks import by_value as by_value
    from jupyter_condor.tasks import module_globals as module_globals
    from jupyter_condor.transfer import path_values as path_values
    from jupyter_condor.transfer import placing as placing
else:  # The archive has them in this package.
    from . import by_value, module_globals, path_values, placing  # noqa: F401

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
ARCHIVE = os.path.dirname(_PACKAGE)
SCRATCH = os.path.dirname(ARCHIVE)
INPUTS, CALLS = "jupyter-condor-inputs-", "jupyter-condor-calls-"
_CURRENT = "JUPYTER_CONDOR_INPUTS"  # It tells a process that multiprocessing spawns what to load.


def inputs_file() -> str:
    """That of the job's own share."""
    return glob.glob(f"{glob.escape(SCRATCH)}/{INPUTS}*")[0]


def job_key() -> str:
    """That of the job's own share."""
    return inputs_file().rpartition("-")[2]


class Work:
    """The function, and the inputs of one share at a time. `main` gets the submitter's globals."""

    def __init__(self, config: dict[str, Any], main: dict[str, Any]) -> None:
        _add_sources(config["sources"])
        sys.meta_path.insert(0, _SharedDiskFinder(_manifest()["origins"]))
        by_value.use_as_main(main)
        module_globals.apply(config["globals"])
        self.function: Callable[[Any], Any] = _read(f"{SCRATCH}/jupyter-condor-function")
        self._main, self._own_globals = main, dict(main) if config["keep_warm"] else None
        self._shared = _read(f"{SCRATCH}/jupyter-condor-shared")
        self._path = ""
        self._values: list[Any] = []
        self.inputs(os.environ.get(_CURRENT) or inputs_file())

    def inputs(self, path: str) -> list[Any]:
        if path != self._path:
            self._path, self._values = "", []
            self._values, self._path = self._load(path), path
        return self._values

    def _load(self, path: str) -> Any:
        if self._own_globals is None:
            newest = dict(self._main)  # The function's globals may be newer than the inputs'.
            values = _read(path, self._shared)
            self._main.update(newest)
            return values
        self._main.clear()  # An executor's later calls bring their own globals.
        self._main.update(self._own_globals)
        os.environ[_CURRENT] = path
        if CALLS not in os.path.basename(path):
            return _read(path, self._shared)
        with open(path, "rb") as file:
            _add_sources(json.loads(file.readline()))
            return by_value.Unpickler(file, by_value.Unpickler(file).load()).load()


def _add_sources(sources: dict[str, list[str]]) -> None:
    for name, lines in sources.items():
        linecache.cache[name] = (0, None, lines, name)


def missing_data_warning() -> str:
    """A warning about the data files that were too large to send, if this slot lacks them."""
    missing = [name for name, path in _manifest()["too_large"].items() if not os.path.exists(path)]
    if not missing:
        return ""
    return (
        f"The local modules have too much data to send, so the jobs lack {missing[0]}"
        f"{f' and {len(missing) - 1} more' if missing[1:] else ''}. "
        "Name the files that the function needs in files=."
    )


def _manifest() -> Any:
    try:
        with open(f"{_PACKAGE}/modules.json") as file:
            return json.load(file)
    except OSError:
        return {"origins": {}, "too_large": {}}


def _read(path: str, shared: Sequence[object] = ()) -> Any:
    with open(path, "rb") as file:
        return by_value.Unpickler(file, shared).load()


class _SharedDiskFinder:
    """Where the slot sees a local module's own folder, `__file__` leads there, as it does locally.

    The code is still the copy that was sent, so an edit does not change a run halfway.
    """

    def __init__(self, origins: dict[str, str]) -> None:
        self._origins = origins

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        stem = name.replace(".", "/")
        for inside in (f"{stem}/__init__.py", f"{stem}.py"):
            if os.path.isfile(origin := self._origins.get(inside, "")):
                loader = _CopyLoader(name, origin, f"{ARCHIVE}/{inside}")
                spec = importlib.util.spec_from_file_location(name, origin, loader=loader)
                if spec and spec.submodule_search_locations:
                    spec.submodule_search_locations.append(f"{ARCHIVE}/{stem}")
                return spec
        return None


class _CopyLoader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, origin: str, copy: str) -> None:
        super().__init__(name, origin)
        self._copy = copy

    def get_code(self, name: str) -> CodeType:
        source = self.get_data(self._copy)
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[self.path] = (0, None, lines, self.path)
        return compile(source, self.path, "exec", dont_inherit=True)
