import numpy as np
import pytest
from format_writers import write_star
from hypothesis import example, given
from hypothesis import strategies as st

from faintly import InputError
from faintly.io.relion import star

NAMES = st.text(st.sampled_from("ab _#'\"%é;\t$./\xa0"), max_size=8)


@given(names=st.lists(NAMES, max_size=5))
@example(names=["data_x", "loop_", "_rlnX", "# no", 'a" b', "grid 1/m 1.mrc"])
def test_text_and_numbers_survive_writing(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "round-trip.star"
    x = np.arange(len(names)) * 1234.5678 - 1
    write_star(path, {"optics": {"rlnVoltage": 300}, "": {"rlnName": names, "rlnX": x}})
    blocks = star.read_star(path)
    assert blocks["optics"] == {"rlnVoltage": ["300"]}
    assert blocks[""]["rlnName"] == names
    assert star.numbers(blocks[""], "rlnX", path) == pytest.approx(x, rel=1e-9)


def test_starfile_reads_what_is_written(tmp_path):
    starfile = pytest.importorskip("starfile")
    names = ["grid 1/m 1.mrc", "007", "é.mrc"]
    write_star(tmp_path / "m.star", {"": {"rlnMicrographName": names, "rlnX": 1.5}})
    assert starfile.read(tmp_path / "m.star").to_dict("list") == {
        "rlnMicrographName": names,
        "rlnX": [1.5] * 3,
    }


def test_comments_single_values_and_windows_line_ends(tmp_path):
    text = "# a title\ndata_general\n_rlnA 1 # one\n_rlnB 'x y'\n"
    text += 'data_rows\nloop_\n_rlnC #1\n_rlnD #2\n1 a#b\n# two\n\n2\t"c d"  # end'
    (tmp_path / "m.star").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert star.read_star(tmp_path / "m.star") == {
        "general": {"rlnA": ["1"], "rlnB": ["x y"]},
        "rows": {"rlnC": ["1", "2"], "rlnD": ["a#b", "c d"]},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n", "not a STAR file"),
        ("data_\nloop_\n_a\n_b\n1 2\n3", "cut short"),
        ("data_\nloop_\n_a\n_b\nm 1.mrc 2\nm 2.mrc 3\n", "unquoted space"),
        ("data_\nloop_\n_a\n1\ndata_\nloop_\n_a\n2\n", "two blocks"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, cause):
    (tmp_path / "m.star").write_text(text)
    with pytest.raises(InputError, match=cause):
        star.read_star(tmp_path / "m.star")


def test_a_line_break_in_a_name_cannot_start_a_row():
    with pytest.raises(InputError, match="line break"):
        star.star_text({"": {"rlnMicrographName": ["a\ndata_b"]}})
