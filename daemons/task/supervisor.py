"""A map's job. It gives inputs to its workers, watches their limits, and sends their outcomes."""

from __future__ import annotations

import math
import signal
import sys
import time
from typing import Any

from ..slot.shared_folder import has_python
from . import BAD_NODE, NO_FOLDER, NOT_LOADED, QUEUE_AGAIN, UNFIT_SLOT, loading, node_check
from . import worker_state as st
from .backlog import Backlog
from .chirp import Chirp
from .claims import Block
from .outbox import Outbox
from .pace import Pace
from .slot_limits import SlotLimits, megabytes_of
from .work_folder import WorkFolder
from .worker import earlier_steps, index_of
from .worker_process import SIGNALS, WorkerProcess

_EVICTED = 128 + signal.SIGTERM
_TICK, _TICK_FOR_MEMORY = 0.1, 0.02
_MIN_PAUSE, _MAX_PAUSE = 0.25, 300
_EXIT_TIMEOUT = 30
_OWN_SIGNAL_TIMEOUT = 1
_DID_NOT_EXIT = (
    f"A job's process was killed over {_EXIT_TIMEOUT} s after its last input, because a thread, a "
    "child process or an atexit handler was still running. Wait for them inside the function."
)


class Leaving(Exception):
    """The job ends with that exit code. Its next start begins with the inputs that are `kept`."""

    def __init__(self, code: int, kept: list[Block] | None = None) -> None:
        self.code, self.kept = code, kept or []


def main(config: dict[str, Any]) -> int:
    if (folder := WorkFolder(config)).lacks_files:
        print(f"The slot does not see the folder {folder.home}.", file=sys.stderr)
        return NO_FOLDER
    folder.fill({} if folder.shared else _files_of_earlier_steps(config, folder))
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    return Supervisor(config, folder).run()


def _files_of_earlier_steps(config: dict[str, Any], folder: WorkFolder) -> dict[str, str]:
    if not (earlier := earlier_steps(config)):
        return {}
    share = config["shares"][job := loading.job_key()]
    places = range(share if isinstance(share, int) else len(share))
    return earlier.files((index_of(config, job, at)[1] for at in places), folder.home)


