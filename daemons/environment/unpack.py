"""Unpacks an environment's layers in a slot, and fits them to their new place.

It runs in the unpacker, a small Python that brings its own C library. So it needs nothing of the
node's. docs/formats.md describes the layers.
"""

from __future__ import annotations

import contextlib
import glob
import io
import json
import os
import queue
import re
import shlex
import sys
import threading
from typing import Any, BinaryIO

import zstandard

_SENT = "jupyter-condor-environment"
_ROOT = os.path.abspath(".jupyter-condor-env")
_MAX_CONDA_PREFIX = 255  # Conda's binary files have room for a prefix of this length.
_NODE_CERTIFICATES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
_BLOCK_SIZE = 1 << 18
_BLOCKS_AHEAD = 8


def main() -> None:
    for layer in glob.glob(f"{_SENT}/*.tar.zst") + glob.glob("jupyter-condor-*.tar.zst"):
        with open(layer, "rb") as file:
            _extract(file)
        os.unlink(layer)
    interpreter, packages, code = map(_facts, ("interpreter", "packages", "code"))
    for name in packages["with_prefix"] + interpreter["with_prefix"]:
        _replace_prefix(f"{_ROOT}/{name}", os.fsencode(code["prefix"]))
    _make_python(interpreter["loader"], max(interpreter["glibc"], packages["glibc"]))
    if not code["is_conda"]:
        _write("pyvenv.cfg", f"home = {_ROOT}/base/bin\ninclude-system-site-packages = false\n")
    _write("activate", _activation(code["variables"]))


class _Decompressed(io.RawIOBase):
    """A thread decompresses the next blocks while the files of this one are written."""

    def __init__(self, file: BinaryIO) -> None:
        self._blocks: queue.Queue[bytes | Exception] = queue.Queue(_BLOCKS_AHEAD)
        self._rest, self._has_ended = memoryview(b""), False
        threading.Thread(target=self._fill, args=(file,), daemon=True).start()

    def _fill(self, file: BinaryIO) -> None:
        try:
            reader = zstandard.ZstdDecompressor().stream_reader(file, read_size=4 * _BLOCK_SIZE)
            while block := reader.read(16 * _BLOCK_SIZE):
                self._blocks.put(block)
            self._blocks.put(b"")
        except (OSError, zstandard.ZstdError) as error:
            self._blocks.put(error)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest and not self._has_ended:
            if isinstance(block := self._blocks.get(), Exception):
                raise block
            self._rest, self._has_ended = memoryview(block), not block
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _extract(file: BinaryIO) -> None:
    """It reads only what our own archives hold. `tarfile` would take twice as long."""
    stream = io.BufferedReader(_Decompressed(file), _BLOCK_SIZE)
    made: set[bytes] = set()
    long_names: dict[bytes, bytes] = {}
    while (header := stream.read(512))[:1].strip(b"\0"):
        mode, size, modified = (
            int(header[100:107], 8),
            int(header[124:135], 8),
            int(header[136:147], 8),
        )
        if (kind := header[156:157]) in b"LK":  # The next entry's name, or its link's target.
            long_names[kind] = stream.read(size + -size % 512).rstrip(b"\0")
            continue
        name = long_names.pop(b"L", b"") or header[:100].rstrip(b"\0")
        path = b".jupyter-condor-env/" + name
        if (folder := path.rpartition(b"/")[0]) not in made:
            os.makedirs(folder, exist_ok=True)
            made.add(folder)
        if name.startswith(b"lib/system/") and os.path.lexists(path):
            os.unlink(path)  # Two layers can bring the same library.
        if kind == b"2":
            os.symlink(long_names.pop(b"K", b"") or header[157:257].rstrip(b"\0"), path)
            continue
        handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        for start in range(0, size, _BLOCK_SIZE):
            block = stream.read(min(_BLOCK_SIZE, size - start))
            while block:
                block = block[os.write(handle, block) :]
        os.utime(handle, (modified, modified))
        os.close(handle)
        stream.read(-size % 512)
    if not header:
        raise ValueError("a layer is cut short")
    stream.read()  # The checksum is at the end.


def _facts(kind: str) -> Any:
    with open(f"{_ROOT}/layers/{kind}.json") as file:
        return json.load(file)


def _replace_prefix(path: str, old: bytes) -> None:
    """Do what conda does when it installs a file that names its environment's folder."""
    new, before = os.fsencode(_ROOT), os.stat(path)
    with open(path, "r+b") as file:
        data = file.read()
        if b"\0" not in data:
            data = data.replace(old, new)
        elif len(new) <= _MAX_CONDA_PREFIX:

            def fitted(found: re.Match[bytes]) -> bytes:
                text = found[0].rstrip(b"\0").replace(old, new)
                return text.ljust(len(found[0]), b"\0") if len(text) < len(found[0]) else found[0]

            data = re.sub(re.escape(old) + rb"[^\0]*\0+", fitted, data)
        file.seek(0)
        file.write(data)
        file.truncate()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _make_python(loader: str, glibc: int) -> None:
    """The loader is told where our libraries are. A variable would affect the node's programs."""
    folders = [f"{_ROOT}/lib/system"] * os.path.isdir(f"{_ROOT}/lib/system")
    if _node_glibc(loader) < glibc:
        folders.append(own := f"{_ROOT}/lib/glibc")
        os.mkdir(own)
        with open(f"{_SENT}/glibc.json") as file:
            for name in json.load(file):
                os.link(f"{_SENT}/{name}", f"{own}/{name}")
        loader = f"{own}/ld.so"
    if not folders:
        os.symlink("python.real", f"{_ROOT}/bin/python")
        return
    path = shlex.quote(":".join(folders)) + '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
    real = shlex.quote(f"{_ROOT}/bin/python.real")
    _write(
        "bin/python", f'#!/bin/sh\nexec {shlex.quote(loader)} --library-path {path} {real} "$@"\n'
    )
    os.chmod(f"{_ROOT}/bin/python", 0o755)


def _node_glibc(loader: str) -> int:
    """The N of this node's glibc 2.N, or -1 if it has none."""
    folder = os.path.dirname(os.path.realpath(loader))
    with contextlib.suppress(OSError, ValueError), open(f"{folder}/libc.so.6", "rb") as file:
        return max(map(int, re.findall(rb"GLIBC_2\.(\d+)", file.read())))
    return -1


def _activation(paths: dict[str, str]) -> str:
    variables = {name: os.path.normpath(f"{_ROOT}/{path}") for name, path in paths.items()}
    # A Python that was moved looks for certificates where its own system kept them.
    choices = (os.environ.get("SSL_CERT_FILE", ""), *_NODE_CERTIFICATES, f"{_ROOT}/lib/cacert.pem")
    if certificates := next(filter(os.path.isfile, choices), None):
        variables["SSL_CERT_FILE"] = certificates
    variables |= {"JUPYTER_CONDOR_ENVIRONMENT": _ROOT, "PYTHONNOUSERSITE": "1"}
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines += [f'export PATH={shlex.quote(_ROOT)}/bin:"$PATH"', "unset PYTHONHOME", ""]
    return "\n".join(lines)


def _write(name: str, text: str) -> None:
    with open(f"{_ROOT}/{name}", "wb") as file:
        file.write(os.fsencode(text))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, zstandard.ZstdError) as error:
        sys.exit(f"The slot cannot unpack the Python environment: {error}.")
