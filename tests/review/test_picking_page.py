"""The page of picks, as its user drives it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from browsing import RUN, expect, firefox_too, once
from reviewing import HOSTILE

import faintly
from faintly.store.run import locked

pytestmark = pytest.mark.slow
SIZE = planted.SHAPE[::-1]
PARTICLE, ICE = (50, 40), (200, 130)


@pytest.fixture
def pick(browse, cli):
    def run(count, *options):
        planted.write_many(count)
        assert cli("pick", "mics", *planted.DOGLFC, *RUN, *options).returncode == 0

    return run


def click(tab, point, **options):
    tab.click_at("#image", SIZE, point, **options)


def kept():
    return pd.read_csv("run/picks.csv").query("kept == 1")


def dropped():
    rows = planted.rows("run/micrographs.csv")
    return [row["micrograph"] for row in rows if row["status"] == "dropped in review"]


def ranking():
    return json.loads(Path("run/run.json").read_bytes()).get("ranking")


def assert_numbers_are_the_files(tab):
    tab.settle()
    shown = [tab.inner_text(part) for part in ("#total", "#picks", "#name")]
    listed = tab.locator("#rows output").all_inner_texts()
    tab.save()
    counts = pd.read_csv("run/micrographs.csv").set_index("micrograph")["picks"]
    name = f"mics/{shown[2]}"
    assert re.fullmatch(f"{len(kept()):,} picks? in the run", shown[0])
    assert shown[1].split()[0] == ("Dropped" if name in dropped() else str(counts[name]))
    assert listed == [str(count) for count in counts]


def test_a_drop_applies_to_the_micrograph_that_the_heading_names(browse, pick):
    pick(16)
    with browse() as tab:
        tab.press(*["ArrowRight"] * 12)
        named = tab.inner_text("#name")
        tab.press("x", "ArrowRight", "x", "x", "ArrowRight", "x")
        tab.settle("mics/m14.mrc")
        assert (named, tab.inner_text("#name")) == ("m12.mrc", "m14.mrc")
    assert dropped() == ["mics/m12.mrc", "mics/m14.mrc"]


def test_a_click_cannot_reach_a_micrograph_that_the_heading_has_left(browse, pick):
    pick(8)
    with browse() as tab:
        tab.press("End")
        click(tab, PARTICLE, button="right")
        tab.settle("mics/m7.mrc")
    picks = pd.read_csv("run/picks.csv")
    assert set(picks.query("reason == 'reviewed'")["micrograph"]) <= {"mics/m7.mrc"}


def test_reranking_learns_from_the_marks_that_show_and_no_others(browse, pick):
    pick(3)
    before = planted.outputs("run")
    with browse() as tab:
        click(tab, ICE)
        tab.holds("#hint", "press A")
        tab.press("a")
        click(tab, ICE)
        tab.shows("#marks", "1 good, 0 bad")
        click(tab, ICE, button="right")
        tab.shows("#marks", "none yet")

        tab.press("g")
        click(tab, PARTICLE, button="right")
        tab.press("x")
        click(tab, planted.PLACES[1])
        tab.press("ArrowRight")
        tab.settle("mics/m1.mrc")
        tab.shows("#marks", "none yet")
        for place in planted.PLACES:
            click(tab, place)
        tab.press("r")
        tab.holds("#ranking", "are learnt from these marks")
        assert (ranking()["good"], ranking()["bad"]) == (3, 0)

        for place in planted.PLACES:
            click(tab, place)
        tab.holds("#ranking", "marks that are gone")
        tab.click("#rank")
        tab.holds("#ranking", "Learns from your marks")
    assert ranking() is None
    star = Path("mics/m1_autopick.star")
    assert planted.outputs("run")[star] == before[star]


def test_a_refusal_stays_in_sight_and_a_lost_server_shows(browse, pick):
    pick(2)
    with browse() as tab:
        tab.press("r")
        tab.holds("#notices", "Re-rank was refused. Mark some")
        cutoff, total = tab.inner_text("#cutoff-value"), tab.inner_text("#total")
        tab.tunnel.cut = True
        tab.fill("#cutoff", tab.get_attribute("#cutoff", "max"))
        tab.holds("#notices", "Moving the cutoff was not confirmed")
        tab.shows("#status", "Not connected")
        expect(tab.locator("#lost")).to_be_visible()
        tab.shows("#cutoff-value", cutoff)
        tab.shows("#total", total)

        tab.tunnel.cut = False
        tab.shows("#status", "Files up to date")
        expect(tab.locator(".notice:visible")).to_have_count(2)
        with locked(Path("run")):
            tab.press("x")
            tab.shows("#status", "Corrections saved; files not updated")
            tab.holds("#problem", "A command is writing")
    assert dropped() == ["mics/m0.mrc"]


@pytest.mark.parametrize("limit", [(), ("--max-picks", 2)])
def test_the_total_is_that_of_the_files(browse, pick, limit):
    pick(4, *limit)
    with browse() as tab:
        click(tab, PARTICLE, button="right")
        tab.press("a")
        click(tab, ICE)
        assert_numbers_are_the_files(tab)
        tab.fill("#cutoff", "0")
        assert_numbers_are_the_files(tab)
        median = pd.read_csv("run/micrographs.csv")["picks"].median()
        with tab.report() as report:
            assert re.search(
                rf"Median picks per micrograph\s+{median:g}\s", report.inner_text("body")
            )


def test_an_open_page_follows_a_command_and_another_tab(browse, pick):
    pick(2)
    with browse() as tab:
        pick(4)
        tab.shows("#place", "1 of 4")
        tab.shows("#total", f"{len(kept())} picks in the run")
        other = tab.another()
        other.press("x")
        other.shows("#picks", "Dropped")
        tab.bring_to_front()
        tab.shows("#picks", "Dropped")


@firefox_too
def test_a_sorted_list_is_worked_through_from_its_top(browse, cli):
    for k in range(40):
        planted.write(f"mics/m{k}.mrc", k, planted.PLACES[: 1 if k == 33 else 3])
    cli("pick", "mics", *planted.DOGLFC, *RUN)
    table = pd.read_csv("run/micrographs.csv").sort_values("picks", kind="stable")
    names = [Path(name).name for name in table["micrograph"]]
    with browse() as tab:
        tab.focus("#order")
        tab.select_option("#order", "fewest")
        tab.shows("#name", "m33.mrc")
        tab.press("ArrowRight", "ArrowRight", "x", "ArrowRight")
        tab.settle()
        assert (tab.inner_text("#name"), tab.inner_text("#place")) == (names[3], "4 of 40")
        tab.reopen()
        assert (tab.inner_text("#name"), tab.input_value("#order")) == (names[3], "fewest")
        tab.press("End")
        tab.shows("#place", "40 of 40")
        tab.press("PageUp")
        assert 10 < int(tab.inner_text("#place").split()[0]) < 30
        tab.press("Home")
        tab.shows("#place", "1 of 40")
        tab.select_option("#order", "junk")
        tab.shows("#column", "junk")
        tab.holds("#rows [aria-selected=true]", f"{table['junk_fraction'].max():.1%}")


def test_the_list_sorts_by_a_measure_and_the_grade_can_be_overruled(browse, cli):
    for k in range(4):
        planted.write(f"mics/m{k}.mrc", k, planted.PLACES[: 1 if k == 0 else 3])
    cli("pick", "mics", *planted.DOGLFC, *RUN)
    before = pd.read_csv("run/micrographs.csv").set_index("micrograph")
    first = before["pick_density"].idxmax()
    with browse() as tab:
        tab.select_option("#order", "Picks per square diameter")
        tab.settle(first)
        tab.holds("#rows [aria-selected=true]", f"{before['pick_density'].max():.2f}")
        tab.press("o")
        tab.shows("#grade", f"{'Rejected' if before['accepted'][first] else 'Accepted'} by you")
        tab.save()
        after = pd.read_csv("run/micrographs.csv").set_index("micrograph")
        assert after.index[after["accepted"] != before["accepted"]].tolist() == [first]
        assert after["picks"].equals(before["picks"])
        listed = Path("run/accepted_micrographs.star").read_text()
        assert (first in listed) == after["accepted"][first]
        tab.press("o")
        expect(tab.locator("#grade")).not_to_contain_text("by you")
    assert pd.read_csv("run/micrographs.csv")["accepted"].tolist() == before["accepted"].tolist()


@firefox_too
def test_every_step_of_the_cutoff_counts_and_one_undo_takes_them_back(browse, pick):
    pick(2)
    with browse() as tab:
        start = int(tab.input_value("#cutoff"))
        tab.focus("#cutoff")
        for _ in range(12):
            tab.keyboard.press("ArrowLeft", delay=60)
        tab.settle()
        assert int(tab.input_value("#cutoff")) == start - 12
        tab.click("#undo")
        expect(tab.locator("#undo")).to_be_disabled()
        assert int(tab.input_value("#cutoff")) == start

        box = tab.locator("#cutoff").bounding_box()
        tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + 9)
        tab.mouse.down()
        tab.mouse.move(box["x"] + box["width"] / 5, box["y"] + 90, steps=5)
        tab.holds("#total", "About")
        tab.mouse.up()
        assert_numbers_are_the_files(tab)
        assert int(tab.input_value("#cutoff")) < 100
        cutoff = tab.inner_text("#cutoff-value")
        click(tab, PARTICLE)
        tab.press("r")
        tab.holds("#cutoff-note", f"Your cutoff of {cutoff} was set on other scores")


@firefox_too
def test_names_and_controls_can_be_read_in_a_small_window(browse, cli):
    name = "FoilHole_{}_Data_2210{}_2210533_20240611_1432_fractions_patch_aligned_{}_DW.mrc"
    parts = [(7712001, 532, "a01"), (7712001, 532, "a02"), (7712002, 977, "a02")]
    cli("pick", *[planted.write(name.format(*own)) for own in parts], *planted.DOGLFC, *RUN)
    with browse() as tab:
        tab.set_viewport_size({"width": 1024, "height": 640})
        tab.shows("#name", name.format(*parts[0]))
        assert tab.cut_off() == []
        rows = tab.locator("#rows .name")
        assert [text[-4:] for text in rows.all_text_contents()] == ["a01…", "a02…", "a02…"]
        assert rows.evaluate_all("(all) => all.every((e) => e.scrollWidth <= e.clientWidth)")
        assert tab.locator("#name").evaluate("(e) => e.scrollWidth <= e.clientWidth")

        tab.press("v")
        cross = tab.locator("#windows [aria-label=Bad]").first
        cross.click()
        expect(cross).to_have_attribute("aria-pressed", "true")
        expect(cross).to_have_css("background-color", "rgb(179, 56, 44)")
        assert tab.cut_off() == []


@firefox_too
def test_the_other_tools(browse, pick):
    pick(2)
    with browse() as tab:
        click(tab, PARTICLE, button="right")
        tab.press("a")
        click(tab, ICE)
        tab.shows("#marks", "1 good, 1 bad")
        picture = tab.locator("#image").screenshot
        seen = [picture()]
        for change in (
            lambda: tab.fill("#low-pass", "0.15"),
            lambda: tab.fill("#contrast", "1"),
            lambda: tab.press("+"),
            lambda: tab.drag_and_drop("#image", "#image", target_position={"x": 99, "y": 99}),
        ):
            change()
            seen.append(picture())
        assert len(set(seen)) == len(seen)
        with tab.expect_response("**/original?*") as original:
            tab.click("#original")
        assert original.value.ok
        tab.fill("#cutoff", tab.get_attribute("#cutoff", "max"))
        tab.shows("#picks", "1 pick")
        tab.click("#cutoff-reset")
        tab.press("ArrowRight", "x")
        tab.settle()
        tab.press("v")
        tab.click("#windows img")
        tab.shows("#marks", "2 good, 1 bad")
        tab.press("Control+z")
        expect(tab.locator("#windows figure.good")).to_have_count(0)
    assert set(kept()["micrograph"]) == {"mics/m0.mrc"}
    places = kept()[["x", "y"]].to_numpy()
    assert np.hypot(*(places - ICE).T).min() < 0.5
    assert np.hypot(*(places - PARTICLE).T).min() > 10


def test_after_random_actions_the_numbers_are_those_of_the_files(browse, pick, request):
    pick(4, "--max-picks", 5)
    rng = np.random.default_rng(list(request.node.callspec.id.encode()))
    keys = [*"xgba[]r", *["ArrowRight", "ArrowLeft", "Control+z"] * 2, "Control+Shift+z"]
    with browse() as tab:
        for _ in range(3):
            for chance in rng.random(14):
                if chance < 0.55:
                    tab.press(rng.choice(keys))
                elif chance < 0.88:
                    place = rng.choice([*planted.PLACES, ICE])
                    click(tab, place, button=str(rng.choice(["left", "right"])))
                elif chance < 0.96:
                    tab.fill("#cutoff", str(rng.integers(300)))
                    tab.locator("#cutoff").blur()
                else:
                    tab.reopen()
            assert_numbers_are_the_files(tab)
    assert len(Path("run/corrections/picks.jsonl").read_bytes().splitlines()) > 8


@once
def test_marking_side_views_and_reranking_changes_the_picks(browse, cli, data):
    shutil.copytree(data / "cryo/klh/images", "klh")
    labels = pd.read_csv(data / "cryo/klh/labels.csv")
    cli("pick", "klh", "--diameter", "180px", *RUN)
    marked = sorted(set(labels["micrograph"]))[:2]
    unseen = labels.query("view == 'side' and micrograph not in @marked")
    before_f1 = faintly.evaluate("run/picks.csv", unseen, within_px=45).f1
    with browse() as tab:
        for name in marked:
            tab.settle(f"klh/{name}")
            for side in labels.query("view == 'side' and micrograph == @name").itertuples():
                tab.click_at("#image", (2048, 2048), (side.x, side.y))
            tab.press("ArrowRight")
        tab.press("r")
        tab.holds("#ranking", "are learnt from these marks")
        total = tab.inner_text("#total")
    assert faintly.evaluate("run/picks.csv", unseen, within_px=45).f1 > before_f1 + 0.05
    assert total == f"{len(kept())} picks in the run"


@once
def test_a_name_that_is_markup_shows_as_text(browse, cli):
    name = planted.write(f"{HOSTILE}.mrc")
    cli("pick", name, *planted.DOGLFC, *RUN)
    with browse() as tab:
        tab.shows("#name", name)
        assert tab.locator("img[src=x]").count() == 0
        with tab.report() as report:
            assert name in report.inner_text("body")
