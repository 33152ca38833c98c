"""Another attempt at some of a run's inputs."""

from __future__ import annotations

import contextlib
import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..errors import CondorError, NoAnswer
from ..jobs.job_set import JobSet
from ..tracking.pool_connection import PoolConnection
from . import attempt_submit, payload
from .options import Options, checked_job_count
from .payload import PackedFunction
from .pickling import Packer
from .store import Record, Shares, Store


@dataclass(frozen=True)
class Retry:
    """How the next attempt differs from the last.

    With `repack`, the environment is taken as it is now, and not as the run has kept it.
    """

    options: Options
    function: PackedFunction | None = None
    reload_modules: bool = False
    with_failed: bool = False
    send_files: bool = False
    repack: bool = False
    learned_limit: int | None = None
    removals: int = 0

    @property
    def new_code(self) -> bool:
        return self.reload_modules or bool(self.function)


def needs_repack(changes: Mapping[str, object]) -> bool:
    names = ("send_environment", "exclude_packages", "python")
    return any(changes.get(name) is not None for name in names)


def submit(pool: PoolConnection, store: Store, indices: list[int], retry: Retry) -> JobSet:
    """The caller holds the store's lock. If this fails, the run is unchanged."""
    with next_attempt(store, indices, retry) as (record, shares):
        return attempt_submit.submit(pool, store, record, shares, retry.new_code, retry.removals)


@contextlib.contextmanager
def next_attempt(store: Store, indices: list[int], retry: Retry) -> Iterator[tuple[Record, Shares]]:
    """Make the attempt's folder and the changed record. The block is to submit its jobs."""
    record, options, function = store.read(), retry.options, retry.function
    # Failures often come at regular steps, and would then all go to a few jobs.
    shares = _shares(
        record, indices, options.chunksize or 2 * math.ceil(len(indices) / record.chunks)
    )
    last, folder = (store.attempt_folder(len(record.attempts) + n) for n in (-1, 0))
    changed = payload.changed_on_disk(record.modules) if retry.new_code else []
    if changed:
        record.notes.append(
            f"Retry {len(record.attempts)} uses your changes to {', '.join(changed)}. Any results "
            "from before it were made by the old code."
        )
    is_same_time = (options.time, options.schedd) == (record.options.time, record.options.schedd)
    record.learned_limit = retry.learned_limit or (record.learned_limit if is_same_time else None)
    record.options, record.send_files = options, record.send_files or retry.send_files
    record.environment = None if retry.repack else record.environment
    shutil.rmtree(folder, ignore_errors=True)
    with store.writing():
        try:
            folder.mkdir(mode=0o700)
            if function:
                (inputs := Packer()).modules.update(record.input_modules)
                record.function, record.modules = function.digest, function.write(folder, inputs)
                warnings = function.warnings(inputs, len(indices), record.kind)
                record.notes += [each for each in warnings if each not in record.notes]
            else:
                payload.copy_attempt(last, folder)
                if changed and record.modules:
                    record.modules = payload.reload_modules(folder, record.modules)
            yield record, shares
        except NoAnswer:
            raise
        except (CondorError, OSError):
            shutil.rmtree(folder, ignore_errors=True)
            raise


def _shares(record: Record, indices: list[int], chunksize: int | None) -> Shares:
    """A job is sent one chunk, so `chunksize` can split chunks, but never joins them."""
    by_chunk: dict[int, list[int]] = {}
    for index in indices:
        by_chunk.setdefault(index % record.chunks, []).append(index // record.chunks)
    size = chunksize or len(indices)
    shares: Shares = {
        str(chunk + piece * record.chunks): positions[start : start + size]
        for chunk, positions in by_chunk.items()
        for piece, start in enumerate(range(0, len(positions), size))
    }
    checked_job_count(len(shares))
    return shares
