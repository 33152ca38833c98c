"""The names of platforms, such as linux-x86_64, and how uv and conda spell them."""

from __future__ import annotations

import functools
import os
import platform
import sys

from ..errors import CondorError

# The second has the oldest glibc that HTCondor's supported systems have.
_SPELLINGS = {
    "linux-x86_64": ("linux-64", "x86_64-manylinux_2_28"),
    "linux-aarch64": ("linux-aarch64", "aarch64-manylinux_2_28"),
    "linux-ppc64le": ("linux-ppc64le", "powerpc64le-unknown-linux-gnu"),
}


@functools.cache
def ours() -> str:
    """On Linux without glibc it is not the name of any platform of nodes."""
    is_plain = sys.platform != "linux" or platform.libc_ver()[0] == "glibc"
    return f"{sys.platform if is_plain else 'musllinux'}-{platform.machine().lower()}"


def for_conda(name: str) -> str:
    return _spellings(name)[0]


def for_uv(name: str) -> str:
    return _spellings(name)[1]


def _spellings(name: str) -> tuple[str, str]:
    if name not in _SPELLINGS:
        raise CondorError(
            f"No Python can be fetched for {name}.",
            "Give the jobs an image, or name a Python that the site has with python=.",
        )
    return _SPELLINGS[name]


def usable_cpus() -> int:
    """Only Linux tells which of them this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
