"""A command and its function give the same results, for every method and option."""

import inspect
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import planted
import pytest
import starfile

import faintly
from faintly.cli import pick as pick_command
from faintly.errors import as_flags
from faintly.model.picking import METHODS

SIZE = {"diameter_px": 32}
QUICK = SIZE | {"method": "doglfc"}
slow = pytest.mark.slow
CASES = [
    SIZE,
    QUICK | {"threshold": 9, "max_picks": 7, "overlap": 0.5, "filter_scale": 0.7, "bright": True},
    QUICK | {"examples": "examples.csv", "examples_complete": True, "threshold": 0.7},
    SIZE | {"method": "doglfc-affinity", "max_picks": 9},
    {"method": "dog", "diameter_a": 160, "pixel_size_a": 5},
    QUICK | {"max_ctf_resolution_a": 6},
]
SLOW_CASES = [
    {},
    SIZE | {"examples": "examples.csv"},
    SIZE | {"references": "disk.mrcs"},
    SIZE | {"method": "template", "references": "disk.mrcs"},
    SIZE | {"method": "doglfc-centred"},
    SIZE | {"method": "doglfc-template"},
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    from faintly.cryo.simulation.micrographs import Specimen

    folder, specimen = tmp_path_factory.mktemp("project"), Specimen((320, 384), 32, contrast=2)
    made = [specimen.micrograph(index) for index in range(3)]
    for index, one in enumerate(made):
        mrcfile.write(folder / f"m{index}.mrc", one.pixels, voxel_size=2)
    planted.write_list(folder / "ctf.star", ["m0.mrc", "m1.mrc", "m2.mrc"], fits_a=[3, 4, 9])
    examples = pd.DataFrame({"micrograph": "m0.mrc", "x": made[0].x, "y": made[0].y})
    examples.to_csv(folder / "examples.csv", index=False)
    disk = np.hypot(*np.indices((48, 48)) - 24) < 13
    mrcfile.write(folder / "disk.mrcs", disk[None].astype(np.float32))
    return folder


@pytest.fixture
def run(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    return tmp_path / "run"


def flags(options):
    for name, value in options.items():
        yield as_flags(f"`{name}`")
        if value is not True:
            yield f"{value}px" if name == "diameter_px" else value


def assert_same(table, run):
    written = pd.read_csv(run / "picks.csv", dtype={"view": "Int64", "reason": str})
    written = written.fillna({"reason": ""})
    assert list(table) == list(written)
    assert len(table) > 10
    for column in ("micrograph", "kept", "reason"):
        assert table[column].tolist() == written[column].tolist()
    assert table["view"].equals(written["view"])
    np.testing.assert_allclose(table[["x", "y"]], written[["x", "y"]], atol=0.0051)
    np.testing.assert_allclose(table["score"], written["score"], atol=1e-4)


@pytest.mark.parametrize(
    "options", CASES + [pytest.param(case, marks=slow) for case in SLOW_CASES], ids=str
)
def test_pick_and_its_saved_model(cli, run, options):
    assert cli("pick", "ctf.star", *flags(options), "-o", run, "-j", 1).returncode == 0
    assert_same(faintly.pick("ctf.star", **options), run)
    saved = {"model": run} | {k: options[k] for k in options.keys() & {"pixel_size_a", "max_picks"}}
    again = run.with_name("again")
    assert cli("pick", "ctf.star", *flags(saved), "-o", again, "-j", 1).returncode == 0
    assert_same(faintly.pick("ctf.star", **saved), again)


def test_the_cases_cover_every_method_and_option():
    cases = CASES + SLOW_CASES
    assert {case.get("method", "auto") for case in cases} == set(METHODS)
    parameters = set(inspect.signature(faintly.pick).parameters) - {"images", "jobs", "executor"}
    assert parameters == {name for case in cases for name in case} | {"model"}
    command = set(inspect.signature(pick_command.pick).parameters)
    only_for_runs = {"context", "micrographs", "output", "watch", "stop_after_idle"}
    only_for_runs |= {"jobs", "scheduler", "overwrite"}
    assert {as_flags(f"`{name}`") for name in command - only_for_runs} == {
        as_flags(f"`{name}`") for name in parameters
    }


def test_rank_and_extract(cli, run):
    cli("pick", "ctf.star", *flags(QUICK), "-o", run, "-j", 1)
    table = faintly.rank(run, "examples.csv", threshold=0.6, max_picks=12)
    limits = ("--threshold", 0.6, "--max-picks", 12)
    assert cli("rank", run, "--examples", "examples.csv", *limits, "-j", 1).returncode == 0
    assert_same(table, run)
    assert cli("extract", run, "--box", 48, "--scale-to", 24, "-o", run / "cut").returncode == 0
    names = starfile.read(run / "cut/particles.star")["particles"]["rlnImageName"]
    stacks = [mrcfile.read(path) for path in dict.fromkeys(names.str.split("@").str[1])]
    windows = faintly.extract("ctf.star", run, box_px=48, scale_to_px=24)
    np.testing.assert_allclose(windows, np.concatenate(stacks), atol=1e-5)


@slow
def test_cleaning_another_pickers_coordinates(cli, run):
    examples = ("--examples", "examples.csv", "--diameter", "32px")
    assert cli("rank", "examples.csv", "--micrographs", ".", *examples, "-o", run).returncode == 0
    assert_same(faintly.rank("examples.csv", "examples.csv", images=".", **SIZE), run)


@pytest.mark.parametrize("method", ["auto", "doglfc"])
def test_moving_the_cutoff_gives_what_picking_with_it_would(cli, run, method):
    pick = ("pick", "ctf.star", *flags(SIZE), "--method", method, "-j", 1)
    cli(*pick, "-o", run)
    usual = (run / "picks.csv").read_text()
    scores = pd.read_csv(run / "picks.csv").query("kept == 1")["score"]
    for limits in (("--threshold", scores.median() + 1e-3), ("--threshold", 0.3, "--max-picks", 5)):
        assert cli("rank", run, *limits).returncode == 0
        cli(*pick, *limits, "-o", run.with_name("direct"), "--overwrite")
        assert (run / "picks.csv").read_text() == (run.parent / "direct/picks.csv").read_text()
    assert cli("rank", run, "--undo").returncode == 0
    assert (run / "picks.csv").read_text() == usual


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"overlap": 3}, "overlap"),
        ({"max_picks": 2.5}, "max_picks"),
        ({"threshold": "high"}, "threshold"),
        ({"diameter_px": "24px"}, "diameter_px"),
        ({"diameter_px": -1}, "diameter_px"),
        ({"diameter_a": 100}, "pixel_size_a"),
        ({"pixel_size_a": 0}, "pixel_size_a"),
        ({"method": "template"}, "references"),
        (QUICK | {"jobs": 0}, "jobs"),
    ],
)
def test_an_error_in_python_names_the_parameter_and_no_flag(options, name):
    with pytest.raises(faintly.UsageError, match=f"`{name}`") as caught:
        faintly.pick(planted.image(), **options)
    assert "--" not in str(caught.value)


def test_ordinary_arguments_work_or_are_refused():
    def places(images):
        table = faintly.pick(images, diameter_px=np.int64(24), method="doglfc")
        return table[table.kept][["x", "y"]].to_numpy().T

    image = planted.image()
    lazy = pytest.importorskip("dask.array").from_array(image, chunks=64)
    for images in (lazy, lazy[None], iter([image]), np.asfortranarray(image), pd.DataFrame(image)):
        planted.assert_at(*places(images))
    for images in (None, [], image[0], image.astype(complex), np.zeros((0, 9)), Path("absent.mrc")):
        with pytest.raises(faintly.FaintlyError):
            places(images)
