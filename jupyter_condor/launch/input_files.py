"""The `transfer_input_files` of a job that carries both the user's files and ours."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InvalidSubmit
from ..queue import expansion, macros, quoting
from ..queue.description import assignments
from ..queue.statements import Statement

_KEY = "transfer_input_files"
_MACRO = re.compile(r"(?<!\$)\$(\w*)\(([\w.]+)(:[^)]+)?")
_NEVER_EMPTY = {"cluster", "clusterid", "process", "procid", "step", "row", "itemindex"}
_NEVER_EMPTY |= {"dollar", "arch", "opsys", "opsysandver", "year", "month", "day", "submit_time"}


def listed(
    keys: Mapping[str, str], folder: Path, ours: Sequence[str], iwd: Path | None
) -> list[str]:
    """The entries, in submit language. The user's start from `folder`, and `ours` from `iwd`."""
    theirs, start = _entries(keys, folder, ours), quoting.literal(str(folder))
    preserving = keys.get("preserve_relative_paths", "").lower() in ("true", "t", "yes", "1")
    if not preserving or not iwd:
        return [*ours, *(n if "://" in n else os.path.join(start, n) for n in theirs)]
    # Only a relative path is preserved. So ours become absolute, and theirs stay relative to iwd.
    home = quoting.literal(quoting.file_name(str(iwd), "The job's folder"))
    entries = [os.path.normpath(os.path.join(home, name)) for name in ours]
    for name in theirs:
        is_relative = "://" not in name and not os.path.isabs(name)
        if is_relative and ".." in Path(name).parts:  # That would lead out of the job's folder.
            name = os.path.join(start, name)
        elif is_relative and iwd != folder:
            _link(folder, name, iwd)
        entries.append(name)
    return entries


def _entries(keys: Mapping[str, str], folder: Path, ours: Sequence[str]) -> list[str]:
    """An empty macro is refused, since the rest of its path would name a whole folder."""
    statements = [*assignments(keys), Statement("queue", "queue")]
    macros.check_growth(statements)
    (group,) = expansion.groups(statements, folder)
    known = _NEVER_EMPTY | {found[2] for found in _MACRO.finditer(" ".join(ours))}
    text = group.expand(_KEY, {}) or ""
    for function, name, default in _MACRO.findall(f"{keys.get(_KEY, '')} {text}"):
        if function.upper() == "ENV":
            is_empty = not os.environ.get(name)
        else:
            is_empty = name.lower() not in known and not group.expand(name.lower(), {})
        is_ours = f"$({name})" == quoting.NOTHING
        if is_empty and not (default or is_ours or function.upper().startswith("RANDOM")):
            raise InvalidSubmit(
                f"${function}({name}) in `{_KEY}` is empty here, so the jobs would be sent the "
                "wrong file, or a whole folder.",
                f"Nothing was queued. Every job gets the same files, so list them: {_KEY}=[…]",
            )
    return [name.strip() for name in text.split(",") if name.strip().strip('"')]


def _link(folder: Path, name: str, iwd: Path) -> None:
    """Make `name` lead from `iwd` to the user's files. HTCondor follows no link to a folder."""
    if "$" in name or not (folder / name).exists():
        raise InvalidSubmit(
            f"The input {folder / name} does not exist.",
            "Nothing was queued. With preserve_relative_paths, list files by their plain names.",
        )
    is_folder = (folder / name).is_dir()
    for inside, _, files in os.walk(folder / name) if is_folder else ():
        (iwd / Path(inside).relative_to(folder)).mkdir(parents=True, exist_ok=True)
        for file in files:
            _link_file(folder, Path(inside, file).relative_to(folder), iwd)
    if not is_folder:
        _link_file(folder, Path(name), iwd)


def _link_file(folder: Path, name: Path, iwd: Path) -> None:
    (iwd / name).parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(iwd / name):
        (iwd / name).symlink_to(folder / name)
