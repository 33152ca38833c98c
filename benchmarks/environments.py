"""Sending an environment, beside conda-pack, and sending files, on the test site's bare nodes.

Usage: python benchmarks/environments.py
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jupyter_condor as jc
from jupyter_condor.environments import archive, building
from jupyter_condor.environments.cache import Cache
from jupyter_condor.environments.contents import Contents
from jupyter_condor.personal.progress import silent
from jupyter_condor.settings import CondorSettings
from python_environments import UV, fill_slot, from_conda_forge, project, run, write
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB, SiteLab

PACKAGES = ("numpy", "scipy", "pandas", "matplotlib", "ipykernel")
IMPORTS = "import numpy, scipy.linalg, pandas, matplotlib.pyplot, ipykernel"
RUNS, FILES, MB = 3, 1000, 1 << 20
MAP_OVER_FILES = """
import glob, os, sys
import jupyter_condor as jc
run = jc.Pool().map(os.path.getsize, glob.glob(sys.argv[1] + "/*"), python=sys.argv[2])
assert run.results() == [int(sys.argv[1])] * 1000
sent = sum(job.ad["BytesRecvd"] for job in run.jobs.wait())
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(len(run.jobs), sent, int(peak) / 1024)
"""
Figures = tuple[float, float, float]  # The size in MB, and the seconds to build and to unpack.


def timed(step: Callable[[], object]) -> float:
    os.sync()
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def with_conda_pack(prefix: Path, work: Path) -> Figures:
    packed, program = work / "env.tar.gz", Path(sys.executable).with_name("conda-pack")
    build = timed(lambda: run(program, "--quiet", "--prefix", prefix, "--output", packed))
    unpack = timed(
        lambda: run("sh", "-c", "tar -xf env.tar.gz && bin/python bin/conda-unpack", cwd=work)
    )
    run(work / "bin/python", "-c", IMPORTS)
    return packed.stat().st_size / MB, build, unpack


def with_layers(prefix: Path, work: Path) -> Figures:
    cache = Cache(CondorSettings(environment_cache=str(work / "cache")))

    def layers() -> building.Environment:
        return building.build(Contents(str(prefix / "bin/python")), cache, silent)

    build = timed(layers)
    slot = fill_slot(work / "slot", layers(), cache)
    unpack = timed(lambda: run("sh", "-c", archive.activation(), cwd=slot))
    run(slot / ".jupyter-condor-env/bin/python", "-c", IMPORTS)
    return sum(each.size for each in layers().layers) / MB, build, unpack


def beside_conda_pack(root: Path, conda: Path, venv: Path) -> None:
    ways = {
        "conda-pack": (with_conda_pack, conda),
        "Ours, from that conda environment": (with_layers, conda),
        "Ours, from a venv that uv filled": (with_layers, venv),
    }
    runs: dict[str, list[Figures]] = {name: [] for name in ways}
    for _ in range(RUNS):
        for name, (way, prefix) in ways.items():
            runs[name].append(way(prefix, Path(tempfile.mkdtemp(dir=root))))
    medians = {
        name: list(map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()
    }
    print("| | Size | Build | Unpack |\n|---|---|---|---|")
    for name, (size, build, unpack) in medians.items():
        shares = [a / b for a, b in zip(medians[name], medians["conda-pack"], strict=True)]
        cells = (f"{size:.0f} MB", f"{build:.1f} s", f"{unpack:.1f} s")
        print(f"| {name} |", *(f"{c} ({s:.2f}×) |" for c, s in zip(cells, shares, strict=True)))
    print("| Target | 0.7× | 0.5× | 0.3× |\n")


def log_in(lab: SiteLab, shape: str) -> jc.Pool:
    login = lab.login(shape)
    os.environ.update(login.env)
    os.environ.pop("JUPYTER_CONDOR_POOL", None)
    os.chdir(login.folder)
    return jc.Pool()


def later_maps(lab: SiteLab, shape: str, venv: Path, mine: Path) -> None:
    pool = log_in(lab, shape)

    def submit(**options: object) -> jc.Run:
        return pool.map(abs, range(8), chunksize=1, requirements="false", **options)

    def seconds(**options: object) -> float:
        return statistics.median(timed(lambda: submit(**options)) for _ in range(5))

    sent = {"python": venv, "send_environment": True}
    submit(**sent)
    first = {each.name for each in jc.list_layers()}
    added = seconds(**sent) - seconds(python=lab.python)
    assert {each.name for each in jc.list_layers()} == first
    write(mine, {"src/mine/__init__.py": f"SHAPE = {shape!r}"})
    new = submit(**sent).status().size + sum(
        e.size for e in jc.list_layers() if e.name not in first
    )
    print(f"{shape}: a second map of 8 jobs builds nothing, and adds {added:.2f} s (target 0.5 s).")
    print(f"{shape}: after an edit, {new / MB:.2f} MB are new, with the run's own (target 1 MB).")
    lab.clear()


def many_files(lab: SiteLab) -> None:
    log_in(lab, ON_ACCESS_POINT)
    for size in (1024, MB):
        os.mkdir(str(size))
        for number in range(FILES):
            Path(str(size), str(number)).write_bytes(os.urandom(size))
        said = subprocess.check_output(
            [sys.executable, "-c", MAP_OVER_FILES, str(size), lab.python]
        )
        jobs, sent, memory = map(float, said.split())
        print(
            f"{FILES:,} files of {size // 1024:,} KB in {jobs:.0f} jobs: {sent / MB:,.0f} MB were "
            f"sent, and the client took {memory:.0f} MB."
        )


def main() -> None:
    jc.PersonalPool().install()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        conda, venv = root / "conda", root / "venv"
        # conda-forge's `matplotlib` would bring Qt, which the wheel does not.
        of_conda = (each.replace("matplotlib", "matplotlib-base") for each in PACKAGES)
        from_conda_forge(conda, "python=3.12", *of_conda)
        run(UV, "venv", "--python", sys.executable, venv)
        run(UV, "pip", "install", "--python", venv / "bin/python", *PACKAGES)
        print(f"{os.cpu_count()} cores, the median of {RUNS} runs\n")
        beside_conda_pack(root, conda, venv)
        mine = project(root, "mine", {"src/mine/__init__.py": ""}, backend="hatchling")
        run(UV, "pip", "install", "--python", venv / "bin/python", "-e", mine)
        (root / "site").mkdir()
        with SiteLab(root / "site").running() as lab:
            for shape in (ON_ACCESS_POINT, SPOOLING_HUB):
                later_maps(lab, shape, venv, mine)
            many_files(lab)


if __name__ == "__main__":
    main()
