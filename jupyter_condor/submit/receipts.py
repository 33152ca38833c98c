"""Receipts, by which a submit that is repeated with one idempotency key queues its jobs once."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import time
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InvalidSubmit, WrongState
from ..model import JobId
from ..paths import locked, prune, state_folder
from ..records import RecordFormat
from .send import confirm_spooled, send, settle_cut_off
from .submission import Submission, remove_if_empty


@dataclass
class Receipt:
    """`jobs` has a cluster, its first proc and its last. It is empty until they are queued."""

    schedd: str
    digest: str
    started: float
    jobs: list[tuple[int, int, int]] = field(default_factory=list)


FORMAT = RecordFormat(Receipt)


def tag_for(key: str) -> str:
    return hashlib.sha256(f"{state_folder()}\0{key}".encode(errors="replace")).hexdigest()[:32]


def schedd_for(tag: str) -> str | None:
    """Where the first try went. A repeat must not pick another schedd."""
    return receipt.schedd if (receipt := FORMAT.read(_path(tag))) else None


def send_once(submission: Submission) -> list[JobId]:
    """Send it, unless an earlier try has queued its jobs."""
    path, schedd = _path(submission.tag), submission.schedd
    with locked(path.with_suffix(".lock")):
        earlier = FORMAT.read(path)
        if earlier and earlier.digest != submission.digest:
            remove_if_empty(submission.new_output_folder)
            raise WrongState(
                "That idempotency key was already used for a different submit.",
                "Nothing was queued. Use a new key.",
            )
        if earlier and earlier.jobs:
            return [JobId(schedd.name, c, p) for c, a, b in earlier.jobs for p in range(a, b + 1)]
        # A receipt with no jobs is from a try that was cut off, perhaps after its commit.
        ids = settle_cut_off(schedd, submission.tag, earlier.started) if earlier else []
        receipt = Receipt(schedd.name, submission.digest, time.time())
        if not ids:
            FORMAT.write(path, receipt)
            try:
                ids = send(submission)
            except InvalidSubmit:
                path.unlink()  # Nothing was queued, so the key is free for a corrected try.
                raise
            if submission.spool:  # The receipt must not name jobs that can never start.
                confirm_spooled(submission)
        clusters = [list(jobs) for _, jobs in itertools.groupby(ids, lambda job: job.cluster)]
        receipt.jobs = [(jobs[0].cluster, jobs[0].proc, jobs[-1].proc) for jobs in clusters]
        with contextlib.suppress(OSError):  # A repeat then finds the jobs by their tag.
            FORMAT.write(path, receipt)
    prune(path.parent)
    return ids


def _path(tag: str) -> Path:
    return state_folder("receipts") / f"{tag}.json"
