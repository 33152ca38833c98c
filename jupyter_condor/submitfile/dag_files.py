"""Reading a DAG's files: its nodes and edges, with splices and includes in place."""

from __future__ import annotations

import graphlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import InvalidSubmit
from . import limits, statements, text_files

_NODE_KINDS = {"JOB": "job", "NODE": "job", "FINAL": "final", "SERVICE": "service"}
_NODE_KINDS |= {"PROVISIONER": "service", "SUBDAG": "subdag"}
# The index of the word in which each command names a file.
FILE_POSITION = dict.fromkeys(_NODE_KINDS, 2) | {"SUBDAG": 3, "SPLICE": 2, "INCLUDE": 1}
COPY_PREFIX = ".tidy."  # The name of a corrected copy for DAGMan begins with this.
_MAX_DEPTH = 20
MAX_COMMANDS = 4_000_000
MAX_EDGES = 10_000_000


@dataclass
class DeclaredNode:
    kind: str
    done: bool = False
    retries: int = 0
    parents: set[str] = field(default_factory=set)
    has_post_script: bool = False


Nodes = dict[str, DeclaredNode]


class Command(NamedTuple):
    file: str
    line: int
    words: list[str]

    @property
    def keyword(self) -> str:
        return self.words[0].upper()


def commands(path: Path, cwd: Path) -> Iterator[Command]:
    """A file's commands, with those of the files that it includes."""
    return _checked_files(path, cwd).commands(path, cwd)


def included(path: Path, cwd: Path) -> list[str]:
    """The names of the files that it includes, at any depth."""
    files, found = _checked_files(path, cwd), [path]
    for each in found:
        named = (
            c.words[1] for c in files.commands_of(each) if c.keyword == "INCLUDE" and c.words[1:]
        )
        found += {cwd / name for name in named} - set(found)
    return list(map(str, found[1:]))


def depths(nodes: Nodes) -> dict[str, int]:
    """For each node, the number of nodes before it on its longest path. It refuses a cycle."""
    found: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter({n: nodes[n].parents for n in nodes}).static_order():
            found[name] = 1 + max((found[parent] for parent in nodes[name].parents), default=-1)
    except graphlib.CycleError as error:
        loop = " -> ".join(error.args[1])
        raise InvalidSubmit(
            f"These nodes wait for one another: {loop}.",
            "Remove one of the PARENT … CHILD lines that join them.",
        ) from error
    end = max(found.values(), default=0) + 1
    return {name: end if nodes[name].kind == "final" else found[name] for name in nodes}


def read(path: Path, cwd: Path) -> Nodes:
    """The nodes by name. A spliced node is called SPLICE+NODE, as in DAGMan's logs."""
    return _read(_checked_files(path, cwd), path, cwd, "")


def _checked_files(path: Path, cwd: Path) -> _Files:
    files = _Files()
    hint = "Move parts of it into SUBDAGs."
    limits.check(files.size(path, cwd, 0), MAX_COMMANDS, f"commands in {path.name}", hint)
    return files


class _Files:
    """A DAG's files. Each is read once, so their total size is known before any is expanded."""

    def __init__(self) -> None:
        self.edges = 0
        self._lines: dict[str, list[Command]] = {}
        self._sizes: dict[tuple[str, str], int] = {}

    def size(self, path: Path, cwd: Path, depth: int) -> int:
        """The number of a file's commands, with those of all files that it includes or splices."""
        if depth > _MAX_DEPTH:
            raise InvalidSubmit(
                f"{path} includes or splices itself, or is nested over {_MAX_DEPTH} levels deep.",
                "Remove the INCLUDE or SPLICE line that names it.",
            )
        lines = self.commands_of(path)
        if (key := (os.path.realpath(path), os.path.realpath(cwd))) not in self._sizes:
            total = 0
            for _, _, words in lines:
                total += 1
                if words[0].upper() == "INCLUDE" and words[1:]:
                    total += self.size(cwd / words[1], cwd, depth + 1)
                elif words[0].upper() == "SPLICE" and words[2:]:
                    folder = cwd / folder_of(words)
                    total += self.size(folder / words[2], folder, depth + 1)
            self._sizes[key] = total
        return self._sizes[key]

    def commands(self, path: Path, cwd: Path) -> Iterator[Command]:
        for command in self.commands_of(path):
            words = command.words
            if words[0].upper() == "INCLUDE" and words[1:]:
                yield from self.commands(cwd / words[1], cwd)
            else:
                yield command

    def commands_of(self, path: Path) -> list[Command]:
        if (key := str(path)) not in self._lines:
            self._lines[key] = list(_commands(path))
        return self._lines[key]


def _read(files: _Files, path: Path, cwd: Path, prefix: str) -> Nodes:
    """All nodes are declared first, because a command may name a node that comes after it."""
    nodes: Nodes = {}
    splices: dict[str, Nodes] = {}
    all_commands = list(files.commands(path, cwd))
    for _, _, words in all_commands:
        keyword = words[0].upper()
        if keyword in _NODE_KINDS and words[2:]:
            name, done = words[2 if keyword == "SUBDAG" else 1], "DONE" in map(str.upper, words[3:])
            nodes[prefix + name] = DeclaredNode(_NODE_KINDS[keyword], done)
        elif keyword == "SPLICE" and words[2:]:
            folder = cwd / folder_of(words)
            splices[words[1]] = _read(files, folder / words[2], folder, f"{prefix}{words[1]}+")
    for splice in splices.values():
        nodes |= splice
    _add_edges(files, all_commands, nodes, splices, prefix)
    _add_options(all_commands, nodes, prefix)
    return nodes


