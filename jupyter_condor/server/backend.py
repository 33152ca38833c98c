"""The way from Jupyter's event loop to the service, which is loaded late and runs in threads."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from jupyter_server.serverapp import ServerApp
from traitlets.config import Config

from ..threads import ThreadGroup

if TYPE_CHECKING:
    from .routes import Methods
    from .service import Service

T = TypeVar("T")
_MAX_REQUEST_THREADS = 64


class Backend:
    """It has threads of its own, so that a hung schedd cannot use up Jupyter's or delay an exit."""

    def __init__(self, server: ServerApp, config: Config, headless: bool) -> None:
        self._server = server
        self._config = config
        self._headless = headless
        self._service: Service | None = None
        self._routes_loaded = False
        self._lock = threading.Lock()
        self._request_slots = asyncio.Semaphore(_MAX_REQUEST_THREADS)
        self._threads = ThreadGroup("server")

    async def find_route(self, path: str) -> tuple[Methods, dict[str, str]]:
        await self.load_routes()
        from . import routes

        return routes.find(path, self._headless)

    async def load_routes(self) -> None:
        """Import the rest of the package. That takes too long to do it on the event loop."""

        def load() -> None:
            with self._lock:
                from . import routes  # noqa: F401

        if not self._routes_loaded:
            await self.in_thread(load)
            self._routes_loaded = True

    async def answer(self, function: Callable[[Service], T]) -> T:
        """Do a request's work. Only so many requests are worked on at once."""
        async with self._request_slots:
            return await self.in_thread(lambda: function(self.service()))

    async def in_thread(self, function: Callable[[], T]) -> T:
        """Run `function` at once, even if all request threads wait for a hung schedd."""
        return await asyncio.wrap_future(self._threads.submit(function))

    def service(self) -> Service:
        """Call this only in a thread: the first call imports much, and reads the settings."""
        with self._lock:
            if not self._service:
                from ..settings import load_settings
                from .service import Service

                settings = load_settings(self._config)
                self._service = Service(self._server, settings, self._headless, self._config)
            return self._service

    def close(self) -> None:
        if self._service:
            self._service.close()
        self._threads.stop(timeout=1)
