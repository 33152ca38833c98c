"""The unpacker for another platform, from a Python that was fetched for it and cannot run here.

Unlike `unpacker`, it uses the node's glibc.
"""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path

from ..foreign import wheels
from ..paths import ScratchFolder, shipped, write_private
from . import libraries, unpacker
from .installation import Installation

_PACKAGES = ("collections", "encodings", "importlib", "json", "re")
_EXTENSIONS = ("_json", "_queue", "_heapq", "_struct", "_opcode", "_typing", "math")
# The job's launcher starts the unpacker as it would with a loader: ld.so --library-path FOLDER …
_LOADER = '#!/bin/sh\nexport LD_LIBRARY_PATH="$2"\nshift 2\nexec "$@"\n'


def stamp() -> object:
    return shipped("environment/unpack.py").read_bytes(), Path(__file__).read_bytes()


def write(folder: Path, python: Installation, platform: str) -> None:
    stdlib = Path(python.stdlib)
    files = {
        p.name: str(p) for name in _EXTENSIONS for p in stdlib.glob(f"lib-dynload/{name}.*.so")
    }
    with ScratchFolder() as work:
        wheels.install(["zstandard"], Path(work), platform, python.version.rpartition(".")[0])
        files |= {each.name: str(each) for each in Path(work).glob("zstandard/backend_c.*.so")}
        for name, path in (files | {"python": python.program} | _libraries(python)).items():
            write_private(folder / name, libraries.without_symbols(path), 0o700)
    write_private(folder / "ld.so", _LOADER, 0o700)
    (folder / "glibc.json").write_text(json.dumps([]))
    (folder / "python._pth").write_text("modules.zip\n.\n")
    sources = [
        *stdlib.glob("*.py"),
        *(p for name in _PACKAGES for p in stdlib.glob(f"{name}/*.py")),
    ]
    texts = {str(path.relative_to(stdlib)): path.read_bytes() for path in sorted(sources)}
    texts["unpack.py"] = shipped("environment/unpack.py").read_bytes()
    texts["zstandard.py"] = unpacker.ZSTANDARD.encode()
    with zipfile.ZipFile(folder / "modules.zip", "w") as zipped:
        for name, text in texts.items():
            zipped.writestr(zipfile.ZipInfo(name), text)


def _libraries(python: Installation) -> dict[str, str]:
    needs = libraries.needs_of(python.program)
    paths = {name: f"{python.prefix}/lib/{name}" for name in (needs.libraries if needs else ())}
    return {name: path for name, path in paths.items() if os.path.exists(path)}
