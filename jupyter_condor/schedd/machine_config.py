"""Finding the HTCondor config of this machine."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path

from ..errors import BadConfig

_CONFIG_FILES = (
    "/etc/condor/condor_config",
    "/usr/local/etc/condor_config",
    "~condor/condor_config",
)
# conda-forge's htcondor moves the user's CONDOR_CONFIG here when its environment is activated.
_CONDA_BACKUP, _CONDA_NO_BACKUP = "CONDA_BACKUP_CONDOR_CONFIG", "empty"
# Its config only reads two other places, and names the folders of its own programs.
_CONDA_STATEMENT = re.compile(
    r"SYSTEM_CONFIG_FILE\s*=\s*(?P<file>/[^$]*)"
    r"|include ifexist\s*:\s*\$\(SYSTEM_CONFIG_FILE\)"
    r"|LOCAL_CONFIG_DIR\s*=\s*\$\(LOCAL_CONFIG_DIR\)\s+(?P<folder>/[^$,]*/etc/condor/config\.d)"
    r"|CONDA_RELEASE_DIR\s*=\s*(?P<prefix>.+)"
    r"|(BIN|LIB|INCLUDE|LIBEXEC|SHARE)\s*=\s*\$\(CONDA_RELEASE_DIR\).*"
)
_NAMES_A_POOL = re.compile(r"_CONDOR_((CONDOR|COLLECTOR)_HOST|SCHEDD_(HOST|NAME|ADDRESS_FILE))")


def machine_config() -> str | None:
    """The config that HTCondor's own tools would read here, unless it is a package's stub."""
    named = _named_by("CONDOR_CONFIG")
    if named and not _is_stub(named):
        return named
    if named and os.environ.get(_CONDA_BACKUP) != _CONDA_NO_BACKUP:
        replaced = _named_by(_CONDA_BACKUP)
        if replaced and not _is_stub(replaced):
            return replaced
    return next((p for p in map(os.path.expanduser, _CONFIG_FILES) if os.path.exists(p)), None)


def _named_by(variable: str) -> str | None:
    if not (named := os.environ.get(variable)):
        return None
    if named == "ONLY_ENV" or named.rstrip().endswith("|"):
        return named
    if not os.path.exists(named) or os.path.isdir(named):
        raise BadConfig(
            f"{variable} names {named}, which is not a file.",
            "Correct it, or unset it to use this machine's config or the personal pool.",
        )
    return os.path.abspath(named)


def _is_stub(config: str) -> bool:
    """Whether a package set it, and nobody has added to it. In doubt it is a site's config.

    Otherwise work that is meant for a site could silently run in the personal pool.
    """
    try:
        # On a machine with no config, `import htcondor2` sets CONDOR_CONFIG to the null device.
        if config != os.devnull and not _is_unused_conda_config(Path(config)):
            return False
        # HTCondor takes the home folder from the account, and not from HOME.
        users = _statements(Path(pwd.getpwuid(os.geteuid()).pw_dir, ".condor/user_config"))
    except KeyError:  # A container's user may have no account.
        users = []
    except OSError:
        return False
    return not users and not any(_NAMES_A_POOL.fullmatch(name.upper()) for name in os.environ)


def _is_unused_conda_config(config: Path) -> bool:
    found: dict[str, str] = {}
    for statement in _statements(config):
        if not (match := _CONDA_STATEMENT.fullmatch(statement)):
            return False
        values = {name: value for name, value in match.groupdict().items() if value}
        if values.keys() & found.keys():
            return False
        found |= values
    if found.keys() != _CONDA_STATEMENT.groupindex.keys() or os.path.exists(found["file"]):
        return False
    return not any(map(_statements, Path(found["folder"]).glob("*")))


def _statements(file: Path) -> list[str]:
    """A config file's lines, without the comments. A pipe is not read, as that would empty it."""
    lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
    return [line for line in map(str.strip, lines) if line and not line.startswith("#")]
