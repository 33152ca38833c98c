"""Building the layers of an environment, or finding that they were built before."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InvalidSubmit
from ..foreign import platforms
from ..formatting import display
from ..personal.progress import Progress
from ..schedd.site import Site
from . import layer_file, packages
from .cache import Cache, Environment, Layer
from .contents import CODE, INTERPRETER, KINDS, PACKAGES, UNPACKER, Contents
from .members import top_level

_STEPS = {
    INTERPRETER: "Packing Python for the nodes",
    PACKAGES: "Packing your packages for the nodes",
    CODE: "Packing your code for the nodes",
}
_WAITING = "Waiting for another process that is packing an environment"
_steps: dict[int, tuple[str, float | None]] = {}  # By thread.


def contents_for(
    site: Site, python: str, exclude: Sequence[str], modules: Mapping[str, Path] | None = None
) -> Contents:
    """The files as they are installed here, unless the nodes are of another platform."""
    if (platform := site.node_platform) == platforms.ours():
        return Contents(python, exclude, modules)
    from .other_platform import ContentsForPlatform

    return ContentsForPlatform(platform, python, exclude, modules)


def stamps(contents: Contents) -> dict[str, str]:
    return {kind: contents.stamp(kind) for kind in (UNPACKER, *KINDS)}


def is_built(contents: Contents, cache: Cache) -> bool:
    """Whether `build` would take no noticeable time."""
    return all(cache.peek(stamp) for kind, stamp in stamps(contents).items() if kind != CODE)


def build(contents: Contents, cache: Cache, progress: Progress | None = None) -> Environment:
    """Without `progress`, a notebook or terminal shows a bar."""
    cache.tidy()
    with _reporting(progress) as report:
        layers = [_layer(k, s, contents, cache, report) for k, s in stamps(contents).items()]
    sent = contents.checkouts.members.items()
    modules = {os.path.realpath(each) for each in {top_level(n, m.source) for n, m in sent}}
    return Environment(contents.installation.python, layers, sorted(modules), contents.exclude)


def with_new_code(environment: Environment, contents: Contents, cache: Cache) -> Environment:
    """The same interpreter and packages, with the user's code as it is now."""
    with _reporting(None) as report:
        code = _layer(CODE, contents.stamp(CODE), contents, cache, report)
    return replace(environment, layers=[code if e.kind == CODE else e for e in environment.layers])


def in_progress() -> tuple[str, float | None] | None:
    """The step of a build in this process, and the fraction of it that is done."""
    return next(iter(_steps.copy().values()), None)


def check(contents: Contents, imported: Iterable[str] = ()) -> list[str]:
    """A warning for each package that cannot be sent. One that is `imported` is refused.

    For another platform, some of them are known only after the build.
    """
    warnings, needed = [], set(map(packages.normalized, imported))
    for name, why in contents.problems.items():
        warnings.append(f"The package {name} cannot be sent to the nodes, because {why}")
        if name in needed:
            raise InvalidSubmit(
                warnings[-1],
                f"Nothing was queued. To go on without it, add {name} to `exclude_packages`.",
            )
    return warnings


def _layer(kind: str, stamp: str, contents: Contents, cache: Cache, report: Progress) -> Layer:
    if layer := cache.find(stamp):
        return layer
    with cache.locked(lambda: report(_WAITING, None)):
        if layer := cache.find(stamp):
            return layer
        python = sys.executable if kind == UNPACKER else contents.installation.python
        layer = cache.add(stamp, kind, python, functools.partial(_write, kind, contents, report))
        cache.trim()
        return layer


def _write(kind: str, contents: Contents, report: Progress, folder: Path) -> int:
    if kind != CODE:
        contents.prepare(report)
    if kind == UNPACKER:
        contents.write_unpacker(folder)
        return 0
    report(_STEPS[kind], 0)
    done = functools.partial(report, _STEPS[kind])
    return layer_file.write(
        folder / "layer.tar.zst", contents.members(kind), done, contents.installation
    )


@contextlib.contextmanager
def _reporting(progress: Progress | None) -> Iterator[Progress]:
    """A bar is only drawn once a step has begun, so a build that finds all layers shows none."""
    with display.progress_bar() if progress is None else contextlib.nullcontext() as bar:

        def report(step: str, done: float | None) -> None:
            _steps[threading.get_ident()] = (step, done)
            if progress:
                progress(step, done)
            elif bar:
                percent = min(int(100 * (done or 0)), 99)
                bar(lambda: (percent, 100, step if done is None else f"{step}: {percent}%"))

        try:
            yield report
            if bar and threading.get_ident() in _steps:
                bar(lambda: (100, 100, "The environment is packed for the nodes."))
        finally:
            _steps.pop(threading.get_ident(), None)
