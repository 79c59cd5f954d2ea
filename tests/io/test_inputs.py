from pathlib import Path

import numpy as np
import pytest
import tifffile
from format_writers import write_star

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
