"""The submit form of the panel and the widget: from its fields to a submit, or to Python code."""

from __future__ import annotations

import itertools
import os
import pprint
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ..credentials.protocol import KINDS, Kind
from ..diagnosis.capacity import capacity_for
from ..errors import InvalidSubmit
from ..model import Slot
from ..personal import image
from ..schedd.site import Site
from ..submitfile import item_tables, limits, quoting
from ..submitfile.checks import SEPARATE_FOLDERS_HINT
from ..submitfile.description import describe
from ..submitfile.findings import Finding
from ..submitfile.statements import references
from ..units import parse_size
from . import credential_choice
from .options import SubmitOptions
from .results_folder import PER_JOB
from .site_rules import time_keys

_AS_IN_SUBMIT = ("forward_ticket", "reboot_safe", "results_folder", "time", "send_environment")
_MIN_LIKELY_MB = 128  # A smaller size with no unit was probably meant as GB.
_MAX_PREVIEWED_LINES = 60
_MAX_ARGUMENT_CHARACTERS = 200_000  # shlex takes quadratic time over one long word.


@dataclass(frozen=True)
class SubmitForm:
    """Fields as people type them. `items` has a line for each job, and may have a header."""

    executable: str = ""
    arguments: str = ""
    name: str = ""
    cpus: str = "1"
    memory: str = "1GB"
    disk: str = ""
    gpus: str = ""
    container: str = ""
    inputs: str = ""
    outputs: str = ""
    items: str = ""
    header: bool = False
    schedd: str = ""
    forward_ticket: bool = False
    reboot_safe: bool = False
    own_folders: bool = False
    time: str = ""
    send_environment: bool = False
    send_proxy: bool = False
    send_token: bool = False

    @classmethod
    def from_dict(cls, given: Mapping[str, object]) -> SubmitForm:
        kinds = {each.name: type(each.default) for each in fields(cls)}
        for name, value in given.items():
            if type(value) is not kinds.get(name):
                raise InvalidSubmit(
                    f"The form has no field {name!r} of that type.",
                    "The fields are listed in the server's openapi.yaml.",
                )
        return cls(**given)  # type: ignore[arg-type]

    @property
    def options(self) -> SubmitOptions:
        """A box that is not ticked leaves the choice to the setting."""
        return SubmitOptions(
            schedd=self.schedd or None,
            name=self.name.strip() or None,
            append=credential_choice.keys_for(self._credentials or None),
            reboot_safe=self.reboot_safe or None,
            results_folder=self.results_folder,
            time=self.time.strip() or None,
            send_environment=self.send_environment,
        )

    @property
    def _credentials(self) -> list[Kind]:
        return list(
            itertools.compress(KINDS, (self.forward_ticket, self.send_proxy, self.send_token))
        )

    @property
    def results_folder(self) -> str:
        return PER_JOB if self.own_folders else "."

    def findings(self) -> list[Finding]:
        """Mistakes that the submit keys no longer show."""
        notes: list[str] = []
        jobs = len(self.item_rows(notes) or ())
        warnings = [(note, "") for note in notes]
        for label, text in (("Memory", self.memory.strip()), ("Disk", self.disk.strip())):
            if re.fullmatch(r"[0-9.]+", text) and (size := parse_size(text, "M")) < _MIN_LIKELY_MB:
                hint = f"If you meant gigabytes, write {text}GB."
                warnings.append((f"{label} is {text} with no unit, which means {size} MB.", hint))
        if re.fullmatch(r"[0-9]{1,2}", time := self.time.strip()):
            hint = f"If you meant hours, write {time}h."
            warnings.append((f"Time is {time} with no unit, which means {time} seconds.", hint))
        if jobs > 1 and not self.own_folders and not self.outputs.strip():
            clash = f"If the {jobs:,} jobs write files of the same name, only one copy is kept."
            warnings.append((clash, SEPARATE_FOLDERS_HINT))
        return [Finding(False, "the form", 0, *each) for each in warnings]

    def keys(self, cwd: Path) -> dict[str, Any]:
        program = quoting.check_text(self.executable.strip(), "The program's name")
        if not program:
            raise InvalidSubmit("The form names no program.", "Enter a file, or a command on PATH.")
        keys: dict[str, Any] = {"executable": program}
        if "$(" not in program and not os.path.isfile(cwd / program):
            if not (found := shutil.which(program)):
                raise InvalidSubmit(
                    f"There is no program {program} in {cwd} or on PATH.",
                    "Check the name of the program.",
                )
            keys = {"executable": found, "transfer_executable": False}
        words, inputs, outputs = self._words(), _listed(self.inputs), _listed(self.outputs)
        in_scratch = bool(inputs or outputs or self.own_folders or self.send_environment)
        if in_scratch:
            interpreted = "transfer_executable" in keys
            words, inputs = _with_named_files(words, inputs, interpreted, cwd)
        if words:
            keys["arguments"] = _quoted(words)
        keys["request_cpus"], keys["request_memory"] = self._cpus, self._size(self.memory or "1GB")
        keys |= {"request_disk": self._size(self.disk)} if self.disk.strip() else {}
        keys |= {"request_gpus": self._gpus} if self._gpus else {}
        keys |= {"transfer_input_files": ", ".join(inputs)} if inputs else {}
        keys |= {"transfer_output_files": ", ".join(outputs)} if outputs else {}
        keys |= {"should_transfer_files": "YES"} if in_scratch else {}
        return keys | self._container(cwd)

    def item_rows(self, notes: list[str] | None = None) -> list[dict[str, str]] | None:
        lines = [line for line in self.items.splitlines() if line.strip()]
        if not self.header:
            return [{"item": line.strip()} for line in lines] or None
        used = references(" ".join((self.executable, self.arguments, self.inputs, self.outputs)))
        return item_tables.parse(self.items, "the items", notes, used) if lines else None

    def preview(self, cwd: Path, site: Site | None = None) -> dict[str, Any]:
        """The description as a person would write it at `site`, and the same submit in Python."""
        keys, items = self.keys(cwd), self.item_rows()
        describe(keys, items, cwd)
        lines = describe(
            keys | (time_keys(site, self.options.time) if site else {}), None, cwd
        ).text.splitlines()
        if items:
            values = [f"    {', '.join(item.values())}" for item in items[:_MAX_PREVIEWED_LINES]]
            more = [f"    # and {len(items) - len(values):,} more"] if items[len(values) :] else []
            lines[-1:] = [f"queue {', '.join(items[0])} from (", *values, *more, ")"]
        lines[:0] = [f"# Each job's files are returned into {PER_JOB}"] * self.own_folders
        options: dict[str, Any] = {"items": items, "name": self.name, "schedd": self.schedd}
        options["cwd"] = str(cwd)
        options |= {name: getattr(self, name) for name in _AS_IN_SUBMIT}
        if self.send_proxy or self.send_token:
            options |= {"forward_ticket": None, "credentials": self._credentials}
        given = [
            _python(keys),
            *(f"{key}={_python(value)}" for key, value in options.items() if value),
        ]
        call = textwrap.indent("".join(f"{each},\n" for each in given), "    ")
        code = f"import jupyter_condor as jc\n\njobs = jc.Pool().submit(\n{call})\njobs"
        return {
            "description": "\n".join(map(str.rstrip, lines)),
            "code": code,
            "jobs": len(items or [0]),
        }

    def fit(self, slots: Sequence[Slot]) -> dict[str, Any]:
        memory, disk = (parse_size(n, "M") for n in (self.memory or "1GB", self.disk.strip() or 1))
        container = bool(self.container.strip())
        return asdict(capacity_for(slots, self._cpus, memory, self._gpus, container, disk))

    @property
    def _cpus(self) -> int:
        return _whole(self.cpus, "CPUs") or 1

    @property
    def _gpus(self) -> int:
        return _whole(self.gpus, "GPUs")

    @staticmethod
    def _size(text: str) -> str:
        """A bare number is in MB, for disk too. HTCondor would take that one for KB."""
        megabytes = parse_size(text, "M")
        return f"{megabytes}MB" if megabytes % 1024 else f"{megabytes // 1024}GB"

    def _words(self) -> list[str]:
        hint = "Put them in an input file."
        limits.check(len(self.arguments), _MAX_ARGUMENT_CHARACTERS, "characters of arguments", hint)
        try:
            return shlex.split(self.arguments)
        except ValueError as error:
            raise InvalidSubmit(
                f"The arguments cannot be read: {error}.", "Use quotes as you would in a shell."
            ) from error

    def _container(self, cwd: Path) -> dict[str, Any]:
        name = self.container.strip()
        if name != "host":
            return {"universe": "container", "container_image": name} if name else {}
        binds = image.binds([*image.python_folders(sys.executable), cwd])
        keys = {"universe": "container", "container_image": f"{image.location()}/"}
        return keys | {"transfer_container": False, "environment": {image.BIND_VARIABLE: binds}}


