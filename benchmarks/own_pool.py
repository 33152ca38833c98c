"""A personal pool for one benchmark, in a folder that is deleted afterwards."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator

import jupyter_condor as jc
from jupyter_condor.settings import CondorSettings


@contextlib.contextmanager
def own_pool(slots: int, config: str = "") -> Iterator[jc.Pool]:
    """Other programs find its tools and its config in the environment."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"JUPYTER_CONDOR_HOME": f"{folder}/state", "JUPYTER_CONFIG_DIR": folder}
        os.environ |= {"IPYTHONDIR": f"{folder}/ipython"}
        own = jc.PersonalPool(CondorSettings(personal_cpus=slots, personal_config=config))
        own.start()
        try:
            pool = jc.Pool(personal=True)
            tools = os.path.dirname(str(pool.site.tool("condor_submit")))
            os.environ |= pool.site.env | {"PATH": f"{tools}:{os.environ['PATH']}"}
            yield pool
        finally:
            own.stop()
