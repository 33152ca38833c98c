"""What a worker can do. Only workers import this module."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any

import classad2
import htcondor2

from . import matching
from .history import search
from .wire import EXPRESSIONS

Ad = dict[str, Any]
OPERATIONS: dict[str, Callable[..., object]] = {}

_ROWS_PER_PART = 2000
# These are expressions in an ad, yet people think of them as numbers.
_NUMERIC = re.compile("request|memoryusage|diskusage", re.IGNORECASE)
_NO_HISTORY = re.compile("history has been disabled|HISTORY undefined|No such related history")

htcondor2.enable_debug()


def operation(function: Callable[..., object]) -> Callable[..., object]:
    OPERATIONS[function.__name__] = function
    return function


def plain(ad: classad2.ClassAd) -> Ad:
    """An ad as JSON values: undefined is None, and an expression is its text."""
    try:
        quick = json.loads(ad.printJson())  # Several times faster than asking for each value.
    except ValueError:
        return {name: _attribute(ad, name) for name in ad}
    for name, value in quick.items():
        kind = type(value)
        if kind in (list, dict) or (kind is str and (value[:6] == "/Expr(" or not value.isascii())):
            quick[name] = _attribute(ad, name)
    return dict(quick)


def _attribute(ad: classad2.ClassAd, name: str) -> Any:
    try:
        value = ad.get(name)
    except UnicodeDecodeError:
        return "\ufffd"
    if type(value) is classad2.ExprTree and _NUMERIC.match(name):
        number = ad.eval(name)
        return number if type(number) in (int, float) else _value(value)
    return _value(value)


def _value(value: object) -> Any:
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, classad2.Value):
        return None
    if isinstance(value, classad2.ClassAd):
        return plain(value)
    if isinstance(value, list):
        return [_value(each) for each in value]
    return str(value)


def _whole(ad: classad2.ClassAd) -> Ad:
    """With the names of the attributes whose text is an expression."""
    values = plain(ad)
    texts = [name for name, value in values.items() if type(value) is str and value != "\ufffd"]
    return values | {EXPRESSIONS: [n for n in texts if type(ad.get(n)) is classad2.ExprTree]}


def _parts(ads: list[classad2.ClassAd], whole: bool = False) -> Iterator[list[Ad]]:
    for start in range(0, len(ads), _ROWS_PER_PART):
        yield [_whole(ad) if whole else plain(ad) for ad in ads[start : start + _ROWS_PER_PART]]


def _schedd(location: Ad) -> htcondor2.Schedd:
    return htcondor2.Schedd(classad2.ClassAd(location))


@operation
def params(names: list[str]) -> dict[str, str]:
    return {name: str(htcondor2.param.get(name, "")) for name in names}


@operation
def parses(expression: str) -> bool:
    """Whether a schedd can read it. In its old ClassAd syntax, a backslash escapes only a quote."""
    try:
        classad2.ExprTree(re.sub(r'\\(?!")', r"\\\\", expression))
    except (classad2.ClassAdException, ValueError):
        return False
    return True


@operation
def advertised(
    collector: str | None, kind: str, constraint: str, projection: list[str]
) -> Iterator[list[Ad]]:
    ad_type = getattr(htcondor2.AdType, kind)
    return _parts(htcondor2.Collector(collector).query(ad_type, constraint, projection))


@operation
def ping(location: Ad, level: str) -> Ad:
    return plain(htcondor2.ping(classad2.ClassAd({"MyType": "Scheduler", **location}), level))


@operation
def query(
    location: Ad, constraint: str, projection: list[str], limit: int, clusters: bool
) -> Iterator[list[Ad]]:
    options = htcondor2.QueryOpt.IncludeClusterAd if clusters else htcondor2.QueryOpt.Default
    ads = _schedd(location).query(constraint, projection, limit=limit, opts=options)
    return _parts(ads, whole=not projection)


@operation
def history(
    location: Ad,
    constraint: str,
    projection: list[str],
    limit: int,
    since: str | None,
    records: int,
) -> Generator[list[Ad], None, str]:
    """Its result is "whole", "cut" if the search ended early, or "off"."""
    try:
        ads, cut = search(_schedd(location), constraint, projection, limit, since, records)
    except htcondor2.HTCondorException as error:
        if _NO_HISTORY.search(str(error)):
            return "off"
        raise
    yield from _parts(ads, whole=not projection)
    return "cut" if cut else "whole"


@operation
def match(location: Ad, collector: str | None, constraint: str, clauses: list[str]) -> Ad:
    (job,) = _schedd(location).query(constraint)
    slots = htcondor2.Collector(collector).query(
        htcondor2.AdType.Startd, "DynamicSlot =!= true", matching.slot_attributes(job)
    )
    return matching.analyse(job, slots, clauses)


@operation
def act(location: Ad, action: str, ids: list[str], reason: str) -> Ad:
    # A reason that is not in a tuple is dropped.
    counts = _schedd(location).act(getattr(htcondor2.JobAction, action), ids, (reason, 0))
    return plain(counts) if counts else {}


@operation
def edit(location: Ad, constraint: str, values: dict[str, str]) -> None:
    schedd = _schedd(location)
    for name, value in values.items():
        schedd.edit(constraint, name, value)


@operation
def reschedule(location: Ad) -> None:
    _schedd(location).reschedule()


@contextlib.contextmanager
def _as_the_user(cwd: str, env: dict[str, str]) -> Iterator[None]:
    """The environment is for `getenv` and $ENV(). The bindings have read their config already."""
    os.environ.clear()
    os.environ.update(env)
    default_credd = htcondor2.param.get("CREDD_HOST", "")
    htcondor2.param["CREDD_HOST"] = env.get("_CONDOR_CREDD_HOST", default_credd)
    try:
        os.chdir(cwd)
        yield
    finally:
        htcondor2.param["CREDD_HOST"] = default_credd
        os.chdir("/")


@operation
def submit(location: Ad, text: str, cwd: str, env: dict[str, str], spool: bool) -> list[int] | str:
    """The cluster, its first job and their number. Or the address at which to sign in first."""
    with _as_the_user(cwd, env):
        schedd = _schedd(location)
        description = htcondor2.Submit(text)
        if address := description.issue_credentials():
            return str(address)
        result = schedd.submit(description, spool=spool)
        if spool:
            schedd.spool(result)
    return [result.cluster(), result.first_proc(), result.num_procs()]


@operation
def write_dag_manager(file: str, options: dict[str, Any], cwd: str, env: dict[str, str]) -> None:
    """Write FILE.condor.sub, as condor_submit_dag -no_submit does."""
    with _as_the_user(cwd, env):
        htcondor2.Submit.from_dag(file, options)


@operation
def retrieve(location: Ad, constraint: str) -> None:
    _schedd(location).retrieve(constraint)


@operation
def issue_credentials(env: dict[str, str], text: str = "") -> str | None:
    """Store what the site's producer or storer gives. Returns an address at which to sign in."""
    with _as_the_user("/", env):
        address = htcondor2.Submit(text).issue_credentials()
    return str(address) if address else None


