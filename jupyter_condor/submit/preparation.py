"""Step 3 of a submit: adding all that depends on the schedd, and deciding how to send it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..credentials.copies import CredentialCopy
from ..credentials.protocol import NOUNS, Kind
from ..errors import InvalidSubmit
from ..schedd import events
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.rows import SPOOLED_FROM, TAG
from ..submitfile import expansion, quoting, rewriting
from ..submitfile.description import Description
from ..submitfile.keys import assignments
from ..submitfile.requests import with_units
from ..submitfile.rewriting import Keys
from ..submitfile.statements import Statement
from ..submitfile.vocabulary import LATE_MATERIALIZATION_KEYS
from ..units import format_duration
from . import (
    credential_choice,
    credential_warnings,
    default_output,
    delivery,
    forwarding,
    reboot,
    refusals,
    results_folder,
    sharing,
    spooling,
    throttle,
    wrapper,
)
from .options import SubmitOptions
from .submission import OUTPUT_FOLDER, Submission, remove_if_empty

_NEVER_LATE = {*LATE_MATERIALIZATION_KEYS, "hold", "my.cmd", "machine_count", "grid_resource"}


class SubmitPreparation:
    """Turns a checked description into a Submission.

    An option that was asked for by name and cannot be honoured is refused. If only a setting asked
    for it, it is left out with a warning.
    """

    def __init__(
        self, schedd: Schedd, description: Description, cwd: Path, tag: str, options: SubmitOptions
    ) -> None:
        self._schedd, self._site, self._settings = schedd, schedd.site, schedd.site.settings
        self._description, self._cwd, self._tag, self._options = description, cwd, tag, options
        self._in_force = rewriting.keys_at_queues(description, cwd, self._site.submit_defaults)
        self._warnings: list[str] = []
        self._credentials: CredentialCopy | None = None
        self._new_output_folder: Path | None = None

    @contextlib.contextmanager
    def prepared(self) -> Iterator[Submission]:
        """Send the submission inside this block. If it is refused, its files are deleted."""
        try:
            yield self._prepare()
        except InvalidSubmit:
            # After any other failure the jobs may be queued all the same, and need these files.
            if self._credentials:
                self._credentials.delete()
            remove_if_empty(self._new_output_folder)
            raise
        if self._credentials:
            self._credentials.mark_queued()

    def _prepare(self) -> Submission:
        schedd, cwd = self._schedd, self._cwd
        spool = self._add_reboot_safety() or self._must_spool()
        if self._options.environment or self._options.send_environment:
            self._add_environment(spool)
        if not self._add_credentials(spool):  # Their wrapper collects the files too.
            self._add_file_collection(spool)
        request = repr((schedd.name, self._description.text, cwd, self._options.name))
        self._replace_late_materialization(spool)
        if self._description.from_mapping:
            self._description = with_units(self._description)
        followable = not spool and AccessPointView(schedd).sees(events.folder_of(schedd))
        event_log = events.folder_of(schedd) / f"{self._tag}.log" if followable else None
        defaults = assignments({"dagman_log": event_log} | self._site.submit_defaults)
        if self._description.from_mapping:
            defaults += self._output_defaults(defaults, spool)
        groups = expansion.groups([*defaults, *self._description.statements], cwd)
        if all(map(_has_count_zero, groups)):
            raise refusals.makes_no_jobs(self._description)
        self._warnings += spooling.remap_warnings(groups) if spool else []
        if self._description.from_mapping:
            self._description = default_output.unbuffered(self._description, defaults)
        return Submission(
            schedd=schedd,
            description=self._description,
            cwd=cwd,
            tag=self._tag,
            spool=spool,
            digest=hashlib.sha256(request.encode()).hexdigest(),
            defaults=defaults,
            overrides=self._overrides(spool),
            may_materialize_late=not spool and self._may_materialize_late(groups),
            event_log=event_log,
            new_output_folder=self._new_output_folder,
            warnings=self._warnings,
        )

    def _must_spool(self) -> bool:
        if self._options.spool is not None:
            return self._options.spool
        if any(reboot.needs_ticket(self._site, each) for each in self._linked_folders()):
            return True
        in_place = any(k.get("should_transfer_files", "").upper() == "NO" for k in self._in_force)
        unseen = sharing.reason_to_spool(
            self._schedd, self._in_force, self._cwd, self._linked_folders(), insist=in_place
        )
        if unseen and in_place:
            raise InvalidSubmit(
                f"The jobs of {self._description.label} have should_transfer_files = NO, but "
                f"{self._schedd.title} does not see {unseen}.",
                f"Nothing was queued. {sharing.SET_IT} Or remove that key, so that the files "
                "are sent.",
            )
        return unseen is not None

    def _linked_folders(self) -> list[Path]:
        if not (self._options.environment or self._options.send_environment):
            return list(self._options.linked_folders)
        from ..environments.cache import Cache

        return [*self._options.linked_folders, Cache(self._settings).folder]

    def _add_environment(self, spool: bool) -> None:
        from . import environment_input, python_job  # Most submits do without these modules.

        if not (given := self._options.environment):
            sent = given = python_job.environment(self._site, self._cwd, self._warnings)
            self._add(lambda keys: python_job.disk_keys(keys, self._cwd, sent))
        staged = environment_input.stage(self._schedd, given, spool, self._in_force[0])
        self._add(lambda keys: staged.keys(keys, self._cwd))
        self._warnings += staged.warnings

    def _replace_late_materialization(self, spool: bool) -> None:
        is_used = any(map(rewriting.materializes_late, self._in_force))
        if is_used and (why := throttle.obstacle(self._schedd, spool, self._warnings)):
            schedd, tag, warnings = self._schedd, self._tag, self._warnings
            self._add(lambda keys: throttle.keys_instead(keys, schedd, tag, why, warnings))
            if any({"max_idle", "materialize_max_idle"} & set(keys) for keys in self._in_force):
                self._warnings.append(
                    f"All jobs are queued at once despite max_idle, because {why}."
                )

    def _add_reboot_safety(self) -> bool:
        """Returns whether the jobs are to outlive a reboot."""
        named, lease = self._options.reboot_safe, self._settings.reboot_lease
        wanted = self._settings.reboot_safe if named is None else named
        detect = wanted is None and self._schedd.runs_here
        folder = reboot.at_risk(self._schedd, self._cwd, self._in_force) if detect else None
        if not (wanted or folder):
            return False
        if self._is_prevented("outlive a reboot", reboot.obstacle(self._in_force), named):
            return False
        self._add(lambda keys: reboot.additions(keys, lease))
        if folder:
            self._warnings.append(
                f"{folder} cannot be opened without a Kerberos ticket, so the jobs were spooled. "
                f"They outlive a reboot of up to {format_duration(lease)}. They see only the "
                "files that they list, and their results are returned when you have a ticket."
            )
        return True

    def _add_credentials(self, spool: bool) -> bool:
        """Returns whether the jobs have got our wrapper."""
        schedd, choice = self._schedd, self._possible_credentials()
        if choice.ticket_by_credd or "kerberos" in choice.copied:
            clause = f"($(requirements:true)) && {forwarding.trust_clause(schedd)}"
            self._add(lambda keys: {"requirements": clause})
        if choice.ticket_by_credd:
            forwarding.require_ticket(self._site)
            self._add(lambda keys: forwarding.credd_keys(keys, schedd))
        if choice.proxy_of_access_point:
            self._add(lambda keys: {"use_x509userproxy": True})
        is_read = not choice.copied or sharing.sees_copies(schedd, self._in_force[0], spool)
        found = credential_warnings.of_submit(schedd, choice, self._in_force, is_read)
        self._warnings += map(" ".join, found)
        if not (choice.copied or (choice.own_proxies and (spool or self._site.ssh))):
            return False
        copy = self._credentials = forwarding.make_copy(schedd, self._tag, choice, spool, is_read)
        delivery.note_delivered(copy)
        if "x509" in choice.copied:
            self._add(lambda keys: {"x509userproxy": copy.file("x509")})
        in_place = any(wrapper.may_run_in_place(keys, spool) for keys in self._in_force)
        for_proxy = choice.copied and in_place and not forwarding.obstacle(self._in_force)
        if is_wrapped := bool(choice.fetched or for_proxy):
            self._add(lambda keys: forwarding.wrapper_keys(keys, copy, schedd))
        return is_wrapped

    def _possible_credentials(self) -> credential_choice.Choice:
        choice = credential_choice.choose(self._schedd, self._in_force, self._cwd)
        obstacle = forwarding.obstacle(self._in_force)
        needs_wrapper: list[Kind] = ["kerberos"] if choice.ticket_by_credd else []
        for kind in (*needs_wrapper, *choice.fetched):
            named = any(credential_choice.asked(keys, kind) for keys in self._in_force)
            aim = f"be given a {NOUNS[kind]}"
            if self._is_prevented(aim, obstacle, named):
                others = [each for each in choice.copied if each != kind]
                choice = replace(choice, copied=others, ticket_by_credd=False)
        return choice

    def _add_file_collection(self, spool: bool) -> None:
        def make(keys: Keys) -> Mapping[str, Any]:
            in_place = self._site.personal and wrapper.may_run_in_place(keys, spool)
            if in_place or not results_folder.collects(keys):
                return {}
            return wrapper.install(keys, self._cwd, self._cwd / OUTPUT_FOLDER)

        if any(map(results_folder.collects, self._in_force)):
            self._add(make)

    def _output_defaults(self, defaults: list[Statement], spool: bool) -> list[Statement]:
        folder = self._cwd / OUTPUT_FOLDER / f"{self._schedd.file_name}-{self._tag[:8]}"
        # One that exists belongs to the first submit with this idempotency key.
        self._new_output_folder = None if os.path.exists(folder) else folder
        whole = replace(self._description, statements=[*defaults, *self._description.statements])
        return default_output.statements(whole, folder, self._cwd, spool)

    def _overrides(self, spool: bool) -> list[Statement]:
        texts = {TAG: self._tag, "JobBatchName": self._options.name}
        texts[SPOOLED_FROM] = socket.gethostname() if spool else None
        return [
            Statement.assign(f"MY.{key}", quoting.literal(quoting.classad_string(text, "The name")))
            for key, text in texts.items()
            if text is not None
        ]

    def _may_materialize_late(self, groups: list[expansion.Group]) -> bool:
        """Whether the submit is large, and late materialization would make the same jobs."""
        threshold = self._settings.late_materialization
        group, *others = groups
        if not threshold or others or (group.size or 0) < threshold:
            return False
        if not group.certain or group.conditional:
            return False
        values = " ".join(each.value for each in group.keys.values())
        varies = "$" in (group.expand("executable", {}) or "") or re.search(r"\$[A-Z]", values)
        return not varies and not _NEVER_LATE & {*group.keys, *group.queue.variables}

    def _is_prevented(self, aim: str, obstacle: str | None, named: bool | None) -> bool:
        message = f"The jobs of {self._description.label} cannot {aim}, because {obstacle}."
        if obstacle and named:
            raise InvalidSubmit(
                message, "Nothing was queued. Change the description, or leave that option out."
            )
        if obstacle:
            self._warnings.append(message)
        return bool(obstacle)

    def _add(self, make: Callable[[Keys], Mapping[str, Any]]) -> None:
        self._description = rewriting.before_queues(self._description, self._in_force, make)


def _has_count_zero(group: expansion.Group) -> bool:
    """The bindings and HTCondor 25's condor_submit would take a count of 0 for 1."""
    macro = re.match(r"\$\((\w+)\)(\s+[A-Za-z_]|$)", group.statement.value)
    named = macro and group.certain and group.expand(macro[1].lower(), {})
    return group.queue.count == 0 or named == "0"
