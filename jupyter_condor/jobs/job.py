"""Job: a live handle on one job."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import Unreachable
from ..model import Ad, Explanation, JobInfo, Outcome, Status
from ..schedd.output import Chunk, Stream
from ..waiting import FAST_BACKOFF, attempts
from . import completion, fixes, job_facts, job_files, job_output, timeline
from .actions import Actions, checked
from .dag import Dag
from .dag import read as read_dag
from .job_files import JobFiles
from .timeline import Timeline
from .tracked import TrackedJobs

_FOLLOW_BYTES = 1 << 22


class Job:
    """One job, from `Pool.job` or out of a JobSet.

    Its properties are up to date, yet reading them in a loop does not load the schedd. A method
    that has to ask the schedd raises Unreachable if that does not answer.

    Attributes:
        id: Its JobId, such as `ap1.example.org#12.0`.

    Example:
        >>> job = pool.submit({"executable": "/bin/hostname"})[0]
        >>> job.wait().stdout()
    """

    def __init__(self, tracked: TrackedJobs, first_row: JobInfo) -> None:
        self.id = first_row.id
        self.watcher = tracked.watchers[first_row.id.schedd]
        self._tracked = tracked
        self._first_row = first_row
        self._dag_ad: Ad = {}

    @property
    def info(self) -> JobInfo:
        """All that is known about the job now, as one frozen JobInfo."""
        return self._tracked.current(self._first_row)

    @property
    def status(self) -> Status:
        """Its Status, which equals a word such as "idle", "running", "held" or "completed"."""
        return self.info.status

    @property
    def exit_code(self) -> int | None:
        """Its program's exit code. It is None before the end, and if a signal killed the job."""
        return self.info.exit_code

    @property
    def ad(self) -> Ad:
        """Its whole ClassAd as a dict, asked for now.

        An undefined value is None, and an expression is an `Expression`, which is a str.

        Raises:
            JobNotFound: Neither the queue nor the history has the job any longer.
        """
        return job_facts.fresh_ad(self.watcher, self.id)[0]

    def refresh(self) -> Job:
        """Ask the schedd about the job now, and return the job."""
        self.tracked_alone().refresh()
        return self

    def wait(self, timeout: float | None = None) -> Job:
        """Wait until the job has ended, whether it succeeded or not, and return the job.

        Args:
            timeout: The longest wait in seconds. None waits for ever.

        Raises:
            JobHeld: The job is held. The message has the cause and the fix.
            TimeoutError: The time has passed. The job goes on.
        """
        completion.wait(self.tracked_alone(), timeout, None)
        return self

    def explain(self) -> Explanation:
        """Say why the job is in its state, and what can be done about it.

        Returns:
            An Explanation. `fix` can apply any of its `fixes`.
        """
        return fixes.explain(self._tracked, self._first_row)

    def fix(self, name: str | None = None) -> Outcome:
        """Apply a fix that `explain` offers, such as more memory and a release.

        Args:
            name: The name of the fix. By default it is the first one that has no warning.

        Returns:
            What was done to the job.

        Raises:
            WrongState: The job has no such fix.
        """
        return checked(fixes.apply(self.tracked_alone(), name))[0]

    def stdout(self) -> str:
        """Return all that the job has printed so far. It raises the errors of `read`."""
        return self.read("stdout").text

    def stderr(self) -> str:
        """Return all that the job has written to stderr so far. It raises the errors of `read`."""
        return self.read("stderr").text

    def read(self, stream: Stream = "stdout", offset: int = 0, limit: int | None = None) -> Chunk:
        """Read a part of the job's output. A spooled job's results are fetched first.

        Args:
            stream: "stdout" or "stderr".
            offset: The first byte to read. A negative one counts from the end.
            limit: The most bytes to read. None reads to the end.

        Returns:
            A Chunk, with `data`, `text`, and a `note` that says why it is empty.

        Raises:
            NotFound: The job does not keep that stream, or its file is gone.
            NotAllowed: The job belongs to another user.
        """
        return job_output.read(self._tracked, self._first_row, stream, offset, limit)

    def read_text(self, stream: Stream, offset: int, limit: int) -> dict[str, Any]:
        """Like `read`, in the shape of the REST reply. Half a character waits for the next part."""
        done = self.info.done  # Taken first, so that the last output is not missed.
        chunk = self.read(stream, offset, limit)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(chunk.data, final=done and chunk.end >= chunk.size)
        end = chunk.end - len(decoder.getstate()[0])
        place = {"offset": chunk.offset, "next_offset": end, "size": chunk.size}
        return {"text": text, **place, "done": done and end >= chunk.size, "note": chunk.note}

    def follow(self, stream: Stream = "stdout", until_end: bool = True) -> Iterator[Chunk]:
        """Yield the job's output in pieces as it is written. A piece may be empty.

        Args:
            stream: "stdout" or "stderr".
            until_end: If false, stop after what has been written so far.

        Raises:
            JobHeld: The job is held meanwhile.

        Example:
            >>> for chunk in job.follow():
            ...     print(chunk.text, end="")
        """
        offset, caught_up = 0, False
        while True:  # The pauses begin anew after each piece of output.
            for _ in itertools.islice(attempts(backoff=FAST_BACKOFF), int(caught_up), None):
                info = self.info  # Taken first, so that the last output is not missed.
                yield (chunk := self._next_chunk(stream, offset, until_end))
                offset, caught_up = chunk.end, chunk.end >= chunk.size
                if caught_up and (info.done or not until_end):
                    return
                if caught_up and info.stuck:
                    raise completion.held_error(self._tracked, [info])
                if chunk.data:
                    break

    def _next_chunk(self, stream: Stream, offset: int, until_end: bool) -> Chunk:
        try:
            chunk = self.read(stream, offset, _FOLLOW_BYTES)
        except Unreachable as error:
            if not until_end:
                raise
            return Chunk(offset=offset, note=error.message)
        # If the slot gives only the end, the whole follows when the job has ended.
        return Chunk(offset=offset, note=chunk.note) if chunk.tail_only and until_end else chunk

    def files(self) -> JobFiles:
        """List the files that the job wrote or returned.

        Returns:
            A JobFiles, with `files` and a `note`. It is empty until the job has ended.

        Raises:
            NotAllowed: The job belongs to another user.
        """
        job_output.make_readable(self._tracked, self._first_row)
        ad = job_facts.ad_if_kept(self.watcher, self.id)
        return job_files.of(self.watcher.schedd.site, self.info, ad)

    def dag(self) -> Dag:
        """Return the nodes of the DAG that this job manages, each with its state.

        Raises:
            WrongState: The job is not a DAG's manager, or the DAG's files are gone.
        """
        self._dag_ad = self._dag_ad or self.ad
        return read_dag(self.watcher, self.info, self._dag_ad)

    def timeline(self) -> Timeline:
        """Return the job's events, and its use of memory and CPU over time."""
        ad = job_facts.ad_if_kept(self.watcher, self.id)
        return timeline.build(ad, job_facts.events_of(self.watcher, self.id, ad))

    def hold(self, reason: str | None = None) -> Outcome:
        """Put the job on hold. If it is running, it loses its slot and later starts anew.

        Args:
            reason: Shown as the job's hold reason.

        Returns:
            What was done to the job.

        Raises:
            WrongState: The job has ended.
            NotAllowed: The job belongs to another user.
        """
        return self._act(lambda actions: actions.hold(reason))

    def release(self) -> Outcome:
        """Let the held job run again.

        Returns:
            What was done to the job.

        Raises:
            WrongState: The job is not held.
            NotAllowed: The job belongs to another user.
        """
        return self._act(Actions.release)

    def remove(self, force: bool = False) -> Outcome:
        """Take the job out of the queue. It is no error if it has left already.

        Args:
            force: Also remove a job that the schedd cannot clean up after.

        Returns:
            What was done to the job.

        Raises:
            RemovalStuck: The job stays in the queue, and needs `force`.
            NotAllowed: The job belongs to another user.
        """
        return self._act(lambda actions: actions.remove(force))

    def edit(self, **changes: object) -> Outcome:
        """Change the job. If it is running, the change applies from its next start.

        Args:
            changes: Submit keys, as in `request_memory="4GB"`, attributes, as in `JobPrio=5`, or
                `time`, as in `time="8h"`.

        Returns:
            What was done to the job.

        Raises:
            InvalidInput: A key cannot be edited, or its value makes no sense.
            WrongState: The job has left the queue.
        """
        return self._act(lambda actions: actions.edit(changes))

    def tracked_alone(self) -> TrackedJobs:
        """The state of just this job, which `JobSet.of` wraps."""
        return self._tracked.subset([self._first_row])

    def _act(self, action: Callable[[Actions], list[Outcome]]) -> Outcome:
        return checked(self.tracked_alone().act(action))[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        info = self.info
        return f"<Job {self.id} {info.status}{f': {info.detail}' if info.detail else ''}>"
