import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faintly
from faintly.report.comparison import comparison_figure, p_text, sensitivity_figure
from faintly.report.methods import findings

KNOWN = {"soma": "left", "pixel_size_um": 0.2, "interval_s": 1, "sensitivity": False}
SPEEDS = {"w1": (4, 4.4), "w2": (3.6,), "w3": (4.6,), "m1": (2, 2.2), "m2": (2.4,), "m3": (1.8,)}


def movie(name, speed):
    """One object going right at `speed`, one going left at 3 px a frame, and one standing."""
    frame = np.tile(np.arange(30), 3)
    x = np.repeat([0, 200, 100], 30) + frame * np.repeat([speed, -3, 0], 30)
    return pd.DataFrame(
        {"movie": name, "track": np.repeat([0, 1, 2], 30), "frame": frame, "x": x, "y": 5}
    )


@pytest.fixture(scope="module")
def study():
    rows = [
        (f"data/{animal}_{k}.tif", "wild type" if animal[0] == "w" else "mutant", animal, speed)
        for animal, speeds in SPEEDS.items()
        for k, speed in enumerate(speeds)
    ]
    sheet = pd.DataFrame(rows, columns=["movie", "condition", "animal", "speed"])
    return pd.concat(map(movie, sheet.movie, sheet.pop("speed"))), sheet


def row(result, measure="anterograde_speed_um_s"):
    return result.statistics.set_index("measure").loc[measure]


def test_the_animal_is_the_unit(study):
    result = faintly.compare(*study, **KNOWN)
    test, scipy = row(result), stats.ttest_ind([2.1, 2.4, 1.8], [4.2, 3.6, 4.6], equal_var=False)
    assert (test.reference, test.n_reference, test.n_condition) == ("wild type", 3, 3)
    assert test.p == pytest.approx(scipy.pvalue, rel=1e-3)
    assert test.difference == pytest.approx(0.2 * (2.1 - 12.4 / 3), rel=1e-3)
    assert test.p < test.p_adjusted < 0.05
    assert not row(result, "retrograde_speed_um_s").significant


def test_with_no_animals_the_movie_is_the_unit_and_it_says_so(study):
    result = faintly.compare(study[0], study[1].drop(columns="animal"), **KNOWN)
    assert (result.unit, row(result).n_reference) == ("movie", 4)
    assert "each movie counts as an independent sample" in result.notes[0]


def test_an_animal_in_both_conditions_is_paired(study):
    result = faintly.compare(study[0], study[1].assign(animal=study[1].animal.str[1]), **KNOWN)
    assert (row(result).test, row(result).pairs) == ("paired t", 3)
    assert "Paired" in result.notes[0]


def test_strays_on_either_side_are_named(study):
    sheet = study[1].replace({"data/w1_1.tif": "typo.tif", "data/m1_1.tif": "M1_1"})
    assert faintly.compare(study[0], sheet, **KNOWN).notes == [
        "Rows of the sheet with no movie: typo.tif.",
        "Movies with no row in the sheet: data/w1_1.tif.",
    ]


def test_the_sheet_sets_a_movies_side_and_calibration(study):
    sheet = study[1].assign(soma="", pixel_size_um=np.nan)
    sheet.loc[2, ["soma", "pixel_size_um"]] = "Right", 0.1
    movies = faintly.compare(study[0], sheet, **KNOWN).movies
    assert movies.anterograde_speed_um_s[1:3].tolist() == pytest.approx([0.88, 0.3], rel=1e-3)


def test_with_nothing_known_speeds_have_no_direction_and_are_in_pixels(study):
    result = faintly.compare(*study)
    assert [m.column for m in result.measures if m.primary] == ["motile_fraction", "speed_px_frame"]
    assert row(result, "speed_px_frame").mean_condition == pytest.approx((2.1 + 3) / 2, rel=1e-3)
    assert set(result.sensitivity.pause) == {"noise", "0.25 px/frame", "0.5 px/frame"}


