"""The extension that Jupyter Server loads. It imports little else until the server has started."""

from __future__ import annotations

import asyncio
import functools
import logging
import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, cast

from jupyter_server.extension.application import ExtensionApp
from jupyter_server.serverapp import ServerApp
from tornado.platform.asyncio import AsyncIOLoop

from .. import logs
from ..errors import CondorError
from . import periodic
from .backend import Backend
from .handlers import PREFIX, STREAM, RouteHandler, StreamHandler

if TYPE_CHECKING:
    from .kernel_restorer import KernelRestorer

_LOAD_DELAY = 1  # Seconds: after the server's start, and before the first page needs the routes.


class CondorExtension(ExtensionApp):
    name = "jupyter_condor"

    def initialize_settings(self) -> None:
        # Our lines go to Jupyter's log, unless JUPYTER_CONDOR_LOG or --verbose prints them.
        logs.log.parent = cast(logging.Logger, self.log)
        self._headless = bool(self.settings.get("condor_headless"))
        self._backend = Backend(cast(ServerApp, self.serverapp), self.config, self._headless)
        self._restorer: KernelRestorer | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def initialize_handlers(self) -> None:
        backend = {"backend": self._backend}
        self.handlers.append((PREFIX + STREAM, StreamHandler, backend))
        self.handlers.append((f"{PREFIX}/.*", RouteHandler, backend))
        if self._headless:  # Prometheus looks here by default.
            self.handlers.append(("/metrics", RouteHandler, backend))
            return
        try:
            self._offer_kernels(cast(ServerApp, self.serverapp))
        except (CondorError, OSError) as error:
            self.log.warning("The HTCondor kernels could not be set up completely: %s", error)

    def _offer_kernels(self, server: ServerApp) -> None:
        from ..kernels import kernelspecs
        from ..settings import load_settings
        from .kernel_restorer import KernelRestorer

        settings = load_settings(self.config)
        self._restorer = KernelRestorer(server, settings)
        folder = kernelspecs.write_offered(settings, self.log.warning)
        self.settings["kernel_spec_manager"].kernel_dirs.append(str(folder))
        if getattr(server.kernel_manager, "transport_encryption", None) == "required":
            kernelspecs.declare_encryption(self.settings["kernel_spec_manager"], self.log.warning)
        # Do it before the first request: a page that is still open drops each unlisted kernel.
        loop = cast(AsyncIOLoop, server.io_loop).asyncio_loop
        if not loop.is_running():
            loop.run_until_complete(self._restorer.restore())

    async def _start_jupyter_server_extension(self, serverapp: ServerApp) -> None:
        self._repeat("start its maintenance", self._start_maintenance)
        if self._restorer:
            self._repeat("record the notebooks of its kernels", self._save_sessions)
            await self._restorer.restore()

    def _repeat(self, action: str, step: Callable[[], Awaitable[float]]) -> None:
        """Each step has a task of its own, so that a hung schedd holds up no other step."""
        self._tasks.append(asyncio.create_task(periodic.repeat(action, step)))

    async def _start_maintenance(self) -> float:
        """This is repeated only until it succeeds, as when a broken settings file was fixed."""
        await asyncio.sleep(_LOAD_DELAY)
        await self._backend.load_routes()
        service = await self._backend.in_thread(self._backend.service)
        from .maintenance import Maintenance

        service.renewal.start()
        maintenance = Maintenance(service)
        for action, step in (
            ("release jobs", maintenance.release_jobs),
            ("fetch the results of spooled jobs", maintenance.fetch_results),
            ("maintain the runs", maintenance.maintain_runs),
        ):
            self._repeat(action, functools.partial(self._backend.in_thread, step))
        return math.inf

    async def _save_sessions(self) -> float:
        if self._restorer:
            await self._restorer.save_sessions()
        return 1

    async def stop_extension(self) -> None:
        for task in self._tasks:
            task.cancel()
        try:
            if self._restorer:
                await self._restorer.detach_kernels()
            self._backend.close()
        except Exception:  # Otherwise Jupyter would give up stopping, and run on with no port.
            self.log.exception("jupyter-condor did not stop cleanly.")
