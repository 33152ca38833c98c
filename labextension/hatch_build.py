"""Builds the front end during an install, with the node that the build's requirements bring."""

import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FrontEndBuild(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists() and (root / "labextension/dist").is_dir():
            return  # An sdist holds the built files.
        for arguments in (["ci", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"]):
            subprocess.run(["npm", *arguments], cwd=root / "labextension", check=True)
