"""The user's own code that is on a Python's path: editable installs and folders of PYTHONPATH."""

from __future__ import annotations

import ast
import contextlib
import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import packages
from .members import Member, Members, is_installation, member_at, walk
from .packages import Distribution

_MAX_SCANNED = 2000  # A folder of data can hold millions of files.
_MAX_NAMESPACE_DEPTH = 2
_SETUPTOOLS_MAPPING = re.compile(r"^MAPPING\b[^=]*= (\{.*\})$", re.MULTILINE)
_REDIRECT = re.compile(r"""\.map_module\((['"].*['"])\)""")  # That of the `editables` package.


@dataclass
class Checkouts:
    """`members` have the paths under which they are imported.

    `hooks` are the files by which the installers point to the checkouts. They must stay behind.
    `problems` says, by package, why it cannot be sent.
    """

    members: Members = field(default_factory=dict)
    hooks: set[str] = field(default_factory=set)
    problems: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # By package or folder.

    def add(self, owner: str, found: Iterator[tuple[str, Member]]) -> None:
        for name, member in found:
            if self.members.setdefault(name, member) is member:
                self.sizes[owner] = self.sizes.get(owner, 0) + member.size


def find(
    folders: Sequence[Path],
    installed: Sequence[Distribution],
    exclude: Sequence[str],
    modules: Mapping[str, Path],
) -> Checkouts:
    """`folders` are on the Python's path. `modules` are more that this process has imported."""
    found = Checkouts()
    owners: dict[str, str] = {}  # By folder.
    for each in installed:
        if not (checkout := each.checkout):
            continue
        hooks = {each.info.parent / name for name in each.files if _is_hook(name)}
        found.hooks |= set(map(str, hooks))
        texts = {hook: _text(hook) for hook in hooks}
        lines = [line for h in hooks if h.suffix == ".pth" for line in texts[h].splitlines()]
        owners |= {os.path.realpath(line): each.name for line in lines if line.startswith("/")}
        if packages.matches(each.name, exclude):
            continue
        mapped = {n: path for text in texts.values() for n, path in _mapped_modules(text).items()}
        if not os.path.isdir(checkout):
            found.problems[each.name] = f"it is an editable install of {checkout}, which is gone."
        elif not mapped and any(line.startswith("import ") for line in lines):
            found.problems[each.name] = (
                "its editable install works through an import hook of its build tool. To send it, "
                "install it without -e."
            )
        for name, path in mapped.items():
            found.add(each.name, _module(name.replace(".", "/"), path))
    for folder in folders:
        owner = owners.get(os.path.realpath(folder), str(folder))
        if not packages.matches(owner, exclude) and owner not in found.problems:
            found.add(owner, _importable(folder))
    for name, path in modules.items():
        if not packages.matches(name, exclude):
            found.add(str(path), _module(name, path))
    return found


def _is_hook(name: str) -> bool:
    is_finder = re.fullmatch(r"_\w*editable\w*\.py", name)
    return "/" not in name and bool(name.endswith(".pth") or is_finder)


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _mapped_modules(hook: str) -> dict[str, Path]:
    with contextlib.suppress(ValueError, SyntaxError):
        mapping = dict(map(ast.literal_eval, _REDIRECT.findall(hook)))
        for text in _SETUPTOOLS_MAPPING.findall(hook):
            mapping |= ast.literal_eval(text)
        return {name: Path(path) for name, path in mapping.items()}
    return {}


def _module(name: str, path: Path) -> Iterator[tuple[str, Member]]:
    """`path` is a package's folder or __init__.py, or a module's file, perhaps with no suffix."""
    path = path.parent if path.name == "__init__.py" else path
    if os.path.isdir(path):
        files = walk(path, lambda inside: inside.rpartition("/")[2].startswith("."))
        yield from ((f"{name}/{inside}", member) for inside, member in files)
        return
    stem = path.name.partition(".")[0]
    for file in path.parent.glob(f"{glob.escape(stem)}.*"):
        if file.suffix in (".py", ".so") and (member := member_at(file)):
            yield name + file.name.removeprefix(stem), member


def _importable(folder: Path, inside: str = "") -> Iterator[tuple[str, Member]]:
    """A project's folder also holds data, notebooks and environments, and those are left out."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in itertools.islice(entries, _MAX_SCANNED if inside else None):
            name = inside + entry.name
            if entry.name.endswith((".py", ".so")) and (member := member_at(entry.path)):
                yield name, member
            elif entry.name.endswith((".egg-info", ".dist-info")) and not inside:
                yield from _module(name, Path(entry.path))
            elif not entry.name.isidentifier() or not os.path.isdir(entry):
                continue
            elif os.path.exists((path := Path(entry.path)) / "__init__.py"):
                yield from _module(name, path)
            elif inside.count("/") < _MAX_NAMESPACE_DEPTH and not is_installation(path):
                yield from _importable(path, f"{name}/")
