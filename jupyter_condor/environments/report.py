"""What would be sent to the nodes, how large it is, and why."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..foreign import platforms
from ..formatting import tables
from ..schedd.access import NodesView
from ..schedd.site import Site
from ..units import count_of, format_size
from . import building, choice, large_layers, packages
from .cache import Cache
from .contents import CODE, INTERPRETER, PACKAGES, UNPACKER, Contents
from .runtime import Runtime

_MAX_LISTED = 15
_COMPRESSION = 2  # Large compiled libraries shrink to about a half.
_LEAVE_OUT = "To leave packages out, name them in the setting or the option `exclude_packages`."


@dataclass(frozen=True)
class PackageRow:
    """`origin` is "index", "conda", "git", "file", "folder" or "editable". `size` is in bytes.

    `state` is "sent", "left out" or "cannot be sent".
    """

    name: str
    version: str
    origin: str
    size: int
    state: str


@dataclass(frozen=True)
class LayerRow:
    """`files` is the bytes on this machine. A build gives it its `name` and `size`."""

    kind: str
    holds: str
    files: int
    name: str | None
    size: int | None


@dataclass(frozen=True, repr=False)
class EnvironmentReport:
    """What `Pool.describe_environment` and `Pool.build_environment` return.

    Attributes:
        python: The path of the Python.
        title: Such as "Python 3.12.1, in a venv".
        is_sent: Whether jobs take it with them, unless they set `send_environment`.
        reason: Why they do, or why they do not.
        layers: For each layer: its `kind`, what it `holds`, the bytes of its `files`, and once it
            is built its `name` and `size`.
        packages: Each has `name`, `version`, `origin`, `size` and `state`. The largest that are
            sent come first.
        warnings: The packages that cannot be sent, and the layers that are very large.
    """

    python: str
    title: str
    is_sent: bool
    reason: str
    layers: list[LayerRow]
    packages: list[PackageRow]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON data, as the REST API does."""
        return asdict(self)

    def as_text(self, all_packages: bool = False) -> str:
        """Return the tables that `env show` prints. By default small packages are not listed."""
        layers = (
            (
                e.kind,
                e.holds,
                _size(e.files) if e.files else "",
                _size(e.size) if e.size else "not built",
                e.name or "",
            )
            for e in self.layers
        )
        listed = [
            each
            for at, each in enumerate(self.packages)
            if all_packages or at < _MAX_LISTED or each.state != "sent" or each.origin == "editable"
        ]
        rows = ((e.name, e.version, e.origin, _size(e.size), e.state) for e in listed)
        more = len(self.packages) - len(listed)
        return "\n\n".join(
            [
                f"{self.title}: {self.python}\n{self.reason}",
                tables.as_text(("LAYER", "HOLDS", "FILES", "TO SEND", "NAME"), layers),
                tables.as_text(("PACKAGE", "VERSION", "FROM", "FILES", "STATE"), rows)
                + f"\n… and {count_of(more, 'smaller package')}." * bool(more),
                "\n".join([*self.warnings, _LEAVE_OUT]),
            ]
        )

    def __repr__(self) -> str:
        return self.as_text()


def contents(site: Site, python: str | None, exclude: Sequence[str]) -> Contents:
    program = Runtime.of("none", python and os.fspath(python), {}).python
    left_out = [*site.settings.exclude_packages, *choice.checked_packages(exclude)]
    return building.contents_for(site, shutil.which(program) or program, left_out)


def describe(site: Site, contents: Contents) -> EnvironmentReport:
    found, cache = contents.installation, Cache(site.settings)
    built = {kind: cache.peek(stamp) for kind, stamp in building.stamps(contents).items()}
    rows = sorted(_packages(contents), key=lambda e: (e.state == "left out", -e.size, e.name))
    own = ", ".join(contents.checkouts.sizes)
    holds = {
        INTERPRETER: (f"Python {found.version}", contents.interpreter_files),
        PACKAGES: (
            count_of(sum(e.state == "sent" for e in rows), "package"),
            contents.package_files,
        ),
        CODE: (own or "no editable package", contents.members(CODE)),
    }
    sizes = {kind: sum(each.size for each in files.values()) for kind, (_, files) in holds.items()}
    texts = {kind: text for kind, (text, _) in holds.items()}
    texts[UNPACKER] = "the program that unpacks them"
    layers = []
    for kind, text in texts.items():
        name, size = (layer.name, layer.size) if (layer := built[kind]) else (None, None)
        layers.append(LayerRow(kind, text, sizes.get(kind, size or 0), name, size))
    warnings = building.check(contents) + large_layers.warnings(site, filter(None, built.values()))
    if not built[PACKAGES] and sizes[PACKAGES] > _COMPRESSION * large_layers.limit(site):
        warnings.append(
            f"The packages have {_size(sizes[PACKAGES])}, so their layer will be very large."
        )
    title = f"Python {found.version}, in a {found.kind}"
    return EnvironmentReport(
        found.python, title, *_decision(site, found.python), layers, rows, warnings
    )


def _decision(site: Site, python: str) -> tuple[bool, str]:
    is_sent = choice.python_to_send(site, Runtime(None, python), None) is not None
    found_out = NodesView(site).found_out(Path(python))
    if site.personal:
        return False, "It is not sent, because the personal pool runs on this machine."
    if is_sent and site.node_platform != platforms.ours():
        return True, f"It is sent with the work, in its versions for {site.node_platform}."
    if is_sent and site.ssh:
        return True, "It is sent with the work, because the nodes do not see this machine."
    if is_sent and found_out is False:
        return True, "It is sent with the work, because a node has turned out to lack it."
    if is_sent:
        return True, "It is sent with the work, because the nodes are not known to see its folder."
    if found_out:
        return False, "It is not sent, because a node has turned out to see it."
    return (
        False,
        "It is not sent, because the nodes should see it. If one does not, it is sent then.",
    )


def _packages(contents: Contents) -> Iterator[PackageRow]:
    files, own = contents.all_package_files, contents.checkouts

    def row(name: str, version: str, origin: str, paths: Iterable[str]) -> PackageRow:
        size = sum(files[each].size for each in paths if each in files) + own.sizes.get(name, 0)
        state = "left out" if contents.is_left_out(name) else "sent"
        return PackageRow(
            name, version, origin, size, "cannot be sent" if name in contents.problems else state
        )

    of_conda = {path for each in contents.conda_packages for path in each.files}
    for package in contents.conda_packages:
        yield row(packages.normalized(package.name), package.version, "conda", package.files)
    for each in contents.distributions:
        if of_conda.isdisjoint(paths := contents.files_of(each)) and (paths or not of_conda):
            yield row(each.name, each.version, each.origin, paths)


def _size(size: int) -> str:
    return format_size(size / 2**20) if size >= 1 << 20 else f"{-(-size // 1024)} KB"
