"""The account that the daemons run as. HTCondor refuses jobs that root owns."""

from __future__ import annotations

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..errors import CondorError

_FILE_RIGHTS = "-all,+dac_override,+fowner"


@dataclass(frozen=True)
class Account:
    """A user's name, and the words that make a command run as that user."""

    name: str
    prefix: tuple[str, ...] = ()
    uid: int | None = None  # As the host sees it, if it is not ours.

    def give(self, *paths: Path) -> None:
        for path in paths:
            os.chown(path, os.getuid() if self.uid is None else self.uid, -1)


def choose() -> Account:
    if os.getuid() != 0:
        return Account(_entry(os.getuid()).pw_name)
    nobody = _entry(65534)
    uid, gid = nobody.pw_uid, nobody.pw_gid
    in_namespace = ("unshare", "--user", f"--map-user={uid}", f"--map-group={gid}")
    # Root's jobs must still reach root's files, so of all root's rights they keep only that.
    as_account = (
        *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"),
        *(f"--inh-caps={_FILE_RIGHTS}", f"--ambient-caps={_FILE_RIGHTS}"),
        "--securebits=+no_setuid_fixup",
    )
    for each in (Account(nobody.pw_name, in_namespace), Account(nobody.pw_name, as_account, uid)):
        if _works(each.prefix):
            return each
    raise CondorError(
        "HTCondor runs no jobs for root, and neither unshare nor setpriv can change the user here.",
        "Run this as an ordinary user.",
    )


def _entry(uid: int) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        raise CondorError(
            f"HTCondor needs a name for the user with id {uid}, and this machine has none.",
            "Add the user to /etc/passwd.",
        ) from None


def _works(prefix: tuple[str, ...]) -> bool:
    try:
        return not subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode
    except OSError:
        return False
