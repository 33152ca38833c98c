import logging
import re
import subprocess
import sys

import pytest

import jupyter_condor as jc
from jupyter_condor import logs
from jupyter_condor.access import tools


@pytest.fixture(autouse=True)
def debug(caplog):
    caplog.set_level(logging.DEBUG, "jupyter_condor")


def test_a_tool_is_logged_with_its_outcome_and_duration_but_not_its_input(caplog):
    tools.run(["/bin/sh", "-c", "cat; exit 3", "hunter2"], {"KEY": "hunter2"}, 60, text="hunter2")
    with pytest.raises(jc.NoAnswer) as caught:
        tools.run(["/bin/sh", "-c", "/bin/sleep 600", "hunter2"], {}, 0.01)
    assert [re.sub(r"\d+ ms", "N ms", line) for line in caplog.messages] == [
        "tool sh: exit code 3 in N ms",
        "tool sh: failed (NoAnswer) in N ms",
    ]
    assert "hunter2" not in "".join(caught.value._render_traceback_()[-2:])
    assert caught.value.__cause__ is None


def test_a_tolerated_error_is_logged_and_any_other_is_raised(caplog):
    with logs.tolerate("ask the schedd"):
        raise jc.Unreachable("It is down.", "Start it.")
    assert caplog.messages == ["Could not ask the schedd: It is down."]
    with pytest.raises(KeyError), logs.tolerate("ask the schedd", OSError):
        raise KeyError


def test_a_notebook_shows_the_cause_of_an_error_only_with_a_debug_log(caplog):
    with pytest.raises(jc.InvalidInput) as caught:
        jc.Status.parse("sleepy")
    assert "ValueError: 'sleepy' is not a valid" in "".join(caught.value._render_traceback_())
    caplog.set_level(logging.INFO, "jupyter_condor")
    assert caught.value._render_traceback_() == [f"InvalidInput: {caught.value}"]


@pytest.mark.parametrize(
    ("level", "shown"),
    [("", ""), ("DEBUG", "Could not go on: why"), ("loud", "'loud', which is not a level")],
)
def test_the_variable_turns_the_log_on(level, shown):
    code = "from jupyter_condor.logs import dropped; dropped('go on', OSError('why'))"
    done = subprocess.run(
        [sys.executable, "-c", code], env={logs.VARIABLE: level}, capture_output=True, text=True
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (0, bool(shown))
    assert shown in done.stderr
