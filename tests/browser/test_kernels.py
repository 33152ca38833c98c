import pytest
from playwright.sync_api import expect

from jupyter_condor.kernels import kernelspecs, profiles
from support import SLEEPER, cli, eventually, shoot, tool


@pytest.mark.slow
def test_a_notebook_runs_in_a_slot(containers, lab, page, pool):
    cli("kernel", "add", "slot", "--image", "host")
    outputs = lab.run_notebook(page, "!cat /etc/thin-image", "input('Name?') * 2", kernel="slot")
    expect(outputs.nth(0)).to_contain_text("host image")
    page.locator(".jp-Stdin-input").fill("ab")
    page.keyboard.press("Enter")
    expect(outputs.nth(1)).to_contain_text("'abab'")
    expect(page.locator(".jc-kernel-status")).to_contain_text("MB of 2 GB")
    sidebar = lab.open_sidebar(page)
    expect(sidebar.get_by_role("button", name="Terminal", exact=True)).to_be_enabled()
    shoot(page, "kernel")
    expect(sidebar.locator(".jc-ticket")).to_be_hidden()  # There is no Kerberos here.
    sidebar.get_by_text("Limits", exact=True).click()
    expect(sidebar.locator(".jc-kernel")).to_contain_text("apptainer")
    sidebar.get_by_role("button", name="Terminal", exact=True).click()
    page.locator(".xterm-screen").click()
    page.keyboard.type("cp /etc/thin-image copied\n")
    eventually((lab.folder / "copied").exists)
    expect(page.locator(".lm-DockPanel-tabBar")).to_contain_text("test.ipynb (job ")
    shoot(page, "kernel-terminal")
    sidebar.get_by_role("button", name="Stop", exact=True).click()
    page.locator(".jp-Dialog").get_by_role("button", name="Stop").click()
    eventually(lambda: len(pool.jobs()) == 0)
    expect(sidebar.locator(".jc-kernel")).to_have_count(0)


@pytest.mark.slow
def test_the_dialog_asks_for_units_and_tiles_can_be_removed(lab, page, pool):
    for name in ("first", "second"):
        kernelspecs.add(name, profiles.Profile.of())
    (lab.folder / "study").mkdir()
    lab.open(page, "/tree/study")
    tiles, dialog = page.locator(".jp-LauncherCard:visible"), page.locator(".jp-Dialog")
    tiles.filter(has_text="first").first.click(button="right")
    shoot(page, "kernel-tile-menu")
    page.get_by_text("Remove from Launcher").click()
    expect(tiles.filter(has_text="first")).to_have_count(0)
    tiles.filter(has_text="any size").click()
    status = dialog.get_by_role("status")
    dialog.get_by_label("CPUs").fill("1.5")
    expect(status).to_contain_text("cannot have 1.5 CPUs")
    for label, text in (("CPUs", "9999"), ("Memory", "1"), ("Time limit", "8")):
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name="Start").click()
    expect(status).to_contain_text("The time limit 8 has no unit")
    shoot(page, "kernel-units")
    dialog.get_by_role("button", name="Remove second").click()
    expect(tiles.filter(has_text="second")).to_have_count(0)
    for answer in ("1 GB", "8 hours"):
        status.get_by_role("button", name=answer).click()
    expect(status).to_contain_text("1 GB, 8 h: No slot could run it")
    dialog.get_by_role("button", name="Start").click()
    expect(dialog).to_contain_text("does not fit the pool")
    shoot(page, "kernel-unfit")
    dialog.get_by_role("button", name="Cancel").click()
    for label, text in (("CPUs", "1"), ("Time limit", "none"), ("Image", "default")):
        dialog.get_by_label(label, exact=True).fill(text)
    expect(status).to_contain_text("1 CPU, 1 GB: 1 slot could run it")
    dialog.get_by_role("button", name="Start").click()
    row = lab.open_sidebar(page).locator(".jc-kernel")
    expect(row).to_contain_text("in study/")
    added = {each["name"] for each in lab.get("profiles")["profiles"]} - {"slot"}
    assert added == {"htcondor", "htcondor-1cpu-1gb"}
    row.get_by_role("button", name="Stop").click()
    expect(dialog).to_contain_text("Stop study/Untitled.ipynb?")
    shoot(page, "kernel-stop")
    dialog.get_by_role("button", name="Stop").click()
    expect(row).to_have_count(0)


