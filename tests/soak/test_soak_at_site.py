"""The soak on the test site: from a hub, and from a laptop over ssh."""

import collections
import contextlib
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import jupyter_condor as jc
import leaks
from faults import ROUNDS, SEED
from jupyter_condor.access import login_status
from jupyter_condor.personal import processes
from jupyter_condor.schedd import rows
from leaks import none_left
from site_faults import SiteFaults
from site_lab import SHARED_HUB, SPOOLING_HUB
from site_workload import SiteWorkload
from ssh_lab import HOST, login_process
from support import eventually
from workload import say

LAPTOP = "laptop"
COMMON = ["lose-node", "fill-user", "kill-build", "pause-server", "cut-tunnel", "pause-tunnel"]
COMMON += [
    f"{h}-{w}" for h in ("kill", "pause") for w in ("schedd", "collector", "master", "worker")
]
OF_SSH = ["cut-link", "kill-login", "pause-login", "kill-agent", "pause-agent"]
FAULTS = {
    LAPTOP: [*COMMON, "fill-ap", *OF_SSH],
    SPOOLING_HUB: [*COMMON, "fill-ap"],
    SHARED_HUB: COMMON,  # The access point writes to the user's own disk.
}
ONE_ROUND = {
    LAPTOP: ["cut-link", "fill-user", "fill-ap"],
    SPOOLING_HUB: ["kill-build", "lose-node"],
}
ENDS_JOBS = {"lose-node", "kill-master"}


