"""Installing packages of conda-forge for another platform. The solver gets its own process."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..paths import cache_folder
from . import platforms
from .wheels import NotInstalled

PREFIX = "/opt/jupyter-condor-environment"  # Files that name their environment's folder get this.


def install(
    wanted: Sequence[str], prefix: Path, platform: str, optional: Sequence[str] = ()
) -> list[str]:
    """Returns those of `optional` that the platform lacks. No script of a package is run."""
    command = [sys.executable, "-P", "-m", __name__, str(prefix), platforms.for_conda(platform)]
    asked = json.dumps([wanted, optional])
    done = subprocess.run(command, input=asked, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise NotInstalled(" ".join(done.stderr.split())[:1000])
    return list(json.loads(done.stdout))


async def _install(prefix: str, subdir: str, wanted: list[str], optional: list[str]) -> list[str]:
    import rattler

    downloads, platform = cache_folder() / "conda", rattler.Subdir(subdir)
    gateway, subdirs = (
        rattler.Gateway(cache_dir=downloads / "index"),
        [platform, rattler.Subdir("noarch")],
    )
    offered = await gateway.query(["conda-forge"], subdirs, optional, recursive=False)
    names = {record.name.normalized for records in offered for record in records}
    lacking = [each for each in optional if each.split()[0] not in names]
    system = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
    records = await rattler.solve(
        ["conda-forge"],
        [*wanted, *(each for each in optional if each not in lacking)],
        gateway=gateway,
        platforms=subdirs,
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
        ],
    )
    await rattler.install(
        records,
        prefix,
        downloads,
        platform=platform,
        show_progress=False,
        alternative_target_prefix=PREFIX,
    )
    return lacking


if __name__ == "__main__":
    try:
        print(
            json.dumps(asyncio.run(_install(sys.argv[1], sys.argv[2], *json.load(sys.stdin)))),
            flush=True,
        )
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
