"""Three questions that differ at a site, although on one host they all have the same answer.

Do we have HTCondor's tools? `Site.tool` answers that. Does the access point see our files?
`AccessPointView` does. Do the nodes see them? `nodes_see` says what is known,
and `NodesView` makes a guess where one is needed.
"""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from .. import paths
from ..access.uploads import SYSTEM_FOLDERS
from ..logs import tolerate
from ..records import RecordFormat
from .connection import Schedd
from .site import Site

_REMEMBER_SECONDS = 7 * 86400
_CHIRP = "chirp"  # It is kept among the folders, whose paths are absolute.


@dataclass
class TestedFolders:
    """For each folder that a job has tested: whether the schedd saw it, and when that was."""

    folders: dict[str, tuple[bool, float]] = field(default_factory=dict)


FORMAT = RecordFormat(TestedFolders)


class AccessPointView:
    """What a schedd sees of this machine's files, as far as that is known without a test job."""

    def __init__(self, schedd: Schedd) -> None:
        self._schedd = schedd

    @property
    def listed(self) -> Sequence[str] | None:
        """The shared folders that a setting or the profile names."""
        site = self._schedd.site
        chosen = site.settings.shared_with_access_point
        return site.profile.shared.access_point if chosen is None else chosen

    def sees(self, path: Path) -> bool | None:
        """None means that only a test can tell. Over ssh, it is about our copy of that file."""
        if ssh := self._schedd.site.ssh:
            return self._sees_mirror(ssh.remote.folder)
        if self._schedd.runs_here or _is_in(path, SYSTEM_FOLDERS):
            return True
        if (listed := self.listed) is not None:
            return _is_in(path, listed)
        path, mount = Path(os.path.realpath(path)), _mount_point(path)
        fitting = [
            (len(folder), seen)
            for folder, seen in self.tested().items()
            if path.is_relative_to(folder) and _mount_point(Path(folder)) == mount
        ]
        return max(fitting)[1] if fitting else None

    def may_see(self, path: Path) -> bool:
        """Where only a test could tell, this guesses."""
        seen = self.sees(path)
        return paths.is_on_network(path) if seen is None else seen

    def _sees_mirror(self, folder: str) -> bool | None:
        if self._schedd.runs_beside_tools:
            return True
        if any(
            map(Path(folder).is_relative_to, self._schedd.site.profile.shared.access_point or ())
        ):
            return True
        return self.tested().get(folder)

    def tested(self) -> dict[str, bool]:
        return {folder: seen for folder, (seen, _) in _recent(self._file).items()}

    def remember(self, folder: Path, seen: bool) -> None:
        """A network file system is taken to be shared as a whole, or not at all."""
        if ssh := self._schedd.site.ssh:
            _remember(self._file, Path(ssh.remote.folder), seen)
            return
        folder = Path(os.path.realpath(folder))
        _remember(self._file, _mount_point(folder) if paths.is_on_network(folder) else folder, seen)

    @property
    def _file(self) -> Path:
        return paths.state_folder("shared", socket.gethostname()) / self._schedd.file_name


class NodesView:
    """A guess at what the nodes see, which the jobs that ran there correct."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def sees(self, path: Path, folders: Sequence[Path] = ()) -> bool:
        """`path` is a working folder, or a Python that needs `folders`."""
        if self._site.personal:
            return True
        found = self.found_out(path)
        if found is False or (found and _listed_for_nodes(self._site) is None):
            return found
        return all(map(self._guess, folders or [path]))

    def _guess(self, folder: Path) -> bool:
        if _is_in(folder, ["/cvmfs"]):  # It is made to be read from everywhere, and it is huge.
            return True
        if self._site.ssh:
            return _is_in(folder, self._site.settings.shared_with_nodes or ())
        known = nodes_see(self._site, folder)
        return paths.is_on_network(folder) if known is None else known

    def found_out(self, path: Path) -> bool | None:
        if self._site.ssh and not _is_in(
            path, ["/cvmfs", *(self._site.settings.shared_with_nodes or ())]
        ):
            return False  # A node's file of that name is another file.
        return _recent(self._file).get(str(path), (None, 0))[0]

    def remember(self, path: Path, seen: bool) -> None:
        """One node that lacks it outweighs all those that have it."""
        if not self._site.personal and self.found_out(path) not in (seen, False):
            _remember(self._file, path, seen)

    @property
    def allow_chirp(self) -> bool:
        """Whether the last run's jobs could reach the access point while they ran."""
        return bool(self._site.personal) or _recent(self._file).get(_CHIRP, (False, 0))[0]

    def remember_chirp(self, works: bool) -> None:
        if not self._site.personal and (works or self.allow_chirp):
            _remember(self._file, Path(_CHIRP), works)

    @property
    def _file(self) -> Path:
        name = quote(self._site.pool_name, safe="")
        return paths.state_folder("shared", socket.gethostname()) / f"nodes-{name}"


def _recent(file: Path) -> dict[str, tuple[bool, float]]:
    with tolerate("read which folders are shared"):  # They are then tested again.
        tests = (FORMAT.read(file) or TestedFolders()).folders
        return {f: test for f, test in tests.items() if time.time() - test[1] < _REMEMBER_SECONDS}
    return {}


def _remember(file: Path, path: Path, seen: bool) -> None:
    with tolerate("remember which folders are shared", OSError):
        FORMAT.write(file, TestedFolders(_recent(file) | {str(path): (seen, time.time())}))


def is_of_system(path: Path) -> bool:
    return _is_in(path, (*SYSTEM_FOLDERS, "/proc", "/sys"))


def _listed_for_nodes(site: Site) -> Sequence[str] | None:
    chosen = site.settings.shared_with_nodes
    return site.profile.shared.nodes if chosen is None else chosen


def nodes_see(site: Site, path: Path) -> bool | None:
    """None means that it is not known, or that only some nodes do."""
    if site.personal:
        return True
    if site.ssh:  # They may see our copy on the access point.
        return None
    if (listed := _listed_for_nodes(site)) is not None:
        return _is_in(path, listed)
    with tolerate("ask for the nodes' file system domains"):
        machines = site.node_domains
        ours = site.params["FILESYSTEM_DOMAIN"].lower()
        if machines and ours not in machines.values():
            return False
        is_alone = set(machines) == {site.params["FULL_HOSTNAME"].lower()}
        if is_alone or (set(machines.values()) == {ours} and paths.is_on_network(path)):
            return True
    return None


def _is_in(path: Path, folders: Sequence[str]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(os.path.expanduser(f))) for f in folders)


def _mount_point(path: Path) -> Path:
    mount = paths.mount_of(Path(os.path.realpath(path)))
    return Path(mount.mountpoint if mount else "/")
