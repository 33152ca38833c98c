"""One test for each story of the JupyterLab panel."""

import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab import press
from support import NEVER_STARTS, eventually, gated, script, shoot, tool, write_settings

MARKUP = "<img src=x onerror=alert(1)>"


def test_submit_from_the_form_and_read_the_output(shared_lab):
    lab, page = shared_lab
    script("count.sh", 'echo "counting $1"; while [ ! -e gate ]; do sleep 0.1; done; echo "$1" >&2')
    lab.open(page)
    form = lab.command(page, "Submit a Job")
    form.get_by_label("Program").fill("count.sh")
    form.get_by_label("Arguments").fill("$(item)")
    form.get_by_label("Items").fill("red sheep\nblue sheep")
    form.get_by_label("Memory").fill("900GB")
    expect(form).to_contain_text("No slot could run it")
    form.get_by_label("Memory").fill("200MB")
    expect(form).to_contain_text("1 slot could run it")
    press(form, "Submit 2 jobs")
    press(page.get_by_role("grid"), re.compile(r"#\d+\.1$"))
    job = page.locator(".jc-page:visible")
    expect(job.get_by_role("log")).to_have_text("counting blue sheep\n")
    expect(job).to_contain_text("of 200 MB requested")
    Path("gate").touch()
    expect(page.locator(".Toastify")).to_contain_text("2 jobs completed")
    expect(job).to_contain_text("completed with exit code 0")
    press(job, "stderr")
    expect(job.get_by_role("log")).to_have_text("blue sheep\n")
    expect(job.locator(".jc-events")).to_contain_text(re.compile("Submitted.*Started.*Ended"))
    job.get_by_label("Search attributes").fill("requestmemory 2")
    expect(job.locator(".jc-ad")).to_have_text("RequestMemory200")
    shoot(page, "job")


def test_fix_a_held_job_with_one_click(shared_lab, pool):
    lab, page = shared_lab
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    policy = {
        "request_memory": 1,
        "periodic_hold": "RequestMemory < 2 && MemoryUsage > RequestMemory",
    }
    job = pool.submit(gated("echo working") | policy, name="hungry")[0]
    expect(page.locator(".Toastify")).to_contain_text("1 job held")
    press(sidebar, re.compile("^hungry "))
    press(page, re.compile("Raise request_memory to 128 MB"))
    expect(page.locator(".jc-page")).to_contain_text("has been running")
    assert job.ad["RequestMemory"] == 128


def test_the_sidebar_and_a_batch_with_failures(shared_lab, pool):
    lab, page = shared_lab
    text = "executable = /bin/true\nbatch_name = from a terminal\nqueue"
    tool(pool, "condor_submit", "-", input=text, check=True)
    program = script(
        "scan.sh", 'sleep $(($1 == 1)); [ $(($1 % 5)) != 0 ] || { echo "no fit" >&2; exit 3; }'
    )
    scan = pool.submit({"executable": program, "arguments": "$(ProcId)", "queue": 16}, name="scan")
    pool.submit(NEVER_STARTS | {"queue": 40}, name="calibration")[:3].hold()
    pool.submit(gated() | {"queue": 2}, name="simulation")
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    expect(sidebar.locator("section", has_text="Finished")).to_contain_text("from a terminal")
    expect(sidebar.locator("section").first).to_contain_text(re.compile("Needs attention.*3 held"))
    expect(sidebar).to_contain_text(re.compile(r"ap1@localhost.fine.*CPUs\d+ of \d+"))
    scan.wait(60)
    sidebar.get_by_title(f"#{scan[0].id.cluster}: 16 jobs").click()
    batch = page.locator(".jc-page")
    expect(batch.locator(".jc-cause")).to_contain_text(
        re.compile("4 jobs.*exit code 3.*no fit", re.S)
    )
    expect(batch.locator(".jc-plot svg")).to_have_count(3)
    expect(batch).to_contain_text("16 of 16 done")


def test_markup_in_names_and_reasons_is_shown_as_text(shared_lab, pool):
    lab, page = shared_lab
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    pool.submit(NEVER_STARTS | {"arguments": [MARKUP], "queue": 2}, name=MARKUP).hold(MARKUP)
    expect(page.locator(".Toastify")).to_contain_text(MARKUP)
    press(sidebar.locator("section").first, re.compile("img src.*2 held"))
    expect(page.locator(".jc-sentence")).to_contain_text(MARKUP)
    expect(page.locator(".jc-row > span").filter(has_text=MARKUP)).to_have_count(6)
    press(page.get_by_role("grid"), re.compile(r"\.0$"))
    expect(page.locator(".jc-events")).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0


