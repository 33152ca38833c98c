"""A program that installs Apptainer from conda-forge. It first prints the number of packages."""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["apptainer"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(len(records), flush=True)
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    except Exception as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
