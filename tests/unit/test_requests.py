"""How the server reads a request, and what it imports while Jupyter starts."""

import json
import subprocess
import sys

import pytest

import jupyter_condor as jc
from jupyter_condor.server import routes
from jupyter_condor.server.request import Request
from jupyter_condor.server.resources import jobs, runs


def action(**fields):
    return Request({}, {}, {}, json.dumps(fields).encode()).body(jobs.ActionBody)


def test_a_null_field_gets_its_default():
    body = action(action="remove", jobs=["1.0"], force=None)
    assert (body.action, body.jobs, body.force) == ("remove", ["1.0"], False)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"jobs": ["1.0"], "forse": True}, "no field 'forse'.*\n.*force"),
        ({"jobs": None}, "`jobs` is missing"),
        ({"jobs": "1.0"}, "`jobs` has the wrong type.*array.*str"),
        ({"jobs": [], "force": 1}, "`force` has the wrong type.*bool.*int"),
        ({"jobs": [], "force": "true"}, "`force` has the wrong type"),
        ({"jobs": [], "changes": {"a": [float("nan")]}}, "'changes'.*nan"),
        ({"jobs": [], "reason": "\ud800"}, "'reason'.*not text"),
    ],
)
def test_a_bad_field_is_named(fields, named):
    with pytest.raises(jc.InvalidInput, match=named):
        action(action="hold", **fields)


def test_a_path_is_decoded_after_it_is_matched():
    assert routes.find("/runs/a%2Fb%20%C3%BC+/cancel", headless=False) == (
        {"POST": runs.cancel},
        {"run": "a/b ü+"},
    )
    with pytest.raises(jc.InvalidInput, match=r"`run`.*UTF-8"):
        routes.find("/runs/%ff", headless=False)
    for path, headless in (("/runs/a/b", False), ("/jobs/", False), ("/kernels", True)):
        with pytest.raises(jc.NotFound):
            routes.find(path, headless)


def test_the_extension_loads_neither_the_pool_nor_the_routes():
    code = "import sys, jupyter_condor.server.extension; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    layers = {name.split(".")[1] for name in loaded if name.startswith("jupyter_condor.")}
    light = {"errors", "formatting", "joblib_registration", "logs", "nesting", "server", "threads"}
    assert layers <= light
    assert "jupyter_condor.server.routes" not in loaded
