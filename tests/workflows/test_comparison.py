import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import faintly
from faintly.io.tables.workbook import workbook_bytes
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.report import style
from faintly.report.comparison import comparison_figure, p_text
from faintly.report.comparison_labels import fit_labels
from faintly.report.comparison_supplements import sensitivity_figure
from faintly.report.comparison_workbook import workbook_sheets
from faintly.report.methods import Provenance, findings, methods_text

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
        ({"pixel_size_um": 200}, {}, "line 0: a pixel size of 200 µm .* in nm, that is 0.2"),
        ({"treatment": list("abababab")}, {}, "has the columns condition and treatment"),
        ({}, {"by": "sex"}, "no column sex to compare by. It has condition"),
        ({"sex": list("ffffmmmm")}, {"by": "condition,sex"}, "cannot be told apart"),
        ({}, {"phases": "a=0:10s,b=5:6min"}, "No movie has a frame in the phase b"),
        ({}, {"primary": ["co-transport fraction"]}, "two channels"),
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


def test_a_table_is_read_as_a_file_is(study):
    sheet = study[1].set_axis(["File", "Genotype", "Mouse"], axis=1)
    sheet.loc[:1, "Mouse"] = "Zo\u00eb", "Zoe\u0308"  # as Windows and macOS spell it
    result = faintly.compare(study[0], sheet, **KNOWN)
    assert (result.unit, row(result).n_reference) == ("animal", 3)


def test_a_row_is_never_given_a_movie_from_another_folder(study):
    sheet = study[1].replace({"data/m1_1.tif": "mutant/m1_1.tif"})
    result = faintly.compare(study[0], sheet, **KNOWN)
    assert result.notes[0] == "Rows of the sheet with no movie: mutant/m1_1.tif."


def test_a_sheet_gives_each_cell_body_as_a_point(study, tmp_path):
    sheet = study[1].assign(soma_x=["-20"] * 7 + ["400,5"], soma_y=5)
    (tmp_path / "s.csv").write_text("Movie list\n" + sheet.to_csv(sep=";", index=False))
    result = faintly.compare(study[0], tmp_path / "s.csv", **KNOWN, distance_bin=10)
    speeds = result.movies.anterograde_speed_um_s[-2:].tolist()
    assert speeds == pytest.approx([0.2 * 2.4, 0.2 * 3], rel=1e-3)
    near = result.distances.query("animal == 'w2' and start_um == 10")
    assert near.anterograde_speed_um_s.tolist() == pytest.approx([0.2 * 3.6], rel=1e-3)


@pytest.fixture(scope="module")
def rescue():
    """A drug restores a mutant's speed."""
    means = {("wt", "no"): 4, ("wt", "yes"): 4, ("ko", "no"): 2, ("ko", "yes"): 4}
    rows = [
        (f"{genotype}-{drug}-{k}", genotype, drug, mean + 0.1 * k)
        for (genotype, drug), mean in means.items()
        for k in range(3)
    ]
    sheet = pd.DataFrame(rows, columns=["movie", "genotype", "treatment", "speed"])
    sheet["animal"] = "=" + sheet.movie
    tracks = pd.concat(map(movie, sheet.movie, sheet.pop("speed")))
    return tracks, sheet, faintly.compare(tracks, sheet, by="Genotype, treatment", **KNOWN)


def test_two_factors_give_their_effects_and_the_pairs_that_differ_in_one(rescue):
    result = rescue[2]
    effects = result.effects.query("measure == 'anterograde_speed_um_s'")
    assert effects.effect.tolist() == ["genotype", "treatment", "genotype × treatment"]
    assert effects.f.tolist() == pytest.approx([300] * 3, rel=1e-3)
    assert effects.significant.all()
    pairs = row(result)
    assert list(zip(pairs.reference, pairs.condition, pairs.significant, strict=True)) == [
        ("wt / no", "wt / yes", False),
        ("wt / no", "ko / no", True),
        ("wt / yes", "ko / yes", False),
        ("ko / no", "ko / yes", True),
    ]
    assert pairs.p_adjusted.min() >= effects.p_adjusted.min()
    text = methods_text(result, Provenance({}, imported=True, drawn=False, corrected=0))
    assert "genotype and treatment, and their interaction, were tested by two-way ANOVA" in text


def test_a_factor_is_never_pooled_in_silence(rescue):
    tracks, sheet, _ = rescue
    with pytest.raises(faintly.UsageError, match=r"genotype and treatment\. Say which .* `by`"):
        faintly.compare(tracks, sheet, **KNOWN)
    pooled = faintly.compare(tracks, sheet, by="genotype", **KNOWN)
    assert "differ in treatment are pooled" in pooled.notes[0]
    partial = faintly.compare(tracks, sheet[3:], by=["genotype", "treatment"], **KNOWN)
    assert partial.notes[-1].startswith("No movie is wt / no")
    assert (partial.effects.p.isna().all(), len(row(partial))) == (True, 2)
    named = sheet.assign(condition=sheet.genotype + sheet.treatment)
    assert len(faintly.compare(tracks, named, **KNOWN).conditions) == 4


