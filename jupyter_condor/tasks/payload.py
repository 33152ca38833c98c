"""The files that a run sends to its jobs: our runner, local modules, the function, the inputs."""

from __future__ import annotations

import functools
import hashlib
import importlib
import json
import os
import sys
import zipfile
from ast import literal_eval
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from ..environments import archive
from ..environments.members import top_level
from ..errors import InvalidInput
from ..paths import shipped, write_private
from ..transfer import path_values, placing
from . import by_value, local_modules, module_globals
from .fingerprint import fingerprint
from .local_modules import Dependencies, find_dependencies
from .pickling import Packer, can_pickle, pickling_error, shared_among, short_repr, unpack

Modules = dict[str, list[str]]  # For each path in the archive, the source's own path and digest.

CONFIG = "jupyter-condor-order.json"  # It tells the runner in the slot what to do.
FUNCTION = "jupyter-condor-function"
SHARED = "jupyter-condor-shared"
INPUTS = "jupyter-condor-inputs-"
CALLS = "jupyter-condor-calls-"
PYTHON = sys.version_info[:2]  # Pickled code runs only in the version that made it.
_PACKAGE = "_jupyter_condor"
_MANIFEST = f"{_PACKAGE}/modules.json"
_SAME_STATE = (
    "Every job starts from the same state of {}, so the jobs draw the same numbers. Make the "
    "generator inside the function, and seed it from the input, as in: rng = default_rng(seed)"
)
_SAME_STATE_IN_CELL = (
    "The cell gets a copy of a random generator, and the notebook's generator does not advance. "
    "So each run starts from the same state. To get new numbers, make the generator inside "
    "the cell."
)


def runner_archive(deps: Dependencies) -> bytes:
    return archive.bundle(_runner_sources(), _entries(deps) | {f"{_PACKAGE}/__init__.py": b""})


def _entries(deps: Dependencies) -> dict[str, bytes]:
    if not deps.files:
        return {}
    sent, too_large = local_modules.data_files(deps)
    manifest = json.dumps({"origins": deps.origins, "too_large": too_large}, default=str)
    data = {inside: path.read_bytes() for inside, path in sent.items()}
    return data | deps.files | {_MANIFEST: manifest.encode()}


@functools.cache
def _runner_sources() -> dict[str, Path]:
    ours = [*shipped("task").glob("*.py")]
    slot_modules = ("__init__", "scratch", "shared_folder", "workspace")
    ours += [shipped(f"slot/{name}.py") for name in slot_modules]
    sources = {f"{_PACKAGE}/{path.parent.name}/{path.name}": path for path in ours}
    sources["__main__.py"] = sources.pop(f"{_PACKAGE}/task/__main__.py")
    for module in (by_value, module_globals, path_values, placing):
        path = Path(str(module.__file__))
        sources[f"{_PACKAGE}/task/{path.name}"] = path
    library = Path(cloudpickle.__file__).parent.glob("*.py")
    return sources | {f"cloudpickle/{path.name}": path for path in library}


@dataclass(frozen=True)
class PackedFunction:
    function: Callable[[Any], Any]
    pickle: bytes
    packer: Packer
    deps: Dependencies
    digest: str  # It leaves out the local modules, because a retry can replace those alone.

    @classmethod
    def of(
        cls, function: Callable[..., Any], imports: Iterable[str] = (), *folders: Path
    ) -> PackedFunction:
        """With `folders`, local modules are looked for only there."""
        if not callable(function):
            raise InvalidInput(
                f"{short_repr(function)} is not a function.", "Write: pool.map(function, inputs)"
            )
        packer = Packer()
        try:
            data = packer.pack(function)
        except Exception as error:  # Pickling runs the objects' own code.
            raise pickling_error("The function", function, error) from error
        deps = find_dependencies([*packer.modules, *imports], *folders)
        texts = local_modules.globals_to_set(deps)
        values = {(m, name): literal_eval(text) for m in texts for name, text in texts[m].items()}
        return cls(function, data, packer, deps, fingerprint((function, sorted(values.items()))))

    def is_stored_as(self, digest: str, modules: Modules | None) -> bool:
        if modules is None:
            return digest == _legacy_digest((self.function, sorted(self.deps.files.items())))
        return digest == self.digest and has_modules(modules, self.deps)

    def write(self, folder: Path, inputs: Packer) -> Modules:
        """Write an attempt's files. `inputs` is the Packer that packed the run's inputs."""
        deps = find_dependencies(inputs.modules) | self.deps
        archive.install(folder, runner_archive(deps))
        write_private(folder / FUNCTION, self.pickle)
        config = {
            "version": 3,
            "runner": "supervisor",
            "progress_in_folder": True,
            "python": PYTHON,
            "sources": inputs.sources | self.packer.sources,
            "packages": deps.packages,
            "globals": local_modules.globals_to_set(deps),
            "expected": inputs.expected
            | self.packer.expected
            | local_modules.globals_expected(deps),
        }
        write_private(folder / CONFIG, json.dumps(config))
        return _modules(deps)

    def warnings(self, inputs: Packer, count: int, kind: str) -> list[str]:
        """Warn of random generators that several of the run's `count` inputs would share."""
        if kind == "cell":
            return [_SAME_STATE_IN_CELL] * bool(inputs.generators)
        named = [f"`{n}`" for n in self.packer.global_generators | inputs.global_generators]
        seeded = local_modules.seeded_at_import(find_dependencies(inputs.modules) | self.deps)
        named += [f"that {inside} seeds" for inside in seeded if count > 1 or kind == "executor"]
        repeated = self.packer.generators or max(inputs.generators.values(), default=0) > 1
        if not named and not (repeated and count > 1):
            return []
        return [_SAME_STATE.format(f"the random generator {', '.join(named) or 'that it is sent'}")]


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def _modules(deps: Dependencies) -> Modules:
    return {at: [str(deps.origins[at]), _digest(source)] for at, source in deps.files.items()}


