"""Item data: one job for each item, with every value reaching the job as it is.

What a value needs in order to stay literal depends on where it is used. So each use of `$(name)`
is redirected to a column of its own, which holds the value quoted for that place.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import InvalidSubmit
from . import limits, macros, quoting
from .expansion import Budget
from .statements import REFERENCE, Statement, references, words

_WORD_LISTS = ("arguments", "args", "environment", "env")
_FILE_LISTS = re.compile(r"(transfer|(dont_)?encrypt)_\w+_files")
_EXPRESSIONS = re.compile(r"\+|my\.|requirements$|rank$|periodic_|on_exit_")
_RESERVED = {
    "cluster",
    "clusterid",
    "process",
    "procid",
    "step",
    "row",
    "itemindex",
    "node",
    "dollar",
}
_PLAIN = re.compile(r"[\w.+/:=-]+")
_STRING = re.compile(r'"(?:\\"|[^"])*"')
_QUOTERS: dict[str, Callable[[str, str], str]] = {
    "word": lambda text, what: quoting.in_single_quotes(text),
    "string": quoting.in_classad_string,
    "file": quoting.file_name,
    "plain": lambda text, what: text,
}
_SEPARATORS = {" ": "JC_SPACE", "\t": "JC_TAB", ",": "JC_COMMA"}


def apply(statements: list[Statement], rows: list[dict[str, str]]) -> list[Statement]:
    """Rewrite a description so that it queues its jobs once for each item."""
    queues = [each for each in statements if each.key == "queue"]
    if len(queues) > 1 or (queues and not re.fullmatch(r"\d*", queues[0].value)):
        raise InvalidSubmit(
            "The description's own queue statement conflicts with the items that were given.",
            "Change the statement to a plain `queue`, or give no items.",
        )
    body = statements[: statements.index(queues[0])] if queues else statements
    uses = _ItemUses(list(rows[0]), body)
    # A key such as `request_memory = $(request_memory)GB` must not be replaced by its item.
    self_referring = {each.key for each in body if each.key in references(each.value)}
    body = [*map(uses.rewrite, body), *(uses.define(n) for n in rows[0] if n not in self_referring)]
    sizes = {name: len(rows) + sum(len(row[name]) for row in rows) for name in rows[0]}
    size = sum(sizes[name] for _, run in uses.columns for name in run)
    limits.check(size, limits.MAX_ITEM_BYTES, "bytes of item values", "Move them to input files.")
    names = [*uses.columns.values(), "JC_END"]
    lines = [f"queue {queues[0].value if queues else ''} {','.join(names)} from ("]
    for number, row in enumerate(rows):
        if all(map(_PLAIN.fullmatch, row.values())):  # Most rows need no quoting in any place.
            cells = ["".join([row[name] for name in run]) for _, run in uses.columns]
            lines.append(",".join([*cells, quoting.NOTHING]))
            continue
        quoted = (
            _QUOTERS[place]("".join(row[name] for name in run), f"{run[-1]!r} of item {number}")
            for place, run in uses.columns
        )
        lines.append(",".join(cell(quoting.literal(each)) for each in (*quoted, "")))
    queue = Statement("\n".join([*lines, ")"]), "queue", "from items")
    return [*body, *separator_macros(), queue]


def separator_macros() -> list[Statement]:
    return [Statement.assign(name, f"$(JC_END){c}$(JC_END)") for c, name in _SEPARATORS.items()]


def cell(value: str) -> str:
    """Older condor_submit splits a row at every space and comma, and knows no quoting.

    So these characters are written as macros. Each macro's definition has the empty last column on
    both sides. Late materialization must leave that unexpanded, so it cannot trim the character.
    """
    return re.sub("[ \t,]", lambda found: f"$({_SEPARATORS[found[0]]})", value)


def as_rows(items: Iterable[object]) -> list[dict[str, str]]:
    """Rows with the same keys. A key that an item lacks is empty there."""
    if hasattr(items, "to_dict") and hasattr(items, "columns"):
        # An empty cell is NaN or NA there, and turns a column of whole numbers into floats.
        frame: Any = items
        items = frame.convert_dtypes().astype(object).where(frame.notna(), "").to_dict("records")
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidSubmit("`items` must be a list.", 'Write it like [{"seed": 1}, {"seed": 2}].')
    items = limits.bounded_list(items, limits.MAX_JOBS, "items")
    given = [item if isinstance(item, dict | Mapping) else {"item": item} for item in items]
    names = list(dict.fromkeys(name for item in given for name in item))
    if not names:
        raise InvalidSubmit(
            "`items` is empty, so there is nothing to queue.", "Give at least one item."
        )
    hint = "Use the same names in every item."
    limits.check(len(names), limits.MAX_COLUMNS, "names in the items", hint)
    limits.check(len(names) * len(given), limits.MAX_CELLS, "values in the items")
    _check_names(names)

    def text(item: Mapping[Any, Any], name: str, number: int) -> str:
        value = item.get(name, "")
        small = type(value) in (int, float) and abs(value) < 1e99
        simple = small or (type(value) is str and value.isprintable())
        return str(value) if simple else quoting.as_text(value, f"{name!r} of item {number}")

    return [{n.lower(): text(item, n, number) for n in names} for number, item in enumerate(given)]


def _check_names(names: list[object]) -> None:
    taken = {*_RESERVED, "queue"}
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"(?!JC_)[A-Za-z_]\w*", name, re.A | re.I):
            raise InvalidSubmit(
                f"{name!r} cannot be the name of an item's value.",
                "Use letters, digits and underscores, and begin with a letter.",
            )
        if name.lower() in taken:
            raise InvalidSubmit(
                f"The name {name!r} is taken by HTCondor, or by a name that differs only in case.",
                "Rename that column of the items.",
            )
        taken.add(name.lower())


class _ItemUses:
    """The places where a description uses item values."""

    def __init__(self, names: list[str], statements: list[Statement]) -> None:
        self.columns: dict[tuple[str, tuple[str, ...]], str] = {}
        self._names = set(names)
        # Values side by side are quoted as one, since "$" and "(x)" are harmless only apart.
        self._adjacent_macros = re.compile(
            rf"(?<!\$)(?:\$\((?:{'|'.join(names)})(?::[^()]*)?\))+", re.I
        )
        self._macros = {s.key: s.value for s in statements if s.key and s.key not in self._names}
        self._budget = Budget(macros.MAX_BYTES)

    def rewrite(self, statement: Statement) -> Statement:
        key = statement.key
        value = self._inlined(statement.value, frozenset({key}))
        if not references(value) & self._names:
            return statement
        if key in _WORD_LISTS:
            listed = " ".join(map(self._word, words(key, value)))
            return statement.with_value(f'"{listed}"')
        if _FILE_LISTS.fullmatch(key):
            return statement.with_value(self._with_columns(value, "file"))
        if _EXPRESSIONS.match(key):
            return statement.with_value(
                _STRING.sub(lambda s: self._with_columns(s[0], "string"), value)
            )
        return statement.with_value(self._with_columns(statement.value, "plain"))

    def define(self, name: str) -> Statement:
        """The value under its own name, for macro functions and for names that are submit keys."""
        return self.rewrite(Statement.assign(name, f"$({name})"))

    def _inlined(self, value: str, seen: frozenset[str]) -> str:
        """Expand the macros through which item values arrive."""

        def expand(found: re.Match[str]) -> str:
            name = found[1].lower()
            if name in self._macros and name not in seen:
                # Each step costs far more than a character.
                self._budget.left -= 200
                if len(seen) > macros.MAX_DEPTH or not self._budget.spend(self._macros[name]):
                    raise macros.too_large(name)
                inner = self._inlined(self._macros[name], seen | {name})
                if references(inner) & self._names:
                    return inner
            return found[0]

        return REFERENCE.sub(expand, value)

    def _word(self, word: str) -> str:
        if not references(word) & self._names:
            return word
        bare = re.sub("'((?:[^']|'')*)'", r"\1", word)
        return f"'{self._with_columns(bare, 'word')}'"

    def _with_columns(self, text: str, place: str) -> str:
        def column(found: re.Match[str]) -> str:
            run = tuple(name.lower() for name in REFERENCE.findall(found[0]))
            return f"$({self.columns.setdefault((place, run), f'JC_C{len(self.columns)}')})"

        return self._adjacent_macros.sub(column, text)
