"""Mistakes in the files that a description names: its inputs, output folders and executable."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from . import quoting
from .expansion import Group
from .findings import Finding

_MAX_CHECKED_NAMES = 10_000
_INPUT_KEYS = ("input", "transfer_input_files")
Elsewhere = Callable[[Path], bool]  # Whether the access point may have a file that we lack.


def nowhere(path: Path) -> bool:
    return False


def findings(
    group: Group, cwd: Path, inputs_exist: bool, elsewhere: Elsewhere
) -> Iterator[Finding]:
    remote = group.value("remote_initialdir") or group.value("universe").lower() in ("grid", "vm")
    if remote or not group.certain or _is_on(group, "skip_filechecks"):
        return
    # A user who submits on hold, or for later, may mean to create the files in the meantime.
    starts_at_once = not _is_on(group, "hold") and not group.value("deferral_time")
    keys = [key for key in _keys_of_local_files(group) if inputs_exist or key not in _INPUT_KEYS]
    for item in group.samples():
        initialdir = group.expand("initialdir", item) or group.expand("iwd", item) or ""
        if "$" in initialdir or group.expand("initial_dir", item):
            continue
        for key in keys:
            value = group.expand(key, item) or ""
            for name in file_list(value) if key == "transfer_input_files" else [value.strip()]:
                may_be_there = may_be_on_access_point(os.path.join(initialdir, name), cwd)
                if missing := _missing(
                    cwd / initialdir, key, name, elsewhere if may_be_there else nowhere
                ):
                    yield Finding.at(group.statement_of(key), *missing, error=starts_at_once)
        if program := group.expand("executable", item):
            yield from _executable(group, program, cwd)


def may_be_on_access_point(name: str, cwd: Path) -> bool:
    """Over ssh, HTCondor looks for such a file there if this machine lacks it."""
    return os.path.isabs(name) and not Path(name).is_relative_to(cwd)


def file_list(value: str) -> list[str]:
    """The first names of a comma-separated list."""
    names = value.strip('"').split(",")[:_MAX_CHECKED_NAMES]
    return [name.strip() for name in names if name.strip()]


def chmod_hint(path: Path) -> str:
    return f"In a terminal, run: chmod +x {shlex.quote(str(path))}"


def _is_on(group: Group, key: str) -> bool:
    return group.value(key).lower() not in ("", "false")


def _is_transferred(group: Group, key: str) -> bool:
    return group.value(f"transfer_{key}").lower() in ("", "true")


def _keys_of_local_files(group: Group) -> list[str]:
    """The keys whose files HTCondor opens on this machine, and not on the execute node."""
    if group.value("should_transfer_files").lower() == "no":
        return ["log"]
    streams = ["input"] if group.value("output_destination") else ["input", "output", "error"]
    return ["log", *(key for key in streams if _is_transferred(group, key)), "transfer_input_files"]


def _missing(folder: Path, key: str, name: str, elsewhere: Elsewhere) -> tuple[str, str] | None:
    """A message and a hint, if an input, or the folder of an output, does not exist."""
    if not name or "://" in name:
        return None
    if key == "transfer_input_files" and name.endswith(f"/{quoting.NOTHING}"):
        whole = folder / name.removesuffix(quoting.NOTHING)
        message = f"An item is empty, so all of {whole} would be sent to its job."
        return message, "Give that item a value, or remove it."
    needed = name if key in _INPUT_KEYS else os.path.dirname(name)
    if "$" in needed or not _is_absent(path := folder / needed) or elsewhere(path):
        return None
    if key in _INPUT_KEYS:
        return f"The input {path} does not exist.", "Put the file there, or correct its name."
    return f"The folder {path} for `{key}` does not exist.", "Create it first, with mkdir."


def _is_absent(path: Path) -> bool:
    """False for a path that we may not read, because the job may be allowed to."""
    try:
        path.stat()
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _executable(group: Group, program: str, cwd: Path) -> Iterator[Finding]:
    in_image = group.value("container_image") or group.value("docker_image")
    path, statement = cwd / program, group.statement_of("executable")
    if in_image or not _is_transferred(group, "executable") or not os.path.isfile(path):
        return
    # HTCondor sets the execute bit of a program that it transfers, and Java needs none.
    always_transferred = group.value("should_transfer_files").lower() == "yes"
    needs_execute_bit = not always_transferred and group.value("universe").lower() != "java"
    if _has_crlf_shebang(path):
        message = f"{program} has Windows line ends (CRLF), so its #! line cannot work."
        yield Finding.at(statement, message, "Convert the file with dos2unix.", error=True)
    elif needs_execute_bit and not path.stat().st_mode & 0o111:
        message = f"{program} is not executable, so the job will be held on a shared disk."
        yield Finding.at(statement, message, chmod_hint(path))


def _has_crlf_shebang(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        first_line = file.readline(300)
        return first_line.startswith(b"#!") and first_line.endswith(b"\r\n")
    return False
