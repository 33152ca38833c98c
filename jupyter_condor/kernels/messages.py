"""As much of Jupyter's wire format as the request buffer and the agent need.

It is sent with each kernel job, so it must run on Python 3.9.
"""

from __future__ import annotations

import hmac
import json
import os
import time
from typing import Any

DELIMITER = b"<IDS|MSG>"
HEADER, PARENT, CONTENT = 2, 3, 5


def part(frames: list[bytes], index: int) -> dict[str, Any]:
    """The header, parent header or content of a message. It is empty if that is malformed."""
    try:
        return dict(json.loads(frames[frames.index(DELIMITER) + index]))
    except (ValueError, IndexError, TypeError, RecursionError):
        return {}


def kind(frames: list[bytes]) -> str:
    return str(part(frames, HEADER).get("msg_type"))


class Signer:
    def __init__(self, key: str, scheme: str) -> None:
        self._key, self._digest = key.encode(), scheme.partition("-")[2]

    def make(self, kind: str, parent: dict[str, Any], content: dict[str, Any]) -> list[bytes]:
        header = {"msg_id": os.urandom(16).hex(), "msg_type": kind, "version": "5.3"}
        header.update(session="agent", username="agent")
        header["date"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        parts = [json.dumps(each).encode() for each in (header, parent, {}, content)]
        return [DELIMITER, self._sign(parts), *parts]

    def with_header(self, frames: list[bytes], header: dict[str, Any]) -> list[bytes]:
        """A message with a wrong signature stays as it is, so that the kernel refuses it."""
        at = frames.index(DELIMITER) + HEADER
        if not hmac.compare_digest(frames[at - 1], self._sign(frames[at : at + 4])):
            return frames
        parts = [json.dumps(header).encode(), *frames[at + 1 :]]
        return [*frames[: at - 1], self._sign(parts[:4]), *parts]

    def _sign(self, parts: list[bytes]) -> bytes:
        signed = hmac.new(self._key, b"".join(parts), self._digest).hexdigest() if self._key else ""
        return signed.encode()
