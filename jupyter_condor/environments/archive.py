"""The files that start our code in a slot that has nothing of ours."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import io
import marshal
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import CodeType

from ..paths import shipped, write_private

ARCHIVE = "jupyter-condor.pyz"
LAUNCHER = "jupyter-condor-launch"
LAYERS = "jupyter-condor-environment"  # The launcher unpacks this folder, if it was sent.
RESULTS = "jupyter-condor-results"  # The launcher makes this folder.
# The exit codes of a job that did no work. Its stderr says more.
NO_FOLDER = 75  # The slot does not see the working folder, and that folder's files were not sent.
NOT_UNPACKED = 76  # The environment that was sent cannot be unpacked.
NO_PYTHON = 77  # The slot does not have the job's Python.
UNFIT_SLOT = 78  # It lacks something else, such as a package.
NOT_LOADED = 79  # The work's own code failed as it was loaded.
# The exit codes of a map's job that asks to be queued again.
QUEUE_AGAIN = 85  # Its time in the slot is over.
BAD_NODE = 86  # Its first inputs have all failed at once.
_NOT_CHECKED = (1).to_bytes(4, "little") + bytes(8)


def bundle(sources: Mapping[str, Path], data: Mapping[str, bytes]) -> bytes:
    """An archive that Python can run. One of another version passes over the compiled files."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, content in data.items():
            files.writestr(name, content)
        for name, path in sources.items():
            files.writestr(name, path.read_bytes())
            code = importlib.machinery.SourceFileLoader(name, str(path)).get_code(name)
            files.writestr(f"{name}c", as_pyc(code))
    return archive.getvalue()


def as_pyc(code: CodeType | None) -> bytes:
    return importlib.util.MAGIC_NUMBER + _NOT_CHECKED + marshal.dumps(code)


def install(folder: Path, archive: bytes) -> None:
    write_private(folder / ARCHIVE, archive)
    install_launcher(folder)


def install_launcher(folder: Path) -> None:
    text = shipped("slot/launch.sh").read_text().replace("# @ACTIVATE@", activation())
    write_private(folder / LAUNCHER, text, 0o700)


def activation() -> str:
    """The lines of a shell script that unpack and activate an environment that was sent."""
    return shipped("environment/activate.sh").read_text()
