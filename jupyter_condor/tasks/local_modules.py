"""The user's own modules, which are sent with a job because no slot has them installed."""

from __future__ import annotations

import ast
import contextlib
import importlib.machinery
import importlib.util
import itertools
import os
import re
import struct
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from ..errors import TooLarge
from ..units import format_size
from . import module_globals
from .module_globals import ByModule

MAX_BYTES = 64 << 20
MAX_DATA_BYTES = 16 << 20
_MAX_DATA_FILES = 5000
_NEVER_SENT = {"__main__", "builtins", "cloudpickle", "jupyter_condor", *sys.stdlib_module_names}
_SEEDING = ("seed", "manual_seed", "default_rng", "Random", "RandomState")
_first_seen: dict[str, tuple[object, bytes]] = {}  # By module: its spec, and its source then.


@dataclass
class Dependencies:
    """`files` are local sources, by archive path. `packages` has the others, with versions."""

    files: dict[str, bytes] = field(default_factory=dict)
    packages: dict[str, str | None] = field(default_factory=dict)
    origins: dict[str, Path] = field(default_factory=dict)  # Where each of `files` is from.

    def __or__(self, other: Dependencies) -> Dependencies:
        return Dependencies(
            self.files | other.files, self.packages | other.packages, self.origins | other.origins
        )


def find_dependencies(modules: Iterable[str], *folders: Path) -> Dependencies:
    """Follow the imports. With `folders`, modules are looked for only there."""
    deps, seen, waiting, size = Dependencies(), set(_NEVER_SENT), list(modules), 0
    while waiting:
        if (name := waiting.pop().partition(".")[0]) in seen or not name:
            continue
        seen.add(name)
        if not (sources := _sources(name, folders)):
            # Some packages warn when they are asked for it.
            version = getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
            deps.packages[name] = version if isinstance(version, str) else None
        for inside, path in sources.items():
            deps.files[inside] = source = path.read_bytes()
            deps.origins[inside] = path.absolute()
            if (size := size + len(source)) > MAX_BYTES:
                raise TooLarge(
                    f"The local modules are too large to send. With {path}, they exceed "
                    f"{format_size(MAX_BYTES >> 20)}.",
                    "Install that package in the slots' Python.",
                )
            waiting += imports_in(source)
    return deps


def compiled_among(names: Iterable[str]) -> dict[str, Path]:
    """The local modules that `find_dependencies` leaves out, because they have compiled parts."""
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in names}
    origins = {
        name: Path(spec.origin) for name, spec in specs.items() if spec and spec.has_location
    }
    return {name: path.absolute() for name, path in origins.items() if _is_local(path)}


def imports_in(source: str | bytes) -> list[str]:
    nodes = _nodes(source)
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]


def import_folder(inside: str, origin: Path) -> Path:
    """The entry of `sys.path` in which that file was found."""
    return origin.parents[inside.count("/")]


def module_name(inside: str) -> str:
    return inside.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def data_files(deps: Dependencies) -> tuple[dict[str, Path], dict[str, Path]]:
    """The files beside the code, by archive path: those to send, and those that are too large."""
    found: dict[str, Path] = {}
    for inside, origin in deps.origins.items():
        top = import_folder(inside, origin)
        in_package = f"{inside.partition('/')[0]}/__init__.py" in deps.files
        if in_package:
            places = [origin.parent] * (inside.count("/") == 1 and origin.stem == "__init__")
        else:
            places = _named_beside(origin, deps.files[inside])
        paths = itertools.islice((p for place in places for p in _data(place)), _MAX_DATA_FILES)
        found |= {str(path.relative_to(top)): path for path in paths}
    sizes = {inside: path.stat().st_size for inside, path in found.items()}
    by_size = sorted(found, key=sizes.__getitem__)
    fitting = sum(total <= MAX_DATA_BYTES for total in itertools.accumulate(sorted(sizes.values())))
    return {n: found[n] for n in by_size[:fitting]}, {n: found[n] for n in by_size[fitting:]}


