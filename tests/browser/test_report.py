"""The morning after: a batch's report, a better request, and the rerun of the failed jobs."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab import press
from support import script, shoot

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"
SUBMIT = """import jupyter_condor as jc
pool = jc.Pool()
keys = {"executable": "fit.sh", "arguments": "$(item)", "error": "err.$(item)"}
keys |= {"request_disk": "1500MB", "should_transfer_files": "YES"}
jobs = pool.submit(keys, items=range(7), name="fits", time="8h").wait()
report = jobs.report()
report"""


def test_from_the_report_to_the_rerun(shared_lab, pool):
    lab, page = shared_lab
    script("fit.sh", f'case $1 in 1|4) echo "{MARKUP}" >&2; exit 3;; 5) kill -SEGV $$;; esac')
    outputs = lab.run_notebook(page, SUBMIT, "jobs[5:]")
    expect(outputs.first).to_contain_text(re.compile(f"2exit code 3.*{re.escape(MARKUP)}"))
    expect(outputs.first).to_contain_text("report.use_better_requests()")
    shoot(page, "report-in-notebook")
    view = page.locator(".jc-widget")
    press(view, "Rerun…")
    press(view.locator("dialog"), "Rerun")
    expect(view).to_contain_text("To follow the new jobs")
    shoot(page, "rerun-in-notebook")

    script("fit.sh", "")
    lab.open_sidebar(page).get_by_title(": 7 jobs").click()
    batch = page.locator(".jc-page:visible")
    expect(batch.locator(".jc-cause")).to_contain_text([MARKUP, "SIGSEGV"])
    expect(batch).to_contain_text("128MB of disk and 10min of run time")
    shoot(page, "report")
    press(batch, "Use it next time")
    expect(batch.get_by_role("button", name="Undo")).to_be_visible()
    dialog = page.locator(".jp-Dialog")
    for memory, shown in (("lots)", "Nothing was queued"), ("200MB", "It repeats jobs of batch")):
        press(batch, "Rerun 2 jobs…")
        dialog.get_by_label("Memory").fill(memory)
        shoot(page, "rerun-dialog")
        press(dialog, "Rerun")
        expect(batch).to_contain_text(shown)
    expect(batch).to_contain_text("2 of 2 done")
    expect(page.locator(".jc-batch", has_text="It was run again as")).to_have_count(1)
    again = pool.select(max(pool.batches(), key=lambda each: each.cluster).id)
    assert [(job.info.arguments, job.exit_code) for job in again] == [("1", 0), ("4", 0)]
    asked = [
        again[0].ad[name] for name in ("RequestMemory", "RequestDisk", "AllowedExecuteDuration")
    ]
    assert asked == [200, 128 * 1024, 600]
    assert [path.read_text() for path in Path().glob(".condor-output/*/err.1")] == [f"{MARKUP}\n"]
    assert page.locator("img[src=x]").count() == 0
