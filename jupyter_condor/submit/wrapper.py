"""Putting a script of ours in front of a job's program: `daemons/job/run.sh` then starts that."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..paths import shipped, write_private
from ..schedd.rows import COMMAND
from ..submitfile.rewriting import Keys, is_plain_universe, materializes_late

_EXTENDED = r"\b(requirements|(transfer|encrypt)_input_files)\b"


def script() -> str:
    return shipped("job/run.sh").read_text()


def install(keys: Keys, cwd: Path, folder: Path) -> dict[str, Any]:
    """Write the script into `folder`, which lies in the job's own. Gives the job's keys."""
    program, text = keys["executable"], script()
    if is_known := "$" not in program:
        whole = program if _is_contained(keys) and not is_transferred(keys) else str(cwd / program)
        text = text.replace(" # @COMMAND@", shlex.quote(whole))
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
    if not (path := folder / f"jupyter-condor-run-{digest}").exists():
        folder.mkdir(exist_ok=True)
        write_private(path, text, 0o755)
    moved = {"should_transfer_files": "YES"} if _is_contained(keys) and not is_known else {}
    return command_keys(keys, path) | moved


def obstacle(in_force: list[Keys]) -> str | None:
    for keys in in_force:
        if not is_plain_universe(keys):
            return f"its universe is {keys['universe']}"
        if "executable" not in keys:
            return "it names no executable"
        if "$" in keys["executable"] and materializes_late(keys):
            return "its executable is a macro, and it uses late materialization"
        variables = re.split(r"(?i)\b(?:in|from|matching)\b", keys.get("queue", ""))[0]
        if found := re.search(_EXTENDED, variables, re.IGNORECASE):
            return f"its queue statement sets {found[0]} (give that variable another name)"
    return None


def may_run_in_place(keys: Keys, spooled: bool) -> bool:
    """Whether HTCondor would run it in its own folder, on a node that shares that."""
    always_moved = keys.get("should_transfer_files", "").upper() == "YES"
    return not (always_moved or spooled or _is_contained(keys))


def command_keys(keys: Keys, path: Path, inputs: Sequence[str] = ()) -> dict[str, Any]:
    """The wrapper takes the job's Cmd, so that `executable` and `arguments` stay the user's."""
    contained, transferred = _is_contained(keys), is_transferred(keys)
    program = "$Ff(executable)" if transferred or not contained else "$(executable)"
    sent = [*inputs, *([program if "initialdir" in keys else "$(executable)"] * transferred)]
    return {
        "MY.Cmd": path,
        "MY.TransferExecutable": True,
        f"MY.{COMMAND}": f'"{program}"',
        f"MY.{COMMAND}Travels": transferred,
        "transfer_input_files": ", ".join(["$(transfer_input_files)", *sent]) if sent else None,
    }


def is_transferred(keys: Keys) -> bool:
    inside = _is_contained(keys) and keys["executable"].startswith("/")
    return keys.get("transfer_executable", str(not inside)).lower()[0] in "t1y"


def _is_contained(keys: Keys) -> bool:
    return bool({"container_image", "docker_image"} & set(keys))
