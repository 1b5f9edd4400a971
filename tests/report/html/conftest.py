from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.html.browsing import PATIENCE_MS, browser_tab
from tests.report.traces import training_trace

expect.set_options(timeout=PATIENCE_MS)
# Playwright turns Chromium's background networking off, and most of Firefox's.
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "services.settings.server": "data:,",
}


@pytest.fixture(scope="module")
def launched():
    """Starts each browser once, when it is first needed. A stock Firefox is driven by WebDriver BiDi."""
    with sync_playwright() as playwright:

        @cache
        def launch(engine, path):
            options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_OFFLINE}
            return getattr(playwright, engine).launch(
                executable_path=path, timeout=PATIENCE_MS, **(options if engine == "firefox" else {})
            )

        yield launch


@pytest.fixture
def engine():
    """The user's browser; `any_browser` replaces it."""
    return "chromium"


@pytest.fixture
def hand():
    """What the user works with; `any_hand` replaces it."""
    return "mouse"


@pytest.fixture
def show(request, launched, engine, hand):
    with browser_tab(launched(engine, request.getfixturevalue(engine)), hand) as open_file:
        yield open_file


@pytest.fixture
def report(cli, show, tmp_path):
    def open_report(*arguments, code=0, address=""):
        done = cli("report", *arguments, "-o", tmp_path / "report.html")
        assert (done.returncode, done.stdout) == (code, ""), done.stderr
        return show(tmp_path / "report.html", address)

    return open_report


@pytest.fixture(scope="module")
def written():
    return {}


@pytest.fixture
def real_report(cli, show, corpus, written, tmp_path):
    """Opens the report of a capture in the corpus, which is written only once for a module's tests."""

    def open_report(name, *options, address=""):
        if (name, options) not in written:
            path = tmp_path / f"{len(written)}.html"
            done = cli("report", corpus / name, *options, "--jobs", "1", "-o", path)
            assert done.returncode == 0, done.stderr
            written[name, options] = path
        return show(written[name, options], address)

    return open_report


@pytest.fixture
def trace(tmp_path):
    return training_trace(tmp_path / "net.json")


@pytest.fixture
def ranks(tmp_path):
    """Rank 1 comes to the all-reduce 300 us late, so it spends 80 us there and the others 380."""
    folder = tmp_path / "ranks"
    folder.mkdir()
    for rank in range(3):
        training_trace(folder / f"rank{rank}.json", rank=rank, late_us=300 * (rank == 1))
    return folder
