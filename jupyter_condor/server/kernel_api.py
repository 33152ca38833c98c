"""The routes for kernels in slots and their profiles."""

from __future__ import annotations

import asyncio
from dataclasses import asdict
from typing import Any

from ..errors import NotFound
from ..kernels import profiles
from ..kernels.provisioner import CondorProvisioner
from .request import Request
from .service import Reply, Service

Json = dict[str, Any]


class KernelApi:
    def __init__(self, service: Service, request: Request) -> None:
        self._service = service
        self._request = request

    def kernels(self) -> Json:
        return {"kernels": list(self._kernels().values())}

    def stop_kernel(self) -> Reply:
        kernel = self._request.path["kernel"]
        if kernel not in self._kernels():
            raise NotFound(f"No kernel {kernel[:50]!r} is in a slot.", "See GET /kernels.")
        extension = self._service.extension
        stopping = extension.settings["kernel_manager"].shutdown_kernel(kernel)
        asyncio.run_coroutine_threadsafe(stopping, extension.loop).result()
        return Reply("", 204)

    def profiles(self) -> Json:
        return {"profiles": list(profiles.installed().values())}

    def add_profile(self) -> Reply:
        request = self._request
        request.only("name", "display_name", "cpus", "memory", "image", "python", "submit")
        name, cpus = request.required("name", str), request.optional("cpus", int)
        profile = profiles.make_profile(
            self._service.pool,
            cpus=1 if cpus is None else cpus,
            memory=request.body.get("memory") or "2GB",
            image=request.optional("image", str),
            python=request.optional("python", str),
            submit=request.optional("submit", dict),
        )
        profiles.add(name, profile, request.optional("display_name", str))
        return Reply.json(profiles.installed()[name.lower()], 201)

    def remove_profile(self) -> Reply:
        profiles.remove(self._request.path["profile"])
        return Reply("", 204)

    def _kernels(self) -> dict[str, Json]:
        manager, found = self._service.extension.settings["kernel_manager"], {}
        for kernel_id in manager.list_kernel_ids():
            kernel = manager.get_kernel(kernel_id)
            if isinstance(slot := kernel.provisioner, CondorProvisioner) and slot.job:
                report = slot.report and asdict(slot.report)
                row = {"id": kernel_id, "profile": kernel.kernel_name, "slot": report}
                found[kernel_id] = row | {"job": slot.job.info.to_dict()}
        return found
