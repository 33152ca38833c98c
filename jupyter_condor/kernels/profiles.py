"""Profiles: what a kernel asks of the pool."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ..diagnosis.capacity import Capacity, capacity_for
from ..environments.runtime import (
    AUTO_IMAGE,
    HOST_IMAGE,
    RESERVED_KEYS,
    Runtime,
    names_an_image,
    no_image,
)
from ..errors import BadConfig, InvalidInput
from ..records import RecordFormat
from ..settings import CondorSettings
from ..submitfile.keys import assignments, in_submit_language
from ..units import count_of, format_duration, format_size, parse_duration, parse_size
from .questions import unit_questions

if TYPE_CHECKING:
    from ..model import Slot
    from ..tracking.pool_connection import PoolConnection
    from .report import SlotReport

_ADD_AGAIN = "Create the profile again with `jupyter-condor kernel add`."
_DEFAULT_MEMORY = "2GB"


@dataclass(frozen=True)
class Profile:
    """What a kernel or shell asks of the pool. Create one with `make_profile`.

    Attributes:
        cpus: The number of CPUs.
        memory: The memory in MB.
        gpus: The number of GPUs.
        time: The time limit in seconds, or None.
        image: The container image, or None for the bare node.
        python: The Python that runs in the slot, or a packed environment.
        confined: Whether a slot is refused if no cgroup limits it.
        forward_ticket: Whether the kernel gets your Kerberos ticket. None follows the setting.
        submit: More submit keys.
        pool: The keys `personal`, `config`, `collectors`, `schedd`, `site` and `ssh`. If it is
            empty, the default pool is used.
        send_environment: Whether the Python is sent. None sends it where the nodes lack it.
        sent_files: The `files` of `of`.
        folder_limit: The MB of the notebook's folder that are copied. None follows the setting.
    """

    cpus: int = 1
    memory: int = 2048
    gpus: int = 0
    time: int | None = None
    image: str | None = None
    python: str = "python3"
    confined: bool = False
    forward_ticket: bool | None = None
    submit: dict[str, Any] = field(default_factory=dict)
    pool: dict[str, Any] = field(default_factory=dict)
    send_environment: bool | None = None
    sent_files: list[str] = field(default_factory=list)
    folder_limit: int | None = None

    @classmethod
    def of(
        cls,
        *,
        cpus: int = 1,
        memory: str | int = _DEFAULT_MEMORY,
        gpus: int = 0,
        time: str | int | None = None,
        image: str | None = None,
        python: str | None = None,
        confined: bool = False,
        forward_ticket: bool | None = None,
        submit: dict[str, str] | None = None,
        send_environment: bool | None = None,
        files: Sequence[str] | str = (),
        folder_limit: str | int | None = None,
        credentials: Sequence[str] | str | None = None,
    ) -> Profile:
        """Create a profile that is not tied to a pool.

        Args:
            cpus: The number of CPUs.
            memory: MB, or a text such as "8GB".
            gpus: The number of GPUs.
            time: A time limit in seconds, or a text such as "8h".
            image: "none", "host", a .sif file, a sandbox folder or a docker:// address. By
                default the pool decides.
            python: The path of a Python or venv, or a packed environment (.tar.gz).
            confined: Whether to refuse a slot that no cgroup limits.
            forward_ticket: Whether the kernel gets your Kerberos ticket. None follows the setting.
            submit: More submit keys.
            send_environment: Whether to send the Python and its packages. None sends them where
                the nodes lack them.
            files: For a node that does not share the notebook's folder: files, folders and
                patterns that are copied whatever their size, hidden ones too. One that starts
                with ! is not copied in either direction.
            folder_limit: How much of the rest of that folder is copied, in MB or as a text such
                as "1GB". It can be 0. None follows the setting `kernel_folder_limit`.
            credentials: Any of "kerberos", "x509" and "token". The kernel gets these, besides those
                that the settings or the site's profile name. "none" leaves those out.

        Raises:
            InvalidInput: A choice is not valid.
        """
        from ..submit import credential_choice  # Jupyter loads this module at each start.
        from ..transfer import selection

        for count, noun, minimum in ((cpus, "CPUs", 1), (gpus, "GPUs", 0)):
            if type(count) is not int or not minimum <= count < 2**20:
                raise InvalidInput(
                    f"A kernel cannot have {count!r} {noun}.",
                    f"Ask for a whole number, {minimum} or more.",
                )
        submit = (submit or {}) | credential_choice.keys_for(credentials)
        assignments(submit)
        if reserved := sorted(RESERVED_KEYS & {key.lower() for key in submit}):
            raise InvalidInput(
                f"A kernel's job cannot set {reserved[0]}.", "Use --image or --python instead."
            )
        runtime = Runtime.of(_image_named(image), python, submit)
        seconds = None if _normalized(time) in ("", "none", "default") else parse_duration(time)
        size = parse_size(_DEFAULT_MEMORY if _normalized(memory) == "default" else memory, "M")
        where = runtime.image, runtime.python
        if not isinstance(send_environment, bool | None):
            raise InvalidInput(
                f"`send_environment` cannot be {send_environment!r:.60}.", "Give True or False."
            )
        profile = replace(
            cls(cpus, size, gpus, seconds, *where, confined, forward_ticket, submit),
            send_environment=send_environment,
            sent_files=selection.patterns_from(files),
            folder_limit=_folder_limit(folder_limit),
        )
        is_listed = profile.files("transfer_input_files") or profile.files("transfer_output_files")
        if is_listed and (profile.sent_files or profile.folder_limit is not None):
            raise InvalidInput(
                "A kernel cannot have both `files` or `folder_limit`, and submit keys that list "
                "its files.",
                "Remove transfer_input_files and transfer_output_files, and use `files` alone.",
            )
        for name in profile.files("transfer_output_files"):
            if name.startswith("/") or not set(PurePosixPath(name).parts) - {"."} or ".." in name:
                raise InvalidInput(
                    f"A kernel cannot return {name!r} in transfer_output_files.",
                    "List only files and folders inside the kernel's working folder.",
                )
        return profile

    def to_dict(self) -> dict[str, Any]:
        """The profile as JSON data with a format version, as a kernelspec stores it."""
        return _FORMAT.to_dict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Profile:
        """The profile in the data of `to_dict`. Missing fields get their defaults.

        Raises:
            BadConfig: The data is not a profile, or a newer release wrote it.
        """
        label = "the kernelspec's profile"
        if not isinstance(stored, dict):
            raise BadConfig(f"Cannot read {label}: it is not a JSON object.", _ADD_AGAIN)
        profile = _FORMAT.from_dict({"version": 1} | stored, label)
        if unknown := stored.keys() - {"version", *(each.name for each in fields(cls))}:
            raise BadConfig(f"Cannot read {label}: {min(unknown)!r} is not a field.", _ADD_AGAIN)
        if max(map(abs, (profile.cpus, profile.gpus, profile.memory, profile.time or 0))) >= 2**80:
            raise BadConfig(f"Cannot read {label}: a number is out of range.", _ADD_AGAIN)
        return profile

    @property
    def runtime(self) -> Runtime:
        """Its image and its Python."""
        return Runtime(self.image, self.python)

    @property
    def python_is_the_images(self) -> bool:
        """Whether the kernel runs the image's own Python, and not one from outside the image."""
        contained = self.image not in (None, AUTO_IMAGE, HOST_IMAGE) or names_an_image(self.submit)
        return contained and not os.path.isabs(self.python)

    @property
    def size(self) -> str:
        """The request as text, such as "4 CPUs, 8 GB, 8 h"."""
        words = [count_of(self.cpus, "CPU"), format_size(self.memory)]
        words += [count_of(self.gpus, "GPU")] if self.gpus else []
        return ", ".join(words + ([format_duration(self.time)] if self.time else []))

    def resized(
        self, cpus: int | None, memory: int | None, gpus: int | None, time: int | None
    ) -> Profile:
        """A copy with another request. None keeps a value, and a `time` of 0 is no limit."""
        sizes: dict[str, Any] = {"cpus": cpus, "memory": memory, "gpus": gpus, "time": time}
        new = {k: v for k, v in sizes.items() if v not in (None, getattr(self, k))}
        # A submit key such as request_memory would override the new value.
        keys = {f"request{joint}{name}" for name in new for joint in ("", "_")}
        submit = {key: value for key, value in self.submit.items() if key.lower() not in keys}
        if time == 0:
            new["time"] = None
        return replace(self, **new, submit=submit)

    def files(self, key: str) -> list[str]:
        """The file names in the submit key `key`, such as "transfer_output_files"."""
        listed = self._value(key)
        return [name for each in listed.split(",") if (name := each.strip()) not in ("", '""')]

    def folder_bytes(self, settings: CondorSettings) -> int | None:
        """How much of an unshared folder is copied. None if submit keys list the files instead."""
        if self.files("transfer_input_files") or self.files("transfer_output_files"):
            return None
        return (
            settings.kernel_folder_limit if self.folder_limit is None else self.folder_limit
        ) << 20

    def sets_variable(self, name: str) -> bool:
        """Whether its submit key `environment` sets the variable `name`."""
        return bool(re.search(rf"""(^|[\s"';]){name}=""", self._value("environment")))

    def _value(self, key: str) -> str:
        return in_submit_language(self.submit).get(key, "")

    def bound_to(self, pool: PoolConnection) -> Profile:
        """A copy of the profile that always uses `pool`, with the default image resolved.

        That image is "host" in a personal pool that has Apptainer, and otherwise none.

        Raises:
            InvalidInput: The pool is the personal one, and the image does not exist. Or the time
                is more than the site allows.
        """
        from ..personal import apptainer
        from ..sites import time_limits

        site, own, image = pool.site, pool.site.personal, self.image
        if image == AUTO_IMAGE:
            usable = own and apptainer.find() and not own.status().no_containers
            image = HOST_IMAGE if usable and not names_an_image(self.submit) else None
        if own and image and image.startswith("/") and not os.path.exists(image):
            raise no_image(image)
        where: dict[str, Any] = {
            "personal": own is not None,
            "config": str(own.config_file) if own else site.config,
            "collectors": list(filter(None, site.collectors)),
            "schedd": pool.schedd_name,
        }
        if self.time:
            time_limits.keys_for(site.profile, self.time)  # It refuses more than the site allows.
        where |= {"site": site.settings.site} if site.settings.site and not own else {}
        where |= {"ssh": site.ssh.host} if site.ssh else {}
        return replace(self, image=image, pool=where)

    def open_pool(self, settings: CondorSettings, start: bool = True) -> PoolConnection:
        """Connect to the profile's pool.

        Args:
            settings: The settings for the connection.
            start: Whether the personal pool is started if it is not running.
        """
        from ..personal.pool import PersonalPool
        from ..tracking.pool_connection import PoolConnection

        config = self.pool.get("config")
        # A personal pool under another JUPYTER_CONDOR_HOME is reached as a site's pool is.
        ours = config in (None, str(PersonalPool(settings).config_file))
        personal = bool(self.pool.get("personal")) and ours if self.pool else None
        where = self.pool.get("collectors"), self.pool.get("schedd")
        return PoolConnection(
            *where,
            personal=personal,
            config=config,
            start=start,
            settings=settings,
            site=self.pool.get("site"),
            ssh=self.pool.get("ssh", "") if self.pool else None,
        )

    def objection_to(self, slot: SlotReport) -> str | None:
        """Why the slot that HTCondor assigned must not be used, or None if it may be."""
        if (self.image or names_an_image(self.submit)) and not slot.runtime:
            return f"The profile asks for a container, but {slot.host} ran the job without one."
        if self.confined and not slot.confined:
            return f"The profile requires a cgroup, but the slot on {slot.host} has {slot.limits}."
        return None

    def room_in(self, slots: Sequence[Slot]) -> Capacity:
        """Whether the request fits these slots (from `pool.slots()`) now, later or never."""
        container = self.image not in (None, AUTO_IMAGE)
        return capacity_for(slots, self.cpus, self.memory, self.gpus, container)


