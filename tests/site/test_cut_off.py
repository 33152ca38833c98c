"""Work that is cut off halfway is neither lost nor doubled. The soak does much more of this."""

import functools
import tempfile
import warnings
from pathlib import Path

import pytest

import faults
import jupyter_condor as jc
import kernel_support
import soak_tasks
from site_lab import SHARED_HUB, SPOOLING_HUB
from support import eventually, script

pytestmark = pytest.mark.slow
DIES_WHILE_SPOOLING = """exec 3<&0
"{tools}/condor_submit" "$@" <&3 &
until "{tools}/condor_q" -af ProcId | grep -q 0; do :; done
kill -9 $!
sleep 60"""


def test_a_submit_that_stops_before_its_input_is_spooled_can_be_repeated(at_site, site):
    settings = {"submit_timeout": 5, "shared_with_access_point": []}
    pool, tools = (
        at_site(SPOOLING_HUB, settings=settings, wrapper=True),
        site.release.folder / "bin",
    )
    keys = {"executable": "/bin/cat", "arguments": "input", "transfer_input_files": "input"}
    working = Path("../bin/condor_submit").read_text()
    script("../bin/condor_submit", DIES_WHILE_SPOOLING.format(tools=tools))
    with Path("input").open("w") as file:
        file.truncate(20 << 30)
    with pytest.raises(jc.NoAnswer, match="Nothing was queued"):
        pool.submit(keys, check=False, idempotency_key="once")
    Path("../bin/condor_submit").write_text(working)
    Path("input").write_text("sent")
    (job,) = pool.submit(keys, check=False, idempotency_key="once")
    assert job.wait(60).stdout() == "sent"
    assert site.tool("condor_history", "-const", "JobStatus == 3", "-af", "NumJobStarts") == "0\n"


def test_a_submit_whose_schedd_dies_just_after_the_spooling_can_be_repeated(at_site, site):
    settings = {"submit_timeout": 15, "shared_with_access_point": []}
    pool = at_site(SPOOLING_HUB, settings=settings, wrapper=True)
    keys = {"executable": "/bin/cat", "arguments": "input", "transfer_input_files": "input"}
    Path("input").write_text("sent")
    working, schedd = Path("../bin/condor_submit").read_text(), site.access_point.daemon("schedd")
    real = site.release.folder / "bin/condor_submit"
    script("../bin/condor_submit", f'"{real}" "$@" && kill -9 {schedd.pid}')
    with pytest.raises(jc.Unreachable):
        pool.submit(keys, idempotency_key="once")
    Path("../bin/condor_submit").write_text(working)
    eventually(lambda: not any(each.problem for each in pool.schedds()))
    (job,) = pool.submit(keys, idempotency_key="once")
    assert job.wait(60).stdout() == "sent"


def test_a_maps_job_needs_no_file_that_a_full_disk_would_lose(at_site, site):
    pool = at_site(SHARED_HUB, no_chirp=True)
    run = pool.map(abs, [-1], python=site.python, send_environment=False)
    (job,) = run.jobs
    assert run.results(timeout=60) == [1]
    job.wait(60)
    # HTCondor deletes an output file that does not fit on the disk, so none may be an input too.
    inputs, outputs = (job.ad[name].split(",") for name in ("TransferInput", "TransferOutput"))
    (both,) = {name.strip() for name in inputs} & {name.strip() for name in outputs}
    assert eventually(lambda: Path(job.ad["Iwd"], both, "parts").read_text()) == "0.0-1"


def test_a_cut_link_leaves_no_files_of_a_kernels_forward_on_the_access_point(laptop):
    sshd = laptop()
    kernel = kernel_support.start(jc.Pool())
    try:
        assert kernel.run("print(1)") == "1"
        sshd.link.cut()
        sshd.link.restore()
        assert kernel.run("print(2)") == "2"
    finally:
        kernel.close()
    jc.disconnect()
    eventually(lambda: not sshd.run("find /tmp -maxdepth 1 -name '*condor*'"))


def test_a_maps_job_keeps_its_slot_if_it_has_results_while_the_schedd_is_down(at_site, site):
    pool, host = at_site(SHARED_HUB), site.access_point
    board = Path(tempfile.mkdtemp(dir=site.root / "software"))  # The nodes see it too.
    (calls := board / "calls").touch()
    square = functools.partial(soak_tasks.square, str(board), 0, "a")
    run = pool.map(square, range(12), max_running=1, python=site.python, send_environment=False)
    eventually(calls.read_text)
    with faults.paused(host.processes("master")):  # It would start the schedd again at once.
        with faults.killed([*host.processes("schedd"), *host.processes("shadow")]):
            (board / "open-0").touch()
        eventually(
            lambda: "Lost connection to shadow" in "".join(n.ends_of_logs() for n in site.nodes)
        )
    with warnings.catch_warnings(action="ignore"):  # The schedd may still be down.
        assert len(run.results(timeout=90)) == 12
    assert len(calls.read_text().splitlines()) == 12
