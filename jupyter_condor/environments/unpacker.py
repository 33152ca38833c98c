"""The program that unpacks layers on a node that has only a shell.

It is the least of our own Python that can run `daemons/environment/unpack.py`, together with this
machine's C library. An environment that needs a newer glibc than the node's uses that one too.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import zstandard

from ..errors import CondorError
from ..paths import shipped, write_private
from . import archive, libraries

_LIST_MODULES = """
import sys
sys.path += sys.argv[1:]
import unpack, runpy, encodings.ascii, importlib.util
specs = {name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items())}
files = {name: spec.origin for name, spec in specs.items() if spec and spec.has_location}
# This one puts a frozen module in its own place.
if unpack.os.path.exists(alias := f"{sys._stdlib_dir}/collections/abc.py"):
    files["collections.abc"] = alias
print(unpack.json.dumps(files))
"""
# The compiled part of a package cannot be loaded from a zip file, so it lies beside that.
ZSTANDARD = "from backend_c import ZstdDecompressor, ZstdError\n"


def stamp() -> str:
    facts = (sys.version, sys.base_prefix, os.confstr("CS_GNU_LIBC_VERSION"), zstandard.__version__)
    sources = (shipped("environment/unpack.py").read_bytes(), Path(__file__).read_bytes())
    return hashlib.sha256(ascii((facts, sources)).encode()).hexdigest()[:32]


def write(folder: Path) -> None:
    program = os.path.realpath(sys.executable)
    if not (needs := libraries.needs_of(program)) or not needs.loader:
        raise _cannot_send("that is not a 64-bit Linux program that uses glibc")
    modules = _modules()
    files = {os.path.basename(path): path for path in modules.values() if path.endswith(".so")}
    files["python"] = program
    for path in list(files.values()):
        files |= libraries.resolved(path)
    parent = os.path.dirname(files["libc.so.6"])
    names = (n for n in os.listdir(parent) if libraries.GLIBC.fullmatch(n) and n.startswith("lib"))
    glibc = {name: os.path.join(parent, name) for name in names} | {"ld.so": needs.loader}
    others = {name: path for name, path in files.items() if not libraries.GLIBC.fullmatch(name)}
    for name, path in (others | glibc).items():
        write_private(folder / name, _as_sent(path, needs), 0o700)
    (folder / "glibc.json").write_text(json.dumps(sorted(glibc)))
    (folder / "python._pth").write_text("modules.zip\n.\n")
    with zipfile.ZipFile(folder / "modules.zip", "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("zstandard.py"), ZSTANDARD)
        for name, path in sorted(modules.items()):
            if path.endswith(".py") and name != "zstandard":
                inside = name.replace(".", "/") + "/__init__" * path.endswith("/__init__.py")
                code = compile(
                    Path(path).read_bytes(), inside, "exec", dont_inherit=True, optimize=2
                )
                zipped.writestr(zipfile.ZipInfo(f"{inside}.pyc"), archive.as_pyc(code))
    _try_out(folder)


def _try_out(folder: Path) -> None:
    """A Python that is laid out in some new way must fail here, and not in every job."""
    command = ["./ld.so", "--library-path", ".", "./python", "-B", "-c", "import runpy, unpack"]
    done = subprocess.run(command, cwd=folder, env={}, capture_output=True, errors="replace")
    if done.returncode:
        last_line = "".join(done.stderr.splitlines()[-1:])
        raise _cannot_send(f"a copy of it does not start ({last_line})")


def _cannot_send(why: str) -> CondorError:
    return CondorError(
        f"An environment cannot be sent from {sys.executable}, because {why}.",
        "Run jupyter-condor in a Python from conda-forge or uv, or give the jobs an image.",
    )


def _as_sent(path: str, program: libraries.Needs) -> bytes:
    """All files lie in one folder, also a library that the program names by its path."""
    data = libraries.without_symbols(path)
    for name in (os.fsencode(each) for each in program.libraries if each.startswith("$ORIGIN")):
        data = data.replace(name, _beside(name))
    return data


def _beside(name: bytes) -> bytes:
    """It has the same length, and the same end, which another name in the file may share."""
    return b"$ORIGIN" + os.path.basename(name).rjust(len(name) - len(b"$ORIGIN"), b"/")


def _modules() -> dict[str, str]:
    """The file of each module that the program imports. Frozen modules have none."""
    folders = (shipped("environment"), Path(zstandard.__file__).parent.parent)
    command = [sys.executable, "-I", "-S", "-B", "-c", _LIST_MODULES, *map(str, folders)]
    found: dict[str, str] = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    return found
