"""`send_environment` for a plain job: a script of ours unpacks it, and then starts the program."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..environments import archive, building, disk
from ..environments.cache import Cache
from ..errors import InvalidSubmit
from ..paths import write_private
from ..schedd.rows import COMMAND
from ..schedd.site import Site
from ..submitfile import quoting, rewriting
from ..submitfile.description import Description
from ..submitfile.rewriting import Keys
from ..submitfile.statements import words
from . import wrapper
from .environment_input import EnvironmentInput, as_input
from .submission import OUTPUT_FOLDER

_LAUNCHER = '#!/bin/sh\nexport PATH="${{PATH:-/usr/local/bin:/usr/bin:/bin}}"\n{}{} "$@"\n'


def apply(description: Description, cwd: Path, defaults: Mapping[str, Any]) -> Description:
    in_force = rewriting.keys_at_queues(description, cwd, defaults)
    if obstacle := wrapper.obstacle(in_force) or next(filter(None, map(_obstacle, in_force)), None):
        raise InvalidSubmit(
            f"The jobs of {description.label} cannot be sent your environment, because {obstacle}.",
            "Nothing was queued. Change that, or submit without `send_environment`.",
        )
    return rewriting.before_queues(description, in_force, lambda keys: _keys(keys, cwd))


def environment(site: Site, cwd: Path, warnings: list[str]) -> EnvironmentInput:
    settings = site.settings
    contents = building.contents_for(site, sys.executable, settings.exclude_packages)
    built = building.build(contents, Cache(settings))
    warnings += building.check(contents)
    digest = hashlib.sha256(" ".join(each.name for each in built.layers).encode()).hexdigest()
    folder = cwd / OUTPUT_FOLDER / f"environment-{digest[:8]}"
    return EnvironmentInput(built, folder, f"jobs in {cwd}", expires=True)


def disk_keys(keys: Keys, cwd: Path, sent: EnvironmentInput) -> dict[str, Any]:
    if {"request_disk", "requestdisk"} & set(keys):
        return {}
    inputs = keys.get("transfer_input_files", "")
    return {"request_disk": disk.request_for(inputs, cwd / keys.get("initialdir", ""), sent.disk)}


def _obstacle(keys: Keys) -> str | None:
    if keys.get("should_transfer_files", "").upper() == "NO":
        return "they have should_transfer_files = NO"
    return "the name of their executable has a macro" if "$" in keys["executable"] else None


def _keys(keys: Keys, cwd: Path) -> dict[str, Any]:
    program, inputs = keys["executable"], []
    name = shlex.quote(f"./{os.path.basename(program)}")
    if re.fullmatch(r"python[\d.]*", os.path.basename(program)):
        command, inputs = "exec python", _script_among_arguments(keys, cwd)
    elif not wrapper.is_transferred(keys):
        command = f"exec {'python ' * program.endswith('.py')}{shlex.quote(program)}"
    else:
        inputs = [as_input(cwd / program, keys, cwd)]
        is_python = _is_python_script(cwd / program)
        command = f"exec python {name}" if is_python else f"chmod +x {name}; exec {name}"
    text = _LAUNCHER.format(archive.activation(), command)
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
    (cwd / OUTPUT_FOLDER).mkdir(exist_ok=True)
    write_private(
        cwd / (launcher := f"{OUTPUT_FOLDER}/jupyter-condor-python-{digest}"), text, 0o755
    )
    listed = filter(None, [keys.get("transfer_input_files"), *inputs])
    return {
        "executable": launcher,
        "transfer_executable": True,
        "should_transfer_files": "YES",
        "transfer_input_files": ", ".join(listed) or None,
        f"MY.{COMMAND}": quoting.classad_string(program, "The executable"),
    }


def _is_python_script(path: Path) -> bool:
    if path.suffix == ".py" or not os.access(path, os.R_OK) or not path.is_file():
        return path.suffix == ".py"
    with path.open("rb") as file:
        return bool(re.match(rb"#!.*\bpython", file.readline(4096)))


def _script_among_arguments(keys: Keys, cwd: Path) -> list[str]:
    """The script in `python fit.py` is sent too, unless the description does that."""
    given = [word.strip("'") for word in words("arguments", keys.get("arguments", ""))]
    script = next((word for word in given if not word.startswith("-")), "")
    is_here = os.path.isfile(cwd / keys.get("initialdir", "") / script)
    is_listed = script in keys.get("transfer_input_files", "")
    return (
        [quoting.literal(script)]
        if is_here and not is_listed and not re.search("[/,]", script)
        else []
    )
