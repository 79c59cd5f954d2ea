import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module")
def launch():
    """Start each browser once, and only when a test asks for it."""
    playwright, started = pytest.importorskip("playwright.sync_api"), {}

    def browser(name):
        if not (program := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
            pytest.skip(f"no {name} on PATH")
        if name not in started:
            channel = "moz-firefox" if name == "firefox" else None
            started[name] = driver[name].launch(executable_path=program, channel=channel)
        try:
            return started[name].new_context(viewport={"width": 1366, "height": 768})
        except playwright.Error as error:
            if "unknown command" in error.message:
                pytest.skip(f"this Playwright cannot drive this {name}: install the dev extra")
            raise

    with playwright.sync_playwright() as driver:
        yield browser


@pytest.fixture(params=["chromium", "chromium-300ms"])
def browse(request, launch, tmp_path, monkeypatch):
    """Review a run in a tab, which must end with no script error, dialog or outside request."""
    from browsing import Tab, served

    monkeypatch.chdir(tmp_path)
    name, _, slow = request.param.partition("-")
    context, faults, hosts = launch(name), [], set()

    def open_tab(url):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.accept()))
        page.on("request", lambda asked: hosts.add(urlsplit(asked.url).hostname))
        page.goto(url)
        tab = Tab(page)
        tab.settle()
        return tab

    @contextmanager
    def reviewing(folder="run", **options):
        with served(folder, 0.3 * bool(slow), **options) as (url, tunnel):
            tab = open_tab(url)
            tab.tunnel, tab.another = tunnel, lambda: open_tab(url)
            try:
                yield tab
                tab.settle()
            finally:
                for page in context.pages:
                    page.close()

    yield reviewing
    context.close()
    # Firefox reports that our policy blocks the style which Playwright adds for a screenshot.
    assert [fault for fault in faults if "style-src-elem" not in fault] == []
    assert hosts <= {"127.0.0.1", "localhost", None}
