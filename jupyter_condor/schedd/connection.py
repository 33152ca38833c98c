"""One schedd: calls to it, each under a deadline."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from ..bindings.client import Bindings, CallFailed, OnLog
from ..diagnosis.authentication import Peer
from ..errors import CondorError, NotAllowed, Unreachable
from ..logs import tolerate
from ..model import Ad, Problem
from ..submitfile.quoting import classad_string
from .site import Site, is_this_machine

_COUNTS = {"idle": "TotalIdleJobs", "running": "TotalRunningJobs", "held": "TotalHeldJobs"}
ADVERTISED = ["Name", "MyAddress", "Machine", "CondorVersion", "MaxJobsRunning", *_COUNTS.values()]
_DEEP_FACTOR = 20
_RECORDS_PER_TIMEOUT = 40_000
_COST_OF_A_MATCH = 3  # In records. A match is also sent and converted.
_GAPS = {
    "off": "The schedd {schedd} keeps no history, or lets nobody read it.",
    "cut": "Only about the newest {records:,} records of the history of {schedd} were searched. "
    "To search further back, raise the setting `history_records`.",
}
_deadline = threading.local()


@contextlib.contextmanager
def until(deadline: float | None) -> Iterator[None]:
    """Cut this thread's queries short at `deadline`, a monotonic time."""
    _deadline.at = deadline
    try:
        yield
    finally:
        _deadline.at = None


class History(list[Ad]):
    """Ads from a schedd's history. `gap` is a sentence on why some may be missing, or empty."""

    gap = ""


