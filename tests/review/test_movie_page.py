"""The page of movies, as its user drives it."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import planted
import planted_movies
import pytest
import roifile
from browsing import RUN, expect, firefox_too, once
from reviewing import HOSTILE, write_tracks

from faintly.io.images.tiff_writing import write_imagej

pytestmark = pytest.mark.slow
FRAMES, SHAPE, SIZE = 70, (80, 200), (200, 80)
UPPER, LOWER = 20, 60


def two_axons():
    """Each has a still object. One mover runs right on the upper, and two on the lower."""
    frame = np.arange(FRAMES)
    paths = [planted_movies.path(10 + 2 * frame, UPPER, FRAMES)]
    paths += [planted_movies.path(x, y, FRAMES) for x, y in ((180, UPPER), (100, LOWER))]
    paths += [planted_movies.path(x + frame, LOWER, FRAMES) for x in (12, 118)]
    glow = sum(planted_movies.axon(SHAPE, (0, y), (199, y)) for y in (UPPER, LOWER))
    return planted_movies.draw(paths, SHAPE, background=50 + glow)[0]


@pytest.fixture
def track(browse, cli):
    def run(*options, names=("a.tif",)):
        for name in names:
            write_imagej(name, two_axons())
        done = cli("track", *names, *RUN, *options)
        assert done.returncode == 0, done.stderr

    return run


def table(name):
    return pd.read_csv(f"run/{name}.csv")


def click(tab, x, y, **options):
    tab.click_at("#image", SIZE, (x, y), **options)


def click_kymograph(tab, x, frame, y=UPPER, **options):
    """Click where `x` lies on the kymograph of the axon at `y`, which must be on show."""
    start, *_, end = table("axon_lines").query("abs(y - @y) < 5")["x"]
    size = (round(abs(end - start)) + 1, FRAMES)
    tab.click_at("#kymograph", size, (abs(x - start), frame), stretch=True, **options)


def choose_axon(tab, y):
    tab.select_option("#axon", str(table("axon_lines").query("abs(y - @y) < 5")["axon"].iloc[0]))


def redraw(tab, y, *xs):
    choose_axon(tab, y)
    tab.click("#axon-redraw")
    for x in xs:
        click(tab, x, y)
    tab.press("Enter")
    tab.settle()


def directions(y):
    motile = table("track_measures").query("motile == 1")
    there = motile["track"].isin(table("tracks").query("abs(y - @y) < 5")["track"])
    return motile["direction"][there].tolist()


def measure(tab, column):
    return tab.locator(f"#measures [data-column={column}] td").first


def assert_numbers_are_the_files(tab):
    tab.settle()
    shown = tab.eval_on_selector_all(
        "#measures [data-column]",
        "(rows) => rows.map((row) => [row.dataset.column, row.children[1].textContent])",
    )
    listed, name = tab.locator("#rows output").all_inner_texts(), tab.inner_text("#name")
    tab.save()
    movies = table("movies").set_index("movie")
    assert listed == [str(count) for count in movies["tracks"]]
    assert "tracks" in dict(shown)
    for column, text in shown:
        value = float(text.rstrip("%")) / (100 if "%" in text else 1)
        assert value == pytest.approx(movies.loc[name, column], rel=0.006, abs=6e-4), column


def test_a_redrawn_axon_turns_with_the_rest_unless_its_soma_end_was_set(browse, track, cli):
    track("--soma", "left")
    with browse() as tab:
        redraw(tab, LOWER, 195, 5)
        tab.save()
        assert set(directions(UPPER) + directions(LOWER)) == {"anterograde"}
        cli("measure", "run", "--soma", "right")
        assert set(directions(UPPER) + directions(LOWER)) == {"retrograde"}
        expect(measure(tab, "anterograde_speed_px_frame")).to_have_count(0)

        tab.click("#soma")
        click(tab, 5, LOWER)
        tab.save()
        redraw(tab, LOWER, 190, 8)
    assert (set(directions(UPPER)), set(directions(LOWER))) == ({"retrograde"}, {"anterograde"})


def test_a_drawn_line_limits_what_is_measured_and_the_page_shows_its_effect(browse, track):
    track("--soma", "left")
    with browse() as tab:
        columns = ("flux_per_frame", "density_per_100px", "axon_length_px")
        before = [measure(tab, column).inner_text() for column in columns]
        redraw(tab, LOWER, 5, 92)
        tab.click("#soma")
        click(tab, 92, LOWER)
        tab.holds("#unmeasured", "2 grey tracks not measured")
        assert all(measure(tab, c).inner_text() != b for c, b in zip(columns, before, strict=True))
        assert_numbers_are_the_files(tab)
        assert directions(LOWER) == ["retrograde"]
        with tab.report() as report:
            kymograph = report.locator("img[src^='data:image/png']").first
            assert kymograph.bounding_box()["width"] > 700
            assert "not measured" in report.inner_text("body")

        tab.press("Control+z", "Control+z")
        tab.settle()
        tab.click("#axon-remove")
        tab.holds("#astray", "3 tracks on no axon")
        assert_numbers_are_the_files(tab)


@pytest.mark.parametrize("by", ["option", "checkbox"])
def test_a_blind_review_is_sent_no_name_and_no_measure(browse, track, cli, by):
    names = ("mutant-1.tif", "control-1.tif")
    Path("rois").mkdir()
    line = roifile.ImagejRoi.frompoints([[5, UPPER], [195, UPPER]], name="mutant distal")
    line.roitype = roifile.ROI_TYPE.POLYLINE
    roifile.roiwrite("rois/mutant-1.roi", line)
    roifile.roiwrite("rois/control-1.zip", [line])
    track("--axons", "rois", "--soma", "left", names=names)
    Path(names[1]).unlink()
    with browse(blind=by == "option") as tab:
        if by == "checkbox":
            tab.fill("#filter", "mutant")
            tab.click("#blind")
            tab.holds("#name", "Movie")
        tab.tunnel.heard.clear()
        tab.reopen()
        tab.shows("#place", "1 of 2")
        for key in ("End", "Home"):
            tab.press(key)
            tab.settle()
            tab.holds("#kymograph-name", "axon 1,")
            click(tab, 180, UPPER)
            tab.holds("#selected", "Frames")
            assert "px/frame" not in tab.inner_text("aside")
            tab.press("Delete")
        tab.holds("#notices", "A file cannot be used")
        tab.save()
        heard = b"".join(tab.tunnel.heard)
        assert b'"distance_px"' in heard
        assert not any(word in heard for word in (b"mutant", b"control-1", b'"speed_px_frame":'))


@firefox_too
def test_a_drawing_keeps_its_points_and_undo_takes_back_one(browse, track):
    track("--soma", "left")
    with browse() as tab:
        choose_axon(tab, UPPER)
        click_kymograph(tab, 30, 10)
        tab.press("Delete")
        expect(measure(tab, "tracks")).to_have_text("4")
        click_kymograph(tab, 180, 10)
        tab.press("t")
        for x, frame in ((160, 5), (100, 25), (20, 60)):
            click_kymograph(tab, x, frame)
        click(tab, 50, 40)
        tab.shows("#prompt-count", "3 points")
        tab.press("Control+z")
        tab.shows("#prompt-count", "2 points")
        tab.press("Enter", "Delete")
        tab.holds("#selected", "5–25")
        expect(measure(tab, "tracks")).to_have_text("5")
        expect(measure(tab, "retrograde_speed_px_frame")).to_have_text("3.00")
        tab.press("Delete")
        expect(measure(tab, "tracks")).to_have_text("4")
    assert len(table("tracks").query("abs(x - 180) < 2 and abs(y - @UPPER) < 2")) == FRAMES


def test_every_refusal_stays_in_sight(browse, track):
    track("--soma", "left")
    with browse() as tab:
        choose_axon(tab, UPPER)
        click_kymograph(tab, 30, 10)
        click_kymograph(tab, 180, 10, shift=True)
        tab.press("j")
        tab.holds("#notices", "Join in a.tif was refused. Both tracks are there")

        # A tab that has not yet heard of another's corrections asks for the same again.
        other, held = tab.another(), []
        other.route("**/api/state?*", lambda route: held.append(route))
        other.wait_until(lambda: held)
        tab.bring_to_front()
        click_kymograph(tab, 180, 30)
        tab.press("Delete")
        redraw(tab, UPPER, 5, 195)
        other.bring_to_front()
        choose_axon(other, UPPER)
        click_kymograph(other, 180, 30)
        other.press("Delete", "s")
        other.click("#axon-remove")
        other.click("#soma")
        click(other, 5, UPPER)
        for what in ("Delete", "Split", "The change of an axon", "Set soma end"):
            other.holds("#notices", f"{what} in a.tif was refused")
        held[0].continue_()
        other.unroute("**/api/state?*")
        expect(measure(other, "tracks")).to_have_text("4")
        expect(other.locator("#notices .notice")).to_have_count(4)
    assert len(Path("run/corrections/tracks.jsonl").read_bytes().splitlines()) == 3


@firefox_too
def test_joining_and_splitting_change_the_measures(browse, track):
    track("--soma", "left")
    with browse() as tab:
        tab.set_viewport_size({"width": 1024, "height": 640})
        assert tab.cut_off() == []
        click(tab, 180, UPPER)
        tab.holds("#selected", "still")
        tab.press(" ")
        expect(tab.locator("#time")).not_to_have_text("Frame 0")
        for frame in (50, 20):
            click_kymograph(tab, 10 + 2 * frame, frame)
            tab.press("s")
            tab.holds("#selected", f"–{frame - 1}")
        click_kymograph(tab, 80, 35)
        tab.press("Delete")
        tab.shows("#selection", "No track selected")
        click_kymograph(tab, 30, 10)
        click_kymograph(tab, 130, 60, shift=True)
        tab.press("j")
        tab.holds("#selected", "Bridged30 frames")
        assert_numbers_are_the_files(tab)
        assert table("track_measures")["run_length_px"].max() == pytest.approx(138, abs=6)
        assert float(measure(tab, "bridged_fraction").inner_text().rstrip("%")) > 5

        tab.reopen()
        choose_axon(tab, UPPER)
        click_kymograph(tab, 80, 35)
        tab.holds("#selected", "Bridged30 frames")
        tab.click("#axon-new")
        assert tab.cut_off() == []
        for x in (5, 195):
            click(tab, x, 40)
        tab.click("#finish")
        tab.holds("#kymograph-name", "axon 3")
    assert table("axons")["axon_length_px"].iloc[-1] == pytest.approx(190, abs=1)


def test_after_random_actions_the_numbers_are_those_of_the_files(browse, track, request):
    track("--soma", "left", names=("a.tif", "b.tif"))
    rng = np.random.default_rng(list(request.node.callspec.id.encode()))
    keys = ["ArrowUp", "ArrowDown", "]", "Control+z", "Control+z", "Control+Shift+z"]
    on_tracks = [(180, 30), (100, 30), (30, 10), (130, 60), (42, 30)]
    with browse() as tab:
        for _ in range(3):
            for chance in rng.random(8):
                y, xs = rng.choice([UPPER, LOWER]), rng.integers(5, 195, 2)
                if chance < 0.35:
                    tab.press(rng.choice(keys))
                elif chance < 0.7:
                    key = rng.choice(["Delete", "s", "j"])
                    for k, at in enumerate(rng.choice(on_tracks, 1 + (key == "j"), replace=False)):
                        tab.click_at("#kymograph", (200, FRAMES), at, stretch=True, shift=bool(k))
                    tab.press(key)
                elif chance < 0.92:
                    tab.settle()
                    tab.click(rng.choice(["#axon-redraw", "#axon-new", "#soma"]))
                    for x in xs:
                        click(tab, x, y)
                    tab.press("Enter", "Escape")
                else:
                    tab.reopen()
            assert_numbers_are_the_files(tab)
            assert all(
                " was refused" in text
                for text in tab.locator(".notice:visible[role=alert]").all_inner_texts()
            )
    assert len(Path("run/corrections/tracks.jsonl").read_bytes().splitlines()) > 4


@once
def test_doubts_show_and_tracks_made_elsewhere_are_corrected_on_a_blank_field(browse, cli):
    cli("track", write_tracks(), "--pixel-size", 1, "--interval", 0.05, *RUN)
    with browse() as tab:
        tab.holds("#doubts", "faster than any motor")
        tab.shows("#doubts", table("movies")["doubts"].item())
        expect(tab.locator("#rows .doubted")).to_have_count(1)
        tab.click_at("#image", (140, 40), (120, 20))
        tab.press("Delete")
        expect(measure(tab, "tracks")).to_have_text("2")


@once
def test_a_run_of_detect_plays_but_offers_no_correction(browse, cli):
    write_imagej("a.tif", two_axons())
    cli("detect", "a.tif", *RUN)
    with browse() as tab:
        tab.shows("#facts", f"{len(table('spots')) / FRAMES:.1f} spots a frame")
        tab.press("t", "Shift+ArrowRight")
        tab.shows("#time", "Frame 10")
        assert (
            tab.locator("aside button:visible, .tools button:visible, .notice:visible").count() == 0
        )


@once
def test_a_name_that_is_markup_shows_as_text(browse, track):
    track(names=[name := f"{HOSTILE}.tif"])
    with browse() as tab:
        tab.shows("#name", name)
        assert tab.locator("img[src=x]").count() == 0
        with tab.report() as report:
            assert name in report.inner_text("body")


@once
def test_the_browser_is_sent_to_the_page_without_the_token_on_its_command_line(track, launch):
    track()
    Path("browser.py").write_text("import sys; print('opened', sys.argv[1])")
    command = [*planted.FAINTLY, "review", "run", "--blind"]
    environment = os.environ | {"BROWSER": f"{sys.executable} browser.py %s"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            opened = next(line for line in server.stdout if "opened" in line).split()[1]
            assert Path(urlsplit(opened).path).parent.stat().st_mode & 0o077 == 0
            with launch("chromium") as context:
                (page := context.new_page()).goto(opened)
                expect(page.locator("#name")).to_contain_text("Movie")
                assert urlsplit(page.url).path.strip("/") not in opened
                expect(page.locator("#blind")).to_be_disabled()
        finally:
            server.terminate()
