"""Confinement on a real cgroup v2 kernel."""

import json
import re

PROBE = "python3 /opt/jupyter-condor/probe.py"
DELEGATED = "/sys/fs/cgroup/delegated"


def check_confined(seen):
    slot = seen["slot"]
    assert (slot["confinement"], slot["memory_limit"], slot["swap_limit"]) == ("cgroup", 256, 0)
    own = f"0::{slot['cgroup']}"
    assert [seen["kernel"], seen["detached"], seen["shell"].splitlines()[0]] == [own] * 3
    for words in ("out of memory", "asked for 256 MB", "HTCondor said", "new slot with 512 MB"):
        assert words in seen["too_much"]


def test_an_ordinary_users_personal_pool_is_confined(guest):
    script = f"""
        mkdir own; cd own
        export JUPYTER_CONDOR_POOL=personal
        trap 'jupyter-condor pool stop >&2' EXIT
        jupyter-condor pool start | grep 'in your systemd session' >&2
        {PROBE} none
    """
    seen = json.loads(guest.sh(script, "ada"))
    check_confined(seen)
    assert "/user@1001.service/" in seen["slot"]["cgroup"]


def test_only_a_delegated_cgroup_is_written_to(guest):
    choose = (
        "from jupyter_condor.personal import limits, programs; import os, pathlib, subprocess, sys;"
        "os.makedirs('pool/bin', exist_ok=True);"
        "found = limits.choose(sys.argv[1], pathlib.Path('pool'), programs.find());"
        "print(found.summary, flush=True);"
        "subprocess.run([*found.prefix, 'cat', '/proc/self/cgroup'])"
    )
    printed = guest.sh(f"""
        cd /home/ada
        ours() {{ find /sys/fs/cgroup -name daemons -not -path '*/user@1001.service/*'; }}
        (cd /root; env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS python3 -c "{choose}" auto)
        test -z "$(ours)"
        mkdir -p {DELEGATED}/login
        echo +memory > {DELEGATED}/cgroup.subtree_control
        chown -R ada {DELEGATED}
        echo $$ > {DELEGATED}/login/cgroup.procs
        setpriv --reuid ada --regid ada --init-groups --reset-env python3 -c "{choose}" {DELEGATED}
    """).splitlines()
    assert "checked once a second" in printed[0]
    assert re.fullmatch(r"0::/delegated/jupyter-condor-\w+/daemons", printed[-1])


def test_ssh_to_job_escapes_a_containers_cgroup_and_nothing_of_ours_does(root_pool):
    with root_pool.second_cpu():  # Otherwise every process would be allowed only one.
        seen = json.loads(root_pool.sh(f"mkdir site; cd site; {PROBE} host", "ada"))
    check_confined(seen)
    assert (seen["slot"]["runtime"], seen["slot"]["cpus_allowed"]) == ("apptainer", 1)
    assert seen["more"] == "300"
    assert "host image" in seen["shell"]
    escaped = re.search(r"0::(/\S+)", seen["ssh"])
    assert escaped, seen["ssh"]
    assert not escaped[1].startswith(seen["slot"]["cgroup"])


def test_a_map_gets_more_memory_after_a_kill_and_fails_only_what_needs_too_much(root_pool):
    code = (
        "import jupyter_condor as jc; "
        "run = jc.Pool().map(lambda n: len(b'x' * (n << 20)) >> 20, [1, 170, 2, 900, 3], "
        "request_memory='128MB', max_memory='256MB', max_running=1); "
        "print([getattr(each, 'kind', each) for each in run.results('return')])"
    )
    assert root_pool.sh(f'python3 -c "{code}"', "ada").strip() == "[1, 170, 2, 'memory', 3]"


def test_doctor_finds_only_the_escape_in_our_execute_config_and_swap_without_it(root_pool):
    def faults():
        report = json.loads(root_pool.sh("jupyter-condor doctor --json || true", "ada"))
        found = {each["check"] for each in report["findings"] if each["level"] != "ok"}
        return found - {"extension", "ticket"}

    assert faults() == {"attach"}
    file = "/etc/condor/config.d/99-swap.conf"
    root_pool.sh(f"echo DISABLE_SWAP_FOR_JOB = false > {file}; condor_reconfig; sleep 3")
    assert faults() == {"attach", "swap"}
    root_pool.sh(f"rm {file}; condor_reconfig")