def plan(shape, rng):
    """The server is killed first, so that one server lives through all the rest."""
    if chosen := os.environ.get("SOAK_FAULTS"):
        return [each for each in chosen.split() if each in ("kill-server", *FAULTS[shape])]
    if ROUNDS == 1:
        return ONE_ROUND[shape]
    each = FAULTS[shape]
    return ["kill-server", *(f for _ in range(ROUNDS // 2) for f in rng.sample(each, len(each)))]


@pytest.mark.timeout(600 + 900 * ROUNDS)
@pytest.mark.parametrize("shape", ONE_ROUND if ROUNDS == 1 else FAULTS)
def test_nothing_is_lost_doubled_or_left_behind_at_a_site(shape, small_site, tmp_path):
    lab, sshd, disks = small_site(shape)
    home, rng = Path.cwd().parent, random.Random(f"{SEED} {shape}")
    with contextlib.ExitStack() as undo:
        pool = undo.enter_context(jc.Pool())
        work = SiteWorkload(pool, lab, tmp_path, has_pipelines=shape != SPOOLING_HUB)
        trouble = SiteFaults(lab, sshd, disks, work, rng)
        steps, counts = plan(shape, rng), []
        if "kill-build" in steps:
            trouble.kill_a_build("early-0")  # This layer is then built again.
        work.start_server()
        undo.callback(lambda: work.server.__exit__())
        pool.build_environment()
        work.start_kernel()
        work.run_cell()
        for step, fault in enumerate(steps):
            say(f"{time.strftime('%T')} {shape}, {step + 1} of {len(steps)}: {fault}")
            live_through(fault, step, work, trouble, rng)
            ours = {"server": work.process, "client": psutil.Process()}
            ours |= {"login process": login_process(), "agent": trouble.agent()} if sshd else {}
            counts.append(leaks.descriptors(ours))
            counts[-1]["client"] -= 2 * sshd.link.connections if sshd else 0  # They are the link's.
        say(f"{shape}, descriptors: {counts[0]} → {counts[-1]}")
        check_descriptors(counts)
        assert work.server.request(f"api/kernels/{work.kernel}", "DELETE")[0] == 204
        others = f"{rows.KEPT_LAYERS} is undefined"  # A spooled environment stays for a day.
        none_left(lambda: lab.tool("condor_q", "-const", others, "-af:j", "Cmd", "HoldReason"))
        check_jobs(lab, work, steps)
        for each in (*work.runs.values(), *work.pipelines.values()):
            each.delete()
        check_deleted(lab, pool, home, sshd)
        none_left(work.wrong_files)
    if sshd:
        jc.disconnect()
        none_left(lambda: [each.cmdline() for each in sshd.processes()])
        none_left(lambda: sshd.run("find /tmp /var/tmp -maxdepth 1 -name '*condor*'"))
        none_left(lambda: os.path.exists(login_status.socket_of(HOST)))
    none_left(lambda: leaks.strays(home))
    assert leaks.drafts(home, *disks.values()) == []
    assert [*Path(os.environ["TMPDIR"]).iterdir()] == []
    logs = [*tmp_path.glob("server-*.log"), *home.glob("state/ssh/*/log")]
    assert [each for log in logs for each in leaks.tracebacks(log)] == []
    say(f"{time.strftime('%T')} {shape}: {len(work.files)} files are right, and nothing is left")


def live_through(fault, step, work, trouble, rng):
    eventually(lambda: work.submit(step, "early"))
    eventually(lambda: work.is_running(step), 120)
    may_end, has_server = fault in ENDS_JOBS, fault != "kill-server"
    with ThreadPoolExecutor() as threads:
        meanwhile = [threads.submit(work.run_cell, 2, may_end)] if has_server else []
        time.sleep(0.5)
        # Some submits are under way as the fault begins, and some begin during it.
        late = None
        if not fault.startswith(("fill", "kill-build", "cut-link")) and rng.random() < 0.5:
            late = threads.submit(work.submit, step, "late")
            time.sleep(rng.uniform(0, 1))
        with trouble.inject(fault, step):
            work.let_finish(step)
            meanwhile += [threads.submit(work.poll)] if has_server else []
            meanwhile.append(late := late or threads.submit(work.submit, step, "late"))
            time.sleep(rng.uniform(3, 6))
            if fault.startswith("fill"):
                late.result(120)
        for each in meanwhile:
            each.result()
    eventually(lambda: work.submit(step, "late"))
    work.mend_kernel()
    work.finish(step)
    work.run_cell(may_end=may_end)  # A kernel can outlive the access point by some seconds.
    work.mend_kernel()
    none_left(work.wrong_files, 90)


def check_descriptors(counts):
    """A leak only grows, so the most at the start is compared with the fewest at the end."""
    third = max(len(counts) // 3, 1)
    for name in counts[0]:
        early, late = ([each[name] for each in part] for part in (counts[:third], counts[-third:]))
        assert min(late) <= max(early) + 6, (name, counts)  # A spare worker takes three.


def check_jobs(lab, work, steps):
    """The schedd's own history must have one job for each item, each map and each step."""
    (file,) = lab.access_point.disk.glob("**/history")
    text = lab.tool("condor_history", "-file", file, "-json")
    ads = {ad["GlobalJobId"].rpartition("#")[0]: ad for ad in json.loads(text)}
    # A submit whose input could not be spooled removes its jobs before they can start.
    ran = {id: ad for id, ad in ads.items() if ad.get("NumJobStarts") or ad["JobStatus"] != 3}
    plain = sorted(id for id, ad in ran.items() if ad["Cmd"].endswith("job.sh"))
    assert plain == sorted(id for batch in work.batches.values() for id in batch)
    assert {(ran[id]["JobStatus"], ran[id]["ExitCode"]) for id in plain} == {(4, 0)}
    of_runs = collections.Counter(ad["JobBatchName"] for ad in ran.values() if ad.get(rows.RUN))
    parts = [name + part for name in work.pipelines for part in ("", "/square", "/all")]
    assert of_runs == dict.fromkeys([*work.runs, *parts], 1)
    calls = work.calls()
    may_repeat = {str(n) for n, fault in enumerate(steps) if fault in ENDS_JOBS or "fill" in fault}
    repeated = [label for label, nodes in calls.items() if nodes[1:]]
    assert [e for e in repeated if e.split("-")[1].partition("/")[0] not in may_repeat] == []


def check_deleted(lab, pool, home, sshd):
    """With the runs deleted and the kernel shut down, no machine has anything of them."""
    states = [home / "state"]
    states += [sshd.outside(pool.site.ssh.path_there(home / "state"))] if sshd else []
    kinds = ("runs", "pipelines", "kernels", "spooled/*")
    none_left(lambda: [p for state in states for kind in kinds for p in state.glob(f"{kind}/*")])
    none_left(lambda: [p for node in lab.nodes for p in node.disk.glob("execute/dir_*")])
    daemons = {"master", "startd", "procd"}
    none_left(
        lambda: [
            p for node in lab.nodes for p in node.processes() if processes.role(p) not in daemons
        ]
    )
