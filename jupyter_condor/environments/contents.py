"""Which files go into which layer. docs/formats.md describes the result."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import ssl
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InvalidInput
from ..personal.progress import Progress
from . import checkouts, libraries, packages, unpacker
from .installation import Installation
from .members import Member, Members, may_be_sent, member_at, walk

KINDS = ("interpreter", "packages", "code")
INTERPRETER, PACKAGES, CODE = KINDS
UNPACKER = "unpacker"  # It is sent beside the layers, and is the same for all environments.
_RECIPE = 1  # Raise it when the same files would give another layer.
_MAX_SMALL_FILE = 64 << 10
_NOT_OF_STDLIB = re.compile(
    r"test|idlelib|turtledemo|(site|dist)-packages|EXTERNALLY-MANAGED|config-.*\.([ao]|so)"
)
# No job uses manuals, packages' own tests, or the pages that Jupyter's server sends to a browser.
_NOT_FOR_JOBS = re.compile(
    r"(share/)?(man|doc|info|gtk-doc|gir-1\.0|locale)/|share/jupyter/(lab|labextensions|nbextensions)/"
    r"|.*/site-packages/((jupyterlab|notebook|nbclassic)/(static|staging|labextension)/|.*/tests/(.*/)?test_\w*\.py$)"
)
_PYTHON_SHEBANG = re.compile(
    rb"#!.*/python[\d.t]*\b.*\n|#!/bin/sh\n'''exec' .*python.*\n' ?'''.*\n"
)
# Both the shell and Python can read this, and it works wherever the environment is unpacked.
_MOVABLE_SHEBANG = b"""#!/bin/sh\n'''exec' "${0%/*}/python" "$0" "$@"\n' '''\n"""


