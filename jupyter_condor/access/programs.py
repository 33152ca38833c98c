"""What an access point may lack and we send it: our agent, HTCondor's bindings, and a Python."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import io
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import CondorError
from ..foreign import conda, platforms, wheels
from ..paths import ScratchFolder, shipped

OUR_VERSION = "{}.{}".format(*sys.version_info)
_BINDINGS = "htcondor>=25.0.10"
_PACKAGE = Path(__file__).parent.parent
_SHARED = ["errors", "logs", "threads", "units", "waiting", "bindings/*"]
_SHARED += ["access/channel", "access/copying", "access/multiplexer", "access/tools"]
_NOT_NEEDED = ("include", "share", "man", "conda-meta", "test", "idlelib", "__pycache__")
Files = dict[str, Path | bytes]


class Program(NamedTuple):
    """`name` is that of its folder there. `pack` makes a .tar.gz of that folder."""

    name: str
    label: str
    pack: Callable[[], bytes]


def agent() -> Program:
    sources = {f"access/{each.name}": each for each in shipped("access").glob("*.py")}
    for path in (path for name in _SHARED for path in _PACKAGE.glob(f"{name}.py")):
        sources[str(path.relative_to(_PACKAGE.parent))] = path
    files: Files = {name: path.read_bytes() for name, path in sorted(sources.items())}
    files |= {"jupyter_condor/__init__.py": b"", "jupyter_condor/access/__init__.py": b""}
    files["__main__.py"] = b"import access.__main__\n"
    digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    return Program(f"agent-{digest}", "our agent", functools.partial(_packed, files))


def bindings(platform: str, version: str) -> Program:
    def pack() -> bytes:
        if (platform, version) == (platforms.ours(), OUR_VERSION) and (own := _own_bindings()):
            return _packed(own)
        with _fetching("HTCondor's Python bindings", platform) as folder:
            wheels.install([_BINDINGS], folder, platform, version)
            return _packed(_files_in(folder))

    return Program(f"bindings-{version}-{platform}", "HTCondor's Python bindings", pack)


def python(platform: str) -> Program:
    def pack() -> bytes:
        with _fetching("A Python", platform) as folder:
            conda.install([f"python {OUR_VERSION}.*"], folder, platform)
            return _packed(_files_in(folder))

    return Program(f"python-{OUR_VERSION}-{platform}", "Python", pack)


def _own_bindings() -> Files:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        listed = importlib.metadata.files("htcondor") or ()
        wanted = (each for each in listed if each.parts[0] != ".." and each.suffix != ".pyc")
        files: Files = {str(each): Path(each.locate()) for each in wanted}
        if any(name.startswith("htcondor.libs/") for name in files):  # Only a wheel is whole.
            return files
    return {}


@contextlib.contextmanager
def _fetching(what: str, platform: str) -> Iterator[Path]:
    with ScratchFolder() as folder:
        try:
            yield Path(folder)
        except wheels.NotInstalled as error:
            raise CondorError(
                f"{what} for {platform} could not be fetched for the access point: {error}",
                "This is needed only once. Check this machine's network, and connect again.",
            ) from error


def _files_in(folder: Path) -> Files:
    found = {each.relative_to(folder): each for each in sorted(folder.rglob("*"))}
    return {
        str(name): path
        for name, path in found.items()
        if set(name.parts).isdisjoint(_NOT_NEEDED) and path.is_file() and path.suffix != ".a"
    }


def _packed(files: Files) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for name, source in files.items():
            if isinstance(source, bytes):
                (info := tarfile.TarInfo(name)).size = len(source)
                archive.addfile(info, io.BytesIO(source))
            else:
                archive.add(source, name)
    return packed.getvalue()