def test_the_workbook_is_laid_out_for_prism_and_keeps_names_as_text(rescue):
    book = openpyxl.load_workbook(io.BytesIO(workbook_bytes(workbook_sheets(rescue[2], "Text"))))
    assert book.sheetnames[:2] == ["a Motile fraction", "b Anterograde speed"]
    rows = list(book["b Anterograde speed"].values)
    assert rows[3][:7] == (None, "wt", None, None, "ko", None, None)
    assert [row[0] for row in rows[4:6]] == ["no", "yes"]
    assert rows[4][1:7] == pytest.approx((0.8, 0.82, 0.84, 0.4, 0.42, 0.44), rel=1e-3)
    assert rows[8][1::3] == ("wt / no", "wt / yes", "ko / no", "ko / yes")
    assert rows[10][7:10] == pytest.approx((0.4, 0.42, 0.44), rel=1e-3)
    name = book["b Anterograde speed"]["B10"]
    assert (name.value, name.data_type) == ("=wt-no-0", "s")


def test_phases_are_paired_within_each_animal(study):
    tracks, sheet = study
    slowed = tracks.groupby(["movie", "track"]).x.diff().fillna(tracks.x)
    slowed *= np.where(tracks.frame > 15, 0.5, 1)
    tracks = tracks.assign(x=slowed.groupby([tracks.movie, tracks.track]).cumsum())
    options = KNOWN | {"phases": "before=0:15s,drug=15:30s"}
    alone = row(faintly.compare(tracks, sheet.drop(columns="condition"), **options))
    assert (alone.reference, alone.test, alone.pairs) == ("before", "paired t", 6)
    assert alone.change_percent == pytest.approx(-50, abs=0.1)
    both = faintly.compare(tracks, sheet, **options)
    assert row(both).test.tolist() == ["paired t", "Welch t", "Welch t", "paired t"]
    assert both.effects.query("measure == 'anterograde_speed_um_s'").test.eq("mixed ANOVA").all()


def test_each_channel_and_their_cotransport_are_tested(study):
    tracks, sheet = study
    # The second label is on both movers in the wild type, and on one in the mutant.
    second = tracks[tracks.movie.str.contains("/w") | (tracks.track > 0)]
    both = pd.concat([tracks.assign(channel="GFP"), second.assign(channel="RFP")])
    result = faintly.compare(both, sheet, **KNOWN)
    tests = row(result, "cotransport_fraction").set_index("channel")
    assert tests.primary.all()
    assert tests.difference.to_dict() == pytest.approx({"GFP": -0.5, "RFP": 0}, abs=0.02)
    assert row(result).set_index("channel").n_condition.to_dict() == {"GFP": 3, "RFP": 0}
    assert result.cotransport.difference.min() > 0.4


@pytest.mark.parametrize(("every", "frames"), [(5, 150), (1, 50)])
def test_an_interval_or_a_duration_does_not_pass_for_an_effect(every, frames):
    scene = {"shape": (60, 1000), "axons": 1, "objects": 40, "jitter_px": 0.3, "frames": 150}
    tables, rows = [], []
    for seed in range(2):
        tracks = simulate_movie(Scene(seed=seed, **scene)).truth[["track", "frame", "x", "y"]]
        tables.append(tracks.assign(movie=f"whole{seed}"))
        rows.append((f"whole{seed}", "whole", 1))
        for first in range(0, 150, frames):
            part = tracks[tracks.frame.between(first, first + frames - 1)].query(
                f"frame % {every} == 0"
            )
            tables.append(part.assign(movie=f"{seed}-{first}", frame=(part.frame - first) // every))
            rows.append((f"{seed}-{first}", "part", every))
    sheet = pd.DataFrame(rows, columns=["movie", "condition", "interval_s"])
    result = faintly.compare(pd.concat(tables), sheet, **KNOWN)
    assert len(result.evened) == 1
    change = result.statistics.set_index("measure").change_percent
    columns = ["motile_fraction", "run_length_um", "pauses_per_min", "anterograde_speed_um_s"]
    assert change[columns].abs().max() < 3


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (["WT", "KO"], ["WT", "KO"]),
        ([f"D42-Gal4>UAS-mitoGFP, {end}" for end in ("LacZ", "TDP43")], ["…LacZ", "…TDP43"]),
        (["a" * 40 + "1", "a" * 40 + "2"], ["1", "2"]),
    ],
)
def test_long_names_are_told_apart_and_given_whole(names, texts):
    with style.figure(1, 1):
        labels = fit_labels(names, 0.55, inner=True)
    assert list(labels.texts.values()) == texts
    assert all(name in " ".join([*texts, *labels.key]) for name in names)


def test_a_font_is_found_for_japanese():
    fonts, missing = style.fonts_for("野生型ノックアウト µm")
    assert fonts
    assert not missing
