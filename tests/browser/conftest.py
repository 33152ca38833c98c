import json
import os
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from support import Server, chromium

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, request):
    """Set SCREENSHOTS to a folder to keep a picture of each test's last moment."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        yield page
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}.png"))


class Lab(Server):
    def __init__(self, folder, *flags, **options):
        settings = folder / ".settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "notification.jupyterlab-settings").write_text(
            json.dumps({"fetchNews": "false"})
        )
        own = [
            f"--LabApp.user_settings_dir={folder}/.settings",
            f"--LabApp.workspaces_dir={folder}/.work",
        ]
        offline = ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
        super().__init__("jupyterlab", folder, *own, *offline, *flags, **options)

    def open(self, page, path=""):
        page.goto(f"{self.url}lab{path}?token={self.token}")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        expect(page.locator("#jp-main-dock-panel")).to_be_visible()

    def open_sidebar(self, page):
        page.locator('.jp-SideBar [data-id="jupyter-condor-sidebar"]').click()
        return page.locator("#jupyter-condor-sidebar")

    def run_notebook(self, page, *cells, kernel="python3"):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel}
        nbformat.write(notebook, self.folder / "test.ipynb")
        self.open(page, "/tree/test.ipynb")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        return page.locator(".jp-OutputArea")


@pytest.fixture
def start_lab(tmp_path):
    return lambda *flags, **options: Lab(tmp_path, *flags, **options)


@pytest.fixture
def lab(pool, start_lab):
    with start_lab() as server:
        yield server
