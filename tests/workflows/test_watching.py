from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import planted
import pytest
from planted import DOGLFC, outputs, rows, wait_for

from faintly.batch import Workers
from faintly.cli.progress import Console
from faintly.cryo.simulation.micrographs import Specimen
from faintly.io.images.mrc import write_mrc
from faintly.model.length import Length
from faintly.model.picking import PickSettings
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick import watching
from faintly.workflows.pick.options import PickOptions
from faintly.workflows.pick.run import PickRequest


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watching, "_POLL_S", 0.01)
    monkeypatch.setattr(picking, "sample_size", lambda _: 1)


@pytest.fixture
def watch(monkeypatch):
    """Watch in a thread for the length of a block, whose end is Ctrl-C."""
    poll, stop = watching.Arrivals.poll, []

    def poll_until_stopped(arrivals):
        if stop:
            raise KeyboardInterrupt
        return poll(arrivals)

    @contextmanager
    def watching_for(given, method="doglfc", diameter_px=24):
        stop.clear()
        options = PickOptions(PickSettings(method, Length(diameter_px, diameter_px, "px")))
        request = PickRequest([given], Path("run"), options)
        with ThreadPoolExecutor(1) as thread:
            ended = thread.submit(
                watching.watch_run, request, workers=Workers(), progress=Console()
            )
            try:
                yield
            finally:
                stop.append(True)
                assert ended.result() == set()

    monkeypatch.setattr(watching.Arrivals, "poll", poll_until_stopped)
    return watching_for


def wait_for_table(count):
    table = Path("run/micrographs.csv")
    wait_for(lambda: table.exists() and len(rows(table)) == count)


def test_a_file_is_picked_once_it_is_complete_and_never_called_failed(watch, cli, capsys):
    whole = Path(planted.write("whole.mrc")).read_bytes()
    with watch("mics"):
        wait_for(Path("run/run.json").exists)
        Path("mics").mkdir()
        Path("mics/slow.mrc").write_bytes(whole[:50_000])
        planted.write("mics/quick.mrc")
        wait_for_table(1)
        assert not Path("run/mics/slow_autopick.star").exists()
        Path("mics/slow.mrc").write_bytes(whole)
        wait_for_table(2)
    assert capsys.readouterr().err == ""
    cli("pick", "mics", "--model", "run/model.json", "-o", "batch", "-j", 1)
    assert outputs("run") == outputs("batch")


def test_a_growing_star_file_is_followed_across_a_restart(watch):
    names = planted.write_many(4)
    with watch("ctf.star"):
        planted.write_list("ctf.star", names[:1])
        wait_for_table(1)
        first, model = rows("run/picks.csv"), Path("run/model.json").read_bytes()
        Path("ctf.star").write_text("data_optics\nloop_\n_rlnOpt")
        planted.write_list("ctf.star", names[:2])
        wait_for_table(2)
    with watch("ctf.star"):
        planted.write_list("ctf.star", names)
        wait_for_table(4)
    assert rows("run/picks.csv")[: len(first)] == first
    assert Path("run/model.json").read_bytes() == model


def test_a_file_that_is_filled_in_later_is_picked_again(watch):
    def best_x():
        return float(rows("run/picks.csv")[0]["x"])

    planted.write("mics/m.mrc", places=[[60, 60]])
    with watch("mics"):
        wait_for_table(1)
        assert best_x() == pytest.approx(60, abs=2)
        planted.write("mics/m.mrc", places=[[160, 60]])
        wait_for(lambda: abs(best_x() - 160) < 2)


def test_a_session_that_begins_with_empty_ice_learns_again_and_says_so(watch, monkeypatch, capsys):
    monkeypatch.setattr(picking, "sample_size", lambda _: 2)
    specimen = Specimen(shape=(384, 384), diameter_px=32, contrast=2)
    made = [specimen.micrograph(index, empty=index in (0, 1)) for index in range(4)]
    Path("mics").mkdir()

    def arrive(*indices):
        for index in indices:
            write_mrc(Path("arriving.mrc"), made[index].pixels, specimen.pixel_a)
            Path("arriving.mrc").rename(f"mics/m{index}.mrc")

    arrive(0, 1)
    with watch("mics", "auto", 32):
        wait_for_table(2)
        assert "Found no particles" in capsys.readouterr().out
        arrive(2, 3)
        wait_for_table(4)
    assert "learnt again" in capsys.readouterr().out
    counts = [int(row["picks"]) for row in rows("run/micrographs.csv")]
    assert max(counts[:2]) <= 2
    assert min(counts[2] / len(made[2].x), counts[3] / len(made[3].x)) > 0.7
    assert "Learnt again after 4 micrographs" in Path("run/report.html").read_text("utf-8")


def test_an_idle_watch_ends_and_names_what_never_became_complete(cli):
    planted.write_many(2)
    Path("mics/m1.mrc").write_bytes(Path("mics/m1.mrc").read_bytes()[:5000])
    done = cli("pick", "mics", *DOGLFC, "-o", "run", "--watch", "--stop-after-idle", 0.2, "-j", 1)
    assert (done.returncode, "m1.mrc" in done.stderr) == (1, True)
    assert [row["status"][:6] for row in rows("run/micrographs.csv")] == ["ok", "failed"]


def test_a_dose_weighted_sum_takes_the_place_of_its_earlier_twin(watch):
    planted.write("mics/m.mrc")
    with watch("mics"):
        wait_for_table(1)
        planted.write("mics/m_DW.mrc")
        wait_for(Path("run/mics/m_DW_autopick.star").exists)
    assert [Path(row["micrograph"]).name for row in rows("run/micrographs.csv")] == ["m_DW.mrc"]
    assert not Path("run/mics/m_autopick.star").exists()
