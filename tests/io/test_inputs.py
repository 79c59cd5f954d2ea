import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from format_writers import write_star
from PIL import Image
from scipy import ndimage

from faintly import InputError, UsageError
from faintly.io.inputs import micrograph_sources, movie_sources
from faintly.io.names import match_names
from faintly.model.micrograph import Ctf

CTFFIND = """# Output from CTFFind version 4.1.14, run on 2024-01-01 10:00:00
# Input file: {name} ; Number of micrographs: 1
# Pixel size: 1.400 Angstroms ; acceleration voltage: 200.0 keV ; spherical aberration: 1.40 mm ; amplitude contrast: 0.07
# Columns: #1 - micrograph number; #2 - defocus 1 [Angstroms]
1.000000 21000.5 20000.0 -14.5 1.5707963 0.02 4.2
"""  # noqa: E501


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def images(*names, shape=(8, 9)):
    for name in names:
        touch(name)
        tifffile.imwrite(name, np.zeros(shape, np.uint8))


def names(sources):
    return [source.name.replace("\\", "/") for source in sources]


def test_a_folder_gives_its_micrographs_in_natural_order_without_by_products():
    touch(
        *(
            f"mics/{n}"
            for n in (
                "m10.mrc",
                "m2.MRC",
                "m10_PS.mrc",
                "._m2.mrc",
                "m.log",
                "m10.jpg",
                "m3.mrc.gz",
            )
        )
    )
    assert names(micrograph_sources(["mics"])) == ["mics/m2.MRC", "mics/m3.mrc.gz", "mics/m10.mrc"]


@pytest.mark.slow
def test_ten_thousand_inputs_by_folder_list_and_glob():
    expected = [f"mics/m{number}.mrc" for number in range(10_000)]
    Path("mics").mkdir()
    for name in expected:
        Path(name).write_bytes(b"")
    Path("list.txt").write_text("\n".join(expected))
    for given in ("mics", "list.txt", "mics/*.mrc"):
        assert names(micrograph_sources([given])) == expected


def test_names_stay_as_given_and_each_file_counts_once():
    touch("a/x/m.mrc", "b/x/m.mrc", "grid 1/é [1].mrc")
    given = ["b/x/m.mrc", "./a/x/m.mrc", "a/x/m.mrc", "grid 1/é [1].mrc", "missing.mrc"]
    assert names(micrograph_sources(given)) == [given[0], given[1], *given[3:]]


def test_a_list_may_come_from_windows_and_lie_beside_its_images():
    touch("data/é 1.mrc", "data/b.mrc")
    Path("data/list.txt").write_bytes('# grid 2\r\n"é 1.mrc"\r\n\r\n b.mrc \r\n'.encode("utf-16"))
    assert [s.path for s in micrograph_sources(["data/list.txt"])] == [
        Path("data/é 1.mrc"),
        Path("data/b.mrc"),
    ]


@pytest.mark.parametrize("given", ["empty", "empty/*.mrc"])
def test_naming_nothing_is_a_wrong_call(given):
    Path("empty").mkdir()
    with pytest.raises(UsageError, match="empty"):
        micrograph_sources([given])
    assert micrograph_sources([given], allow_empty=True) == []


def test_each_micrograph_takes_its_own_optics_group_and_the_option_wins():
    optics = {
        "rlnOpticsGroup": [2, 1],
        "rlnMicrographPixelSize": [1.0, 0.885],
        "rlnVoltage": [200, 300],
    }
    rows = {"rlnMicrographName": ["Mics/a.mrc", "Mics/b.mrc"], "rlnOpticsGroup": [1, 2]}
    rows |= {"rlnDefocusU": 2e4, "rlnDefocusV": 1.9e4, "rlnCtfMaxResolution": [3.5, 9.0]}
    touch("project/Mics/a.mrc", "project/CtfFind/job003/m.star")
    write_star("project/CtfFind/job003/m.star", {"optics": optics, "micrographs": rows})
    a, b = micrograph_sources(["project/CtfFind/job003/m.star"])
    assert (a.name, a.path.exists(), a.pixel_size_a, a.ctf) == (
        "Mics/a.mrc",
        True,
        0.885,
        Ctf(2e4, 1.9e4),
    )
    assert (b.pixel_size_a, b.ctf.voltage_kv, b.optics_group, b.ctf_resolution_a) == (1, 200, 2, 9)
    assert (
        micrograph_sources(["project/CtfFind/job003/m.star"], pixel_size_a=3)[0].pixel_size_a == 3
    )


def test_relion_3_0_gives_the_pixel_size_by_detector_and_magnification():
    rows = {"rlnMicrographName": ["a.mrc"], "rlnDetectorPixelSize": 5.0, "rlnMagnification": 40_000}
    write_star("m.star", {"": rows})
    (source,) = micrograph_sources(["m.star"])
    assert (source.pixel_size_a, source.ctf) == (1.25, None)


