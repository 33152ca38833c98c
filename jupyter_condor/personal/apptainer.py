"""Apptainer for the personal pool: the machine's own, else conda-forge's."""

from __future__ import annotations

import importlib.util
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..errors import CondorError
from ..paths import cache_folder, locked
from .progress import Progress

_INSTALL_IT = "Put apptainer on PATH, or try again with: jupyter-condor pool install"
_PATIENCE = 1800


def _prefix() -> Path:
    return cache_folder() / f"apptainer-{platform.machine()}"


def find() -> Path | None:
    if own := shutil.which("apptainer") or shutil.which("singularity"):
        return Path(own).absolute()
    # Conda writes the prefix into programs, so a marker stands in for a rename.
    return _prefix() / "bin/apptainer" if (_prefix() / ".complete").exists() else None


def install(progress: Progress) -> Path:
    """Return Apptainer's program, fetching it if need be."""
    if found := find():
        return found
    if not importlib.util.find_spec("rattler"):
        raise CondorError(
            "Apptainer is not on PATH, and fetching it needs the package py-rattler.",
            "Install jupyter-condor's `pool` extra, then run: jupyter-condor pool install",
        )
    prefix = _prefix()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.with_suffix(".lock")):
            if not find():
                shutil.rmtree(prefix, ignore_errors=True)
                _fetch(prefix, progress)
                (prefix / ".complete").touch()
    except OSError as error:
        raise CondorError(f"Cannot store Apptainer in {prefix}: {error}.", _INSTALL_IT) from None
    return prefix / "bin/apptainer"


def _fetch(prefix: Path, progress: Progress) -> None:
    """Run the installer apart, as its threads cannot be interrupted, and count what it has got."""
    downloads = prefix.with_suffix(".downloads")  # Kept after a failure, for the next try.
    command = [sys.executable, "-P", "-m", f"{__package__}.conda", str(prefix), str(downloads)]
    deadline = time.monotonic() + _PATIENCE
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            progress("Looking up Apptainer", None)
            total = int((process.stdout and process.stdout.readline()) or 1)
            while process.poll() is None and time.monotonic() < deadline:
                arrived = len(list(downloads.glob("*/info/index.json")))
                progress("Downloading Apptainer", min(arrived / total, 1))
                time.sleep(0.2)
        finally:
            process.kill()
        if process.wait():
            errors.seek(0)
            said = errors.read().strip().rpartition("\n")[2] or "it took too long"
            raise CondorError(f"Cannot fetch Apptainer from conda-forge: {said}", _INSTALL_IT)
    shutil.rmtree(downloads, ignore_errors=True)
