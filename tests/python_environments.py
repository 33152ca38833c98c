"""Small environments to send, and a slot that is only a folder and a shell."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

from jupyter_condor.environments import archive
from jupyter_condor.environments.packages import normalized

UV = Path(sys.executable).with_name("uv")
_FETCH = """
import asyncio, os, sys, rattler
async def install():
    packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=packages)
    await rattler.install(records, sys.argv[1], show_progress=False)
asyncio.run(install())
os._exit(0)
"""
_OPTIONAL = {"debugpy", "jedi", "parso"}


@functools.cache
def all_but_a_kernel():
    """A value for `exclude_packages` that leaves what a kernel and a notebook's job need."""
    return all_but("ipykernel", "nbclient")


def all_but(*packages):
    needed, waiting = set(), list(packages)
    while waiting:
        if (name := normalized(waiting.pop())) not in needed | _OPTIONAL:
            needed.add(name)
            wanted = map(Requirement, importlib.metadata.requires(name) or ())
            waiting += [r.name for r in wanted if not r.marker or r.marker.evaluate({"extra": ""})]
    return sorted({normalized(each.name) for each in importlib.metadata.distributions()} - needed)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def write(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Path(folder)


def project(folder, name, files, more="", backend="setuptools"):
    module = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}[backend]
    settings = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{module}"\n'
    settings += f'[project]\nname = "{name}"\nversion = "1.0"\n{more}'
    return write(Path(folder, name), {"pyproject.toml": settings} | files)


def fill_slot(folder, environment, cache):
    (sent := folder / "jupyter-condor-environment").mkdir(parents=True)
    for layer in environment.layers:
        for file in cache.files_of(layer.name):
            shutil.copy(file, sent)
    return folder


def in_slot(folder, line, hidden=(), wrapper=()):
    """Run a line of shell as a job would. No program is on its PATH, and `hidden` are empty."""
    hide = "".join(f'mount -t tmpfs none "{each}" && ' for each in hidden)
    command = ["unshare", "-rm", "sh", "-c", f'{hide}PATH=/none exec "$@"', "sh", *wrapper]
    env = {"PATH": os.environ["PATH"]}
    return run(*command, "/bin/sh", "-c", archive.activation() + line, cwd=folder, env=env)


def from_conda_forge(prefix, *packages):
    run(sys.executable, "-c", _FETCH, prefix, *packages)
