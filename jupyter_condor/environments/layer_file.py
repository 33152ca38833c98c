"""Writing a layer: a tar archive in zstd, with the bytecode of its Python files."""

from __future__ import annotations

import contextlib
import io
import os
import re
import struct
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import zstandard

from ..errors import InvalidInput
from ..waiting import attempts
from .installation import Installation
from .members import Member, Members

Report = Callable[[float], None]  # It gets the fraction that is done.
_MODIFIED = 1_600_000_000  # One time for all files, so that equal files give an equal layer.
_LEVEL = 3
_WINDOW_LOG = 25  # Unpacking then takes 32 MB of the slot's memory.
_MAX_PROCESSES = 8  # A login node has many cores, and many users.
_SHARE_OF_COMPILING = 0.3


def write(path: Path, members: Members, report: Report, bytecode_for: Installation | None) -> int:
    """Returns the size that the layer takes when it is unpacked."""
    start = _SHARE_OF_COMPILING if bytecode_for else 0
    if bytecode_for:
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            members = members | _bytecode(members, bytecode_for, work, lambda d: report(d * start))
    total, done = sum(each.size for each in members.values()) or 1, 0
    parameters = zstandard.ZstdCompressionParameters.from_level(
        _LEVEL, window_log=_WINDOW_LOG, enable_ldm=True, write_checksum=True, threads=_processes()
    )
    with (
        zstandard.open(path, "wb", zstandard.ZstdCompressor(compression_params=parameters)) as out,
        tarfile.open(fileobj=out, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as archive,
    ):
        for name in sorted(members):
            _add(archive, name, members[name])
            report(start + (1 - start) * (done := done + members[name].size) / total)
    return total + 4096 * len(members)


def _add(archive: tarfile.TarFile, name: str, member: Member) -> None:
    info = tarfile.TarInfo(name)
    info.mtime, info.size = _MODIFIED, member.size
    info.mode = 0o755 if member.status and member.status.st_mode & 0o100 else 0o644
    if member.link:
        info.type, info.linkname = tarfile.SYMTYPE, member.link
        archive.addfile(info)
    elif member.data is not None:
        archive.addfile(info, io.BytesIO(member.data))
    else:
        with _opened(member.source) as file:
            info.size = os.fstat(file.fileno()).st_size
            archive.addfile(info, file)


def _opened(path: str) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise InvalidInput(
            f"The environment cannot be sent, because {path} cannot be read: {error.strerror}.",
            "Nothing was queued. Install its package again, or leave that package out with the "
            "setting `exclude_packages`.",
        ) from error


def _processes() -> int:
    return min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)


def _bytecode(members: Members, python: Installation, work: str, report: Report) -> Members:
    """Python's own cache is used where it is current. The rest is compiled in the folder `work`."""
    sources = {
        name: member
        for name, member in members.items()
        if name.endswith(".py") and member.data is None and member.status
        if not re.search("/tests?/", name)
    }

    def cached(source: str, root: str = "") -> str:
        parent, _, name = source.removesuffix(".py").rpartition("/")
        return f"{root}{parent}/{'' if root else '__pycache__/'}{name}.{python.cache_tag}.pyc"

    code = {name: _code(cached(m.source), m, python) for name, m in sources.items()}
    missing = [name for name in code if not code[name]]
    _compile([sources[name].source for name in missing], python, work, report)
    code |= {n: _code(cached(sources[n].source, work), sources[n], python) for n in missing}
    return {
        cached(name): Member(data=_header(python, _MODIFIED, sources[name].size) + compiled)
        for name, compiled in code.items()
        if compiled
    }


def _header(python: Installation, modified: float, size: int) -> bytes:
    return bytes.fromhex(python.magic) + struct.pack("<3I", 0, int(modified) & 0xFFFFFFFF, size)


def _code(path: str, source: Member, python: Installation) -> bytes:
    """What follows the header of a .pyc file, if that file is of this source."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if source.status and file.read(16) == _header(python, source.status.st_mtime, source.size):
            return file.read()
    return b""


def _compile(sources: list[str], python: Installation, work: str, report: Report) -> None:
    command = [python.python, "-S", "-X", f"pycache_prefix={work}", "-m", "compileall", "-qq"]
    command += ["--invalidation-mode", "timestamp", "-i"]
    quiet, count = subprocess.DEVNULL, min(_processes(), len(sources))
    with contextlib.ExitStack() as undo:
        running = []
        for n in range(count):
            (listed := Path(work, str(n))).write_bytes(os.fsencode("\n".join(sources[n::count])))
            child = subprocess.Popen([*command, listed], cwd=work, stdout=quiet, stderr=quiet)
            undo.enter_context(child)
            undo.callback(child.kill)
            running.append(child)
        for _ in attempts(shortest=0.1):
            if all(each.poll() is not None for each in running):
                break
            report(min(sum(len(names) for _, _, names in os.walk(work)) / len(sources), 1))
