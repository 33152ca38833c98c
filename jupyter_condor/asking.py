"""Whether a person is there to answer a question."""

from __future__ import annotations

import sys
import threading

in_terminal = False  # The command line sets it. A server's terminal has nobody to answer.


def is_possible(in_scripts: bool = False) -> bool:
    """With `in_scripts`, any program that was started from a terminal may ask."""
    if threading.current_thread() is not threading.main_thread():
        return False
    ipython = sys.modules.get("IPython")
    if kernel := getattr(ipython and ipython.get_ipython(), "kernel", None):
        # A widget's button has no cell in which the question could be shown.
        return bool(kernel.get_parent().get("header", {}).get("msg_type") == "execute_request")
    is_interactive = in_terminal or in_scripts or hasattr(sys, "ps1")
    return is_interactive and bool(sys.stdin) and sys.stdin.isatty()


def line(prompt: str) -> str:
    """Raises EOFError if there turns out to be no input, as in a notebook that runs by itself."""
    if in_terminal:  # The prompt of `input` would go to stdout, which may be JSON.
        print(prompt, end="", file=sys.stderr, flush=True)
    try:
        return input("" if in_terminal else prompt)
    except NotImplementedError as error:
        raise EOFError from error
