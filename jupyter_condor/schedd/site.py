"""One HTCondor configuration: its settings, tools and collectors."""

from __future__ import annotations

import contextlib
import functools
import getpass
import math
import os
import re
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import psutil

from ..access.access_point import AccessPoint
from ..bindings.client import Bindings, CallFailed
from ..credentials import tickets
from ..diagnosis.authentication import Peer
from ..diagnosis.failures import call_error, is_about_authentication
from ..errors import BadConfig, CondorError, InvalidInput, NoPool, Unreachable
from ..foreign import platforms
from ..model import Ad
from ..personal.pool import PersonalPool
from ..settings import CondorSettings
from ..sites import defaults, reader
from ..sites.profile import SiteProfile
from ..submitfile.quoting import check_text
from . import ad_text

if TYPE_CHECKING:
    from ..access.over_ssh import OverSsh

_PARAMS = ["BIN", "COLLECTOR_HOST", "SCHEDD_HOST", "SCHEDD_DAEMON_AD_FILE", "FULL_HOSTNAME"]
_PARAMS += ["UID_DOMAIN", "FILESYSTEM_DOMAIN", "SEC_CREDENTIAL_PRODUCER", "SEC_CREDENTIAL_STORER"]


_LOCATION = ("Name", "MyAddress", "Machine", "CondorVersion")


