"""Small files that tell every process of the user's, on any login node, of earlier submits."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .. import paths
from ..logs import tolerate
from ..schedd.connection import Schedd

SPOOLED = "spooled"  # Clusters whose results are yet to be fetched.
GUESSED = "guessed"  # Clusters that hold themselves if a node lacks their Python or folder.
SUBMITTED = "submitted"  # Clusters of the last month. Each file holds our user name there.


def folders(kind: str, schedd: Schedd) -> list[Path]:
    return [root / kind / schedd.file_name for root in paths.roots()]


def clusters(kind: str, schedd: Schedd) -> dict[int, Path]:
    """The marker files, by cluster."""
    found: dict[int, Path] = {}
    for folder in folders(kind, schedd):
        with contextlib.suppress(OSError):  # There is none yet, or the home needs a ticket.
            found |= {int(each.name): each for each in folder.iterdir() if each.name.isdecimal()}
    return found


def schedds_with_results(kind: str = SPOOLED) -> set[str]:
    """Their `file_name`s. This asks no daemon."""
    found: set[str] = set()
    for root in paths.roots():
        with contextlib.suppress(OSError):
            found |= {marker.parent.name for marker in root.glob(f"{kind}/*/*")}
    return found


def note(kind: str, schedd: Schedd, cluster: int, cwd: Path) -> None:
    """Another login node can look after the cluster only if it has the jobs' folder too."""
    (paths.folder_beside(cwd, kind, schedd.file_name) / str(cluster)).touch()


def note_submitted(schedd: Schedd, cluster: int) -> None:
    with tolerate("note a submit", OSError):
        folder = paths.home_folder(SUBMITTED, schedd.file_name)
        paths.write_private(folder / str(cluster), schedd.user())
        paths.prune(folder)


def user_at(schedd: Schedd) -> str | None:
    """Our name at that schedd, which need not be our name here."""
    with contextlib.suppress(OSError, ValueError):
        return max(clusters(SUBMITTED, schedd).items())[1].read_text()
    return None


def submitted_at(schedd: Schedd, cluster: int) -> int | None:
    for folder in folders(SUBMITTED, schedd):
        with contextlib.suppress(OSError):
            return int((folder / str(cluster)).stat().st_mtime)
    return None
