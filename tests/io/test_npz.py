from zipfile import BadZipFile

import numpy as np
import pytest

from faintly.store import npz


def test_arrays_read_back_and_the_index_is_parsed_once_for_each_file(tmp_path, monkeypatch):
    path, parsed, parse = tmp_path / "a.npz", [], npz.ZipFile
    monkeypatch.setattr(npz, "ZipFile", lambda file: parsed.append(1) or parse(file))
    for start in (0, 7):
        np.savez(path, first=np.arange(3) + start, second=np.eye(2) * start)
        for _ in range(3):
            with npz.open_npz(path) as arrays:
                assert arrays["second"].tolist() == [[start, 0], [0, start]]
                assert arrays["first"].tolist() == [start, start + 1, start + 2]
                assert "third" not in arrays
    assert len(parsed) == 2


def test_a_changed_byte_is_noticed(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, text=np.frombuffer(b"planted", np.uint8))
    path.write_bytes(path.read_bytes().replace(b"planted", b"plantex"))
    with npz.open_npz(path) as arrays, pytest.raises(BadZipFile):
        arrays["text"]
