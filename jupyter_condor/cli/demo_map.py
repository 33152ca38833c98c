"""The demo's map, on a node that has no Python: a container with a shell and nothing else."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

from ..environments import libraries
from ..errors import CondorError
from ..personal import image
from ..pool import Pool
from ..units import format_size
from .common import echo, progress_bar

_PACKAGE = "psutil"  # It has compiled code. The other packages stay behind, to save time.


def run(pool: Pool, folder: Path, apptainer: Path, timeout: float) -> None:
    ours = sorted({sys.executable, os.path.realpath(sys.executable)})

    def look_around(n: int) -> tuple[int, list[str], list[str], str, str]:
        import psutil

        folders = filter(os.path.isdir, ("/bin", "/usr/bin", "/usr/local/bin"))
        programs = [name for each in folders for name in os.listdir(each)]
        seen = list(filter(os.path.lexists, ours))
        return n * n, programs, seen, sys.executable, psutil.__version__

    left_out = sorted({each.name for each in importlib.metadata.distributions()} - {_PACKAGE})
    with progress_bar() as progress:
        sent = pool.build_environment(exclude_packages=left_out, progress=progress)
    size = format_size(sum(each.size or 0 for each in sent.layers) / 2**20)
    echo(f"This Python and its {_PACKAGE} are sent with the job, as layers of {size} in all.")
    (work := folder / "map").mkdir()
    squares = pool.map(
        look_around,
        range(8),
        chunksize=8,
        cwd=work,
        image=str(_shell_image(folder, apptainer)),
        send_environment=True,
        exclude_packages=left_out,
        # The personal pool would also bind the home folder, and this Python may be in there.
        environment={image.BIND_VARIABLE: image.binds([work], system=False)},
        request_memory="256MB",
    )
    try:
        results = squares.results(timeout=timeout)
    finally:
        squares.delete()
    _, programs, seen, python, version = results[0]
    if seen:
        raise CondorError(f"The container can see {seen[0]}.", "Check Apptainer's bind paths.")
    echo(f"The node has no {sys.executable}. Its programs are: {', '.join(programs)}")
    echo(f"The map ran there in {python}, with {_PACKAGE} {version}")
    echo(f"Squares: {[each[0] for each in results]}")


def _shell_image(folder: Path, apptainer: Path) -> Path:
    source, built = folder / "shell", folder / "shell-image"
    for path in ("/bin/sh", *libraries.resolved("/bin/sh").values()):
        (copy := source / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    image.run([str(apptainer), "build", "--sandbox", str(built), str(source)])
    return built
