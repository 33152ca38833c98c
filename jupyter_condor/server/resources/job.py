"""One job: its ad, explanation, files, output and timeline, and the DAG that it manages."""

from __future__ import annotations

from pathlib import Path
from typing import cast

from ...errors import InvalidInput, JobNotFound, NotFound
from ...jobs import dag_picture, file_listing, job_facts, listing, lookup
from ...jobs.job import Job
from ...model import Expression, JobRef
from ...schedd.output import Stream
from ..request import MAX_OUTPUT_BYTES, NO_LIMIT, Json, Reply, Request
from ..service import Service


def show(service: Service, request: Request) -> Json:
    job = _find(service, request)
    ad = job_facts.ad_if_kept(job.watcher, job.id)
    expressions = [name for name, value in ad.items() if isinstance(value, Expression)]
    return job.info.to_dict() | {"ad": ad, "expressions": expressions}


def explanation(service: Service, request: Request) -> Json:
    return _find(service, request).explain().to_dict()


def files(service: Service, request: Request) -> Json:
    listed = file_listing.without_fetching(_find(service, request)).to_dict()
    root = service.root.resolve()
    for file in listed["files"]:
        path = Path(file["path"]).resolve()
        file["contents_path"] = str(path.relative_to(root)) if path.is_relative_to(root) else None
    return listed


def output(service: Service, request: Request) -> Json:
    """For a spooled job that has completed this fetches its results: they hold the output."""
    if (stream := request.path["stream"]) not in ("stdout", "stderr"):
        raise NotFound(f"A job has no stream {stream[:50]!r}.", "Ask for stdout or stderr.")
    offset = request.number("offset", 0, minimum=-NO_LIMIT)
    limit = request.number("limit", MAX_OUTPUT_BYTES, 4, MAX_OUTPUT_BYTES)
    return _find(service, request).read_text(cast(Stream, stream), offset, limit)


def timeline(service: Service, request: Request) -> Json:
    return _find(service, request).timeline().to_dict()


def dag(service: Service, request: Request) -> Json:
    found = _find(service, request).dag()
    return found.to_dict() | {"svg": dag_picture.svg(found)}


def resume_dag(service: Service, request: Request) -> Reply:
    manager = service.pool.resume_dag(_find(service, request))
    return Reply.json(listing.submitted_to_dict(manager), 201)


def _find(service: Service, request: Request) -> Job:
    id = request.path["job"]
    if JobRef.parse(id).proc is None:
        raise InvalidInput(f"{id} is a batch, not a job.", f"Name one job, such as {id}.0.")
    jobs, unknown = lookup.select_on(service.pool, request.path["schedd"], [id])
    if unknown:
        raise cast(JobNotFound, unknown[0].error)
    return jobs[0]
