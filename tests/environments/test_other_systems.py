"""Environments of other tools, and a container with nothing but a shell and glibc 2.28."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_condor.environments import building
from jupyter_condor.environments.cache import Cache
from jupyter_condor.environments.contents import Contents
from jupyter_condor.personal import apptainer
from jupyter_condor.personal.progress import silent
from jupyter_condor.settings import CondorSettings
from python_environments import (
    UV,
    all_but_a_kernel,
    fill_slot,
    from_conda_forge,
    in_slot,
    project,
    run,
    write,
)
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """pixi, and the C library of Enterprise Linux 8 with a shell that runs on it."""
    folder = tmp_path_factory.mktemp("tools")
    from_conda_forge(folder, "pixi", "sysroot_linux-64=2.28", "bash")
    return folder


@pytest.fixture(scope="module")
def old_system(tools, containers, tmp_path_factory):
    root, image = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("image") / "el8"
    for name in ("bin", "lib", "lib64", "etc", "tmp", "var/tmp", "proc", "sys", "dev", "srv"):
        (root / name).mkdir(parents=True)
    write(root, {"etc/passwd": "", "etc/group": ""})
    for library in tools.glob("x86_64-conda-linux-gnu/sysroot/lib64/*.so.*"):
        if library.exists():
            shutil.copy(library, root / "lib64")
    for library in (*tools.glob("lib/libtinfo*.so.?"), *tools.glob("lib/lib[rh]*[ey].so.?")):
        shutil.copy(library, root / "lib")
    shutil.copy(tools / "bin/bash", root / "bin/sh")
    run(apptainer.find(), "build", "--sandbox", image, root)
    image.chmod(0o755)
    return image


def sent_to(slot, python):
    cache = Cache(CondorSettings())
    return fill_slot(slot, building.build(Contents(str(python)), cache, silent), cache)


def test_a_map_and_a_kernel_in_an_old_system_with_only_a_shell(
    old_system, pool, start_kernel, configure
):
    def look(name):
        import sqlite3  # noqa: F401
        import ssl  # noqa: F401

        import zmq  # noqa: F401

        Path("out.txt").write_text(Path(name).read_text())
        child = subprocess.check_output([sys.executable, "-c", "import zmq; print(6 * 7)"])
        # The node's own programs must not be given our C library.
        shell = subprocess.check_output(["/bin/sh", "-c", "echo $(</proc/$$/maps)"])
        glibc = subprocess.check_output(["/lib64/libc.so.6"]).split(b"\n")[0]
        return os.listdir("/bin"), b"version 2.28" in glibc, child, b"condor-env" in shell

    pool.settings.exclude_packages = all_but_a_kernel()
    configure(exclude_packages=all_but_a_kernel())
    Path("in.txt").write_text("far")
    options = {"image": str(old_system), "send_environment": True}
    assert pool.map(look, ["in.txt"], **options).results(timeout=120) == [
        (["sh"], True, b"42\n", False)
    ]
    assert Path("out.txt").read_text() == "far"
    assert start_kernel(**options).run("import os; print(os.listdir('/bin'))") == "['sh']"


def test_a_pixi_project(tools, old_system, tmp_path, monkeypatch):
    """It is a conda environment. OpenSSL has the path of that compiled into it."""
    (work := tmp_path / "project").mkdir()
    run(tools / "bin/pixi", "init", cwd=work)
    run(tools / "bin/pixi", "add", "python=3.12", "pygments", "xorg-libx11", cwd=work)
    prefix = work / ".pixi/envs/default"
    write(prefix, {".condarc": "channels: [https://ada:s3cret@mirror.test]"})
    monkeypatch.setenv("SOME_DATA", f"{prefix}/share")
    slot = sent_to(tmp_path / "slot", prefix / "bin/python")
    line = "pygmentize -V; openssl version -d; echo $SOME_DATA; python -c 'import ssl, sqlite3'"
    container = [apptainer.find(), "exec", "--contain", "--bind", f"{slot}:/srv", "--pwd", "/srv"]
    said = in_slot(slot, line, [work], [*container, old_system]).splitlines()
    assert said[0].startswith("Pygments version")
    assert said[1:] == [
        'OPENSSLDIR: "/srv/.jupyter-condor-env/ssl"',
        "/srv/.jupyter-condor-env/share",
    ]
    assert not list(slot.rglob(".condarc"))
    assert (slot / ".jupyter-condor-env/bin/python").is_symlink()  # It needs no other library.


@pytest.mark.parametrize("base", ["system", "conda"])
def test_a_uv_project(base, tmp_path):
    python = Path("/usr/bin/python3")
    if base == "conda":
        from_conda_forge(tmp_path / "user/conda", "python=3.13")
        python = tmp_path / "user/conda/bin/python"
    files = {"src/study/__init__.py": "import six\ndef main(): print(six.PY3)"}
    more = 'dependencies = ["six"]\n[project.scripts]\nstudy = "study:main"'
    work = project(tmp_path / "user", "study", files, more, "hatchling")
    run(UV, "sync", "--python", python, cwd=work)
    slot = sent_to(tmp_path / "slot", work / ".venv/bin/python")
    hidden = [tmp_path / "user", *Path("/usr/lib").glob("python3*")]
    assert in_slot(slot, "study && python -c 'import ssl, sqlite3, lzma'", hidden) == "True\n"
    # Each Python must also be able to make the unpacker out of itself.
    run(UV, "add", "zstandard", "platformdirs", "psutil", cwd=work)
    make = "from jupyter_condor.environments.unpacker import Path, write; write(Path.cwd())"
    (empty := tmp_path / "unpacker").mkdir()
    run(
        work / ".venv/bin/python", "-c", make, cwd=empty, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
