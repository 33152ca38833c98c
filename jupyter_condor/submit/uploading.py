"""A submit over ssh: which files go up, and the paths that the description needs there.

A relative path needs no change, because condor_submit runs in the copy of its folder.
"""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..access.uploads import SYSTEM_FOLDERS, Upload
from ..errors import InvalidSubmit
from ..model import JobId
from ..schedd import constraints, rows
from ..schedd.connection import Schedd
from ..schedd.output import OUTPUT_ATTRIBUTES, OutputFiles, remaps_of
from ..schedd.site import Site
from ..submitfile import expansion, named_files, quoting
from ..submitfile.description import Description
from ..submitfile.named_files import (
    FOLDER_KEYS,
    LIST_KEYS,
    OUTPUT_KEYS,
    PROGRAM_KEYS,
    UNKNOWN,
    GroupFiles,
)
from ..submitfile.statements import Statement, with_includes

if TYPE_CHECKING:
    from ..access.over_ssh import OverSsh

_MAX_SUBFOLDERS = 100
_OF_ANOTHER_KEY = re.compile(rf"(?i)\$F\w*\(({'|'.join(map(re.escape, named_files.KEYS))})\)")


def for_submit(
    site: Site, description: Description, defaults: list[Statement], cwd: Path
) -> tuple[Description, Upload | None]:
    """On the access point itself, nothing is changed or sent."""
    if not site.ssh:
        return description, None
    if description.path:
        defaults = [
            Statement.assign("SUBMIT_FILE", quoting.literal(str(description.path))),
            *defaults,
        ]
    theirs = (*not_ours(site.ssh), *(f"{each.rstrip('/')}/" for each in description.remote_folders))
    collector = Collector(site.ssh.new_upload(), theirs, cwd)
    statements = collector.rewritten(list(with_includes(description.statements, cwd)), defaults)
    return replace(description, statements=statements, file=None), collector.upload


def refresh_held(schedd: Schedd, ids: Sequence[JobId]) -> None:
    """The user may have corrected a file of a held job, or made a folder, before releasing it."""
    if not (access := schedd.site.ssh):
        return
    upload, wanted = (
        access.new_upload(),
        ["Cmd", "In", "TransferInput", "UserLog", *OUTPUT_ATTRIBUTES],
    )
    for ad in schedd.query(f"({constraints.covering(ids)}) && JobStatus == 5", wanted):
        inputs = [*rows.text(ad, "TransferInput").split(","), rows.text(ad, "In")]
        files, folder = OutputFiles.of(ad), rows.text(ad, "Iwd")
        outputs = [files.stdout, files.stderr, rows.text(ad, "UserLog"), *remaps_of(ad).values()]
        named = (
            os.path.join(folder, quoting.unescaped(each.strip())) for each in inputs if each.strip()
        )
        for path in filter(None, map(access.path_here, named)):
            upload.add(str(path))
        for path in filter(None, (access.path_here(os.path.join(folder, e)) for e in outputs if e)):
            upload.add_destination(str(path.parent))
        if access.path_here(folder) and not f"{ad.get('Cmd')}/".startswith(not_ours(access)):
            upload.add(rows.text(ad, "Cmd"))
    if upload.entries:
        upload.patterns.clear()  # A job that is queued loses none of its files.
        access.run(["true"], {}, schedd.site.settings.submit_timeout, upload=upload)


def not_ours(access: OverSsh) -> tuple[str, ...]:
    """A path in one of these folders means the access point's own file."""
    tools = {os.path.dirname(each) for each in access.remote.tools.values()}
    return tuple(f"{f}/" for f in (*SYSTEM_FOLDERS, "/cvmfs", access.remote.mirror, *tools))


