"""The record of a submit: its description and items, from which its jobs can be submitted again."""

from __future__ import annotations

import functools
import glob
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from ..paths import home_folder, prune
from ..records import Fields, RecordFormat
from ..schedd import rows
from ..schedd.connection import Schedd
from ..submitfile import expansion, statements
from ..submitfile.description import Description
from ..submitfile.keys import assignments
from ..submitfile.statements import Statement, with_includes
from . import credential_choice
from .options import SubmitOptions
from .submission import OUTPUT_FOLDER

NOTEBOOK_FILES = f"{OUTPUT_FOLDER}/notebook-"
_FOLDER = "batches"
_SEPARATOR = "\x1f"  # No item can hold it, or a line break.
_OF_OUR_WORK = {f"my.{name.lower()}" for name in (rows.RUN, rows.KERNEL, rows.DASK, rows.DAG_FILE)}
_READS_ITS_SURROUNDINGS = re.compile(r"(?i)\$(ENV|RANDOM_\w+)\(|\$\((SUBMIT_TIME|Year|Month|Day)\)")


@dataclass
class Queue:
    """What a queue statement made: `count` jobs for each line."""

    count: int
    variables: list[str]
    lines: list[str]


@dataclass
class BatchRecord:
    """`text` has a plain `queue` for each of `queues`, which is empty if the items are not known.

    Items that were given as data are in `item_table`: a line of names, and a line for each item.
    """

    tag: str
    submitted: int
    total: int
    cwd: str
    text: str
    queues: list[Queue]
    item_table: str = ""
    path: str | None = None
    from_mapping: bool = False
    name: str | None = None
    check: bool | None = None
    spool: bool | None = None
    reboot_safe: bool | None = None
    results_folder: str | None = None
    send_environment: bool | None = None
    remote_folders: list[str] = field(default_factory=list)

    @functools.cached_property
    def items(self) -> list[dict[str, str]]:
        names, *lines = (line.split(_SEPARATOR) for line in self.item_table.split("\n"))
        return [dict(zip(names, values, strict=True)) for values in lines]

    @functools.cached_property
    def statements(self) -> list[Statement]:
        return statements.parse(self.text)

    @property
    def is_repeatable(self) -> bool:
        """Whether it makes the same jobs at any time and in any process."""
        inherits = (s.key in ("getenv", "get_env") and s.value != "false" for s in self.statements)
        return not (any(inherits) or _READS_ITS_SURROUNDINGS.search(self.text))


def _with_ticket_key(fields: Fields) -> Fields:
    """From version 2, the choice of credentials is in the text."""
    keys = assignments(credential_choice.keys_for(None, fields.get("forward_ticket")))
    return fields | {"text": "".join(f"{each.text}\n" for each in keys) + fields["text"]}


FORMAT = RecordFormat(
    BatchRecord, [_with_ticket_key], repair="Delete that file. The jobs' ads are then used instead."
)


def is_users_own(description: Description) -> bool:
    """Whether these are plain jobs, and not those of a run, kernel, DAG or notebook."""
    return not any(
        each.key.replace("+", "my.") in _OF_OUR_WORK or NOTEBOOK_FILES in each.value
        for each in description.written
    )


def draft(description: Description, cwd: Path, options: SubmitOptions) -> BatchRecord:
    """Call it before the submit, because the jobs may change what a pattern matches."""
    written = list(with_includes(list(description.written), cwd))
    groups = expansion.groups(written, cwd)
    queues = [queue for group in groups if (queue := _queue_of(group, cwd))]
    table = [*description.items[:1], *(item.values() for item in description.items)]
    return BatchRecord(
        tag="",
        submitted=int(time.time()),
        total=0,
        cwd=str(cwd),
        text="".join("queue\n" if s.key == "queue" else f"{s.text}\n" for s in written),
        queues=queues if len(queues) == len(groups) else [],
        item_table="\n".join(map(_SEPARATOR.join, table)),
        path=str(description.path) if description.path else None,
        from_mapping=description.from_mapping,
        name=options.name,
        check=options.check,
        spool=options.spool,
        reboot_safe=options.reboot_safe,
        results_folder=options.results_folder,
        send_environment=options.send_environment,
        remote_folders=list(description.remote_folders),
    )


def store(schedd: Schedd, cluster: int, record: BatchRecord) -> None:
    """Its `total` tells whether we have read the items as HTCondor did. Raises OSError."""
    sizes = [record.item_table.count("\n") or len(queue.lines) for queue in record.queues]
    if len(sizes) == 1 and sizes[0] and not record.queues[0].count:  # The count is an expression.
        record.queues[0].count = record.total // sizes[0]
    if sum(q.count * size for q, size in zip(record.queues, sizes, strict=True)) != record.total:
        record.queues, record.item_table = [], ""
    folder, earlier = home_folder(_FOLDER, schedd.file_name), find(schedd, cluster)
    if not earlier or earlier.tag != record.tag:  # A repeat may have read other items.
        FORMAT.write(folder / f"{cluster}.json", record)
    prune(folder)


def find(schedd: Schedd, cluster: int) -> BatchRecord | None:
    """A new pool numbers its clusters anew, so compare the record's tag with the jobs'."""
    return FORMAT.find(_FOLDER, schedd.file_name, f"{cluster}.json")


def _queue_of(group: expansion.Group, cwd: Path) -> Queue | None:
    queue = group.queue
    lines = _matches(queue.source, cwd) if queue.mode == "matching" else group.lines
    if lines is None or queue.sliced or not group.certain:
        return None
    return Queue(queue.count or 0, queue.variables, [line.strip() for line in lines])


def _matches(source: str, cwd: Path) -> list[str] | None:
    """In HTCondor's order, which is that of the bytes, with a slash after a folder's name."""
    words = source.strip("()").replace(",", " ").split()
    kind = words.pop(0).lower() if words[1:] and words[0].lower() in ("files", "dirs") else ""
    if len(words) != 1 or re.search(r"[$\\{~^]|/$", words[0]):
        return None
    names = glob.glob(words[0], root_dir=cwd)
    marked = sorted((name + "/" * os.path.isdir(cwd / name) for name in names), key=os.fsencode)
    left_out = {"files": True, "dirs": False}.get(kind)
    return [name.removesuffix("/") for name in marked if name.endswith("/") is not left_out]
