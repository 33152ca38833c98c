"""Reading a submit description from a file, from text or from a mapping of submit keys."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InvalidInput, InvalidSubmit, TooLarge
from . import expansion, item_lists, item_tables, limits, macros, quoting, statements, text_files
from . import items as item_data
from .keys import assignments
from .statements import Statement, with_includes

Source = str | os.PathLike[str] | Mapping[str, Any]
Items = Iterable[object] | os.PathLike[str]
_NO_FILE = "the description"
_CORRECTED = "Unlike condor_submit, we accept the encoding or the invisible characters of {}."
_METHOD_FOR_SUFFIX = {".dag": "submit_dag", ".ipynb": "run_notebook"}


@dataclass(frozen=True)
class Description:
    """The statements to submit, and where they came from."""

    statements: list[Statement]
    label: str  # Its name in messages.
    file: Path | None = None  # Set only if condor_submit can read the statements from `path`.
    from_mapping: bool = False
    path: Path | None = None  # The user's file.
    notes: tuple[str, ...] = ()  # Warnings about where we read it differently from condor_submit.
    written: Sequence[Statement] = ()  # The statements before `items` were applied to them.
    items: Sequence[Mapping[str, str]] = ()
    remote_folders: tuple[str, ...] = ()  # Over ssh, paths in these are the access point's own.

    @property
    def text(self) -> str:
        return "".join(f"{each.text}\n" for each in self.statements)

    @property
    def text_for_htcondor(self) -> str:
        """The text to send in place of the file. Lines keep their numbers where they can."""
        text = self.text
        if self.path and "submit_file" in text.lower():
            return f"SUBMIT_FILE = {quoting.literal(str(self.path))}\n{text}"
        return text

    @property
    def queues(self) -> list[Statement]:
        return [each for each in self.statements if each.key == "queue"]

    def get(self, *keys: str) -> str | None:
        """The last value given to any of these keys, unexpanded."""
        return next((s.value for s in reversed(self.statements) if s.key in keys), None)


def describe(
    source: Source | Description,
    items: Items | None,
    cwd: Path,
    variables: Mapping[str, Any] | None = None,
    append: Mapping[str, Any] | None = None,
) -> Description:
    """Read a description. Nothing in it is run.

    `variables` are submit keys that come before it, and `append` those that come just before each
    queue statement. Raises InvalidSubmit or TooLarge.
    """
    try:
        original = _read(source, cwd)
        description = _with_corrected_includes(original, cwd)
        description = _with_keys(description, cwd, variables or {}, append or {})
        description = _with_corrected_item_lists(description, cwd)
        macros.check_growth(with_includes(description.statements, cwd))
        description = _with_items(description, items, cwd)
    except (TooLarge, InvalidSubmit):
        raise
    except InvalidInput as error:
        raise InvalidSubmit(error.message, error.hint) from error
    if not description.queues:
        raise InvalidSubmit(
            f"There is no queue statement in {description.label}, so it makes no jobs.",
            "End it with a line that says: queue",
        )
    statements.check_for_loops(description.statements, cwd)
    expansion.groups(description.statements, cwd)  # It refuses too many jobs.
    unchanged = description.statements == original.statements
    return description if unchanged else replace(description, file=None)


def _read(source: Source | Description, cwd: Path) -> Description:
    if isinstance(source, Description):
        return source
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if isinstance(source, str) and "\n" in source:
        return _from_text(source)
    if isinstance(source, str | os.PathLike):
        return _from_file(source, cwd)
    raise InvalidSubmit(
        f"Cannot submit a {type(source).__name__}.",
        "Give a submit file's path, its text, or a dict of submit keys.",
    )


def _from_mapping(source: Mapping[str, Any]) -> Description:
    keys = {key: value for key, value in source.items() if str(key).lower() != "queue"}
    count = quoting.as_text(next((source[key] for key in source if key not in keys), ""), "`queue`")
    queue = Statement(f"queue {count}", "queue", count)
    return Description([*assignments(keys), queue], _NO_FILE, from_mapping=True)


def _from_text(text: str) -> Description:
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidSubmit(
            "The description contains a NUL, or a byte that is not UTF-8.",
            "Convert it to UTF-8, or submit it as a file.",
        )
    text = statements.with_plain_spaces(text_files.decode(text.encode()))
    return Description(statements.parse(text), _NO_FILE)


def _from_file(name: str | os.PathLike[str], cwd: Path) -> Description:
    path, label = text_files.resolve(name, cwd), os.fspath(name)
    if method := _METHOD_FOR_SUFFIX.get(path.suffix.lower()):
        raise InvalidSubmit(
            f"{path.name} is not a submit description.",
            f"In Python, submit it with pool.{method}(). A notebook has no check or dry run.",
        )
    text, corrected = statements.read_file(path)
    if corrected:
        notes = (_CORRECTED.format(label),)
        return Description(statements.parse(text), label, path=path, notes=notes)
    return Description(statements.parse(text), label, file=path, path=path)


def _with_corrected_includes(description: Description, cwd: Path) -> Description:
    """If condor_submit could not read an included file, all includes are replaced by their text."""
    if not (names := statements.corrected_includes(description.statements, cwd)):
        return description
    return replace(
        description,
        statements=list(with_includes(description.statements, cwd)),
        notes=(*description.notes, *map(_CORRECTED.format, names)),
    )


def _with_keys(
    description: Description, cwd: Path, variables: Mapping[str, Any], append: Mapping[str, Any]
) -> Description:
    first, last = assignments(variables), assignments(append)
    keys = Counter(s.key for s in with_includes([*first, *last, *description.statements], cwd))
    limits.check_in_force(keys["queue"] * len(keys), "keys")
    combined = first
    for statement in description.statements:
        combined += [*last, statement] if statement.key == "queue" else [statement]
    return replace(description, statements=combined)


def _with_corrected_item_lists(description: Description, cwd: Path) -> Description:
    notes = list(description.notes)
    corrected = [item_lists.corrected(each, cwd, notes) for each in description.statements]
    return replace(description, statements=corrected, notes=tuple(notes))


def _with_items(description: Description, items: Items | None, cwd: Path) -> Description:
    written, notes = description.statements, list(description.notes)
    if items is None:
        return replace(description, written=written)
    if isinstance(items, str | os.PathLike):
        used = {name for each in written for name in statements.references(each.value)}
        items = item_tables.read(text_files.resolve(items, cwd), notes, used)
    rows = item_data.as_rows(items)
    return replace(
        description,
        statements=item_data.apply(written, rows),
        written=written if description.queues else [*written, Statement("queue", "queue")],
        items=rows,
        notes=tuple(notes),
    )
