"""Starting a run, or finding that it was started before."""

from __future__ import annotations

import functools
import re
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import CondorError, InvalidInput, NoAnswer, WrongState
from ..jobs.job_set import JobSet
from ..logs import tolerate, warn_caller
from ..paths import home_root
from ..schedd.access import NodesView
from ..submit import reboot, site_rules
from ..submitfile import limits
from ..tracking.pool_connection import PoolConnection
from . import attempt_jobs, attempt_submit, growth, kept, payload, retries
from .kept import Kept
from .options import Options, check_count
from .payload import PackedFunction
from .retries import Retry
from .store import MAX_INPUTS, Record, Store
from .tracker import Tracker, checked

if TYPE_CHECKING:
    from .attempt_input import InputFiles


def start(
    pool: PoolConnection,
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    options: Options,
    name: str | None = None,
    chunksize: int | None = None,
    replace: bool = False,
    imports: Iterable[str] = (),
    kind: str = "map",
    keep_warm: float = 0,
    to_send: InputFiles | None = None,
) -> Tracker:
    """`imports` are modules that the jobs need, although the function does not refer to them.

    `to_send` are the inputs' files, for a caller that knows them.
    """
    from . import attempt_input  # Most commands submit no run.

    check_count("chunksize", chunksize)
    # In a home that needs a ticket, results arrive only when a job ends. A name is worth that.
    local = (name is None or kind == "executor") and reboot.needs_ticket(pool.site, home_root())
    store = Store(_new_name(function) if name is None else name, local=local)
    values, packed = listed(inputs), PackedFunction.of(function, imports)
    chunks = checked(options).job_count(pool, len(values), chunksize)
    jobs, notes = None, []
    with store.writing(), store.locked():
        old = None if replace else _started_before(pool, store)
        _refuse_step(old)
        moves = _moves_if_grown(store, old, packed, values, options) if old else None
        if old and moves is None:
            notes = [_reattach_note(old, options)] if values else []
        else:
            named = to_send or attempt_input.find_input_files(options, kind, values)
            if kind == "map" and chunks < len(values) and not (chunksize or options.chunksize):
                chunks = _job_count(pool, store, options, len(values), chunks, bool(named.paths))
            identity = (uuid.uuid4().hex, store.name, time.time(), len(values), chunks)
            digests = (packed.digest, payload.inputs_digest(values))
            record = Record(*identity, *digests, [], options, kind=kind, modules={})
            record.fixed_shares, record.keep_warm = bool(chunksize), keep_warm
            record.send_files = bool(to_send and to_send.paths)
            found = growth.outcomes_to_keep(pool, store, old, moves) if old and moves else Kept()
            create = functools.partial(_create, pool, record, packed, values, named, found)
            if old or (replace and store.exists()):
                jobs, notes = _replace(pool, store, record, create, found)
                notes += [growth.note(found, record.total)] * bool(found.indices)
            else:
                store.erase()
                if name is not None:  # Its jobs must not find the results of a deleted run.
                    pool.site.access.discard(store.files)
                jobs = create(store)
    tracker = Tracker(pool, store.name)
    tracker.warnings += notes
    if jobs:
        tracker.add_submitted(jobs)
    return tracker


def _job_count(
    pool: PoolConnection, store: Store, options: Options, inputs: int, jobs: int, has_files: bool
) -> int:
    """Jobs that may be unable to take over each other's inputs are made smaller."""
    if options.max_running:
        return jobs
    nodes, schedd = NodesView(pool.site), pool.submit_watcher(options.schedd).schedd
    must_spool = functools.partial(options.must_spool, schedd, store.folder.parent, [])
    is_fixed = not nodes.allow_chirp or (has_files and not nodes.sees(Path(options.folder)))
    is_fixed = is_fixed or options.is_reboot_safe(pool.settings)
    if is_fixed or site_rules.asking_for_keys(pool.site, must_spool):
        return options.smaller_jobs(pool, inputs, jobs)
    return jobs


def _started_before(pool: PoolConnection, store: Store) -> Record | None:
    record = store.read() if store.exists() else None
    return record if record and attempt_jobs.was_queued(pool, store.of(record), record) else None


def write_files(
    store: Store, record: Record, function: PackedFunction, values: list[Any], named: InputFiles
) -> None:
    """Write a new run's inputs, its function and its record, or else nothing."""
    from . import attempt_input  # Most commands submit no run.

    try:
        store.files.mkdir(mode=0o700)
        inputs = payload.write_inputs(store.files, values, record.chunks)
        record.input_modules = sorted(inputs.modules)
        attempt_input.store_input_files(store, named)
        store.attempt_folder(0).mkdir(mode=0o700)
        record.modules = function.write(store.attempt_folder(0), inputs)
        record.notes = function.warnings(inputs, len(values), record.kind)
        for note in record.notes:
            warn_caller(note)
        store.write(record)
    except BaseException:
        store.erase()
        raise


