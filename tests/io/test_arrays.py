import numpy as np
import pytest

from faintly.io.arrays import read_arrays, write_arrays

ARRAYS = {
    "table": np.array([(1.5, 2)], [("x", "<f4"), ("reason", "u1")]),
    "none": np.zeros((0, 3)),
    "turned": np.arange(6, dtype=">i2").reshape(2, 3).T,
    "names": np.array(["é", "axon 2"]),
    "one": np.array(True),
}


def test_every_kind_of_array_reads_back(tmp_path):
    write_arrays(tmp_path / "a", ARRAYS)
    for name, array in read_arrays(tmp_path / "a").items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
    assert read_arrays(tmp_path / "a", ["names"])["names"].tolist() == ["é", "axon 2"]


def test_a_file_cut_short_is_refused(tmp_path):
    write_arrays(tmp_path / "a", ARRAYS)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1])
    with pytest.raises(ValueError, match="size 0"):
        read_arrays(tmp_path / "a")
