"""Making the layers of an environment the input of a submit's jobs."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..environments import large_layers
from ..environments.archive import LAYERS
from ..environments.cache import Cache, Environment, Layer, User
from ..environments.contents import CODE
from ..schedd.connection import Schedd
from ..submitfile import quoting
from ..submitfile.rewriting import Keys
from . import spooled_layers

_KEEP_SECONDS = 30 * 86400
_ATTRIBUTE = "JupyterCondorLayers"
# A spooled job can only name files that are sent with it. So this empty file is sent, and when the
# job starts, the schedd expands its name to the path of the layers that it has already.
_PLACEHOLDER = f"$$([MY.{_ATTRIBUTE}])"


@dataclass(frozen=True)
class EnvironmentInput:
    """The links to the layers go into `folder`, and `label` names the work in `env list`.

    The cache keeps the layers while that folder exists. If we never delete it, that `expires`.
    """

    environment: Environment
    folder: Path
    label: str
    expires: bool = False

    @property
    def disk(self) -> int:
        """The bytes that it needs in a slot."""
        return sum(each.size + each.unpacked for each in self.environment.layers)


@dataclass(frozen=True)
class Staged:
    """`files` are on this machine, and `on_schedd` is a folder on the schedd's."""

    files: list[Path]
    urls: list[str]
    on_schedd: str | None
    warnings: list[str]

    def keys(self, keys: Keys, cwd: Path) -> dict[str, Any]:
        entries = ["$(transfer_input_files)", *map(quoting.literal, self.urls)]
        entries += [f"{as_input(path.parent, keys, cwd)}/{path.name}" for path in self.files]
        kept = self.on_schedd and quoting.literal(quoting.classad_string(self.on_schedd, "A path"))
        return {"transfer_input_files": ", ".join(entries), f"MY.{_ATTRIBUTE}": kept}


def as_input(path: Path, keys: Keys, cwd: Path) -> str:
    """It is relative if it can be, because HTCondor 23.9 cuts a spooled path at a space."""
    start, is_preserved = keys.get("initialdir", ""), keys.get("preserve_relative_paths", "f")
    if "$" in start or is_preserved[0] in "tTyY1":
        text = str(path)
    else:
        text = os.path.relpath(path.parent.resolve() / path.name, (cwd / start).resolve())
    return quoting.literal(quoting.file_name(text, "The path"))


def stage(
    schedd: Schedd,
    given: EnvironmentInput,
    spool: bool,
    job_keys: Keys,
    in_one_folder: bool = False,
) -> Staged:
    """Unless it is `in_one_folder`, the code is apart from the layers that change less often."""
    site, layers = schedd.site, given.environment.layers
    cache = Cache(site.settings)
    given.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    expires = time.time() + _KEEP_SECONDS if given.expires else None
    cache.keep_for(User(given.label, str(given.folder), [e.name for e in layers], expires))
    large = [each for each in layers if large_layers.is_large(site, each)]
    place = large_layers.place(site) if large else None
    urls = [large_layers.publish(site, cache, each, *place) for each in large] if place else []
    rest = [each for each in layers if not (place and each in large)]
    warnings = large_layers.warnings(site, large)
    code = [each for each in rest if each.kind == CODE and not in_one_folder]
    lasting = [each for each in rest if each not in code]
    files = [_link(cache, lasting, given.folder / LAYERS), *_links(cache, code, given.folder)]
    is_kept = spool and (in_one_folder or site.settings.keep_spooled_environment)
    kept = spooled_layers.keep(schedd, files[0], lasting, job_keys) if is_kept else None
    if kept:
        (placeholder := given.folder / _PLACEHOLDER).touch()
        files[0] = placeholder
    return Staged(files, urls, kept, warnings)


def _link(cache: Cache, layers: Iterable[Layer], folder: Path) -> Path:
    """Each file gets its own link, because HTCondor does not follow a link to a folder."""
    folder.mkdir(mode=0o700, exist_ok=True)
    _links(cache, layers, folder)
    return folder


def _links(cache: Cache, layers: Iterable[Layer], folder: Path) -> list[Path]:
    files = [file for layer in layers for file in cache.files_of(layer.name)]
    for file in files:
        if not os.path.lexists(folder / file.name):
            (folder / file.name).symlink_to(file)
    return [folder / file.name for file in files]
