"""A named map that is given more inputs. It keeps the outcomes of those that it had."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..errors import WrongState
from ..tracking.pool_connection import PoolConnection
from ..units import count_of
from . import input_keys, payload
from .attempt_jobs import AttemptJobs
from .kept import Kept
from .result_index import ResultIndex
from .store import Record, Store


def new_places(store: Store, record: Record, values: Sequence[object]) -> dict[int, int] | None:
    """The index in `values` of each of the run's inputs. None if one of them is not there."""
    if len(values) < record.total:
        return None
    try:
        old = payload.read_inputs(store.files, record.total, record.chunks)
    except Exception:  # Unpickling runs the objects' own code, which may have changed.
        return None
    moves = input_keys.match(input_keys.keys_of(old), input_keys.keys_of(values))
    return moves if len(moves) == record.total else None


def outcomes_to_keep(
    pool: PoolConnection, store: Store, record: Record, moves: Mapping[int, int]
) -> Kept:
    """It is refused while jobs work on the old inputs, because that work would be lost."""
    index = ResultIndex(store := store.of(record), record)
    for number, attempt in enumerate(record.attempts):
        index.scan(number)
        if index.pending_in(number) and not attempt.over:
            (jobs := AttemptJobs(pool, attempt, store.attempt_folder(number))).fetch()
            jobs.refresh()
            jobs.wait_for_files(set(filter(jobs.has_ended, attempt.shares)))
            index.scan(number)
            if jobs.running and index.pending_in(number):
                raise WrongState(
                    f"The run {record.name!r} cannot take more inputs while its jobs are running.",
                    f"Nothing was submitted. Call pool.load({record.name!r}).wait() or .cancel(), "
                    "and then make this call again.",
                )
    index.files.deliver()
    faults = {at: each for at, each in index.faults.items() if each.kind != "cancelled"}
    return Kept.of(store.folder, index.places(), faults, moves)


def note(kept: Kept, total: int) -> str:
    known = len(kept.indices)
    return (
        f"The run already had the outcomes of {count_of(known, 'input')}, so only "
        f"{count_of(total - known, 'other input')} had to be submitted."
    )
