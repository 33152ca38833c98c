"""What goes into an environment's layers, and that it works where it is unpacked."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import zstandard

import jupyter_condor as jc
from jupyter_condor.environments import archive, building
from jupyter_condor.environments import cache as cache_module
from jupyter_condor.environments.cache import Cache, User
from jupyter_condor.environments.contents import Contents
from jupyter_condor.personal.progress import silent
from jupyter_condor.settings import CondorSettings
from python_environments import UV, fill_slot, in_slot, project, run, write
from support import cli, eventually, missing, script

SECRET = "s3cret-of-the-index"
EXTENSION = """
#include <Python.h>
int answer(void);
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "answer", answer());
    return made;
}
"""
SETUP = """
from setuptools import Extension, setup
libraries = dict(libraries=["answer"], library_dirs=["{0}"], runtime_library_dirs=["{0}"])
setup(ext_modules=[Extension("wheeled.fast", ["fast.c"], **libraries)], packages=["wheeled"],
      package_data={{"wheeled": ["*.txt"]}}, data_files=[("share/wheeled", ["shared.txt"])])
"""
USES_ALL = """
import importlib.metadata, importlib.resources, pathlib, sqlite3, ssl, subprocess, sys
import flat, from_git, in_src, wheeled.fast
print(wheeled.fast.answer, importlib.resources.files("wheeled").joinpath("data.txt").read_text())
print(pathlib.Path(sys.prefix, "share/wheeled/shared.txt").read_text())
print(flat.NAME, from_git.NAME, in_src.NAME, importlib.metadata.version("in-src"))
print(importlib.resources.files("in_src").joinpath("large.bin").stat().st_size)
print(subprocess.check_output([sys.executable, "-c", "import wheeled.fast; print('child')"]))
print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 0)
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """A venv with packages of every origin. One needs a library that lies outside it."""
    root = tmp_path_factory.mktemp("user")
    shutil.which("gcc") or missing("gcc")
    shutil.which("git") or missing("git")
    write(root, {"libs/answer.c": "int answer(void) { return 42; }"})
    run("gcc", "-shared", "-fPIC", "-o", "libanswer.so", "answer.c", cwd=root / "libs")
    files = {"fast.c": EXTENSION, "setup.py": SETUP.format(root / "libs"), "shared.txt": "shared"}
    files |= {"wheeled/__init__.py": "def main(): print('script')", "wheeled/data.txt": "data"}
    wheeled = project(root, "wheeled", files, '[project.scripts]\nwheeled = "wheeled:main"')
    run(UV, "build", "--wheel", "--python", sys.executable, "-o", root, wheeled)
    repository = project(root, "from-git", {"from_git.py": "NAME = 'git'"})
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm one"
    run("sh", "-c", commit, cwd=repository)
    flat = project(root, "flat", {"flat/__init__.py": "NAME = 'flat'", "flat/.token": SECRET})
    files = {"src/in_src/__init__.py": "NAME = 'src'", ".env": SECRET}
    files |= {f"src/in_src/{name}": SECRET for name in ("x509up_u1000", "bt_u1000", "krb5cc_1000")}
    in_src = project(root, "in-src", files, backend="hatchling")
    (in_src / "src/in_src/large.bin").write_bytes(os.urandom(2 << 20))
    run(UV, "venv", "--python", sys.executable, venv := root / "my venv")
    wanted = [*root.glob("*.whl"), f"git+file://{repository}", "-e", flat, "-e", in_src, "six"]
    run(UV, "pip", "install", "--python", python := venv / "bin/python", *wanted)
    write(venv, {"pip.conf": f"[global]\nindex-url = https://ada:{SECRET}@mirror.test/simple"})
    (record,) = venv.glob("lib/*/site-packages/from_git-*/direct_url.json")
    url = f"https://ada:{SECRET}@git.test/from-git?token={SECRET}"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"url": url}))
    cache = Cache(CondorSettings(environment_cache=str(tmp_path_factory.mktemp("cache"))))

    def build(*exclude, progress=silent):
        return building.build(Contents(str(python), exclude), cache, progress)

    hidden = [root, *{Path(sys.base_prefix)} - {Path("/usr")}]
    return SimpleNamespace(**locals(), first=build())