class Supervisor:
    def __init__(self, config: dict[str, Any], folder: WorkFolder) -> None:
        self._config, self._job = config, loading.job_key()
        self._limits = limits = SlotLimits(config)
        chirp = Chirp() if config["live"] else None
        sees = {"folder": folder.shared, "python": has_python(config["sent_python"])}
        about = {"sees": sees, "node": limits.node}
        self._outbox = outbox = Outbox(self._job, chirp, about, "step" in config)
        self._backlog = Backlog(config, self._job, chirp, outbox.done())
        if chirp:
            sees["chirp" if outbox.is_live else "no_chirp"] = True
        self._pace = Pace(self._backlog.latency, bool(config["keep_warm"]))
        self._check = node_check.NodeCheck(outbox, self._job, limits.node, config["check_node"])
        if limits.failed_node:
            self._check.note_failed_start(limits.failed_node)
        folders = [folder, *map(folder.another, range(1, config["inputs_at_once"]))]
        self._workers = [WorkerProcess(config, each, self._job, limits) for each in folders]
        self._began = self._sent_at = time.monotonic()
        self._first_given_at = math.inf

    def run(self) -> int:
        try:
            while True:
                pause = self._step()
                received = signal.sigtimedwait(SIGNALS, pause)
                if received and received.si_signo == signal.SIGTERM:
                    raise self._eviction()
        except Leaving as leaving:
            return self._leave(leaving)

    def _step(self) -> float:
        """Do all that is due. Returns the longest time until the next step."""
        for each in self._workers:
            self._watch(each)
        self._watch_limits()
        for each in self._workers:
            self._feed(each)
        self._check_node()
        self._send()
        pause = _TICK_FOR_MEMORY if self._limits.megabytes else _TICK
        if all(each.block for each in self._workers):
            return pause
        if self._may_wait:
            return min(pause, self._backlog.poll())
        if not any(each.pid for each in self._workers):
            raise Leaving(0)
        return pause

    @property
    def _may_wait(self) -> bool:
        has_time = time.monotonic() < self._last_start
        return has_time and self._backlog.is_worth_waiting

    @property
    def _last_start(self) -> float:
        """After this time, an input as slow as the slowest so far would be cut off."""
        if self._first_given_at == math.inf:
            return math.inf
        longest = max(each.state[st.LONGEST] for each in self._workers)
        return self._limits.deadline - min(longest, self._limits.seconds / 2)

    def _watch(self, worker: WorkerProcess) -> None:
        if (stage := worker.stage) is None:
            return
        now, timeout = time.monotonic(), self._config["timeout"] or math.inf
        worker.forward_output()
        if (code := worker.exit_code()) is not None:
            self._note_exit(worker, code)
        elif stage == st.EXITING and now > worker.ending_since + _EXIT_TIMEOUT:
            worker.kill()
            worker.add_late([_DID_NOT_EXIT])
        elif stage != st.WORKING or not worker.block:
            return
        elif worker.current and now > worker.state[st.STARTED_AT] + timeout:
            self._kill(worker, "timeout", f"It ran for longer than its timeout of {timeout:g} s")
        elif now > worker.until + _TICK and worker.block.stop > worker.state[st.STARTED] + 1:
            stop = int(worker.state[st.STARTED]) + 1
            self._backlog.put_back(Block(worker.block.share, stop, worker.block.stop))
            self._backlog.announce()
            worker.block = worker.block._replace(stop=stop)

    def _note_exit(self, worker: WorkerProcess, code: int) -> None:
        stage = worker.state[st.STAGE]
        if stage == st.WORKING:  # We may be the next to be killed.
            self._send(worker)
        if stage == st.EXITING:
            worker.add_late([])
        elif _is_whole_job_ending(code):
            raise self._eviction(killed=worker)
        elif stage == st.LOADING:
            if code not in (UNFIT_SLOT, NOT_LOADED):
                print(f"Loading the function or its inputs {_describe(code)}.", file=sys.stderr)
            raise Leaving(NOT_LOADED if code == NOT_LOADED else UNFIT_SLOT)
        elif stage == st.DISK_FULL:
            self._fail(worker, "environment", "The slot's disk is too full for its result")
        else:
            self._fail(worker, "signal" if code < 0 else "exit", f"The process {_describe(code)}")

    def _kill(self, worker: WorkerProcess, kind: str, summary: str, may_retry: bool = True) -> None:
        culprit, self._check.is_open = worker.current, False
        worker.kill()
        if worker.current == culprit:  # Otherwise it has finished just in time.
            self._fail(worker, kind, summary, may_retry)
        elif worker.block:
            self._backlog.keep(worker.close_block())

    def _fail(self, worker: WorkerProcess, kind: str, summary: str, may_retry: bool = True) -> None:
        """The worker has ended at its current input, if it has one."""
        current, tried = worker.current, 0
        if current and may_retry and current.tried < self._config["retries"]:
            tried = current.tried + 1
        elif current:
            worker.fail_current(kind, summary)
        if worker.block:
            self._backlog.keep(worker.close_block()._replace(tried=tried))

    def _watch_limits(self) -> None:
        limits, busy = self._limits, [each for each in self._workers if each.current]
        if busy and limits.is_over(limits.megabytes):
            largest = max(busy, key=lambda each: megabytes_of(each.pid))
            self._kill(largest, "memory", limits.memory_fault, may_retry=False)
        elif time.monotonic() > limits.deadline:
            raise self._out_of_time(busy)

    def _out_of_time(self, busy: list[WorkerProcess]) -> Leaving:
        """An input that has had the job's whole time fails. Any other is the first next time."""
        limits, outbox, now = self._limits, self._outbox, time.monotonic()
        earlier = {f"{self._job}.stalled-{limits.starts - back}" for back in (1, 2)}
        is_hopeless = earlier <= outbox.names()  # Each start takes most of the time.
        self._check.is_open = False
        for worker in busy:
            began = worker.state[st.STARTED_AT]
            was_first = began < self._first_given_at + min(limits.seconds / 20, 1)
            if was_first and (is_hopeless or now - began > limits.seconds / 2):
                summary = (
                    f"It does not fit into a job's time limit of {limits.seconds:,} s, although it "
                    "had a job to itself"
                )
                self._kill(worker, "time", summary, may_retry=False)
        if not outbox.sent and not any(each.unsent for each in self._workers):
            if is_hopeless and any(each.stage == st.LOADING for each in self._workers):
                print("Starting takes a job's whole time. Give a larger `time`.", file=sys.stderr)
                return Leaving(NOT_LOADED)
            outbox.mark(f"{self._job}.stalled-{limits.starts}")
        return Leaving(0, [each.current for each in busy if each.current])

    def _eviction(self, killed: WorkerProcess | None = None) -> Leaving:
        """An input that has used too much memory stays with this job, which will get more."""
        is_over = killed or self._limits.is_over(0.8 * self._limits.slot_megabytes)
        return Leaving(_EVICTED, [e.current for e in self._workers if e.current and is_over])

    def _feed(self, worker: WorkerProcess) -> None:
        backlog, has_time = self._backlog, time.monotonic() <= self._last_start
        if not worker.pid:
            coming = sum(each.stage in (st.LOADING, st.WAITING) for each in self._workers)
            if has_time and (backlog.available > coming or backlog.is_warm):
                self._send(worker)
                worker.start()
            return
        if worker.stage != st.WAITING:
            return
        if block := worker.block:
            rest = worker.close_block()
            self._pace.note(rest.start - block.start, time.monotonic() - worker.given_at)
            backlog.put_back(rest)
            backlog.note_activity()
        in_use = {each.share for each in self._workers if each.block}
        self._pace.jobs = backlog.jobs
        counts = (1, 1) if self._check.is_open else self._pace.counts()
        may_claim = has_time and (backlog.available or (block and not backlog.is_warm))
        lease = 2 * self._pace.seconds
        if may_claim and (found := backlog.next(*counts, lease, in_use)):
            if not self._check.is_open:
                worker.shorten_journal(self._outbox)
            now = time.monotonic()
            self._first_given_at = min(self._first_given_at, now)
            worker.give(*found, min(now + lease, self._last_start))
        elif has_time and (backlog.is_warm or backlog.held):
            self._pace.forget()
        else:
            worker.end()

    def _check_node(self) -> None:
        if not self._check.is_open:
            return
        failed = sum(block.size for each in self._workers for block in each.unsent)
        is_busy = any(each.stage in (st.LOADING, st.WORKING) for each in self._workers)
        if any(each.state[st.SUCCEEDED] for each in self._workers):
            self._check.note_success()
        elif any(each.state[st.LONGEST] > node_check.AT_ONCE for each in self._workers):
            self._check.is_open = False
        elif failed >= node_check.FAILURES_TO_SUSPECT or (failed and not is_busy):
            has_memory = self._outbox.sees_earlier_starts or self._limits.starts <= 1
            if self._check.should_leave(has_memory):
                print(f"Its first inputs failed at once on {self._limits.node}.", file=sys.stderr)
                raise Leaving(BAD_NODE)

    def _send(self, only: WorkerProcess | None = None) -> None:
        """The pause grows, so that a long job does not make a file for each result."""
        now = time.monotonic()
        pause = _MIN_PAUSE if self._config["keep_warm"] else (now - self._began) / 10
        is_due = now > self._sent_at + min(max(pause, _MIN_PAUSE), _MAX_PAUSE)
        self._sent_at = now if is_due else self._sent_at
        for worker in () if self._check.is_open else [only] if only else self._workers:
            if is_due or only or not worker.block:
                worker.send(self._outbox)

    def _leave(self, leaving: Leaving) -> int:
        backlog, outbox = self._backlog, self._outbox
        for worker in self._workers:
            if worker.pid:
                worker.kill()
            if worker.block:
                backlog.keep(worker.close_block())
            if leaving.code == BAD_NODE or self._check.is_open:
                backlog.held += worker.unsent
            else:
                worker.send(outbox)
        is_left = backlog.close(leaving.kept)
        outbox.close()
        if leaving.code or is_left:
            return leaving.code or QUEUE_AGAIN
        if outbox.failed:
            print(
                f"{outbox.failed} of its inputs failed. See: jupyter-condor runs", file=sys.stderr
            )
        # DAGMan would not start the later steps, which have work with the other inputs.
        return int(outbox.failed > 0 and "step" not in self._config)


def _is_whole_job_ending(code: int) -> bool:
    """A node ends a job's processes one by one. If the child is first, no input is to blame."""
    is_killed = -code in (signal.SIGKILL, signal.SIGTERM)
    return is_killed and signal.sigtimedwait({signal.SIGTERM}, _OWN_SIGNAL_TIMEOUT) is not None


def _describe(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
