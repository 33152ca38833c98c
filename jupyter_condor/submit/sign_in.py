"""A submit that needs a token can ask the user to sign in at an address, and wait for that."""

from __future__ import annotations

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..bindings.client import CallFailed
from ..credentials import tokens
from ..diagnosis.failures import one_line
from ..errors import CondorError, NotAuthenticated
from ..formatting.tables import printable
from ..logs import tolerate
from ..paths import state_folder
from ..schedd.connection import Schedd
from ..schedd.site import Site
from ..submitfile.description import Description
from ..submitfile.keys import assignments
from ..submitfile.statements import with_includes
from ..waiting import attempts
from .submission import Submission

_ADDRESS = re.compile(r"https?://[^\s<>\"'\0-\x1f]+(?=[\s<>\"'])")
_WAITING = "The submit is waiting for you to sign in."
_SEND_IT = "To give the jobs your token in a private file, use --credentials token."
_MAX_PAUSE = 10
T = TypeVar("T")
_waiting: dict[object, list[str]] = {}


def addresses() -> list[str]:
    """Those for which a submit of this process is waiting now."""
    return [address for found in list(_waiting.values()) for address in found]


@contextlib.contextmanager
def showing_prompts(schedd: Schedd) -> Iterator[Callable[[str], None] | None]:
    """Yields a function that takes all output so far, if the site has a program that may ask."""
    params = schedd.site.params
    if not (params["SEC_CREDENTIAL_STORER"] or params["SEC_CREDENTIAL_PRODUCER"]):
        yield None
        return
    shown = 0

    def show(output: str) -> None:
        nonlocal shown
        lines = output.split("\n")[:-1]
        if found := _ADDRESS.findall(output):
            _waiting[show] = found
            # The other lines can have a code that must be typed there.
            new = [printable(line) for line in lines[shown:] if not re.match(r"\d+\.\d+ - ", line)]
            first = [_WAITING] * (not shown)
            if new:
                print(*first, *new, sep="\n", file=sys.stderr, flush=True)
            shown = len(lines)

    try:
        yield show
    finally:
        _waiting.pop(show, None)


class SignInNeeded(NotAuthenticated):
    """The credd has a sign-in page of its own, and wants the user to visit it."""

    address = ""


def needed_first(output: str) -> SignInNeeded | None:
    """A submit then queues nothing, and only prints the page's address."""
    if not (found := _ADDRESS.findall(f"{output}\n")):
        return None
    error = SignInNeeded(
        f"The jobs need a token, for which you must sign in at {found[-1]}",
        "Nothing was changed. Open that address in a browser, and then repeat the request.",
    )
    error.address = found[-1]
    return error


def once_signed_in(schedd: Schedd, request: Callable[[], T]) -> T:
    """Repeat a request until the user has signed in. Each try gets an address, and all work."""
    first = None
    try:
        timeout = schedd.site.settings.submit_timeout
        for _ in attempts(timeout, shortest=1, longest=_MAX_PAUSE, backoff=0.2):
            try:
                return request()
            except SignInNeeded as error:
                if not first:
                    first, _waiting[request] = error, [error.address]
                    print(_WAITING, printable(error.address), sep="\n", file=sys.stderr, flush=True)
    finally:
        _waiting.pop(request, None)
    assert first
    raise NotAuthenticated(first.message, first.hint)


def renew_services(schedd: Schedd, keys: Mapping[str, str]) -> None:
    """Give the credd the tokens that these OAuth keys name, as a submit does."""
    text, credd = "".join(f"{each.text}\n" for each in assignments(keys)), _credd_beside(schedd)

    def request() -> None:
        with showing_prompts(schedd) as show:
            address = _issue(schedd.site, credd, "the token", on_log=show, text=text)
        if error := needed_first(address):
            raise error

    once_signed_in(schedd, request)


def give_ticket_to_credds(site: Site, schedds: Iterable[Schedd]) -> None:
    """Run the site's producer once for each credd that serves one of those schedds."""
    for credd in {tuple(credd_for(each).items()) for each in schedds} or [()]:
        _issue(site, dict(credd), "the ticket")


def _issue(site: Site, credd: dict[str, str], what: str, **more: Any) -> str:
    """Returns the address at which the user must sign in first, if there is one."""
    try:
        timeout, env = site.settings.submit_timeout, site.env | credd
        return site.bindings.call("issue_credentials", timeout, env=env, **more) or ""
    except CallFailed as failed:
        raise CondorError(
            f"The site's credd did not take {what}: {one_line(f'{failed.text} {failed.log}')}",
            "Sign in again, or show this message to the pool's admin.",
        ) from failed


@contextlib.contextmanager
def environment(submission: Submission) -> Iterator[dict[str, str]]:
    """That of a submit. `getenv` must not copy a token into an ad, which anyone can read."""
    schedd, description = submission.schedd, submission.description
    env = schedd.site.env | credd_for(schedd, description)
    written = [*submission.defaults, *with_includes(description.statements, submission.cwd)]
    copied = [s.value for s in written if s.key in ("getenv", "get_env") and s.value != "false"]
    is_named = any(f"$ENV({tokens.VARIABLE})" in each.value for each in written)
    if env.get(tokens.VARIABLE) and is_named:
        submission.warnings.append(f"Anyone can read $ENV({tokens.VARIABLE}) in an ad. {_SEND_IT}")
    if is_named or not (copied and (token := env.pop(tokens.VARIABLE, ""))):
        yield env
        return
    if "true" in map(str.lower, copied):
        submission.warnings.append(
            f"`getenv` has left out {tokens.VARIABLE}, because anyone can read an ad. {_SEND_IT}"
        )
    with tempfile.NamedTemporaryFile("w", dir=state_folder("locks")) as file:
        file.write(token)
        file.flush()
        yield env | {"BEARER_TOKEN_FILE": file.name}  # The schedd may ask for the token.


def credd_for(schedd: Schedd, description: Description | None = None) -> dict[str, str]:
    """Variables that send credentials to the credd beside that schedd, and not the default one."""
    site, text = schedd.site, description.text.lower() if description else ""
    has_credentials = site.params["SEC_CREDENTIAL_PRODUCER"] or "use_oauth_service" in text
    is_needed = has_credentials or "use_oauth_services" in site.submit_defaults
    return _credd_beside(schedd) if is_needed else {}


def _credd_beside(schedd: Schedd) -> dict[str, str]:
    if not schedd.runs_beside_tools:
        with tolerate(f"find the credd of {schedd.title}"):
            for ad in schedd.site.advertised(schedd.collector, "Credd", ["Name", "Machine"]):
                if ad.get("Machine") == schedd.ad.get("Machine"):
                    return {"_CONDOR_CREDD_HOST": ad["Name"]}
    return {}
