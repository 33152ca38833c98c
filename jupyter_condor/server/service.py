"""What the routes and the maintenance steps share: the pool, its monitor and the runs."""

from __future__ import annotations

import asyncio
import threading
from pathlib import Path
from typing import Any, cast

from jupyter_server.serverapp import ServerApp
from tornado.platform.asyncio import AsyncIOLoop
from traitlets.config import Config

from ..credentials import copies
from ..credentials.renewal import RenewalLoop
from ..jobs import credentials, maintenance
from ..live.monitor import Monitor
from ..logs import tolerate
from ..pool import Pool
from ..settings import CondorSettings, changed, load_settings, stored_at
from ..tasks.registry import RunRegistry
from ..threads import ThreadGroup
from .explanations import ExplanationCache
from .hook import BatchHook
from .starter import PoolStarter


class Service:
    """The pool is made on first use, so a server whose user has no jobs asks no daemon."""

    def __init__(
        self,
        server: ServerApp,
        settings: CondorSettings,
        headless: bool,
        config: Config | None = None,
    ) -> None:
        """`config` is that of the server, which overrides the files of settings."""
        self.server = server
        self._config, self._stored_at = config, stored_at()
        self.settings = settings
        self.headless = headless
        self.trying = ""  # The host of a login that a request has begun.
        self.root = Path(server.root_dir)
        self.threads = ThreadGroup("service")
        self.starter = PoolStarter(self.threads)
        command = settings.on_batch_command if headless else []
        self.hook = BatchHook(command) if command else None
        self.renewal = RenewalLoop(settings, self._pass_on_credentials, warns=True)
        self._parts: _PoolParts | None = None
        self._lock = threading.Lock()  # It is never held during a call to a daemon.

    @property
    def pool(self) -> Pool:
        return self._connect().pool

    @property
    def has_pool(self) -> bool:
        return self._parts is not None

    @property
    def monitor(self) -> Monitor:
        return self._connect().monitor

    @property
    def runs(self) -> RunRegistry:
        return self._connect().runs

    @property
    def explanations(self) -> ExplanationCache:
        return self._connect().explanations

    def run_on_event_loop(self, coroutine: Any) -> Any:
        """Call into Jupyter from one of our threads, and wait for the result."""
        loop = cast(AsyncIOLoop, self.server.io_loop).asyncio_loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def after_sign_in(self) -> None:
        """Do at once the maintenance that was waiting for a ticket."""
        with tolerate("do the maintenance after a sign-in"):
            maintenance.after_sign_in(self.pool)

    def _pass_on_credentials(self) -> None:
        if copies.stored():
            credentials.pass_on(self.pool)

    def close(self) -> None:
        self.renewal.stop()
        if self.hook:
            self.hook.close()
        if self._parts:
            self._parts.close()
        self.threads.stop(timeout=1)

    def follow_ssh_setting(self) -> None:
        """`connect` and `disconnect --forget` change it, also in another process."""
        if (at := stored_at()) != self._stored_at:
            self._stored_at = at
            with tolerate("read the settings again"):
                self.use_access_point(load_settings(self._config).ssh)

    def use_access_point(self, host: str) -> None:
        with self._lock:
            if host == self.settings.ssh:
                return
            self.settings, old, self._parts = changed(self.settings, ssh=host), self._parts, None
        if old:
            self.threads.start(old.close)

    def _connect(self) -> _PoolParts:
        with self._lock:
            self._parts = self._parts or _PoolParts(self.settings, self.hook)
            return self._parts


class _PoolParts:
    def __init__(self, settings: CondorSettings, hook: BatchHook | None) -> None:
        self.pool = Pool(start=False, settings=settings)
        if self.pool.site.ssh:
            self.pool.site.ssh.login.resume()
        self.monitor = Monitor(self.pool)
        self.monitor.on_batch = hook
        self.runs = RunRegistry(self.pool)
        self.explanations = ExplanationCache(self.pool.site.steady_interval)

    def close(self) -> None:
        self.monitor.close()
        self.runs.close()
        self.pool.close()
