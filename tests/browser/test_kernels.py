from playwright.sync_api import expect

from support import cli, eventually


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
