"""The panel on a hub, at a site with rules."""

from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

import jupyter_condor as jc
from lab import Lab, browser, page, press, submit_by_right_click  # noqa: F401
from site_lab import SHARED_HUB
from site_rules import SIGN_IN_ADDRESS, TIME_REASON
from ssh_lab import HOST, PASSWORD
from support import script, shoot

pytestmark = pytest.mark.slow


def test_give_the_account_reach_the_time_limit_get_more_and_sign_in(at_site, page):  # noqa: F811
    pool = at_site(SHARED_HUB, default_time=600, max_time=7200, needs_account=True, sign_in=True)
    jc.use_site("../test-site.toml")
    script("slow.sh", "sleep 600")
    Path("token.sub").write_text(
        "executable = slow.sh\nrequirements = false\nuse_oauth_services = vault\nqueue\n"
    )
    with Lab(Path.cwd(), "--CondorSettings.refresh_interval=1") as lab:
        lab.open(page)
        form, dialog = lab.command(page, "Submit a Job"), page.locator(".jp-Dialog")
        form.get_by_label("Program").fill("slow.sh")
        form.get_by_label("Time").fill("3h")
        expect(form).to_contain_text("allows at most 2 h")
        form.get_by_label("Time").fill("1s")
        expect(form.locator(".jc-output")).to_contain_text("+MaxRuntime = 1")
        shoot(page, "site-form")
        press(form, "Submit 1 job")
        dialog.get_by_label("accounting_group").fill("physics")
        shoot(page, "site-account")
        press(dialog, "Remember")
        job = page.locator(".jc-page:visible")
        expect(job.locator(".jc-explanation")).to_contain_text(TIME_REASON)
        sidebar = lab.open_sidebar(page)
        expect(sidebar.locator(".jc-work").first).to_contain_text("Needs attention")
        expect(sidebar.locator(".jc-batch")).to_have_count(1)  # No job that tested a folder.
        shoot(page, "site-time-limit")
        page.locator('.jp-SideBar [data-id="filebrowser"]').click()
        press(job, "Submit it again with 1 min")
        expect(page.locator("body")).to_contain_text("was submitted again as job")
        shoot(page, "site-submitted-again")
        assert [(each.ad["MaxRuntime"], each.ad["AcctGroup"]) for each in pool.jobs()] == [
            (60, "physics")
        ]

        submit_by_right_click(page, "token.sub")
        expect(page.get_by_text(SIGN_IN_ADDRESS)).to_be_in_viewport(ratio=1)
        shoot(page, "site-sign-in")
        Path("../signed-in").touch()
        expect(page.locator(".Toastify")).not_to_contain_text(SIGN_IN_ADDRESS)
        expect(lab.command(page, "Check the Pool")).to_contain_text("test-site is in force")
        shoot(page, "site-doctor")


