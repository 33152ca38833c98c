import re

import pytest
from playwright.sync_api import expect

import jupyter_condor as jc
from grid import PASS_PHRASE
from realm import PASSWORD
from support import eventually, script, shoot


@pytest.mark.slow
def test_sign_in_submit_with_the_ticket_be_warned_and_forget(realm, lab, page, pool):
    lab.open(page)
    badge, dialog = lab.open_sidebar(page).locator(".jc-ticket"), page.locator(".jp-Dialog")
    badge.locator("summary", has_text="not signed in").click()
    expect(badge.locator(".jc-failed")).to_have_count(0)  # Nothing here needs a ticket.
    shoot(page, "ticket-none")
    badge.get_by_role("button", name="Sign in").click()
    dialog.get_by_label("Principal").fill("ada")
    dialog.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("password or key is wrong")
    shoot(page, "ticket-dialog")
    dialog.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(badge).to_contain_text("ada@EXAMPLE.TEST: 10 h left, renewable for 7 d")

    script("a.sh", "klist")
    form = lab.command(page, "Submit a Job")
    form.get_by_label("Program").fill("a.sh")
    form.get_by_label("Forward my ticket").check()
    shoot(page, "ticket-form")
    form.get_by_role("button", name="Submit 1 job").click()
    expect(page.locator(".jc-page:visible")).to_contain_text("Default principal: ada@")

    def notifications():
        # The badge polls every 30 s, and also when the user returns to the tab.
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        return page.locator(".Toastify").text_content()

    realm.kinit("-l", "24s")  # The warning is shown in its last third.
    eventually(lambda: "cannot be renewed after that" in notifications())
    shoot(page, "ticket-warning")
    eventually(lambda: "expired at" in notifications())
    realm.kinit()
    badge.get_by_role("button", name="Forget").click()
    dialog.get_by_role("button", name="Forget").click()
    expect(badge).to_contain_text("not signed in")
    assert jc.ticket().state == "none"


@pytest.mark.slow
def test_make_a_proxy_submit_with_it_and_release_a_held_job(grid, lab, page, pool):
    grid.need_voms()
    grid.token()
    lab.open(page)
    sidebar, dialog = lab.open_sidebar(page), page.locator(".jp-Dialog")
    proxy, token = (sidebar.locator(".jc-credential").nth(n) for n in (1, 2))
    token.locator("summary").click()
    expect(token).to_contain_text("Scopes: storage.read:/ compute.read")
    proxy.locator("summary").click()

    def make_proxy(*phrases):
        proxy.get_by_role("button", name="New proxy").click()
        for phrase in phrases:
            dialog.get_by_label("VO", exact=True).fill("cms")
            dialog.get_by_label("Pass phrase").fill(phrase)
            page.keyboard.press("Enter")
            if phrase != PASS_PHRASE:
                expect(dialog).to_contain_text("pass phrase does not open")
                shoot(page, "proxy-dialog")
        expect(proxy).to_contain_text(re.compile(r"CN=Ada \(cms\): 1[12]. min left"))

    make_proxy("wrong", PASS_PHRASE)
    script("a.sh", grid.use("x509"))
    form = lab.command(page, "Submit a Job")
    form.get_by_label("Program").fill("a.sh")
    form.get_by_label("Time").fill("3h")
    form.get_by_label("Send my X.509 proxy").check()
    expect(form).to_contain_text("but a job may run for 3 h")
    shoot(page, "proxy-form")
    form.get_by_role("button", name="Submit 1 job").click()
    expect(page.locator(".jc-page:visible .jc-output").first).to_contain_text("Ada")

    keys = {"executable": "a.sh", "requirements": "NumHolds > 0", "batch_name": "night"}
    keys |= {"periodic_hold": "NumHolds is undefined", "periodic_hold_reason": '"Proxy expired"'}
    (job,) = pool.submit(keys, credentials="x509", check=False)
    grid.proxy(-1)
    eventually(lambda: job.refresh().status == "held")
    sidebar.locator(".jc-batch", has_text="night").click()
    expect(page.locator(".Toastify")).to_contain_text("proxy has expired, and jobs need it")
    shoot(page, "proxy-expired")
    make_proxy(PASS_PHRASE)
    page.locator(".jc-page:visible .jc-explanation").get_by_role(
        "button", name="Release it"
    ).click()
    assert eventually(lambda: job.refresh().info.done and job.stdout()) == "Ada\n"
    assert PASS_PHRASE not in lab.log.read_text()
