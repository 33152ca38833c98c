"""A search of a schedd's history that ends after a number of records. Only workers import this.

A schedd reads its history at about 15,000 records a second, and goes on after its client has left.
The bindings can limit only the number of matches. So the constraint also matches one record in
every n, by its job's id. Those samples count as matches, and are dropped here.
"""

from __future__ import annotations

from collections.abc import Iterator

import classad2
import htcondor2

_MIN_SAMPLES = 16
_MIN_PERIOD = 2
_FIRST_RECORDS = 1000  # Most searches are for a job that has just left.
_MANY = 1000


def search(
    schedd: htcondor2.Schedd,
    constraint: str,
    projection: list[str],
    limit: int,
    since: str | None,
    records: int,
) -> tuple[list[classad2.ClassAd], bool]:
    """The matching ads, and whether the search was cut short. A `limit` of -1 is none."""
    wanted = classad2.ExprTree(constraint)
    needed = [*classad2.ClassAd().externalRefs(wanted), "ClusterId", "ProcId"]
    projection = projection and [*projection, *(name.rpartition(".")[2] for name in needed)]
    for most, depth in _passes(limit, records):
        matches = most + max(most, _MIN_SAMPLES)
        period = max(depth // matches, _MIN_PERIOD)
        sampled = f"({constraint}) is true || (ClusterId * 7919 + ProcId) % {period} == 0"
        stop = classad2.ExprTree(since) if since else None
        ads = schedd.history(sampled, projection, match=matches, since=stop)
        found = [
            ad
            for ad in ads
            if (ad.get("ClusterId", 1) * 7919 + ad.get("ProcId", 1)) % period
            or wanted.eval(ad) is True
        ]
        if len(ads) < matches or 0 <= limit <= len(found):
            return (found if limit < 0 else found[:limit]), False
        if depth == records and len(found) < most:
            break
    return found, True


def _passes(limit: int, records: int) -> Iterator[tuple[int, int]]:
    """For each pass, the most ads that it is sure to have room for, and its number of records."""
    if 0 <= limit < _MIN_SAMPLES * 4 and records > _FIRST_RECORDS:
        yield limit, _FIRST_RECORDS
    most = _MANY
    while limit < 0 or most < limit:
        yield most, records
        most *= 10
    yield limit, records
