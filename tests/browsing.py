"""Drive a review in a browser, by mouse and keys, through a tunnel that can be slow or cut."""

import re
import shutil
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import planted
import pytest

from faintly.review.reviewed_run import key_of
from faintly.review.server import listening

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
RUN = ("-o", "run", "-j", 1)
MARGIN_PX = 10
once = pytest.mark.parametrize("browse", ["chromium"], indirect=True)
firefox_too = pytest.mark.parametrize(
    "browse", ["chromium", "chromium-300ms", "firefox"], indirect=True
)


class Tunnel(socketserver.ThreadingTCPServer):
    """Passes bytes both ways, as `ssh -L` does. Each request is held back for `latency_s`."""

    daemon_threads = True

    def __init__(self, far_port, latency_s):
        super().__init__(("127.0.0.1", 0), None)
        self.far_port, self.latency_s, self.cut, self.heard = far_port, latency_s, False, []

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.far_port)) as far:
            threading.Thread(target=self.copy, args=(far, near), daemon=True).start()
            self.copy(near, far)

    def copy(self, source, target):
        with suppress(OSError):
            while (chunk := source.recv(2**16)) and not self.cut:
                time.sleep(self.latency_s * chunk.startswith((b"GET /", b"POST /")))
                self.heard.append(chunk)
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)


@contextmanager
def served(folder, latency_s, **options):
    """Review a run in this process. Yield its address at a tunnel's near end, and the tunnel."""
    with listening(Path(folder), **options) as (server, url):
        threading.Thread(
            target=answer, args=(server, stop := threading.Event()), daemon=True
        ).start()
        with Tunnel(urlsplit(url).port, latency_s) as tunnel:
            threading.Thread(target=tunnel.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield f"http://localhost:{tunnel.server_address[1]}{urlsplit(url).path}", tunnel
            finally:
                tunnel.shutdown()
                stop.set()
                server.task_dispatcher.shutdown()
                planted.wait_for(lambda: not stop.is_set())


def answer(server, stop):
    """Run waitress's loop, which has no way to be stopped from another thread."""
    while not stop.is_set():
        server.asyncore.loop(timeout=0.02, map=server._map, count=1)
    for channel in list(server.active_channels.values()):
        channel.close()
    stop.clear()


class Tab:
    """A page, with the things that a user does to it. Anything else goes to Playwright's page."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_have_text(text)

    def holds(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def settle(self, name=None):
        """Wait until every action is answered, and an input is on show: `name`, if given."""
        expect(self.page.locator("#status")).not_to_have_text(re.compile("…"))
        shown = key_of(name) if name else re.compile(".")
        expect(self.page.locator("body")).to_have_attribute("data-shown", shown)

    def wait_until(self, condition):
        """Wait, and let Playwright handle the page's events meanwhile."""
        planted.wait_for(lambda: self.page.wait_for_timeout(50) or condition(), 30)

    def reopen(self):
        self.settle()
        self.page.reload()
        self.settle()

    def save(self):
        self.page.click("#save")
        self.shows("#status", "Files up to date")

    @contextmanager
    def report(self):
        """Open the run's report as a colleague would, who was sent that file alone."""
        with self.page.context.new_page() as page:
            page.goto(Path(shutil.copy("run/report.html", "sent.html")).resolve().as_uri())
            yield page

    def click_at(self, canvas, size, point, *, stretch=False, button="left", shift=False):
        """Click a position in an image that is fitted to its canvas."""
        box = self.page.locator(canvas).bounding_box()
        room = np.array([box["width"], box["height"]])
        scale = (room - 2 * MARGIN_PX) / size
        scale = scale if stretch else min(scale)
        x, y = room / 2 + (np.add(point, 0.5) - np.divide(size, 2)) * scale
        if shift:
            self.page.keyboard.down("Shift")
        self.page.mouse.click(box["x"] + x, box["y"] + y, button=button)
        if shift:
            self.page.keyboard.up("Shift")

    def cut_off(self):
        """Return the controls that the window or their bar cuts."""
        return self.page.eval_on_selector_all(
            ":is(header, .bar, aside) :is(button, select, a, td)",
            """(controls) => controls.filter((one) => {
              const own = one.getBoundingClientRect();
              const bar = one.closest("header, .bar, aside").getBoundingClientRect();
              const squeezed = one.tagName === "BUTTON" && one.scrollWidth > one.clientWidth + 1;
              return own.width && (own.right > Math.min(bar.right, innerWidth) || squeezed);
            }).map((one) => one.textContent)""",
        )
