"""What we keep on an access point, and deleting it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..errors import WrongState
from ..units import format_size
from .over_ssh import OverSsh

_TIMEOUT = 120  # A network file system may take long to list.


@dataclass(frozen=True)
class Storage:
    """The sizes are in bytes. `others` are the files of the user's other machines."""

    host: str
    folder: str
    programs: int
    files: int
    others: int

    @property
    def summary(self) -> str:
        programs, files, others = (
            format_size(n / 2**20) for n in (self.programs, self.files, self.others)
        )
        more = f" Your other machines have {others} more there." if self.others else ""
        return (
            f"On {self.host}, {self.folder} holds {programs} of our programs, and {files} of "
            f"this machine's inputs, results and environments.{more} To delete this machine's "
            "files, run: jupyter-condor disconnect --clean"
        )


def of(access: OverSsh) -> Storage:
    sizes, remote = access.call("usage", _TIMEOUT), access.remote
    programs, own = sizes.pop("programs", 0), sizes.pop(Path(remote.mirror).parent.name, 0)
    return Storage(access.host, remote.folder, programs, own, sum(sizes.values()))


def delete(access: OverSsh) -> None:
    """The agent can do no more afterwards, so the caller disconnects."""
    access.catch_up()
    for path, why in access.declined.items():
        raise WrongState(
            f"{path} has not come down from {access.host}, because {why}.",
            f"Nothing was deleted. Correct that, or move or delete it there: "
            f"{access.remote.mirror}{path}",
        )
    access.call("clean", _TIMEOUT)
