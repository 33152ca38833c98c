"""What is stored of a pipeline, and of a step besides its run. docs/formats.md has the fields."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from ...errors import BadConfig, InvalidInput, NotFound
from ...paths import home_folder, locked
from ...records import RecordFormat
from ..store import Record, Store

Stamps = dict[str, dict[str, tuple[int, int, str]]]  # By named path and file: size, time, digest.
Kind = Literal["map", "call", "notebook", "submit"]
Errors = Literal["raise", "skip"]
DAG_FILE = "pipeline.dag"
_PIPELINE, _STEP = "pipeline.json", "step.json"
_MAX_NAME_BYTES = 40


@dataclass(frozen=True)
class Argument:
    """An earlier step. An input takes the result of its own index, all results, or the only one."""

    step: str
    how: Literal["each", "all", "one"]


@dataclass(frozen=True)
class DescribedJob:
    """A job of a submit description. `text` ends its submit file, and `outputs` are absolute."""

    queue: int  # The number of its queue statement.
    text: str
    stdout: str = ""
    stderr: str = ""
    outputs: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [*filter(None, [self.stdout]), *self.outputs]


@dataclass(frozen=True)
class StepRecord:
    """Inputs with the same `key` give the same result. A `token` names one computation of it.

    `arguments` has None for each that is no step. Only a submit description has `jobs`.
    """

    kind: Kind
    arguments: list[Argument | None]
    errors: Errors
    keys: list[str]
    tokens: list[str]
    stamps: Stamps
    description: str = ""
    jobs: list[DescribedJob] = field(default_factory=list)

    @property
    def earlier(self) -> list[str]:
        return list(dict.fromkeys(each.step for each in self.arguments if each))


@dataclass(frozen=True)
class PipelineRecord:
    """`steps` has the id of each step's run by its name, with earlier steps first."""

    name: str
    created: float
    steps: dict[str, str]
    dag: str = ""  # The folder of its latest DAG.


_REPAIR = "Run the pipeline's block again with replace=True."
_PIPELINE_FORMAT = RecordFormat(PipelineRecord, repair=_REPAIR)
_STEP_FORMAT = RecordFormat(StepRecord, repair=_REPAIR)


def read_step(store: Store, record: Record) -> StepRecord:
    step = _STEP_FORMAT.read(path := store.files / _STEP)
    if not step or not len(step.keys) == len(step.tokens) == record.total:
        raise BadConfig(f"Cannot read {path}: it is missing or damaged.", _REPAIR)
    return step


def write_step(store: Store, step: StepRecord) -> None:
    _STEP_FORMAT.write(store.files / _STEP, step)


def check_name(name: object, of: str) -> str:
    is_text = isinstance(name, str) and name.strip(" .") and name.isprintable()
    if not is_text or len(str(name).encode()) >= _MAX_NAME_BYTES or {"/", "\\"} & set(str(name)):
        raise InvalidInput(
            f"{name!r:.100} cannot be the name of {of}.",
            f"Use printable text of less than {_MAX_NAME_BYTES} bytes, with no slash or backslash.",
        )
    return str(name)


class PipelineStore:
    """The folder with a pipeline's record and its DAGs."""

    def __init__(self, name: str) -> None:
        self.name = check_name(name, "a pipeline")
        self.folder = home_folder("pipelines") / Store(name).folder.name

    @staticmethod
    def names() -> list[str]:
        return sorted(
            unquote(p.parent.name) for p in home_folder("pipelines").glob(f"*/{_PIPELINE}")
        )

    def exists(self) -> bool:
        return (self.folder / _PIPELINE).exists()

    def read(self) -> PipelineRecord:
        if record := _PIPELINE_FORMAT.read(self.folder / _PIPELINE):
            return record
        known = ", ".join(map(repr, self.names()[:20]))
        raise NotFound(
            f"There is no pipeline called {self.name!r}.",
            f"Your pipelines are: {known}." if known else "Start one: with pool.pipeline(name)",
        )

    def write(self, record: PipelineRecord) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        _PIPELINE_FORMAT.write(self.folder / _PIPELINE, record)

    def step_names(self) -> list[str]:
        """The runs under its name. Some may be of an earlier block, or be no steps at all."""
        return [name for name in Store.names() if name.startswith(f"{self.name}/")]

    @contextlib.contextmanager
    def locked(self, steps: Collection[str]) -> Iterator[None]:
        """Keep out other submits of the pipeline, and all that would change these steps."""
        with contextlib.ExitStack() as stack:
            # Names share their lock files, and all processes must take them in one order.
            for path in sorted({Store(name).lock_file for name in (f"{self.name}/", *steps)}):
                stack.enter_context(locked(path))
            yield

    def erase_dags(self, keep: Collection[str | None]) -> None:
        for folder in self.folder.glob("dag-*"):
            if folder.name not in keep:
                shutil.rmtree(folder, ignore_errors=True)

    def erase(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
