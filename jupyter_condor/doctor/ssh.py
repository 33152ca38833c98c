"""Checks of the ssh login, and of what we keep on the access point."""

from __future__ import annotations

from collections.abc import Iterator

from ..access import storage
from ..access.login_status import CONNECTED
from ..access.over_ssh import OverSsh
from ..errors import CondorError
from .findings import Finding, short_list


def examine(access: OverSsh) -> Iterator[Finding]:
    if (status := access.login.status()).state != CONNECTED:
        error = status.failure()
        yield Finding("ssh", "problem", error.message, hint=error.hint)
        return
    try:
        kept = storage.of(access)
        access.catch_up()
    except CondorError as error:
        yield Finding("ssh", "problem", error.message, hint=error.hint)
        return
    remote = access.remote
    who = f"You are connected to {access.host}, as {remote.user} on {remote.name}."
    yield Finding("ssh", "ok", who, kept.summary)
    if declined := access.declined:
        path, why = min(declined.items())
        yield Finding(
            "ssh",
            "warning",
            f"Some files that jobs wrote have not come down: {short_list(sorted(declined))}.",
            f"{path} has not, because {why}.",
            f"They are kept under {remote.mirror} there, and are fetched once that is corrected.",
        )
    if "condor_ssh_to_job" not in remote.tools:
        summary = (
            f"{access.host} has no condor_ssh_to_job, so kernels and terminals cannot reach you."
        )
        yield Finding("ssh", "warning", summary, hint="Jobs, maps and notebooks work without it.")