def test_ctffind_files_give_their_micrographs_a_fit():
    touch("mics/a.mrc", "mics/b.mrc", "mics/c.mrc", "ctf/a.txt")
    Path("ctf/a.txt").write_text(CTFFIND.format(name="/scratch/a.mrc"))
    Path("ctf/a_avrot.txt").write_text(CTFFIND.format(name="/scratch/a.mrc") + "0 1 2\n")
    Path("ctf/b_PS.txt").write_text(CTFFIND.format(name="CtfFind/job005/b_PS.mrc"))
    a, b, c = micrograph_sources(["mics", "ctf/*.txt"])
    assert vars(a.ctf) == pytest.approx(vars(Ctf(21000.5, 20000, -14.5, 200, 1.4, 0.07, 90)))
    assert (a.pixel_size_a, a.ctf_resolution_a) == (1.4, 4.2)
    assert (b.ctf, b.pixel_size_a, c.ctf) == (a.ctf, None, None)  # 1.4 is its spectrum's
    with pytest.raises(InputError, match="none of which"):
        micrograph_sources(["mics/c.mrc", "ctf/a.txt"])


def test_a_folder_of_frames_is_one_movie_and_each_stack_is_its_own():
    images(*(f"frames/t{number}.tif" for number in (10, 9, 1)))
    images("stacks/m1.tif", "stacks/m2.tif", shape=(5, 8, 9))
    frames, *stacks = movie_sources(["frames", "stacks"])
    assert (frames.name, [p.name for p in frames.paths]) == (
        "frames",
        ["t1.tif", "t9.tif", "t10.tif"],
    )
    assert names(stacks) == ["stacks/m1.tif", "stacks/m2.tif"]


def test_loose_frames_stop_the_call_and_it_offers_both_readings():
    images("frames/t1.tif", "frames/t2.tif")
    with pytest.raises(UsageError, match=r"name their folder, frames\..*--separate"):
        movie_sources(["frames/t1.tif", "frames/t2.tif"])
    for given in ("frames", "frames/*"):
        assert names(movie_sources([given], separate=True)) == ["frames/t1.tif", "frames/t2.tif"]


@pytest.mark.parametrize(
    ("files", "lengths"),
    [
        ([f"cell{m}_{t:03}.tif" for m in (1, 2) for t in range(3)], [3, 3]),
        ([f"exp_s{m}_t{t}.tif" for m in (1, 2) for t in (1, 2, 10)], [3, 3]),
        ([f"a01s0{m}{t:03}.tif" for m in (2, 3) for t in range(1, 5)], [4, 4]),
        ([f"{m}/t{t}.tif" for m in ("wt", "ko") for t in range(2)], [2, 2]),
        (["12-00-58.tif", "12-00-59.tif", "12-01-00.tif", "12-01-01.tif"], [4]),
        (["control.tif", "mutant.tif"], [1, 1]),
    ],
)
def test_movies_that_share_a_folder_are_not_joined(files, lengths):
    images(*(f"data/{name}" for name in files))
    sources = movie_sources(["data"])
    assert [len(source.paths) for source in sources] == lengths
    assert len(set(names(sources))) == len(lengths)


@pytest.mark.parametrize(
    ("typed", "known", "expected"),
    [
        (["M1"], ["mics/m1.mrc", "mics/m10.mrc"], {"M1": "mics/m1.mrc"}),
        (["C:\\b\\m.mrc"], ["a/m.mrc", "b/m.mrc"], {"C:\\b\\m.mrc": "b/m.mrc"}),
        (["a/m.mrc", "b/m.mrc"], ["x/a/m.mrc"], {"a/m.mrc": "x/a/m.mrc"}),
        (["m.tif"], ["a/m.mrc", "a/m.tif"], {"m.tif": "a/m.tif"}),
        (["03.13.02"], ["03.13.02.png", "03.13.png"], {"03.13.02": "03.13.02.png"}),
        (["e\u0301.tif"], ["é.ome.tif"], {"e\u0301.tif": "é.ome.tif"}),
        ([f"J1/{'0' * 21}_m.mrc"], ["m.mrc"], {f"J1/{'0' * 21}_m.mrc": "m.mrc"}),
        (["frames"], ["wt/frames/"], {"frames": "wt/frames/"}),
    ],
)
def test_names_match_on_as_much_of_their_path_as_they_share(typed, known, expected):
    assert match_names(typed, known) == expected


def test_an_ambiguous_name_is_never_guessed():
    for sides in ((["m.mrc"], ["a/m.mrc", "b/m.mrc"]), (["a/m.mrc", "b/m.mrc"], ["m.mrc"])):
        with pytest.raises(InputError, match=r"m\.mrc could mean a/m\.mrc or b/m\.mrc"):
            match_names(*sides)


