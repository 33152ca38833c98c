"""A job's requirements against slots, clause by clause. Only workers import this module."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import classad2

from .wire import GLIDEIN_ATTRIBUTES

_TOTALS = ("Cpus", "Memory", "Disk", "GPUs")


def slot_attributes(job: classad2.ClassAd) -> list[str]:
    """All that a match can depend on. The collector adds what a slot's expressions refer to."""
    expressions = (value for value in map(job.get, job) if type(value) is classad2.ExprTree)
    named = {name.rpartition(".")[2] for each in expressions for name in job.externalRefs(each)}
    named |= set(re.findall(r"TARGET\.(\w+)", str(job), re.IGNORECASE))
    own = ["MyType", "Name", "State", "PartitionableSlot", "Requirements", *GLIDEIN_ATTRIBUTES]
    return [*named, *own, *_TOTALS, *(f"TotalSlot{name}" for name in _TOTALS)]


def analyse(
    job: classad2.ClassAd, slots: list[classad2.ClassAd], clauses: list[str]
) -> dict[str, Any]:
    now = sum(slot.get("State") == "Unclaimed" and _fits(job, slot) for slot in slots)
    for slot in slots:  # From here on, each slot is as it would be with no job in it.
        for name in _TOTALS:
            if slot.get("PartitionableSlot") and f"TotalSlot{name}" in slot:
                slot[name] = int(slot.eval(f"TotalSlot{name}"))
    left, results = slots, []
    for text in clauses:
        expression = classad2.ExprTree(text)
        meeting = {id(slot) for slot in slots if _is_true(expression.eval(job, slot))}
        names = set(re.findall(r"TARGET\.(\w+)", text, re.IGNORECASE))
        names |= {name for name in job.externalRefs(expression) if name.isidentifier()}
        offered = {name: _values(name, left if meeting else slots) for name in sorted(names)}
        left = [slot for slot in left if id(slot) in meeting]
        flat = str(job.flatten(expression)) if names else text
        results.append(
            {"text": flat, "alone": len(meeting), "so_far": len(left), "offered": offered}
        )
    return {
        "slots": len(slots),
        "ever": sum(_fits(job, slot) for slot in left),
        "now": now,
        "glideins": any(name in slot for slot in slots for name in GLIDEIN_ATTRIBUTES),
        "max_memory": max(_values("Memory", left or slots), default=0),
        "clauses": results,
    }


def _fits(job: classad2.ClassAd, slot: classad2.ClassAd) -> bool:
    return bool(job.symmetricMatch(slot))


def _is_true(value: object) -> bool:
    return type(value) in (bool, int, float) and bool(value)  # Undefined is truthy.


def _values(name: str, slots: list[classad2.ClassAd]) -> list[Any]:
    """The largest numbers, or else the commonest values."""
    found = (slot.eval(name) for slot in slots if name in slot)
    counts = Counter(value for value in found if type(value) in (str, int, float, bool))
    if all(type(value) in (int, float) for value in counts):
        return sorted(counts, reverse=True)[:5]
    return [value for value, _ in counts.most_common(5)]
