"""One method for each route. They only translate between JSON and the Python API."""

from __future__ import annotations

import asyncio
import codecs
import importlib.metadata
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import prometheus_client

from ..errors import InvalidInput, JobNotFound, NotFound
from ..kernels import profiles
from ..kernels.provisioner import CondorProvisioner
from ..model import JobRef, Outcome, Status
from ..queue import listing
from ..queue.actions import Actions
from ..queue.jobs import Job, JobSet
from ..queue.listing import Selection
from ..queue.output import Stream
from .metrics import PoolMetrics
from .request import MOST_OUTPUT_BYTES, MOST_ROWS, Request
from .service import Reply, Service

Json = dict[str, Any]
_ACTIONS = ("hold", "release", "remove", "edit", "fix", "fetch")


class Api:
    def __init__(self, service: Service, request: Request) -> None:
        self._service = service
        self._request = request

    def status(self) -> Json:
        pool = self._service.pool
        own = pool.site.personal
        return {
            "version": importlib.metadata.version("jupyter-condor"),
            "headless": self._service.extension.headless,
            "config": pool.site.config,
            "collectors": list(filter(None, pool.site.collectors)),
            "personal": asdict(own.status()) if own else None,
            "refresh_interval": pool.settings.refresh_interval,
        }

    def health(self) -> Json:
        problems = self._service.monitor.problems()
        return {
            "status": "degraded" if problems else "ok",
            "problems": [p.to_dict() for p in problems],
        }

    def metrics(self) -> Reply:
        self._service.monitor.schedds()
        ours = prometheus_client.CollectorRegistry()
        ours.register(PoolMetrics(self._service.monitor))
        text = prometheus_client.generate_latest(ours) + prometheus_client.generate_latest()
        return Reply(text.decode(), content_type="text/plain; version=0.0.4; charset=utf-8")

    def specification(self) -> Reply:
        text = Path(__file__).with_name("openapi.yaml").read_text()
        return Reply(text, content_type="application/yaml")

    def schedds(self) -> Json:
        monitor = self._service.monitor
        return listing.healths_to_dict(
            monitor.schedds(self._request.flag("refresh")), monitor.problems()
        )

    def slots(self) -> Json:
        return {"slots": [slot.to_dict() for slot in self._service.pool.slots()]}

    def history(self) -> Json:
        request = self._request
        limit = request.number("limit", 50, 1, MOST_ROWS)
        found = self._service.pool.history(
            limit, request.query.get("constraint"), request.flag("all_users")
        )
        return listing.to_dict(found.snapshot(), found.problems)

    def batches(self) -> Json:
        flag = self._request.flag
        return self._service.monitor.batches(flag("all_users"), flag("refresh")).to_dict()

    def jobs(self) -> Json:
        request, query = self._request, self._request.query
        schedd = query.get("schedd")
        selection = Selection(
            schedd=schedd and self._service.pool.directory.watcher(schedd).schedd.name,
            cluster=request.number("cluster", 0) if query.get("cluster") else None,
            statuses=frozenset(map(Status.parse, filter(None, query.get("status", "").split(",")))),
            search=query.get("q", "")[:200],
            all_users=request.flag("all_users"),
            finished=request.flag("finished"),
            sort=query.get("sort") or "id",
            offset=request.number("offset", 0),
            limit=request.number("limit", 100, 0, MOST_ROWS),
        )
        if constraint := query.get("constraint"):  # Only a schedd can evaluate one.
            found = self._service.pool.jobs(None, constraint, selection.all_users)
            return selection.page(found.snapshot(), found.problems)
        return self._service.monitor.jobs(selection, request.flag("refresh"))

    def submit(self) -> Reply:
        request = self._request
        request.only("description", "file", "items", "cwd", "name", "spool")
        file = request.optional("file", str)
        if file and "description" in request.body:
            raise InvalidInput("The body has both `file` and `description`.", "Give one of them.")
        is_text = isinstance(request.body.get("description"), str)
        source = (
            Path(file)
            if file
            else request.body["description"] + "\n"
            if is_text
            else request.required("description", dict)
        )
        jobs = self._service.pool.submit(
            source,
            request.optional("items", list),
            schedd=request.path.get("schedd"),
            name=request.optional("name", str),
            cwd=self._service.root / (request.optional("cwd", str) or ""),
            spool=request.optional("spool", bool),
            idempotency_key=request.headers.get("Idempotency-Key"),
        )
        return Reply.json({"jobs": list(map(str, jobs.ids)), "warnings": jobs.warnings}, 201)

    def job(self) -> Json:
        job = self._job()
        ad = job.ad
        return job.info.to_dict() | {"ad": ad}

    def explanation(self) -> Json:
        return self._job().explain().to_dict()

    def output(self) -> Json:
        request, stream = self._request, self._request.path["stream"]
        if stream not in ("stdout", "stderr"):
            raise NotFound(f"A job has no stream {stream[:50]!r}.", "Ask for stdout or stderr.")
        offset = request.number("offset", 0, least=-(2**62))
        limit = request.number("limit", MOST_OUTPUT_BYTES, 4, MOST_OUTPUT_BYTES)
        job = self._job()
        done = job.info.done  # Taken first, so that no last words are missed.
        chunk = job.read(cast(Stream, stream), offset, limit)
        # Half a character is left for the next request.
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(chunk.data, final=done and chunk.end >= chunk.size)
        end = chunk.end - len(decoder.getstate()[0])
        place = {"offset": chunk.offset, "next_offset": end, "size": chunk.size}
        return {"text": text, **place, "done": done and end >= chunk.size, "note": chunk.note}

    def act(self) -> Json:
        request = self._request
        request.only("action", "jobs", "reason", "force", "changes", "fix")
        action, ids = request.required("action", str), request.required("jobs", list)
        if action not in _ACTIONS or not ids:
            raise InvalidInput(
                f"There is no action {action[:50]!r}." if ids else "The body's `jobs` is empty.",
                f"Name some jobs, and one of {', '.join(_ACTIONS)}.",
            )
        reason, force = request.optional("reason", str), bool(request.optional("force", bool))
        changes = request.required("changes", dict) if action == "edit" else {}
        fix = request.optional("fix", str)
        ways: dict[str, Callable[[JobSet], list[Outcome]]] = {
            "hold": lambda jobs: jobs.act(lambda actions: actions.hold(reason)),
            "release": lambda jobs: jobs.act(Actions.release),
            "remove": lambda jobs: jobs.act(lambda actions: actions.remove(force)),
            "edit": lambda jobs: jobs.act(lambda actions: actions.edit(changes)),
            "fix": lambda jobs: jobs.try_fix(fix),
            "fetch": JobSet.try_fetch,
        }
        jobs, unknown = self._service.pool.select_on(request.path["schedd"], ids)
        return {"results": [outcome.to_dict() for outcome in [*ways[action](jobs), *unknown]]}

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

    def _job(self) -> Job:
        path = self._request.path
        if JobRef.parse(path["job"]).proc is None:
            raise InvalidInput(
                f"{path['job']} is a batch.", f"Name one job, such as {path['job']}.0."
            )
        jobs, unknown = self._service.pool.select_on(path["schedd"], [path["job"]])
        if unknown:
            raise cast(JobNotFound, unknown[0].error)
        return jobs[0]
