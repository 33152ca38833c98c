"""A DAG over ssh: its files, its scripts, and all that its nodes' descriptions name."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections import defaultdict
from pathlib import Path

from ..access.uploads import Upload
from ..schedd.site import Site
from ..submitfile import dag_checks, dag_files, statements
from ..submitfile.dag_files import Command
from ..submitfile.statements import Statement
from .uploading import Collector, not_ours

_INLINE = re.compile(
    r"(?ims)^[ \t]*[\w-]+[ \t]+(\S+)[ \t]+(?:\{|@=(\w+))[ \t]*\n(.*?)^[ \t]*(?:\}|@\2)"
)
_QUEUE = Statement("queue", "queue")


def for_dag(site: Site, path: Path, cwd: Path) -> Upload | None:
    if not site.ssh:
        return None
    walk = _DagWalk(site.ssh.new_upload(), not_ours(site.ssh))
    walk.add_dag(path, cwd)
    walk.name_the_copies()
    return walk.upload


class _DagWalk:
    def __init__(self, upload: Upload, theirs: tuple[str, ...]) -> None:
        self.upload = upload
        self._collectors: dict[Path, Collector] = {}
        self._new_collector = functools.partial(Collector, upload, theirs)
        self._texts: set[Path] = set()  # The files that DAGMan reads.
        self._dags: set[tuple[str, str]] = set()
        self._read = functools.cache(self._statements_of)

    def add_dag(self, path: Path, cwd: Path) -> None:
        key = os.path.realpath(path), os.path.realpath(cwd)
        if key in self._dags or not self._add_text(path, cwd):
            return
        self._dags.add(key)
        self.upload.add_destination(str(path.parent))
        self.upload.add_matches(f"{glob.escape(str(path))}.rescue[0-9][0-9][0-9]")
        commands: dict[str, list[Command]] = defaultdict(list)
        for command in dag_files.commands(path, cwd):
            commands[command.keyword].append(command)
        variables: dict[str, dict[str, str]] = defaultdict(dict)
        list(dag_checks.read_variables(commands["VARS"], variables))
        files = [path, *(cwd / name for name in dag_files.included(path, cwd))]
        inline = {
            m[1]: m[3]
            for f in files
            if self._add_text(f, cwd)
            for m in _INLINE.finditer(statements.read_file(f).text)
        }
        folders = {}
        for command, name, file, _ in dag_checks.nodes(commands):
            folder = folders[name] = self._folder(cwd, dag_files.folder_of(command.words))
            if command.keyword in ("SUBDAG", "SPLICE"):
                self.add_dag(folder / file, folder)
            else:
                text = inline.get(name if file.startswith(("{", "@=")) else file)
                values = {"JOB": name} | variables["ALL_NODES"] | variables[name]
                self._add_node(folder, file, text, values)
        for command in commands["CONFIG"]:
            self._add_text(cwd / command.words[-1], cwd)
        for command, script in dag_checks.scripts(commands):
            for folder in (
                {folders.get(script["node"], cwd)}
                if script["node"] in folders
                else {cwd, *folders.values()}
            ):
                self._add_program(script["file"], folder)
                self._collector(folder).add_words(" ".join(command.words[3:]), str(folder))

    def name_the_copies(self) -> None:
        """DAGMan reads its files there, so their absolute paths must be those of our copies."""
        if not (folders := {f for each in self._collectors.values() for f in each.absolute}):
            return
        names = b"|".join(re.escape(os.fsencode(each)) for each in folders)
        named = re.compile(rb"(?<![\w./)-])(?=(?:%b)(?![^/\s\"',;]))" % names)
        mirror = os.fsencode(self.upload.mirror)
        for path in self._texts:
            if (text := named.sub(lambda _: mirror, content := path.read_bytes())) != content:
                self.upload.replace_content(str(path), text)

    def _collector(self, folder: Path) -> Collector:
        if folder not in self._collectors:
            self._collectors[folder] = self._new_collector(folder)
        return self._collectors[folder]

    def _folder(self, cwd: Path, named: str) -> Path:
        if named.startswith("/"):
            self._collector(cwd).is_ours("initialdir", named)
        return cwd / named

    def _add_program(self, name: str, folder: Path) -> None:
        if not name.startswith("/") or self._collector(folder).is_ours("executable", name):
            self.upload.add(str(folder / name))

    def _add_text(self, path: Path, cwd: Path) -> bool:
        """Returns whether this machine has the file."""
        if path not in self._texts and self._collector(cwd).is_ours("input", str(path)):
            self.upload.add(str(path))
            self._texts |= {path} if path.is_file() else set()
        return path in self._texts

    def _statements_of(self, folder: Path, file: str, text: str | None) -> list[Statement]:
        if text is None and not self._add_text(folder / file, folder):
            return []
        own = statements.parse(statements.read_file(folder / file).text if text is None else text)
        whole = list(statements.with_includes(own, folder))
        for name in {each.file for each in whole} - {""}:
            self._add_text(folder / name, folder)
        return whole if any(each.key == "queue" for each in whole) else [*whole, _QUEUE]

    def _add_node(self, folder: Path, file: str, text: str | None, values: dict[str, str]) -> None:
        if described := self._read(folder, file, text):
            first = [Statement.assign(key, value) for key, value in values.items()]
            self._collector(folder).rewritten(described, first)
