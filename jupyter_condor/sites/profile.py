"""The keys of a site profile. docs/sites.md describes each of them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

from ..units import parse_duration

VERSION = 1
SubmitKey = Annotated[str, msgspec.Meta(pattern=r"^\+?[A-Za-z_][A-Za-z0-9_.]*\Z")]
Line = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f]*\Z")]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of the file. A misspelt key in it is an error."""


class Time(Table, frozen=True):
    """How a job asks for time. `key` takes the name of one of `classes`, or a number of `unit`."""

    key: SubmitKey | None = None
    unit: Literal["seconds", "minutes", "hours"] = "seconds"
    classes: dict[Line, str] = {}
    default: str | None = None  # What a job gets that does not ask.
    max: str | None = None
    required: bool = False

    @property
    def class_seconds(self) -> dict[str, int]:
        """The classes, shortest first."""
        lengths = {name: parse_duration(text) for name, text in self.classes.items()}
        return dict(sorted(lengths.items(), key=lambda each: each[1]))

    @property
    def default_seconds(self) -> int | None:
        return parse_duration(self.default) if self.default else None

    @property
    def max_seconds(self) -> int | None:
        longest = max(self.class_seconds.values(), default=None)
        stated = parse_duration(self.max) if self.max else None
        return min(filter(None, (stated, longest)), default=None)


class Choice(Table, frozen=True):
    """A submit key whose value the user chooses. With `values`, no other value is accepted."""

    key: SubmitKey
    required: bool = False
    values: list[Line] = []
    help: Line = ""


class Limits(Table, frozen=True):
    """The most that one job may request."""

    cpus: Count | None = None
    gpus: Count | None = None
    memory: str | None = None
    disk: str | None = None


class Schedds(Table, frozen=True):
    """Which schedds are the user's. The constraints are ClassAd expressions on a schedd's ad."""

    names: list[Line] = []
    constraint: Line | None = None
    submit_constraint: Line | None = None


class Shared(Table, frozen=True):
    """The folders that others see at the same path as Jupyter's host. None means not known."""

    access_point: list[Line] | None = None
    nodes: list[Line] | None = None


class LargeInput(Table, frozen=True):
    """Where files of a size `over` this go. `url` is the address under which jobs read `folder`."""

    over: str = "1GB"
    folder: Line = ""
    url: Line = ""
    help: Line = ""


class SiteProfile(Table, frozen=True):
    """`name` and `files` say where it came from, and are not keys of a file."""

    version: int = VERSION
    title: Line = ""
    source: Line = ""  # The site's own guide.
    note: Line = ""
    pools: list[Line] = []  # Patterns for the host names of the collectors that it is meant for.
    collectors: list[Line] = []
    ports: Line | None = None
    credential: Literal["kerberos", "x509", "token"] | None = None
    time: Time = Time()
    operating_system: Choice | None = None
    account: Choice | None = None
    required: dict[SubmitKey, Line] = {}  # Other keys that each job must set, and their meaning.
    limits: Limits = Limits()
    schedds: Schedds = Schedds()
    shared: Shared = Shared()
    large_input: LargeInput = LargeInput()
    submit: dict[SubmitKey, Line | int | float | bool] = {}
    name: str = ""
    files: list[str] = []  # Each overrides those before it.

    def to_dict(self) -> dict[str, Any]:
        """The keys that are set, in the shape of the file."""
        return dict(msgspec.to_builtins(self))
