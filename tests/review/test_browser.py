"""The pages in Chromium, driven by mouse and keys."""

import json
import os
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import planted
import planted_movies
import pytest
from reviewing import HOSTILE

import faintly
from faintly.io.images.movies import write_imagej
from faintly.review.desk import key_of

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
RUN = ("-o", "run", "-j", 1)
MARGIN_PX = 10
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM or sys.platform == "win32", reason="no Chromium on PATH"),
]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    """A tab that must end with no console error, no dialog and no outside request."""
    monkeypatch.chdir(tmp_path)
    tab, faults, asked = browser.new_page(viewport={"width": 1366, "height": 768}), [], []
    tab.on("console", lambda said: said.type == "error" and faults.append(said.text))
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.accept()))
    tab.on("request", lambda request: asked.append(urlsplit(request.url).hostname))
    yield tab
    tab.close()
    assert faults == []
    assert set(asked) <= {"127.0.0.1", "localhost", None}


@contextmanager
def reviewing(page, through=lambda url: url):
    command = [*planted.FAINTLY, "review", "run", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(through(next(line for line in server.stdout if "http://" in line).strip()))
            page.wait_for_selector("body[data-shown]")
            yield
            page.wait_for_load_state("networkidle")
            page.goto("about:blank")
        finally:
            server.send_signal(signal.SIGTERM)


def click(page, canvas, size, point, *, stretch=False, **options):
    """Click a position in an image that is fitted to its canvas."""
    box = page.locator(canvas).bounding_box()
    room = np.array([box["width"], box["height"]])
    scale = (room - 2 * MARGIN_PX) / size
    x, y = room / 2 + (np.add(point, 0.5) - np.divide(size, 2)) * (scale if stretch else min(scale))
    page.click(canvas, position={"x": x, "y": y}, **options)


def save(page):
    with page.expect_response(lambda r: "save" in (r.request.post_data or ""), timeout=120_000):
        page.click("#save")
    expect(page.locator("#status")).to_have_text("Files up to date")


def stars():
    return {path: path.read_bytes() for path in Path("run").rglob("*_autopick.star")}


def test_marking_side_views_and_reranking_changes_the_star_files(page, cli, data):
    shutil.copytree(data / "cryo/klh/images", "klh")
    labels = pd.read_csv(data / "cryo/klh/labels.csv")
    cli("pick", "klh", "--diameter", "180px", *RUN)
    marked = sorted(set(labels["micrograph"]))[:2]
    unseen = labels.query("view == 'side' and micrograph not in @marked")
    side_f1 = lambda: faintly.evaluate("run/picks.csv", unseen, within_px=45).f1  # noqa: E731
    before, before_f1, count = stars(), side_f1(), 0
    with reviewing(page):
        for name in marked:
            page.wait_for_selector(f"body[data-shown='{key_of(f'klh/{name}')}']")
            for side in labels.query("view == 'side' and micrograph == @name").itertuples():
                click(page, "#image", (2048, 2048), (side.x, side.y))
                count += 1
                expect(page.locator("#marks")).to_have_text(f"{count} good, 0 bad")
            page.keyboard.press("ArrowRight")
        page.click("#rank")
        expect(page.locator("#undo")).to_have_attribute("title", "undo: rank")
        save(page)
        after, total = stars(), page.inner_text("#total")
        assert all(after[path] != before[path] for path in before if "coords" not in path.name)
        assert side_f1() > before_f1 + 0.05
        page.reload()
        expect(page.locator("#marks")).to_have_text(f"{count} good, 0 bad")
        expect(page.locator("#total")).to_have_text(total)
    assert total == f"{pd.read_csv('run/picks.csv')['kept'].sum()} picks in the run"


def test_the_other_tools_for_picks(page, cli):
    cli("pick", *planted.write_many(2), *planted.DOGLFC, *RUN)
    size, picture = planted.SHAPE[::-1], page.locator("#image").screenshot
    with reviewing(page):
        click(page, "#image", size, (50, 40), button="right")
        page.keyboard.press("a")
        click(page, "#image", size, (200, 130))
        expect(page.locator("#marks")).to_have_text("1 good, 1 bad")
        seen = [picture()]
        for change in (
            lambda: page.fill("#low-pass", "0.15"),
            lambda: page.fill("#contrast", "1"),
            lambda: page.press("body", "+"),
            lambda: page.drag_and_drop("#image", "#image", target_position={"x": 99, "y": 99}),
        ):
            change()
            seen.append(picture())
        assert len(set(seen)) == len(seen)
        with page.expect_response("**/original") as original:
            page.click("#original")
        assert original.value.ok
        page.fill("#cutoff", page.get_attribute("#cutoff", "max"))
        expect(page.locator("#picks")).to_have_text("1 pick")
        page.click("#cutoff-reset")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#name")).to_have_text("m1.mrc")
        page.wait_for_selector(f"body[data-shown='{key_of('mics/m1.mrc')}']")
        page.keyboard.press("x")
        expect(page.locator("#picks")).to_have_text("Dropped")
        page.keyboard.press("v")
        page.click("#windows img")
        expect(page.locator("#marks")).to_have_text("2 good, 1 bad")
        page.keyboard.press("Control+z")
        expect(page.locator("#windows figure.good")).to_have_count(0)
        save(page)
    kept = pd.read_csv("run/picks.csv").query("kept == 1")
    assert set(kept["micrograph"]) == {"mics/m0.mrc"}
    assert np.hypot(kept["x"] - 200, kept["y"] - 130).min() < 0.5
    assert np.hypot(kept["x"] - 50, kept["y"] - 40).min() > 10


def track_a_broken_mover(cli, name="a.tif"):
    """A mover at 2 px a frame along y = 30, which is dark for too long to be bridged."""
    frame = np.arange(70)
    mover = planted_movies.path(10 + 2 * frame, 30, 70, peak=90.0 * (abs(frame - 35) > 14))
    glow = 50 + planted_movies.axon((64, 200), (0, 30), (199, 30))
    paths = [mover, planted_movies.path(180, 30, 70)]
    write_imagej(name, planted_movies.draw(paths, (64, 200), background=glow)[0])
    cli("track", name, "--soma", "left", *RUN)


def click_kymograph(page, x, frame, **options):
    start, *_, end = pd.read_csv("run/axon_lines.csv")["x"]
    size = (round(abs(end - start)) + 1, 70)
    click(page, "#kymograph", size, (abs(x - start), frame), stretch=True, **options)


def test_joining_two_tracks_changes_the_measures(page, cli):
    track_a_broken_mover(cli)
    before = pd.read_csv("run/movies.csv").iloc[0]
    assert before["tracks"] == 3
    with reviewing(page):
        click(page, "#image", (200, 64), (10, 30))
        click_kymograph(page, 130, 60, modifiers=["Shift"])
        expect(page.locator("#selection")).to_have_text("2 tracks")
        page.click("#join")
        expect(page.locator("#selected")).to_contain_text("0–69")
        save(page)
        after = pd.read_csv("run/movies.csv").iloc[0]
        assert after["tracks"] == 2
        assert (before["run_length_px"], after["run_length_px"]) == pytest.approx((39, 138), abs=3)
        page.reload()
        page.wait_for_selector("body[data-shown]")
        click_kymograph(page, 80, 35)
        expect(page.locator("#selected")).to_contain_text("0–69")


def test_the_other_tools_for_movies(page, cli):
    track_a_broken_mover(cli)
    count = page.locator("#measures dd").first
    with reviewing(page):
        page.keyboard.press(" ")
        expect(page.locator("#time")).not_to_have_text("Frame 0")
        click_kymograph(page, 180, 30)
        expect(page.locator("#time")).to_have_text("Frame 30")
        page.keyboard.press("s")
        expect(count).to_have_text("4")
        page.keyboard.press("Delete")
        expect(count).to_have_text("3")
        page.keyboard.press("t")
        for x, frame in ((160, 5), (100, 25)):
            click_kymograph(page, x, frame)
        page.keyboard.press("Enter")
        expect(page.locator("#measures")).to_contain_text("Retrograde3.00 px/frame")
        page.click("#soma")
        click(page, "#image", (200, 64), (190, 30))
        expect(page.locator("#measures")).to_contain_text("Anterograde3.00 px/frame")
        for button, y, total in (("#axon-redraw", 31, 1), ("#axon-new", 55, 2)):
            page.click(button)
            for x in (5, 195):
                click(page, "#image", (200, 64), (x, y))
            page.click("#finish")
            save(page)
            expect(page.locator("#axon option")).to_have_count(total)
        page.click("#blind")
        assert "a.tif" not in page.content()
    assert pd.read_csv("run/axons.csv")["axon_length_px"].tolist() == pytest.approx(
        [190] * 2, abs=1
    )
    assert len(json.loads(Path("run/stored/kymographs.json").read_bytes())["a.tif"]["axons"]) == 2


@pytest.mark.parametrize("job", ["pick", "track"])
def test_a_name_that_is_markup_shows_as_text_in_both_pages(page, cli, job):
    name = HOSTILE + (".mrc" if job == "pick" else ".tif")
    if job == "pick":
        cli("pick", planted.write(name), *planted.DOGLFC, *RUN)
    else:
        track_a_broken_mover(cli, name)
    page.goto(Path("run/report.html").resolve().as_uri())
    assert name in page.inner_text("body")
    assert page.locator("img[src=x]").count() == 0
    with reviewing(page):
        expect(page.locator("#name")).to_have_text(name)
        assert page.locator("img[src=x]").count() == 0
        page.goto(page.url.partition("#")[0] + "run/report.html")
        assert name in page.inner_text("body")


def test_the_browser_is_sent_to_the_page_without_the_token_on_its_command_line(page, cli):
    track_a_broken_mover(cli)
    Path("browser.py").write_text("import sys; print('opened', sys.argv[1])")
    command = [*planted.FAINTLY, "review", "run", "--blind"]
    environment = os.environ | {"BROWSER": f"{sys.executable} browser.py %s"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            opened = next(line for line in server.stdout if "opened" in line).split()[1]
            assert Path(urlsplit(opened).path).parent.stat().st_mode & 0o077 == 0
            page.goto(opened)
            page.wait_for_selector("body[data-shown]")
            assert urlsplit(page.url).path.strip("/") not in opened
            expect(page.locator("#blind")).to_be_disabled()
            assert "a.tif" not in page.content()
            page.wait_for_load_state("networkidle")
        finally:
            server.terminate()


class Tunnel(socketserver.BaseRequestHandler):
    """Pass bytes both ways unchanged, as `ssh -L` does."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.far_port)) as far:
            back = threading.Thread(target=self.copy, args=(far, self.request), daemon=True)
            back.start()
            self.copy(self.request, far)

    @staticmethod
    def copy(source, target):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)


def test_it_works_through_a_tunnel_from_another_port(page, cli):
    cli("pick", planted.write("m.mrc"), *planted.DOGLFC, *RUN)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.daemon_threads = True
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()

        def near(url):
            tunnel.far_port = urlsplit(url).port
            return f"http://localhost:{tunnel.server_address[1]}{urlsplit(url).path}"

        with reviewing(page, through=near):
            page.click("#drop")
            save(page)
        tunnel.shutdown()
    assert planted.rows("run/micrographs.csv")[0]["picks"] == "0"
