"""Environments that are built here for ARM nodes, and then run in an emulator."""

import shutil
import sys
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.environments import building
from jupyter_condor.environments.cache import Cache
from jupyter_condor.environments.other_platform import ContentsForPlatform
from jupyter_condor.personal.progress import silent
from jupyter_condor.settings import CondorSettings
from python_environments import UV, fill_slot, from_conda_forge, project, run, write
from support import ROOT, missing

pytestmark = pytest.mark.slow
ARM = Path("/usr/aarch64-linux-gnu")


def on_arm(slot, python, code):
    qemu = (ARM.is_dir() and shutil.which("qemu-aarch64")) or missing("qemu-user with ARM's glibc")
    contents, cache = (
        ContentsForPlatform("linux-aarch64", str(python), [], None),
        Cache(CondorSettings()),
    )
    fill_slot(slot, building.build(contents, cache, silent), cache)
    run(
        qemu, "-L", ARM, "jupyter-condor-environment/python", "-X", "utf8", "-m", "unpack", cwd=slot
    )
    return run(
        qemu, "-L", ARM, ".jupyter-condor-env/bin/python", "-c", code, cwd=slot, env={}
    ).split()


def test_a_venv_has_its_versions_and_what_has_no_wheel_is_named(tmp_path):
    run(UV, "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    python, site = tmp_path / "venv/bin/python", next(tmp_path.glob("venv/lib/*/site-packages"))
    needs = """dependencies = ['idna; platform_machine == "aarch64"']\n"""
    private = project(tmp_path, "private", {"private.py": "x = 'installed'"}, needs)
    edited = project(tmp_path, "edited", {"edited.py": "x = 'edited'"})
    run(UV, "pip", "install", "-q", "--python", python, "msgspec==0.19.0", private, "-e", edited)
    wheel = "Tag: cp311-cp311-macosx_11_0_arm64\n"
    info = {"WHEEL": wheel, "METADATA": "Name: pyobjc-core\n", "RECORD": "objc.py,,\n"}
    write(
        site,
        {f"pyobjc_core-10.3.dist-info/{name}": text for name, text in info.items()}
        | {"objc.py": ""},
    )

    code = "import edited, idna, importlib.util, msgspec, platform, private, sqlite3, ssl; "
    code += "print(platform.machine(), msgspec.__version__, msgspec.json.encode(1), private.x, "
    code += "edited.x, importlib.util.find_spec('objc'))"
    assert on_arm(tmp_path / "slot", python, code) == [
        "aarch64",
        "0.19.0",
        "b'1'",
        "installed",
        "edited",
        "None",
    ]

    again = ContentsForPlatform("linux-aarch64", str(python), [], None)
    assert building.is_built(again, Cache(CondorSettings()))
    (warning,) = building.check(again)
    assert "pyobjc-core cannot be sent" in warning
    assert "10.3 has no wheel for linux-aarch64" in warning
    with pytest.raises(jc.InvalidSubmit):
        building.check(again, ["pyobjc-core"])


def test_a_conda_environment_has_its_versions(tmp_path):
    from_conda_forge(tmp_path / "env", "python=3.12", "pyyaml=6.0.2", "six")
    python = tmp_path / "env/bin/python"
    run(UV, "pip", "install", "-q", "--python", python, "markupsafe==3.0.2")
    code = "import markupsafe._speedups, six, sys, yaml; print(sys.version_info.minor, "
    code += "yaml.__version__, yaml.safe_load('a: 1')['a'])"
    assert on_arm(tmp_path / "slot", python, code) == ["12", "6.0.2", "1"]


def test_a_mac_finds_a_wheel_for_every_dependency_and_needs_no_htcondor():
    flags = [
        "--python-platform",
        "aarch64-apple-darwin",
        "--only-binary",
        ":all:",
        "--extra",
        "lab",
    ]
    pins = run(UV, "pip", "compile", "-q", "--no-annotate", *flags, ROOT / "pyproject.toml")
    assert ("\njupyterlab==" in pins, "\nhtcondor==" in pins) == (True, False)