def _named_beside(origin: Path, source: bytes) -> list[Path]:
    """A module outside a package lies among unrelated files, so only those that it names count."""
    nodes = _nodes(source) if b"__file__" in source else []
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    names = (text.lstrip("/") for text in texts if ".." not in text)
    return [origin.parent / name for name in names if name and not name.startswith(".")]


def _data(place: Path) -> Iterator[Path]:
    walk = os.walk(place) if os.path.isdir(place) else [(str(place.parent), [], [place.name])]
    for folder, inner, files in walk:
        inner[:] = sorted(name for name in inner if name[0] != "." and name != "__pycache__")
        for name in sorted(files):
            path, is_data = Path(folder, name), not name.endswith((".py", ".pyc"))
            is_shown = name[0] != "." and str(path).isprintable()
            if is_data and is_shown and os.path.isfile(path) and os.access(path, os.R_OK):
                yield path


def seeded_at_import(deps: Dependencies) -> list[str]:
    """The sources whose top level seeds a random generator, which each job then repeats."""

    def seeds(statement: ast.AST) -> bool:
        match getattr(statement, "value", None):
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), given, named):
                return name in _SEEDING and bool(given or named)
        return False

    likely = {n: code for n, code in deps.files.items() if re.search(rb"seed|_rng|Random", code)}
    trees = {inside: _nodes(code)[:1] for inside, code in likely.items()}
    return [n for n, tree in trees.items() if tree and any(map(seeds, ast.iter_child_nodes(*tree)))]


def globals_to_set(deps: Dependencies) -> ByModule:
    """In a module that was edited since its import, we cannot tell an edit from an assignment."""
    found = {
        module.__name__: module_globals.overrides(module, deps.files[inside])
        for inside, module in _imported(deps)
        if not _edited_since_import(module, deps.origins[inside], deps.files[inside])
    }
    return {name: values for name, values in found.items() if values}


def globals_expected(deps: Dependencies) -> ByModule:
    return {
        module.__name__: module_globals.digests(module, str(import_folder(at, deps.origins[at])))
        for at, module in _imported(deps)
    }


def _imported(deps: Dependencies) -> Iterator[tuple[str, ModuleType]]:
    for inside, origin in deps.origins.items():
        module = sys.modules.get(module_name(inside))
        if module and Path(getattr(module, "__file__", None) or "").absolute() == origin:
            yield inside, module


def _edited_since_import(module: ModuleType, path: Path, source: bytes) -> bool:
    spec, seen = _first_seen.get(module.__name__, (None, source))
    if spec is not module.__spec__:  # A reload makes a new one.
        _first_seen[module.__name__] = (module.__spec__, seen := source)
    with contextlib.suppress(OSError, struct.error):
        with open(importlib.util.cache_from_source(path), "rb") as compiled:
            by_hash, *stamp = struct.unpack("<4x3I", compiled.read(16))
        if not by_hash and stamp != [int(path.stat().st_mtime) & 0xFFFFFFFF, len(source)]:
            return True
    return seen != source


def _nodes(source: str | bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _sources(name: str, folders: Iterable[Path]) -> dict[str, Path]:
    path = [str(folder) for folder in folders] or None
    spec = None if path else getattr(sys.modules.get(name), "__spec__", None)
    spec = spec or importlib.machinery.PathFinder.find_spec(name, path)
    if not spec:
        return {}
    if spec.submodule_search_locations is None:
        origin = Path(spec.origin or "")
        return {f"{name}.py": origin} if origin.suffix == ".py" and _is_local(origin) else {}
    roots = [root for root in map(Path, spec.submodule_search_locations) if _is_local(root)]
    found = {f"{name}/{path.relative_to(root)}": path for root in roots for path in _code(root)}
    # The sources of a compiled package would hide the complete package in the slot.
    return {} if any(inside.endswith(".so") for inside in found) else found


def _code(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if name.isidentifier() and name != "__pycache__")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith((".py", ".so")))


def _is_local(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.exists() and not installed and not path.is_relative_to(sysconfig.get_path("stdlib"))
