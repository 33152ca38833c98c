"""Apptainer for the personal pool: the machine's own, or else the one from conda-forge."""

from __future__ import annotations

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..errors import CondorError
from ..logs import timed
from ..paths import cache_folder, locked
from ..waiting import attempts
from .progress import Progress

_INSTALL_HINT = "Put apptainer on PATH, or repeat the download with: jupyter-condor pool install"
_INSTALL_TIMEOUT = 1800


def _prefix() -> Path:
    return cache_folder() / f"apptainer-{platform.machine()}"


def find() -> Path | None:
    if own := shutil.which("apptainer") or shutil.which("singularity"):
        return Path(own).absolute()
    # Conda writes the folder's path into programs, so we cannot rename it when it is complete.
    return _prefix() / "bin/apptainer" if (_prefix() / ".complete").exists() else None


def install(progress: Progress) -> Path:
    """Return Apptainer's program, fetching it if need be."""
    if found := find():
        return found
    prefix = _prefix()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.with_suffix(".lock")):
            if not find():
                shutil.rmtree(prefix, ignore_errors=True)
                _fetch(prefix, progress)
                (prefix / ".complete").touch()
    except OSError as error:
        raise CondorError(f"Cannot store Apptainer in {prefix}: {error}.", _INSTALL_HINT) from error
    return prefix / "bin/apptainer"


def _fetch(prefix: Path, progress: Progress) -> None:
    """Run the installer in its own process, because its threads cannot be interrupted."""
    downloads = prefix.with_suffix(".downloads")  # It stays after a failure, for the next attempt.
    command = [sys.executable, "-P", "-m", f"{__package__}.conda", str(prefix), str(downloads)]
    with (
        timed("install Apptainer from conda-forge"),
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            progress("Looking up Apptainer", None)
            total = int((process.stdout and process.stdout.readline()) or 1)
            for _ in attempts(_INSTALL_TIMEOUT, shortest=0.2):
                if process.poll() is not None:
                    break
                arrived = len(list(downloads.glob("*/info/index.json")))
                progress("Downloading Apptainer", min(arrived / total, 1))
        finally:
            process.kill()
        if process.wait():
            errors.seek(0)
            cause = errors.read().strip().rpartition("\n")[2] or "the download took too long."
            raise CondorError(f"Cannot fetch Apptainer from conda-forge: {cause}", _INSTALL_HINT)
    shutil.rmtree(downloads, ignore_errors=True)
