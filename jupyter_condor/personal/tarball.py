"""Installing HTCondor from one of the HTCondor project's release tarballs."""

from __future__ import annotations

import logging
import platform
import re
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from ..errors import CondorError, NotFound
from ..logs import dropped, tolerate
from . import commands
from .download import download, sha256
from .progress import Progress, silent

log = logging.getLogger(__name__)
_CHECKSUMS = "sha256sum.txt"
_VERSIONED = re.compile(r"^condor-(\d+\.\d+\.\d+)(?:-[\d.]+)?-")
# By the ID or ID_LIKE of os-release. Oracle Linux says only that it is like Fedora.
_SYSTEMS = dict.fromkeys(("almalinux", "centos", "rhel", "rocky", "ol"), "AlmaLinux") | {
    "amzn": "AmazonLinux",
    "debian": "Debian",
    "opensuse-leap": "openSUSE",
    "suse": "openSUSE",
    "ubuntu": "Ubuntu",
}
# A system that derives from these has version numbers of its own, and names its base's codename.
_CODENAMES = {
    "Debian": {"bookworm": "12", "trixie": "13"},
    "Ubuntu": {"focal": "20", "jammy": "22", "noble": "24", "resolute": "26"},
}
# What HTCondor 25.0 is built for, from nmi_tools/nmi-build-platforms in its source.
_BUILDS = {
    "AlmaLinux8": ("x86_64", "aarch64", "ppc64le"),
    "AlmaLinux9": ("x86_64", "aarch64"),
    "AlmaLinux10": ("x86_64", "x86_64_v2", "aarch64"),
    "AmazonLinux2023": ("x86_64",),
    "Debian12": ("x86_64",),
    "Debian13": ("x86_64",),
    "openSUSE15": ("x86_64",),
    "openSUSE16": ("x86_64",),
    "Ubuntu22": ("x86_64",),
    "Ubuntu24": ("x86_64", "aarch64"),
    "Ubuntu26": ("x86_64", "aarch64"),
}
OTHER_WAYS = (
    "You can install HTCondor with your package manager, where it is called condor or htcondor. "
    "Or you can use a release folder or tarball: jupyter-condor pool install --from PATH"
)


def name_for(system: Mapping[str, str], architecture: str, *, any_series: bool = False) -> str:
    """The name of the tarball for a machine. `system` has the fields of its os-release file.

    With `any_series`, it need not be a system that HTCondor 25.0 is built for.
    """
    build = _build_for(system)
    if not build or not (any_series or architecture in _BUILDS.get(build, ())):
        raise CondorError(
            f"HTCondor publishes no tarball for {describe(system, architecture)}.", OTHER_WAYS
        )
    return f"condor-{architecture}_{build}-stripped.tar.gz"


def describe(system: Mapping[str, str], architecture: str) -> str:
    return f"{system.get('PRETTY_NAME', 'this system')} on {architecture}"


def architecture_of(system: Mapping[str, str]) -> str:
    """AlmaLinux has an edition for older processors, which only its packages' names reveal."""
    if system.get("ID") == "almalinux":
        with tolerate("ask rpm for the architecture", OSError):
            if "x86_64_v2" in commands.run(["rpm", "--query", "--file", "/bin/sh"]).stdout:
                return "x86_64_v2"
    return platform.machine()


def _build_for(system: Mapping[str, str]) -> str | None:
    """The name that HTCondor has for the system or for its base, such as Ubuntu24."""
    own, bases = system.get("ID", ""), system.get("ID_LIKE", "").split()
    name = next((_SYSTEMS[each] for each in (own, *bases) if each in _SYSTEMS), None)
    version = system.get("VERSION_ID", "").split(".")[0]
    if name in _CODENAMES and own not in _SYSTEMS:
        codename = system.get(f"{name.upper()}_CODENAME") or system.get("VERSION_CODENAME", "")
        version = _CODENAMES[name].get(codename, "")
    return f"{name}{version}" if name and version else None


def fetch(url: str, folder: Path, progress: Progress, *, needs_checksum: bool = True) -> None:
    """Download a tarball, compare it with its published checksum, and unpack it into `folder`.

    Without `needs_checksum`, a tarball that has no published checksum is accepted with a warning.
    """
    archive = folder / ".tarball"
    download(url, archive, "Downloading HTCondor", progress)
    if published := _published_checksum(url, archive):
        if (found := sha256(archive)) != published:
            raise CondorError(
                f"The download of {url} is damaged or was changed, so it was not installed. "
                f"Its SHA-256 checksum is {found}, but {_CHECKSUMS} lists {published}.",
                f"To download it again, run: jupyter-condor pool install\n{OTHER_WAYS}",
            )
    elif needs_checksum:
        raise CondorError(
            f"{url} was not installed, because no {_CHECKSUMS} on that server lists its checksum.",
            f"To install it without that check, run: jupyter-condor pool install --from {url}",
        )
    else:
        log.warning("The tarball was not checked, because no %s lists it.", _CHECKSUMS)
    unpack(archive, folder, progress, url)
    archive.unlink()


def unpack(archive: Path, folder: Path, progress: Progress, label: str) -> None:
    """Unpack a release into `folder`. An error calls the tarball `label`."""
    progress("Unpacking HTCondor", None)
    # tar refuses names that leave the folder. tarfile does so only from Python 3.11.4.
    command = [
        "tar",
        "-xf",
        str(archive),
        "--strip-components=1",
        "--no-same-owner",
        "-C",
        str(folder),
    ]
    done = commands.run(command)
    if done.returncode:
        first_line = done.stderr.strip().partition("\n")[0]
        raise CondorError(f"Cannot unpack {label}: {first_line}", OTHER_WAYS)


def listed_checksum(checksums: str, name: str) -> str | None:
    """Find a tarball in the output of sha256sum. A name with no version matches any version."""
    listed = {
        file.rpartition("/")[2]: checksum.lower()
        for checksum, file in re.findall(r"(?m)^([0-9a-fA-F]{64}) [ *](\S+)", checksums)
    }
    unversioned = {_VERSIONED.sub("condor-", file): checksum for file, checksum in listed.items()}
    return listed.get(name) or unversioned.get(name)


def _published_checksum(url: str, archive: Path) -> str | None:
    """The list is beside the tarball, or in the folder of the release that `current` stands for."""
    name, copy = urlsplit(url).path.rpartition("/")[2], archive.with_name(_CHECKSUMS)
    places = [_CHECKSUMS]
    unreadable = (tarfile.TarError, EOFError, zlib.error)
    with tolerate("read the tarball's version", *unreadable), tarfile.open(archive) as tar:
        if version := _VERSIONED.match(getattr(tar.next(), "name", "")):
            places.append(f"../{version[1]}/release/{_CHECKSUMS}")
    for place in places:
        try:
            download(urljoin(url, place), copy, "", silent)
            if checksum := listed_checksum(copy.read_text(errors="replace"), name):
                return checksum
        except NotFound as error:
            dropped("get a list of checksums", error)
        finally:
            copy.unlink(missing_ok=True)
    return None
