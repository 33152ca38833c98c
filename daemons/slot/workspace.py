"""The working folder and environment of the agent's children, and the files that are returned."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from .scratch import Scratch
from .shared_folder import is_shared

TYPE_CHECKING = False  # See startup.py.
if TYPE_CHECKING:
    from typing import Any

    from .folder_copy import FolderCopy

RESULTS = "jupyter-condor-results"
MIRROR = "submit-host"  # In scratch, it stands for the root folder of the machine with Jupyter.
_MAX_SOCKET_FOLDER = 90
_INSTALL = r"(?m)^ *([%!].*)?\b(pip3?|conda|mamba|uv) +(install|add) "


class Workspace:
    """The notebook's folder if this node shares it, or else a copy of it, or else scratch."""

    def __init__(self, secret: dict[str, Any]) -> None:
        self.shared = is_shared(secret["folder"])
        is_copied = not self.shared and secret["not_returned"] is not None
        here = f"{os.getcwd()}/{MIRROR}{secret['folder']['path']}" if is_copied else os.getcwd()
        self.folder: str = secret["folder"]["path"] if self.shared else here.rstrip("/")
        self._results: list[str] = secret["bring_back"]
        self._defaults: dict[str, str] = secret["env"]
        self._python: str = secret["python"]
        kept = [self.folder] if is_copied else [] if self.shared else self._results
        self._scratch = Scratch(Path.cwd(), kept)
        self._changes = _folder_variables(secret) | self._scratch.hide_temporary_files()
        self.copy: FolderCopy | None = None
        if is_copied:
            from .folder_copy import FolderCopy  # Maps use this module too, and lack that one.

            self.copy = FolderCopy(Path(self.folder), secret["not_returned"], self._scratch.accept)

    def program(self, path: str) -> str:
        """A program of the user's environment is in the copy of that, if one was sent."""
        sent = os.environ.get("JUPYTER_CONDOR_ENVIRONMENT")
        is_beside = os.path.dirname(path) == os.path.dirname(self._python)
        moved = f"{sent}/bin/{os.path.basename(path)}"
        return moved if sent and is_beside and os.path.exists(moved) else path

    def note_on_installs(self, code: str) -> str:
        """For a cell that installs a package, if that goes into the job's scratch folder."""
        sent, own = (
            os.environ.get("JUPYTER_CONDOR_ENVIRONMENT"),
            self._changes.get("PYTHONUSERBASE"),
        )
        if not (sent or (own and self.copy)) or not re.search(_INSTALL, code):
            return ""
        if not sent:
            return f"This cell installs into {own} or this node's Python, so only this job has it."
        return (
            f"This cell installs into the slot's copy of your environment, {sent}, which is "
            "deleted with the job. To keep a package, or if the node has no network, install it "
            "from a terminal on Jupyter's machine. Then shut this kernel down and start it again."
        )

    def env(self, more: dict[str, str]) -> dict[str, str]:
        return {**self._defaults, **os.environ, **self._changes, **more}

    @property
    def greeting(self) -> str:
        """The first line of a new terminal."""
        text = "This is the job's scratch folder, which is deleted when the job ends."
        if self.copy:
            text = (
                "This is a copy of the notebook's folder. New files are returned after each cell."
            )
        return "" if self.shared else text

    def files_at_risk(self) -> str:
        """Names the files written to scratch since the last call, and says how to keep them."""
        if not (warning := self._scratch.warning()):
            return ""
        if self.shared or self.copy:
            return f"{warning} To keep a file, write it in the notebook's folder, {self.folder}."
        return (
            f"{warning} This node does not share the notebook's folder. To keep a file, copy it to "
            "shared storage, or list it in the profile's transfer_output_files."
        )

    def files_only_here(self) -> list[str]:
        """The user's files that no other slot would have."""
        listed = [] if self.shared else filter(os.path.exists, self._results)
        return [*listed, *sorted(map(str, self._scratch.at_risk()))]

    def gather_results(self) -> None:
        """HTCondor would hold the job for a missing file, so it is given one folder."""
        os.makedirs(RESULTS, exist_ok=True)
        # In a shared folder the real files are already in place, and these are old copies.
        for name in [] if self.shared else self._results:
            with contextlib.suppress(OSError):
                target = Path(RESULTS, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                os.rename(name, target)


def _folder_variables(secret: dict[str, Any]) -> dict[str, str]:
    scratch, home = os.getcwd(), secret["home"]
    env = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    if home and is_shared(home) and os.access(home["path"], os.W_OK):
        env["HOME"] = home["path"]
    elif not os.access(os.environ.get("HOME", ""), os.W_OK):
        env["HOME"] = scratch  # A slot's account often has none.
    # IPython's history is an SQLite file, which kernels on several nodes cannot share.
    env["IPYTHONDIR"] = os.environ.get("IPYTHONDIR") or f"{scratch}/.ipython"
    if secret["own_packages"]:  # Those in the home were built for another Python.
        env["PYTHONUSERBASE"] = os.environ.get("PYTHONUSERBASE") or f"{scratch}/.local"
    return env


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """A 0700 folder in the job's scratch space."""
    folder = Path(f".jupyter-{os.urandom(4).hex()}").absolute()
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


def short_path(folder: Path) -> Path:
    """A path to the folder that leaves room for a socket's name."""
    if len(os.fsencode(folder)) <= _MAX_SOCKET_FOLDER:
        return folder
    return Path(f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}")