class Schedd:
    """A schedd by name. Its address is looked up again whenever it stops working."""

    def __init__(self, site: Site, name: str, collector: str | None, ad: Ad | None) -> None:
        self.site = site
        self.name = name
        self.collector = collector
        self.ad = ad or {}
        self.title = f"the schedd {name}"
        self.calls = 0
        self.known_user: str | None = None
        self._domain = ""
        self._runs_here: bool | None = None

    @property
    def has_local_address(self) -> bool:
        return not self.site.ssh and is_this_machine(self.ad.get("MyAddress", ""))

    @property
    def runs_beside_tools(self) -> bool:
        """Whether it is on the machine on which we run HTCondor's tools."""
        if not self.site.ssh:
            return self.runs_here
        return (self.site.own_schedd() or {}).get("Name") == self.name

    @property
    def runs_here(self) -> bool:
        """Whether we are on its machine. In a container we may have its address, but no files."""
        if self.site.personal or self.site.ssh:
            return not self.site.ssh
        if self._runs_here is None:
            self._runs_here = is_this_machine(self.address()) and bool(
                self.site.own_schedd() or _has_file(self.param("JOB_QUEUE_LOG"))
            )
        return self._runs_here

    def param(self, name: str) -> str:
        """One of the schedd's own settings. It is empty if the schedd does not tell it."""
        with tolerate(f"ask {self.title} for {name}", CallFailed):
            return str(self.call_once("remote_values", names=[name])[name])
        return ""

    @property
    def version(self) -> str:
        return "".join(str(self.ad.get("CondorVersion", "")).split()[1:2])

    @property
    def peer(self) -> Peer:
        is_near = self.runs_beside_tools if self.site.ssh else self.has_local_address
        return Peer(self.ad.get("Machine") or self.name, not is_near, self.version)

    @property
    def file_name(self) -> str:
        return quote(self.name, safe="@").lstrip(".")

    @property
    def advertised(self) -> dict[str, int]:
        """The counts that the collector has for it."""
        return {word: self.ad[name] for word, name in _COUNTS.items() if name in self.ad}

    @property
    def tool_flags(self) -> list[str]:
        """The flags that point one of HTCondor's tools at this schedd."""
        own = self.site.own_schedd()
        if own and own["Name"] == self.name and not self.site.params["SCHEDD_HOST"]:
            return []
        return ["-name", self.name, *(["-pool", self.collector] if self.collector else [])]

    def address(self) -> str:
        if not self.ad:
            self._locate()
        return str(self.ad["MyAddress"])

    def user(self) -> str:
        """Our user name as the schedd sees it, without the domain."""
        if self.known_user is None:
            try:
                reply = self.call("ping", level="WRITE")
            except NotAllowed:
                reply = self.call("ping", level="READ")
            name, _, self._domain = str(reply.get("MyRemoteUserName") or "").rpartition("@")
            self.known_user = self.site.login_name if self._domain in ("", "unmapped") else name
        return self.known_user

    def domain(self) -> str:
        """The domain of our user name as the schedd sees it."""
        self.known_user = self.known_user if self._domain else None  # It may have been restored.
        self.user()
        return self._domain

    def mine(self) -> str:
        """A constraint for our own jobs."""
        return f"Owner == {classad_string(self.user(), 'The user name')}"

    def query(
        self, constraint: str, projection: Sequence[str], *, limit: int = -1, clusters: bool = False
    ) -> list[Ad]:
        """Ads from the queue. With `clusters`, the ads of whole clusters are among them."""
        query = {"constraint": constraint, "projection": projection, "limit": limit}
        return self._collect("query", clusters=clusters, **query)

    def history(
        self,
        constraint: str,
        projection: Sequence[str],
        *,
        limit: int,
        since: str | None = None,
        deep: bool = False,
    ) -> History:
        """Ads of jobs that have left, newest first, up to the one that matches `since`.

        Only the newest records are searched. `deep` is for jobs that are known to have existed.
        """
        settings = self.site.settings
        records = settings.history_records * (_DEEP_FACTOR if deep or self.site.personal else 1)
        query = {"constraint": constraint, "projection": projection, "limit": limit, "since": since}
        work = records + _COST_OF_A_MATCH * min(max(limit, 0), records)
        timeout = settings.query_timeout * max(work / _RECORDS_PER_TIMEOUT, 1)

        def ask() -> History:
            ads = History()
            end = self.call_once("history", timeout, ads.extend, None, records=records, **query)
            ads.gap = _GAPS.get(end, "").format(schedd=self.name, records=records)
            return ads

        found: History = self._retried(ask, "history")
        return found

    def gap_after(self, records: int) -> str:
        """Why a deep search of the history ends after so many records, or nothing."""
        most = self.site.settings.history_records * _DEEP_FACTOR
        return _GAPS["cut"].format(schedd=self.name, records=most) if records > most else ""

    def other_slots(self, has_glideins: bool) -> str:
        """Why a job may get a slot that the collector does not list, or nothing."""
        if self.site.personal:
            return ""
        if pools := self.param("FLOCK_COLLECTOR_HOSTS").strip():
            return f"the schedd also sends jobs to other pools ({pools[:200]})"
        return "machines join this pool on demand (glideins)" if has_glideins else ""

    def probe(self) -> None:
        """Make a small query, which raises an error if the schedd cannot be asked."""
        self.query("true", ["ClusterId"], limit=1)

    def problem(self, error: CondorError) -> Problem:
        return Problem(self.name, error.code, error.message, error.hint, self.advertised)

    def call(self, name: str, timeout: float | None = None, **arguments: object) -> Any:
        """Make a call that is safe to repeat. It is tried once more if it fails."""
        return self._retried(lambda: self.call_once(name, timeout, None, None, **arguments), name)

    def call_once(
        self,
        name: str,
        timeout: float | None = None,
        on_part: Callable[[Any], None] | None = None,
        on_log: OnLog = None,
        **arguments: object,
    ) -> Any:
        """Make a call with no retry. It raises CallFailed, which `error` can translate."""
        timeout = timeout or self.site.settings.query_timeout
        if deadline := getattr(_deadline, "at", None):
            timeout = min(timeout, max(deadline - time.monotonic(), 1))
        location = self._location()
        self.calls += 1
        return self.site.bindings.call(
            name, timeout, on_part, self.name, on_log, location=location, **arguments
        )

    def error(self, failed: CallFailed) -> CondorError:
        """Our error for a call that failed."""

        def again(bindings: Bindings) -> None:
            query = {"constraint": "true", "projection": ["ClusterId"], "limit": 1}
            timeout, location = self.site.settings.query_timeout, self._location()
            bindings.call(
                "query", timeout, None, "", None, location=location, clusters=False, **query
            )

        return self.site.error(self.title, self.peer, failed, again)

    def _location(self) -> Ad:
        return {"MyAddress": self.address(), "CondorVersion": self.ad["CondorVersion"]}

    def _collect(self, name: str, **arguments: object) -> list[Ad]:
        def ask() -> list[Ad]:
            ads: list[Ad] = []
            self.call_once(name, None, ads.extend, None, **arguments)
            return ads

        return list(self._retried(ask, name))

    def _retried(self, ask: Callable[[], Any], name: str) -> Any:
        """A restarted schedd has forgotten our session, and may have a new address."""
        try:
            return ask()
        except CallFailed as failed:
            if failed.kind == "timeout":
                raise self.error(failed) from failed
        self.site.bindings.close()
        with tolerate(f"look up the address of {self.title}"):
            self._locate()
        try:
            return ask()
        except CallFailed as failed:
            if name != "query" and failed.kind != "timeout":
                self.probe()  # Only a query tells why it failed.
            raise self.error(failed) from failed

    def _locate(self) -> None:
        own = self.site.own_schedd(fresh=True)
        if own and own["Name"] == self.name:
            self.ad = self.ad | own
            return
        named = f"Name == {classad_string(self.name, 'The name of the schedd')}"
        found = self.site.advertised(self.collector, "Schedd", ADVERTISED, named)
        if not found:
            raise Unreachable(
                f"The collector does not list the schedd {self.name}. It may be down.",
                "See which schedds there are with: jupyter-condor schedds",
            )
        self.ad = found[0]


def _has_file(path: str) -> bool:
    """A schedd that does not tell the path, or whose folder is closed, is taken to be here."""
    try:
        os.stat(path or "/")
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True