def contents_of(cache, layer):
    (path,) = cache.files_of(layer.name)
    with zstandard.open(path) as file, tarfile.open(fileobj=file, mode="r|") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def layer(environment, kind):
    return next(each for each in environment.layers if each.kind == kind)


def test_every_kind_of_package_works_with_only_a_shell(user, tmp_path):
    slot = fill_slot(tmp_path / "a slot", user.first, user.cache)
    (slot / "uses.py").write_text(USES_ALL)
    lines = in_slot(slot, "python uses.py && wheeled", user.hidden).splitlines()
    assert lines == [
        *("42 data", "shared", "flat git src 1.0"),
        *(str(2 << 20), r"b'child\n'", "True", "script"),
    ]


def test_the_bytecode_that_is_sent_is_used(user, tmp_path):
    slot = fill_slot(tmp_path, user.first, user.cache)
    said = in_slot(slot, "python -v -c 'import six, json' 2>&1", user.hidden)
    for module in ("six", "decoder"):
        assert f"/__pycache__/{module}.{sys.implementation.cache_tag}.pyc matches" in said
    assert not list(user.venv.glob("lib/*/site-packages/__pycache__/six.*"))


def test_no_credential_travels(user):
    for each in user.first.layers[1:]:
        files = contents_of(user.cache, each)
        assert files
        assert not [name for name, data in files.items() if SECRET.encode() in data]


def test_nothing_is_built_twice_and_an_edit_changes_little(user):
    steps = []
    again = user.build(progress=lambda step, done: steps.append(step))
    assert ([e.name for e in again.layers], steps) == ([e.name for e in user.first.layers], [])
    source = user.in_src / "src/in_src/__init__.py"
    source.write_text(source.read_text() + "\n")
    new = {(e.name, e.size) for e in user.build().layers} - {(e.name, e.size) for e in again.layers}
    ((name, size),) = new
    assert (name.partition("-")[0], size < 100_000) == ("code", True)


def test_an_edit_of_an_installed_file_is_noticed(user):
    (six,) = user.venv.glob("lib/*/site-packages/six.py")
    text = six.read_text()
    six.unlink()  # It is a hard link into uv's cache.
    six.write_text(text + "EDITED = True\n")
    files = contents_of(user.cache, layer(user.build(), "packages"))
    assert any(data.endswith(b"EDITED = True\n") for data in files.values())


def test_packages_can_be_left_out(user):
    built = user.build("Whee*", "in_src")
    names = [n for each in built.layers[2:] for n in contents_of(user.cache, each)]
    assert not [name for name in names if "wheeled" in name or "in_src" in name]
    assert "code/flat/__init__.py" in names


def test_a_package_that_cannot_travel_is_named(user):
    moved = user.flat.rename(user.root / "moved")
    try:
        contents = Contents(str(user.python))
    finally:
        moved.rename(user.flat)
    (warning,) = building.check(contents, ["six"])
    assert (
        f"flat cannot be sent to the nodes, because it is an editable install of {user.flat}"
        in warning
    )
    with pytest.raises(jc.InvalidSubmit, match="flat cannot be sent"):
        building.check(contents, ["flat"])


def test_two_builders_build_once(user):
    steps = [set(), set()]
    with ThreadPoolExecutor() as threads:
        one, other = threads.map(lambda s: user.build("six", progress=lambda t, _: s.add(t)), steps)
    assert layer(one, "packages").name == layer(other, "packages").name
    assert sum("Packing your packages for the nodes" in each for each in steps) == 1


