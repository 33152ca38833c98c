"""Profiles, stored as ordinary kernelspecs."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel

from ..errors import CondorError, InvalidInput, NotAllowed, NotFound
from ..paths import state_folder, state_root, write_private
from ..settings import CondorSettings
from .profiles import Profile
from .questions import unit_questions
from .records import Record

PROVISIONER = "jupyter-condor"
# Jupyter connects to our own sockets, so this holds whatever kernel runs in the slot.
_ENCRYPTION = {"supported_encryption": ["curve"]}
_OFFERED = "profiles"
_LOGO = Path(__file__).with_name("logo-svg.svg")
_IPYKERNEL = ("-Xfrozen_modules=off", "-m", "ipykernel_launcher", "-f", "{connection_file}")


def add(
    name: str,
    profile: Profile,
    display_name: str | None = None,
    prefix: str | None = None,
    kernel: str | None = None,
) -> Path:
    """Install a profile as a kernelspec, which JupyterLab then offers in its launcher.

    A profile of the same name is replaced. Any other kind of kernelspec never is.

    Args:
        name: The kernel's name, of letters, digits, dots, underscores and hyphens.
        profile: What it asks of the pool, from `profiles.make_profile`.
        display_name: The launcher's label. By default it has the name and the size.
        prefix: Install it under this prefix, such as `sys.prefix`, and not only for you.
        kernel: The name of an installed kernelspec whose command runs instead of ipykernel.

    Returns:
        The kernelspec's folder.

    Raises:
        InvalidInput: The name is not allowed or is taken, or `kernel` is not installed.
        CondorError: The kernelspec cannot be written.

    Example:
        >>> kernelspecs.add("big", profiles.make_profile(pool, cpus=4, memory="8GB"))
    """
    text, manager = _spec(name, profile, display_name, kernel), KernelSpecManager()
    if name.lower() in manager.find_kernel_specs() and name.lower() not in installed():
        raise InvalidInput(
            f"A kernel that does not use HTCondor is already called {name}.", "Choose another name."
        )
    with tempfile.TemporaryDirectory() as draft:
        os.chmod(draft, 0o755)
        Path(draft, "kernel.json").write_text(text)
        shutil.copy(_LOGO, draft)
        try:
            return Path(manager.install_kernel_spec(draft, name, user=not prefix, prefix=prefix))
        except OSError as error:
            raise CondorError(
                f"Cannot write the kernelspec: {error}.", "Check that you can write to that folder."
            ) from error


def offering(settings: CondorSettings, complain: Callable[[str], None]) -> KernelSpecManager:
    """Make a kernelspec manager that also finds the profiles of the setting `kernel_profiles`.

    Args:
        settings: They hold those profiles.
        complain: It is called with a sentence about each profile that is invalid or doubtful.

    Returns:
        A manager for `installed` and `remove`.
    """
    manager = KernelSpecManager()
    manager.kernel_dirs = [*manager.kernel_dirs, str(write_offered(settings, complain))]
    return manager


def write_offered(settings: CondorSettings, complain: Callable[[str], None]) -> Path:
    """Write a kernelspec for each valid profile of the setting `kernel_profiles`.

    The arguments are those of `offering`.

    Returns:
        The folder that holds the kernelspecs. It is in the state folder.
    """
    specs = {}
    for name, given in settings.kernel_profiles.items():
        choices: dict[str, Any] = dict(given)
        labels = choices.pop("display_name", None), choices.pop("kernel", None)
        try:
            specs[name.lower()] = _spec(name, Profile.of(**choices), *labels)
        except (CondorError, TypeError, AttributeError) as error:
            complain(f"The profile {name} of the setting kernel_profiles is ignored: {error}")
        for question in unit_questions(choices):
            complain(f"In the profile {name} of the setting kernel_profiles: {question.warning}")
    # Servers with other settings may be running, so each set has a folder of its own.
    digest = hashlib.sha256(json.dumps(specs).encode()).hexdigest()[:12]
    for name, text in specs.items():
        folder = state_folder(_OFFERED, digest, name)
        write_private(folder / _LOGO.name, _LOGO.read_bytes())
        write_private(folder / "kernel.json", text)
    return state_folder(_OFFERED, digest)


def _spec(name: str, profile: Profile, display_name: str | None, kernel: str | None) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name, re.ASCII | re.IGNORECASE):
        raise InvalidInput(
            f"{name!r} cannot be a kernel's name.", "Use letters, digits, . _ and -."
        )
    python = "python3" if profile.runtime.packed else profile.python
    spec: dict[str, Any] = {"argv": [python, *_IPYKERNEL], "language": "python"}
    spec |= _installed_spec(kernel) if kernel else {"metadata": {"debugger": True}}
    spec["display_name"] = display_name or f"{name} (HTCondor: {profile.size})"
    spec["metadata"] |= _ENCRYPTION | {"kernel_provisioner": _provisioner(profile.to_dict())}
    return json.dumps(spec, indent=1)


def _provisioner(profile: dict[str, Any]) -> dict[str, Any]:
    return {"provisioner_name": PROVISIONER, "config": {"profile": profile}}


@contextlib.contextmanager
def as_started(record: Record, manager: KernelSpecManager) -> Iterator[None]:
    """Within this block, a manager finds a running kernel's kernelspec even if it was removed.

    It also declares encryption, which the kernelspec of an earlier release does not.

    Args:
        record: The kernel, from `status.find`.
        manager: The manager that is to find it.
    """
    name = record.fields.name
    current = manager.get_kernel_spec(name).to_dict() if name in installed(manager) else None
    if (current and _declares_encryption(current)) or not (launch := record.fields.launch):
        yield
        return
    # An older record has no kernelspec.
    spec = (
        current
        or record.fields.kernelspec
        or {
            "argv": launch.argv,
            "env": launch.env,
            "display_name": name,
            "language": "python",
            "metadata": {"kernel_provisioner": _provisioner(record.fields.profile)},
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).mkdir()
        Path(folder, name, "kernel.json").write_text(json.dumps(_with_encryption(spec)))
        manager.kernel_dirs.insert(0, folder)
        try:
            yield
        finally:
            manager.kernel_dirs.remove(folder)


def declare_encryption(manager: KernelSpecManager, complain: Callable[[str], None]) -> None:
    """Update the profiles of earlier releases, which `transport_encryption = "required"` refuses.

    Args:
        manager: Where to look.
        complain: It is called with a sentence about each kernelspec that cannot be written.
    """
    for name, row in installed(manager).items():
        file = Path(row["folder"], "kernel.json")
        try:
            if not _declares_encryption(spec := json.loads(file.read_bytes())):
                text = json.dumps(_with_encryption(spec), indent=1)
                write_private(file, text, stat.S_IMODE(file.stat().st_mode))
        except OSError as error:
            complain(
                f"The kernel {name} cannot start, because {file} does not declare encryption and "
                f"cannot be updated ({error.strerror}). Its owner must add that profile again, "
                "with `jupyter-condor kernel add`."
            )


def _declares_encryption(spec: dict[str, Any]) -> bool:
    return spec == _with_encryption(spec)


def _with_encryption(spec: dict[str, Any]) -> dict[str, Any]:
    return spec | {"metadata": spec["metadata"] | _ENCRYPTION}


def _installed_spec(kernel: str) -> dict[str, Any]:
    manager = KernelSpecManager()
    with contextlib.suppress(NoSuchKernel):
        other = manager.get_kernel_spec(kernel)
        argv = [word.replace("{resource_dir}", other.resource_dir) for word in other.argv]
        return other.to_dict() | {"argv": argv}
    known = ", ".join(sorted(manager.find_kernel_specs()))
    raise InvalidInput(f"No kernel is installed as {kernel!r}.", f"Choose one of these: {known}.")


def installed(manager: KernelSpecManager | None = None) -> dict[str, dict[str, Any]]:
    """List the kernelspecs that run in HTCondor.

    Args:
        manager: Where to look. By default these are Jupyter's usual folders.

    Returns:
        For each name, a dict with `name`, `display_name`, `removable`, `folder` and the fields
        of its `Profile`.
    """
    found = {}
    for name, entry in sorted((manager or KernelSpecManager()).get_all_specs().items()):
        provisioner = entry["spec"].get("metadata", {}).get("kernel_provisioner", {})
        if provisioner.get("provisioner_name") == PROVISIONER:
            profile = Profile().to_dict() | provisioner.get("config", {}).get("profile", {})
            row = {"name": name, "display_name": entry["spec"]["display_name"]}
            row["removable"] = _removable(Path(entry["resource_dir"]))
            found[name] = row | profile | {"folder": entry["resource_dir"]}
    return found


def _from_settings(folder: Path) -> bool:
    return folder.is_relative_to(state_root() / _OFFERED)


def _removable(folder: Path) -> bool:
    return not _from_settings(folder) and os.access(folder.parent, os.W_OK)


def remove(name: str, manager: KernelSpecManager | None = None) -> None:
    """Delete a profile's kernelspec. Kernels that were started with it keep running.

    Args:
        name: The kernel's name.
        manager: Where to look. By default these are Jupyter's usual folders.

    Raises:
        NotFound: No HTCondor kernel has that name.
        NotAllowed: The profile comes from the setting `kernel_profiles`.
        CondorError: Its folder cannot be deleted.
    """
    if not (row := installed(manager).get(name.lower())):
        raise NotFound(
            f"No HTCondor kernel is called {name}.", "To list them, run: jupyter-condor kernel list"
        )
    if _from_settings(Path(row["folder"])):
        raise NotAllowed(
            f"The profile {name} comes from the setting kernel_profiles.",
            "Remove it from that setting.",
        )
    try:
        KernelSpecManager().remove_kernel_spec(name.lower())
    except OSError as error:
        raise CondorError(
            f"Cannot delete the kernelspec: {error}.", "Ask the owner of that folder to delete it."
        ) from error
