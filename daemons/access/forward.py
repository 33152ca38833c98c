"""The way from a kernel's slot to the laptop. It ends in a socket file here, and opens no port."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile

from jupyter_condor.access.channel import Channel, Closed
from jupyter_condor.threads import ThreadGroup


class Forwards:
    def __init__(self) -> None:
        self._folder = ""
        self._sockets: dict[str, socket.socket] = {}

    def run(self, channel: Channel, name: str, command: list[str], word: str) -> str:
        """Run the command until it or the stream ends, with the socket's path added to `word`."""
        self._folder = self._folder or tempfile.mkdtemp(prefix="jupyter-condor-", dir="/tmp")
        path = os.path.join(self._folder, os.urandom(8).hex())
        with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryFile() as log:
            listener.bind(path)
            listener.listen()
            self._sockets[name] = listener
            process = subprocess.Popen(
                [*command, word + path], stdout=log, stderr=log, start_new_session=True
            )
            try:
                channel.send(started=True)
                while process.poll() is None and not select.select([channel.socket], [], [], 1)[0]:
                    pass
            finally:
                if self._sockets.get(name) is listener:
                    del self._sockets[name]
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait()
                listener.shutdown(socket.SHUT_RDWR)
                os.unlink(path)
            log.seek(0)
            return log.read()[-2000:].decode(errors="replace")

    def accept(self, channel: Channel, name: str) -> None:
        """Wait for the slot's next connection, and join it to the stream."""
        try:
            slot, _ = self._sockets[name].accept()
        except (OSError, KeyError) as error:
            raise Closed from error
        with slot:
            channel.send(accepted=True)
            _join(slot, channel.socket)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _join(one: socket.socket, other: socket.socket) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        for each in (source, sink):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    back = ThreadGroup("forward").submit(lambda: copy(other, one))
    copy(one, other)
    back.result()
