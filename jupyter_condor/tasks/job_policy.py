"""The job policy by which HTCondor runs a map's job again, with no client of ours alive.

It does so after the job's time in a slot is over, after a hold for memory, and after a bad node.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..diagnosis.time_limits import HOLD_CODES as TIME_HOLDS
from ..environments.archive import BAD_NODE, NOT_LOADED, QUEUE_AGAIN
from ..sites import time_limits
from ..submit import site_rules
from ..tracking.pool_connection import PoolConnection
from .options import Options

WILL_RETRY = "JupyterCondorWillRetry"  # It is true for a held job that the policy releases.
LAST_FAILED = "JupyterCondorLastFailed"  # It is true if the job's last start failed on its node.
_MEMORY_HOLDS = "JupyterCondorMemoryHolds"  # daemons/watchdog.py looks for this name.
_MAX_OTHER_NODES = 3
_AVOID_SECONDS = 120  # After that the job takes the same node again, as no other may fit it.
_NODE_HOLDS = (6, 12, 45)  # The program did not start, left no output, or had no container.
_NOT_THE_NODE = (0, 1, QUEUE_AGAIN, 128 + 15)  # The exit codes. The last is that of an eviction.
_MAX_LATE_STOPS = 3
_OWN_RETRIES = ("max_retries", "retry_until", "success_exit_code")  # They replace on_exit_remove.
_COUNTED_HOLDS = ("JobOutOfResources", "StartdHeldJob", "SystemPolicy")
_IS_HELD_FOR_MEMORY = (
    "HoldReasonCode =?= 34 && HoldReasonSubCode =!= 104 || "
    'member(HoldReasonCode, {21, 26}) && regexp("memory|ResidentSetSize", HoldReason, "i")'
)


class JobPolicy:
    """`keys` go into the submit description, and `config` tells the runner in the slot."""

    def __init__(
        self, pool: PoolConnection, options: Options, learned_limit: int | None, is_executor: bool
    ) -> None:
        self._pool, self._options = pool, options
        has_own = any(options.value(pool, key) for key in _OWN_RETRIES)
        self.time_limit = None if has_own else self._time_limit(learned_limit)
        slots = options.fitting_slots(pool)
        nodes = 0 if has_own else len({slot.machine for slot in slots})
        self._other_nodes = max(min(nodes - 1, _MAX_OTHER_NODES), 0)
        self._has_own_retries, self._memory = has_own, None
        self._request = options.value(pool, "request_memory") or "0"
        first, self._most = options.megabytes(pool), options.max_memory
        if self._most and slots and not any(slot.glidein for slot in slots):
            self._most = min(self._most, max(slot.memory for slot in slots))
        if first:
            self._request, self._most = str(first), self._most and max(self._most, first)
        if self._most or is_executor:
            steps = math.ceil(math.log2(self._most / first)) if self._most and first else 0
            self._memory = {"most": self._most, "steps": steps}

    def _time_limit(self, learned: int | None) -> int | None:
        site, options = self._pool.site, self._options
        keys = site.submit_defaults | options.submit | site_rules.time_keys(site, options.time)
        own = (str(keys.get(key)) for key in (time_limits.OWN_KEY, "allowed_job_duration"))
        known = [time_limits.granted(site.profile, keys), learned]
        known += [int(each) for each in own if each.isdecimal()]
        return min(filter(None, known), default=None)

    def config(self, inputs: int) -> dict[str, Any]:
        return {
            "time_limit": self.time_limit,
            "may_stop": not self._has_own_retries,
            "memory": self._memory,
            "node_holds": _NODE_HOLDS,
            "good_exits": _NOT_THE_NODE,
            "check_node": self._other_nodes > 0 and inputs > 2,
        }

    def keys(self, wrong_guesses: Sequence[int]) -> dict[str, str]:
        """A job that exits with one of `wrong_guesses` needs something that only a client has."""
        keys: dict[str, str] = {}
        # After a signal, ExitCode is still that of an earlier start.
        again = [f"ExitBySignal =!= true && member(ExitCode, {_list([QUEUE_AGAIN, BAD_NODE])})"]
        releases = []
        if self._memory:
            keys |= self._memory_keys()
            # It is released once more at its most memory. The runner then fails the input itself.
            below = f"({self._request}) * pow(2.0, {_MEMORY_HOLDS} - 2) < {self._most}"
            may = below if self._most else f"{_MEMORY_HOLDS} < 2"
            releases.append(f"({_IS_HELD_FOR_MEMORY}) && {may}")
        # The ad counts all exits, so an allowance grows with those at the time limit.
        more = f" + RemoteWallClockTime * 3 / {self.time_limit}" * bool(self.time_limit)
        if self.time_limit:  # The job has stopped too late, as when its results took long to send.
            late = f"member(HoldReasonCode, {_list(TIME_HOLDS)})"
            releases.append(f"{late} && NumHolds - ({_MEMORY_HOLDS} ?: 0) <= {_MAX_LATE_STOPS}")
        if self._other_nodes:
            final, holds = _list([0, 1, NOT_LOADED, *wrong_guesses]), _list(_NODE_HOLDS)
            failed = f"ExitBySignal =?= true || !member(ExitCode ?: 0, {final})"
            again.append(f"({failed}) && NumJobCompletions <= {self._other_nodes}{more}")
            held = f"NumHolds - ({_MEMORY_HOLDS} ?: 0) <= {self._other_nodes}{more}"
            releases.append(f"member(HoldReasonCode, {holds}) && {held}")
            keys[f"MY.{LAST_FAILED}"] = (
                f"ExitBySignal =?= true || !member(ExitCode ?: 0, {_list(_NOT_THE_NODE)}) || "
                f"(member(LastHoldReasonCode ?: 0, {holds}) || "
                "(NumShadowStarts ?: 0) > (NumJobStarts ?: 0) + 1) && "
                "(LastRemoteWallClockTime ?: 0) < 60"
            )
            avoid = (
                f'!{LAST_FAILED} || !stringListIMember(TARGET.Machine, LastRemoteHost ?: "", "@") '
                f"|| time() - MY.EnteredCurrentStatus > {_AVOID_SECONDS}"
            )
            keys |= self._merged("requirements", "&&", avoid)
        if releases:
            keys[f"MY.{WILL_RETRY}"] = f"(JobStatus == 5 && ({' || '.join(releases)})) =?= true"
            keys |= self._merged("periodic_release", "||", WILL_RETRY)
        if not self._has_own_retries:
            keys |= self._merged("on_exit_remove", "&&", f"({' || '.join(again)}) =!= true")
        return keys

    def _memory_keys(self) -> dict[str, str]:
        counts = (f"(NumHoldsByReason.{name} ?: 0)" for name in _COUNTED_HOLDS)
        keys = {f"MY.{_MEMORY_HOLDS}": " + ".join(counts)}
        if self._most:
            # While it is held, its ad still shows the request with which it ran.
            doublings = f"max({{{_MEMORY_HOLDS} - (MY.JobStatus == 5 ? 1 : 0), 0}})"
            doubled = f"int(({self._request}) * pow(2.0, {doublings}))"
            # Some sites evict such a job and do not hold it.
            used = "(MY.JobStatus == 5 ? 0 : (MY.MemoryUsage ?: 0))"
            keys["request_memory"] = f"min({{max({{{doubled}, {used}}}), {self._most}}})"
        return keys

    def _merged(self, key: str, operator: str, ours: str) -> dict[str, str]:
        theirs = self._options.value(self._pool, key)
        return {key: f"({theirs}) {operator} ({ours})" if theirs else f"({ours})"}


def _list(numbers: Sequence[int]) -> str:
    return f"{{{', '.join(map(str, numbers))}}}"