def test_select_act_and_export_in_the_table(shared_lab, pool):
    lab, page = shared_lab
    keys = NEVER_STARTS | {"arguments": "$(item)"}
    jobs = pool.submit(keys, ["apple", "pear", "plum", "peach"], name="=1+1")
    lab.open(page)
    table = lab.command(page, "Show the Job Table")
    table.get_by_label("Finished").uncheck()
    table.get_by_label("All users").check()
    press(table, "Arguments")
    expect(table.locator(".jc-rows .jc-cell-arguments")).to_have_text(
        ["apple", "peach", "pear", "plum"]
    )
    table.get_by_role("gridcell", name="peach").click()
    table.get_by_role("gridcell", name="plum").click(modifiers=["Shift"])
    expect(table).to_contain_text("3 selected")
    press(table, "Hold")
    expect(table).to_contain_text("3 of 3 jobs held")
    press(table, "Edit…")
    page.get_by_role("dialog").get_by_label("Memory").fill("3GB")
    press(page.get_by_role("dialog"), "Save")
    eventually(lambda: [job.info.request_memory for job in jobs][1:] == [3072] * 3)
    assert jobs[0].info.request_memory < 3072
    with page.expect_download() as download:
        press(table, "Export CSV")
    with open(download.value.path(), encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1"] * 4

    table.get_by_label("Filter jobs").fill("pea")
    expect(table.locator(".jc-summary")).to_have_text("2 jobs")
    for key in ("ArrowDown", "Space"):
        table.get_by_role("grid").press(key)
    for answer in ("Cancel", "Remove"):
        assert len(pool.jobs()) == 4
        press(table, "Remove…")
        press(page.get_by_role("dialog"), answer)
    eventually(lambda: jobs[1].status == "removed")
    assert len(pool.jobs()) == 3


@pytest.mark.slow
def test_a_job_that_stays_in_the_queue_is_forced_only_when_asked(shared_lab, pool):
    lab, page = shared_lab
    pool.submit(NEVER_STARTS | {"leave_in_queue": "true"}, name="stuck job")
    lab.open(page)
    press(lab.open_sidebar(page), re.compile("stuck job"))
    press(page, "Remove…")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_role("dialog")).to_contain_text("leave_in_queue")
    assert len(pool.jobs()) == 1
    press(page.get_by_role("dialog"), "Remove by force")
    eventually(lambda: len(pool.jobs()) == 0)


@pytest.mark.slow
def test_a_broken_schedd_beside_a_healthy_one(twin_pool, two_schedds, start_lab, page, tmp_path):
    twin_pool.submit(NEVER_STARTS, schedd="ap1", name="on the healthy one")
    twin_pool.submit(NEVER_STARTS, schedd="ap2", name="on the broken one")
    with start_lab(
        env=write_settings(tmp_path / ".quick", refresh_interval=1, query_timeout=3)
    ) as lab:
        lab.open(page)
        sidebar = lab.open_sidebar(page)
        expect(sidebar).to_contain_text("on the broken one")
        with two_schedds.paused("schedd", "AP2"):
            expect(sidebar.get_by_role("alert")).to_contain_text("ap2@localhost did not answer")
            expect(sidebar.locator(".jc-stale")).to_contain_text("on the broken one")
            expect(sidebar.locator(".jc-batch:not(.jc-stale)").first).to_contain_text(
                "on the healthy one"
            )
            shoot(page, "broken-schedd")
        expect(sidebar.get_by_role("alert")).to_have_count(0)


def test_submit_a_file_from_the_browser_and_see_it_highlighted(shared_lab, pool):
    lab, page = shared_lab
    Path("a.sub").write_text("# A sweep\nexecutable = /bin/true\nrequirements = false\nqueue 3\n")
    lab.open(page)
    item = page.locator(".jp-DirListing-item", has_text="a.sub")
    item.dblclick()
    expect(page.locator(".cm-line span", has_text="queue")).to_have_text("queue")
    expect(page.locator("#jp-main-statusbar")).to_contain_text("HTCondor submit")
    shoot(page, "submit-file")
    item.click(button="right")
    page.get_by_role("menuitem", name="Submit to HTCondor").click()
    expect(page.locator(".jc-page")).to_contain_text("can never start")
    assert len(pool.jobs()) == 3


@pytest.mark.slow
def test_insert_code(shared_lab):
    lab, page = shared_lab
    lab.run_notebook(page, "1")
    form = lab.command(page, "Submit a Job")
    form.get_by_label("Program").fill("hostname")
    expect(form).to_contain_text("could run it")
    shoot(page, "form")
    press(form, "Insert code")
    expect(page.locator(".jp-Cell").nth(1)).to_contain_text(
        re.compile(r"jc\.Pool\(\)\.submit.*hostname")
    )


@pytest.mark.slow
def test_a_button_starts_the_personal_pool(daemons, start_lab, page):
    with start_lab(env=daemons.env) as lab:
        lab.open(page)
        sidebar = lab.open_sidebar(page)
        expect(sidebar).to_contain_text("not running")
        shoot(page, "no-pool")
        press(sidebar, "Start the personal pool")
        expect(sidebar.get_by_role("progressbar")).to_be_visible()
        expect(sidebar).to_contain_text("No jobs yet")
        daemons.cli("pool", "status")


@pytest.mark.slow
def test_a_missing_server_extension_is_named(start_lab, page):
    with start_lab("--ServerApp.jpserver_extensions=jupyter_condor=False") as lab:
        lab.open(page)
        expect(lab.open_sidebar(page)).to_contain_text("server extension is not running")


@pytest.mark.slow
def test_it_rests_while_hidden_and_reconnects(lab, page, pool):
    sockets = []
    page.route_web_socket(
        re.compile("condor/api/v1/stream"), lambda ws: sockets.append((ws, ws.connect_to_server()))
    )
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    jobs = pool.submit(NEVER_STARTS, name="sleeper")
    expect(sidebar).to_contain_text("sleeper")
    sockets[-1][0].close()
    eventually(lambda: page.wait_for_timeout(100) or len(sockets) == 2)

    def set_hidden(hidden):
        page.evaluate(
            """value => {
                Object.defineProperty(document, 'hidden', {value, configurable: true});
                document.dispatchEvent(new Event('visibilitychange'));
            }""",
            hidden,
        )

    set_hidden(True)
    page.wait_for_timeout(2500)
    requests = []
    page.on("request", lambda request: "condor/api" in request.url and requests.append(request.url))
    jobs.hold()
    page.wait_for_timeout(6000)
    assert (requests, len(sockets)) == ([], 2)
    set_hidden(False)
    expect(page.locator(".Toastify")).to_contain_text("1 job held")
