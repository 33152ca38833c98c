"""Checking the arguments of `Pool.dask`, and what follows from them."""

from __future__ import annotations

import difflib
import inspect
import json
import re
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidInput, TooLarge
from ..sites import time_limits
from ..submitfile.keys import in_submit_language
from ..tasks.options import MAX_JOBS, Options
from ..tracking.pool_connection import PoolConnection

_SCHEDULER_SECONDS = 8 * 3600
_FOR_WORKERS_ONLY = re.compile(r"request_?\w+|require_gpus|gpus_\w+|time|files", re.IGNORECASE)
_WORKERS = "Give the number of workers as `workers`, or call cluster.adapt(maximum=…)."
_LEAVE_OUT = "Leave it out."
_REFUSED = dict.fromkeys(("n_workers", "max_running", "max_workers", "n_jobs"), _WORKERS) | {
    "cores": "Give `request_cpus`. A worker has a thread for each CPU.",
    "processes": "Each job runs one worker, so ask for more `workers`.",
    "walltime": 'Give `time`, as in time="3h".',
    "max_memory": "Give `request_memory`.",
    "transfer_output_files": "Return results from the tasks, or write them to a shared folder.",
    **dict.fromkeys(("chunksize", "reboot_safe", "name", "replace"), _LEAVE_OUT),
}
_SET_BY_US = re.compile(
    r"scheduler_\w+|lifetime\w*|dashboard\w*|name|security|protocol|worker_class|self|\w*kwargs"
)


def for_jobs(pool: PoolConnection, given: Mapping[str, Any]) -> Options:
    for name in given:
        if hint := _REFUSED.get(str(name).lower()):
            raise InvalidInput(f"A Dask cluster does not take `{name}`.", hint)
    return Options.of(pool, **given)


def for_scheduler_job(
    pool: PoolConnection, wanted: object, workers: Mapping[str, Any]
) -> Options | None:
    """None if the scheduler is to run in this process."""
    is_mapping = isinstance(wanted, Mapping) and all(isinstance(key, str) for key in wanted)
    if not is_mapping and not isinstance(wanted, bool | None):
        raise InvalidInput(
            f"`scheduler_job` cannot be {wanted!r:.60}.",
            'Give True, False or the options of that job, such as {"request_memory": "4GB"}.',
        )
    if wanted is False and (ssh := pool.site.ssh):
        raise InvalidInput(
            f"The scheduler cannot run here, because the nodes behind {ssh.host} cannot reach "
            "this machine.",
            "Leave `scheduler_job` out.",
        )
    is_needed = pool.site.ssh or pool.settings.kernel_transport == "ssh"
    # The personal pool's only node is this machine.
    if pool.site.personal or wanted is False or (wanted is None and not is_needed):
        return None
    own = dict(wanted) if isinstance(wanted, Mapping) else {}
    keys = {key: value for key, value in workers.items() if not _FOR_WORKERS_ONLY.fullmatch(key)}
    profile = pool.site.profile
    if profile.time.key and time_limits.asked(profile, own) is None:  # It outlives its workers.
        longest = max(_SCHEDULER_SECONDS, time_limits.parse(workers.get("time") or 1))
        keys["time"] = min(longest, profile.time.max_seconds or longest)
    keys.pop(time_limits.OWN_KEY, None)
    return for_jobs(pool, keys | own)


def for_nanny(given: object) -> dict[str, Any]:
    from distributed import Nanny, Worker

    if not isinstance(given, Mapping | None):
        raise InvalidInput(f"`worker_options` cannot be {given!r:.60}.", "Give a dict.")
    names = {name for each in (Nanny, Worker) for name in inspect.signature(each).parameters}
    known = [name for name in names if not _SET_BY_US.fullmatch(name)]
    for name, value in (given or {}).items():
        if name not in known:
            close = [] if name in names else difflib.get_close_matches(str(name)[:100], known, 1)
            raise InvalidInput(
                f"`worker_options` cannot have {name!r:.60}.",
                f"Did you mean `{close[0]}`?" if close else _LEAVE_OUT,
            )
        try:
            json.dumps(value)
        except (TypeError, ValueError) as error:
            raise InvalidInput(
                f"`{name}` in `worker_options` cannot be sent to a job: {error}.",
                "Give numbers, texts, lists and dicts. For code, use client.register_plugin().",
            ) from error
    return dict(given or {})


def check_count(name: str, count: object) -> None:
    if type(count) is not int or count < 0:
        raise InvalidInput(
            f"`{name}` cannot be {count!r:.60}.", "Give a whole number that is 0 or more."
        )
    if count > MAX_JOBS:
        raise TooLarge(f"A cluster can have at most {MAX_JOBS:,} workers.", f"Lower `{name}`.")


def time_limit(pool: PoolConnection, options: Options) -> int | None:
    """After how many seconds such a job is ended, if that is known."""
    profile = pool.site.profile
    asked = time_limits.keys_for(profile, options.time) if options.time else {}
    keys = in_submit_language(pool.site.submit_defaults | options.submit | asked)
    own = (keys.get(key, "") for key in (time_limits.OWN_KEY, "allowed_job_duration"))
    limits = [options.time, time_limits.granted(profile, keys)]
    limits += [int(text[:10]) for text in own if text.isdecimal()]
    return min(filter(None, limits), default=None)