def _add_edges(
    files: _Files, commands: list[Command], nodes: Nodes, splices: dict[str, Nodes], prefix: str
) -> None:
    """As a child, a splice stands for its first nodes, and as a parent for its last nodes."""
    first, last = {}, {}
    for name, splice in splices.items():
        first[name] = [each for each in splice if not splice[each].parents]
        last[name] = set(splice).difference(*(node.parents for node in splice.values()))
    for file, line, words in commands:
        upper = [word.upper() for word in words]
        if upper[0] != "PARENT" or "CHILD" not in upper:
            continue
        at = upper.index("CHILD")
        parents = {n for word in words[1:at] for n in last.get(word, [prefix + word])}
        children = [n for word in words[at + 1 :] for n in first.get(word, [prefix + word])]
        if unknown := [name for name in (*parents, *children) if name not in nodes]:
            raise InvalidSubmit(
                f"{file}, line {line}: there is no node {min(unknown)}.",
                "Correct the name, or add a JOB line for that node.",
            )
        files.edges += len(parents) * len(children)
        hint = "Put a NOOP node between many parents and many children."
        limits.check(files.edges, MAX_EDGES, "edges in the DAG", hint)
        for child in children:
            nodes[child].parents |= parents


def _add_options(commands: list[Command], nodes: Nodes, prefix: str) -> None:
    """Apply the RETRY, SCRIPT POST and DONE commands."""
    retries: dict[str | None, int] = {}  # None stands for all nodes.
    for _, _, words in commands:
        upper = [word.upper() for word in words]
        if upper[0] == "RETRY" and words[2:] and re.fullmatch("[0-9]{1,18}", words[2]):
            if upper[1] == "ALL_NODES":
                retries = {None: int(words[2])}
            else:
                retries[prefix + words[1]] = int(words[2])
        elif upper[0] == "SCRIPT" and "POST" in upper[:-1]:
            name = words[upper.index("POST") + 1]
            own = (n for n in nodes if "+" not in n.removeprefix(prefix))
            for each in own if name.upper() == "ALL_NODES" else {prefix + name} & nodes.keys():
                nodes[each].has_post_script = nodes[each].kind != "final" or each == prefix + name
        elif upper[0] == "DONE" and words[1:] and prefix + words[1] in nodes:
            nodes[prefix + words[1]].done = True
    for name, node in nodes.items():
        node.retries = retries.get(name, retries.get(None, node.retries))


def readable_copy(path: Path, cwd: Path, notes: list[str]) -> Path:
    """The file itself if DAGMan can read it and all that it names, or else a corrected copy."""
    return _readable(path, cwd, notes, {}, 0)


def _readable(
    path: Path, cwd: Path, notes: list[str], seen: dict[tuple[str, str], str], depth: int
) -> Path:
    """`seen` has the name to use for each file, so that none is read twice."""
    file = text_files.read(path, "DAG file")
    text = _with_plain_spaces(file.text)
    lines = text.split("\n")
    for number, words in _lines(text):
        command, folder = words[0].upper(), cwd / folder_of(words)
        at = FILE_POSITION.get(command, len(words))
        if (
            at >= len(words)
            or depth > _MAX_DEPTH
            or not os.path.isfile(named := folder / words[at])
        ):
            continue
        if (key := (os.path.realpath(named.parent), named.name)) not in seen:
            seen[key] = named.name
            if command in ("SUBDAG", "SPLICE", "INCLUDE"):
                seen[key] = _readable(named, folder, notes, seen, depth + 1).name
            elif (submit_file := statements.read_file(named)).corrected:
                seen[key] = _write_copy(named, submit_file.text, notes).name
        if seen[key] != named.name:
            words[at] = os.path.join(os.path.dirname(words[at]), seen[key])
            lines[number - 1] = " ".join(words)
    text = "\n".join(lines)
    return path if file.is_saved_as(text) else _write_copy(path, text, notes)


def _write_copy(path: Path, text: str, notes: list[str]) -> Path:
    copy = path.with_name(COPY_PREFIX + path.name)
    try:
        copy.write_bytes(os.fsencode(text))
    except OSError as error:
        raise InvalidSubmit(
            f"DAGMan cannot read {path} as it was saved, and no corrected copy can be written: "
            f"{error.strerror}.",
            "Save the file as UTF-8, with no byte-order mark.",
        ) from error
    notes.append(
        f"DAGMan cannot read {path.name} as it was saved, so it gets the copy {copy.name}."
    )
    return copy


def _with_plain_spaces(text: str) -> str:
    """Replace each no-break space that is not in a quoted value."""
    return re.sub('"[^"\n]*"|\xa0', lambda found: found[0] if found[0][1:] else " ", text)


def _commands(path: Path) -> Iterator[Command]:
    for number, words in _lines(_with_plain_spaces(text_files.read_text(path, "DAG file"))):
        where = f"{path.name}, line {number}"
        if words[0].upper() == "VARS" and re.search("= ?[\u201c\u201d]", " ".join(words)):
            raise InvalidSubmit(f"{where}: VARS has curly quotes.", 'Type straight quotes: ".')
        yield Command(path.name, number, words)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The commands, without comments and without submit descriptions that are written in line."""
    end, continued = None, ""
    for number, line in enumerate(text.split("\n"), 1):
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            continued += line.rstrip()[:-1]
            continue
        words, continued = (continued + line).split(), ""
        if end:
            end = None if words and words[0].startswith(end) else end
        elif words and not words[0].startswith("#"):
            yield number, words
            end = (
                "}" if words[-1] == "{" else f"@{words[-1][2:]}" if words[-1][:2] == "@=" else None
            )


def folder_of(words: list[str]) -> str:
    """The value of a node's DIR option, or an empty string."""
    later = [word.upper() for word in words[3:-1]]
    return words[4 + later.index("DIR")] if "DIR" in later else ""
