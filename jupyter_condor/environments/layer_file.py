"""Writing a layer: a tar archive in zstd, with the bytecode of its Python files."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

import zstandard

from ..errors import InvalidInput
from ..foreign.platforms import usable_cpus
from .bytecode import MODIFIED, Bytecode
from .installation import Installation
from .members import Member, Members

Report = Callable[[float], None]  # It gets the fraction that is done.
_LEVEL = 4
_WINDOW_LOG = 25  # Unpacking then takes 32 MB of the slot's memory.
_MAX_PROCESSES = 8  # A login node has many cores, and many users.
_SHARE_OF_BYTECODE = 0.3


def write(path: Path, members: Members, report: Report, python: Installation) -> int:
    """Returns the size that the layer takes when it is unpacked."""
    total, done = sum(each.size for each in members.values()) or 1, 0
    parameters = zstandard.ZstdCompressionParameters.from_level(
        _LEVEL, window_log=_WINDOW_LOG, enable_ldm=True, write_checksum=True, threads=_processes()
    )
    with (
        Bytecode(members, python, path.parent, _processes()) as bytecode,
        zstandard.open(path, "wb", zstandard.ZstdCompressor(compression_params=parameters)) as out,
        tarfile.TarFile(
            fileobj=out, mode="w", format=tarfile.GNU_FORMAT, copybufsize=1 << 20
        ) as archive,
    ):
        for name in sorted(members):
            _add(archive, name, members[name])
            done += members[name].size
            report((1 - _SHARE_OF_BYTECODE) * done / total)
        compiled = bytecode.members(lambda part: report(1 - _SHARE_OF_BYTECODE * (1 - part)))
        for name in sorted(compiled):
            _add(archive, name, compiled[name])
    return sum(each.size + 4096 for each in (members | compiled).values())


def _add(archive: tarfile.TarFile, name: str, member: Member) -> None:
    info = tarfile.TarInfo(name)
    info.mtime, info.size = MODIFIED, member.size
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
    return min(usable_cpus(), _MAX_PROCESSES)
