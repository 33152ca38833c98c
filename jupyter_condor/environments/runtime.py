"""The Python that a job of ours runs with, and the container around it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import CondorError, InvalidInput
from ..personal import image
from ..submitfile import quoting
from ..submitfile.keys import in_submit_language
from ..submitfile.statements import words
from . import disk, input_files
from .archive import ARCHIVE, LAUNCHER

if TYPE_CHECKING:  # Jupyter loads this module at each start.
    from ..tracking.pool_connection import PoolConnection

HOST_IMAGE = "host"
AUTO_IMAGE = "auto"
# Our launcher is the job's executable, so the user cannot set these keys.
RESERVED_KEYS = {"executable", "arguments", "args", "initialdir", "queue", "transfer_executable"}
RESERVED_KEYS |= {"should_transfer_files", "universe", "container_image", "transfer_output_remaps"}
_PACKED = re.compile(r"\.(tar|tgz|tar\.(gz|bz2|xz|zst))$")
_MERGED = ("transfer_input_files", "transfer_output_files", "environment")


@dataclass(frozen=True)
class Runtime:
    image: str | None
    python: str

    @classmethod
    def of(cls, image: str, python: str | None, submit: Mapping[str, Any]) -> Runtime:
        """Check the choices. The default Python is this one, or the image's own `python3`."""
        checked = _checked_image(image)
        ours = checked in (None, HOST_IMAGE, AUTO_IMAGE) and not names_an_image(submit)
        return cls(checked, _checked_python(python or (sys.executable if ours else "python3")))

    @property
    def packed(self) -> bool:
        """Whether `python` is an archive of a whole environment, which is sent with the job."""
        return bool(_PACKED.search(self.python))

    def submit_keys(
        self,
        pool: PoolConnection,
        given: Mapping[str, Any],
        folder: Path,
        files: Sequence[str],
        staged_in: str = "",
        also_bound: Sequence[str | Path] = (),
        iwd: Path | None = None,
        spool: bool = False,
        environment_bytes: int = 0,
    ) -> dict[str, Any]:
        """Merge the user's submit keys, whose paths start from `folder`, with ours.

        `files` are our inputs. The launcher and the archive are in the folder `staged_in`.
        `also_bound` are more paths of this machine that an image is to see. `iwd` is the folder
        that the job is submitted from, and `spool` whether it is spooled. `environment_bytes` is
        the disk that an environment needs, if one is sent.
        """
        user_keys = in_submit_language(pool.site.submit_defaults | dict(given))
        ours, iwd = [os.path.join(staged_in, ARCHIVE), *files], folder if staged_in else iwd
        arguments = [self.python]
        if self.packed:
            arguments = ["python3", os.path.basename(self.python)]
            packed = quoting.literal(quoting.file_name(self.python, "The packed environment"))
            ours.append(packed)
        variables = list(words("environment", user_keys.get("environment", "")))
        # Newer starters replace HOME, and the launcher puts it back.
        variables += [
            w.replace("HOME=", "JC_HOME=", 1) for w in variables if re.match("'?HOME=", w)
        ]
        variables += ["JC_TRY_PYTHON=1"] * (is_ours(self.python) and not pool.site.personal)
        bound = any(image.BIND_VARIABLE in each for each in variables)
        if self.image and not bound and (self.image == HOST_IMAGE or pool.site.personal):
            binds = quoting.environment({image.BIND_VARIABLE: self._binds([folder, *also_bound])})
            variables += words("environment", binds)
        inputs = input_files.submit_keys(user_keys, folder, ours, iwd, staged_in, spool)
        if not (pool.site.personal or {"request_disk", "requestdisk"} & set(user_keys)):
            unpacked = disk.unpacked_size(self.python) if self.packed else environment_bytes
            sent = inputs["transfer_input_files"]
            inputs["request_disk"] = disk.request_for(sent, iwd or folder, unpacked)
        return {key: value for key, value in given.items() if key.lower() not in _MERGED} | {
            "universe": "vanilla",
            **self._container_keys(pool),
            "executable": os.path.join(staged_in, LAUNCHER),
            "transfer_executable": True,
            "arguments": arguments,
            "environment": f'"{" ".join(variables)}"',
            "should_transfer_files": "YES",
            **inputs,
        }

    def _binds(self, paths: Sequence[str | Path]) -> str:
        is_host = self.image == HOST_IMAGE
        ours = not self.packed and (is_host or os.path.isabs(self.python))
        python = image.python_folders(self.python) if ours else []
        return image.binds([*python, *paths], system=is_host)

    def _container_keys(self, pool: PoolConnection) -> dict[str, Any]:
        if not self.image:
            return {}
        personal = pool.site.personal
        if personal and (reason := personal.status().no_containers):
            raise CondorError(reason, "To run without a container, choose the image `none`.")
        named = str(_host_image()) if self.image == HOST_IMAGE else self.image
        if attribute := pool.settings.kernel_image_attribute:
            return {f"MY.{attribute}": quoting.literal(quoting.classad_string(named, "The image"))}
        value = quoting.literal(f"{named}/" if os.path.isdir(named) else named)
        keys: dict[str, Any] = {"universe": "container", "container_image": value}
        if "://" not in named:
            keys["transfer_container"] = not personal and os.path.isfile(named)
        return keys


def is_ours(python: str) -> bool:
    """Whether it is the Python of this process, under any of its names."""
    return os.path.dirname(python) == os.path.dirname(sys.executable)


def names_an_image(submit: Mapping[str, Any]) -> bool:
    """Whether the keys set the attribute that most sites' SINGULARITY_JOB reads."""
    return any(key.lower() in ("+singularityimage", "my.singularityimage") for key in submit)


def no_image(name: str) -> InvalidInput:
    return InvalidInput(
        f"There is no image at {name}.",
        "Name a .sif file, a sandbox folder, a docker:// address, `host` or `none`.",
    )


def _checked_image(name: str) -> str | None:
    if name == "none":
        return None
    if name in (HOST_IMAGE, AUTO_IMAGE) or "://" in quoting.check_text(name, "The image's name"):
        return name
    path = os.path.expanduser(name)
    if not os.path.exists(path) and not os.path.isabs(path):
        raise no_image(name)
    image.check(path := os.path.abspath(path))
    return path


def _checked_python(python: str) -> str:
    path = os.path.abspath(os.path.expanduser(quoting.check_text(python, "The path")))
    if _PACKED.search(python) and not os.path.isfile(path):
        raise InvalidInput(
            f"There is no packed environment at {path}.",
            "Check the path, or make the archive with conda-pack.",
        )
    inside = os.path.join(path, "bin", "python")
    if os.path.isfile(inside):  # The folder of a venv or a conda environment.
        return inside
    if "/" in python and os.path.isdir(path):
        raise InvalidInput(
            f"{path} is a folder with no bin/python in it.",
            "Name a Python program, or the folder of a venv or a conda environment.",
        )
    return path if "/" in python or _PACKED.search(python) else python


def _host_image() -> Path:
    from ..personal import apptainer

    if image.location().is_dir():
        return image.location()
    if program := apptainer.find():
        return image.build(program)
    raise CondorError("The host image needs Apptainer.", "Run: jupyter-condor pool install")
