"""Where a Python on this machine keeps its files."""

from __future__ import annotations

import functools
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidInput
from ..paths import shipped

_PROBE_TIMEOUT = 60


@dataclass(frozen=True)
class Installation:
    """`program` is the interpreter's real file, and `path` has the folders of its `sys.path`."""

    python: str
    program: str
    version: str
    prefix: str
    base_prefix: str
    stdlib: str
    sites: list[str]
    path: list[str]
    cache_tag: str
    magic: str

    @classmethod
    def of(cls, python: str) -> Installation:
        """Ask that Python. Raises InvalidInput if it does not run here."""
        command = [python, "-c", shipped("environment/probe.py").read_text()]
        try:
            done = subprocess.run(
                command,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_TIMEOUT,
                check=True,
            )
            return cls(python, **json.loads(done.stdout.splitlines()[-1]))
        except (OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError) as error:
            raise InvalidInput(
                f"{python} cannot be sent, because it is not a Python that runs on this machine.",
                "Name a Python 3.9 or later, or the folder of a venv or a conda environment.",
            ) from error

    @property
    def is_conda(self) -> bool:
        return os.path.isdir(os.path.join(self.prefix, "conda-meta"))

    @property
    def kind(self) -> str:
        """What a user would call it."""
        if self.is_conda:
            return "conda environment"
        return "venv" if self.prefix != self.base_prefix else "Python installation"

    @functools.cached_property
    def package_folders(self) -> list[Path]:
        """The folders that packages are installed in, in the order in which they are searched."""
        known = {os.path.realpath(each) for each in self.sites}
        return [
            each
            for each in self._beyond_stdlib
            if os.path.realpath(each) in known or each.name in ("site-packages", "dist-packages")
        ]

    @property
    def code_folders(self) -> list[Path]:
        """The other folders on its path, from editable installs and from PYTHONPATH."""
        return [each for each in self._beyond_stdlib if each not in self.package_folders]

    @property
    def extension_folder(self) -> Path | None:
        """That of the standard library's compiled modules."""
        return next((Path(each) for each in self.path if each.endswith("/lib-dynload")), None)

    @functools.cached_property
    def _beyond_stdlib(self) -> list[Path]:
        folders: dict[str, Path] = {}  # A venv's lib64 is a link to its lib.
        for each in self.path:
            if each not in (self.stdlib, "/") and Path(each) != self.extension_folder:
                folders.setdefault(os.path.realpath(each), Path(each))
        return list(folders.values())
