"""AccessPoint: the few calls by which we use the machine that has HTCondor's tools.

This class is for the case that it is this machine. `OverSsh` is the other one.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..bindings.client import Bindings
from ..errors import Disconnected
from . import tools
from .uploads import Upload


class NotStarted(Disconnected):
    """The connection was gone before a command could start."""


class AccessPoint:
    """A path in a job's ad is one on the access point. `path_here` gives that of our copy."""

    def __init__(self) -> None:
        self.declined: dict[str, str] = {}  # By path, why a job's file has not come down.

    def bindings(self, env: Mapping[str, str]) -> Bindings:
        return Bindings(env)

    @property
    def search_path(self) -> str:
        return os.environ.get("PATH", os.defpath)

    @property
    def utc_offset(self) -> int | None:
        """That of the times in its event logs, in seconds. None means our own."""
        return None

    def which(self, name: str, folders: Sequence[str]) -> str | None:
        return shutil.which(name, path=os.pathsep.join(filter(None, folders)))

    def run(
        self,
        command: list[str],
        env: Mapping[str, str],
        timeout: float,
        cwd: Path | None = None,
        text: str = "",
        on_output: Callable[[str], None] | None = None,
        upload: Upload | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Like `tools.run`. Over ssh, the files of `upload` are put there first."""
        return tools.run(command, env, timeout, cwd, text, on_output)

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> tools.Piece:
        """Raises OSError."""
        return tools.read_file(path, offset, limit)

    def append(self, path: Path, text: str) -> None:
        """Add to a file of ours that HTCondor writes too. A failure is ignored."""
        with contextlib.suppress(OSError), path.open("a") as file:
            file.write(text)

    def send(self, *paths: Path) -> None:
        """Make files or folders readable for jobs whose description does not name them."""

    def path_there(self, path: Path) -> str:
        return str(path)

    def path_here(self, path: str | Path) -> Path | None:
        """None for a file that is only on the access point."""
        return Path(path)

    def as_here(self, text: str) -> str:
        """A message in which our files have the paths that they have here."""
        return text

    def copy_of(self, path: Path, beside: Sequence[str] = ()) -> Path:
        """A path at which we can read that file, and those that match the patterns `beside` it."""
        return path

    def finder(self) -> Callable[[Path], bool]:
        """For one check of a submit: whether it may have a file that this machine lacks."""
        return lambda path: False

    def catch_up(self) -> None:
        """Return when all that jobs have written so far can be read here."""

    def require_arrived(self, folder: Path) -> None:
        """Raise an error if the last `catch_up` could not bring a file of that folder."""

    def discard(self, *paths: Path) -> None:
        """Delete the access point's copies of what we have deleted."""

    def wait_for_connection(self) -> bool:
        """Wait while a lost connection is being made again. Returns whether there is one."""
        return True