def _create(
    pool: PoolConnection,
    record: Record,
    function: PackedFunction,
    values: list[Any],
    named: InputFiles,
    found: Kept,
    store: Store,
) -> JobSet | None:
    write_files(store, record, function, values, named)
    try:
        if not (done := found.indices):
            shares = record.whole_shares()
            return attempt_submit.submit(pool, store, record, shares) if shares else None
        kept.add_attempt(
            store, record, found, pool.submit_watcher(record.options.schedd).schedd.name
        )
        rest = [index for index in range(record.total) if index not in done]
        return retries.submit(pool, store, rest, Retry(record.options)) if rest else None
    except NoAnswer:
        raise  # The jobs may be queued, and the same call finds them.
    except (CondorError, OSError, KeyboardInterrupt) as error:
        if not isinstance(error, KeyboardInterrupt) or not record.attempts:  # A build takes long.
            store.erase()
        raise


def _replace(
    pool: PoolConnection,
    store: Store,
    record: Record,
    create: Callable[[Store], JobSet | None],
    found: Kept,
) -> tuple[JobSet | None, list[str]]:
    """The old run is not touched until the new one is queued."""
    (old, notes), draft = attempt_jobs.stored_records([store, *store.drafts()]), store.draft()
    record.subfolder = draft.files.name
    jobs = create(draft)
    draft.commit()
    for each in old:
        notes += attempt_jobs.remove_all(pool, store, each)
    erase_replaced(pool, draft, found)
    return jobs, notes


def erase_replaced(pool: PoolConnection, store: Store, found: Kept) -> None:
    erased = store.erase_others(found.folders)
    with tolerate(f"delete the access point's copy of the old run {store.name!r}"):
        pool.site.access.discard(*erased)


def _refuse_step(record: Record | None) -> None:
    if record and record.pipeline:
        raise WrongState(
            f"The run {record.name!r} is a step of the pipeline {record.pipeline!r}.",
            "Nothing was submitted. Use another name.",
        )


def _moves_if_grown(
    store: Store, record: Record, function: PackedFunction, values: list[Any], options: Options
) -> dict[int, int] | None:
    """None if the call is the same. If it has more inputs, the new index of each old one."""
    stored = record.options
    same_function = function.is_stored_as(record.function, record.modules)
    changes = {
        "function (or a variable or local module that it uses)": not same_function,
        "inputs": not payload.inputs_are_stored_as(values, record.inputs),
        "image or environment": (stored.image, stored.submit.get("environment"))
        != (options.image, options.submit.get("environment")),
        # With no choice made, a run can be loaded in a kernel of another environment.
        "Python": stored.python != options.python and (stored.python_given or options.python_given),
    }
    if not (changed := [what for what, differs in changes.items() if differs]):
        return None
    may_grow = changed == ["inputs"] and record.kind == "map"
    if may_grow and (moves := growth.new_places(store.of(record), record, values)) is not None:
        return moves
    raise WrongState(
        f"The run {record.name!r} already exists, but its {' and its '.join(changed)} changed.",
        "Nothing was submitted. Use another name, or add replace=True to delete the old "
        f"results. To keep them, call pool.load({record.name!r}).retry(), which runs only the "
        "failed inputs again and can take a new function or new options."
        + " To add inputs, give all the old ones too."
        * may_grow,
    )


def _reattach_note(record: Record, options: Options) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.created))
    note = (
        f"This is the run from {when}. Nothing new was submitted. To start it again, add "
        "replace=True."
    )
    stored = record.options.submit
    ignored = [key for key, value in options.submit.items() if stored.get(key) != value]
    ignored += ["files"] * (options.files != record.options.files)
    if ignored := ignored + ["time"] * (options.time not in (None, record.options.time)):
        note += f" It keeps its own {', '.join(ignored)}, which run.retry() can change."
    return note


def listed(inputs: Iterable[Any]) -> list[Any]:
    if hasattr(inputs, "itertuples") and hasattr(inputs, "to_dict"):
        inputs = inputs.to_dict("records")  # A DataFrame itself would yield its columns' names.
    if not isinstance(inputs, Iterable) and not hasattr(inputs, "__getitem__"):
        raise InvalidInput(
            f"The inputs must be iterable, but they are {inputs!r:.60}.",
            "Give a list, a range or a DataFrame.",
        )
    return limits.bounded_list(inputs, MAX_INPUTS, "inputs", "Let each call take a group of them.")


def _new_name(function: object) -> str:
    words = re.sub(r"\W", "", str(getattr(function, "__name__", "")), flags=re.ASCII)
    return f"{words[:40] or 'map'}-{uuid.uuid4().hex[:6]}"