@pytest.mark.slow
def test_the_dialog_says_what_fits_and_the_status_bar_why_it_waits(lab, page, pool, no_slot_in_use):
    blocker = pool.submit(SLEEPER | {"request_cpus": pool.slots()[0].cpus - 1})[0]
    eventually(lambda: pool.slots()[0].free_cpus == 1)
    lab.open(page)
    expect(page.locator(".jp-LauncherCard", has_text="Python (HTCondor)").first).to_be_visible()
    shoot(page, "kernel-launcher")
    page.locator(".jp-LauncherCard", has_text="any size").click()
    dialog = page.locator(".jp-Dialog")
    for label, text, answer in (
        ("CPUs", "1", "1 slot could run it now"),
        ("Memory", "lots", "not a size"),
        ("Memory", "900TB", "No slot could run it"),
        ("Memory", "512MB", "1 slot could run it now"),
        ("Time limit", "8h", "8 h: 1 slot could run it now"),
        ("CPUs", "2", "The most that is free is 1 CPU"),
    ):
        dialog.get_by_label(label).fill(text)
        expect(dialog.get_by_role("status")).to_contain_text(answer)
    shoot(page, "kernel-dialog")
    dialog.get_by_role("button", name="Start").click()
    status = page.locator(".jc-kernel-status")
    expect(status).to_contain_text("because slots are busy")
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    page.locator(".jp-Cell .cm-content").fill("import ipywidgets; ipywidgets.IntSlider(41)")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".jp-OutputArea").first).to_contain_text("This cell runs when")
    shoot(page, "kernel-queued")
    blocker.remove()
    expect(page.locator(".widget-readout")).to_have_text("41")
    expect(status).to_contain_text("8 h left")
    expect(page.locator(".jp-DebuggerBugButton")).to_be_enabled()
    (kernel,) = lab.get("kernels")["kernels"]
    lab.api(f"kernels/{kernel['id']}", "DELETE")


@pytest.mark.slow
def test_an_open_page_outlives_its_server(start_lab, page, pool):
    cell = "import os, time\nprint('before')\nwhile not os.path.exists('gate'): time.sleep(0.1)\n"
    with start_lab() as first:
        outputs = first.run_notebook(page, cell + "print('meanwhile')", kernel="htcondor")
        expect(outputs.first).to_contain_text("before")
        eventually(lambda: first.get("kernels")["kernels"][0]["notebook"])
    (first.folder / "gate").touch()
    with start_lab(like=first) as second:
        expect(outputs.first).to_have_text("before\nmeanwhile")
        (kernel,) = second.get("kernels")["kernels"]
        second.api(f"kernels/{kernel['id']}", "DELETE")


@pytest.mark.slow
def test_an_idle_kernel_is_warned(start_lab, page, pool):
    with start_lab("--CondorSettings.kernel_idle_limit=16") as lab:
        lab.run_notebook(page, "1", kernel="htcondor")
        expect(page.locator(".Toastify")).to_contain_text("will be released")
        shoot(page, "kernel-idle")
        expect(page.locator(".jc-kernel-status")).to_contain_text("was idle for")


@pytest.mark.slow
def test_a_kernel_moves_and_gets_its_variables_back_after_an_eviction(lab, page, pool):
    def run(code):
        page.locator(".jp-Cell .cm-content").last.fill(code)
        page.keyboard.press("Shift+Enter")

    outputs = lab.run_notebook(page, "x, numbers = 41, (n for n in [])", "x", "", kernel="htcondor")
    expect(outputs.nth(1)).to_contain_text("41")
    row, dialog = lab.open_sidebar(page).locator(".jc-kernel"), page.locator(".jp-Dialog")
    toasts = page.locator(".Toastify")
    row.get_by_role("button", name="Move…").click()
    expect(dialog.get_by_label("Memory")).to_have_value("2GB")
    dialog.get_by_label("Memory").fill("3GB")
    expect(dialog.get_by_role("status")).to_contain_text("1 CPU, 3 GB")
    shoot(page, "kernel-move")
    dialog.get_by_role("button", name="Move").click()
    expect(toasts).to_contain_text("test.ipynb has moved. Left behind: numbers")
    expect(page.locator(".jc-kernel-status")).to_contain_text("of 3 GB")
    run("x += 1; x")
    expect(outputs.nth(2)).to_contain_text("42")
    shoot(page, "kernel-moved")

    tool(pool, "condor_vacate_job", pool.jobs().ids[0].local)
    expect(row).to_contain_text("was evicted")
    shoot(page, "kernel-evicted")
    page.get_by_role("menuitem", name="Kernel", exact=True).click()
    page.locator('.lm-Menu [data-command="kernelmenu:restart"]').click()
    dialog.locator(".jp-mod-accept").click()
    expect(toasts).to_contain_text("1 variable from its last slot")
    expect(row.get_by_role("button", name="Discard")).to_be_visible()
    shoot(page, "kernel-offer")
    row.get_by_role("button", name="Restore").click()
    expect(toasts).to_contain_text("has its variables back")
    run("x + 1")
    expect(outputs.nth(3)).to_contain_text("43")
    (kernel,) = lab.get("kernels")["kernels"]
    assert (kernel["saved"], kernel["slot"]["memory"]) == (None, 3072)
    lab.api(f"kernels/{kernel['id']}", "DELETE")
