"""One DAG for the inputs that the steps of a pipeline still have to run."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ...environments.archive import RESULTS
from ...errors import CondorError, NoAnswer
from ...jobs import submitting
from ...logs import tolerate
from ...paths import shipped, write_private
from ...schedd import rows
from ...submit import receipts, site_rules, steps
from ...submit.options import SubmitOptions
from ...submitfile import rewriting
from ...submitfile.description import Description
from ...tracking.pool_connection import PoolConnection
from .. import attempt_jobs, attempt_submit, parts, retries
from ..attempt_submit import StepInput
from ..retries import Retry
from ..store import Attempt, Record, Shares, Store
from . import definitions, node_files, site_check
from .earlier_input import FOLDER, EarlierInput
from .records import DAG_FILE, PipelineStore, StepRecord, read_step
from .step_nodes import SCRIPT, StepNodes, node_names
from .stored_step import StoredStep

# Looking for a duplicate of itself takes DAGMan three seconds, and each DAG has a new folder.
_CONFIG = """DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_ABORT_DUPLICATES = false
DAGMAN_USE_STRICT = 0
DAGMAN_MAX_SUBMIT_ATTEMPTS = 4
DAGMAN_MAX_JOB_HOLDS = 0
"""


def reads_in_place(pool: PoolConnection, image: str | None) -> bool:
    """Whether a step's jobs surely see the folders of the runs."""
    return bool(pool.site.personal) and not image


