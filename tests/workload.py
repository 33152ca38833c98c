"""One user's work during the soak: a server, kernels, a map and plain jobs."""

import contextlib
import functools
import os
import re
import sys
import time
from pathlib import Path

import psutil

import jupyter_condor as jc
from jupyter_condor.kernels import records
from kernel_support import Page
from support import Server, children, eventually, script

INPUTS_A_STEP = 20


def say(text):
    print(text, file=sys.stderr, flush=True)  # pytest-xdist hides a worker's stdout.


say_once = functools.cache(say)


def release_held(pool):
    """Release held jobs, as a user does when the cause of the hold has gone."""
    held = pool.jobs("held", constraint="HoldReasonCode != 16")  # That is for spooling.
    for why in held.explain():
        say_once(f"    {why.summary[:300]}")
    with contextlib.suppress(jc.CondorError):
        held.release()


class Workload:
    def __init__(self, pool, steps, jobs):
        self.pool, self.server = pool, None
        self.batches = [range(step, jobs, steps) for step in range(steps)]
        self.ids = {}
        self.kernels = {}  # Each one's count of the cells that it has run.
        script("job.sh", 'echo "$1"')
        Path("out").mkdir()
        self.start_server()
        for n in range(3):
            notebook = {"path": f"{n}.ipynb", "type": "notebook", "kernel": {"name": "htcondor"}}
            self.kernels[
                self.server.request("api/sessions", "POST", notebook)[1]["kernel"]["id"]
            ] = 0
        here = Path.cwd()

        def square(x):
            while not (here / f"step-{x // INPUTS_A_STEP}").exists():
                time.sleep(0.05)
            time.sleep(0.2)
            return x * x

        inputs = range(steps * INPUTS_A_STEP)
        self.run = pool.map(square, inputs, name="soak", max_running=2, forward_ticket=True)

    def start_server(self):
        self.server = Server("jupyter_server", Path.cwd(), like=self.server).__enter__()

    @property
    def process(self):
        return psutil.Process(self.server.process.pid)

    def workers(self):
        self.pool.jobs()
        self.server.get("history")
        return children("bindings.worker") + children("bindings.worker", self.process.pid)

    def agents(self):
        found = psutil.process_iter(["cmdline", "cwd"])
        ours = [
            p for p in found if (p.info["cwd"] or "").startswith(os.environ["JUPYTER_CONDOR_HOME"])
        ]
        connected = {each.pid for each in psutil.net_connections()}
        return [
            p
            for p in ours
            if "./jupyter-condor.pyz" in str(p.info["cmdline"]) and p.pid in connected
        ]

    def tunnel_ports(self):
        return {record.fields.port for record in records.stored()}

    def submit(self, step):
        """Whether the reply said that the step's jobs are queued. A repeat must not double them."""
        Path(f"step-{step}").touch()
        description = {"executable": "job.sh", "arguments": "$(n)", "output": "out/$(n)"}
        body = {
            "description": description | {"error": "/dev/null"},
            "items": [{"n": n} for n in self.batches[step]],
            "forward_ticket": step % 4 == 0,
        }
        with contextlib.suppress(OSError):
            status, reply = self.server.api("jobs", "POST", body, {"Idempotency-Key": str(step)})
            assert status != 500, reply
            if status == 201:
                assert self.ids.setdefault(step, reply["jobs"]) == reply["jobs"]
                return True
            say(f"    refused: {reply['message'][:150]}")
        return False

    def poll(self):
        """Ask what an open panel and a live view ask. A fault may cause an error, but no crash."""
        for route in ("batches", "jobs?finished=true", "runs", "kernels", "credentials/kerberos"):
            assert self.server.api(route)[0] != 500
        self.run.status()

    def use_kernels(self, may_have_ended=False):
        for kernel, count in self.kernels.items():
            if may_have_ended and self._count(kernel, "0") != "0":
                (row,) = [k for k in self.server.get("kernels")["kernels"] if k["id"] == kernel]
                assert row["state"] == "ended", row
                say(f"    {row['summary'][:150]}")
                assert self.server.request(f"api/kernels/{kernel}/restart", "POST", {})[0] == 200
                count = 0
            assert self._count(kernel, "(n := globals().get('n', 0) + 1)") == str(count + 1)
            self.kernels[kernel] = count + 1

    def _count(self, kernel, expression):
        with Page(self.server, kernel) as page:
            output = page.output_of(page.execute(f"print({expression})"))
        # A kernel that was restarted offers the variables that it saved as its job ended.
        return re.sub(r"\[HTCondor: .* kernel restore \w+\]\n", "", output).strip()

    def drain(self, step):
        def done():
            release_held(self.pool)
            return not self.pool.jobs(constraint='regexp("job.sh$", JupyterCondorCommand ?: Cmd)')

        eventually(lambda: self.submit(step))
        eventually(done, 300)

    def footprint(self):
        """Of the server and this process: descriptors, and MB."""
        self.poll()
        samples = []
        for _ in range(10):  # A request that is under way holds a few.
            samples.append(
                [(p.num_fds(), p.memory_info().rss >> 20) for p in (self.process, psutil.Process())]
            )
            time.sleep(0.1)
        return [min(each) for each in zip(*samples, strict=True)]
