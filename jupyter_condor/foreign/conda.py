"""Installing packages of conda-forge for another platform. The solver gets its own process."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..paths import cache_folder
from . import platforms
from .wheels import NotInstalled


def install(
    wanted: Sequence[str], prefix: Path, platform: str, constraints: Sequence[str] = ()
) -> None:
    """No script of a package is run."""
    command = [sys.executable, "-P", "-m", __name__, str(prefix), platforms.for_conda(platform)]
    command += ["\n".join(wanted), "\n".join(constraints)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise NotInstalled(" ".join(os.fsdecode(done.stderr).split())[-1000:])


async def _install(prefix: str, subdir: str, wanted: str, constraints: str) -> None:
    import rattler

    downloads, platform = cache_folder() / "conda", rattler.Platform(subdir)
    system = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
    records = await rattler.solve(
        ["conda-forge"],
        wanted.splitlines(),
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        platforms=[platform, "noarch"],
        constraints=constraints.splitlines(),
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
        ],
    )
    await rattler.install(
        records, prefix, cache_dir=downloads, platform=platform, show_progress=False
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
