"""Installs as users make them: slow, and in need of the package registries."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import ROOT, missing, need_root, serve

pytestmark = pytest.mark.timeout(1200)
IN_CONTAINER = re.compile(r"^container: apptainer .*host-image", re.MULTILINE)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def checkout(folder):
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def path_without_node(folder):
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith(("node", "npm", "npx", "pip")):
            (folder / program.name).symlink_to(program)
    return str(folder)


def test_a_wheel_runs_the_demo_and_serves_with_no_jupyterlab(tmp_path):
    env = os.environ | {"PATH": path_without_node(tmp_path / "bin")}
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", checkout(tmp_path / "source"), env=env)
    shutil.rmtree(tmp_path / "source")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert all(name.startswith("jupyter_condor") for name in names)
    assert {"jupyter_condor/_daemons/slot/agent.py", "jupyter_condor/static/widget.js"} <= set(
        names
    )
    assert any("labextensions/jupyter-condor/static/remoteEntry" in name for name in names)
    run("sh", ROOT / "scripts/make-venv", sys.executable, "venv")
    run("venv/bin/python", "-m", "pip", "install", f"{wheel}[pool]", env=env)
    assert IN_CONTAINER.search(run("venv/bin/jupyter-condor", "demo", env=env))
    assert not list(tmp_path.glob("venv/lib/*/site-packages/jupyterlab"))
    with serve(tmp_path, python=tmp_path / "venv/bin/python") as server:
        assert server.get("status")["headless"]
        assert server.get("openapi.yaml").startswith("openapi")


def test_make_demo_as_an_ordinary_user_in_a_long_folder_with_no_ensurepip():
    need_root()
    if not Path("/usr/bin/python3").exists():
        missing("a Python that every user can run")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        source = checkout(home / ("a folder " * 11).strip() / ("x" * 100))
        (home / "blocked").mkdir()
        for module in ("ensurepip", "pip"):
            (home / f"blocked/{module}.py").write_text("raise ImportError")
        python = home / "python"
        python.write_text(f'#!/bin/sh\nPYTHONPATH={home}/blocked exec /usr/bin/python3 "$@"\n')
        python.chmod(0o755)
        wanted = re.compile("CERT|_CA_|PROXY|^PIP_INDEX|^NPM_", re.IGNORECASE)
        env = {key: value for key, value in os.environ.items() if wanted.search(key)}
        env |= {"HOME": name, "PATH": path_without_node(home / "bin")}
        run("chown", "-hR", "1:1", home)
        as_user = {"user": 1, "group": 1, "extra_groups": [], "env": env, "cwd": source}
        printed = run("make", "demo", f"PYTHON={python}", **as_user)
    assert "python3-pip-whl" in printed
    assert IN_CONTAINER.search(printed)
