"""The packages of an installation, as pip's and conda's own records list them."""

from __future__ import annotations

import contextlib
import csv
import fnmatch
import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..errors import InvalidInput
from .installation import Installation


@dataclass(frozen=True)
class Distribution:
    """What pip or uv installed. `info` is its .dist-info or .egg-info folder."""

    info: Path

    @property
    def name(self) -> str:
        return normalized(self.info.stem.partition("-")[0])

    @property
    def version(self) -> str:
        return "".join(self.info.stem.split("-")[1:2])

    @functools.cached_property
    def files(self) -> list[str]:
        """They start from the folder that holds `info`. Those of scripts start with `..`."""
        with contextlib.suppress(OSError, csv.Error):
            lines = os.fsdecode((self.info / "RECORD").read_bytes()).splitlines()
            return [row[0] for row in csv.reader(lines) if row]
        return []

    @functools.cached_property
    def direct_url(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.info / "direct_url.json").read_bytes()))
        return {}

    @property
    def checkout(self) -> Path | None:
        """The project's folder, if this is an editable install."""
        if not self.direct_url.get("dir_info", {}).get("editable"):
            return None
        return Path(unquote(urlsplit(self.direct_url.get("url", "")).path))

    @property
    def origin(self) -> str:
        if self.checkout:
            return "editable"
        kinds = {"vcs_info": "git", "archive_info": "file", "dir_info": "folder"}
        return next((word for key, word in kinds.items() if key in self.direct_url), "index")


@dataclass(frozen=True)
class CondaPackage:
    """`files` start from the prefix. Those in `with_prefix` have that prefix written into them."""

    name: str
    version: str
    files: list[str]
    with_prefix: list[str]


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(normalized(name), normalized(each)) for each in patterns)


def distributions(installation: Installation) -> list[Distribution]:
    return [
        Distribution(info)
        for folder in installation.package_folders
        for info in sorted(folder.glob("*-info"))
    ]


def conda_records(installation: Installation) -> list[Path]:
    return sorted(Path(installation.prefix).glob("conda-meta/*.json"))


def conda_package(record: Path) -> CondaPackage:
    try:
        found = json.loads(record.read_bytes())
        paths = (found.get("paths_data") or {}).get("paths", ())
        marked = [each["_path"] for each in paths if _has_prefix(each)]
        return CondaPackage(found["name"], found["version"], list(found["files"]), marked)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InvalidInput(
            f"The environment cannot be sent, because conda's record {record} is damaged.",
            "Install that package again.",
        ) from error


def _has_prefix(path: dict[str, Any]) -> bool:
    """mamba does not note the placeholder, but the file's digest shows that it was replaced."""
    digests = {path.get("sha256"), path.get("sha256_in_prefix")} - {None}
    return bool(path.get("prefix_placeholder")) or len(digests) == 2
