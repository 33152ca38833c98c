"""The options of a run, and the number of its jobs."""

from __future__ import annotations

import difflib
import itertools
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..environments import choice
from ..environments.runtime import RESERVED_KEYS, Runtime
from ..errors import InvalidInput, TooLarge
from ..logs import tolerate
from ..model import Slot
from ..schedd.connection import Schedd
from ..settings import CondorSettings
from ..sites import time_limits
from ..submit import credential_choice, reboot, sharing, site_rules
from ..submit.options import working_folder
from ..submitfile.keys import in_submit_language
from ..submitfile.vocabulary import KEYS
from ..tracking.pool_connection import PoolConnection
from ..transfer import selection
from ..units import parse_size

MAX_JOBS = 20_000
_DEFAULT_MEMORY, _MIN_MEMORY, _MEMORY_STEP = 1024, 256, 128
_DEFAULT_JOBS = 32  # For a pool that has no slots yet, such as a pool of glideins.
_SMALLER_JOBS = 4
_COUNTS = ("max_running", "chunksize", "inputs_at_once")
_SWITCHES = ("spool", "reboot_safe", "send_environment")
_MAX_RETRIES, _MAX_INPUTS_PER_CPU = 100, 8
_LISTS = {"files": selection.patterns_from, "exclude_packages": choice.checked_packages}
_RUN_OPTIONS = (*_COUNTS, *_SWITCHES, *_LISTS, "max_memory", "schedd", "time", "timeout")
_RUN_OPTIONS += ("retries",)
_START_ONLY_OPTIONS = ("name", "replace", "cwd")
_SUBMIT_KEYS = {*KEYS, *(key.replace("_", "") for key in KEYS)}
_SUGGESTIONS = {name: f"request_{name}" for name in ("cpus", "disk", "gpus", "memory")}
_SUGGESTIONS |= dict.fromkeys(("max_workers", "n_jobs", "processes", "workers"), "max_running")
_CUSTOM_ATTRIBUTE = ("+", "my.")
# These keys contain a name that the site chose: a resource, a token's service or a port.
_SITE_DEFINED_KEYS = re.compile(
    r"(request|require)_\w+|\w+_(oauth_(permissions|resource)\w*|container_port)"
)


