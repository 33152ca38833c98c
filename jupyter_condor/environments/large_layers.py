"""Layers that are too large for HTCondor's own file transfer, which goes through the schedd."""

from __future__ import annotations

import os
import shutil
import socket
from collections.abc import Iterable
from pathlib import Path

from ..paths import ScratchFolder
from ..schedd.site import Site
from ..units import parse_size
from .cache import Cache, Layer


def limit(site: Site) -> int:
    """The bytes above which a layer is large."""
    return parse_size(site.profile.large_input.over, "K") << 10


def is_large(site: Site, layer: Layer) -> bool:
    return layer.unpacked > 0 and layer.size > limit(site)


def place(site: Site) -> tuple[Path, str] | None:
    """The folder for large input and its address, if this site has one for this user."""
    settings, table = site.settings, site.profile.large_input
    folder, url = settings.large_input_folder or table.folder, settings.large_input_url or table.url
    if not folder or not url:
        return None
    host = site.ssh.remote.name if site.ssh else socket.gethostname()
    for name, value in (("{user}", site.login_name), ("{host}", host.split(".")[0])):
        folder, url = folder.replace(name, value), url.replace(name, value)
    if site.ssh:
        return (Path(folder), url) if site.ssh.call("exists", path=folder) else None
    return (Path(folder).expanduser(), url) if os.path.isdir(os.path.expanduser(folder)) else None


def warnings(site: Site, layers: Iterable[Layer]) -> list[str]:
    return [_warning(site, each) for each in layers if is_large(site, each)]


def _warning(site: Site, layer: Layer) -> str:
    large = f"The {layer.kind} layer of your environment has {layer.size_text}"
    smaller = "To see what you can leave out, run: jupyter-condor env show"
    if found := place(site):
        return f"{large}, so the jobs get it from {found[1]}. {smaller}"
    advice = site.profile.large_input.help or (
        "If the site has a place for large input, such as OSDF or a web server, name it in the "
        "settings `large_input_folder` and `large_input_url`."
    )
    return f"{large}, and every job gets its copy through the access point. {advice} {smaller}"


def publish(site: Site, cache: Cache, layer: Layer, folder: Path, url: str) -> str:
    """Returns the layer's address. Its name never gets other content, as OSDF's caches require."""
    (source,) = cache.files_of(layer.name)
    if site.ssh:
        site.ssh.publish(source, folder / source.name)
    elif not (target := folder / source.name).exists() or target.stat().st_size != layer.size:
        with ScratchFolder(folder) as work:
            os.replace(shutil.copyfile(source, Path(work, source.name)), target)
    return f"{url.rstrip('/')}/{source.name}"
