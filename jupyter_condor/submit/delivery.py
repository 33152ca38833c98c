"""Bringing renewed credentials to the jobs of a schedd, and deleting those that no job needs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from pathlib import Path

from ..credentials import copies
from ..credentials.copies import CopyRecord, CredentialCopy
from ..credentials.proxies import Proxy
from ..errors import CondorError, Unreachable
from ..model import Status
from ..paths import write_private
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..submitfile.quoting import classad_string

_ENDED = (Status.REMOVED.number, Status.COMPLETED.number)
_JOBS_PER_CALL = 100  # The schedd makes a new key for each.
_EXPIRATION, _SAME_EXPIRY_SECONDS = "x509UserProxyExpiration", 5


def deliver(schedd: Schedd) -> None:
    """A schedd that reads our files needs nothing. Another one is sent those that have changed."""
    errors = []
    for copy in copies.stored(schedd.file_name):
        if (record := copy.record) and (schedd.site.ssh or record.spooled) and _is_settled(copy):
            try:
                with contextlib.suppress(FileNotFoundError):  # Its last job has just ended.
                    _deliver(schedd, copy, record)
            except Unreachable:
                raise
            except CondorError as error:  # The other batches must still get theirs.
                errors.append(error)
    if errors:
        raise errors[0]


def note_delivered(copy: CredentialCopy) -> None:
    """The submit itself delivers the first ones."""
    for file in _files(copy, record) if (record := copy.record) else ():
        write_private(_marker(copy, file), _version(file))


def _files(copy: CredentialCopy, record: CopyRecord) -> list[Path]:
    own = [Path(each) for each in record.own_proxies if Proxy(each).status().valid]
    return [*map(copy.file, record.owners), *own]


def _marker(copy: CredentialCopy, file: Path) -> Path:
    return copy.folder / f"delivered-{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"


def _version(file: Path) -> str:
    return f"{hashlib.sha256(file.read_bytes()).hexdigest()} {file.stat().st_mtime_ns}"


def _deliver(schedd: Schedd, copy: CredentialCopy, record: CopyRecord) -> None:
    for file in _files(copy, record):
        marker, version = _marker(copy, file), _version(file)
        if (delivered := marker.read_text() if marker.exists() else "") == version:
            continue
        schedd.site.access.send(file)
        is_proxy = file == copy.file("x509") or str(file) in record.own_proxies
        if is_proxy and record.spooled:
            is_repeat = delivered.startswith(version.split()[0])
            if not _replace_in_spool(schedd, copy.folder.name, file, is_repeat):
                continue
        write_private(marker, version)


def _replace_in_spool(schedd: Schedd, tag: str, proxy: Path, is_repeat: bool) -> bool:
    """Returns whether every job has it. After a failure, only the others are tried again."""
    name, expires = classad_string(proxy.name, "The proxy"), Proxy(str(proxy)).status().expires
    ads = schedd.query(
        f'{TAG} == "{tag}" && x509userproxy == {name} && !member(JobStatus, {{3, 4}})',
        ["ClusterId", "ProcId", "JobStatus", _EXPIRATION],
    )
    running = [ad for ad in ads if ad["JobStatus"] == Status.RUNNING.number]
    stale = [
        ad
        for ad in (*running, *(ad for ad in ads if ad["JobStatus"] != Status.RUNNING.number))
        if abs((ad.get(_EXPIRATION) or 0) - (expires or 0)) > _SAME_EXPIRY_SECONDS
    ]
    jobs = [[ad["ClusterId"], ad["ProcId"]] for ad in (running if is_repeat else stale)]
    path, timeout = schedd.site.access.path_there(proxy), schedd.site.settings.submit_timeout
    failed = sum(
        schedd.call("refresh_proxy", timeout, jobs=jobs[at : at + _JOBS_PER_CALL], path=path)
        for at in range(0, len(jobs), _JOBS_PER_CALL)
    )
    if jobs and failed == len(jobs) and not is_repeat:
        raise CondorError(
            f"{schedd.name} has not taken the new proxy for batch {jobs[0][0]}.",
            "If those jobs are still in the queue, ask the pool's admin to look at the SchedLog.",
        )
    return is_repeat or not failed


def delete_unused_copies(schedd: Schedd) -> None:
    """Delete the copies whose last job has ended, also on an access point that we reach by ssh."""
    oldest = 2 * schedd.site.settings.submit_timeout
    if not (known := [c for c in copies.stored(schedd.file_name) if _is_settled(c, oldest)]):
        return
    tags = ",".join(f'"{each.folder.name}"' for each in known)
    wanted = [TAG, "JobStatus", "ProcId", "JobMaterializeNextProcId"]
    ads = schedd.query(f"member({TAG}, {{{tags}}})", wanted, clusters=True)
    alive = {
        ad.get(TAG)
        for ad in ads
        if (ad.get("JobStatus") not in _ENDED if "ProcId" in ad else wanted[-1] in ad)
    }
    unused = [each for each in known if each.folder.name not in alive]
    schedd.site.access.discard(*(each.folder for each in unused))
    for each in unused:
        each.delete()


def _is_settled(copy: CredentialCopy, seconds: float = 600) -> bool:
    """Whether its submit is over. After a lost reply, its jobs may be queued all the same."""
    with contextlib.suppress(FileNotFoundError):
        record = copy.record
        started = record.created if record else copy.folder.stat().st_mtime
        return bool(record and record.queued) or started < time.time() - seconds
    return False
