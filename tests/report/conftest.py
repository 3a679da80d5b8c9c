import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic "
    "--no-first-run"
)


@pytest.fixture(scope="module")
def browser(require):
    require(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture
def visit(browser):
    """Open files in the browser. The test fails if one asks for anything else, or logs anything."""
    seen = SimpleNamespace(pages=[], requests=[], trouble=[])

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: seen.requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: seen.trouble.append(str(what)))
        page.goto(path.as_uri())
        seen.pages.append(page)
        return page

    yield open_page
    assert {url for url in seen.requests if not url.startswith("data:")} == {
        page.url for page in seen.pages
    }
    assert not seen.trouble
    for page in seen.pages:
        page.close()