class Contents:
    """The `stamp` of a layer is quick to find, and changes whenever its `members` would.

    `modules` are those of the user's that are not on the Python's own path, by name.
    """

    def __init__(
        self,
        python: str | Installation,
        exclude: Sequence[str] = (),
        modules: Mapping[str, Path] | None = None,
    ) -> None:
        self.installation = found = Installation.of(python) if isinstance(python, str) else python
        self.exclude = sorted(set(exclude))
        self.distributions = packages.distributions(found)
        self.checkouts = checkouts.find(
            found.code_folders, self.distributions, exclude, modules or {}
        )
        self._library = f"lib/{os.path.basename(found.stdlib)}"
        # A conda environment is its own base. Any other becomes a venv with a base inside it.
        self._base = "" if found.is_conda else "base/"
        own = [each for each in found.package_folders if each.is_relative_to(found.prefix)]
        self._site = f"{self._library}/site-packages"
        self._places = {
            each: self._site if own[:1] == [each] else f"lib/more-{n}/site-packages"
            for n, each in enumerate(found.package_folders)
        }

    @property
    def problems(self) -> Mapping[str, str]:
        """By package, why it cannot be sent."""
        return self.checkouts.problems

    @property
    def system(self) -> object:
        """What the layers depend on, besides the environment's own files."""
        return os.confstr("CS_GNU_LIBC_VERSION")

    def prepare(self, report: Progress) -> None:
        """Do what must come before a layer other than the code is written."""

    def write_unpacker(self, folder: Path) -> None:
        unpacker.write(folder)

    def stamp(self, kind: str) -> str:
        if kind == UNPACKER:
            return unpacker.stamp()
        found = self.installation
        facts: list[object] = [_RECIPE, kind, found.prefix, self.system]
        if kind == CODE:
            return _digest(facts, self.members(CODE))
        if kind == INTERPRETER:
            return _digest(facts, self.interpreter_files)
        records = {str(each): member_at(each) or Member() for each in packages.conda_records(found)}
        facts += [found.cache_tag, self.exclude, sorted(self.checkouts.problems)]
        return _digest(facts, self._installed | self._code(large=True) | records)

    def members(self, kind: str) -> Members:
        if kind == CODE:
            return self._code(large=False) | self._start_files()
        members = dict(self.interpreter_files if kind == INTERPRETER else self.package_files)
        more, glibc = self._libraries(members)
        with_prefix = {name for each in self.conda_packages for name in each.with_prefix}
        facts: dict[str, Any] = {"glibc": glibc, "with_prefix": []}
        for name, member in members.items():
            if name.startswith("bin/") and (script := _movable_script(member)):
                members[name] = script
            elif member.status and _is_stripped(kind, name):
                members[name] = libraries.stripped(member)
            facts["with_prefix"] += [name] * (name in with_prefix and not member.link)
        if kind == INTERPRETER:
            facts["loader"] = self._loader()
        return more | members | _facts(kind, facts)

    def _libraries(self, members: Members) -> tuple[Members, int]:
        return libraries.from_system(members, self.interpreter_files | self.package_files)

    def _loader(self) -> str:
        if not (needs := libraries.needs_of(self.installation.program)) or not needs.loader:
            raise InvalidInput(
                f"{self.installation.python} cannot be sent, because it is not a 64-bit Linux "
                "program that uses glibc.",
                "Use a Python from conda-forge or uv, or give an image that has your packages.",
            )
        return needs.loader

    @functools.cached_property
    def interpreter_files(self) -> Members:
        found = self.installation
        members = {"bin/python.real": member_at(found.program) or Member()}
        for folder in filter(None, (Path(found.stdlib), found.extension_folder)):
            place = self._base + os.path.relpath(folder, found.base_prefix)
            members |= {f"{place}/{n}": m for n, m in walk(folder, _NOT_OF_STDLIB.fullmatch)}
        names = ("python3", "python" + found.version.rpartition(".")[0])
        members |= {f"bin/{name}": Member(link="python") for name in names}
        if self._base:
            members |= {f"base/bin/{name}": Member(link="../../bin/python") for name in names}
        if certificates := member_at(ssl.get_default_verify_paths().openssl_cafile):
            members["lib/cacert.pem"] = certificates
        return members

    @functools.cached_property
    def _installed(self) -> Members:
        return {f"{at}/{n}": m for folder, at in self._places.items() for n, m in walk(folder)}

    @functools.cached_property
    def conda_packages(self) -> list[packages.CondaPackage]:
        return list(map(packages.conda_package, packages.conda_records(self.installation)))

    def files_of(self, distribution: packages.Distribution) -> dict[str, str]:
        """For each of its files, by its path in the layer, its path on this machine."""
        folder, place = distribution.info.parent, self._places[distribution.info.parent]
        return {
            re.sub(r"^(\.\./)+", "", n) if n.startswith("../") else f"{place}/{n}": f"{folder}/{n}"
            for n in distribution.files
            if not n.startswith("/")
        }

    @functools.cached_property
    def all_package_files(self) -> Members:
        """Outside the package folders, only files that a package owns are taken."""
        members, prefix = dict(self._installed), self.installation.prefix
        walked = (f"{self._library}/", "lib/more-")
        for name in (name for each in self.conda_packages for name in each.files):
            if not name.startswith(walked) and (member := _conda_member(prefix, name)):
                members[name] = member
        for each in self.distributions:
            for name, path in self.files_of(each).items():
                if (
                    not name.startswith(walked)
                    and name not in members
                    and (file := member_at(path))
                ):
                    members[name] = file
            if each.direct_url:
                place = f"{self._places[each.info.parent]}/{each.info.name}/direct_url.json"
                members[place] = Member(data=_without_credentials(each.direct_url))
        return {
            name: member
            for name, member in members.items()
            if may_be_sent(name)
            and not (_NOT_FOR_JOBS.match(name) or re.fullmatch(r"bin/python[\d.t]*", name))
            and name not in self.interpreter_files
            and member.source not in self.checkouts.hooks
        }

    @functools.cached_property
    def package_files(self) -> Members:
        left_out: set[str] = set()
        for each in self.distributions:
            if self.is_left_out(each.name):
                left_out.update(self.files_of(each))
        for package in self.conda_packages:
            left_out.update(package.files if self.is_left_out(package.name) else ())
        kept = {name: each for name, each in self.all_package_files.items() if name not in left_out}
        return kept | self._code(large=True)

    def is_left_out(self, package: str) -> bool:
        return packages.matches(package, self.exclude) or package in self.checkouts.problems

    def _code(self, large: bool) -> Members:
        """A checkout's large and compiled files go with the packages, so an edit stays small."""

        def is_large(name: str, member: Member) -> bool:
            is_data = member.size > _MAX_SMALL_FILE and not name.endswith(".py")
            return is_data or bool(re.search(r"\.so(\.|$)", name))

        found = self.checkouts.members.items()
        return {f"code/{n}": m for n, m in found if is_large(n, m) == large}

    def _start_files(self) -> Members:
        found = self.installation
        more = [place for place in self._places.values() if place != self._site]
        facts = {"prefix": found.prefix, "is_conda": found.is_conda, "variables": self._variables()}
        return start_files(self._site, more, facts)

    def _variables(self) -> dict[str, str]:
        """Those that name a place in the environment, as conda's activation sets for GDAL."""
        if not self.installation.is_conda:
            return {"VIRTUAL_ENV": "."}
        prefix = self.installation.prefix
        return {"CONDA_PREFIX": "."} | {
            name: os.path.relpath(value, prefix)
            for name, value in sorted(os.environ.items())
            if re.fullmatch(
                r"(?!CONDA_|MAMBA_|JPY_|(OLD)?PWD$|HOME$|PATH$)[A-Z]\w*", name, re.ASCII
            )
            and value.startswith(f"{prefix}/")
            and os.path.exists(value)
        }