def test_a_killed_build_and_a_damaged_layer_are_built_again(user):
    program = f"""
import time
from jupyter_condor.environments import building, cache, contents
from jupyter_condor.settings import CondorSettings
stored = cache.Cache(CondorSettings(environment_cache={str(user.cache.folder)!r}))
wanted = contents.Contents({str(user.python)!r}, ["from-git"])
building.build(wanted, stored, lambda step, done: done > 0.5 and time.sleep(100))
"""
    user.build()
    before = {each.name for each in user.cache.layers()}
    with subprocess.Popen([sys.executable, "-c", program]) as builder:
        eventually(lambda: list(user.cache.folder.glob(".draft-*/layer/*.zst")))
        compilers = psutil.Process(builder.pid).children()
        builder.kill()
    eventually(
        lambda: all(not each.is_running() or each.status() == "zombie" for each in compilers)
    )
    assert {each.name for each in user.cache.layers()} == before
    user.build()  # It finds all its layers.
    assert not list(user.cache.folder.glob(".draft-*"))
    packages = layer(user.build("from-git"), "packages")
    os.truncate(user.cache.files_of(packages.name)[0], 10)
    assert "bin/wheeled" in contents_of(user.cache, layer(user.build("from-git"), "packages"))


def test_a_layer_that_was_damaged_on_its_way_is_reported(user, tmp_path):
    slot = fill_slot(tmp_path, user.first, user.cache)
    with next(slot.glob("*/*packages*")).open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"damage")
    with pytest.raises(AssertionError, match="cannot unpack the Python environment"):
        in_slot(slot, "python -V")


def test_the_cap_spares_what_is_needed(tmp_path, monkeypatch):
    cache = Cache(settings := CondorSettings(environment_cache_size=2))

    def add(stamp):
        write_one = lambda folder: (folder / "a.tar.zst").write_bytes(os.urandom(900_000))  # noqa: E731
        return cache.add(stamp, "packages", "python", write_one).name

    needed, old, _, newest = map(add, "abcd")
    (tmp_path / "run").mkdir()
    cache.keep_for(User("run scan", str(tmp_path / "run"), [needed]))
    cache.trim()
    assert len(cache.layers()) == 4  # A submit may be about to use them.
    monkeypatch.setattr(cache_module, "_JUST_USED", -1)
    cache.trim()
    assert [(e.name, e.used_by) for e in jc.list_layers(settings)] == [
        (newest, []),
        (needed, ["run scan"]),
    ]
    assert "needed by run scan" in cli("env", "delete", newest, needed, code=1).stderr
    assert "no layer" in cli("env", "delete", old, code=1).stderr
    assert "run scan" in cli("env", "list").stdout
    assert "Deleted 1 layer" in cli("env", "delete", "--unused").stdout
    (tmp_path / "run").rmdir()
    assert [each.name for each in jc.delete_layers(needed)] == [needed]


def test_env_show_and_build(user, personal, configure):
    configure(environment_cache=str(user.cache.folder))
    words = ("--python", user.venv, "--exclude", "from-*", "--exclude", "six")
    report = json.loads(cli("env", "show", *words, "--json").stdout)
    assert {(p["name"], p["origin"], p["state"]) for p in report["packages"]} == {
        *(
            ("wheeled", "file", "sent"),
            ("from-git", "git", "left out"),
            ("six", "index", "left out"),
        ),
        *(("flat", "editable", "sent"), ("in-src", "editable", "sent")),
    }
    assert (report["is_sent"], report["layers"][1]["size"]) == (False, None)
    built = cli("env", "build", *words)
    assert "Packing your packages" in built.stderr
    assert "personal pool" in built.stdout
    assert "not built" not in built.stdout
    assert "not a Python" in cli("env", "show", "--python", "/bin/true", code=1).stderr


def test_a_python_that_is_there_but_cannot_start_counts_as_missing():
    archive.install_launcher(Path.cwd())
    python = script("python", "echo 'GLIBC_2.38 not found' >&2; exit 1")
    command = [f"./{archive.LAUNCHER}", os.path.abspath(python)]
    assert subprocess.run(command, env={"JC_TRY_PYTHON": "1"}).returncode == archive.NO_PYTHON
