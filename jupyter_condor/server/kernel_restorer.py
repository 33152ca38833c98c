"""Restoring running kernels and their notebook sessions after a restart of the server."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from jupyter_core.utils import ensure_async

from ..kernels import kernelspecs, records, saved_variables
from ..kernels.provisioner import CondorProvisioner
from ..settings import CondorSettings
from ..threads import ThreadGroup

if TYPE_CHECKING:
    from jupyter_server.serverapp import ServerApp


class KernelRestorer:
    """A kernel belongs to the servers of one root folder, as its notebook's path does."""

    def __init__(self, server: ServerApp, settings: CondorSettings) -> None:
        self._server = server
        self._settings = settings
        self._started = False
        self._threads = ThreadGroup("kernel-cleanup")
        self._kernels: Any = server.kernel_manager
        self._sessions: Any = server.session_manager

    async def restore(self) -> None:
        """Reconnect to the kernels that an earlier server left. A second call does nothing."""
        stored, self._started = [] if self._started else records.stored(), True
        for record in stored:
            ours = record.fields.server == self._server.root_dir and not record.fields.is_spare
            if ours and not record.expired and record.claim():
                record.release()  # It has no owner, and the provisioner will claim it.
                try:
                    await self._restore(record)
                except Exception as error:  # One kernel must not stop the server or the others.
                    self._server.log.warning(
                        "Cannot reconnect to job %s: %s", record.fields.job, error
                    )
        self._threads.start(saved_variables.delete_old)
        if any(record.expired or record.fields.is_spare for record in stored):
            from ..kernels.leftovers import sweep

            self._threads.start(lambda: sweep(self._settings, self._threads.stopping))

    async def _restore(self, record: records.Record) -> None:
        kernel = record.fields.id
        # Jupyter refuses to start a kernel whose connection file a crash left behind.
        Path(self._kernels.connection_dir, f"kernel-{kernel}.json").unlink(missing_ok=True)
        start = {"kernel_id": kernel, "kernel_name": record.fields.name, "cwd": record.fields.cwd}
        with kernelspecs.as_started(record, self._kernels.kernel_spec_manager):
            await ensure_async(self._kernels.start_kernel(**start))
            # A manager reads its kernelspec once, and a pending start may not have done so yet.
            _ = self._kernels.get_kernel(kernel).kernel_spec
        if (session := record.fields.session) and not await self._sessions.session_exists(
            session.path
        ):
            await self._sessions.save_session(**msgspec.structs.asdict(session), kernel_id=kernel)
        self._server.log.info("Reconnected to kernel %s in job %s", kernel, record.fields.job)

    async def save_sessions(self) -> None:
        """Store each kernel's session. It is called regularly, as the server may be killed."""
        if not (provisioners := self._provisioners()):
            return
        sessions = {
            each["kernel"]["id"]: records.NotebookSession(
                each["id"], each["path"], each["name"], each["type"]
            )
            for each in await self._sessions.list_sessions()
        }
        for kernel, provisioner in provisioners.items():
            wanted = self._server.root_dir, sessions.get(kernel)
            if (slot := provisioner.slot) and (
                slot.record.fields.server,
                slot.record.fields.session,
            ) != wanted:
                slot.record.fields.server, slot.record.fields.session = wanted
                slot.record.save_when_possible()

    async def detach_kernels(self) -> None:
        """Remove our kernels from a stopping server, which would otherwise shut them down."""
        await asyncio.to_thread(self._threads.stop, 1)
        await self.save_sessions()
        if self._provisioners():  # Otherwise a page would see them disappear, and close them.
            await self._server.http_server.close_all_connections()
        for kernel, provisioner in self._provisioners().items():
            if not provisioner.slot or provisioner.slot.relay.end_reason:
                continue
            self._server.log.info(
                "Job %s keeps its kernel for %g s, for the next server in this folder",
                provisioner.slot.record.fields.job,
                provisioner.slot.record.fields.grace,
            )
            manager = self._kernels.get_kernel(kernel)
            manager.stop_restarter()
            self._kernels.stop_watching_activity(kernel)
            self._kernels.remove_kernel(kernel)
            await asyncio.to_thread(provisioner.detach)
            manager.cleanup_connection_file()

    def _provisioners(self) -> dict[str, CondorProvisioner]:
        found = {
            kernel: getattr(self._kernels.get_kernel(kernel), "provisioner", None)
            for kernel in self._kernels.list_kernel_ids()
        }
        return {k: each for k, each in found.items() if isinstance(each, CondorProvisioner)}
