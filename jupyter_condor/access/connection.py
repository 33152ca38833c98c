"""The work of the login process while it is connected: taking results, and tidying the mirror."""

from __future__ import annotations

import contextlib
import glob
import os
import socket
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from .. import paths
from ..logs import tolerate
from ..threads import ThreadGroup
from . import downloads
from .channel import Channel, Closed
from .login_status import LoginStatus, Remote
from .multiplexer import Multiplexer

_PING_SECONDS = 60
_TIDY_SECONDS = 2
_LARGE_BYTES = 1 << 20


class Connection:
    """`own_folders` are ours on this machine, each with the depth at which things are deleted."""

    def __init__(
        self, streams: Multiplexer, status: LoginStatus, own_folders: dict[str, int]
    ) -> None:
        self.streams = streams
        self._status, self._own_folders = status, own_folders
        self._destinations = downloads.Destinations.of(status.host)
        self._threads = ThreadGroup("connection")
        self._ended = self._threads.submit(streams.run)

    def start(self) -> Remote:
        """Raises Closed."""
        remote = msgspec.convert(
            self._call("hello", events=str(paths.state_folder("events"))), Remote
        )
        self._threads.start(lambda: self._take_files("events"))
        self._threads.start(lambda: self._take_files("files"))
        self._threads.start(self._keep_tidy)
        return remote

    def wait(self) -> None:
        self._ended.exception()
        self._threads.stop()

    @contextlib.contextmanager
    def _stream(self, do: str, **arguments: object) -> Iterator[Channel]:
        ours, theirs = socket.socketpair()
        self.streams.open(theirs)
        with Channel(ours) as channel:
            channel.send(do=do, **arguments)
            yield channel

    def _call(self, do: str, **arguments: object) -> Any:
        with self._stream(do, **arguments) as channel:
            return channel.receive()["result"]

    def _take_files(self, name: str) -> None:
        def report(done: int, total: int) -> None:
            if total > _LARGE_BYTES:
                self._status.download = [done, total] if done < total else []

        while not self._ended.done():
            with tolerate(f"take the {name}", Closed), self._stream("feed", name=name) as channel:
                while True:
                    downloads.take(channel, channel.receive(), self._destinations.locate, report)
            self._status.download = []
            self._threads.sleep(1)

    def _keep_tidy(self) -> None:
        """A run, kernel, ticket or layer that was deleted here is deleted there."""
        tidied, pinged_at = None, time.monotonic()
        while True:
            if (stamps := self._stamps()) != tidied:
                with tolerate("delete old files on the access point", Closed):
                    known = self._call("known", depths=self._own_folders)
                    if gone := [path for path in known if not os.path.lexists(path)]:
                        self._call("remove", paths=gone)
                    tidied = stamps
            if time.monotonic() - pinged_at > _PING_SECONDS:
                self.streams.ping()
                pinged_at = time.monotonic()
            if not self._threads.sleep(_TIDY_SECONDS):
                return

    def _stamps(self) -> list[str]:
        own = self._own_folders.items()
        return sorted(p for top, depth in own for p in glob.glob(glob.escape(top) + "/*" * depth))
