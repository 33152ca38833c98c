"""The layers that were built, and the work that still needs them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import BadConfig, CondorError, NotFound, WrongState
from ..logs import tolerate
from ..paths import layers_folder
from ..records import RecordFormat
from ..settings import CondorSettings
from ..units import format_size
from ..waiting import attempts

_RECORD, _INDEX, _USERS, _DRAFT = "layer.json", ".index", ".users", ".draft-"
_JUST_USED = 600  # A submit that has found a layer may not have recorded its use yet.


@dataclass(frozen=True)
class Layer:
    """One part of an environment that was built to be sent.

    Attributes:
        name: Its kind and the hash of its content, such as "packages-3f2a9c1d0b7e4a55".
        python: The Python that it was built from.
        size: The bytes that are sent.
        unpacked: The bytes that it takes in a slot.
        used: When it was last needed, in seconds since 1970.
        used_by: The runs, kernels and jobs that keep it from being deleted.
    """

    name: str
    python: str
    size: int
    unpacked: int
    used: float = 0
    used_by: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """It is "interpreter", "packages", "code" or "unpacker"."""
        return self.name.partition("-")[0]

    @property
    def size_text(self) -> str:
        """`size` with a unit, such as "12 MB"."""
        return format_size(self.size / 2**20)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, `kind` and `size_text` as JSON data, as the REST API does."""
        return asdict(self) | {"kind": self.kind, "size_text": self.size_text}


@dataclass(frozen=True)
class Environment:
    """The layers that go with a job. `modules` are the real paths of its checkouts' modules."""

    python: str
    layers: list[Layer]
    modules: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class User:
    """It needs its layers for as long as its folder exists, or until it `expires`."""

    label: str
    folder: str
    layers: list[str]
    expires: float | None = None


_LAYER, _USER = RecordFormat(Layer), RecordFormat(User)


