"""The layers of an environment for nodes of another platform, as from a Mac.

Pure Python is taken as it is installed. The interpreter and all that is compiled are fetched at the
same versions. Nothing that is fetched is run here.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CondorError
from ..foreign import conda, wheels
from ..paths import ScratchFolder, prune, state_folder
from ..personal.progress import Progress
from ..records import RecordFormat
from . import fetched_unpacker, fetching, packages
from .contents import CODE, PACKAGES, UNPACKER, Contents, start_files
from .members import Members

_COMPILED = re.compile(r"\.(so(\.\d+)*|dylib|pyd|dll)$")


@dataclass(frozen=True)
class LeftOut:
    """By package, why a build could not fetch it."""

    problems: dict[str, str] = field(default_factory=dict)


_FORMAT = RecordFormat(LeftOut)


class ContentsForPlatform(Contents):
    """Its own attributes describe the environment here. `members` are those for `platform`."""

    def __init__(
        self, platform: str, python: str, exclude: Sequence[str], modules: Mapping[str, Path] | None
    ) -> None:
        super().__init__(python, exclude, modules)
        self.platform = platform
        self._fetched: _Fetched | None = None
        own = self.checkouts
        cannot = f"it was compiled on this machine, and the nodes are {platform}."
        for name in [name for name in own.members if _COMPILED.search(name)]:
            own.problems[packages.normalized(re.split("[/.]", name)[0])] = cannot
            del own.members[name]
        for each in self._compiled:
            if each.origin not in ("index", "editable"):
                own.problems[each.name] = cannot

    @property
    def problems(self) -> Mapping[str, str]:
        return (_FORMAT.read(self._left_out_file) or LeftOut()).problems | self.checkouts.problems

    @property
    def system(self) -> object:
        return self.platform, self.installation.version

    def stamp(self, kind: str) -> str:
        if kind != UNPACKER:
            return super().stamp(kind)
        return hashlib.sha256(ascii((self.system, fetched_unpacker.stamp())).encode()).hexdigest()[
            :32
        ]

    def prepare(self, report: Progress) -> None:
        if self._fetched:
            return
        work = ScratchFolder()
        fetcher = fetching.Fetcher(self.installation, self.platform, Path(work.name).resolve())
        sent = [each for each in self._of_pip if not self.is_left_out(each.name)]
        with self._explaining():
            report(f"Fetching Python for {self.platform}", None)
            fetcher.fetch_python(self.exclude)
            report(f"Fetching your compiled packages for {self.platform}", None)
            fetcher.fetch_wheels([e for e in self._compiled if e in sent and not e.checkout])
            pure = [each for each in sent if each not in self._compiled]
            fetcher.fetch_what_only_linux_needs(pure, self.distributions, self.exclude)
        _FORMAT.write(self._left_out_file, LeftOut(fetcher.problems))
        prune(self._left_out_file.parent)
        self._fetched = _Fetched(fetcher, self._portable_files(), work)

    def write_unpacker(self, folder: Path) -> None:
        assert self._fetched
        with self._explaining():
            fetched_unpacker.write(folder, self._fetched.installation, self.platform)

    def members(self, kind: str) -> Members:
        if kind == CODE:
            facts = {
                "prefix": conda.PREFIX,
                "is_conda": True,
                "variables": {"CONDA_PREFIX": "."}
                | (self._variables() if self.installation.is_conda else {}),
            }
            return self._code(large=False) | start_files(self._site, [], facts)
        assert self._fetched
        return self._fetched.members(kind)

    @functools.cached_property
    def _left_out_file(self) -> Path:
        return state_folder("left-out") / self.stamp(PACKAGES)

    @functools.cached_property
    def _of_conda(self) -> set[str]:
        return {name for each in self.conda_packages for name in each.files}

    @functools.cached_property
    def _of_pip(self) -> list[packages.Distribution]:
        listed = (
            (each, f"{self._places[each.info.parent]}/{each.info.name}/")
            for each in self.distributions
        )
        owned = {name.rpartition("/")[0] + "/" for name in self._of_conda}
        return [each for each, place in listed if place not in owned]

    @functools.cached_property
    def _compiled(self) -> list[packages.Distribution]:
        return list(filter(fetching.is_compiled, self._of_pip))

    def _portable_files(self) -> Members:
        """All package folders become one, in which the first on the path wins."""
        replaced = self._of_conda.union(
            *(self.files_of(e) for e in self._compiled if not e.checkout)
        )
        return {
            re.sub(r"^lib/more-\d+/site-packages", self._site, name): member
            for name, member in sorted(
                self.package_files.items(), key=lambda e: e[0].startswith(self._site)
            )
            if name not in replaced and not _COMPILED.search(name)
        }

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except wheels.NotInstalled as error:
            raise CondorError(
                f"Your environment cannot be built for {self.platform}: {error}",
                "Nothing was queued. Check this machine's network. If one package is the cause, "
                "add it to `exclude_packages`.",
            ) from error


class _Fetched(Contents):
    """`work` is deleted with this object."""

    def __init__(self, fetcher: fetching.Fetcher, portable: Members, work: object) -> None:
        super().__init__(fetcher.installation)
        self.package_files |= portable
        self._work = work

    def _libraries(self, members: Members) -> tuple[Members, int]:
        """conda-forge and wheels bring all that they need, and need no glibc after 2.28."""
        return {}, -1