_FORMAT = RecordFormat(Profile, repair=_ADD_AGAIN)


def make_profile(pool: PoolConnection, **choices: Any) -> Profile:
    """Create a profile for a pool. It warns about a small memory or time that has no unit.

    Args:
        pool: The `Pool` that its kernels are submitted to.
        **choices: The arguments of `Profile.of`, such as `cpus`, `memory`, `time` and `image`.

    Returns:
        A profile for `kernelspecs.add` or `shell.run`.

    Raises:
        InvalidInput: A choice is not valid.

    Example:
        >>> make_profile(jc.Pool(), cpus=4, memory="8GB", time="8h").size
        '4 CPUs, 8 GB, 8 h'
    """
    profile = Profile.of(**choices).bound_to(pool)
    for question in unit_questions(choices):
        warnings.warn(question.warning, stacklevel=2)
    return profile


def _folder_limit(choice: object) -> int | None:
    if _normalized(choice) in ("", "none", "default"):
        return None
    return 0 if re.fullmatch(r"0+ ?([kmgt]b?)?", _normalized(choice)) else parse_size(choice, "M")


def _normalized(choice: object) -> str:
    return str(choice).strip().lower()


def _image_named(choice: str | None) -> str:
    """A file that is called `default` or `None` is still an image."""
    if not choice or os.path.exists(choice):
        return choice or AUTO_IMAGE
    return {"default": AUTO_IMAGE, "none": "none", "host": HOST_IMAGE}.get(
        _normalized(choice), choice
    )
