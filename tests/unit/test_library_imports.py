"""Importing jupyter_condor loads neither joblib nor Dask, and joblib still finds the backend."""

import subprocess
import sys

import pytest

ORDERS = {
    "joblib first": "import joblib, jupyter_condor",
    "joblib last": """
import importlib.util, sys, jupyter_condor
assert not {"joblib", "dask", "distributed", "jupyter_condor.pool"} & set(sys.modules)
assert importlib.util.find_spec("joblib").origin  # Libraries look before they import.
import joblib
assert type(joblib.__loader__).__name__ == "SourceFileLoader"
""",
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_backend_is_known_in_either_order(order):
    code = f"{ORDERS[order]}\njoblib.parallel_config(backend='condor', pool='no pool')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InvalidInput: `pool` cannot be 'no pool'" in done.stderr


def test_a_users_own_module_of_that_name_still_loads(tmp_path):
    (tmp_path / "joblib.py").write_text("print('mine')")
    command = [sys.executable, "-c", "import jupyter_condor, joblib"]
    assert subprocess.check_output(command, text=True) == "mine\n"
