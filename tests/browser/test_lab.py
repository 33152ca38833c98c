from pathlib import Path

from playwright.sync_api import expect

from support import NEVER_STARTS, cli, eventually, gated

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_sidebar_lists_jobs_as_they_change(lab, page, pool):
    lab.open(page)
    sidebar = lab.open_sidebar(page)
    expect(sidebar).to_contain_text("No jobs")
    jobs = pool.submit(NEVER_STARTS | {"queue": 1000}, name=MARKUP)
    jobs[0].hold()
    expect(sidebar).to_contain_text("1,000 jobs: 999 idle, 1 held")
    expect(sidebar.get_by_role("row").nth(1)).to_contain_text(MARKUP)
    assert sidebar.locator("img").count() == 0
    sidebar.locator(".jc-scroller").evaluate("node => node.scrollTo(0, node.scrollHeight)")
    expect(sidebar.get_by_text(jobs.ids[-1].local)).to_be_in_viewport()
    assert sidebar.get_by_role("row").count() < 150


def test_the_sidebar_names_a_missing_server_extension(start_lab, page):
    with start_lab("--ServerApp.jpserver_extensions=jupyter_condor=False") as lab:
        lab.open(page)
        expect(lab.open_sidebar(page)).to_contain_text("server extension is not running")


def test_the_magics_show_live_widgets(lab, page):
    gate = gated()["arguments"][0]
    submit = (
        f"%%condor_submit jobs --name waiters\nexecutable = gated.sh\narguments = {gate}\nqueue 3"
    )
    outputs = lab.run_notebook(
        page, "%load_ext jupyter_condor", submit, "%condor_q", "jobs.wait();"
    )
    for view in (outputs.nth(1), outputs.nth(2)):
        expect(view.locator(".jc-summary")).to_have_text("3 jobs: 3 running")
    Path("gate").touch()
    expect(outputs.nth(1).locator(".jc-summary")).to_have_text("3 jobs: 3 completed")


def test_a_notebook_runs_in_a_slot(containers, lab, page, pool):
    cli("kernel", "add", "slot", "--image", "host")
    outputs = lab.run_notebook(page, "!cat /etc/thin-image", "input('Name?') * 2", kernel="slot")
    expect(outputs.nth(0)).to_contain_text("host image")
    page.locator(".jp-Stdin-input").fill("ab")
    page.keyboard.press("Enter")
    expect(outputs.nth(1)).to_contain_text("'abab'")
    expect(lab.open_sidebar(page)).to_contain_text("kernel slot")
    (kernel,) = lab.request("api/kernels")[1]
    assert lab.request(f"api/kernels/{kernel['id']}", "DELETE")[0] == 204
    eventually(lambda: len(pool.jobs()) == 0)
