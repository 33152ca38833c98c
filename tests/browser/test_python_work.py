import re
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from support import gated, shoot

MAP = """
import jupyter_condor as jc, os, time, helper
def f(x):
    while x > 49 and not os.path.exists("gate"):
        time.sleep(0.1)
    print(f"<i>input {x}</i>")
    time.sleep(0.001 * (x % 30))
    return helper.invert(x % 25)
jc.Pool().map(f, range(100), name="<b>scan</b>", max_running=2)
"""
CELL = """%%condor total
while not os.path.exists("gate"):
    time.sleep(0.1)
print("<i>summing</i>")
total = sum(numbers)
plt.figure(figsize=(4, 1.5)); plt.plot(numbers); plt.show()
total
"""


@pytest.mark.slow
def test_a_map_in_the_notebook_and_the_panel(shared_lab, pool):
    lab, page = shared_lab
    Path("helper.py").write_text("def invert(x):\n    return 1 / x\n")
    lab.run_notebook(page, MAP.strip())
    view = page.locator(".jc-widget")
    expect(view.locator(".jc-progress")).to_have_text(re.compile("^50 of 100 inputs done, .* left"))
    view.get_by_text("2 inputs (0, 25): ZeroDivisionError").click()
    expect(view.locator("pre")).to_contain_text("return 1 / x")
    view.get_by_text("Times and output of the inputs").click()
    for index, text in (
        ("7", "<i>input 7</i>"),
        ("99", "Input 99 of <b>scan</b> has not finished"),
    ):
        view.get_by_label("Index of an input").fill(index)
        view.get_by_role("button", name="Show what it printed").click()
        expect(view.locator(".jc-times")).to_contain_text(text)
    sidebar = lab.open_sidebar(page)
    row = sidebar.locator(".jc-run-row", has_text="<b>scan</b>")
    expect(row).to_contain_text("48 completed")
    shoot(page, "run-widget")
    Path("gate").touch()
    expect(view.locator(".jc-progress")).to_contain_text("100 of 100 inputs done")
    Path("helper.py").write_text("def invert(x):\n    return x and 1 / x\n")
    row.click()
    shown = page.locator(".jc-page:visible")
    expect(shown.get_by_role("heading")).to_have_text("<b>scan</b>")
    expect(shown).to_contain_text("MB on disk")
    shown.get_by_role("button", name=re.compile(r"^input \d+ ")).first.click()
    expect(shown.locator(".jc-times pre")).to_contain_text("<i>input ")
    expect(shown.locator(".jc-histogram")).to_contain_text("10 ms to 20 ms")
    shoot(page, "run-times")
    shown.get_by_role("button", name="Retry…").click()
    dialog = page.locator(".jp-Dialog")
    expect(dialog.get_by_label("Use my changes to helper.py")).to_be_checked()
    shoot(page, "run-retry")
    dialog.get_by_role("button", name="Retry").click()
    expect(view).to_contain_text("100 completed")
    finished = sidebar.locator("section", has=page.get_by_role("heading", name="Finished"))
    expect(finished.locator(".jc-batch", has_text="<b>scan</b>")).to_have_count(2)
    shoot(page, "run-page")
    shown.get_by_role("button", name="Delete…").click()
    dialog.get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)
    expect(view).to_contain_text("This run has been deleted.")
    expect(shown).to_contain_text("has been deleted")
    assert pool.runs() == []

    again = pool.map(abs, [1], name="<b>scan</b>", requirements="false")
    expect(shown).to_contain_text("0 of 1 input done")
    expect(shown).not_to_contain_text("has been deleted")
    again.cancel()
    for place in (shown, row):
        expect(place).to_contain_text("1 cancelled")
    again.delete()