def test_a_kernel_a_notebooks_files_and_the_environment_on_bare_nodes(bare, page, tmp_path):  # noqa: F811
    bare(SHARED_HUB, settings={"environment_cache": str(tmp_path)})
    Path("in.txt").write_text("sent")
    cell = nbformat.v4.new_code_cell("open('out.txt', 'w').write(open('in.txt').read())")
    named = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=named), "a.ipynb")
    with Lab(Path.cwd(), "--CondorSettings.refresh_interval=1") as lab:
        lab.open(page)
        dialog, files = page.locator(".jp-Dialog"), page.locator(".jp-DirListing-content")
        environment = lab.command(page, "Show the Environment")
        expect(environment).to_contain_text("It is sent with the work")
        expect(environment).to_contain_text("not built")

        lab.command(page, "New Notebook in a Slot")
        dialog.get_by_label("Memory").fill("512MB")
        dialog.get_by_label("Also copy").fill(".env, !raw/")
        expect(dialog.locator(".jc-fit")).to_contain_text("512 MB")
        shoot(page, "bare-kernel-dialog")
        press(dialog, "Start")
        expect(page.locator(".jc-kernel-status")).to_contain_text("Packing")
        shoot(page, "bare-kernel-packing")
        page.locator(".jp-Notebook:visible .cm-content").fill(
            "open('plot.txt', 'w').close()\n%pip install x"
        )
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".jp-Notebook:visible")).to_contain_text(
            "slot's copy of your environment"
        )
        expect(page.locator(".jp-Notebook:visible .jp-InputPrompt").first).to_have_text("[1]:")
        expect(files).to_contain_text("plot.txt", timeout=5000)  # Its own poll takes 10 s.
        shoot(page, "bare-kernel")

        files.get_by_text("a.ipynb", exact=True).dblclick()
        lab.command(page, "Run Notebook as a Job")
        dialog.get_by_label("Files to send").fill("in.txt")
        shoot(page, "bare-notebook-dialog")
        press(dialog, "Submit")
        expect(page.locator(".jc-page:visible")).to_contain_text("out.txt")
        shoot(page, "bare-notebook-job")
        assert Path("out.txt").read_text() == "sent"

        press(environment := lab.command(page, "Show the Environment"), "Build now")
        expect(environment).to_contain_text("notebook a.ipynb")
        expect(environment).not_to_contain_text("not built")
        shoot(page, "bare-environment")


def test_connect_from_the_sidebar_lose_the_link_and_disconnect(laptop, page, tmp_path):  # noqa: F811
    sshd = laptop({"ssh": ""}, second_factor=True, known=False)
    Path("a.sub").write_text(
        "executable = /bin/sleep\narguments = 600\nshould_transfer_files = YES\nqueue 2\n"
    )
    with Lab(Path.cwd(), env={"XDG_CACHE_HOME": str(tmp_path)}) as lab:
        lab.open(page)
        sidebar, dialog = lab.open_sidebar(page), page.locator(".jp-Dialog")
        shoot(page, "ssh-welcome")
        press(sidebar, "Connect")
        dialog.get_by_label("Access point").fill(HOST)
        shoot(page, "ssh-host")
        press(dialog, "Connect")
        expect(dialog).to_contain_text("fingerprint is SHA256:")
        dialog.locator("input").fill("yes")
        shoot(page, "ssh-host-key")
        press(dialog, "Continue")
        dialog.locator("input[type=password]").fill("wrong")
        press(dialog, "Continue")
        expect(dialog).to_contain_text("refused the login")
        shoot(page, "ssh-refused")
        press(dialog, "Connect")
        dialog.locator("input[type=password]").fill(PASSWORD)
        shoot(page, "ssh-password")
        press(dialog, "Continue")
        expect(sidebar).to_contain_text("No jobs yet.")
        expect(sidebar).to_contain_text("schedd@ap1")

        page.locator('.jp-SideBar [data-id="filebrowser"]').click()
        submit_by_right_click(page, "a.sub")
        lab.open_sidebar(page)
        expect(sidebar.locator(".jc-batch")).to_contain_text("2 running")
        shoot(page, "ssh-connected")
        sshd.link.cut()
        expect(sidebar.locator(".jc-batch")).to_contain_text("(stale)")
        expect(sidebar.locator(".jc-login")).to_contain_text("not connected")
        shoot(page, "ssh-stale")
        sshd.link.restore()
        press(sidebar, "Connect")
        dialog.locator("input[type=password]").fill(PASSWORD)
        press(dialog, "Continue")
        expect(sidebar.locator(".jc-batch")).not_to_contain_text("(stale)")
        expect(sidebar.locator(".jc-problem")).to_have_count(0)

        press(sidebar, "Disconnect…")
        shoot(page, "ssh-disconnect")
        press(dialog, "Disconnect")
        expect(dialog).to_contain_text(".jupyter-condor holds")
        shoot(page, "ssh-disconnected")
        assert (sshd.password_tries, sshd.processes()) == (3, set())
