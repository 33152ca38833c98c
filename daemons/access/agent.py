"""The calls that a laptop can make. Each comes on a stream of its own, and gets a thread."""

from __future__ import annotations

import contextlib
import errno
import getpass
import glob
import os
import platform
import shutil
import socket
import stat
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from jupyter_condor.access import copying, tools
from jupyter_condor.access.channel import Channel, Closed
from jupyter_condor.access.copying import Entry
from jupyter_condor.bindings.client import Bindings, CallFailed
from jupyter_condor.errors import CondorError
from jupyter_condor.threads import ThreadGroup

from . import feed
from .forward import Forwards
from .mirror import Mirror

_TOOLS = ("submit", "submit_dag", "tail", "ssh_to_job", "config_val")
_WORKER = (
    "import runpy, sys; sys.path[:0] = filter(None, sys.argv[1:3]); del sys.argv[1:3]; "
    "runpy.run_module('jupyter_condor.bindings.worker', run_name='__main__')"
)


class Agent:
    """`root` is our folder, `folder` is this laptop's in it, and `bindings` may hold htcondor2."""

    def __init__(self, root: str, folder: str, bindings: str) -> None:
        self._root, self._mirror = root, Mirror(folder)
        code = str(Path(__file__).parent.parent)
        self._worker = [sys.executable, "-E", "-c", _WORKER, code, bindings]
        self._bindings: dict[str, Bindings] = {}
        self._feeds: dict[str, feed.Feed] = {}
        self._forwards, self._removing = Forwards(folder), threading.Lock()
        self._threads = ThreadGroup("call")

    def accept(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        self._threads.start(lambda: self._answer(Channel(ours)))
        return theirs

    def close(self) -> None:
        self._forwards.close()

    def _answer(self, channel: Channel) -> None:
        with channel, contextlib.suppress(Closed):
            try:
                request = channel.receive()
                channel.send(result=getattr(self, f"do_{request.pop('do')}")(channel, **request))
            except Closed:
                raise
            except Exception as error:
                channel.send(error=self._explained(error).to_dict())

    def _explained(self, error: Exception) -> CondorError:
        host = socket.gethostname()
        if isinstance(error, CondorError):
            return error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return CondorError(
                f"Nothing more can be stored in {self._root} on {host}: {error.strerror}.",
                "Nothing was queued. Free some space there, or name a folder on another disk in "
                "the setting `ssh_folder`. To delete what we keep there, run: "
                "jupyter-condor disconnect --clean",
            )
        if isinstance(error, OSError):
            return CondorError(f"On {host}: {error}.", "Check the permissions of that path there.")
        last = "".join(traceback.format_exception(type(error), error, error.__traceback__)[-2:])
        return CondorError(f"Our agent on {host} failed: {last}", "Please report this as a fault.")

    def do_hello(self, channel: Channel, events: str) -> dict[str, Any]:
        """`events` is the laptop's folder of event logs. No large file may delay those."""
        mirror = self._mirror
        self._feeds = {"events": feed.Feed(mirror, events), "files": feed.Feed(mirror, "", events)}
        found = {f"condor_{name}": shutil.which(f"condor_{name}") for name in _TOOLS}
        return {
            "name": socket.gethostname(),
            "user": getpass.getuser(),
            "folder": self._root,
            "mirror": mirror.prefix,
            "machine": platform.machine(),
            "tools": {name: path for name, path in found.items() if path},
            "path": os.environ.get("PATH", os.defpath),
            "utc_offset": time.localtime().tm_gmtoff,
        }

    def do_bindings(
        self,
        channel: Channel,
        variables: dict[str, str],
        fresh: bool,
        daemon: str,
        request: dict[str, Any],
        follow: bool,
    ) -> dict[str, Any]:
        env = {**os.environ, **variables}
        workers = self._bindings.setdefault(repr(variables), Bindings(env, self._worker))
        if fresh:
            workers.close()
        if "env" in request["arguments"]:
            request["arguments"]["env"] = env | request["arguments"]["env"]
        on_log = (lambda text: channel.send(output=text)) if follow else None
        try:
            return {"value": workers.send(daemon, request, lambda p: channel.send(part=p), on_log)}
        except CallFailed as failed:
            return {"failed": [failed.kind, failed.text, failed.log]}

    def do_run(
        self,
        channel: Channel,
        command: list[str],
        variables: dict[str, str],
        timeout: float,
        cwd: str | None,
        text: str,
        follow: bool,
        entries: list[list[Any]],
        patterns: list[str],
    ) -> list[Any]:
        """Store the files, and then run the command."""
        size = self._mirror.receive(channel, [Entry(*each) for each in entries], patterns)
        if (
            size > copying.CONFIRM_BYTES
        ):  # So the laptop knows that a cut upload has started nothing.
            channel.send(stored=True)
            channel.receive()
        shown = [""]

        def show(output: str) -> None:
            if output != shown[0]:
                channel.send(output=output)
            shown[0] = output

        env, folder = {**os.environ, **variables}, Path(cwd) if cwd else None
        done = tools.run(command, env, timeout, folder, text, show if follow else None)
        for each in self._feeds.values() if entries else ():
            each.expect_changes()
        return [done.returncode, *(each.decode("latin-1") for each in (done.stdout, done.stderr))]

    def do_read(self, channel: Channel, path: str, offset: int, limit: int | None) -> list[Any]:
        try:
            data, *rest = tools.read_file(path, offset, limit)
        except OSError as error:
            return [error.errno]
        return [data.decode("latin-1"), *rest]

    def do_exists(self, channel: Channel, path: str) -> bool:
        return os.path.exists(path)

    def do_append(self, channel: Channel, path: str, text: str) -> None:
        with open(path, "a") as file:
            file.write(text)

    def do_fetch(self, channel: Channel, patterns: list[str]) -> list[str]:
        """Offer files from outside the mirror."""
        paths = sorted({path for each in patterns for path in glob.glob(each)})
        found = ((path, os.stat(path)) for path in paths if os.path.exists(path))
        entries = [Entry.of_file(path, s) for path, s in found if stat.S_ISREG(s.st_mode)]
        feed.offer(channel, entries, "", lambda count: None)
        return [each.path for each in entries]

    def do_feed(self, channel: Channel, name: str) -> None:
        others = self._feeds["files"].expect_changes if name == "events" else lambda: None
        self._feeds[name].serve(channel, others)

    def do_catch_up(self, channel: Channel) -> dict[str, str]:
        def report(done: int, total: int) -> None:
            channel.send(progress=[done, total])

        events = self._threads.submit(lambda: self._feeds["events"].catch_up(lambda *sizes: None))
        self._feeds["files"].catch_up(report)
        events.result()
        return self._feeds["files"].problems

    def do_known(self, channel: Channel, depths: dict[str, int]) -> list[str]:
        """The paths near the top of these folders that have been on the laptop too."""
        tops = [(f"{folder}/", folder.count("/") + depth) for folder, depth in depths.items()]
        return self._mirror.known_in(
            list(depths), lambda p: any(p.startswith(top) and p.count("/") <= n for top, n in tops)
        )

    def do_remove(self, channel: Channel, paths: list[str]) -> None:
        with self._removing:  # An earlier call must not delete what is sent after this one.
            if present := [each for each in paths if os.path.lexists(self._mirror.prefix + each)]:
                with self._feeds["files"].busy:  # None of it may be on its way down afterwards.
                    self._mirror.remove(present)

    def do_usage(self, channel: Channel) -> dict[str, int]:
        """The bytes in each part of our folder."""
        return {name: _size_of(os.path.join(self._root, name)) for name in os.listdir(self._root)}

    def do_clean(self, channel: Channel) -> None:
        """Delete this laptop's files. Our programs go too, unless another laptop has files here."""
        shutil.rmtree(os.path.dirname(self._mirror.prefix), ignore_errors=True)
        if os.listdir(self._root) == ["programs"]:
            shutil.rmtree(self._root, ignore_errors=True)

    def do_forward(self, channel: Channel, name: str, command: list[str], word: str) -> str:
        return self._forwards.run(channel, name, command, word)

    def do_accept(self, channel: Channel, name: str) -> None:
        self._forwards.accept(channel, name)
        raise Closed


def _size_of(folder: str) -> int:
    files = (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)
    return sum(stamp[0] for stamp in map(copying.stamp_of, files) if stamp)
