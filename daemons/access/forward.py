"""The way from a kernel's slot to the laptop. It ends in a socket file here, and opens no port."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading

from jupyter_condor.access.channel import Channel, Closed
from jupyter_condor.threads import ThreadGroup

from . import processes

# condor_ssh_to_job keeps a key in that folder, and does not delete it if it is killed.
_TOOLS_FOLDER = "TMP"


class Forwards:
    """It ends what a killed agent of the same laptop has left. `own` is that laptop's folder."""

    def __init__(self, own: str) -> None:
        self._prefix = f"jupyter-condor-{hashlib.sha256(os.fsencode(own)).hexdigest()[:6]}-"
        self._folder, self._lock = "", threading.Lock()
        self._sockets: dict[str, socket.socket] = {}
        for folder in glob.glob(f"/tmp/{self._prefix}*"):
            with contextlib.suppress(OSError):
                if os.lstat(folder).st_uid == os.getuid():
                    processes.end_those_with(_TOOLS_FOLDER, folder)
                    shutil.rmtree(folder)

    def run(self, channel: Channel, name: str, command: list[str], word: str) -> str:
        """Run the command until it or the stream ends, with the socket's path added to `word`."""
        with self._lock:
            self._folder = self._folder or tempfile.mkdtemp(prefix=self._prefix, dir="/tmp")
        path = os.path.join(self._folder, os.urandom(8).hex())
        with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryFile() as log:
            listener.bind(path)
            listener.listen()
            self._sockets[name] = listener
            process = subprocess.Popen(
                [*command, word + path],
                env={**os.environ, _TOOLS_FOLDER: self._folder},
                stdout=log,
                stderr=log,
                start_new_session=True,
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
