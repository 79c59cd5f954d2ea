import csv

import numpy as np
import openpyxl
import pytest
from format_writers import write_csv
from hypothesis import example, given
from hypothesis import strategies as st

from faintly import InputError
from faintly.io import limits
from faintly.io.tables.typed_tables import read_table
from faintly.io.tables.writing import csv_text

CLEAN = "name,x,y\né 1.mrc,1238.5,2\n007,-0.25,4\n"
EXPECTED = {"name": ["é 1.mrc", "007"], "x": [1238.5, -0.25], "y": [2, 4]}


def read(path):
    return read_table(path, required=("x", "y"), numbers=("x", "y"), aliases={"x": ("x_px",)})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        "sep=;\nName;X (px);Y;\r\né 1.mrc;1.238,5;2;\r\n;;;\r\n007;−0,25;4;\r\n",
        'Picks, x and y\n\nname, x, y\n"é 1.mrc", "1,238.5", 2\n# checked\n\n007, -0.25, 4',
        "name,x,y\n-,px,px\né\xa01.mrc,1 238.5,2\nname,x,y\n007,-2.5e-1,4\nTotal,1238.25,6\n",
        'name   x   y\n"é 1.mrc"   1238.5   2\n007   -0.25   4\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read(tmp_path / "t.csv").to_dict("list") == EXPECTED


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Picks"],
        [],
        [None, "Name", "X", "Y"],
        [None, "é 1.mrc", 1238.5, 2],
        [None, "007", "-0.25", 4],
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read(tmp_path / "t.xlsx")
    assert (table.to_dict("list"), list(table.index)) == (EXPECTED, [4, 5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n1,2\n"1,234",5\n', "line 3: the comma in 1,234 may mark decimals or thousands"),
        ("title\nx,y\n1,2\n\nabout 3,4\n", "line 5: x is 'about 3'"),
        ("x,y\n1,5,2,5\n", "line 2 has more cells"),
        ("x,y\n1,2\n1,2,3,4,5,6\n", "line 3 has more cells"),
        ("x;y\n1.238;2,5\n987;3\n", "the points in x may mark decimals or thousands"),
        ("x,X,y\n1,2,3\n", "two columns named x"),
        ("x (um),y (um)\n1,2\n", "needs a header row with the columns x, y"),
        ('x,y\n"1,2\n', "quotation mark"),
        ("\n", "is empty"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        read(tmp_path / "t.csv")


def test_a_number_may_carry_its_columns_own_unit_and_no_other(tmp_path):
    path, names = tmp_path / "t.csv", ("pixel_size_um", "interval_s")
    path.write_text("pixel_size_um,interval_s\nµm,s\n0.16 µm,2s\n", encoding="utf-8")
    assert read_table(path, required=names, numbers=names).to_numpy().tolist() == [[0.16, 2]]
    for rows in ("0.16,500 ms", "um,ms\n0.16,500"):
        path.write_text(f"pixel_size_um,interval_s\n{rows}\n")
        with pytest.raises(InputError, match="line 2"):
            read_table(path, required=names, numbers=names)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 10)
    (tmp_path / "t.csv").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(InputError, match="The limit is 10"):
        read(tmp_path / "t.csv")


@given(names=st.lists(st.text("ab=+-@',;\"é% 0#").map(str.strip), min_size=1, max_size=5))
@example(names=["=1+1", "'=1", "-/-", "@a", "NA", "1e5", "a\nb"])
def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    x = np.linspace(-1, 1e4, len(names))
    write_csv(path, {"name": names, "x": x, "y": -2.5})
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))
    table = read(path)
    assert table["name"].tolist() == names
    assert table["x"].to_numpy() == pytest.approx(x, rel=1e-9)


def test_missing_values_are_empty_and_truth_values_are_digits():
    columns = {
        "a": [1.5, np.nan],
        "b": [True, False],
        "c": [None, 3],
        "d": "50%",
        "e": np.float32([0.1, 2]),
    }
    assert csv_text(columns, decimals={"a": 2}) == "a,b,c,d,e\n1.50,1,,50%,0.1\n,0,3,50%,2\n"
