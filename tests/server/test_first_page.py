"""A page that is read by itself equals the page of the whole queue."""

import itertools

from jupyter_condor.jobs.listing import Selection
from jupyter_condor.live import first_page
from jupyter_condor.model import counts_by_status
from jupyter_condor.tracking.mirror import Mirror
from jupyter_condor.tracking.watcher import Watcher
from support import NEVER_STARTS


def test_in_either_order_with_gaps_and_finished_jobs(pool, monkeypatch):
    monkeypatch.setattr(first_page, "FEW_ROWS", 20)
    monkeypatch.setattr(first_page, "_WINDOW", 7)
    batches = [pool.submit(NEVER_STARTS | {"queue": size}) for size in (3, 60, 2, 2, 40, 1)]
    for part in (batches[1][:25], batches[2], batches[4][30:]):
        part.remove()
    batches[3].hold()
    schedd = pool.submit_watcher().schedd
    (whole := Mirror(Watcher(schedd))).refresh(False)
    for sort, finished, (offset, cluster) in itertools.product(
        ("id", "-id"), (False, True), ((0, None), (9, None), (2, batches[1].ids[0].cluster))
    ):
        selection = Selection(None, cluster, finished=finished, sort=sort, offset=offset, limit=8)
        (unread := Mirror(Watcher(schedd))).refresh(False, max_rows=0)
        rows, total, counts = first_page.read([unread], selection)
        expected = selection.page(whole.jobs(False), [])
        assert [row.to_dict() for row in rows] == expected["jobs"]
        assert (total, counts_by_status(counts)) == (expected["total"], expected["counts"])
        assert sum(row.in_queue for row in unread.jobs(False)) < 40  # Of 71.
