"""Fetching, for another platform, the Python and the compiled packages that are installed here."""

from __future__ import annotations

import contextlib
import email
import importlib.metadata
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..foreign import conda, wheels
from ..paths import ScratchFolder
from . import packages
from .installation import Installation
from .packages import Distribution


def is_compiled(distribution: Distribution) -> bool:
    with contextlib.suppress(OSError):
        tags = email.message_from_bytes((distribution.info / "WHEEL").read_bytes()).get_all(
            "Tag", []
        )
        return not all(str(tag).endswith("-any") for tag in tags)
    return False


class Fetcher:
    """It fills `prefix` as a conda environment. `problems` says why a package is not in it."""

    def __init__(self, installation: Installation, platform: str, prefix: Path) -> None:
        self._local, self._platform, self._prefix = installation, platform, prefix
        self._minor = installation.version.rpartition(".")[0]
        self._library = prefix / "lib" / os.path.basename(installation.stdlib)
        self.site = self._library / "site-packages"
        self.problems: dict[str, str] = {}

    @property
    def installation(self) -> Installation:
        """What that Python would say of itself, if it could run here."""
        prefix, library, local = str(self._prefix), str(self._library), self._local
        program = os.path.realpath(self._prefix / "bin/python3")
        path = [library, f"{library}/lib-dynload", str(self.site)]
        return Installation(
            program,
            program,
            local.version,
            prefix,
            prefix,
            library,
            path[2:],
            path,
            local.cache_tag,
            local.magic,
        )

    def fetch_python(self, left_out: Sequence[str]) -> None:
        """With it come the conda packages, at the versions that are installed here."""
        pins = [
            f"{n} =={v}" for n, v in self._conda_pins().items() if not packages.matches(n, left_out)
        ]
        try:
            lacking = conda.install(
                [f"python =={self._local.version}"], self._prefix, self._platform, pins
            )
        except wheels.NotInstalled:  # conda-forge has not built every patch release.
            lacking = conda.install([f"python {self._minor}.*"], self._prefix, self._platform, pins)
        for name, version in (each.split(" ==") for each in lacking):
            why = f"conda-forge has no version {version} of it for {self._platform}."
            self.problems[packages.normalized(name)] = why
        if not self._local.is_conda:  # The pip that came with it is not the user's.
            shutil.rmtree(self.site)
            self.site.mkdir()

    def fetch_wheels(self, wanted: Sequence[Distribution]) -> None:
        pins = {each.name: f"{each.name}=={each.version}" for each in wanted}
        try:
            self._install(list(pins.values()))
        except wheels.NotInstalled as error:
            if not error.has_no_solution:
                raise
            if wanted[1:]:
                self.fetch_wheels(wanted[: len(wanted) // 2])
                self.fetch_wheels(wanted[len(wanted) // 2 :])
            else:
                why = f"its version {wanted[0].version} has no wheel for {self._platform}."
                self.problems[wanted[0].name] = why

    def fetch_what_only_linux_needs(
        self, sent: Sequence[Distribution], here: Sequence[Distribution], left_out: Sequence[str]
    ) -> None:
        """A package can depend on others only there, as PyTorch does on NVIDIA's libraries."""
        fetched = [Distribution(info) for info in self.site.glob("*.dist-info")]
        known = {each.name for each in (*here, *fetched)}
        needed = {
            f"{each.name}{each.specifier}"
            for each in self._requirements([*sent, *fetched])
            if packages.normalized(each.name) not in known
            and not packages.matches(each.name, left_out)
        }
        if not needed:
            return
        versions = [
            f"{each.name}=={each.version}"
            for each in here
            if each.origin == "index" and each.version
        ]
        with ScratchFolder() as work:
            wheels.install(
                sorted(needed),
                Path(work),
                self._platform,
                self._minor,
                versions,
                with_dependencies=True,
            )
            new = [Distribution(info) for info in Path(work).glob("*.dist-info")]
            self._install(
                [
                    f"{e.name}=={e.version}"
                    for e in new
                    if e.name not in known and not packages.matches(e.name, left_out)
                ]
            )

    def _requirements(self, distributions: Iterable[Distribution]) -> Iterable[Requirement]:
        """Those that hold for that platform, and not for this machine."""
        here = {
            "python_version": self._minor,
            "python_full_version": self._local.version,
            "extra": "",
        }
        there = here | {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
        there["platform_machine"] = self._platform.removeprefix("linux-")
        for each in distributions:
            for text in importlib.metadata.Distribution.at(each.info).requires or ():
                with contextlib.suppress(InvalidRequirement):
                    marker = (found := Requirement(text)).marker
                    if marker and marker.evaluate(there) and not marker.evaluate(here):
                        yield found

    def _install(self, pins: list[str]) -> None:
        if pins:
            wheels.install(pins, self.site, self._platform, self._minor)
        if (scripts := self.site / "bin").is_dir():
            for script in scripts.iterdir():
                script.replace(self._prefix / "bin" / script.name)
            scripts.rmdir()
        (self.site / ".lock").unlink(missing_ok=True)

    def _conda_pins(self) -> dict[str, str]:
        """Python's packages, and the programs that nothing depends on. The rest follows."""
        records = [json.loads(each.read_bytes()) for each in packages.conda_records(self._local)]
        needed = {spec.split()[0] for each in records for spec in each.get("depends", ())}
        return {
            each["name"]: each["version"]
            for each in records
            if each["name"] != "python"
            if each["name"] not in needed or any("site-packages/" in name for name in each["files"])
        }
