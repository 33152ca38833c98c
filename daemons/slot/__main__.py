"""The entry point of the agent's archive. Any Python can run it, and report what is missing."""

import sys

TYPE_CHECKING = False  # See startup.py.
if TYPE_CHECKING:
    from typing import Any


def _fail(problem: str) -> None:
    sys.stderr.write("The slot's Python (" + sys.executable + ") " + problem + ".\n")
    sys.exit(78)


def _load(name: str) -> "Any":
    try:
        return getattr(__import__("slot." + name), name)
    except ImportError as error:
        is_zmq = error.name == "zmq"
        _fail("has no ipykernel" if is_zmq else "lacks a standard module: " + str(error))


if sys.hexversion < 0x03090000:
    _fail("is older than 3.9")
with _load("startup").begin() as startup:
    _load("agent").Agent(startup).run()
