"""Keeping the credentials of queued and running jobs fresh."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

from ..credentials import copies, renewal, tickets
from ..credentials.kinds import credentials
from ..credentials.protocol import KINDS, NAMES, CredentialStatus
from ..credentials.proxies import Proxy
from ..credentials.renewal import RenewalLoop
from ..errors import NoCredential
from ..logs import tolerate
from ..model import Ad, JobInfo
from ..schedd import constraints, rows
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..settings import CondorSettings
from ..submit import batch_record, credential_choice, delivery, forwarding, sign_in
from ..submitfile.keys import in_submit_language
from ..tracking.pool_connection import PoolConnection
from ..tracking.watcher import Watcher
from ..units import format_duration

_NO_CREDENTIALS = 4  # A hold code.
Schedds = PoolConnection | Sequence[Watcher]


def renewal_loop(schedds: Schedds) -> RenewalLoop:
    """It renews only what jobs have been given."""
    site = schedds.site if isinstance(schedds, PoolConnection) else schedds[0].schedd.site
    return RenewalLoop(site.settings, functools.partial(pass_on, schedds), only_in_use=True)


def renewing(schedds: Schedds) -> contextlib.AbstractContextManager[object]:
    """For a wait. Most jobs have no credentials, and then it starts no thread."""
    return renewal_loop(schedds) if schedds and copies.stored() else contextlib.nullcontext()


def renew_copies(settings: CondorSettings) -> None:
    """One turn of the loop, for a command that is over at once. No schedd is asked."""
    for kind in copies.kinds_in_use():
        renewal.renew(settings, kind)


def pass_on(schedds: Schedds) -> None:
    """Delete the copies whose jobs have ended, and deliver the others where that is needed."""
    if not copies.stored():
        return
    watchers = schedds.watchers() if isinstance(schedds, PoolConnection) else schedds
    for watcher in (each for each in watchers if not each.error):
        with tolerate(f"pass credentials on to the jobs of {watcher.schedd.title}", OSError):
            delivery.delete_unused_copies(watcher.schedd)
            delivery.deliver(watcher.schedd)


def of_job(schedd: Schedd, ad: Ad) -> list[CredentialStatus]:
    """The user's present credentials, of the kinds that we have given that job."""
    for copy in copies.stored(schedd.file_name):
        if copy.folder.name == ad.get(TAG) and (record := copy.record):
            own = [Proxy(each).status() for each in record.own_proxies]
            return own + [credentials(schedd.site.settings)[k].status() for k in record.owners]
    named = rows.text(ad, "x509userproxy")
    is_mine = schedd.runs_here and rows.text(ad, "Owner") == schedd.user()
    return [Proxy(named).status()] if is_mine and named.startswith("/") else []


def last_token(schedd: Schedd, ad: Ad) -> list[CredentialStatus]:
    """The user's present token, if the job was given one. The job has had none that is newer."""
    had_one = copies.FILE_NAMES["token"] in rows.text(ad, "EncryptInputFiles")
    if not had_one or rows.text(ad, "Owner") != schedd.user():
        return []
    found = credentials(schedd.site.settings)["token"].status()
    # One that had expired before the submit is another token.
    return [found] if (found.expires or 0) >= ad.get("QDate", 0) else []


def before_release(schedd: Schedd, jobs: Sequence[JobInfo]) -> None:
    """Otherwise a job that was held for an expired credential would start with the same one."""
    if copies.stored(schedd.file_name):
        renew_copies(schedd.site.settings)
        with tolerate("deliver credentials before a release"):  # It may concern other batches.
            delivery.deliver(schedd)
    if not (held := [j.id for j in jobs if j.stuck and j.hold_code == _NO_CREDENTIALS]):
        return
    these = f"({constraints.covering(held)}) && {schedd.mine()}"
    ads = schedd.query(these, ["ClusterId", "OAuthServicesNeeded", TAG])
    for ad in {each["ClusterId"]: each for each in ads if "OAuthServicesNeeded" in each}.values():
        sign_in.renew_services(schedd, _oauth_keys(schedd, ad))


def _oauth_keys(schedd: Schedd, ad: Ad) -> dict[str, str]:
    """The ad names the services and their handles. Only the description has their scopes."""
    needed = [each.partition("*") for each in rows.text(ad, "OAuthServicesNeeded").split(",")]
    keys = {f"{name}_oauth_permissions_{handle}": "" for name, _, handle in needed if handle}
    keys |= {"use_oauth_services": ",".join(dict.fromkeys(name for name, _, _ in needed))}
    given = in_submit_language(schedd.site.submit_defaults)
    if (record := batch_record.find(schedd, ad["ClusterId"])) and record.tag == ad.get(TAG):
        given |= {each.key: each.value for each in record.statements}
    return keys | {key: value for key, value in given.items() if "_oauth_" in key}


def forward(pool: PoolConnection) -> str:
    """Pass all valid credentials on to jobs and kernels. Says what was done."""
    statuses = [each.status() for each in credentials(pool.settings).values()]
    if not (valid := [each.kind for each in statuses if each.valid]) and not copies.stored():
        raise NoCredential(
            "You have no valid ticket, proxy or token.",
            "To see how to get each, run: jupyter-condor credentials",
        )
    _deliver_now(pool)
    interval = format_duration(pool.settings.ticket_interval)
    sentences = ["Kernels get your present credentials now."]
    if fetched := [NAMES[kind] for kind in KINDS if kind in valid and kind != "x509"]:
        sentences.append(f"Running jobs get the {' and the '.join(fetched)} within {interval}.")
    if "x509" in valid:
        sentences.append("HTCondor passes the proxy on to running jobs, by default within 10 min.")
    if "kerberos" in valid and credential_choice.has_producer(pool.site):
        sentences.append(forward_ticket(pool))
    return " ".join(sentences)


def forward_ticket(pool: PoolConnection) -> str:
    """Pass the present ticket on to jobs that are queued or running. Says what was done."""
    site = pool.site
    if not credential_choice.has_producer(site):
        tickets.for_jobs(site.settings)
        tickets.keep_fresh(site.settings)
        _deliver_now(pool)
        wait = format_duration(site.settings.ticket_interval)
        return f"Kernels that were given a ticket get this one now. Jobs get it within {wait}."
    forwarding.require_ticket(site)
    schedds = (each.schedd for each in pool.watchers() if pool.registry.is_users(each))
    sign_in.give_ticket_to_credds(site, schedds)
    return "The site's credd has the ticket, for jobs that start from now on."


def _deliver_now(pool: PoolConnection) -> None:
    """Unlike the loop, it raises an error if a schedd cannot be given them."""
    renew_copies(pool.settings)
    copies.announce_change()
    records = [record for each in copies.stored() if (record := each.record)]
    if any(pool.site.ssh or each.spooled for each in records):
        for watcher in pool.watchers():
            delivery.deliver(watcher.schedd)
