"""Finding HTCondor's programs for the personal pool, and fetching them once."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..errors import CondorError, InvalidInput, NotFound
from ..logs import tolerate
from ..paths import cache_folder, locked, state_folder, state_root
from ..records import RecordFormat
from ..settings import CondorSettings
from . import debian, tarball
from .progress import Progress

_DAEMONS = ("master", "collector", "negotiator", "schedd", "startd", "starter", "shadow")


@dataclass(frozen=True)
class _ChosenRelease:
    folder: str


_CHOICE = RecordFormat(_ChosenRelease)


@dataclass(frozen=True)
class Release:
    """A folder with HTCondor's `bin`, `sbin` and `libexec`."""

    folder: Path

    @property
    def complete(self) -> bool:
        return all(os.access(self.folder / f"sbin/condor_{name}", os.X_OK) for name in _DAEMONS)

    @property
    def libexec(self) -> Path:
        packaged = (self.folder / "libexec/condor", self.folder / "lib/condor/libexec")
        return next((path for path in packaged if path.is_dir()), self.folder / "libexec")


def find() -> Release | None:
    """The release that the user named, else the machine's own, else the one that was fetched."""
    choice = _CHOICE.read(state_root() / "pool/release.json")
    named = choice.folder if choice else None
    master = shutil.which("condor_master", path=os.environ.get("PATH", "") + ":/usr/sbin")
    own = master and Path(master).parent.resolve().parent
    candidates = (Release(Path(each)) for each in (named, own, _fetched_folder()) if each)
    return next((release for release in candidates if release.complete), None)


def install(settings: CondorSettings, source: str | None, progress: Progress) -> Release:
    """Return a release, fetching it if need be. `source` is a folder, a tarball or its URL."""
    if source:
        release = _from_source(source, progress)
        _CHOICE.write(state_folder("pool") / "release.json", _ChosenRelease(str(release.folder)))
        return release
    if found := find():
        return found
    system = os_release()
    fetch = _fetch_packages if system.get("ID") == "debian" else _fetch_tarball
    return _install_once(_fetched_folder(), lambda draft: fetch(system, settings, draft, progress))


def from_debian(suite: str, progress: Progress) -> Release:
    """The release in another of Debian's suites. `find` does not return it."""
    folder = cache_folder() / f"htcondor-{suite}-{platform.machine()}"
    return _install_once(folder, lambda draft: debian.fetch(draft, folder, progress, suite))


def os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _fetched_folder() -> Path:
    # A home folder may be shared by machines of several kinds.
    system = os_release()
    kind = f"{system.get('ID', 'linux')}{system.get('VERSION_ID', '').split('.')[0]}"
    return cache_folder() / f"htcondor-{kind}-{platform.machine()}"


def _fetch_packages(
    system: dict[str, str], settings: CondorSettings, draft: Path, progress: Progress
) -> None:
    """Debian's packages come before its tarball: they are signed, and bring their libraries."""
    try:
        debian.fetch(draft, _fetched_folder(), progress)
    except CondorError as error:
        with tolerate("name a tarball for this machine"):
            command = f"jupyter-condor pool install --from {_tarball_url(system, settings)}"
            error.hint += f"\nTo use HTCondor's own tarball for Debian, run: {command}"
        raise


def _fetch_tarball(
    system: dict[str, str], settings: CondorSettings, draft: Path, progress: Progress
) -> None:
    try:
        tarball.fetch(_tarball_url(system, settings), draft, progress)
    except NotFound as error:
        machine = tarball.describe(system, platform.machine())
        raise NotFound(
            f"The server has no tarball for {machine}. {error.message}",
            f"Check the setting tarball_url. {tarball.OTHER_WAYS}",
        ) from error


def _tarball_url(system: dict[str, str], settings: CondorSettings) -> str:
    # Another folder may hold another series, which is built for other systems.
    changed = settings.tarball_url != CondorSettings.tarball_url.default_value
    name = tarball.name_for(system, tarball.architecture_of(system), any_series=changed)
    return f"{settings.tarball_url.rstrip('/')}/{name}"


def _from_source(source: str, progress: Progress) -> Release:
    if "://" in source and not source.startswith("file://"):
        return _install_once(
            _folder_for(source),
            lambda draft: tarball.fetch(source, draft, progress, needs_checksum=False),
        )
    local = unquote(urlsplit(source).path) if source.startswith("file://") else source
    path = Path(local).expanduser().resolve()
    if path.is_dir() and Release(path).complete:
        return Release(path)
    if not path.is_file():
        raise InvalidInput(
            f"{source} is neither a tarball nor a folder with sbin/condor_master in it.",
            "Give --from an unpacked HTCondor release, its tarball, or the tarball's URL.",
        )
    folder = _folder_for(f"{path.as_uri()}#{path.stat().st_mtime_ns}")
    return _install_once(folder, lambda draft: tarball.unpack(path, draft, progress, source))


def _folder_for(source: str) -> Path:
    return cache_folder() / f"htcondor-{hashlib.sha256(source.encode()).hexdigest()[:12]}"


def _install_once(folder: Path, fetch: Callable[[Path], None]) -> Release:
    """Fill a draft folder and rename it, so that `folder` is either whole or absent."""
    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_suffix(".lock")):
            if not Release(folder).complete:
                try:
                    shutil.rmtree(draft, ignore_errors=True)
                    draft.mkdir()
                    fetch(draft)
                    _publish(draft, folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise CondorError(
            f"Cannot store HTCondor in {folder.parent}: {error}.",
            "Make room there, or set XDG_CACHE_HOME to another folder.",
        ) from error
    return Release(folder)


def _publish(draft: Path, folder: Path) -> None:
    if not Release(draft).complete:
        raise CondorError(
            "The download does not contain HTCondor's daemons (sbin/condor_master and others).",
            "Use one of HTCondor's release tarballs: jupyter-condor pool install --from FILE",
        )
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