def start_files(site: str, more: Sequence[str], facts: Mapping[str, object]) -> Members:
    """`site` is the layers' package folder, and `more` are those that it adds to the path."""
    lines = [
        "import sys; sys.executable = sys.executable.removesuffix('.real')",
        "../../../code",
        *(f"import site, sys; site.addsitedir(sys.prefix + '/{place}')" for place in more),
    ]
    pth = {f"{site}/jupyter-condor.pth": Member(data="\n".join(lines).encode())}
    return pth | _facts(CODE, facts)


def _is_stripped(kind: str, name: str) -> bool:
    """Only Python and conda's compiler libraries are. Others may read their own sections."""
    if kind == INTERPRETER:
        return name.endswith((".so", "/python.real"))
    return bool(re.match(r"lib/lib(python|stdc\+\+|gfortran|gomp|quadmath|gcc_s).*\.so", name))


def _digest(facts: Iterable[object], members: Members) -> str:
    stamps = (
        (name, m.status.st_size, m.status.st_mtime_ns, m.status.st_mode) if m.status else (name, m)
        for name, m in sorted(members.items())
    )
    return hashlib.sha256(ascii([*facts, *stamps]).encode()).hexdigest()[:32]


def _facts(kind: str, facts: Mapping[str, object]) -> Members:
    return {f"layers/{kind}.json": Member(data=json.dumps({"version": 1, **facts}).encode())}


def _conda_member(prefix: str, name: str) -> Member | None:
    path = os.path.join(prefix, name)
    if os.path.islink(path):
        target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        if target.startswith(f"{prefix}/"):
            return Member(link=os.path.relpath(target, os.path.dirname(path)))
    return member_at(path)


def _without_credentials(direct_url: Mapping[str, Any]) -> bytes:
    """An address can have a password before its host, and a token in its query."""
    url = re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", str(direct_url.get("url", "")))
    return json.dumps({**direct_url, "url": url}).encode()


def _movable_script(member: Member) -> Member | None:
    if not member.status or not os.access(member.source, os.R_OK):
        return None
    with open(member.source, "rb") as file:
        if not (found := _PYTHON_SHEBANG.match(start := file.read(4096))):
            return None
        return member._replace(data=_MOVABLE_SHEBANG + start[found.end() :] + file.read())