def test_sensitivity_shows_a_difference_that_a_threshold_makes(study):
    result = faintly.compare(*study, **KNOWN | {"sensitivity": True, "motile": "6um"})
    fraction = result.sensitivity.query("measure == 'motile_fraction'").groupby("motile").difference
    assert fraction.mean()[["6 µm", "15 µm"]].tolist() == pytest.approx([0, -1 / 3])
    used = result.sensitivity.query("used").reset_index()[result.statistics.columns]
    pd.testing.assert_frame_equal(used, result.statistics)
    assert "significant under 9 of 12 pairs" in findings(result)[1]


def test_three_conditions_give_every_pair_or_those_with_the_control(study):
    sheet = study[1].assign(condition=list("aabbcccb"), animal="")
    for control, pairs in ((None, ["ab", "ac", "bc"]), ("c", ["ca", "cb"])):
        tests = row(faintly.compare(study[0], sheet, control=control, **KNOWN))
        assert (tests.reference + tests.condition).tolist() == pairs


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"condition": "same"}, {}, "needs two conditions, but only same"),
        ({"condition": ["WT", "wt", *"aabbbb"]}, {}, "only in letter case"),
        ({"condition": ["wt", "wt.", *"aabbbb"]}, {}, "'wt.' differs"),
        ({"animal": ["1", "1.0", *"abcdef"]}, {}, "'1.0' differs"),
        ({"animal": ["n/a", *"abcdefg"]}, {}, "no animal for data/w1_0.tif"),
        ({"interval_min": 2}, {}, "interval_min is not understood"),
        ({"animal": ["", *"abcdefg"]}, {}, "no animal for data/w1_0.tif"),
        ({"soma": "north"}, {}, "the soma is 'north'"),
        ({"soma": "roi-start"}, {}, "needs lines drawn"),
        ({"interval_s": -1}, {}, "above zero"),
        ({"pixel_size_um": [0.2] + [None] * 7}, {"pixel_size_um": None}, "cannot be compared"),
        ({"movie": "w1_0"}, {}, "two rows for data/w1_0.tif"),
        ({}, {"primary": ["sped"]}, "not a measure"),
        ({}, {"primary": ["anterograde_flux"], "soma": None}, "needs the cell body's side"),
        ({}, {"control": "wt"}, "not one of: wild type, mutant"),
    ],
)
def test_what_is_wrong_is_named(study, changes, options, message):
    with pytest.raises(faintly.FaintlyError, match=message):
        faintly.compare(study[0], study[1].assign(**changes), **KNOWN | options)


def test_a_sheet_as_people_save_it(study, tmp_path):
    sheet = study[1].assign(size=0.2, dt="500,0", side="LEFT")
    sheet.columns = [
        "File name",
        "Genotype",
        "Mouse ID",
        "Pixel size (µm)",
        "Interval (ms)",
        "Soma side",
    ]
    text = "Imaging, week 3\n\n" + sheet.to_csv(sep=";", index=False)
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8-sig")
    sheet.to_excel(tmp_path / "sheet.xlsx", index=False, startrow=2)
    for name in ("sheet.csv", "sheet.xlsx"):
        result = faintly.compare(study[0], tmp_path / name, sensitivity=False)
        assert row(result).mean_condition == pytest.approx(2.1 * 0.2 / 0.5, rel=1e-3)


@pytest.mark.slow
def test_names_stay_text_in_the_figures_and_a_group_without_movers_is_drawn(study):
    tracks, sheet = study
    tracks = tracks[(tracks.track == 2) | tracks.movie.str.contains("/w")]
    sheet = sheet.replace({"mutant": r"$\x$<b>", "wild type": "野生型"})
    result = faintly.compare(tracks, sheet, **KNOWN | {"sensitivity": True})
    for draw in (comparison_figure, sensitivity_figure):
        svg = draw(result)["svg"].decode()
        assert r"$\x$&lt;b&gt;" in svg
        assert "野生型" in svg


def test_a_p_value_never_rounds_across_the_line():
    texts = [p_text(p) for p in (0.04996, 0.0496, 0.2, 1e-7, 1)]
    assert texts == ["P < 0.05", "P = 0.0496", "P = 0.20", "P < 0.0001", "P > 0.99"]