def _listed(names: str) -> list[str]:
    return [name.strip() for name in names.replace("\n", ",").split(",") if name.strip()]


def _quoted(words: list[str]) -> str:
    plain = re.compile(r"""[^\s'"]+""")
    quoted = (w if plain.fullmatch(w) else f"'{quoting.in_single_quotes(w)}'" for w in words)
    return f'"{" ".join(quoted)}"'


def _with_named_files(
    words: list[str], inputs: list[str], interpreted: bool, cwd: Path
) -> tuple[list[str], list[str]]:
    """A scratch folder has only what is sent, so send the files that the arguments name.

    HTCondor puts them all at its top. So of the files in subfolders, only an interpreter's script
    and the listed inputs are taken, and their arguments lose the folder.
    """
    script = next((word for word in words if word[:1] != "-"), None) if interpreted else None
    sent, arguments = dict.fromkeys(inputs), []
    for word in words:
        wanted = "/" not in word.removeprefix("./") or word == script or word in sent
        plain = not re.search(r"[,$]|^/|^\s|\s$", word)
        if is_sent := wanted and plain and os.path.isfile(cwd / word):
            sent.setdefault(word if word in sent else os.path.normpath(word))
        arguments.append(os.path.basename(word) if is_sent else word)
    return arguments, list(sent)


def _whole(text: str, what: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{0,6}\s*", text):
        raise InvalidSubmit(f"The number of {what} cannot be {text!r}.", "Give a whole number.")
    return int(text.strip() or 0)


def _python(value: object) -> str:
    return pprint.pformat(value, width=84, sort_dicts=False)
