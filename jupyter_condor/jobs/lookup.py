"""Asking a pool for its jobs, batches and schedds. `Pool` describes each call."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable

from ..errors import AmbiguousJob, CondorError, InvalidInput
from ..model import Health, JobId, JobInfo, JobRef, Outcome, Status, parse_states
from ..schedd import constraints, rows
from ..threads import in_parallel
from ..tracking import markers
from ..tracking.mirror import FEW_ROWS, FINISHED_SECONDS, FIRST_FINISHED_JOBS, Batches, Mirror
from ..tracking.pool_connection import PoolConnection
from ..tracking.watcher import Found, Watcher
from . import rerun_log
from .actions import not_found, unknown_job
from .job import Job
from .job_set import JobSet
from .rerun import Part

Query = Callable[[Watcher], list[JobInfo]]


def queued(
    pool: PoolConnection,
    status: str | Iterable[str] | None,
    constraint: str | None,
    all_users: bool,
    on_rows: Callable[[list[JobInfo]], None] | None,
) -> JobSet:
    wanted, failed = parse_states([status] if isinstance(status, str) else status or ())
    clauses = _clauses(pool, constraint)
    states = [f"JobStatus == {each.number}" for each in wanted] + [constraints.FAILED] * failed
    clauses += [f"({' || '.join(states)})"] if states else []

    def last_known(watcher: Watcher) -> list[JobInfo]:
        return [] if constraint else watcher.last_known_queue(all_users)

    def query(watcher: Watcher) -> list[JobInfo]:
        found = watcher.list_queue(clauses, all_users)
        if failed:
            failures = watcher.constraint_for([*clauses, constraints.FAILED], all_users)
            older = constraints.older_than(int(time.time()) - FINISHED_SECONDS)
            left = watcher.query_history(failures, FIRST_FINISHED_JOBS, older)
            found = Found({row.id: row for row in (*found, *left)}.values())
            found.gap = left.gap
        if on_rows:
            on_rows(sorted(found, key=_by_id))
        return found

    def arrange(rows: list[JobInfo]) -> list[JobInfo]:
        matching = (r for r in rows if not states or r.status in wanted or (failed and r.failed))
        return sorted(matching, key=_by_id)

    return _from_all_schedds(pool, query, arrange, all_users, last_known)


def history(pool: PoolConnection, limit: int, constraint: str | None, all_users: bool) -> JobSet:
    if not isinstance(limit, int) or not 1 <= limit < 2**31:
        raise InvalidInput(f"The limit cannot be {limit!r}.", "Give a whole number from 1 up.")
    clauses = _clauses(pool, constraint)
    return _from_all_schedds(
        pool,
        lambda watcher: watcher.query_history(watcher.constraint_for(clauses, all_users), limit),
        lambda rows: sorted(rows, key=lambda row: row.since or 0, reverse=True)[:limit],
        all_users,
    )


def batches(pool: PoolConnection, all_users: bool) -> Batches:
    watchers = pool.watchers()
    mirrors = [Mirror(watcher) for watcher in watchers]
    in_parallel(lambda mirror: mirror.refresh(all_users, max_rows=FEW_ROWS), mirrors)
    found = [batch for mirror in mirrors for batch in mirror.batches(all_users)]
    failed = [w.schedd.problem(w.error) for w in watchers if w.error and pool.concerns_user(w)]
    gaps = (mirror.gap for mirror in mirrors if pool.concerns_user(mirror.watcher))
    return rerun_log.mark_superseded(pool, Batches(found, pool.collector_problems() + failed, gaps))


def schedds(pool: PoolConnection) -> list[Health]:
    watchers = pool.watchers(max_age=0, every=True)
    in_parallel(Watcher.probe, watchers)
    return [watcher.health() for watcher in watchers]


def job(pool: PoolConnection, id: str | JobId) -> Job:
    found = select(pool, [id])
    if len(found) > 1:
        raise InvalidInput(
            f"{id} is a batch of {len(found)} jobs.", f"Name one of them, such as {found[0].id}."
        )
    return found[0]


def select(pool: PoolConnection, ids: Iterable[str | JobId]) -> JobSet:
    found: dict[JobId, JobInfo] = {}
    watchers: dict[str, Watcher] = {}
    whole = set()
    for text, ref in [(text, JobRef.parse(text)) for text in ids]:
        watcher, jobs = _find(pool, text, ref)
        watchers[watcher.schedd.name] = watcher
        found |= {row.id: row for row in sorted(jobs, key=_by_id)}
        if ref.proc is None:
            whole.add((watcher.schedd.name, ref.cluster))
    return JobSet(found.values(), watchers, whole=whole)


def select_on(
    pool: PoolConnection, schedd: str, ids: Iterable[object]
) -> tuple[JobSet, list[Outcome]]:
    """Many jobs of one schedd, in few queries. It also gives a failure for each unknown id."""
    watcher = pool.registry.watcher(schedd)
    name, refs = watcher.schedd.name, {JobRef.parse(text): text for text in ids}
    for ref, text in refs.items():
        if ref.schedd not in (None, schedd, name):
            raise InvalidInput(
                f"Job {text} is on schedd {ref.schedd}, but this request went to schedd {name}.",
                "Send one request for each schedd.",
            )
    single = [JobId(name, ref.cluster, ref.proc) for ref in refs if ref.proc is not None]
    watcher.refresh_if_stale(single)
    found = {each: row for each in single if (row := watcher.row(each))}
    unknown = [each for each in single if each not in found]
    clusters = [ref.cluster for ref in refs if ref.proc is None]
    for cluster in clusters:
        members = watcher.find(cluster, None)
        found |= {row.id: row for row in sorted(members, key=_by_id)}
        unknown += [] if members else [JobId(name, cluster, 0)]
    whole = {(name, cluster) for cluster in clusters if cluster in watcher.clusters}
    return JobSet(found.values(), {name: watcher}, whole=whole), list(map(unknown_job, unknown))


def parts(pool: PoolConnection, ids: Iterable[str | JobId]) -> list[Part]:
    """The batches that these ids name. Unlike `select`, it does not read their jobs."""
    found: dict[tuple[Watcher, int], set[int] | None] = {}
    for text, ref in [(text, JobRef.parse(text)) for text in ids]:
        if len(candidates := _candidates(pool, ref)) == 1:
            watcher = candidates[0]
        else:
            watcher = _find(pool, text, ref, functools.partial(_any_job, ref.cluster))[0]
        procs = found.get((watcher, ref.cluster), set())
        found[watcher, ref.cluster] = (
            None if ref.proc is None or procs is None else {*procs, ref.proc}
        )
    return [(watcher, cluster, procs) for (watcher, cluster), procs in found.items()]


def _any_job(cluster: int, watcher: Watcher) -> list[JobInfo]:
    """If the schedd keeps no history, our note of the submit stands for the batch."""
    schedd, these = watcher.schedd, f"ClusterId == {cluster}"
    ads = schedd.query(these, rows.JOB_ATTRIBUTES, limit=1)
    if ads := ads or watcher.history_of(these, rows.JOB_ATTRIBUTES, 1, [cluster]):
        return [rows.job_row(schedd.name, ads[0])]
    is_noted = markers.submitted_at(schedd, cluster)
    return (
        [JobInfo(JobId(schedd.name, cluster, 0), Status.UNKNOWN, schedd.user())] if is_noted else []
    )


def _candidates(pool: PoolConnection, ref: JobRef) -> list[Watcher]:
    return [pool.registry.watcher(ref.schedd)] if ref.schedd else pool.watchers()


def _find(
    pool: PoolConnection, text: object, ref: JobRef, query: Query | None = None
) -> tuple[Watcher, list[JobInfo]]:
    candidates = _candidates(pool, ref)
    answers = in_parallel(
        query or (lambda watcher: watcher.find(ref.cluster, ref.proc)), candidates
    )
    asked = list(zip(candidates, answers, strict=True))
    relevant = [answer for watcher, answer in asked if ref.schedd or pool.concerns_user(watcher)]
    errors = [answer for answer in relevant if isinstance(answer, CondorError)]
    if errors and len(candidates) == 1:
        raise errors[0]
    hits = [(w, a) for w, a in asked if isinstance(a, list) and a]
    if hits[1:]:  # Other people have jobs of that number on their schedds.
        hits = [(w, a) for w, a in hits if a[0].owner == w.schedd.user()] or hits
    full = " or ".join(f"{watcher.schedd.name}#{text}" for watcher, _ in hits)
    if len(hits) > 1:
        raise AmbiguousJob(f"There is a job {text} on {len(hits)} schedds.", f"Write {full}.")
    if errors:
        # Acting on another schedd's job of that number would be worse than asking again.
        raise (AmbiguousJob if hits else type(errors[0]))(
            f"Not every schedd could be asked for job {text}. {errors[0].message}",
            f"Write {full} if you mean that one." if hits else errors[0].hint,
        ) from errors[0]
    if not hits:
        raise not_found(text, " ".join(a.gap for a in relevant if isinstance(a, Found) and a.gap))
    return hits[0]


def _clauses(pool: PoolConnection, constraint: str | None) -> list[str]:
    pool.site.check_running()
    return [pool.site.check_expression(constraint, "The constraint")] if constraint else []


def _from_all_schedds(
    pool: PoolConnection,
    query: Query,
    arrange: Callable[[list[JobInfo]], list[JobInfo]],
    all_users: bool,
    last_known: Query = lambda watcher: [],
) -> JobSet:
    watchers = pool.watchers(every=all_users)
    found: list[JobInfo] = []
    problems, gaps = pool.collector_problems(), []
    for watcher, answer in zip(watchers, in_parallel(query, watchers), strict=True):
        if not isinstance(answer, CondorError):
            found += answer
            gaps += [answer.gap] if isinstance(answer, Found) and answer.gap else []
        elif all_users or pool.concerns_user(watcher):
            problems.append(watcher.schedd.problem(answer))
            found += last_known(watcher)
    by_name = {each.schedd.name: each for each in watchers}
    return JobSet(arrange(found), by_name, problems=problems, warnings=gaps)


def _by_id(row: JobInfo) -> tuple[str, int, int]:
    return row.id.schedd, row.id.cluster, row.id.proc
