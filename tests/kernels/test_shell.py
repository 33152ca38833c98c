import os
import sys
from pathlib import Path

import pexpect

from support import cli, eventually, tool


def terminal(*words):
    command = ["-m", "jupyter_condor", "shell", *words]
    env = os.environ | {"TERM": "dumb"}
    return pexpect.spawn(sys.executable, command, env=env, timeout=90, encoding="utf-8")


def test_a_terminal_is_a_real_pty_and_a_child_of_the_agent(start_kernel, image):
    kernel = start_kernel(image=image)
    agent = kernel.run("import os; print(os.getppid())")
    with terminal(kernel.job.id.local) as shell:
        shell.expect(r"[$#>] $")
        shell.sendline(
            "echo parent=$PPID $(test -e /etc/thin-image && echo host || echo none) $PWD"
        )
        shell.expect_exact(f"parent={agent} {image} {Path.cwd()}")
        shell.setwinsize(33, 111)
        shell.sendline(
            "until [ \"$(stty size)\" = '33 111' ]; do sleep 0.1; done; yes flood$((1+1))"
        )
        shell.expect_exact("flood2")
        shell.sendintr()
        shell.expect(r"[$#>] $", searchwindowsize=100)
        shell.sendline("exit 5")
        shell.expect(pexpect.EOF)
    assert shell.exitstatus == 5
    assert kernel.run("print(1)") == "1"


def test_a_tab_has_the_jobs_name_and_stays_to_say_why_it_ended(start_kernel, pool):
    kernel = start_kernel()
    kernel.run("1")
    title = f"\x1b]0;slot (job {kernel.job.id.local})\x07"
    with terminal("--tab", kernel.job.id.local) as shell:
        shell.expect_exact(title)
        shell.sendline(r"printf 'a\033]2;my prompt\007b'")
        shell.expect_exact(f"a{title}b")
        tool(pool, "condor_vacate_job", kernel.job.id.local)
        shell.expect("was evicted.*Press Enter")
        assert shell.isalive()
        shell.sendline()
        shell.expect(pexpect.EOF)


def test_a_closed_terminal_ends_its_shell(start_kernel):
    kernel = start_kernel()
    kernel.run("1")
    with terminal(kernel.manager.kernel_id[:8], "-c", "echo pid=$$.; exec sleep 600") as shell:
        shell.expect(r"pid=(\d+)\.")
        process = Path("/proc", shell.match[1])
        assert process.exists()
    eventually(lambda: not process.exists())


def test_a_shell_with_a_job_of_its_own(pool):
    line = 'grep ^Cpus "$_CONDOR_MACHINE_AD"; seq 50000; exit 3'
    done = cli("shell", "--cpus=2", "--memory=256MB", "-c", line, input="", code=3)
    assert done.stdout.split() == ["Cpus", "=", "2", *map(str, range(1, 50001))]
    assert "2 CPUs, 256 MB" in done.stderr
    assert len(pool.jobs()) == 0


def test_giving_up_on_a_shell_leaves_no_job(pool):
    with terminal("--cpus=10000") as shell:
        shell.expect_exact("can never start")
        shell.sendintr()
        shell.expect(pexpect.EOF)
    assert len(pool.jobs()) == 0


def test_wrong_calls(pool):
    assert "kernel status" in cli("shell", "999.0", code=1).stderr
    assert "Leave out ID" in cli("shell", "1.0", "--cpus=2", code=2).stderr
    assert "a packed environment" in cli("shell", "--python=/nope", code=1).stderr
