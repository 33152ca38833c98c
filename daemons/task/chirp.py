"""Reaching the submit host while the job runs, in HTCondor's chirp protocol."""

from __future__ import annotations

import contextlib
import io
import os
import re
import socket
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK_SIZE = 1 << 20  # The starter and the shadow each hold a whole block in memory.
_TIMEOUT = 60
_NO_SUCH_FILE = b"-3"


class Chirp:
    """Each call raises OSError if the site forbids it, or if the submit host cannot be reached.

    No file stays open between calls, because a schedd's restart gives the job a new shadow.
    """

    def __init__(self) -> None:
        # From HTCondor 25.10 the file is outside the scratch folder.
        self._config = os.path.abspath(os.environ.get("_CONDOR_CHIRP_CONFIG", ".chirp.config"))
        self._is_connected = False

    def list(self, folder: str) -> list[str]:
        with self._connected():
            size = self._request(f"getdir {_quoted(folder)}")
            return os.fsdecode(self._replies.read(size)).split("\n")

    def size(self, path: str) -> int:
        with self._connected():
            self._request(f"stat {_quoted(path)}")
            return int(self._replies.readline().split()[7])

    def read(self, path: str) -> bytes:
        """For a small file. It is one request to the shadow, where `get` needs five."""
        with self._connected():
            size = self._request(f"getfile {_quoted(path)}")
            return self._replies.read(size)

    def get(self, source: str, target: str) -> None:
        with self._opened(source, "r") as handle, open(target, "wb") as file:
            self._read(handle, 0, file)

    def put(self, source: str, target: str) -> None:
        """The file appears whole or not at all."""
        folder, name = os.path.split(target)
        draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.draft")
        mode = os.stat(source).st_mode & 0o666
        with open(source, "rb") as file, self._opened(draft, "wct", mode) as handle:
            try:
                while block := file.read(_BLOCK_SIZE):
                    self._write(handle, block)
            except OSError:
                self._request(f"unlink {_quoted(draft)}")
                raise
        with self._connected():
            self._request(f"rename {_quoted(draft)} {_quoted(target)}")

    def append(self, path: str, data: bytes, read_from: int) -> bytes:
        """Add to a file in one write, and return its content from that offset."""
        with self._opened(path, "rwca") as handle:
            if data:
                self._write(handle, data)
            self._read(handle, read_from, content := io.BytesIO())
            return content.getvalue()

    def set_text(self, attribute: str, plain_text: str) -> None:
        with self._connected():
            self._request(f'set_job_attr {attribute} "{_quoted(plain_text)}"')

    def _write(self, handle: int, data: bytes) -> None:
        if self._request(f"write {handle} {len(data)}", data) != len(data):
            raise OSError("The submit host's disk is full.")

    def _read(self, handle: int, offset: int, into: BinaryIO) -> None:
        size = _BLOCK_SIZE
        while size == _BLOCK_SIZE:
            size = self._request(f"pread {handle} {_BLOCK_SIZE} {offset}")
            offset += into.write(self._replies.read(size))

    @contextlib.contextmanager
    def _opened(self, path: str, flags: str, mode: int = 0o600) -> Iterator[int]:
        with self._connected():
            # With no shadow this fails, whereas `open` would crash the starter and so end the job.
            self.size(".")
            handle = self._request(f"open {_quoted(path)} {flags} {mode}")
            self._replies.readline()  # The file's stat line.
            try:
                yield handle
            finally:
                self._request(f"close {handle}")

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        is_new = not self._is_connected
        if is_new:
            with open(self._config) as file:
                host, port, cookie = file.read().split()
            self._socket = socket.create_connection((host, int(port)), _TIMEOUT)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._replies, self._is_connected = self._socket.makefile("rb"), True
        try:
            if is_new:
                self._request(f"cookie {cookie}")
            yield
        except OSError:  # Part of a reply may be left, which the next call must not read.
            self._is_connected = False
            self._replies.close()
            self._socket.close()
            raise

    def _request(self, line: str, data: bytes = b"") -> int:
        self._socket.sendall(os.fsencode(line) + b"\n" + data)
        # The starter sends each reply in two writes, and would wait 40 ms for our ACK between.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        reply = self._replies.readline().strip()
        if not reply.isdigit():
            kind = FileNotFoundError if reply == _NO_SUCH_FILE else OSError
            raise kind(f"chirp answered {reply!r} to {line.split()[0]}")
        return int(reply)


def _quoted(text: str) -> str:
    return re.sub(r"([\\\s])", r"\\\1", text)
