"""Mistakes in a DAG's file and its nodes' files, which DAGMan would find only as it runs."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import CondorError
from . import dag_files, expansion
from .checks import GetSlots, find_mistakes
from .dag_files import Command
from .description import Description, describe
from .file_checks import Elsewhere, chmod_hint, may_be_on_access_point, nowhere
from .findings import Finding

_MAX_NODES = 200
_MAX_FINDINGS = 20
_VARIABLE = re.compile(r'\s*([+\w.]+)\s*=\s*"((?:\\.|[^"\\])*+)"')
_SCRIPT = re.compile(r"(?i)\b(?P<kind>PRE|POST|HOLD) (?P<node>\S+) (?P<file>\S+)")
_SET_BY_DAGMAN = ("RETRY", "DAG_STATUS", "FAILED_COUNT", "DAGManJobId", "DAG_PARENT_NAMES")
_KEYS_OF_REMOTE_PROGRAMS = {"transfer_executable", "container_image", "docker_image"}
_KEYS_OF_REMOTE_PROGRAMS |= {"grid_resource"}


def findings(
    path: Path, cwd: Path, get_slots: GetSlots, elsewhere: Elsewhere = nowhere
) -> list[Finding]:
    """The first findings, with the errors before the warnings."""
    dag_files.depths(dag_files.read(path, cwd))  # These raise for an unknown node or a cycle.
    unique = dict.fromkeys(_DagCheck(get_slots, elsewhere).check_dag(path, cwd, runs_first=True))
    return sorted(unique, key=lambda each: not each.error)[:_MAX_FINDINGS]


class _DagCheck:
    """Checks each DAG file once, and only the first nodes.

    `runs_first` means that nothing runs before a DAG or node, so all that it needs must exist now.
    Otherwise an earlier step may still write what is missing, and each finding is only a warning.
    """

    def __init__(self, get_slots: GetSlots, elsewhere: Elsewhere) -> None:
        self._get_slots, self._elsewhere = get_slots, elsewhere
        self._checked_files: set[str] = set()
        self._nodes_left = _MAX_NODES

    def check_dag(self, path: Path, cwd: Path, runs_first: bool) -> Iterator[Finding]:
        if (real_path := os.path.realpath(path)) in self._checked_files:
            return
        self._checked_files.add(real_path)
        commands = defaultdict(list)
        for command in dag_files.commands(path, cwd):
            commands[command.keyword].append(command)
        variables: dict[str, dict[str, str]] = defaultdict(dict)
        yield from read_variables(commands["VARS"], variables)
        waiting = _nodes_that_wait(commands)
        inline = {each.words[1] for each in commands["SUBMIT-DESCRIPTION"] if each.words[1:]}
        folders = {}
        for command, name, file, options in nodes(commands):
            folders[name] = cwd / dag_files.folder_of(command.words)
            if options & {"NOOP", "DONE"} or file in inline or file.startswith(("{", "@=")):
                continue
            waits = command.keyword == "FINAL" or bool(waiting & {name, "ALL_NODES"})
            values = {"JOB": name} | variables["ALL_NODES"] | variables[name]
            yield from self._check_node(
                command, file, folders[name], values, runs_first and not waits
            )
        for command, script in itertools.islice(scripts(commands), _MAX_NODES):
            if not self._may_be_elsewhere(script["file"], cwd):
                yield from _check_script(command, folders.get(script["node"], cwd) / script["file"])

    def _may_be_elsewhere(self, name: str, folder: Path) -> bool:
        is_absent = may_be_on_access_point(name, folder) and not os.path.exists(name)
        return is_absent and self._elsewhere(Path(name))

    def _check_node(
        self, command: Command, file: str, folder: Path, variables: dict[str, str], runs_first: bool
    ) -> Iterator[Finding]:
        self._nodes_left -= 1
        if self._nodes_left < 0 or self._may_be_elsewhere(file, folder):
            return
        if not os.path.isfile(folder / file):
            message = f"The file {folder / file} of node {variables['JOB']} does not exist."
            unless = "" if runs_first else ", unless an earlier step writes it"
            yield _finding(command, message, f"Correct the name{unless}.", error=runs_first)
            return
        try:
            if command.keyword in ("SUBDAG", "SPLICE"):
                yield from self.check_dag(folder / file, folder, runs_first)
            else:
                yield from self._check_submit_file(Path(file), folder, variables, runs_first)
        except CondorError as error:
            yield _finding(command, error.message, error.hint, error=runs_first)

    def _check_submit_file(
        self, file: Path, folder: Path, variables: dict[str, str], runs_first: bool
    ) -> Iterator[Finding]:
        not_known_yet = {name: f"$$({name})" for name in _SET_BY_DAGMAN}
        description = describe(file, None, folder, not_known_yet | variables)
        for each in find_mistakes(
            description, folder, [], self._get_slots, runs_first, self._elsewhere
        ):
            yield replace(each, error=each.error and runs_first)
        if runs_first and not self._may_be_elsewhere(description.get("executable") or "", folder):
            yield from _missing_program(description, folder)


def nodes(commands: dict[str, list[Command]]) -> Iterator[tuple[Command, str, str, set[str]]]:
    """Each node or splice: its command, its name, its file and the words after that."""
    for keyword, at in dag_files.FILE_POSITION.items():
        for command in commands[keyword]:
            if keyword != "INCLUDE" and len(command.words) > at:
                name, file, *options = command.words[at - 1 :]
                yield command, name, file, {word.upper() for word in options}


def scripts(commands: dict[str, list[Command]]) -> Iterator[tuple[Command, re.Match[str]]]:
    for command in commands["SCRIPT"]:
        if script := _SCRIPT.search(" ".join(command.words)):
            yield command, script


def _nodes_that_wait(commands: dict[str, list[Command]]) -> set[str]:
    """The nodes that have a PRE script or a parent."""
    names = {script["node"] for _, script in scripts(commands) if script["kind"].upper() == "PRE"}
    for command in commands["PARENT"]:
        names.update(itertools.dropwhile(lambda word: word.upper() != "CHILD", command.words))
    return names


def read_variables(
    commands: list[Command], variables: dict[str, dict[str, str]]
) -> Iterator[Finding]:
    """Add each node's values to `variables`, and report those that have no quotes."""
    for command in (each for each in commands if each.words[2:]):
        _, node, *words = command.words
        text = " ".join(words[1:] if words[0].upper() in ("PREPEND", "APPEND") else words)
        values, at = variables["ALL_NODES" if node.upper() == "ALL_NODES" else node], 0
        while pair := _VARIABLE.match(text, at):
            values[pair[1]], at = re.sub(r'\\(["\\])', r"\1", pair[2]), pair.end()
        if rest := text[at:].strip():
            message = f"The value in `{rest[:60]}` is not in double quotes, which VARS needs."
            yield _finding(command, message, f'Write it like: VARS {node} name="value"', error=True)


def _missing_program(description: Description, folder: Path) -> Iterator[Finding]:
    group = expansion.groups(description.statements, folder)[0]
    program = group.value("executable")
    if not program or "$" in program or _KEYS_OF_REMOTE_PROGRAMS & group.keys.keys():
        return
    if not os.path.exists(folder / program):
        message = f"The program {folder / program} does not exist."
        hint = "Correct the path in `executable`."
        finding = Finding.at(group.statement_of("executable"), message, hint, error=True)
        yield replace(finding, file=finding.file or description.label)


def _check_script(command: Command, script: Path) -> Iterator[Finding]:
    if not os.path.isfile(script):
        hint = "Give its path. DAGMan does not look for it on PATH."
        yield _finding(command, f"The script {script} does not exist.", hint)
    elif not os.access(script, os.X_OK):
        yield _finding(command, f"The script {script} is not executable.", chmod_hint(script))


def _finding(command: Command, message: str, hint: str, *, error: bool = False) -> Finding:
    return Finding(error, command.file, command.line, message, hint)