class DagBuilder:
    """Add the steps in their order, inside `submitting`. `stored` has the steps so far."""

    def __init__(self, pool: PoolConnection, pipeline: PipelineStore, schedd: str | None) -> None:
        self.pool, self._pipeline, self._stack = pool, pipeline, contextlib.ExitStack()
        self.schedd = pool.submit_watcher(schedd).schedd
        site_check.check_schedd(self.schedd)
        self._has_requirements = site_check.has_requirements(self.schedd)
        self._key = uuid.uuid4().hex
        self.tag, self.folder = (
            receipts.tag_for(self._key),
            pipeline.folder / f"dag-{self._key[:8]}",
        )
        self.stored: dict[str, StoredStep] = {}
        self.added: list[StoredStep] = []
        self.warnings: list[str] = []
        self._lines: list[str] = []
        self._needed: dict[Path, None] = {}  # What no submit file names, for the access point.

    @contextlib.contextmanager
    def submitting(self, commit: Callable[[], None], undo: Callable[[], None]) -> Iterator[None]:
        """Submit what the block has added. Then `commit` is called, or else `undo`."""
        was_sent = False
        try:
            with self._stack:
                yield
                if was_sent := bool(self.added):
                    self._submit()
        except BaseException as error:
            if was_sent and isinstance(error, NoAnswer):  # If it is queued, its tag finds it.
                commit()
                raise
            if was_sent and not isinstance(error, CondorError):
                with tolerate("remove the DAG of an interrupted submit"):
                    attempt_jobs.remove_tagged(self.pool, self.schedd.name, self.tag)
            shutil.rmtree(self.folder, ignore_errors=True)
            undo()
            raise
        commit()

    def add_retry(self, store: Store, indices: list[int], retry: Retry) -> None:
        """Add an attempt at some of a run's inputs."""
        if (record := store.read()).function:
            with retries.next_attempt(store, indices, retry) as (record, shares):
                self.add(store, record, shares, retry.new_code, retry.removals)
        else:
            record.options = retry.options
            shutil.rmtree(store.attempt_folder(len(record.attempts)), ignore_errors=True)
            self.add(store, record, {str(index): [0] for index in indices})

    def add(
        self,
        store: Store,
        record: Record,
        shares: Shares,
        new_code: bool = False,
        removals: int = 0,
    ) -> None:
        """Add an attempt to the record. Its folder must have the function already."""
        step, folder = read_step(store, record), store.attempt_folder(len(record.attempts))
        record.options = replace(record.options, schedd=self.schedd.name)
        name = re.sub(r"\W", "_", record.name.partition("/")[2], flags=re.ASCII)
        is_taken = any(each.record.attempts[-1].nodes == f"{name}-" for each in self.added)
        nodes = StepNodes(f"{name}-" + f"{len(self.added)}-" * is_taken, folder, self.folder)
        earlier = EarlierInput(step, self.stored)
        if step.kind == "submit":
            attempt = self._add_description(nodes, record, step, shares, earlier)
        else:
            attempt = self._add_function(nodes, store, record, shares, earlier, new_code)
        attempt.key, attempt.tag = self._key, self.tag
        attempt.dag, attempt.nodes = self.folder.name, nodes.prefix
        attempt.removals, attempt.started = removals, time.time()
        record.attempts.append(attempt)
        store.write(record)  # The record comes first, so that no job is queued without one.
        shutil.copyfile(shipped(f"pipeline/{SCRIPT}"), folder / SCRIPT)
        self._lines += nodes.lines(self.stored, record.options.max_running)
        self._needed |= dict.fromkeys([folder, *earlier.paths])
        self.stored[record.name] = StoredStep.of(store, record)
        self.added.append(self.stored[record.name])

    def _add_function(
        self,
        nodes: StepNodes,
        store: Store,
        record: Record,
        shares: Shares,
        earlier: EarlierInput,
        new_code: bool,
    ) -> Attempt:
        pool, folder, access = self.pool, nodes.folder, self.pool.site.access
        site_check.check_step(self.schedd, record.name, record.options, [])
        in_place = reads_in_place(pool, record.options.image)
        is_sent = earlier.is_taken and not in_place
        entries = [f"{FOLDER}$(chunk)"] * is_sent
        given = StepInput(earlier.config(access, in_place), entries, in_place)
        prepared = attempt_submit.prepare(pool, store, record, shares, new_code, given)
        attempt, keys = prepared.attempt, prepared.keys
        site_check.check_step(
            self.schedd, record.name, record.options, list(prepared.options.linked_folders)
        )
        for job in shares:
            indices = record.indices(attempt, job)
            nodes.parents[job] = earlier.parents(None if attempt.balanced else indices)
            if is_sent:
                (folder / f"{FOLDER}{job}").mkdir(mode=0o700)
                listed = earlier.link_list(access, indices, attempt.returns_files)
                write_private(folder / f"{job}.earlier", os.fsencode(listed))
                nodes.scripts[job] = ("PRE", f"link {job}")
        described = steps.read(pool, keys, prepared.items, folder, prepared.options)
        self.warnings += map(str, steps.check(pool, described, folder, prepared.options))
        (start,) = self._prepare(described, folder, prepared.options)
        ours = re.fullmatch(r"(\d+)MB", str(keys.get("request_disk")))
        if is_sent and ours and not record.options.value(pool, "request_disk"):
            # Only the PRE script knows how large the earlier steps' files are.
            start += f"request_disk = {ours[1]} * 1024 + $(jc_earlier_kb:0)\n"
        for job, split in zip(shares, node_files.split(described, folder), strict=True):
            nodes.write(job, start + f"include ifexist : {job}.disk\n" * is_sent + split.text)
        return attempt

    def _add_description(
        self,
        nodes: StepNodes,
        record: Record,
        step: StepRecord,
        shares: Shares,
        earlier: EarlierInput,
    ) -> Attempt:
        options, folder, work = record.options, nodes.folder, Path(record.options.folder)
        given = SubmitOptions(
            name=record.name,
            append=options.submit,
            time=options.time,
            send_environment=options.send_environment,
        )
        site_check.check_step(self.schedd, record.name, options, [work])
        described = steps.read(self.pool, step.description, None, work, given)
        in_force = rewriting.keys_at_queues(described, work, self.pool.site.submit_defaults)
        starts = self._prepare(node_files.with_whole_paths(described, in_force, work), work, given)
        (folder / RESULTS).mkdir(mode=0o700, parents=True)
        for key in shares:
            job = step.jobs[int(key)]
            paths = [definitions.relative(path, options.folder) for path in job.outputs]
            stdout = job.stdout and definitions.relative(job.stdout, options.folder)
            result = pickle.dumps({"output": stdout or None, "files": paths}, 5)
            write_private(folder / f"{key}.result", parts.with_result(result))
            nodes.write(key, starts[job.queue] + job.text)
            success = in_force[job.queue].get("success_exit_code", "0")
            nodes.scripts[key] = (
                "POST",
                f"record {key} $RETURN {success if success.isdecimal() else 0}",
            )
        if coming := earlier.coming:
            self._write_paths(folder / "earlier", [work, *coming])
            nodes.gate = earlier.parents(None)
        return Attempt(shares, self.schedd.name, "")

    def _prepare(self, described: Description, cwd: Path, options: SubmitOptions) -> list[str]:
        if self._has_requirements:
            site = self.pool.site

            def check() -> None:
                for keys in rewriting.keys_at_queues(described, cwd, site.submit_defaults):
                    site_check.check_requirements(self.schedd, keys, self._pipeline.folder.parent)

            site_rules.asking_for_keys(site, check)
        preparation = node_files.prepared(self.schedd, described, cwd, self.tag, options)
        starts, warnings = self._stack.enter_context(preparation)
        self.warnings += warnings
        return starts

    def _add_check(self) -> None:
        """The last node fails the DAG if any input has failed."""
        shutil.copyfile(shipped(f"pipeline/{SCRIPT}"), self.folder / SCRIPT)
        self._write_paths(self.folder / "results", [each.results_folder for each in self.added])
        self._needed[self.folder] = None
        nodes = (name for each in self.added for name in node_names(each, None))
        self._lines += [
            "JOB check none.sub NOOP",
            f"SCRIPT PRE check /bin/sh {SCRIPT} check",
            f"PARENT {' '.join(nodes)} CHILD check",
        ]

    def _write_paths(self, file: Path, paths: list[Path]) -> None:
        there = map(self.pool.site.access.path_there, paths)
        write_private(file, os.fsencode("".join(f"{each}\n" for each in there)))

    def _submit(self) -> None:
        """Queue the DAG's manager, and note its cluster in the records."""
        self.folder.mkdir(mode=0o700, parents=True)
        # A slot that is kept for the next node would block a node that asks for more.
        own = "DAGMAN_HOLD_CLAIM_TIME = 0\n" * bool(self.pool.site.personal)
        write_private(self.folder / "dagman.config", _CONFIG + own)
        self._add_check()
        write_private(self.folder / DAG_FILE, "\n".join(["CONFIG dagman.config", *self._lines, ""]))
        self.pool.site.access.send(*self._needed)
        options = SubmitOptions(
            self.schedd.name,
            self._pipeline.name,
            self.folder,
            idempotency_key=self._key,
            append={f"MY.{rows.RUN}": True},
            check=False,
        )
        manager = submitting.submit_dag(self.pool, DAG_FILE, options)
        self.warnings += manager.warnings
        for each in self.added:
            each.record.attempts[-1].cluster = manager.ids[0].cluster
            with tolerate(f"record the cluster of {each.record.name!r}", OSError):
                each.store.write(each.record)
