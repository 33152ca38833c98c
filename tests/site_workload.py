"""One user's work during the soak at a site: plain jobs, maps, a pipeline and a kernel."""

import collections
import contextlib
import functools
import re
import types
from pathlib import Path

import psutil
import traitlets

import jupyter_condor as jc
import soak_tasks
from kernel_support import Page
from support import Server, eventually, free_port, script
from workload import release_held, say

JOBS, INPUTS = 2, 4  # In each batch, and in each map.
_JOB = """echo "job/$1 $(hostname -s)" >>{board}/calls
until [ -e "{board}/open-$2" ]; do sleep 0.1; done
echo "$1"
yes "$(cat input.txt) $1" | head -n 20000 >"job-$1.txt"
"""
_CELL = """import pathlib, time
cells = [*globals().get('cells', []), {number}]
time.sleep({seconds})
pathlib.Path('cell-{number}').write_text('{number}' * 50000)
print('ran', cells)
"""


class SiteWorkload:
    """Work of the wave "early" is running as a fault begins, and "late" is submitted during it.

    `files` has the content of each file that must be in the working folder.
    """

    def __init__(self, pool, lab, logs, has_pipelines):
        self.pool, self._logs, self._has_pipelines = pool, logs, has_pipelines
        self.board = lab.root / "software/board"
        # Unpacking an environment is what costs most, so the pipeline uses the site's Python.
        self._sites_python = {"python": lab.python, "send_environment": False}
        (board := self.board).mkdir()
        self.batches, self.runs, self.pipelines, self.refusals = {}, {}, {}, []
        self.server, self._cells, self._cell_count, self._unwritten = None, [], 0, []
        (board / "calls").touch()
        script("job.sh", _JOB.format(board=board))
        Path("input.txt").write_text("made by")
        for name in ("out", "notebook"):
            Path(name).mkdir()
        self.files = {name: Path(name).read_text() for name in ("job.sh", "input.txt")}

    def start_server(self):
        """Its log must not be on the disk that is filled."""
        like = self.server or types.SimpleNamespace(token="soak-" * 4, port=free_port())
        (link := Path(f".server-{like.port}.log")).unlink(missing_ok=True)
        link.symlink_to(self._logs / f"server-{len(list(self._logs.glob('server-*')))}.log")
        self.server = Server("jupyter_server", Path.cwd(), like=like).__enter__()
        link.unlink()
        self.server.log = max(self._logs.glob("server-*"), key=lambda log: log.stat().st_ctime)

    def start_kernel(self):
        notebook = {"path": "notebook/a.ipynb", "type": "notebook", "kernel": {"name": "htcondor"}}
        self.kernel = self.server.request("api/sessions", "POST", notebook)[1]["kernel"]["id"]

    @property
    def process(self):
        return psutil.Process(self.server.process.pid)

    def calls(self):
        """For each job and input, the node of each of its starts."""
        found = collections.defaultdict(list)
        for label, node in map(str.split, (self.board / "calls").read_text().splitlines()):
            found[label].append(node)
        return found

    def submit(self, step, wave):
        """Whether all of it is queued. Whatever an earlier try has queued must not be doubled."""
        name = f"{wave}-{step}"
        tries = [self._submit_jobs, self._submit_map]
        tries += [self._submit_pipeline] * (self._has_pipelines and wave == "early")
        refused = len(self.refusals)
        for each in tries:
            try:
                each(step, name)
            except jc.CondorError as error:
                self.refusals.append(error.message)
                say(f"    {name} was refused: {error.message[:200]}")
        return len(self.refusals) == refused

    def _submit_jobs(self, step, name):
        description = {"executable": "job.sh", "arguments": f"$(n) {step}", "output": "out/$(n)"}
        description |= {"error": "/dev/null", "transfer_input_files": "input.txt"}
        items = [{"n": f"{name}-{n}"} for n in range(JOBS)]
        body = {"description": description | {"should_transfer_files": "YES"}, "items": items}
        try:
            status, reply = self.server.api("jobs", "POST", body, {"Idempotency-Key": name})
        except OSError as error:
            raise jc.CondorError(f"The server does not answer: {error}") from error
        assert status != 500, reply
        if status != 201:
            raise jc.CondorError(reply["message"])
        assert self.batches.setdefault(name, reply["jobs"]) == reply["jobs"]
        for n in (each["n"] for each in items):
            self.files |= {f"out/{n}": f"{n}\n", f"job-{n}.txt": f"made by {n}\n" * 20000}

    def _square(self, step, name):
        return functools.partial(soak_tasks.square, str(self.board), step, name)

    def _submit_map(self, step, name):
        square = self._square(step, name)
        self.runs[name] = self.pool.map(square, range(INPUTS), name=name, max_running=1)

    def _submit_pipeline(self, step, name):
        if (name := f"steps-{step}") not in self.pipelines:
            with self.pool.pipeline(name, **self._sites_python) as steps:
                squares = steps.map(self._square(step, name), range(INPUTS), max_running=1)
                steps.call(soak_tasks.gather, squares, name="all")
            self.pipelines[name] = steps

    def is_running(self, step):
        wanted = [f"job/early-{step}-{n}" for n in range(JOBS)] + [f"early-{step}/0"]
        return {*wanted, *[f"steps-{step}/0"] * self._has_pipelines} <= self.calls().keys()

    def let_finish(self, step):
        (self.board / f"open-{step}").touch()

    def poll(self):
        """Ask what an open panel and a live view ask. A fault may cause an error, but no crash."""
        for route in ("batches", "jobs?finished=true", "runs", "pipelines", "kernels"):
            status, reply = self.server.api(route)
            assert status != 500, reply
        for run in list(self.runs.values())[-2:]:
            run.status()

    def run_cell(self, seconds=0, may_end=False):
        """The kernel lists the cells that it has run, so one that is lost or doubled shows."""
        number = self._cell_count = self._cell_count + 1
        with Page(self.server, self.kernel) as page:
            output = page.run(_CELL.format(number=number, seconds=seconds), may_end)
        for note in re.findall(r"\[HTCondor: .*", output):
            say(f"    {note[:200]}")
        if may_end and "ran [" not in output:
            (row,) = eventually(self._ended_kernels, 150)
            say(f"    {row['summary'][:200]}")
            self._cells = None
            return
        self._cells.append(number)
        assert f"ran {self._cells}\n" in output, output
        self.files[f"notebook/cell-{number}"] = str(number) * 50000
        self._unwritten = re.findall(r"HTCondor: (cell-\d+) cannot be written", output)

    def _ended_kernels(self):
        """A node's processes die one by one, so a kernel can die well before its job has ended."""
        return [row for row in self.server.get("kernels")["kernels"] if row["state"] == "ended"]

    def mend_kernel(self):
        """Do what its messages have asked for."""
        if self._unwritten and self._cells is not None:
            self._unwritten = []
            with Page(self.server, self.kernel) as page:
                page.run("pass")
        if self._cells is None:
            assert self.server.request(f"api/kernels/{self.kernel}/restart", "POST", {})[0] == 200
            self._cells = []

    def _outcomes(self, run):
        def is_done():
            release_held(self.pool)
            with contextlib.suppress(TimeoutError, jc.JobHeld):
                return run.wait(2).done

        try:
            eventually(is_done, 150)
        except AssertionError as error:
            raise AssertionError(f"{run.status()}\n{self.pool.jobs()}") from error
        return sorted(run.as_completed("return"), key=lambda pair: pair[0])

    def finish(self, step):
        """Wait for the step's work, and check its results."""
        for name in (f"early-{step}", f"late-{step}"):
            self._check_results(name, self._outcomes(self.runs[name]))
        if steps := self.pipelines.get(name := f"steps-{step}"):
            ((_, gathered),) = self._outcomes(steps["all"])
            assert not isinstance(gathered, jc.TaskFailed), steps.status()
            self._check_results(name, list(enumerate(gathered)))

    def _check_results(self, name, outcomes):
        assert [index for index, _ in outcomes] == list(range(INPUTS))
        for x, result in outcomes:
            assert not isinstance(result, jc.TaskFailed), str(result)
            assert result[::2] == (x * x, traitlets.__version__)
            self.files[f"returned/{name}-{x}"] = result[1] * 8000

    def wrong_files(self):
        """Those that are missing, have the wrong content, or should not be there."""
        release_held(self.pool)
        found = {}
        for path in Path().rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                found[str(path)] = path.read_text(errors="replace")
        return {
            name: "missing" if name not in found else "wrong" if name in self.files else "extra"
            for name in found.keys() | self.files.keys()
            if found.get(name) != self.files.get(name)
        }
