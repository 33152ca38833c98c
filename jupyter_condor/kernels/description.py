"""The submit description of a kernel's job, and the files that go with it."""

from __future__ import annotations

import functools
import importlib.util
import json
from pathlib import Path
from typing import Any

from .. import errors, units
from ..credentials import mounts
from ..environments import archive
from ..paths import shipped, write_private
from ..schedd import rows
from ..sites import time_limits
from ..submitfile import quoting
from ..submitfile.keys import in_submit_language
from ..tracking.pool_connection import PoolConnection
from ..transfer import placing, sync
from . import channels, framing, messages, multipart, tunnel, variable_stream
from .profiles import Profile

KERNEL_ID = rows.KERNEL
_SECRET = "jupyter-condor-secret.json"
_EXIT_SECONDS = 120


@functools.cache
def _agent_archive() -> bytes:
    sources = {f"slot/{path.name}": path for path in shipped("slot").glob("*.py")}
    sources["__main__.py"] = sources.pop("slot/__main__.py")
    for module in (errors, units, channels, framing, messages, multipart, tunnel, placing, sync):
        sources[f"{module.__name__.replace('.', '/')}.py"] = Path(str(module.__file__))
    empty = Path(__file__).with_name("__init__.py")  # As a source, it is sent compiled.
    for package in ("jupyter_condor", "jupyter_condor/kernels", "jupyter_condor/transfer"):
        sources[f"{package}/__init__.py"] = empty
    return archive.bundle(sources | _sources_for_the_kernel(), {})


def _sources_for_the_kernel() -> dict[str, Path]:
    """They have a package of their own, because the kernel may import the real jupyter_condor."""
    stream = Path(variable_stream.__file__)
    ours = [
        *shipped("slot/in_kernel").glob("*.py"),
        stream,
        stream.parents[1] / "tasks/by_value.py",
    ]
    library = Path(str(importlib.util.find_spec("cloudpickle").origin))  # type: ignore[union-attr]
    sources = {f"in-kernel/_jupyter_condor_kernel/{path.name}": path for path in ours}
    return sources | {f"in-kernel/cloudpickle/{p.name}": p for p in library.parent.glob("*.py")}


def _folders_to_bind(notebook_folder: Path, root: Path | None) -> list[Path]:
    """The folders that a local kernel would see. An unreadable one would stop the container."""
    if root == Path("/"):  # The image has a root folder of its own.
        root = Path(*notebook_folder.parts[:2])
    return [folder for folder in (root, Path.home()) if folder and mounts.is_open(folder)]


def time_limit(pool: PoolConnection, profile: Profile) -> float | None:
    """When the agent gives up its slot. That is just before the site would end the job."""
    site = pool.site
    asked = time_limits.keys_for(site.profile, profile.time) if profile.time else {}
    keys = in_submit_language(site.submit_defaults | asked | profile.submit)
    own = keys.get(time_limits.OWN_KEY, "") if not profile.time else ""
    limits = (time_limits.granted(site.profile, keys), own.isdecimal() and int(own[:10]))
    granted = min(filter(None, limits), default=None)
    before = granted and granted - min(_EXIT_SECONDS, granted / 10)
    return min(filter(None, (profile.time, before)), default=None)


def write_files(folder: Path, secret: dict[str, Any]) -> None:
    archive.install(folder, _agent_archive())
    # Until the agent runs, the launcher would ignore the signal that `_kill_signal` chooses.
    first, rest = (folder / archive.LAUNCHER).read_text().split("\n", 1)
    write_private(folder / archive.LAUNCHER, f"{first}\ntrap 'exit 143' WINCH\n{rest}", 0o700)
    write_private(folder / _SECRET, json.dumps(secret))


def _kill_signal(pool: PoolConnection, profile: Profile) -> dict[str, str]:
    """At an eviction, the sshd of condor_ssh_to_job gets the job's signal too.

    If that is the slot's only way to us, it must outlast the signal to carry files and variables.
    """
    needs_sshd = pool.site.ssh or pool.settings.kernel_transport == "ssh"
    is_chosen = "kill_sig" in in_submit_language(pool.site.submit_defaults | profile.submit)
    return {"kill_sig": "SIGWINCH"} if needs_sshd and not is_chosen else {}


def submit_keys(
    pool: PoolConnection,
    profile: Profile,
    kernel_id: str,
    notebook_folder: Path,
    root: Path | None,
    requirement: str | None,
    room: int = 0,
) -> dict[str, Any]:
    """The keys of a job that is submitted from the folder of `write_files`.

    `root` is the Jupyter server's folder, and `requirement` is added to `requirements`. The
    environment and the copy of the folder need `room` bytes of disk.
    """
    keys: dict[str, Any] = {"request_cpus": profile.cpus, "request_memory": profile.memory}
    keys |= {"output": "stdout", "error": "stderr"}
    keys |= {"request_gpus": profile.gpus} if profile.gpus else {}
    if profile.time:
        asked = time_limits.keys_for(pool.site.profile, profile.time)
        # The agent exits at the time limit and returns its files. This key ends one that hangs.
        backstop = {"allowed_job_duration": profile.time + _EXIT_SECONDS}
        keys |= backstop if time_limits.OWN_KEY in asked else asked
    keys |= _kill_signal(pool, profile) | profile.submit
    if requirement:
        given = in_submit_language(pool.site.submit_defaults | keys)
        keys = {key: value for key, value in keys.items() if key.lower() != "requirements"}
        keys["requirements"] = f"({given.get('requirements') or 'true'}) && {requirement}"
    bound = _folders_to_bind(notebook_folder, root)
    ours = profile.runtime.submit_keys(
        pool, keys, notebook_folder, [_SECRET], also_bound=bound, environment_bytes=room
    )
    return ours | {
        "encrypt_input_files": _SECRET,
        "transfer_output_files": archive.RESULTS
        if profile.files("transfer_output_files")
        else '""',
        f"MY.{KERNEL_ID}": quoting.literal(quoting.classad_string(kernel_id, "The kernel's id")),
    }