class Cache:
    """A layer is a folder that appears whole. Reading takes no lock."""

    def __init__(self, settings: CondorSettings) -> None:
        self.limit = settings.environment_cache_size << 20
        self.folder = layers_folder(settings.environment_cache)
        with self._writing():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in (_INDEX, _USERS):
                (self.folder / name).mkdir(mode=0o700, exist_ok=True)

    def files_of(self, name: str) -> list[Path]:
        return sorted(each for each in (self.folder / name).iterdir() if each.name != _RECORD)

    def get(self, name: str) -> Layer | None:
        """None if it is missing or cut short."""
        with contextlib.suppress(OSError, BadConfig):
            layer = _LAYER.read(record := self.folder / name / _RECORD)
            if layer and layer.size == sum(each.stat().st_size for each in self.files_of(name)):
                return replace(layer, name=name, used=record.stat().st_mtime)
        return None

    def peek(self, stamp: str) -> Layer | None:
        """The layer that was built from files with this stamp."""
        with contextlib.suppress(OSError):
            return self.get(os.readlink(self.folder / _INDEX / stamp))
        return None

    def find(self, stamp: str) -> Layer | None:
        """Like `peek`, for a caller that is about to use the layer."""
        if layer := self.peek(stamp):
            with contextlib.suppress(OSError):
                os.utime(self.folder / layer.name / _RECORD)
        return layer

    @contextlib.contextmanager
    def locked(self, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep other builders out. The drafts of one that was killed are deleted."""
        import filelock

        lock = filelock.FileLock(self.folder / ".lock", blocking=False)
        with self._writing(), contextlib.ExitStack() as undo:
            for _ in attempts(shortest=0.1):
                with contextlib.suppress(filelock.Timeout):
                    undo.enter_context(lock)
                    break
                while_waiting()
            self._delete_drafts()
            yield

    def tidy(self) -> None:
        """Delete the drafts of a builder that was killed, unless another one is at work."""
        if any(self.folder.glob(f"{_DRAFT}*")):
            import filelock

            with (
                contextlib.suppress(OSError),  # That includes the lock's Timeout.
                filelock.FileLock(self.folder / ".lock", blocking=False),
            ):
                self._delete_drafts()

    def _delete_drafts(self) -> None:
        for draft in self.folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(draft, ignore_errors=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CondorError(
                f"Cannot store the environment in {self.folder}: {error.strerror or error}.",
                "Nothing was queued. Free some space on that disk, or name another folder in the "
                "setting `environment_cache`.",
            ) from error

    def add(self, stamp: str, kind: str, python: str, write: Callable[[Path], int]) -> Layer:
        """The caller holds the lock. `write` fills a folder, and returns the unpacked size."""
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=self.folder) as work:
            (draft := Path(work, "layer")).mkdir(mode=0o700)
            unpacked, digest, size = write(draft), hashlib.sha256(), 0
            for path in sorted(draft.iterdir()):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                    size += file.tell()
                    os.fsync(file.fileno())
            layer = Layer(f"{kind}-{digest.hexdigest()[:16]}", python, size, unpacked)
            for path in list(draft.glob("*.tar.zst")):  # It may be sent by itself, with no folder.
                path.rename(draft / f"jupyter-condor-{layer.name}.tar.zst")
            _LAYER.write(draft / _RECORD, layer)
            if not self.get(layer.name):
                self._erase(layer.name)
                draft.rename(self.folder / layer.name)
            Path(work, "link").symlink_to(layer.name)
            Path(work, "link").replace(self.folder / _INDEX / stamp)
        return self.find(stamp) or layer

    def keep_for(self, user: User) -> None:
        name = hashlib.sha256(os.fsencode(user.folder)).hexdigest()[:16]
        with self._writing():
            _USER.write(self.folder / _USERS / name, user)

    def _users(self) -> Iterator[User]:
        for path in (self.folder / _USERS).glob("[!.]*"):
            with tolerate("read what needs a layer", OSError):
                if (user := _USER.read(path)) and _is_alive(user):
                    yield user
                else:
                    path.unlink(missing_ok=True)

    def layers(self) -> list[Layer]:
        """The one that was used last comes first."""
        users, found = list(self._users()), map(self.get, os.listdir(self.folder))
        return [
            replace(each, used_by=sorted({u.label for u in users if each.name in u.layers}))
            for each in sorted(filter(None, found), key=lambda layer: -layer.used)
        ]

    def trim(self) -> None:
        """The caller holds the lock. Delete the oldest unused layers until the rest fits."""
        layers = self.layers()
        size = sum(each.size for each in layers)
        for each in reversed(layers):
            if size > self.limit and not each.used_by and time.time() - each.used > _JUST_USED:
                self._erase(each.name)
                size -= each.size

    def delete(self, names: Sequence[str]) -> list[Layer]:
        """With no names, all unused layers are deleted."""
        with self.locked():
            layers = {each.name: each for each in self.layers()}
            for name in names:
                if name not in layers:
                    raise NotFound(
                        f"There is no layer {name[:100]!r}.",
                        "Nothing was deleted. To list the layers, run: jupyter-condor env list",
                    )
                if users := layers[name].used_by:
                    raise WrongState(
                        f"The layer {name} is needed by {', '.join(users[:5])}.",
                        "Nothing was deleted. Delete that work first.",
                    )
            unused = [each for each in layers.values() if not each.used_by]
            chosen = [each for each in unused if each.name in names or not names]
            for each in chosen:
                self._erase(each.name)
            return chosen

    def _erase(self, name: str) -> None:
        with (
            contextlib.suppress(FileNotFoundError),
            tempfile.TemporaryDirectory(prefix=_DRAFT, dir=self.folder) as work,
        ):
            (self.folder / name).rename(Path(work, name))
        for link in (self.folder / _INDEX).iterdir():
            if os.readlink(link) == name:
                link.unlink()


def _is_alive(user: User) -> bool:
    """A folder that cannot be opened now, as without a ticket, may still exist."""
    try:
        os.stat(user.folder)
    except OSError as error:
        if isinstance(error, FileNotFoundError):
            return False
    return not user.expires or time.time() < user.expires
