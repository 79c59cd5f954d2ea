import json

import numpy as np
import pytest

from faintly.io.coordinates.cryosparc import Located, write_particles_cs, write_picks_cs
from faintly.io.coordinates.reader import read_as_written
from faintly.io.relion.particle_writing import Extracted
from faintly.model.micrograph import Ctf, MicrographSource

X, Y, SCORE = np.array([[10.0, 150.5], [20.0, 75.0], [0.9, 0.4]])


def located(folder, name):
    return Located(name, folder / name, (100, 200), X, Y, SCORE)


def load(path):
    return pytest.importorskip("cryosparc.dataset").Dataset.load(path)


def test_cryosparc_tools_reads_the_picks(tmp_path):
    own = "J2/motioncorrected/012345678901234567890_long_name_patch_aligned_doseweighted.mrc"
    micrographs = [located(tmp_path, "a.mrc"), located(tmp_path, own)]
    assert write_picks_cs(tmp_path.joinpath, "picks", micrographs) == ["picks.cs", "picks.csg"]
    picks = load(tmp_path / "picks.cs")
    assert list(picks["location/micrograph_path"]) == ["a.mrc", "a.mrc", own, own]
    assert picks["location/micrograph_shape"].tolist() == [[100, 200]] * 4
    assert picks["location/center_x_frac"] == pytest.approx([0.05, 0.7525] * 2)
    assert picks["location/center_y_frac"] == pytest.approx([0.2, 0.75] * 2)
    assert picks["location/micrograph_uid"][2] == 12345678901234567890
    assert len(set(picks["uid"])) == 4
    results = json.loads((tmp_path / "picks.csg").read_text())["results"]
    assert set(results) == set(picks.prefixes()) - {"uid"}
    assert results["location"]["num_items"] == 4


@pytest.mark.parametrize(
    ("movie", "flipped"), [("a.tiff", True), ("a.mrcs", False), ("a.eer", False)]
)
def test_y_follows_from_the_movie_that_relion_corrected(tmp_path, movie, flipped):
    (tmp_path / "a.star").write_text(f"data_general\n\n_rlnMicrographMovieName  Movies/{movie} \n")
    write_picks_cs(tmp_path.joinpath, "picks", [located(tmp_path, "a.mrc")])
    assert read_as_written(tmp_path / "picks.cs")["y"].tolist() == pytest.approx(Y)
    assert (tmp_path / "picks_patch_motion.cs").exists() == flipped
    if flipped:
        mirrored = read_as_written(tmp_path / "picks_patch_motion.cs")
        assert mirrored["y"].tolist() == pytest.approx(99 - Y)


def test_no_picks_give_an_empty_table(tmp_path):
    write_picks_cs(tmp_path.joinpath, "picks", [])
    assert len(load(tmp_path / "picks.cs")) == 0


def test_cryosparc_tools_reads_the_particles(tmp_path):
    source = MicrographSource("a.mrc", tmp_path / "a.mrc", ctf=Ctf(15000, 14000, 90))
    stacks = [Extracted(source, "out/a.mrcs", 1.5, np.column_stack([X, Y, SCORE]))]
    shapes = {"a.mrc": (100, 200)}
    write_particles_cs(tmp_path.joinpath, "particles", stacks, shapes, box_px=64, size_px=32)
    row = load(tmp_path / "particles.cs").rows()[1]
    assert (row["blob/path"], row["blob/idx"], row["blob/psize_A"]) == ("out/a.mrcs", 1, 3)
    assert row["blob/shape"].tolist() == [32, 32]
    assert (row["ctf/df1_A"], row["ctf/df2_A"], row["ctf/accel_kv"]) == (15000, 14000, 300)
    assert (row["ctf/df_angle_rad"], row["location/center_y_frac"]) == pytest.approx(
        (np.pi / 2, 0.75)
    )
