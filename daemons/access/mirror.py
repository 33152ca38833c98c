"""The folder in which a laptop's files have their own paths, and the uploads into it."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator

from jupyter_condor.access import copying
from jupyter_condor.access.channel import Channel
from jupyter_condor.access.copying import FILE, FOLDER, LINK, LOG, Entry
from jupyter_condor.errors import InvalidSubmit

from .ledger import Ledger, Stamps


class Mirror:
    """Paths are the laptop's. `lock` is held while a file and its line in the ledger change."""

    def __init__(self, folder: str) -> None:
        self.prefix = os.path.join(folder, "files")
        self.ledger = Ledger(os.path.join(folder, "ledger"))
        self.lock = threading.Condition()
        self._uploading: set[str] = set()

    def receive(self, channel: Channel, entries: list[Entry], patterns: list[str]) -> int:
        """Returns the bytes that were missing. What else matches `patterns` is out of date."""
        for entry in entries:
            self._make(entry)
        self._drop_stale(patterns, {each.path for each in entries})
        with self._claiming(entries) as wanted:
            if not wanted:
                return 0
            channel.send(wanted=[[n, self._start_of(entry)] for n, entry in wanted.items()])
            for entry in wanted.values():
                self._store(copying.Arrival(channel, entry, self.prefix + entry.path), entry)
        return sum(each.size for each in wanted.values())

    def changes(self, top: str, left_out: str) -> Iterator[Entry]:
        """The folders and files that jobs have made or changed. A folder comes before its files."""
        folders = [top]
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(self.prefix + folder) as found:
                for each in found:
                    path = f"{folder}/{each.name}"
                    if path == left_out or _is_draft(each.name):
                        continue
                    if each.is_dir(follow_symlinks=False):
                        folders.append(path)
                        if path not in self.ledger:
                            yield Entry(path)
                    elif each.is_file(follow_symlinks=False):
                        yield from self._if_changed(path)

    def remove(self, paths: Iterable[str]) -> None:
        with self.lock:
            gone = set(paths)
            for path in gone:
                _delete(self.prefix + path)
            inside = tuple(f"{path}/" for path in gone)
            self.ledger.note({p: None for p in self.ledger if p in gone or p.startswith(inside)})

    def known_in(self, folders: list[str], wanted: Callable[[str], bool]) -> list[str]:
        inside = tuple(f"{folder}/" for folder in folders)
        return [p for p in self.ledger.copy() if p.startswith(inside) and wanted(p)]

    def _if_changed(self, path: str) -> Iterator[Entry]:
        with self.lock:
            stamp = copying.stamp_of(self.prefix + path)
            is_new = stamp != self._stamps(path)[0] and path not in self._uploading
        if stamp and is_new:
            yield Entry(path, FILE, stamp[0], stamp[1], stamp[2])

    def _stamps(self, path: str) -> Stamps:
        return self.ledger.get(path) or [None, None]

    def _is_as_copied(self, path: str) -> bool:
        """Otherwise a job has written it, and the laptop does not have that yet."""
        return copying.stamp_of(self.prefix + path) == self._stamps(path)[0]

    def _start_of(self, entry: Entry) -> list[object]:
        return copying.start_of(self.prefix + entry.path, entry.size)

    def _drop_stale(self, patterns: list[str], present: set[str]) -> None:
        tops: set[str] = set()
        for match in (m for each in patterns for m in glob.glob(glob.escape(self.prefix) + each)):
            folder, name = os.path.split(match.rstrip("/"))
            own = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            # The target of a link that has gone may still be needed under its own name.
            top = os.path.realpath(own) if own[len(self.prefix) :] in present else own
            if top.startswith(f"{self.prefix}/"):
                tops.add(top[len(self.prefix) :])
        inside = tuple(f"{top}/" for top in tops if os.path.isdir(self.prefix + top))
        with self.lock:
            known = [p for p in self.ledger if p in tops or p.startswith(inside)] if tops else []
            stale = sorted((p for p in known if p not in present), reverse=True)
            for path in filter(self._is_as_copied, stale):
                with contextlib.suppress(OSError):  # A folder may hold a job's new files.
                    whole = self.prefix + path
                    is_folder = os.path.isdir(whole) and not os.path.islink(whole)
                    os.rmdir(whole) if is_folder else os.unlink(whole)
                    self.ledger.note({path: None})

    def _make(self, entry: Entry) -> None:
        """A folder or link, or the folder of a file."""
        path = self.prefix + entry.path
        self._make_folder(entry.path if entry.kind == FOLDER else os.path.dirname(entry.path))
        is_link = os.path.islink(path)
        if entry.kind == FILE and is_link:
            self.remove([entry.path])
        elif entry.kind == LINK and not (is_link and os.readlink(path) == entry.target):
            with self.lock:
                if os.path.lexists(path):
                    self._set_aside(entry.path)
                os.symlink(entry.target, path)
                self.ledger.note({entry.path: []})

    def _make_folder(self, folder: str) -> None:
        path = self.prefix + folder
        if os.path.isdir(path) and not os.path.islink(path):
            return
        if folder == "/":
            os.makedirs(path, 0o700, exist_ok=True)
            return
        self._make_folder(os.path.dirname(folder))
        with self.lock:
            if os.path.islink(path) or os.path.isfile(path):
                self._set_aside(folder)
            os.makedirs(path, exist_ok=True)
            self.ledger.note({folder: []})

    def _set_aside(self, path: str) -> None:
        """Make room for the laptop's version. What a job wrote comes down under another name."""
        whole = self.prefix + path
        is_folder = os.path.isdir(whole) and not os.path.islink(whole)
        if any(self.changes(path, "")) if is_folder else not self._is_as_copied(path):
            os.rename(whole, copying.free_name(whole, "the-job"))
        self.remove([path])

    @contextlib.contextmanager
    def _claiming(self, entries: list[Entry]) -> Iterator[dict[int, Entry]]:
        """The files that have changed on the laptop. Another upload may bring some of them."""

        def missing() -> dict[int, Entry]:
            return {
                n: each
                for n, each in enumerate(entries)
                if (each.kind == FILE and each.stamp != self._stamps(each.path)[1])
                or (each.kind in (FILE, LOG) and not os.path.isfile(self.prefix + each.path))
            }

        with self.lock:
            self.lock.wait_for(lambda: self._uploading.isdisjoint(each.path for each in entries))
            wanted = missing()
            self._uploading |= (paths := {each.path for each in wanted.values()})
        try:
            yield wanted
        finally:
            with self.lock:
                self._uploading -= paths
                self.lock.notify_all()

    def _store(self, arrival: copying.Arrival, entry: Entry) -> None:
        path = self.prefix + entry.path
        try:
            written = arrival.write()
        except OSError:
            arrival.discard()
            raise
        if not written:
            raise InvalidSubmit(
                f"{entry.path} could not be read to its end while it was being sent.",
                "Nothing was queued. Submit again once that file is complete and you can read it.",
            )
        with self.lock:
            if written != path:
                is_covered = os.path.isfile(path) and self._is_as_copied(entry.path)
                if os.path.lexists(path) and not (is_covered or arrival.extends_file):
                    self._set_aside(entry.path)
                os.replace(written, path)
            self.ledger.note({entry.path: [copying.stamp_of(path), entry.stamp]})


def _is_draft(name: str) -> bool:
    """One of ours, of a job's chirp, or of an NFS client."""
    return name.startswith((copying.DRAFT, ".nfs")) or (name[0] == "." and name.endswith(".draft"))


def _delete(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
