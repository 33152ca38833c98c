"""The REST routes."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from ..errors import CondorError, InvalidInput


class JobsHandler(APIHandler):
    auth_resource = "condor"

    @web.authenticated
    @authorized
    async def get(self) -> None:
        try:
            reply = await asyncio.to_thread(
                self._list, self._number("offset", 0), self._number("limit", 100)
            )
        except CondorError as error:
            self.set_status(400 if isinstance(error, InvalidInput) else 502)
            reply = error.to_dict()
        await self.finish(json.dumps(reply))

    def _list(self, offset: int, limit: int) -> dict[str, Any]:
        from ..queue import listing
        from ..queue.pool import Pool
        from ..settings import load_settings

        # Kept in the settings, so that its workers serve the next request too.
        pool = self.settings["condor_pool"] = Pool(start=False, settings=load_settings(self.config))
        jobs = pool.jobs(self.get_arguments("status"))
        return listing.to_dict(jobs.snapshot(), jobs.problems, offset, limit)

    def _number(self, name: str, default: int) -> int:
        text = self.get_argument(name, str(default))
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InvalidInput(f"`{name}` is {text!r}.", "Give a whole number from 0 up.")
        return int(text)


ROUTES = [("/condor/api/v1/jobs", JobsHandler)]