@dataclass(frozen=True)
class Options:
    """`submit` is in submit language, and `max_memory` in MB. Paths start from `folder`."""

    folder: str
    image: str | None
    python: str
    submit: dict[str, str]
    max_running: int | None = None
    max_memory: int | None = None
    schedd: str | None = None
    spool: bool | None = None
    reboot_safe: bool | None = None
    chunksize: int | None = None
    python_given: bool = False
    time: int | None = None  # For each job, in seconds.
    send_environment: bool | None = None
    exclude_packages: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    timeout: float | None = None  # For each input, in seconds.
    retries: int = 0
    inputs_at_once: int = 1

    @classmethod
    def of(cls, pool: PoolConnection, *, cwd: str | None = None, **rest: Any) -> Options:
        runtime = Runtime.of("none", None, rest)
        options = cls(str(working_folder(cwd)), runtime.image, runtime.python, {}).changed(rest)
        site_rules.time_keys(pool.site, options.time)  # It refuses more than the site allows.
        if options.value(pool, "request_memory") is None:
            options = options.changed({"request_memory": _default_memory(_slots(pool))})
        return options

    def changed(self, changes: Mapping[str, Any]) -> Options:
        keys = dict(changes)
        keys |= credential_choice.keys_for(*(keys.pop(n, None) for n in credential_choice.OPTIONS))
        image, python = keys.pop("image", None), keys.pop("python", None)
        image = image or keys.pop("container_image", None)
        named = {
            name: value for name in _RUN_OPTIONS if (value := keys.pop(name, None)) is not None
        }
        for name in _COUNTS:
            check_count(name, named.get(name))
        for name in ("schedd", *_SWITCHES):
            kind, wanted = (str, "a schedd's name") if name == "schedd" else (bool, "True or False")
            if name in named and not isinstance(named[name], kind):
                raise InvalidInput(f"`{name}` cannot be {named[name]!r:.60}.", f"Give {wanted}.")
        named |= {name: check(named[name]) for name, check in _LISTS.items() if name in named}
        if "max_memory" in named:
            named["max_memory"] = parse_size(named["max_memory"], "M")
        if "time" in named:
            named["time"] = time_limits.parse(named["time"])
        if "timeout" in named:
            named["timeout"] = seconds_of("timeout", named["timeout"])
        if type(retries := named.get("retries", 0)) is not int or not 0 <= retries <= _MAX_RETRIES:
            raise InvalidInput(
                f"`retries` cannot be {retries!r:.60}.",
                f"Give a whole number from 0 to {_MAX_RETRIES}.",
            )
        submit = in_submit_language(keys)
        if reserved := sorted({*RESERVED_KEYS, *_START_ONLY_OPTIONS} & set(submit)):
            raise InvalidInput(
                f"`{reserved[0]}` cannot be set here.", f"Remove `{reserved[0]}` from the call."
            )
        _refuse_unknown(submit, self.submit)
        # A custom attribute keeps the case that it was given in.
        spelling = {key.lower(): key for key in keys if key.lower().startswith(_CUSTOM_ATTRIBUTE)}
        submit = self.submit | {spelling.get(key, key): value for key, value in submit.items()}
        if image or python:
            python = python or (self.python if self.python_given else None)
            runtime = Runtime.of(str(image or self.image or "none"), python and str(python), submit)
            named |= {"image": runtime.image, "python": runtime.python}
            named["python_given"] = bool(python)
        return replace(self, submit=submit, **named)

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.image, self.python)

    def value(self, pool: PoolConnection, key: str) -> str | None:
        return in_submit_language(pool.site.submit_defaults | self.submit).get(key)

    def home_folders(self, pool: PoolConnection) -> list[Path]:
        """The user's home folder, for slots that share it, unless `environment` sets HOME."""
        is_set = re.search(r"\bHOME=", self.value(pool, "environment") or "")
        return [Path.home()] if not is_set and os.access(Path.home(), os.R_OK | os.X_OK) else []

    def packages_left_out(self, settings: CondorSettings) -> list[str]:
        return sorted({*settings.exclude_packages, *self.exclude_packages})

    def is_reboot_safe(self, settings: CondorSettings) -> bool:
        return bool(settings.reboot_safe if self.reboot_safe is None else self.reboot_safe)

    def must_spool(self, schedd: Schedd, iwd: Path, linked: Sequence[Path]) -> bool:
        """For jobs that are submitted from `iwd`, whose links lead into the folders `linked`."""
        if self.spool is not None:
            return self.spool
        # The results must not wait for a new ticket, and nor must the input.
        if any(reboot.needs_ticket(schedd.site, each) for each in (iwd, *linked)):
            return True
        keys = in_submit_language(schedd.site.submit_defaults | self.submit)
        files, image = [*linked], self.image or ""
        if "transfer_input_files" in keys:
            files += sharing.files_of([keys], Path(self.folder))
        files += [Path(self.python)] * self.runtime.packed
        files += [Path(image)] if os.path.isfile(image) and not image.startswith("/cvmfs/") else []
        account = {key: value for key, value in keys.items() if key != "transfer_input_files"}
        return bool(sharing.reason_to_spool(schedd, [account], iwd, files))

    def job_count(self, pool: PoolConnection, inputs: int, chunksize: int | None) -> int:
        """By default, as many as the pool could run at once, because each job is slow to start."""
        if not (chunksize := chunksize or self.chunksize):
            return min(inputs, self.max_running or self.parallel_jobs(pool), MAX_JOBS)
        return checked_job_count(math.ceil(inputs / chunksize))

    def smaller_jobs(self, pool: PoolConnection, inputs: int, jobs: int) -> int:
        """The number of jobs where they cannot take over each other's inputs.

        It is a prime, so that inputs which are slow at regular steps go to different jobs.
        """
        most = min(_SMALLER_JOBS * jobs, pool.settings.map_jobs)
        primes = (
            n for n in range(most, jobs, -1) if all(n % d for d in range(2, math.isqrt(n) + 1))
        )
        return min(next(primes, jobs), inputs)

    def parallel_jobs(self, pool: PoolConnection) -> int:
        capacity = sum(self._jobs_in(pool, _slots(pool)))
        return min(capacity or _DEFAULT_JOBS, pool.settings.map_jobs)

    def fitting_slots(self, pool: PoolConnection) -> list[Slot]:
        slots = _slots(pool)
        return list(itertools.compress(slots, self._jobs_in(pool, slots)))

    def _jobs_in(self, pool: PoolConnection, slots: list[Slot]) -> list[int]:
        cpus, gpus = (self._number(pool, key) for key in ("request_cpus", "request_gpus"))
        memory = self.megabytes(pool) or _MEMORY_STEP
        return [
            min(s.cpus // max(cpus, 1), s.memory // memory, s.gpus // gpus if gpus else s.cpus)
            for s in slots
        ]

    def megabytes(self, pool: PoolConnection) -> int | None:
        with tolerate("read request_memory as a size"):  # It can be an expression.
            return parse_size(self.value(pool, "request_memory"), "M")
        return None

    def check_inputs_at_once(self, pool: PoolConnection) -> None:
        count, cpus = self.inputs_at_once, self.value(pool, "request_cpus") or "1"
        if cpus.isdecimal() and count > _MAX_INPUTS_PER_CPU * max(int(cpus), 1):
            raise InvalidInput(
                f"`inputs_at_once` cannot be {count:,} with request_cpus={cpus}, because the "
                f"limit is {_MAX_INPUTS_PER_CPU} inputs for each CPU.",
                f"Add request_cpus={count}.",
            )
        if count > 1 and self.value(pool, "transfer_input_files"):
            raise InvalidInput(
                "`inputs_at_once` cannot be used with `transfer_input_files`, because the inputs "
                "would write into one folder.",
                "Name those files in `files` instead.",
            )

    def _number(self, pool: PoolConnection, key: str) -> int:
        text = self.value(pool, key) or ""
        return int(text) if text.isdecimal() and len(text) < 10 else 0


def checked_job_count(count: int) -> int:
    if count > MAX_JOBS:
        raise TooLarge(
            f"That chunksize makes {count:,} jobs, and the limit is {MAX_JOBS:,}.",
            "Give a larger chunksize, or leave it out.",
        )
    return count


def from_text(typed: Mapping[str, str]) -> dict[str, Any]:
    """Convert the numbers, switches and lists among KEY=VALUE words. Submit keys stay text."""

    def value(key: str, text: str) -> object:
        if key in (*_COUNTS, "retries") and re.fullmatch("[0-9]{1,18}", text):
            return int(text)
        if key in _LISTS:
            return [each.strip() for each in text.split(",") if each.strip()]
        is_switch = key in (*_SWITCHES, "forward_ticket")
        return {"true": True, "false": False}.get(text.lower(), text) if is_switch else text

    return {key: value(key, text) for key, text in typed.items()}


def _refuse_unknown(given: Mapping[str, str], earlier: Mapping[str, str]) -> None:
    """HTCondor would silently treat an unknown key as a macro that nothing uses."""
    text = " ".join([*given.values(), *earlier.values()]).lower()
    macros = set(re.findall(r"\$\w*\(([\w.]+)", text))
    for key in sorted(given.keys() - _SUBMIT_KEYS - macros):
        if key.startswith(_CUSTOM_ATTRIBUTE) or re.fullmatch(r"request_\wpus", key):  # E.g. TPUs.
            continue
        is_site_defined = _SITE_DEFINED_KEYS.fullmatch(key)
        known = [*KEYS, *_RUN_OPTIONS, *_START_ONLY_OPTIONS, "image", "python"]
        known += credential_choice.OPTIONS
        close = difflib.get_close_matches(key[:100], known, 1, 0.9 if is_site_defined else 0.7)
        close = [_SUGGESTIONS[key]] if key in _SUGGESTIONS else close
        if close or not is_site_defined:
            raise InvalidInput(
                f"`{key[:100]}` is neither an option of a run nor a submit key.",
                f"Did you mean `{close[0]}`?"
                if close
                else "To pass an argument to the function, use functools.partial. A key of a newer "
                "HTCondor can go into the setting submit_defaults.",
            )


def seconds_of(name: str, value: object) -> float:
    """Unlike a job's `time`, it may be a fraction of a second."""
    try:
        whole = time_limits.parse(value)
    except InvalidInput as error:
        raise InvalidInput(
            f"`{name}` cannot be {value!r:.60}.",
            'Give a number of seconds, or a text like "30min".',
        ) from error
    return value if isinstance(value, float) else whole


def check_count(name: str, value: object) -> None:
    if value is not None and (type(value) is not int or value < 1):
        raise InvalidInput(
            f"`{name}` cannot be {value!r}.", "Give a whole number that is 1 or more."
        )


def _slots(pool: PoolConnection) -> list[Slot]:
    with tolerate("list the slots"):  # A schedd can take jobs while its collector is down.
        return pool.recent_slots()
    return []


def _default_memory(slots: list[Slot]) -> int:
    """It is at most one CPU's share of the memory, because more would leave CPUs idle."""
    share = max((slot.memory // max(slot.cpus, 1) for slot in slots), default=_DEFAULT_MEMORY)
    return max(min(share, _DEFAULT_MEMORY) // _MEMORY_STEP * _MEMORY_STEP, _MIN_MEMORY)