class Collector:
    """`absolute` gathers the folders of this machine that were named by an absolute path."""

    def __init__(self, upload: Upload, theirs: tuple[str, ...], cwd: Path) -> None:
        self.upload, self._cwd = upload, cwd
        self.absolute: set[str] = set()
        self._theirs = theirs
        self._exists = functools.cache(os.path.exists)
        self._working_folders: set[str] = set()
        self._add_working_folder(str(cwd))

    def rewritten(self, statements: list[Statement], defaults: list[Statement]) -> list[Statement]:
        """Add the files of these statements. Those returned name the copies on the access point."""
        groups = expansion.groups([*defaults, *statements], self._cwd)
        remaining, result = iter(groups), []
        changed: set[str] = set()
        for statement in statements:
            if statement.key == "queue":
                group = next(remaining)
                files = GroupFiles(group, self._cwd, 0 if group is groups[0] else None)
                result += self._assignments(files, changed)
                statement = self._queue(files, statement)
            elif not statement.key and statement.text.lower().lstrip().startswith("include"):
                self.add_words(statement.text.partition(":")[2], str(self._cwd))
            result.append(statement)
        for key in {key for each in groups for key in each.conditional} & set(named_files.KEYS):
            files = GroupFiles(groups[-1], self._cwd, None)
            for value in (each.value for each in statements if each.key == key):
                self._with_copies(files, key, value)
        return result

    def add_words(self, text: str, folder: str, in_shell: bool = False) -> None:
        """A command's words may name files of its folder. In a shell they may be patterns."""
        for word in re.findall(r"""[^\s'"=|;<>]+""", text):
            if UNKNOWN not in word and word[0] != "/":
                named = glob.glob(word, root_dir=folder) if in_shell else [word]
                for path in filter(os.path.isfile, (os.path.join(folder, each) for each in named)):
                    self.upload.add(path)

    def is_ours(self, key: str, name: str) -> bool:
        """Whether an absolute path means a file of this machine, and not of the access point."""
        known = name.partition(UNKNOWN)[0]
        if f"{known}/".startswith(f"{self._cwd}/"):
            is_ours, folder = True, str(self._cwd)
        elif f"{known}/".startswith(self._theirs) or self.upload.is_shared(known):
            return False
        else:
            folder = os.path.dirname(known.rstrip("/") if known == name else known)
            needed = folder if key in OUTPUT_KEYS or known != name else name
            is_ours = needed != "/" and self._exists(needed)
        if is_ours:
            self.absolute.add(folder if folder != "/" else known)
        return is_ours

    def _add_working_folder(self, folder: str) -> None:
        """A job on a node that shares the access point's disk may write into a subfolder."""
        if folder in self._working_folders:
            return
        self._working_folders.add(folder)
        self.upload.add_destination(folder)
        for each in glob.glob(f"{glob.escape(folder)}/*/")[:_MAX_SUBFOLDERS]:
            if not os.path.islink(each.rstrip("/")):
                self.upload.add_folder(each)

    def _assignments(self, files: GroupFiles, changed: set[str]) -> list[Statement]:
        """`changed` has the keys that an earlier queue statement's assignments have set."""
        templates = {key: text for key in named_files.KEYS if (text := files.template(key))}
        new = {key: self._with_copies(files, key, text) for key, text in templates.items()}
        changed |= {key for key in new if new[key] != templates[key]}
        if stuck := changed & set(files.group.queue.variables):
            raise _cannot_translate(min(stuck), "it is a variable of the queue statement")
        is_moved = files.group.value("should_transfer_files").upper() == "YES"
        if not is_moved and not files.template("executable").endswith("condor_dagman"):
            for folder, words in files.values(self._folder(files), files.template("arguments")):
                if start := self._start(folder):
                    self.add_words(words, start)
        # A key that is made from a changed one must keep its own value.
        keys = files.group.keys
        again = [
            k for k in new if k in changed or (changed and k in keys and keys[k].value != new[k])
        ]
        return [
            keys[key].with_value(new[key])
            for key in again
            if key not in files.group.queue.variables
        ]

    def _with_copies(self, files: GroupFiles, key: str, template: str) -> str:
        is_sent = files.template(f"transfer_{key.removesuffix('_image')}").lower()[:1] not in (
            "f",
            "n",
            "0",
        )
        folder = "" if key in (*FOLDER_KEYS, *PROGRAM_KEYS) else self._folder(files)
        for start, end in reversed(named_files.spans(key, template)):
            starts_here: set[bool] = set()
            if (
                "$$([" in template[start:end]
            ):  # It is spooled by this name, and expanded only later.
                self._add(key, folder, template[start:end], is_sent)
            for initial, value in files.values(folder, piece := template[start:end]):
                names = [each.strip() for each in value.split(",")] if key in LIST_KEYS else [value]
                found = [
                    self._add(key, initial, name.replace("\\;", ";"), is_sent)
                    for name in names
                    if name
                ]
                starts_here.update(found[:1])
                if any(found[1:]):
                    raise _cannot_translate(key, "one item has a list of absolute paths")
            if starts_here == {True, False}:
                raise _cannot_translate(
                    key, "only some of its items are absolute paths on this machine"
                )
            if True in starts_here and not _OF_ANOTHER_KEY.match(piece):
                template = template[:start] + quoting.literal(self.upload.mirror) + template[start:]
        return template

    def _add(self, key: str, initial: str, name: str, is_sent: bool) -> bool:
        """Returns whether the name is an absolute path on this machine."""
        if is_absolute := name.startswith("/"):
            if not (is_sent and self.is_ours(key, name)):
                return False
        elif "://" in name or not (start := self._start(initial)):
            return False
        elif not re.search(r"\w", name) and UNKNOWN in name and key not in OUTPUT_KEYS:
            return False  # It could be any file.
        else:
            name = os.path.join(start, name)
        if key in FOLDER_KEYS:
            for each in self._matches(name):
                self._add_working_folder(each)
        elif key in OUTPUT_KEYS:
            self._add_destination(name)
            if key == "log" and UNKNOWN not in name:
                self.upload.add_log(name)
        elif UNKNOWN in name:
            self.upload.add_matches(named_files.as_pattern(name))
        else:
            self.upload.add(name)
        return is_absolute

    def _add_destination(self, name: str) -> None:
        """HTCondor makes the missing folders of a remap."""
        folder = os.path.dirname(name)
        while not (found := self._matches(folder)):
            folder = os.path.dirname(folder)
        for each in found:
            self.upload.add_destination(each)

    def _matches(self, name: str) -> Sequence[str]:
        if UNKNOWN in name:
            return glob.glob(f"{named_files.as_pattern(name)}/")
        return [name] if self._exists(name) else []

    def _folder(self, files: GroupFiles) -> str:
        return next(filter(None, map(files.template, FOLDER_KEYS)), "")

    def _start(self, initial: str) -> str | None:
        """The folder here from which relative paths start. None if it is the access point's."""
        is_theirs = initial.startswith("/") and not self.is_ours(FOLDER_KEYS[0], initial)
        return (
            None if is_theirs or initial.startswith(UNKNOWN) else os.path.join(self._cwd, initial)
        )

    def _queue(self, files: GroupFiles, statement: Statement) -> Statement:
        queue, folder = files.group.queue, str(self._cwd)
        names: Iterable[str] = [queue.file] if queue.file else []
        if queue.is_command:
            self.add_words(queue.source, folder, in_shell=True)
        elif queue.mode == "matching":
            names = files.patterns
        text = statement.text
        for name in names:
            known = re.split(r"[*?\[]", name)
            if name[0] == "/" and not self.is_ours("input", UNKNOWN.join(known[:2])):
                continue
            if queue.file:
                self.upload.add(os.path.join(folder, name))
            else:
                self.upload.add_matches(os.path.join(glob.escape(folder), name), with_content=False)
            if name[0] == "/":
                text = re.sub(
                    rf"(?<![^\s,(]){re.escape(name)}", lambda m: self.upload.mirror + m[0], text
                )
        return replace(statement, text=text)


def _cannot_translate(key: str, why: str) -> InvalidSubmit:
    return InvalidSubmit(
        f"The files of `{key}` cannot be sent to the access point, because {why}.",
        "Nothing was queued. Name the files of this machine by relative paths.",
    )
