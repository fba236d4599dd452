import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.parts import program, started
from tests.support import REPOSITORY, serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update"]
    options = {"executable_path": program("chromium"), "args": quiet}
    with (
        sync_playwright() as playwright,
        started("chromium", lambda: closing(playwright.chromium.launch(**options))) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser, folder):
    """Any script error, and any request to another place, fails the test."""
    shutil.copytree(
        REPOSITORY / "sample_memory",
        folder.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".memweave"),
    )
    folder.note("memory/kiln.md", "The kiln fires at 900 degrees.", "Glaze dries for a day.")
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"]):
        folder.git(*command)
    with serving("-w", folder.root, "serve") as server, browser.new_context() as context:
        page, faults = context.new_page(), []
        page.base = server.address.partition("#")[0]

        def keep_inside(route):
            if route.request.url.startswith(page.base):
                route.continue_()
            else:
                faults.append(route.request.url)
                route.abort()

        context.route("**/*", keep_inside)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: faults.append(said.text) if "Security Policy" in said.text else None)
        page.server = server
        page.goto(server.address)
        page.wait_for_selector("main[aria-busy=false]")
        yield page
        assert faults == []
