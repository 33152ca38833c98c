"""The panel does what its user sees, and asks before it could lose or skip work."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab import press, submit_by_right_click
from support import NEVER_STARTS, eventually, script, shoot

pytestmark = pytest.mark.slow


def test_the_table_finds_failed_jobs_and_acts_only_on_what_is_shown(shared_lab, pool):
    lab, page = shared_lab
    fits = {
        "executable": script("fit.sh", 'echo "$1" >&2; [ "$1" = fine ]'),
        "arguments": "$(item)",
    }
    pool.submit(fits, ["no data", "fine", "no fit", "no data"], name="fits").wait(60)
    jobs = pool.submit(NEVER_STARTS | {"arguments": "$(item)"}, ["apple", "pear", "plum"])
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    table = lab.command(page, "Show the Job Table")
    arguments = table.locator(".jc-rows .jc-cell-arguments")
    table.get_by_label("Status").select_option("failed")
    expect(arguments).to_have_text(["'no data'", "'no fit'", "'no data'"])

    table.get_by_label("Status").select_option("idle")
    table.get_by_role("gridcell", name="apple").click()
    press(table, "Hold")
    expect(arguments).to_have_text(["plum", "pear"])
    table.get_by_role("gridcell", name="pear").click()
    press(table, "Remove…")
    expect(page.get_by_role("dialog")).to_contain_text("Remove 1 job?")
    press(page.get_by_role("dialog"), "Remove")
    eventually(lambda: [job.status for job in jobs] == ["held", "removed", "idle"])

    table.get_by_label("Status").select_option("")
    table.get_by_label("Filter jobs").fill("p")
    table.get_by_label("Finished").uncheck()
    expect(arguments).to_have_text(["plum", "apple"])  # The filter before also had two rows.
    table.get_by_label("Select all that match").check()
    expect(table).to_contain_text("2 selected")
    expect(table.get_by_label("Select all that match")).to_be_checked()
    press(table, "Edit…")
    dialog = page.get_by_role("dialog")
    for typed in ("4", "lots"):
        dialog.get_by_label("Memory").fill(typed)
        press(dialog, "Save")
        if typed == "4":
            expect(dialog).to_contain_text("Write 4GB or 4MB.")
    expect(table.get_by_role("alert")).to_have_text([re.compile("'lots' is not a size")])

    jobs[0].release()
    attention = sidebar.locator("section", has_text="Needs attention")
    expect(attention).to_contain_text(re.compile("2 idle.No slot can run it"))
    page.set_viewport_size({"width": 760, "height": 800})
    expect(arguments.first).to_be_visible()
    shoot(page, "narrow-table")
    page.set_viewport_size({"width": 1280, "height": 800})
    press(sidebar, re.compile("^fits "))
    groups = page.locator(".jc-page:visible .jc-cause")
    expect(groups).to_have_text(
        [re.compile(e, re.S) for e in ("^2 jobs.*no data", "^1 job.*no fit")]
    )
    shoot(page, "groups")
    for proc in range(4):
        press(sidebar, re.compile("^fits "))
        press(page.get_by_role("grid"), re.compile(rf"\.{proc}$"))
        expect(page.locator(".lm-mod-current.lm-TabBar-tab", has_text=f".{proc}")).to_be_visible()
    tabs = page.locator(".lm-DockPanel-tabBar .lm-TabBar-tab", has_text=re.compile("Job |Batch "))
    expect(tabs).to_have_count(3)


def test_the_form_survives_a_reload_and_keeps_each_jobs_files(shared_lab, pool):
    lab, page = shared_lab
    script("fit.sh", 'mkdir results; echo "fitted $1" > results/fit.txt')
    lab.open(page)
    form = lab.command(page, "Submit a Job")
    typed = {"Program": "fit.sh", "Arguments": "$(itme)", "Items": "a\nb", "Memory": "4"}
    for label, value in typed.items():
        form.get_by_label(label).fill(value)
    warnings = ["Did you mean `$(item)`?", "means 4 MB", "only one copy is kept"]
    expect(form.get_by_role("alert")).to_contain_text(warnings)
    shoot(page, "form-warnings")
    form.get_by_label("Give each job a folder of its own").check()
    eventually(lambda: "jupyter-condor:form" in str(lab.request("lab/api/workspaces/default")))
    page.reload()
    for label, value in typed.items():
        expect(form.get_by_label(label)).to_have_value(value)
    form.get_by_label("Arguments").fill("$(item)")
    form.get_by_label("Memory").fill("200MB")
    expect(form).to_contain_text("request_memory = 200MB")
    expect(form.get_by_role("alert")).to_have_count(0)
    shoot(page, "form")
    press(form, "Submit 2 jobs")
    press(page.get_by_role("grid"), re.compile(r"\.1$"))
    link = page.get_by_role("button", name=re.compile(r"job-\d+\.1.results.fit.txt"))
    expect(link).to_be_visible()
    shoot(page, "job-files")
    link.click()
    expect(page.locator(".cm-content:visible")).to_have_text("fitted b")


def test_a_file_is_saved_and_checked_before_it_is_submitted(shared_lab, pool):
    lab, page = shared_lab
    Path("a.sub").write_text("executable = /bin/true\nrequirements = false\ninput = later\n")
    lab.open(page, "/tree/a.sub")
    page.locator(".cm-content").click()
    page.keyboard.press("Control+End")
    page.keyboard.type("queue 2")
    expect(page.locator(".jc-mistakes")).to_contain_text("later does not exist")
    dialog = page.get_by_role("dialog")
    submit_by_right_click(page, "a.sub")
    expect(dialog).to_contain_text("unsaved changes in a.sub")
    shoot(page, "unsaved")
    press(dialog, "Save and submit")
    expect(dialog).to_contain_text(re.compile("line 3: The input .* does not exist"))
    shoot(page, "check-dialog")
    press(dialog, "Cancel")
    Path("later").touch()
    expect(page.locator(".jc-mistakes")).to_be_empty()
    submit_by_right_click(page, "a.sub")
    eventually(lambda: len(pool.jobs()) == 2)


def test_the_editor_and_the_checks_page(shared_lab):
    lab, page = shared_lab
    Path("a.sub").write_text("executable = /bin/true\nouput = x\ninput = absent\nqueue\n")
    lab.open(page, "/tree/a.sub")
    expect(page.locator(".jc-mistakes")).to_contain_text("Line 2: `ouput` is not a submit key")
    expect(page.locator(".jc-mistakes .jc-problem").nth(1)).to_be_in_viewport()
    shoot(page, "editor-check")
    checks = lab.command(page, "Check the Pool")
    expect(checks).to_contain_text("The schedd ap1@localhost")
    checks.get_by_role("button", name="Submit a probe job").click()
    expect(checks).to_contain_text("connected to this machine")
    shoot(page, "doctor")