@operation
def refresh_proxy(location: Ad, jobs: list[list[int]], path: str) -> int:
    """Replace the proxy of spooled jobs. Returns for how many that failed."""
    schedd, failed = _schedd(location), 0
    for cluster, proc in jobs:
        try:
            schedd.refreshGSIProxy(cluster, proc, path, 0)
        except htcondor2.HTCondorException:
            failed += 1
    return failed


def _remote(location: Ad) -> htcondor2.RemoteParam:
    return htcondor2.RemoteParam(classad2.ClassAd({"MyType": "Scheduler", **location}))


@operation
def remote_params(location: Ad, pattern: str) -> dict[str, str]:
    """A daemon's own settings whose names match, by their names in upper case."""
    knobs = _remote(location)
    plain_names = [name for name in pattern.split("|") if name.isidentifier()]
    names = {*plain_names, *(name for name in knobs if re.fullmatch(pattern, name, re.IGNORECASE))}
    return {name.upper(): str(knobs.get(name) or "").removeprefix("Not defined") for name in names}


@operation
def remote_values(location: Ad, names: list[str]) -> dict[str, str]:
    knobs = _remote(location)
    return {name: str(knobs.get(name) or "").removeprefix("Not defined") for name in names}


@operation
def remote_count(location: Ad, knob: str) -> int:
    """A daemon's own setting, which may be written like `100/5`. It is 0 if it is no count."""
    text = str(_remote(location).get(knob) or "0")
    value = classad2.ExprTree(text).eval() if parses(text) else 0
    return value if type(value) is int else 0