@pytest.mark.slow
def test_cells_as_jobs_and_views_that_update_while_a_cell_blocks(shared_lab, pool):
    lab, page = shared_lab
    page.set_viewport_size({"width": 1280, "height": 2000})
    first = (
        "%load_ext jupyter_condor\nimport os, time\nimport matplotlib.pyplot as plt\n"
        "numbers = [1, 2, 39]\ntotal = open('x', 'w')"
    )
    gate = gated()["arguments"][0]
    submit = f"%%condor_submit jobs\nexecutable = gated.sh\narguments = {gate}\nqueue 3"
    waits = "print('not blocked')\njobs.wait()\n"
    waits += "while not isinstance(total, int): time.sleep(0.1)\ntotal + 1"
    failing = "%%condor\nprint('before')\nos.path.exists('fixed') or {}['key']"
    outputs = lab.run_notebook(page, first, CELL.strip(), failing, submit, waits)
    jobs, blocking = outputs.nth(3), outputs.nth(4)
    expect(blocking).to_contain_text("not blocked")
    expect(jobs.locator(".jc-legend")).to_contain_text("3 running")
    expect(blocking).to_contain_text("0 of 3 done")
    expect(jobs.locator(".jc-static")).to_be_hidden()
    Path("gate").touch()
    expect(jobs.locator(".jc-progress")).to_have_text("3 of 3 done")
    expect(blocking).to_contain_text("3 of 3 done")
    expect(outputs.nth(1)).to_contain_text("<i>summing</i>42")
    expect(outputs.nth(1).locator("img")).to_be_visible()
    expect(outputs.nth(2)).to_contain_text("before")
    expect(outputs.nth(2).locator("pre").nth(1)).to_contain_text("KeyError: 'key'")
    expect(blocking).to_contain_text("43")
    Path("fixed").touch()
    outputs.nth(2).get_by_role("button", name="Retry…").click()
    outputs.nth(2).get_by_role("dialog").get_by_role("button", name="Retry").click()
    expect(outputs.nth(2)).to_contain_text("1 completed")
    expect(outputs.nth(2)).not_to_contain_text("KeyError")
    for status in pool.runs():
        pool.delete_run(status.name)


@pytest.mark.slow
def test_the_toolbar_button(shared_lab):
    lab, page = shared_lab
    lab.write_notebook("import os", "rate = 1", "print(rate * 2)")
    Path("sets.csv").write_text("rate\n1.5\n2.5\n")
    lab.open(page, "/tree/test.ipynb")
    page.get_by_title("Run this notebook as an HTCondor job").first.click()
    dialog = page.locator(".jp-Dialog")
    dialog.get_by_label("File of parameter sets").fill("absent.csv")
    dialog.get_by_role("button", name="Submit").click()
    expect(dialog.get_by_label("Cell to tag")).to_have_value("Cell 2: rate = 1")
    shoot(page, "notebook-question")
    dialog.get_by_role("button", name="Submit").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Cannot read the table")
    shoot(page, "notebook-dialog")
    dialog.get_by_label("File of parameter sets").fill("sets.csv")
    dialog.get_by_role("button", name="Submit").click()
    expect(page.locator(".jc-page:visible")).to_contain_text("2 completed")
    expect(page.locator(".jc-page:visible")).to_contain_text("rate=2.5")
    for number, printed in ((1, "3.0\n"), (2, "5.0\n")):
        assert nbformat.read(f"test.out-{number}.ipynb", 4).cells[3].outputs[0].text == printed


PIPELINE = """
import jupyter_condor as jc, os
invert = lambda x: 12 // (x or os.path.exists("mended"))
with jc.Pool().pipeline("<i>study") as steps:
    inverted = steps.map(invert, range(4), name="<u>invert", max_running=1)
    total = steps.call(sum, inverted)
    steps.call(lambda *given: given, inverted, total, name="report")
steps
"""


@pytest.mark.slow
def test_a_pipeline_in_the_notebook_and_the_panel(shared_lab, pool):
    lab, page = shared_lab
    page.set_viewport_size({"width": 1280, "height": 900})
    lab.run_notebook(page, PIPELINE.strip())
    view = page.locator(".jc-widget")
    expect(view.locator("[data-run]").last).to_contain_text("1 skipped", timeout=60_000)
    expect(view.locator("[aria-current=true]")).to_contain_text("<u>invert3 of 4 done1 failed")
    expect(view).to_contain_text("Input 0: ZeroDivisionError")
    sidebar = lab.open_sidebar(page)
    shoot(page, "pipeline-widget")
    view.locator("[data-run$='/sum']").click()
    expect(view).to_contain_text("It was skipped, because the step <i>study/<u>invert has failed")
    sidebar.locator(".jc-run-row", has_text="study/report").click()
    shown = page.locator(".jc-page:visible")
    shown.locator("[data-run$='invert']").click()
    expect(shown.get_by_role("heading")).to_have_text("<i>study/<u>invert")
    Path("mended").touch()
    shown.get_by_role("button", name="Retry…").click()
    dialog = page.locator(".jp-Dialog")
    dialog.get_by_label("Time").fill("2h")
    shoot(page, "pipeline-retry")
    dialog.get_by_role("button", name="Retry").click()
    expect(shown).to_contain_text("3 of 3 steps done", timeout=60_000)
    shoot(page, "pipeline-page")
    steps = pool.pipeline("<i>study")
    assert steps["<u>invert"].jobs[0].ad["AllowedExecuteDuration"] == 7200
    assert steps["report"].results() == [([12, 12, 6, 4], 34)]
    steps.delete()
    expect(view).to_contain_text("This pipeline has been deleted.")
