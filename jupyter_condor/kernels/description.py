"""The submit description of a kernel's job, and the files that go with it."""

from __future__ import annotations

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

from ..errors import CondorError, InvalidSubmit
from ..paths import shipped, write_private
from ..personal import apptainer, image
from ..queue import quoting
from ..queue.description import assignments
from ..queue.pool import Pool
from ..queue.statements import words
from . import tunnel
from .profiles import HOST_IMAGE, Profile

KERNEL_ID = "JupyterCondorKernel"
SECRET = "jupyter-condor-secret.json"
_AGENT = "jupyter-condor-agent.pyz"
_LAUNCHER = "jupyter-condor-kernel"


def write_files(folder: Path, secret: dict[str, Any]) -> None:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as bundle:
        bundle.write(shipped("slot/agent.py"), "__main__.py")
        for path in (
            shipped("slot/kernel.py"),
            shipped("slot/confinement.py"),
            Path(tunnel.__file__),
        ):
            bundle.write(path, path.name)
    write_private(folder / _AGENT, archive.getvalue())
    write_private(folder / _LAUNCHER, shipped("slot/launch.sh").read_bytes(), 0o700)
    write_private(folder / SECRET, json.dumps(secret))


def submit_keys(
    pool: Pool, profile: Profile, kernel_id: str, notebook_folder: Path
) -> dict[str, Any]:
    """The keys of a job that is submitted from the folder of `write_files`."""
    extra = {s.key: s.value for s in assignments(pool.settings.submit_defaults | profile.submit)}
    inputs = [name.strip() for name in extra.get("transfer_input_files", "").split(",")]
    start = quoting.literal(str(notebook_folder))
    inputs = [name if "://" in name else os.path.join(start, name) for name in inputs if name]
    variables = list(words("environment", extra.get("environment", "")))
    if profile.image == HOST_IMAGE:
        binds = image.binds([*image.python_folders(profile.python), notebook_folder])
        variables += words("environment", quoting.environment({image.BIND_VARIABLE: binds}))
    keys: dict[str, Any] = {"request_cpus": profile.cpus, "request_memory": profile.memory}
    keys |= {"output": "stdout", "error": "stderr", "transfer_output_files": '""'}
    merged = ("transfer_input_files", "environment")
    keys |= {key: value for key, value in profile.submit.items() if key.lower() not in merged}
    return keys | {
        "universe": "vanilla",
        **_container_keys(pool, profile),
        "executable": _LAUNCHER,
        "transfer_executable": True,
        "arguments": [profile.python],
        "environment": f'"{" ".join(variables)}"',
        "should_transfer_files": "YES",
        "transfer_input_files": ", ".join([_AGENT, SECRET, *inputs]),
        "encrypt_input_files": SECRET,
        f"MY.{KERNEL_ID}": quoting.literal(quoting.classad_string(kernel_id, "The kernel's id")),
    }


def _container_keys(pool: Pool, profile: Profile) -> dict[str, Any]:
    if not profile.image:
        return {}
    own = pool.site.personal
    if own and (reason := own.status().no_containers):
        raise CondorError(reason, "Or add the kernel anew with --image none.")
    if "://" in profile.image:
        return {"universe": "container", "container_image": quoting.literal(profile.image)}
    path = _host_image() if profile.image == HOST_IMAGE else Path(profile.image)
    if own and not path.exists():
        raise InvalidSubmit(f"There is no image at {path}.", "Add the kernel anew with another.")
    named = quoting.literal(f"{path}/" if path.is_dir() else str(path))
    travels = not own and path.is_file()
    return {"universe": "container", "container_image": named, "transfer_container": travels}


def _host_image() -> Path:
    if image.location().is_dir():
        return image.location()
    if program := apptainer.find():
        return image.build(program)
    raise CondorError("The host image needs Apptainer.", "Run: jupyter-condor pool install")
