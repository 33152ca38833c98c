import asyncio
import concurrent.futures
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
import pytest

import jupyter_condor as jc
from support import eventually


def test_futures_asyncio_and_dask(pool):
    async def from_a_loop(executor):
        return await asyncio.get_running_loop().run_in_executor(executor, pow, 2, 10)

    with pool.executor(max_running=2) as executor:
        futures = [executor.submit(int, str(n), base=16) for n in range(200)]
        raises, dies = executor.submit(int, "x"), executor.submit(os.abort)
        stays = executor.submit(id, threading.Lock())
        done = concurrent.futures.as_completed(futures)
        assert sorted(each.result() for each in done) == [int(str(n), 16) for n in range(200)]
        assert isinstance(raises.exception(), ValueError)
        assert isinstance(raises.exception().__cause__, jc.TaskFailed)
        assert "SIGABRT" in str(dies.exception())
        assert "cannot be sent" in str(stays.exception())
        assert asyncio.run(from_a_loop(executor)) == 1024
        total = dask.delayed(sum)([dask.delayed(lambda x: x + 1)(n) for n in range(5)])
        assert dask.compute(total, scheduler=executor) == (15,)
    assert pool.runs() == []
    assert "jupyter-condor-executor" not in [each.name for each in threading.enumerate()]
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


def test_a_held_job_fails_its_futures_and_shutdown_removes_jobs(pool):
    with pool.executor(hold=True) as executor:
        assert isinstance(executor.submit(int).exception(), jc.JobHeld)
    executor = pool.executor(max_running=1)
    running = executor.submit(time.sleep, 600)
    eventually(lambda: pool.jobs("running"))
    waiting = executor.submit(int)
    time.sleep(0.5)
    executor.shutdown(cancel_futures=True)
    assert waiting.cancelled()
    assert isinstance(running.exception(), concurrent.futures.CancelledError)
    eventually(lambda: len(pool.jobs()) == 0)


def test_only_the_call_that_passes_its_memory_fails(pool):
    def hungry(n):
        data = b"x" * ((300 << 20) * (n == 1))
        time.sleep(600 * bool(data))
        return n

    with pool.executor(request_memory="128MB", max_running=2) as executor:
        futures = [executor.submit(hungry, n) for n in range(6)]
    error = futures.pop(1).exception()
    assert [each.result() for each in futures] == [0, 2, 3, 4, 5]
    assert isinstance(error, jc.JobHeld)
    assert "memory" in error.message
    assert "run." not in error.hint


def test_forks_during_a_submit_and_a_process_that_is_ended(pool):
    code = """
import os, sys, time, jupyter_condor as jc
executor = jc.Pool().executor()
future = executor.submit(pow, 2, 5)
while not future.done():
    if not os.fork():
        sys.stdin.read()
        os._exit(0)
    time.sleep(0.04)
executor.submit(lambda: open("started", "w") and time.sleep(600))
while not os.path.exists("started"):
    time.sleep(0.05)
if not os.fork():
    sys.stdin.read()
    os._exit(0)
print(future.result(), flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "32\n"
            assert (len(pool.runs()), len(pool.jobs("running"))) == (1, 1)
        finally:
            process.send_signal(signal.SIGTERM)
        eventually(lambda: (pool.runs(), len(pool.jobs())) == ([], 0))


def job_id():
    return next(each for each in open(os.environ["_CONDOR_JOB_AD"]) if "GlobalJobId" in each)


def test_later_calls_go_to_the_waiting_job_with_their_own_globals(pool, local_module):
    def in_script(source, **variables):
        main = vars(sys.modules["__main__"])
        main.update(variables)
        return eval(source, main)

    local_module("grows.py", "def f(): return 1")
    with pool.executor() as executor:
        first = executor.submit(job_id).result()
        for scale in (2, 3):
            assert executor.submit(in_script("lambda: scale_", scale_=scale)).result() == scale
        error = executor.submit(lambda: 1 // 0).exception()
        assert (type(error), "1 // 0" in error.__cause__.traceback) == (ZeroDivisionError, True)
        assert "SIGABRT" in str(executor.submit(os.abort).exception())
        assert executor.submit(job_id).result() == first
        folder = pool.load(pool.runs()[0].name).folder
        eventually(lambda: not list(folder.glob("*/*-calls-*")))
        # The waiting job lacks this module, and later has an old version of it.
        module = importlib.import_module("grows")
        assert executor.submit(module.f).result() == 1
        local_module("grows.py", "def f(): return 22")
        assert executor.submit(importlib.reload(module).f).result() == 22
    del sys.modules["__main__"].scale_
    assert (pool.runs(), len(pool.jobs("running"))) == ([], 0)


def test_waiting_jobs_leave_after_their_time_and_do_not_delay_an_exit(pool):
    with pool.executor(keep_warm=0.5) as executor:
        first = executor.submit(job_id).result()
        eventually(lambda: (pool.runs(), len(pool.jobs())) == ([], 0))
        assert executor.submit(job_id).result() != first
    code = "import jupyter_condor as jc; jc.Pool().executor(keep_warm='1h').submit(int).result()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    eventually(lambda: (pool.runs(), len(pool.jobs())) == ([], 0))
    with pytest.raises(jc.InvalidInput, match="more than an hour"):
        pool.executor(keep_warm="2h")


def test_calls_that_come_one_by_one_still_run_side_by_side(pool):
    def meet(n):
        Path(f"here-{n}").touch()
        while len(list(Path().glob("here-*"))) < 3:
            time.sleep(0.02)
        return n

    with pool.executor() as executor:
        futures = []
        for n in range(3):
            futures.append(executor.submit(meet, n))
            eventually(Path(f"here-{n}").exists)
        assert [each.result() for each in futures] == [0, 1, 2]
        removed = executor.submit(lambda: Path("last").touch() or time.sleep(600))
        eventually(Path("last").exists)
        pool.jobs().remove()
        assert removed.exception().kind == "removed"
