"""`watch` and `logs -f`."""

import os
import pty
import subprocess
import sys
from pathlib import Path

from support import NEVER_STARTS, cli, eventually, gated


def start(*words, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-m", "jupyter_condor", *map(str, words)], text=True, **options
    )


def test_logs_follow_to_the_end(pool):
    job = pool.submit(gated("echo begun"))[0]
    with start("logs", "-f", job.id) as process:
        assert process.stdout.readline() == "begun\n"
        Path("gate").touch()
        assert (process.stdout.read(), process.wait()) == ("done\n", 0)


def test_logs_do_not_wait_on_a_held_job(pool):
    job = pool.submit(NEVER_STARTS | {"hold": True})[0]
    assert "is held" in cli("logs", "-f", job.id, code=1).stderr


def test_an_unflushed_python_job_can_be_followed_or_says_why_not(pool):
    Path("a.py").write_text("import time; print('begun'); time.sleep(600)")
    ours = pool.submit(
        {"executable": sys.executable, "arguments": ["a.py"], "transfer_executable": False}
    )[0]
    theirs = pool.submit(f"executable = {sys.executable}\narguments = a.py\noutput = out\nqueue")[0]
    assert eventually(ours.stdout) == "begun\n"
    assert "buffer" in eventually(lambda: theirs.status == "running" and theirs.read().note)


def test_watch_prints_a_line_for_each_change_in_a_pipe(pool):
    job = pool.submit(gated() | {"hold": True})[0]
    with start("watch") as process:
        try:
            assert f"{job.id} held" in process.stdout.readline()
            job.release()
            Path("gate").touch()
            assert any(f"{job.id} completed exit code 0" in line for line in process.stdout)
        finally:
            process.terminate()


def test_watch_draws_a_table_on_a_terminal_and_ends_with_its_jobs(pool):
    jobs = pool.submit(gated() | {"queue": 2})
    ours, theirs = pty.openpty()
    with start(
        "watch", jobs.ids[0].cluster, stdout=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = b""
        for wanted in (b"2 jobs: 2 running", b"2 jobs: 2 completed"):
            while wanted not in screen:
                screen += os.read(ours, 4096)
            Path("gate").touch()
        assert process.wait() == 0
    os.close(ours)
    assert b"STATUS" in screen
