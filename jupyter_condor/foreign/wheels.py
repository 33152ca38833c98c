"""Installing wheels for another platform, with uv. It reads the user's own index settings."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import uv

from ..paths import ScratchFolder
from . import platforms


class NotInstalled(Exception):
    """Its text is that of uv or of conda's solver."""

    @property
    def has_no_solution(self) -> bool:
        """Otherwise it may be the network's fault."""
        return "No solution found" in str(self)


def install(
    wanted: Sequence[str],
    folder: Path,
    platform: str,
    version: str,
    constraints: Sequence[str] = (),
    with_dependencies: bool = False,
) -> None:
    """`version` is Python's, such as 3.12. Nothing is compiled, and no package's code is run."""
    with ScratchFolder() as work:
        Path(work, "constraints.txt").write_text("\n".join(constraints))
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--color", "never"]
        command += ["--target", str(folder), "--python", sys.executable, "--link-mode", "copy"]
        command += ["--python-platform", platforms.for_uv(platform), "--python-version", version]
        command += ["--only-binary", ":all:", "--constraint", f"{work}/constraints.txt"]
        command += [*([] if with_dependencies else ["--no-deps"]), "--", *wanted]
        done = subprocess.run(
            command, env=_pips_index() | os.environ, stdin=subprocess.DEVNULL, capture_output=True
        )
    if done.returncode:
        raise NotInstalled(" ".join(os.fsdecode(done.stderr).split())[:1000])


def _pips_index() -> dict[str, str]:
    names = {"PIP_INDEX_URL": "UV_INDEX_URL", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}
    return {ours: os.environ[pips] for pips, ours in names.items() if pips in os.environ}
