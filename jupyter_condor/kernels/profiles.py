"""Profiles: what a kernel asks of the pool. Each is stored in an ordinary kernelspec."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager

from ..errors import BadConfig, CondorError, InvalidInput, NotFound
from ..personal import apptainer
from ..personal.pool import PersonalPool
from ..queue.description import assignments
from ..queue.pool import Pool
from ..queue.quoting import check_text
from ..settings import CondorSettings
from ..units import count_of, format_size, parse_size

PROVISIONER = "jupyter-condor"
HOST_IMAGE = "host"
_VERSION = 1
_IPYKERNEL = ("-Xfrozen_modules=off", "-m", "ipykernel_launcher", "-f", "{connection_file}")
# The agent is the job, so these are not the user's to set.
_OURS = {"executable", "arguments", "args", "initialdir", "queue", "transfer_executable"}
_OURS |= {"should_transfer_files", "universe", "container_image"}


@dataclass(frozen=True)
class Profile:
    """`memory` is in MB. `pool` has `personal`, `config`, `collectors` and `schedd`."""

    cpus: int = 1
    memory: int = 2048
    image: str | None = None
    python: str = "python3"
    submit: dict[str, str] = field(default_factory=dict)
    pool: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"version": _VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Profile:
        fields = dict(stored)
        if fields.pop("version", _VERSION) != _VERSION:
            raise BadConfig("A newer jupyter-condor wrote this kernelspec.", "Upgrade this one.")
        try:
            return cls(**fields)
        except TypeError as error:
            raise BadConfig(
                f"The kernelspec's profile is broken: {error}.", "Add it anew."
            ) from None

    def open_pool(self, settings: CondorSettings) -> Pool:
        config = self.pool.get("config")
        # A personal pool under another JUPYTER_CONDOR_HOME is reached as a site's pool is.
        ours = config in (None, str(PersonalPool(settings).config_file))
        personal = bool(self.pool.get("personal")) and ours if self.pool else None
        collectors, schedd = self.pool.get("collectors"), self.pool.get("schedd")
        return Pool(collectors, schedd, personal=personal, config=config, settings=settings)


def make_profile(
    pool: Pool,
    *,
    cpus: int = 1,
    memory: str | int = "2GB",
    image: str | None = None,
    python: str | None = None,
    submit: dict[str, str] | None = None,
) -> Profile:
    """Check the choices. The personal pool's default image is `host`, if it has Apptainer."""
    if cpus < 1:
        raise InvalidInput(f"A kernel cannot have {cpus} CPUs.", "Ask for 1 or more.")
    submit = submit or {}
    assignments(submit)
    if taken := sorted(_OURS & {key.lower() for key in submit}):
        raise InvalidInput(
            f"A kernel's job cannot set {taken[0]}.", "Use --image or --python instead."
        )
    site, own = pool.site, pool.site.personal
    if image is None and own and apptainer.find() and not own.status().no_containers:
        image = HOST_IMAGE
    image = _checked_image(image, must_exist=own is not None)
    python = check_text(
        python or (sys.executable if image in (None, HOST_IMAGE) else "python3"), "The path"
    )
    where = {
        "personal": own is not None,
        "config": str(own.config_file) if own else site.config,
        "collectors": list(filter(None, site.collectors)),
        "schedd": pool.schedd_name,
    }
    python = os.path.abspath(os.path.expanduser(python)) if "/" in python else python
    return Profile(cpus, parse_size(memory, "M"), image, python, submit, where)


def _checked_image(image: str | None, must_exist: bool) -> str | None:
    if image in (None, "none"):
        return None
    if image == HOST_IMAGE or "://" in check_text(image, "The image's name"):
        return image
    path = Path(image).expanduser()
    if not path.exists() and (must_exist or not path.is_absolute()):
        raise InvalidInput(
            f"There is no image at {image}.",
            "Name a .sif file, a sandbox folder, a docker:// address, `host` or `none`.",
        )
    return os.path.abspath(path)


def add(
    name: str, profile: Profile, display_name: str | None = None, prefix: str | None = None
) -> Path:
    """Write a kernelspec for the user, or under `prefix`. Only one of ours is ever replaced."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name, re.ASCII | re.IGNORECASE):
        raise InvalidInput(
            f"{name!r} cannot be a kernel's name.", "Use letters, digits, . _ and -."
        )
    manager = KernelSpecManager()
    if name.lower() in manager.find_kernel_specs() and name.lower() not in installed():
        raise InvalidInput(f"Another kind of kernel is called {name}.", "Choose another name.")
    size = f"{count_of(profile.cpus, 'CPU')}, {format_size(profile.memory)}"
    provisioner = {"provisioner_name": PROVISIONER, "config": {"profile": profile.to_dict()}}
    spec = {
        "argv": [profile.python, *_IPYKERNEL],
        "display_name": display_name or f"{name} (HTCondor: {size})",
        "language": "python",
        "metadata": {"kernel_provisioner": provisioner},
    }
    with tempfile.TemporaryDirectory() as draft:
        os.chmod(draft, 0o755)
        Path(draft, "kernel.json").write_text(json.dumps(spec, indent=1))
        try:
            return Path(manager.install_kernel_spec(draft, name, user=not prefix, prefix=prefix))
        except OSError as error:
            raise CondorError(
                f"Cannot write the kernelspec: {error}.", "Check that folder."
            ) from None


def installed() -> dict[str, dict[str, Any]]:
    """Our kernelspecs by name, each as a row with its profile's fields."""
    found = {}
    for name, entry in sorted(KernelSpecManager().get_all_specs().items()):
        provisioner = entry["spec"].get("metadata", {}).get("kernel_provisioner", {})
        if provisioner.get("provisioner_name") == PROVISIONER:
            profile = Profile().to_dict() | provisioner.get("config", {}).get("profile", {})
            row = {"name": name, "display_name": entry["spec"]["display_name"]}
            found[name] = row | profile | {"folder": entry["resource_dir"]}
    return found


def remove(name: str) -> None:
    if name.lower() not in installed():
        raise NotFound(f"No HTCondor kernel is called {name}.", "See: jupyter-condor kernel list")
    try:
        KernelSpecManager().remove_kernel_spec(name.lower())
    except OSError as error:
        raise CondorError(f"Cannot delete the kernelspec: {error}.", "Ask its owner.") from None
