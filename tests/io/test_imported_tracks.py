"""Other programs' tables of tracks, in their own units."""

import pytest

from faintly import InputError
from faintly.io.coordinates.tracks import read_tracks

EXPECTED = [[3, 10, 5], [4, 12.5, 5], [6, 17.5, 6]]
TRACKMATE = """LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME
Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame
Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame
,,,(quality),(micron),(micron),(micron),(sec),
ID2,2,0,5,3.5,1.2,0,3.0,6
ID0,0,0,5,2.0,1.0,0,1.5,3
ID9,9,,5,8.0,8.0,0,1.5,3
ID1,1,0,5,2.5,1.0,0,2.0,4
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **given):
        (tmp_path / name).write_text(text, encoding="utf-8")
        tracks = read_tracks(tmp_path / name, **given)
        return tracks[["frame", "x", "y"]].round(6).to_numpy().tolist(), tracks.attrs

    return read


@pytest.mark.parametrize("text", [TRACKMATE, TRACKMATE.replace(",", ";").replace(".", ",")])
def test_trackmates_spots_in_microns_need_the_pixel_size(read, text):
    rows, known = read(text, pixel_size_um=0.2)
    assert (rows, known) == (EXPECTED, {"pixel_size_um": 0.2, "interval_s": 0.5, "converted": True})
    with pytest.raises(InputError, match=r"not pixels\. Give `pixel_size_um`.*XML"):
        read(text)


def test_trackmates_spots_in_pixels_are_left_as_they_are(read):
    rows, known = read(TRACKMATE.replace("micron", "pixel"), pixel_size_um=0.2)
    assert (rows[0], known["converted"]) == ([3, 2, 1], False)


@pytest.mark.parametrize("header_rows", [1, 3])
def test_trackmates_spots_without_their_units_are_refused(read, header_rows):
    lines = TRACKMATE.splitlines(keepends=True)
    with pytest.raises(InputError, match="pixels or µm"):
        read("".join(lines[:header_rows] + lines[4:]), pixel_size_um=0.2)


def test_trackmates_export_of_tracks_in_microns(read):
    spots = "".join(f'<detection t="{t}" x="{x / 5}" y="{y / 5}" z="0"/>' for t, x, y in EXPECTED)
    about = 'spaceUnits="micron" frameInterval="0.5" timeUnits="sec"'
    text = f"<Tracks {about}><particle>{spots}</particle></Tracks>"
    rows, known = read(text, "t.xml", pixel_size_um=0.2)
    assert (rows, known["interval_s"]) == (EXPECTED, 0.5)


@pytest.mark.parametrize(
    ("heading", "unit", "given", "interval_s"),
    [
        ("t", 1, {}, None),
        ("t", 2, {"interval_s": 2}, 2),
        ("t", 0.1, {"interval_s": 0.1}, 0.1),
        ("t_s", 2, {}, 2),
        ("Time (ms)", 250, {}, 0.25),
        ("t [min]", 1, {}, 60),
    ],
)
def test_times_become_frames(read, heading, unit, given, interval_s):
    text = f"track,{heading},x,y\n" + "".join(f"1,{t * unit:g},{x},{y}\n" for t, x, y in EXPECTED)
    rows, known = read(text, **given)
    assert (rows, known["interval_s"]) == (EXPECTED, interval_s)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("track,t,x,y\n1,0,1,1\n1,2,2,1\n1,4,3,1\n", "steps of 2.*t_s"),
        ("track,t,x,y\n1,0,1,1\n1,0.5,2,1\n", "steps of 0.5"),
        ("track,t_s,x,y\n1,0,1,1\n1,1,2,1\n1,2.4,3,1\n", "not evenly spaced"),
        ("track,frame,x_um,y\n1,0,1,1\n", "different units"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_kymobutlers_columns_count_from_one_in_the_units_that_it_was_given(read):
    text = '"t [pixel] #1","x [pixel] #1","t [pixel] #2","x [pixel] #2"\n'
    rows, known = read(text + '0.2,8.,1.,2.4\n0.4,8.8,"",""\n')
    assert rows == [[0, 9, 0], [1, 10, 0], [4, 2, 0]]
    assert (known["pixel_size_um"], known["interval_s"]) == (0.8, 0.2)
