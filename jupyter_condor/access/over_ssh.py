"""An access point that is reached through the ssh login, where our agent does each call."""

from __future__ import annotations

import errno
import functools
import glob
import itertools
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..bindings.client import Bindings, CallFailed, OnLog
from ..errors import CondorError, Disconnected
from ..formatting import display
from ..logs import timed, tolerate
from ..settings import CondorSettings
from . import copying, downloads, login_status, tools, transfers
from .access_point import AccessPoint, NotStarted
from .channel import Channel
from .login import Login
from .login_status import Remote
from .uploads import Upload

_MARGIN_SECONDS = 10  # The agent has its own deadline, and its answer must still reach us.
_REMOTE_SECONDS = 1
_MAX_LOOKED_FOR = 3
# These are only shown, or are used again in a submit.
_TEXTS = ("Cmd", "HoldReason", "LastHoldReason", "RemoveReason", "JupyterCondorCommand")


class OverSsh(AccessPoint):
    """An `env` has only the variables that are added to those of the user's shell there."""

    def __init__(self, settings: CondorSettings) -> None:
        super().__init__()
        self.login, self._settings = Login(settings), settings
        self.host = self.login.host
        self._remote: tuple[float, Remote] | None = None

    @property
    def remote(self) -> Remote:
        """As of the last login. Raises Disconnected if there never was one."""
        if not self._remote or time.monotonic() - self._remote[0] > _REMOTE_SECONDS:
            if not (status := self.login.status()).remote:
                raise status.not_connected()
            self._remote = time.monotonic(), status.remote
        return self._remote[1]

    def bindings(self, env: Mapping[str, str]) -> Bindings:
        return _RemoteBindings(self, env)

    @property
    def search_path(self) -> str:
        return self.remote.path

    @property
    def utc_offset(self) -> int:
        return self.remote.utc_offset

    def which(self, name: str, folders: Sequence[str]) -> str | None:
        return self.remote.tools.get(name)

    def call(self, do: str, timeout: float | None = None, /, **arguments: object) -> Any:
        timeout = (timeout or self._settings.query_timeout) + _MARGIN_SECONDS
        with timed(f"{do} on {self.host}"), self.login.stream(do, timeout, **arguments) as channel:
            return channel.receive()["result"]

    def new_upload(self) -> Upload:
        listed = self._settings.shared_with_access_point or ()
        return Upload(self.remote.mirror, [os.path.expanduser(each) for each in listed])

    def run(
        self,
        command: list[str],
        env: Mapping[str, str],
        timeout: float,
        cwd: Path | None = None,
        text: str = "",
        on_output: Callable[[str], None] | None = None,
        upload: Upload | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """An upload that is cut off goes on after a reconnect. A command is never run twice."""
        upload = upload or self.new_upload()
        downloads.Destinations.of(self.host).allow(upload.destinations)
        request = {"command": command, "variables": dict(env), "timeout": timeout, "text": text}
        request |= {"cwd": cwd and self.path_there(cwd), "follow": bool(on_output)}
        request |= {"entries": list(upload.entries.values()), "patterns": list(upload.patterns)}
        with timed(f"tool {Path(command[0]).name} on {self.host}") as call:
            while True:
                self._require_connection(wait=bool(upload.entries))
                sending = transfers.Sending(upload, self.host)
                try:
                    with self.login.stream("run", None, **request) as channel:
                        code, *printed = _follow_run(channel, sending, on_output)
                    break
                except Disconnected:
                    if not sending.is_unconfirmed:
                        raise
            call.outcome = f"exit code {code}"
        mirror = os.fsencode(self.remote.mirror)
        stdout, stderr = (each.encode("latin-1").replace(mirror, b"") for each in printed)
        return subprocess.CompletedProcess(command, code, stdout, stderr)

    def _require_connection(self, wait: bool) -> None:
        if wait:
            self.wait_for_connection()
        if (status := self.login.status()).state != login_status.CONNECTED:
            error = status.not_connected()
            raise NotStarted(error.message, error.hint)

    def publish(self, source: Path, target: Path) -> None:
        """Give a file that never changes a path outside the mirror, unless it is there already."""
        if self.call("exists", path=str(target)):
            return
        (upload := self.new_upload()).add(str(source))
        move = 'cp "$1" "$2.$$" && mv "$2.$$" "$2" && rm "$1" || ! rm -f "$2.$$"'
        command = ["sh", "-c", move, "sh", self.path_there(source), str(target)]
        if (done := self.run(command, {}, self._settings.submit_timeout, upload=upload)).returncode:
            raise CondorError(
                f"Cannot write {target} on {self.host}: {os.fsdecode(done.stderr).strip()}",
                "Nothing was queued. Check that folder's space and permissions.",
            )

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> tools.Piece:
        timeout = self._settings.submit_timeout if limit is None and offset >= 0 else None
        data, *rest = self.call("read", timeout, path=path, offset=offset, limit=limit)
        if not rest:
            raise OSError(data or errno.EIO, os.strerror(data or errno.EIO), self.as_here(path))
        return tools.Piece(data.encode("latin-1"), *rest)

    def append(self, path: Path, text: str) -> None:
        with tolerate(f"add to {path} on {self.host}"):
            self.call("append", path=self.path_there(path), text=text)

    def send(self, *paths: Path) -> None:
        upload = self.new_upload()
        for path in paths:
            upload.add(str(path))
        self.run(["true"], {}, self._settings.submit_timeout, upload=upload)

    def path_there(self, path: Path) -> str:
        return self.remote.mirror + os.path.realpath(path)

    def path_here(self, path: str | Path) -> Path | None:
        inside = str(path).removeprefix(f"{self.remote.mirror}/")
        return None if inside == str(path) else Path("/", inside)

    def as_here(self, text: str) -> str:
        return text.replace(self.remote.mirror, "")

    def copy_of(self, path: Path, beside: Sequence[str] = ()) -> Path:
        if here := self.path_here(path):
            return here
        cache = login_status.folder_of(self.host) / "copies"
        patterns = [
            glob.escape(str(path)),
            *(f"{glob.escape(str(path.parent))}/{p}" for p in beside),
        ]

        def locate(name: str) -> str:
            return str(cache / os.path.normpath(f"/{name}").lstrip("/"))

        timeout = self._settings.submit_timeout
        with self.login.stream("fetch", timeout, patterns=patterns) as channel:
            downloads.take(channel, channel.receive(), locate)
            present = set(map(locate, channel.receive()["result"]))
        for each in {
            p for pattern in patterns for p in glob.glob(f"{glob.escape(str(cache))}{pattern}")
        }:
            if each not in present and copying.stamp_of(each):
                os.unlink(each)
        return Path(locate(str(path)))

    def finder(self) -> Callable[[Path], bool]:
        """Each question costs a round trip, so only the first files are looked for."""
        asked = itertools.count()

        @functools.cache
        def may_have(path: Path) -> bool:
            with tolerate(f"look for {path} on {self.host}"):
                return next(asked) >= _MAX_LOOKED_FOR or bool(self.call("exists", path=str(path)))
            return True

        return may_have

    def catch_up(self) -> None:
        timeout = self._settings.query_timeout + _MARGIN_SECONDS
        with self.login.stream("catch_up", timeout) as channel, display.progress_bar() as bar:
            sizes = None
            while "result" not in (message := channel.receive()):
                if (sizes := message["progress"])[1]:
                    bar(
                        functools.partial(
                            transfers.progress, f"Fetching results from {self.host}", *sizes
                        )
                    )
            if sizes and sizes[1]:
                bar(lambda: (1, 1, f"The results have arrived from {self.host}."))
        self.declined = message["result"]

    def require_arrived(self, folder: Path) -> None:
        real = os.path.realpath(folder)
        for path, why in self.declined.items():
            is_lost = why.startswith(downloads.NOT_WRITTEN) or not os.path.isdir(real)
            if is_lost and f"{path}/".startswith(f"{real}/"):
                raise CondorError(
                    f"{path} has not come down from {self.host}, because {why}.",
                    f"It is kept there as {self.remote.mirror}{path}, and is fetched once that "
                    "is corrected.",
                )

    def discard(self, *paths: Path) -> None:
        if real := list(map(os.path.realpath, paths)):
            self.call("remove", self._settings.submit_timeout, paths=real)

    def wait_for_connection(self) -> bool:
        return self.login.wait_for_connection()


def _follow_run(
    channel: Channel, sending: transfers.Sending, on_output: Callable[[str], None] | None
) -> list[Any]:
    while "result" not in (message := channel.receive()):
        if "wanted" in message:
            sending.send(channel, message["wanted"])
        elif "stored" in message:
            sending.is_unconfirmed = False
            channel.send()
        elif on_output:
            on_output(message["output"])
    return list(message["result"])


class _RemoteBindings(Bindings):
    def __init__(self, access: OverSsh, variables: Mapping[str, str]) -> None:
        self._access, self._variables, self._wants_fresh = access, dict(variables), False

    def send(
        self, daemon: str, request: dict[str, Any], on_part: Callable[[Any], None], on_log: OnLog
    ) -> Any:
        fresh, self._wants_fresh = self._wants_fresh, False
        asked = {"variables": self._variables, "fresh": fresh, "daemon": daemon, "request": request}
        timeout, access = request["timeout"] + _MARGIN_SECONDS, self._access
        with access.login.stream("bindings", timeout, follow=bool(on_log), **asked) as channel:
            while "result" not in (message := channel.receive()):
                if "part" in message:
                    on_part(self._as_here(message["part"]))
                elif on_log:
                    on_log(message["output"])
        if failed := message["result"].get("failed"):
            raise CallFailed(*map(access.as_here, failed))
        return message["result"]["value"]

    def close(self) -> None:
        """Other processes share the workers, so they are only replaced if we call again."""
        self._wants_fresh = True

    def _as_here(self, ads: list[dict[str, Any]]) -> list[dict[str, Any]]:
        mirror = self._access.remote.mirror
        for ad in ads:
            for name in _TEXTS:
                if type(text := ad.get(name)) is str:
                    ad[name] = text.replace(mirror, "")
        return ads
