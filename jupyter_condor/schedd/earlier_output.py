"""Copies of the stdout and stderr of jobs that are rerun, whose files the new jobs will replace."""

from __future__ import annotations

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable

from ..errors import CondorError
from .connection import Schedd

_FOLDER = ".condor-output/batch-{}"
# It reads pairs of lines, a file and the place for its copy, and prints the files that exist.
_COPY_THERE = """while IFS= read -r file && IFS= read -r copy; do
  [ -f "$file" ] || continue
  printf '%s\\n' "$file"
  [ ! -e "$copy" ] || { cmp -s "$file" "$copy" && continue; copy=$copy.$$; }
  mkdir -p "${copy%/*}" && cp "$file" "$copy" || exit
done"""


def place_of(path: str, cluster: int) -> str:
    """Where the copy of a job's file is. A pattern such as out.* does not match it there."""
    folder, name = os.path.split(path)
    return os.path.join(folder, _FOLDER.format(cluster), name)


def keep(
    schedd: Schedd, cluster: int, submitted: float, here: Iterable[str], there: Iterable[str]
) -> list[str]:
    """Copy those files that exist, on this machine and on the access point. Returns the folders."""
    try:
        files = [path for path in here if os.path.isfile(path)]
        for path in files:
            _copy(path, place_of(path, cluster), submitted)
    except OSError as error:
        raise _cannot_copy(f"{error.filename}: {error.strerror}") from error
    if there := list(there):
        site, text = schedd.site, "".join(f"{p}\n{place_of(p, cluster)}\n" for p in there)
        command, timeout = ["sh", "-c", _COPY_THERE], site.settings.submit_timeout
        if (done := site.access.run(command, site.env, timeout, None, text)).returncode:
            raise _cannot_copy(done.stderr.decode(errors="replace").strip())
        files += os.fsdecode(done.stdout).splitlines()
    return sorted({os.path.dirname(place_of(path, cluster)) for path in files})


def _copy(path: str, place: str, submitted: float) -> None:
    """No file is ever replaced. The place may hold that of an older batch of the same number."""
    os.makedirs(os.path.dirname(place), exist_ok=True)
    names = (f"{place}.{n}" for n in itertools.count(1))
    spare = next(name for name in names if not os.path.lexists(name))
    if os.path.exists(place):
        if os.path.getmtime(place) < submitted:
            os.rename(place, spare)
        elif filecmp.cmp(path, place, shallow=False):
            return
        else:
            place = spare
    shutil.copy(path, draft := f"{place}.draft")  # A full disk must not leave half a copy.
    os.replace(draft, place)


def _cannot_copy(why: str) -> CondorError:
    return CondorError(
        f"Cannot keep a copy of the jobs' earlier output ({why}).",
        "Nothing was queued. Free some space or correct the permissions, and rerun the batch.",
    )