class Site:
    """How to talk to a pool. `personal` is set for the personal pool, and `ssh` on a laptop."""

    def __init__(
        self,
        config: str | None,
        collectors: list[str],
        personal: PersonalPool | None,
        settings: CondorSettings,
    ) -> None:
        self.config = config
        self.settings = settings
        self.personal = personal
        self.registry: object = None
        self.collectors: list[str | None] = [*collectors] or [None]
        self.ssh = _over_ssh(settings) if settings.ssh and not personal else None
        self.access = self.ssh or AccessPoint()
        self.bindings = self.access.bindings(self.env)
        self._own_schedd: tuple[Ad | None] | None = None

    @property
    def env(self) -> dict[str, str]:
        """Our environment as it is now, since `getenv` copies it, pointed at this pool."""
        cache = {"KRB5CCNAME": self.settings.kerberos_cache} if self.settings.kerberos_cache else {}
        if self.personal:
            return self.personal.env() | cache
        env = {**os.environ, **cache, "CONDOR_CONFIG": self.config or "ONLY_ENV"}
        env = {} if self.ssh else env  # The user's shell there has the right one.
        if self.settings.allow_old_fs_authentication:
            env["_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING"] = "false"
        return env

    @functools.cached_property
    def params(self) -> dict[str, str]:
        try:
            return dict(self.bindings.call("params", self.local_timeout, names=_PARAMS))
        except CallFailed as failed:
            raise self.error("HTCondor's library", Peer(), failed) from failed

    @functools.cached_property
    def profile(self) -> SiteProfile:
        """The chosen profile, else the one for this pool's name. The personal pool has none."""
        if self.personal:
            return SiteProfile()
        return (
            reader.load(self.settings.site) if self.settings.site else reader.for_pool(self.hosts)
        )

    @property
    def hosts(self) -> list[str]:
        """The host names of the collectors."""
        listed = " ".join(map(self.collector_name, self.collectors))
        return [re.split("[:?]", name)[0] for name in listed.replace(",", " ").split()]

    @property
    def node_platform(self) -> str:
        """Unless a setting names it, the nodes are taken to be like the machine with the tools."""
        if self.settings.node_platform and not self.personal:
            return str(self.settings.node_platform)
        return f"linux-{self.ssh.remote.machine}" if self.ssh else platforms.ours()

    @property
    def login_name(self) -> str:
        """The user's account on the machine that has the tools."""
        return self.ssh.remote.user if self.ssh else getpass.getuser()

    @property
    def pool_name(self) -> str:
        """The user's answers are kept under it, so that they outlast a change of the profile."""
        return "personal" if self.personal else min(self.hosts, default=self.profile.name).lower()

    @property
    def name(self) -> str:
        return self.profile.name or self.pool_name

    @property
    def submit_defaults(self) -> dict[str, Any]:
        """The submit keys for every job that does not set them."""
        return defaults.submit_defaults(self.pool_name, self.profile, self.settings)

    @property
    def kernel_ports(self) -> str:
        is_set = "kernel_ports" in self.settings.config.CondorSettings
        is_default = self.settings.kernel_ports == CondorSettings.kernel_ports.default_value
        return (is_default and not is_set and self.profile.ports) or self.settings.kernel_ports

    @property
    def steady_interval(self) -> float:
        """Seconds between routine queries. They are shorter for the personal pool."""
        return min(self.settings.refresh_interval, 5 if self.personal else math.inf)

    @property
    def local_timeout(self) -> float:
        """The deadline for calls that ask no daemon, but may have to start a worker."""
        return max(self.settings.query_timeout, 10)

    def error(
        self,
        daemon: str,
        peer: Peer,
        failed: CallFailed,
        repeat: Callable[[Bindings], object] | None = None,
    ) -> CondorError:
        """Our error for a failed call. `repeat` makes a harmless one, to log authentication."""
        self.check_running()
        if repeat and is_about_authentication(failed.text + failed.log):
            verbose = self.access.bindings(self.env | {"_CONDOR_TOOL_DEBUG": "D_SECURITY"})
            try:
                repeat(verbose)
            except CallFailed as repeated:
                failed = (
                    repeated if is_about_authentication(repeated.text + repeated.log) else failed
                )
            verbose.close()
        error = call_error(daemon, peer, failed.kind, failed.text, failed.log)
        if self.personal and type(error) is Unreachable:
            error.hint = "If this goes on, run: jupyter-condor pool stop; jupyter-condor pool start"
        return self.blame_ticket(error)

    def blame_ticket(self, error: CondorError) -> CondorError:
        """Over ssh, our own ticket plays no part in a call."""
        return error if self.ssh else tickets.blame(error, self.settings)

    def check_running(self) -> None:
        if self.personal and not self.personal.running:
            raise NoPool("The personal pool is not running.", "Start it: jupyter-condor pool start")

    def tool(self, name: str) -> str | None:
        """One of HTCondor's programs, if we can run it. A site's wrapper on PATH is first."""
        folders = [self.params["BIN"], self.access.search_path]
        return self.access.which(name, folders if self.personal else folders[::-1])

    @functools.cached_property
    def node_domains(self) -> dict[str, str]:
        """The FILESYSTEM_DOMAIN of each execute node, in lower case."""
        wanted, whole = ["Machine", "FileSystemDomain"], "DynamicSlot =!= true"
        ads = self.advertised_anywhere("Startd", wanted, whole)
        return {str(ad.get(wanted[0])).lower(): str(ad.get(wanted[1])).lower() for ad in ads}

    def advertised_anywhere(self, kind: str, projection: list[str], constraint: str) -> list[Ad]:
        """Ask each collector for ads. It fails if one of them does."""
        asked = (self.advertised(each, kind, projection, constraint) for each in self.collectors)
        return [ad for ads in asked for ad in ads]

    def collector_name(self, collector: str | None) -> str:
        return (
            "of the personal pool" if self.personal else collector or self.params["COLLECTOR_HOST"]
        )

    def advertised(
        self, collector: str | None, kind: str, projection: list[str], constraint: str = "true"
    ) -> list[Ad]:
        """Ask a collector for ads."""
        self.check_running()
        if not (name := self.collector_name(collector)):
            raise BadConfig(
                f"HTCondor's config ({self.config}) names no collector.",
                "Set COLLECTOR_HOST in that config, or use the setting `collectors`.",
            )
        question = {"kind": kind, "constraint": constraint, "projection": projection}

        def ask(bindings: Bindings) -> list[Ad]:
            ads: list[Ad] = []
            timeout = self.settings.query_timeout
            bindings.call(
                "advertised",
                timeout,
                ads.extend,
                f"collector {name}",
                None,
                collector=collector,
                **question,
            )
            return ads

        try:
            try:
                return ask(self.bindings)
            except CallFailed as failed:
                if failed.kind == "timeout":
                    raise
                self.bindings.close()  # A restarted daemon has forgotten every worker's session.
                return ask(self.bindings)
        except CallFailed as failed:
            host = "localhost" if self.personal else re.split(r"[\s,?]", name)[0].partition(":")[0]
            own = ("localhost", self.params["FULL_HOSTNAME"])
            peer = Peer(host, host not in own and not is_this_machine(f"{host}:0"))
            raise self.error(f"the collector {name}", peer, failed, ask) from failed

    def own_schedd(self, fresh: bool = False) -> Ad | None:
        """Where this config's schedd is, from its ad on disk. No collector is needed.

        Over ssh that costs a round trip, so the last answer is given unless `fresh` is true.
        """
        if fresh or not self.ssh or not self._own_schedd:
            self._own_schedd = (self._read_own_schedd(),)
        return self._own_schedd[0]

    def _read_own_schedd(self) -> Ad | None:
        with contextlib.suppress(OSError):
            text = self.access.read(self.params["SCHEDD_DAEMON_AD_FILE"]).data.decode(
                errors="replace"
            )
            for ad in ad_text.parse(text):
                if all(isinstance(ad.get(name), str) for name in _LOCATION):
                    return {name: ad[name] for name in _LOCATION}
        return None

    def check_expression(self, text: str, what: str) -> str:
        """Return a ClassAd expression in brackets, having made sure that it stays inside them."""
        check_text(text, what)
        try:
            whole = all(
                self.bindings.call("parses", self.local_timeout, expression=form)
                for form in (text, f"({text})")
            )
        except CallFailed as failed:
            if not failed.text.startswith("-"):
                raise self.error("HTCondor's library", Peer(), failed) from failed
            whole = False  # Nested deeply enough to crash the parser.
        if not whole:
            raise InvalidInput(
                f"{what} is not a ClassAd expression: {text[:200]}",
                'Write it like RequestMemory > 1024 && Owner == "ada". Text needs double quotes.',
            )
        return f"({text})"


def _over_ssh(settings: CondorSettings) -> OverSsh:
    from ..access.over_ssh import OverSsh  # Most pools do without these modules.

    return OverSsh(settings)


def host_of(address: str) -> str:
    """The host in a daemon's address, such as <192.0.2.1:9618?sock=schedd>."""
    return address.strip("<>").partition("?")[0].rpartition(":")[0].strip("[]")


def is_this_machine(address: str) -> bool:
    families = (socket.AF_INET, socket.AF_INET6)
    own = {
        a.address for each in psutil.net_if_addrs().values() for a in each if a.family in families
    }
    return host_of(address) in own or host_of(address).startswith("127.")
