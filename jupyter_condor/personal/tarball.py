"""HTCondor from its makers' release tarballs."""

from __future__ import annotations

import http.client
import subprocess
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from ..errors import CondorError
from .progress import Progress

_SYSTEMS = {
    "ubuntu": "Ubuntu",
    "almalinux": "AlmaLinux",
    "centos": "AlmaLinux",
    "rhel": "AlmaLinux",
    "rocky": "AlmaLinux",
    "ol": "AlmaLinux",
    "amzn": "AmazonLinux",
    "opensuse-leap": "openSUSE",
}
_ARCHITECTURES = ("x86_64", "aarch64", "ppc64le")
OTHER_WAYS = (
    "Install HTCondor with your package manager (the package is called condor or htcondor), or "
    "name a release folder or tarball: jupyter-condor pool install --from PATH"
)


def name_for(system: Mapping[str, str], architecture: str) -> str:
    """The tarball that fits a machine, given its os-release."""
    name = _SYSTEMS.get(system.get("ID", ""))
    version = system.get("VERSION_ID", "").split(".")[0]
    if not (name and version and architecture in _ARCHITECTURES):
        described = system.get("PRETTY_NAME", "this system")
        raise CondorError(f"HTCondor has no release for {described} on {architecture}.", OTHER_WAYS)
    return f"condor-{architecture}_{name}{version}-stripped.tar.gz"


def fetch(url: str, folder: Path, progress: Progress) -> None:
    """Download a tarball and unpack it into `folder`."""
    archive = folder / ".download"
    _download(url, archive, progress)
    progress("Unpacking HTCondor", None)
    # tar refuses names that leave the folder; tarfile does so only from Python 3.11.4.
    unpacked = subprocess.run(
        ["tar", "-xf", archive, "--strip-components=1", "--no-same-owner", "-C", folder],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if unpacked.returncode:
        said = unpacked.stderr.strip().partition("\n")[0]
        raise CondorError(f"Cannot unpack {url}: {said}", OTHER_WAYS)
    archive.unlink()


def _download(url: str, target: Path, progress: Progress) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as response, target.open("wb") as file:
            size = int(response.headers.get("Content-Length") or 0)
            while piece := response.read1(1 << 18):
                file.write(piece)
                progress("Downloading HTCondor", file.tell() / size if size else None)
            if file.tell() < size:
                raise OSError(f"the connection ended after {file.tell()} of {size} bytes")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CondorError(f"Cannot download {url}: {error}.", f"Try again. {OTHER_WAYS}") from None