def changed_on_disk(modules: Modules | None) -> list[str]:
    """The sources that were edited since they were sent."""

    def differs(path: str, digest: str) -> bool:
        try:
            found = os.stat(path)
            return _file_digest(path, found.st_ctime_ns, found.st_size) != digest
        except (OSError, ValueError):
            return False

    return [inside for inside, each in (modules or {}).items() if differs(*each)]


@functools.lru_cache(4096)  # Views ask several times a second.
def _file_digest(path: str, *stamp: int) -> str:
    return _digest(Path(path).read_bytes())


def has_modules(modules: Modules | None, deps: Dependencies) -> bool:
    """Whether jobs that were sent `modules` have these local modules as they are now."""
    stored = {inside: each[1] for inside, each in (modules or {}).items()}
    return all(stored.get(inside) == _digest(source) for inside, source in deps.files.items())


def copy_attempt(last: Path, folder: Path) -> None:
    for name in (archive.ARCHIVE, FUNCTION, CONFIG):
        (folder / name).hardlink_to(last / name)
    archive.install_launcher(folder)  # That of an earlier release cannot unpack an environment.


def drop_modules(folder: Path, paths: Sequence[str]) -> None:
    """Take modules out of the archive that an environment brings whole, with all their data."""
    entries = _archived(folder)
    manifest = json.loads(entries.get(_MANIFEST, b"{}"))
    tops = {n.partition("/")[0]: top_level(n, p) for n, p in manifest.get("origins", {}).items()}
    dropped = {name for name, top in tops.items() if os.path.realpath(top) in paths}

    def is_kept(inside: str) -> bool:
        return inside.partition("/")[0] not in dropped

    if dropped:
        manifest = {
            key: {n: v for n, v in of.items() if is_kept(n)} for key, of in manifest.items()
        }
        kept = {name: data for name, data in entries.items() if is_kept(name)}
        kept[_MANIFEST] = json.dumps(manifest).encode()
        write_private(folder / archive.ARCHIVE, archive.bundle({}, kept))


def _archived(folder: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(folder / archive.ARCHIVE) as files:
        return {name: files.read(name) for name in files.namelist()}


def reload_modules(folder: Path, modules: Modules) -> Modules:
    """Put the local modules, as they are on disk now, into an attempt's files. It imports none."""
    importlib.invalidate_caches()
    places = (local_modules.import_folder(at, Path(each[0])) for at, each in modules.items())
    deps = find_dependencies(map(local_modules.module_name, modules), *dict.fromkeys(places))
    entries = _archived(folder)
    write_private(folder / archive.ARCHIVE, archive.bundle({}, {**entries, **_entries(deps)}))
    config = json.loads((folder / CONFIG).read_bytes())
    for inside in deps.files.keys() & modules.keys():  # An edit wins over a value in memory.
        if inside not in entries and _digest(deps.files[inside]) == modules[inside][1]:
            continue
        before, now = (module_globals.literals(e.get(inside, b"")) for e in (entries, deps.files))
        values = config["globals"].get(local_modules.module_name(inside), {})
        for name in [name for name in values if before.get(name) != now.get(name)]:
            del values[name]
    write_private(folder / CONFIG, json.dumps(config | {"expected": {}}))
    return modules | _modules(deps)


def write_inputs(folder: Path, inputs: Sequence[object], chunks: int) -> Packer:
    """Chunk c gets every `chunks`-th input from c, so slow neighbours go to different jobs."""
    packer = Packer(shared := shared_among(inputs))
    try:
        write_private(folder / SHARED, packer.pack(shared, sharing=False))
        packer.generators += packer.generators  # Every job gets the shared generators.
        for chunk in range(chunks):
            write_private(folder / f"{INPUTS}{chunk}", packer.pack(inputs[chunk::chunks]))
    except OSError:
        raise
    except Exception as error:
        raise input_pickling_error(inputs, error) from error
    return packer


def read_inputs(folder: Path, total: int, chunks: int) -> list[Any]:
    inputs, shared = [None] * total, unpack((folder / SHARED).read_bytes())
    for chunk in range(chunks):
        inputs[chunk::chunks] = unpack((folder / f"{INPUTS}{chunk}").read_bytes(), shared)
    return inputs


def inputs_digest(inputs: Sequence[object]) -> str:
    try:
        return fingerprint(inputs)
    except Exception as error:
        raise input_pickling_error(inputs, error) from error


def inputs_are_stored_as(inputs: Sequence[object], digest: str) -> bool:
    return digest == inputs_digest(inputs) or digest == _legacy_digest(inputs)


def _legacy_digest(value: object) -> str | None:
    try:
        return fingerprint(value, legacy=True)
    except Exception:  # Release 0.1.0 could not have stored such a value.
        return None


def input_pickling_error(inputs: Sequence[object], error: Exception) -> InvalidInput:
    at = next((at for at, each in enumerate(inputs) if not can_pickle(each)), None)
    if at is None:
        return pickling_error("The inputs", None, error)
    return pickling_error(f"Input {at} ({short_repr(inputs[at])})", inputs[at], error)
