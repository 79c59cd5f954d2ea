from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintly.store.stems import assign_stems


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("MotionCorr/job002/Movies/a.frames.mrc", "Movies/a.frames"),
        ("./grid 1/m 1.mrc.gz", "grid 1/m 1"),
        ("../mics/m.mrc", "__/mics/m"),
        ("/data/m.mrc", "data/m"),
        ("C:\\data\\m.mrc", "C_/data/m"),
        ("frames/", "frames"),
    ],
)
def test_stems_are_where_relion_looks(name, stem):
    assert assign_stems([name]) == {name: stem}


def test_a_later_input_never_takes_an_earlier_ones_place():
    assert assign_stems(["M.tif"], taken=["m"])["M.tif"].startswith("M-")


@given(st.sets(st.text("aA./\\: é", min_size=1, max_size=8), max_size=20))
def test_stems_differ_and_stay_inside_the_run(names):
    stems = assign_stems(names)
    assert len({stem.casefold() for stem in stems.values()}) == len(names)
    for stem in map(PurePosixPath, stems.values()):
        assert not stem.is_absolute()
        assert ".." not in stem.parts
    assert assign_stems(sorted(names, reverse=True)) == stems
