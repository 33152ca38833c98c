"""A kernel in a slot of a warm personal pool, beside a local ipykernel."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager
from large_queue import timed

import jupyter_condor as jc
from jupyter_condor.kernels import kernelspecs
from jupyter_condor.kernels.profiles import Profile, make_profile

ROUNDS = 13
KERNELS = ("python3", "none", "host")
LARGE = "display({'text/plain': 'x' * 50_000_000}, raw=True)"
STEPS = ("Start to first reply", "`1+1`", "A 50 MB output", "Restart to first reply")
BARE_JOB = "`condor_submit` to a bare job's start"
SETTLE_SECONDS = 2.5  # Until the collector has heard of the last claim.


def bare_job_start(pool: jc.Pool, profile: Profile) -> float:
    """HTCondor's own share: a job in the kernel's kind of slot, which only tells the time."""
    Path("now.sh").write_text("#!/bin/sh\nexec date +%s.%N\n")
    keys = profile.runtime.submit_keys(pool, {}, Path.cwd(), [])
    keys |= {"executable": "now.sh", "arguments": "", "transfer_input_files": ""}
    keys |= {"request_memory": profile.memory, "output": "now.out", "log": "now.log"}
    keys["transfer_output_files"] = '""'  # As for a kernel. The starter would otherwise sleep 1 s.
    text = "".join(f"{key} = {value}\n" for key, value in keys.items()) + "queue\n"
    run_tool = functools.partial(
        subprocess.run, env=os.environ | pool.site.env, text=True, check=True, capture_output=True
    )
    submit, wait = (str(pool.site.tool(name)) for name in ("condor_submit", "condor_wait"))
    submitted_at = time.time()
    run_tool([submit, "-terse", "-"], input=text)
    time.sleep(1)  # So that condor_wait takes no CPU from the start.
    run_tool([wait, "-wait", "60", "now.log"])
    return float(Path("now.out").read_text()) - submitted_at


def first_reply(client: BlockingKernelClient) -> None:
    asked = client.kernel_info()
    while client.get_shell_msg(timeout=60)["parent_header"]["msg_id"] != asked:
        pass


def connect(manager: KernelManager) -> BlockingKernelClient:
    client = manager.client()
    client.context.reconnect_ivl = 5  # Or the local kernel's figures would come in steps of 0.1 s.
    client.start_channels()
    first_reply(client)
    return client


def run(client: BlockingKernelClient, code: str) -> None:
    reply = client.execute_interactive(code, timeout=60, output_hook=lambda message: None)
    assert reply["content"]["status"] == "ok", reply


def one_round(seconds: dict[tuple[str, str], list[float]]) -> None:
    """The kernels take turns at each step, so that a slow moment of the machine hits them alike."""
    managers, clients = {name: KernelManager(kernel_name=name) for name in KERNELS}, {}

    def start(name: str) -> None:
        managers[name].start_kernel()
        clients[name] = connect(managers[name])

    def restart(name: str) -> None:
        managers[name].restart_kernel()
        clients[name] = connect(managers[name])

    for name in KERNELS:
        time.sleep(SETTLE_SECONDS)
        seconds[STEPS[0], name].append(timed(functools.partial(start, name)))
        clients[name].wait_for_ready()
    for step, code, turns, runs in ((STEPS[1], "1+1", 5, 20), (STEPS[2], LARGE, 2, 1)):
        for name in KERNELS * turns:
            work = functools.partial(run, clients[name], code)
            seconds[step, name] += [timed(work) for _ in range(runs)]
    for name in KERNELS:
        clients[name].stop_channels()
        seconds[STEPS[3], name].append(timed(functools.partial(restart, name)))
    for name in KERNELS:
        clients[name].stop_channels()
        managers[name].shutdown_kernel()


def print_row(label: str, local: float, *ours: float) -> None:
    cells = " | ".join(f"{1000 * each:,.1f} ms | {each / local:.2f}" for each in ours)
    print(f"| {label} | {1000 * local:,.1f} ms | {cells} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR", "JUPYTER_CONDOR_HOME"):
            os.environ[name] = f"{folder}/{name.lower()}"
        own, seconds = jc.PersonalPool(), collections.defaultdict(list)
        own.start()
        try:
            pool = jc.Pool(personal=True)  # Kept, with its worker, as a Jupyter server keeps it.
            profiles = {image: make_profile(pool, image=image) for image in KERNELS[1:]}
            for image, profile in profiles.items():
                kernelspecs.add(image, profile)
            one_round(collections.defaultdict(list))  # To warm the caches.
            for _ in range(ROUNDS):
                for image, profile in profiles.items():
                    time.sleep(SETTLE_SECONDS)
                    seconds[BARE_JOB, image].append(bare_job_start(pool, profile))
                one_round(seconds)
        finally:
            own.stop()
    print("| | Local | In a slot | Ratio | In Apptainer | Ratio |\n|---|---|---|---|---|---|")
    for step in STEPS:
        print_row(step, *(statistics.median(seconds[step, name]) for name in KERNELS))
    local = statistics.median(seconds[STEPS[0], KERNELS[0]])
    bare = [statistics.median(seconds[BARE_JOB, name]) for name in KERNELS[1:]]
    print(f"| {BARE_JOB} | |", *(f"{1000 * each:,.1f} ms | |" for each in bare))
    print_row("The start's floor: that and a local start", local, *(local + each for each in bare))


if __name__ == "__main__":
    main()
