"""What the soak looks for afterwards. Each function returns what it finds."""

import os
import re
import time
from pathlib import Path

import psutil

from jupyter_condor.waiting import attempts


def tracebacks(log):
    return re.findall(r"(?ms)Traceback.*?(?=^\[|\Z)", log.read_text())


def strays(home, *allowed):
    """The processes that work for the user whose state folder is `home`."""
    found = psutil.process_iter(["environ", "cwd", "cmdline"])
    marked = [p for p in found if str(home) in str(p.info) and p.pid not in (os.getpid(), *allowed)]
    return [process.info["cmdline"] for process in marked]


def drafts(*folders):
    """Sockets, and all that has the name of something half written."""
    names = re.compile(r"\.draft-|\.jupyter-condor-|\..*\.(draft|earlier)$|replacement-")
    return [
        os.path.join(at, name)
        for folder in folders
        for at, inner, files in os.walk(folder)
        for name in inner + files
        if names.match(name) or Path(at, name).is_socket()
    ]


def descriptors(processes):
    """By name, the fewest that each has in a second. A request that is under way holds a few."""
    samples = []
    for _ in range(10):
        samples.append({name: each.num_fds() for name, each in processes.items()})
        time.sleep(0.1)
    return {name: min(each[name] for each in samples) for name in processes}


def none_left(find, timeout=60):
    """Wait until `find` returns nothing, and otherwise show what it returns."""
    for _ in attempts(timeout, shortest=0.25, longest=1):
        if not (found := find()):
            return
    raise AssertionError(f"After {timeout} s: {found}")