def test_folders_that_contradict_are_no_match():
    movies = ["exp/control/m4.tif", "exp/mutant/m5.tif"]
    assert match_names(["mutant/m4.tif"], movies) == {}
    assert match_names(["mutant/m4.tif"], movies[:1], strict=True) == {}
    assert match_names(["day2/wt/m.tif", "day1/wt/n.tif"], ["day1/wt/m.tif"]) == {}
    assert match_names(["labels/m4"], movies) == {"labels/m4": movies[0]}
    typed = "D:\\data\\control\\m4.tif"
    assert match_names([typed], movies, strict=True) == {typed: movies[0]}


def test_thousands_of_files_of_one_name_each_find_their_own():
    known = [f"data/grid{number}/m.mrc" for number in range(3000)]
    typed = [name.removeprefix("data/").removesuffix(".mrc") for name in known]
    assert match_names(typed, known) == dict(zip(typed, known, strict=True))


def test_of_one_exposures_files_only_the_dose_weighted_sum_is_listed_however_they_are_named():
    endings = ("", "_DW", "_DWS", "_EVN", "_PS")
    files = [*(f"mics/a{ending}.mrc" for ending in endings), "mics/b_DW.mrc", "mics/b_DWS.mrc"]
    touch(*files, "mics/c.mrc")
    Path("list.txt").write_text("\n".join([*files, "mics/c.mrc"]))
    for given in (["mics"], ["mics/*.mrc"], [*files, "mics/c.mrc"], ["list.txt"]):
        found = names(micrograph_sources(given, note=(notes := []).append))
        assert found == ["mics/a_DW.mrc", "mics/b_DW.mrc", "mics/c.mrc"]
        assert "Left out 5 files" in notes[0]
    assert names(micrograph_sources(["mics/*_DWS.mrc"])) == ["mics/a_DWS.mrc", "mics/b_DWS.mrc"]


def test_micrographs_in_subfolders_are_not_passed_over_in_silence():
    touch("mics/overview.png", "mics/grid1/m.mrc")
    micrograph_sources(["mics"], note=(notes := []).append)
    assert "grid1" in notes[0]


def test_a_folder_gives_the_movies_at_every_depth_but_not_a_runs_or_a_stray_picture():
    movies = ["exp/top.tif", "exp/day1/m.tif", "exp/day3/cell1/m.tif"]
    images(*movies, "exp/run/kymograph.tif", "exp/.trash/m.tif", shape=(5, 8, 9))
    touch("exp/run/run.json")
    Image.new("L", (9, 8)).save("exp/overview.png")
    Path("exp/day1/up").symlink_to("..", target_is_directory=True)
    assert names(movie_sources(["exp"], note=(notes := []).append)) == movies
    assert "overview.png" in notes[0]
    assert "exp/overview.png" in names(movie_sources(["exp"], separate=True))


def test_simulated_movies_in_subfolders_are_inputs(cli):
    cli("simulate", "movie", "--frames", 5, "--objects", 2, "-j", 1, "-o", "study/a")
    assert names(movie_sources(["study"])) == ["study/a/movie.tif"]


@pytest.mark.parametrize(("step_px", "movies"), [(0, 1), (6, 1), (None, 6)])
def test_numbered_images_are_frames_only_if_they_show_one_scene(step_px, movies):
    random = np.random.default_rng(0)
    start, heading = random.uniform(0, 256, (2, 40)), random.normal(size=(2, 40))
    Path("data").mkdir()
    for number in range(6):
        moved = start + number * (step_px or 0) * heading / np.hypot(*heading)
        y, x = random.uniform(0, 256, (2, 40)) if step_px is None else moved
        spots = np.zeros((256, 256))
        spots[y.astype(int) % 256, x.astype(int) % 256] = 1500
        image = random.poisson(20 + ndimage.gaussian_filter(spots, 1.5))
        tifffile.imwrite(f"data/image{number}.tif", image.astype(np.uint16))
    assert len(movie_sources(["data"])) == movies


@pytest.mark.parametrize(
    ("folder", "movies"),
    [("spots-on-cells/images", 6), ("axon-mitochondria/frames", 1), ("axon-vesicles/frames", 1)],
)
def test_real_frames_are_told_from_real_unrelated_images(data, folder, movies):
    assert len(movie_sources([data / "live" / folder])) == movies


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only UTF-8 in names")
def test_a_star_file_finds_a_name_in_latin_1_and_may_be_in_utf_16():
    touch(older := os.fsdecode(b"caf\xe9.mrc"), "th\xe9.mrc")
    write_star("old.star", {"": {"rlnMicrographName": [older]}})
    Path("new.star").write_text("data_\nloop_\n_rlnMicrographName\nth\xe9.mrc\n", "utf-16")
    assert names(micrograph_sources(["old.star", "new.star"])) == [older, "th\xe9.mrc"]
