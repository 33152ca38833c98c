"""The test site is what it claims to be. HTCondor's own tools are the witnesses."""

import sys
from pathlib import Path

import pytest

from site_lab import ON_ACCESS_POINT, SHAPES
from support import script


@pytest.mark.parametrize("shape", SHAPES)
def test_a_job_runs_on_a_node_that_has_neither_the_users_files_nor_their_python(at_site, shape):
    pool = at_site(shape)
    Path("input").write_text("sent\n")
    looks = f'cat input; hostname; for p in "{Path.cwd()}" "{sys.executable}"; do ls -d "$p"; done'
    keys = {"executable": script("look.sh", looks), "transfer_input_files": "input"}
    job = pool.submit(keys).wait(60)[0]
    assert job.stdout() in ("sent\nnode1.site.test\n", "sent\nnode2.site.test\n")
    assert job.stderr().count("No such file") == 2
    assert len(pool.slots()) == 2


def test_the_site_offers_a_python(at_site, site):
    pool = at_site(ON_ACCESS_POINT)
    assert pool.map(abs, [-1, -2], python=site.python).results(timeout=60) == [1, 2]
