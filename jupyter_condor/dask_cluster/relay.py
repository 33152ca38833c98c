"""Connections to a scheduler in a slot, through a port forward that leads out of that slot.

The slot keeps spare connections open through the forward, and each new connection of the client is
joined to one of them. Dask's TLS runs from end to end inside. This file also runs in the slot.
"""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Coroutine, Sequence
from typing import Any, NamedTuple

LOOPBACK = "127.0.0.1"
_SPARES = 4
_CHUNK_BYTES = 1 << 18
_TOKEN_SECONDS = 30
_RETRY_SECONDS = 0.1
_tasks: set[asyncio.Future[None]] = set()  # The loop holds its tasks only weakly.


class Stream(NamedTuple):
    reader: StreamReader
    writer: StreamWriter


class ClientEnd:
    """The client connects to `client_port`, and the forward ends at `port` or in `take`."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._spares: asyncio.Queue[Stream] = asyncio.Queue()
        self._servers: list[asyncio.Server] = []
        self._work: set[asyncio.Future[None]] = set()
        self.port = self.client_port = 0
        self.has_connected = False

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._servers = [
            await asyncio.start_server(lambda *s: self._own(self._add(Stream(*s))), LOOPBACK, 0),
            await asyncio.start_server(lambda *s: self._own(self._serve(Stream(*s))), LOOPBACK, 0),
        ]
        self.port, self.client_port = (each.sockets[0].getsockname()[1] for each in self._servers)

    def take(self, connection: socket.socket) -> None:
        """Any thread may call this."""

        async def add() -> None:
            await self._add(Stream(*await asyncio.open_connection(sock=connection)))

        self._loop.call_soon_threadsafe(lambda: self._own(add()))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for task in self._work:
            task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
        while not self._spares.empty():
            self._spares.get_nowait().writer.close()

    def _own(self, work: Coroutine[Any, Any, None]) -> None:
        _start(work, self._work)

    async def _add(self, slot: Stream) -> None:
        """Anybody on the node can connect to the forward, so the slot shows a token."""
        with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
            shown = await asyncio.wait_for(
                slot.reader.readexactly(len(self._token)), _TOKEN_SECONDS
            )
            if hmac.compare_digest(shown, self._token):
                self.has_connected = True
                return self._spares.put_nowait(slot)
        return slot.writer.close()

    async def _serve(self, client: Stream) -> None:
        with contextlib.closing(client.writer):
            await _join(client, await self._spares.get())


async def offer(forward_ports: Sequence[int], token: str, host: str, port: int) -> None:
    """The slot's end. It waits for a forward, and returns when that forward has ended."""

    async def serve_one(forward: int) -> bool:
        with contextlib.suppress(OSError):
            spare = Stream(*await asyncio.open_connection(LOOPBACK, forward))
            spare.writer.write(token.encode())
            if first := await spare.reader.read(_CHUNK_BYTES):
                server = Stream(*await asyncio.open_connection(host, port))
                server.writer.write(first)
                _start(_join(spare, server), _tasks)
                return True
            spare.writer.close()
        return False

    async def keep_one_spare(forward: int) -> None:
        while await serve_one(forward):
            pass

    async def serve(forward: int) -> None:
        while not await serve_one(forward):  # The port may be closed, or be somebody else's.
            await asyncio.sleep(_RETRY_SECONDS)
        await asyncio.gather(*(keep_one_spare(forward) for _ in range(_SPARES)))

    tries = [asyncio.ensure_future(serve(forward)) for forward in forward_ports]
    await asyncio.wait(tries, return_when=asyncio.FIRST_COMPLETED)


def _start(work: Coroutine[Any, Any, None], owner: set[asyncio.Future[None]]) -> None:
    owner.add(task := asyncio.ensure_future(work))
    task.add_done_callback(owner.discard)


async def _join(one: Stream, other: Stream) -> None:
    async def copy(source: StreamReader, sink: StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(_CHUNK_BYTES):
                sink.write(data)
                await sink.drain()

    await asyncio.gather(copy(one.reader, other.writer), copy(other.reader, one.writer))
