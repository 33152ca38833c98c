"""Finding out whether a schedd sees the files of a submit, with a test job if need be."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import paths
from ..errors import InvalidSubmit, MissingKey
from ..logs import dropped
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.rows import FOLDER_TEST
from ..submitfile.rewriting import Keys
from ..waiting import wait_until
from . import credential_choice, forwarding, own_jobs

SET_IT = (
    "Move the files to a folder that the schedd's machine sees. If it does see this one, name it "
    "in the setting `shared_with_access_point`."
)
_FILE_KEYS = ("initialdir", "input", "output", "error", "log", "x509userproxy")
_EVENT_TIMEOUT = 1  # The schedd writes the event before it answers, but NFS can show it late.
_MAX_TESTS = 5
TEST_JOB = {
    "hold": True,
    f"MY.{FOLDER_TEST}": True,
    "log": "log",
    "batch_name": "jupyter-condor: test of a shared folder",
    "periodic_remove": "time() - QDate > 300",  # In case we are killed before we remove it.
}


def files_of(in_force: list[Keys], cwd: Path) -> Iterator[Path]:
    """The paths that the schedd would open, as far as their names have no macros."""
    yield cwd
    for keys in in_force:
        names = [keys.get(key, "") for key in _FILE_KEYS]
        names += keys.get("transfer_input_files", "").split(",")
        is_sent = keys.get("transfer_executable", "true").lower()[0] in "t1y"
        names += [keys.get("executable", "")] * is_sent
        is_local_image = not keys.get("container_image", "").startswith("/cvmfs/")
        if is_local_image and keys.get("transfer_container", "true").lower()[0] in "t1y":
            names.append(keys.get("container_image", ""))
        for name in (each.strip().partition("$")[0] for each in names if "://" not in each):
            if name.startswith(("/", "..")):
                yield Path(os.path.abspath(cwd / name))


def reason_to_spool(
    schedd: Schedd,
    in_force: list[Keys],
    cwd: Path,
    more: Iterable[Path],
    insist: bool = False,
) -> Path | None:
    """A file of a submit that the schedd does not see. `more` are those that its keys lack."""
    files = [*files_of(in_force, cwd), *more, *credential_folders(schedd, in_force, cwd)]
    return first_unseen(schedd, files, in_force[0], insist)


def credential_folders(schedd: Schedd, in_force: list[Keys], cwd: Path) -> list[Path]:
    """Where the schedd would read the jobs' credentials."""
    choice = credential_choice.choose(schedd, in_force, cwd)
    ours = [forwarding.folder_for_copies(schedd)] if choice.copied else []
    return [*ours, *map(Path, choice.own_proxies)]


def sees_copies(schedd: Schedd, job_keys: Keys, spooled: bool) -> bool:
    """Only then can a running job fetch a renewed ticket or token."""
    folder = forwarding.folder_for_copies(schedd)
    return not (spooled and first_unseen(schedd, [folder], job_keys))


def first_unseen(
    schedd: Schedd, files: Iterable[Path], job_keys: Keys, insist: bool = False
) -> Path | None:
    """One of the files that the schedd does not see, or None if it sees them all.

    A local disk of this machine is rarely shared, so that is only tested with `insist`, which
    also repeats a test that has failed. The test job gets the account that is in `job_keys`,
    because the site may require one.
    """
    if schedd.runs_here:
        return None
    view, tests = AccessPointView(schedd), 0
    if schedd.site.ssh:
        ours = paths.state_folder("ssh")  # It sees all of our mirror, or none of it.
        seen = view.sees(ours)
        return (
            None if seen or (seen is None and _test(schedd, ours, job_keys)) else next(iter(files))
        )
    for folder in dict.fromkeys(map(_nearest_folder, files)):
        seen = view.sees(folder)
        if seen is None or (insist and not seen and view.listed is None):
            seen = paths.is_on_network(folder)
            may_be_shared = seen or insist or schedd.has_local_address
            if may_be_shared and os.access(folder, os.W_OK) and (tests := tests + 1) <= _MAX_TESTS:
                seen = _test(schedd, folder, job_keys)
        if not seen:
            return folder
    return None


def _nearest_folder(path: Path) -> Path:
    """All our own files count as one folder, so that one test serves every run and kernel."""
    path = next((root for root in paths.roots() if path.is_relative_to(root)), path)
    return next(each for each in (path, *path.parents) if os.path.isdir(each))


def _test(schedd: Schedd, folder: Path, job_keys: Keys) -> bool:
    """Submit a held job whose log is in a new subfolder. Only the schedd writes to a log."""
    try:
        with tempfile.TemporaryDirectory(prefix=".jupyter-condor-test-", dir=folder) as name:
            job, log = own_jobs.submit(schedd, TEST_JOB, job_keys, Path(name)), Path(name, "log")

            def is_written() -> bool:
                schedd.site.access.catch_up()
                return log.exists() and log.stat().st_size > 0

            try:
                seen = bool(wait_until(is_written, _EVENT_TIMEOUT))
                schedd.site.access.discard(Path(name))
            finally:
                own_jobs.remove_test_job(schedd, job)
    except MissingKey:
        raise
    except (InvalidSubmit, OSError) as error:
        dropped(f"test whether {schedd.title} sees {folder}", error)
        return False
    AccessPointView(schedd).remember(folder, seen)
    return seen
