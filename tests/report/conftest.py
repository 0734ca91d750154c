"""A real browser for the tests of the report."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(chromium):
    """Open a page anew. The test fails if the page logs anything or asks the network."""
    problems = []

    def visit(path, view="", width=1280):
        page = chromium.new_page(viewport={"width": width, "height": 800})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(f"file://{path}#{view}")
        return page

    yield visit
    for context in chromium.contexts:
        context.close()
    assert problems == []
