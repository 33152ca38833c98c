"""All checks, in the order in which one depends on another."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..errors import CondorError
from ..settings import CondorSettings
from ..threads import in_parallel
from ..tracking.pool_connection import PoolConnection
from . import machine, nodes, schedds, site, ssh
from .findings import Finding, Report


def diagnose(
    pool: PoolConnection | Callable[[], PoolConnection] | None = None,
    probe: bool = False,
    image: str | None = None,
) -> Report:
    """Check this machine and the pool, as `jupyter-condor doctor` does.

    Args:
        pool: The Pool to check, or a function that opens it. By default it is this machine's
            pool. A personal pool that is stopped is not started.
        probe: Whether to also run a short job, which checks a slot from the inside.
        image: The container image for that job.

    Returns:
        A list of findings, whose `sound` is true if none is a problem. A config that cannot be
        read, or a daemon that does not answer, is a finding and raises no error.

    Example:
        >>> [each.summary for each in jc.diagnose() if each.level == "problem"]
        []
    """
    report = Report(machine.extension())
    try:
        opened = pool() if callable(pool) else pool or PoolConnection(start=False)
        opened.site.check_running()
        report += ssh.examine(opened.site.ssh) if opened.site.ssh else []
        if any(each.check == "ssh" and each.level == "problem" for each in report):
            return report
        domain, _ = opened.site.params["UID_DOMAIN"], opened.site.submit_defaults
    except CondorError as error:
        report.append(Finding("config", "problem", error.message, hint=error.hint))
        return Report([*report, *machine.credentials(CondorSettings())])
    source = opened.site.config or "the personal pool's" * bool(opened.site.personal) or "none"
    source = f"that of {opened.site.ssh.host}" if opened.site.ssh else source
    report.append(
        Finding(
            "config", "ok", f"HTCondor's config ({source}) is readable. UID_DOMAIN is {domain}."
        )
    )
    report += machine.credentials(opened.settings, opened.site.profile.credential)
    report += [*_pool(opened), *site.examine(opened)]
    if probe:
        from .probe import run

        report += run(opened, image)
    return report


def _pool(pool: PoolConnection) -> Iterator[Finding]:
    for collector in pool.site.collectors:
        try:
            found = list(nodes.examine(pool.site, collector))
        except CondorError as error:
            yield Finding("collector", "problem", error.message, hint=error.hint)
        else:
            name = pool.site.collector_name(collector)
            yield from [Finding("collector", "ok", f"The collector {name} answers."), *found]
    try:
        watchers, params = pool.watchers(max_age=0), {}
        for watcher, answer in zip(watchers, in_parallel(schedds.examine, watchers), strict=True):
            if not isinstance(answer, CondorError) and not pool.registry.is_set_aside(watcher):
                yield from answer[0]
                params[watcher.schedd] = answer[1]
        yield from schedds.spools(params)
        for watcher in watchers[:1]:
            yield from schedds.credd(watcher.schedd)
    except CondorError as error:
        yield Finding("schedd", "problem", error.message, hint=error.hint)
