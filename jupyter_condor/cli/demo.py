"""`demo`: a sweep of jobs, a kernel in a slot and a map, on the personal pool."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import textwrap
from pathlib import Path
from typing import Any, cast

import click

from ..errors import CondorError
from ..personal.pool import PersonalPool
from ..pool import Pool
from .common import echo, exit_on_hang_up, progress_bar, wait_with_progress

_TIMEOUT = 300
_CELL = "import os, platform; print(platform.python_version(), os.getcwd(), f'6 * 7 = {6 * 7}')"


@click.command()
def demo() -> None:
    """Run jobs, a kernel, and a map on a node with no Python, in the personal pool."""
    exit_on_hang_up()
    personal = PersonalPool()
    with contextlib.ExitStack() as cleanup:
        _heading("1. The personal pool")
        with progress_bar() as progress:
            if personal.start(progress=progress):
                cleanup.callback(personal.stop)
        pool = cleanup.enter_context(Pool(personal=True))
        echo(f"HTCondor is running, with {sum(slot.cpus for slot in pool.slots())} CPUs for jobs.")
        folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="jupyter-condor-demo-"))
        )
        _sweep(pool, folder)
        status = personal.status()
        _kernel(pool, folder, status.no_containers)
        _map(pool, folder, status.apptainer)
    _heading("Done")
    echo("Nothing that the demo started is still running.")
    echo(
        "Next, open JupyterLab and its HTCondor sidebar. In a git checkout, `make lab` has a tour."
    )


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _sweep(pool: Pool, folder: Path) -> None:
    _heading("2. A sweep of batch jobs")
    shutil.copytree(Path(__file__).with_name("sweep"), folder, dirs_exist_ok=True)
    folder.chmod(0o700)
    echo(textwrap.indent((folder / "sweep.sub").read_text(), "    "))
    jobs = pool.submit("sweep.sub", cwd=folder)
    try:
        echo(f"Submitted {len(jobs)} jobs: {jobs.ids[0]} to {jobs.ids[-1].local}")
        wait_with_progress(jobs, _TIMEOUT)
    except BaseException:
        jobs.remove()
        raise
    for job in jobs:
        if job.exit_code != 0:
            raise CondorError(f"Job {job.id} failed: {job.stderr()}", "The demo needs sh and awk.")
    echo("The furthest throw on each world, from the jobs' result files:")
    for result in sorted(folder.glob("*.result")):
        echo(f"    {result.read_text().strip()}")


def _kernel(pool: Pool, folder: Path, no_containers: str | None) -> None:
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    from ..kernels import kernelspecs, profiles
    from ..kernels.provisioner import CondorProvisioner

    _heading("3. A Jupyter kernel in a slot")
    profile = profiles.make_profile(pool, memory="512MB", image="none" if no_containers else "host")
    specs = KernelSpecManager(
        kernel_dirs=[str(kernelspecs.add("demo", profile, prefix=str(folder)).parent)]
    )
    manager = KernelManager(kernel_name="demo", kernel_spec_manager=specs)
    with contextlib.ExitStack() as cleanup:
        manager.start_kernel(cwd=str(folder))
        cleanup.callback(manager.shutdown_kernel)
        client = manager.client()
        client.start_channels()
        cleanup.callback(client.stop_channels)
        client.wait_for_ready(timeout=_TIMEOUT)
        echo(f"In:  {_CELL}")
        reply = client.execute_interactive(_CELL, timeout=_TIMEOUT, output_hook=_print_output)
        slot = cast(CondorProvisioner, manager.provisioner)
        if reply["content"]["status"] != "ok" or not slot.job or not slot.report:
            raise CondorError(reply["content"].get("evalue", "The cell did not run."))
        echo(f"job: {slot.job.id}\nlimits: {slot.report.limits}")
        echo(
            f"container: {slot.report.container}" + (f" ({no_containers})" if no_containers else "")
        )


def _map(pool: Pool, folder: Path, apptainer: str | None) -> None:
    from . import demo_map

    _heading("4. A map on a node that has no Python")
    if not apptainer:
        echo("This step is left out, because that node would be a container.")
        return
    pool.settings.environment_cache = str(folder / "layers")  # They are deleted with it.
    demo_map.run(pool, folder, Path(apptainer), _TIMEOUT)


def _print_output(message: dict[str, Any]) -> None:
    if message["msg_type"] == "stream":
        echo(f"Out: {message['content']['text'].strip()}")
    elif message["msg_type"] == "display_data":
        echo(message["content"]["data"]["text/plain"])
