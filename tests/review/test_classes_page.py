"""The page of 2D classes."""

from pathlib import Path

import pandas as pd
import pytest
import starfile
from browsing import RUN, expect, firefox_too
from planted_stacks import planted_stack

pytestmark = pytest.mark.slow


def assert_numbers_are_the_files(tab):
    tab.settle()
    shown = tab.locator("#selection dd").all_inner_texts()
    pressed = tab.locator("#classes [aria-pressed=true] b").all_inner_texts()
    tab.save()
    selected = starfile.read("run/selected.star")["particles"]
    assert shown[1] == f"{len(selected)} of 300"
    assert sorted(map(int, pressed)) == sorted(set(selected["rlnClassNumber"]))
    return [int(number) for number in pressed]


@firefox_too
def test_a_click_keeps_or_rejects_a_class(browse, cli):
    planted_stack(300, views=3, snr=0.3).write(Path("stack.star"))
    assert cli("classify", "stack.star", "--classes", 5, *RUN).returncode == 0
    kept = set(pd.read_csv("run/classes.csv").query("kept == 1")["class_number"])
    with browse() as tab:
        tiles = tab.locator("#classes button")
        for place in (0, 1, 1, 4):
            tiles.nth(place).click()
        assert set(assert_numbers_are_the_files(tab)) == kept ^ {1, 5}
        expect(tiles.first).to_contain_text("Rejected by you")
        tab.click("#reject-all")
        tiles.nth(2).click()
        tab.reopen()
        assert assert_numbers_are_the_files(tab) == [3]

        assert cli("classify", "run", "--keep", "1,2").returncode == 0
        tab.holds("#selection", "2 of 5")
        tab.press("Control+z")
        assert assert_numbers_are_the_files(tab) == [3]
