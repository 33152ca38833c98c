"""The shared libraries that compiled files need, and that a node may lack."""

from __future__ import annotations

import contextlib
import mmap
import os
import re
import struct
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .members import Member, Members, member_at

FOLDER = "lib/system"
# The parts of glibc only work with each other, so they are used as a set or not at all.
GLIBC = re.compile(
    r"ld-linux.*|ld64\.so.*|lib(c|m|mvec|dl|pthread|rt|util|resolv|anl|nss_files|nss_dns)\.so\.\d"
)
_DRIVERS = re.compile(r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+)\.so")  # They must match the node.
_ELF_64_BIT = b"\x7fELF\x02\x01"
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_NEEDED, _STRINGS, _STRINGS_SIZE, _RPATH, _RUNPATH = 1, 5, 10, 15, 29


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


@dataclass(frozen=True)
class Needs:
    """What the loader reads in a compiled file. `glibc` is the N of the glibc 2.N that it needs."""

    libraries: list[str]
    search_path: list[str]
    glibc: int
    loader: str


def _segments(data: bytes | mmap.mmap) -> list[_Segment]:
    start, step, count = struct.unpack_from("<Q14xHH", data, 32)
    return [
        _Segment(*struct.unpack_from("<I4xQQ8xQ", data, start + n * step)) for n in range(count)
    ]


def needs_of(path: str) -> Needs | None:
    """None unless it is a 64-bit program or library that is linked dynamically."""
    with (
        contextlib.suppress(OSError, ValueError, LookupError, struct.error),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if data[:6] != _ELF_64_BIT:
            return None
        segments = _segments(data)
        wanted = (s for s in segments if s.kind in (_DYNAMIC, _INTERPRETER))
        parts = {s.kind: data[s.offset : s.offset + s.size] for s in wanted}
        entries = list(struct.iter_unpack("<qQ", parts[_DYNAMIC]))
        address, size = (dict(entries)[tag] for tag in (_STRINGS, _STRINGS_SIZE))
        holder = [s for s in segments if s.kind == _LOAD and s.address <= address][-1]
        strings = data[(start := address - holder.address + holder.offset) : start + size]

        def texts(*tags: int) -> list[str]:
            return [os.fsdecode(strings[n : strings.index(0, n)]) for t, n in entries if t in tags]

        return Needs(
            texts(_NEEDED),
            [folder for text in texts(_RPATH, _RUNPATH) for folder in text.split(":")],
            max(map(int, re.findall(rb"GLIBC_2\.(\d+)", strings)), default=0),
            os.fsdecode(parts.get(_INTERPRETER, b"").rstrip(b"\0")),
        )
    return None


def without_symbols(path: str) -> bytes:
    """Debugging data is most of an interpreter, and the loader reads none of it."""
    if not (data := Path(path).read_bytes()).startswith(_ELF_64_BIT):
        return data
    end = max(each.offset + each.size for each in _segments(data))
    no_sections = data[:40] + bytes(8) + data[48:60] + bytes(4)
    return no_sections + data[64:end]


def stripped(member: Member) -> Member:
    return member._replace(data=without_symbols(member.source))


def resolved(path: str) -> dict[str, str]:
    """The file of each library that the loader would load for it here, by the library's name."""
    listed = subprocess.run(["ldd", path], capture_output=True, stdin=subprocess.DEVNULL).stdout
    found = re.findall(r"\t(?:(\S+) => )?(/.*) \(0x", os.fsdecode(listed))
    return {os.path.basename(name or file): file for name, file in found}


def from_system(members: Members, sent: Mapping[str, Member]) -> tuple[Members, int]:
    """The libraries that `members` load from outside all that is `sent`, and the glibc of both."""
    places = {member.inode: name for name, member in sent.items()}
    found: Members = {}
    asked: set[str] = set()
    glibc = 0
    for name, member in members.items():
        is_loaded = re.search(r"\.so(\.|$)|^bin/python\.real$", name) and member.status
        if not is_loaded or not (needs := needs_of(member.source)):
            continue
        glibc = max(glibc, needs.glibc)
        found |= {k: v for k, v in _by_relative_path(name, member, needs).items() if k not in sent}
        wanted = {each for each in needs.libraries if _may_be_sent(each)} - asked
        if not (wanted := {each for each in wanted if not _is_beside(name, each, needs, sent)}):
            continue
        asked |= wanted
        for library, path in resolved(member.source).items():
            if not _may_be_sent(library) or not (file := member_at(path)):
                continue
            if not (place := places.get(file.inode)):
                found[f"{FOLDER}/{library}"] = stripped(file) if "python" in library else file
            elif library in wanted and os.path.dirname(place) != "lib":
                found[f"{FOLDER}/{library}"] = Member(link=f"../../{place}")
    more = (needs_of(each.source) for each in found.values() if each.source)
    return found, max([glibc, *(each.glibc for each in more if each)])


def _may_be_sent(library: str) -> bool:
    return not ("/" in library or GLIBC.fullmatch(library) or _DRIVERS.match(library))


def _from_origin(path: str, origin: str) -> str:
    return os.path.normpath(re.sub(r"^\$\{?ORIGIN\}?", lambda _: os.path.dirname(origin), path))


def _is_beside(name: str, library: str, needs: Needs, sent: Mapping[str, Member]) -> bool:
    """Whether the file's own search path finds the library in the slot too."""
    return any(f"{_from_origin(folder, name)}/{library}" in sent for folder in needs.search_path)


def _by_relative_path(name: str, member: Member, needs: Needs) -> Members:
    """Some of uv's interpreters name their libpython by its path from the program."""
    paths = [each for each in needs.libraries if each.startswith("$ORIGIN")]
    files = {_from_origin(p, name): member_at(_from_origin(p, member.source)) for p in paths}
    return {place: file for place, file in files.items() if file}
