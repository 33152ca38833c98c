"""What the job's scratch folder tells about the slot, and the folder that tasks run in."""

from __future__ import annotations

import json
import os
import re
import sys
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..slot.shared_folder import is_shared
else:  # The archive has it in this package.
    from .shared_folder import is_shared

NO_FOLDER = 75
SCRATCH = Path(os.path.abspath(__file__)).parents[2]
_FILES, _MODULES = SCRATCH / "jupyter-condor-files", SCRATCH / "jupyter-condor-modules.zip"


def numbers_in_ad(kind: str) -> dict[str, int]:
    """`kind` is "job" or "machine"."""
    text = (SCRATCH / f".{kind}.ad").read_text(errors="replace")
    return {name.lower(): int(n) for name, n in re.findall(r"^(\w+) = (\d+)$", text, re.MULTILINE)}


def job_start() -> float:
    """A site counts the time for sending and unpacking too. This is by the node's own clock."""
    return min(os.path.getmtime(SCRATCH / n) for n in (".machine.ad", "jupyter-condor.pyz"))


def enter_work_folder(config: dict[str, Any]) -> bool:
    """Go to the user's folder, or to a stand-in. Returns False if that would lack the files."""
    if config["home"] and is_shared(config["home"]):
        os.environ["HOME"] = config["home"]["path"]
    elif not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = str(SCRATCH)  # A slot's account often has none.
    home = config["folder"]["path"]
    if config["in_scratch"]:
        folder = SCRATCH
    elif is_shared(config["folder"]):
        folder = Path(home)
    elif config["files_withheld"]:
        return False
    else:  # It has the whole path, so that `..` works in it too.
        folder = Path(f"{SCRATCH}/jupyter-condor-folder{home}")
        folder.mkdir(parents=True, exist_ok=True)
    if _FILES.is_dir() and folder != Path(home):
        for name, path in json.loads((_FILES / "manifest.json").read_bytes()).items():
            place = Path(os.path.normpath(folder / os.path.relpath(path, home)))
            if SCRATCH in place.parents:
                place.parent.mkdir(parents=True, exist_ok=True)
                (_FILES / name).replace(place)
    os.chdir(folder)
    sys.path.insert(1, str(folder))
    with zipfile.ZipFile(_MODULES) as modules:
        modules.extractall(_MODULES.with_suffix(""))
    sys.path.append(str(_MODULES.with_suffix("")))  # An installed copy has all its data files.
    return True
