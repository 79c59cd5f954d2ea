"""Two channels, kymographs and the cell body, on the page of movies."""

import numpy as np
import pandas as pd
import planted_movies
import pytest
import tifffile
from browsing import RUN, expect, firefox_too

pytestmark = pytest.mark.slow
FRAMES, SHAPE, SIZE = 50, (48, 200), (200, 48)
GLOW = 50 + planted_movies.axon(SHAPE, (0, 24), (199, 24))
STEPS = np.arange(FRAMES)


def movie(*xs, seed=0):
    paths = [planted_movies.path(x, 24, FRAMES, peak=120) for x in xs]
    return planted_movies.draw(paths, SHAPE, background=GLOW, seed=seed)[0]


def click_kymograph(tab, x, frame):
    start, *_, end = pd.read_csv("run/axon_lines.csv")["x"]
    size = (round(abs(end - start)) + 1, FRAMES)
    tab.click_at("#kymograph", size, (abs(x - start), frame), stretch=True)


def greenest_and_pinkest(tab, canvas):
    """Return how far green exceeds red anywhere on a canvas, and red green."""
    return tab.locator(canvas).evaluate("""(canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((_, k) => k % 4 === 0).reduce((range, red, k) => {
        const green = data[4 * k + 1] - red;
        return [Math.max(range[0], green), Math.max(range[1], -green)];
      }, [0, 0]);
    }""")


@firefox_too
def test_two_channels_show_in_colour_and_each_is_corrected_alone(browse, cli):
    shared = 10 + 2 * STEPS
    channels = [movie(shared, 190 - STEPS), movie(shared, 125, seed=1)]
    tifffile.imwrite("a.tif", np.stack(channels, 1), imagej=True, metadata={"axes": "TCYX"})
    assert cli("track", "a.tif", "--channel", "1,2", "--soma", "left", *RUN).returncode == 0
    with browse() as tab:
        counts = tab.locator("#measures [data-column=tracks] td:not(.soft)")
        expect(counts).to_have_text(["2", "2"])
        tab.holds("#measures [data-column=cotransport_fraction]", "50.0%100.0%")
        tab.press("h")
        for canvas in ("#image", "#kymograph"):
            tab.wait_until(lambda canvas=canvas: min(greenest_and_pinkest(tab, canvas)) > 50)
        tab.press("h", "c", "c")
        click_kymograph(tab, 50, 20)
        tab.press("Delete")
        expect(counts).to_have_text(["2", "1"])
        tab.press("t")
        for x, frame in ((180, 10), (150, 40)):
            click_kymograph(tab, x, frame)
        tab.press("Enter")
        expect(counts).to_have_text(["2", "2"])
    ways = (
        pd.read_csv("run/track_measures.csv").query("motile == 1").groupby("channel")["direction"]
    )
    assert ways.agg(sorted).to_dict() == {1: ["anterograde", "retrograde"], 2: ["retrograde"]}


def test_a_click_on_the_cell_body_gives_the_direction(browse, cli):
    tifffile.imwrite("a.tif", movie(10 + 2 * STEPS, 150), imagej=True, metadata={"axes": "TYX"})
    cli("track", "a.tif", "--soma", "left", *RUN)
    with browse() as tab:
        tab.click("#cell-body")
        tab.click_at("#image", SIZE, (196, 24))
        tab.holds("#measures", "Retrograde2.0")
        tab.save()
        still = pd.read_csv("run/tracks.csv").query("abs(x - 150) < 2")
        assert still["soma_distance_px"].median() == pytest.approx(46, abs=2)
        tab.click("#cell-body-clear")
        tab.holds("#measures", "Anterograde2.0")


def test_a_kymograph_is_corrected_without_a_movie(browse, cli):
    tifffile.imwrite("k.tif", movie(10 + 2 * STEPS, 150)[:, 23:26].mean(axis=1))
    done = cli("track", "k.tif", "--kymograph", *RUN)
    assert done.returncode == 0, done.stderr
    with browse() as tab:
        expect(tab.locator("#image")).to_be_hidden()
        expect(tab.locator("#axon-redraw")).to_be_hidden()
        click_kymograph(tab, 150, 20)
        tab.press("Delete", "t")
        for x, frame in ((190, 5), (130, 25)):
            click_kymograph(tab, x, frame)
        tab.press("Enter")
        tab.click("#soma")
        click_kymograph(tab, 195, 20)
        tab.holds("#measures", "Anterograde3.0")
        tab.holds("#measures", "Retrograde2.0")
        assert tab.locator("#notices .notice").count() == 0
    assert pd.read_csv("run/track_measures.csv")["motile"].tolist() == [1, 1]
