"""Finding a site's profile files, and reading them into one SiteProfile."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
from jupyter_core.paths import jupyter_config_path

from ..errors import BadConfig, InvalidInput, NotFound
from ..units import parse_duration, parse_size
from .profile import VERSION, SiteProfile

FOLDER = "condor-sites"  # In each of Jupyter's config folders.
_SHIPPED = Path(__file__).with_name("shipped")


def folders() -> list[Path]:
    """A file in one of these overrides the keys of a file with its name in an earlier one."""
    return [_SHIPPED, *(Path(each, FOLDER) for each in reversed(jupyter_config_path()))]


def names() -> list[str]:
    """A folder that cannot be opened, such as a home without its ticket, has none."""
    return sorted(
        {Path(file).stem for each in folders() for file in glob.glob("*.toml", root_dir=each)}
    )


def is_path(site: str) -> bool:
    return "/" in site or site.endswith(".toml")


def reference_to(site: object) -> str:
    """A profile's name, or the absolute path of its file."""
    if not isinstance(site, str | os.PathLike) or not str(site).isprintable() or not site:
        raise InvalidInput(
            f"`site` cannot be {site!r:.60}.", "Give a profile's name, or the path of its file."
        )
    if isinstance(site, str) and not is_path(site):
        return site
    return os.path.abspath(os.path.expanduser(site))


def load(site: str) -> SiteProfile:
    """The profile with this name, or in the file with this path."""
    if is_path(site):
        path = Path(os.path.abspath(os.path.expanduser(site)))
        return _merged(path.stem, [path])
    if site not in (known := names()):
        raise NotFound(
            f"There is no site profile called {site[:100]!r}.",
            f"Use one of {', '.join(known)}, or the path of a .toml file.",
        )
    return _merged(
        site, [path for each in folders() if os.path.exists(path := each / f"{site}.toml")]
    )


def for_pool(hosts: Iterable[str]) -> SiteProfile:
    """The profile whose `pools` name one of these collector hosts, or an empty one."""
    hosts = [host.lower() for host in hosts]
    fitting = [
        profile
        for profile in map(load, names())
        if any(fnmatch.filter(hosts, pattern.lower()) for pattern in profile.pools)
    ]
    # An admin's or a user's own file comes before one that we ship.
    order = folders()
    ranked = sorted(fitting, key=lambda each: -order.index(Path(each.files[-1]).parent))
    return ranked[0] if ranked else SiteProfile()


def _merged(name: str, paths: list[Path]) -> SiteProfile:
    """Each file is checked as it is added, so that an error names the file that is wrong."""
    keys: dict[str, Any] = {}
    for path in paths:
        for key, value in _read(path).items():
            both_tables = isinstance(value, dict) and isinstance(keys.get(key), dict)
            keys[key] = keys[key] | value if both_tables else value
        profile = _checked(keys, path)
    return msgspec.structs.replace(profile, name=name, files=list(map(str, paths)))


def _read(path: Path) -> dict[str, Any]:
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BadConfig(
            f"Cannot read the site profile {path}: {error.strerror}.",
            "Correct the path, or choose another profile: jupyter-condor site list",
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadConfig(
            f"The site profile {path} is not valid TOML: {error}.",
            "Correct that line, and save the file as UTF-8.",
        ) from error
    if type(version := keys.get("version")) is not int or version < 1:
        raise _wrong(path, "version", f"the file must begin with `version = {VERSION}`")
    if version > VERSION:
        raise BadConfig(
            f"The site profile {path} is for a newer jupyter-condor.",
            "Upgrade this one: pip install --upgrade jupyter-condor",
        )
    for key in {"name", "files"} & set(keys):
        raise _wrong(path, key, "there is no such key")
    return keys


def _checked(keys: dict[str, Any], path: Path) -> SiteProfile:
    try:
        profile = msgspec.convert(keys, SiteProfile)
    except msgspec.ValidationError as error:
        raise _wrong(path, *_key_and_cause(str(error))) from error
    time, limits = profile.time, profile.limits
    texts: dict[str, tuple[str | None, Callable[[str], object]]] = {
        "time.default": (time.default, parse_duration),
        "time.max": (time.max, parse_duration),
        **{f"time.classes.{name}": (text, parse_duration) for name, text in time.classes.items()},
        "limits.memory": (limits.memory, lambda text: parse_size(text, "M")),
        "limits.disk": (limits.disk, lambda text: parse_size(text, "K")),
        "large_input.over": (profile.large_input.over, lambda text: parse_size(text, "K")),
    }
    for key, (text, parse) in texts.items():
        try:
            if text is not None:
                parse(text)
        except InvalidInput as error:
            raise _wrong(path, key, f"{error.message} {error.hint}") from error
    if (time.classes or time.required) and not time.key:
        raise _wrong(path, "time.key", "it is missing, and the other keys of [time] need it")
    if profile.ports is not None and not re.fullmatch(r"[0-9]{1,5}(-[0-9]{1,5})?", profile.ports):
        raise _wrong(path, "ports", 'it must be a port or a range, such as "10000-10100"')
    for key in ("access_point", "nodes"):
        for folder in getattr(profile.shared, key) or ():
            if not folder.startswith(("/", "~")):
                raise _wrong(path, f"shared.{key}", f"{folder!r} is not an absolute path")
    return profile


def _key_and_cause(message: str) -> tuple[str, str]:
    """msgspec writes its errors like: Expected `str`, got `int` - at `$.time.key`."""
    cause, _, place = message.partition(" - at ")
    table = place.rpartition("$")[2].strip("`.").replace("[...]", "")
    if field := re.search("(unknown|missing required) field `(.*)`", cause):
        said = "there is no such key" if field[1] == "unknown" else "it is missing"
        return f"{table}.{field[2]}".lstrip("."), said
    if "regex" in cause:
        is_key = "A-Za-z" in cause
        cause = "a submit key looks like +JobFlavour" if is_key else "it must be one line of text"
    return table, cause[0].lower() + cause[1:].replace(" | null", "")


def _wrong(path: Path, key: str, cause: str) -> BadConfig:
    return BadConfig(
        f"The key `{key}` in the site profile {path} is wrong: {cause.rstrip('.')}.",
        "Correct it in that file. The manual's page on site profiles lists the keys.",
    )
