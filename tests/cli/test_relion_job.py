import shutil
import subprocess
import sys
from pathlib import Path

import mrcfile
import planted
import pytest
import tifffile
from format_writers import write_star
from planted import DOGLFC, wait_for

from faintly.cli import relion
from faintly.io.relion.star import read_star, star_text
from faintly.workflows.pick import pipeline as picking

JOB = Path("External/job004")
LIST = "CtfFind/job003/micrographs_ctf.star"
needs_relion = pytest.mark.skipif(not shutil.which("relion_preprocess"), reason="RELION is absent")


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.write_list(LIST, planted.write_many(3, "MotionCorr/job002/Movies"))
    JOB.mkdir(parents=True)
    (JOB / "note.txt").write_text("RELION's own")


@pytest.fixture
def job(monkeypatch):
    def run(*options):
        given = ["--o", f"{JOB}/", "--in_mics", LIST, *DOGLFC, *options, "--j", "1"]
        monkeypatch.setattr(sys, "argv", ["faintly-relion", *given])
        with pytest.raises(SystemExit) as stop:
            relion.main()
        return stop.value.code, *(path.name for path in JOB.glob("RELION_JOB_*"))

    return run


def test_a_job_writes_only_in_its_folder_and_marks_success(job):
    before = set(Path().rglob("*"))
    assert job("--max_picks", "2", "--bright", "No") == (0, "RELION_JOB_EXIT_SUCCESS")
    assert all(path.is_relative_to(JOB) for path in set(Path().rglob("*")) - before)
    star = read_star(JOB / "Movies/m0_autopick.star")[""]
    assert len(star["rlnCoordinateX"]) == 2
    assert {round(float(x), -1) for x in star["rlnCoordinateX"]} <= {50, 150}


@pytest.mark.parametrize(
    ("column", "micrographs", "name", "coordinates"),
    [
        ("rlnPipeLineNodeType", 1, "coords_suffix_autopick.star", "2"),
        (
            "rlnPipeLineNodeTypeLabel",
            "MicrographsData.star.relion.ctf",
            "autopick.star",
            "MicrographsCoords.star.relion.autopick",
        ),
        (
            "rlnPipeLineNodeTypeLabel",
            "MicrographGroupMetadata.star.relion.ctf",
            "autopick.star",
            "MicrographCoordsGroup.star.relion.autopick",
        ),
    ],
    ids=["3.1", "4.0", "5.0"],
)
def test_the_output_node_suits_the_projects_version(job, column, micrographs, name, coordinates):
    nodes = {"rlnPipeLineNodeName": [LIST], column: micrographs}
    write_star(JOB / "job_pipeline.star", {"pipeline_nodes": nodes})
    job()
    node = read_star(JOB / "RELION_OUTPUT_NODES.star")["output_nodes"]
    assert node["rlnPipeLineNodeName"] == [f"External/job004/{name}"]
    assert node[column] == [coordinates]


@pytest.mark.parametrize("wrong", [("--no-such", "1"), ("--in_mics", "no.star"), ("--in_mics",)])
def test_a_wrong_call_marks_failure_until_it_is_put_right(job, wrong):
    assert job(*wrong) == (2, "RELION_JOB_EXIT_FAILURE")
    assert job() == (0, "RELION_JOB_EXIT_SUCCESS")


def test_a_job_fails_only_if_no_micrograph_could_be_picked(job):
    Path("MotionCorr/job002/Movies/m1.mrc").unlink()
    assert job() == (1, "RELION_JOB_EXIT_SUCCESS")
    shutil.rmtree("MotionCorr")
    assert job() == (2, "RELION_JOB_EXIT_FAILURE")


def test_an_aborted_job_says_so_and_continues_later(job, monkeypatch, capsys):
    pick_one = picking.pick_one

    def aborted_midway(source, *rest):
        if source.name.endswith("m1.mrc"):
            (JOB / "RELION_JOB_ABORT_NOW").touch()
            wait_for(lambda: False)
        return pick_one(source, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(picking, "pick_one", aborted_midway)
        assert job() == (130, "RELION_JOB_EXIT_ABORTED")
    assert job() == (0, "RELION_JOB_EXIT_SUCCESS")
    assert "1 already done" in capsys.readouterr().out


def run_relion(command):
    done = subprocess.run(command.split(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_relion
def test_relion_extracts_the_planted_particles_from_mrc_and_tiff(job):
    names = [f"MotionCorr/job002/Movies/{name}" for name in ("m0.mrc", "t.tif", "empty.mrc")]
    tifffile.imwrite(names[1], planted.image())
    planted.write(names[2], places=[])
    planted.write_list(LIST, names)
    assert job("--max-picks", "3", "--threshold", "3")[0] == 0
    run_relion(
        f"relion_preprocess --i {LIST} --coord_dir {JOB}/ --coord_suffix _autopick.star "
        "--part_star Extract/particles.star --part_dir Extract/ --extract --extract_size 40"
    )
    assert len(read_star("Extract/particles.star")["particles"]["rlnImageName"]) == 6
    for stem in ("m0", "t"):
        with mrcfile.open(f"Extract/Movies/{stem}.mrcs", permissive=True) as stack:
            centres = stack.data[:, 14:27, 14:27].mean(axis=(1, 2))
        assert centres == pytest.approx([8, 8, 8], abs=0.3)


@needs_relion
@pytest.mark.slow
def test_relions_own_pipeline_runs_the_job_and_takes_its_output():
    command = Path(sys.executable).with_name("faintly-relion")
    options = {"fn_exe": str(command), "in_mic": LIST, "other_args": "--method doglfc"}
    options |= {"param1_label": "diameter", "param1_value": "48"}
    shutil.rmtree("External")
    Path("default_pipeline.star").write_text("data_pipeline_general\n_rlnPipeLineJobCounter 1\n")
    values = {"rlnJobOptionVariable": list(options), "rlnJobOptionValue": list(options.values())}
    head = "data_job\n_rlnJobType 99\n_rlnJobIsContinue 0\n"
    Path("job.star").write_text(head + star_text({"joboptions_values": values}))
    run_relion("relion_pipeliner --addJobFromStar job.star")
    run_relion("relion_pipeliner --schedule once --RunJobs External/job001/ --sec_wait_after 0")
    nodes = read_star("default_pipeline.star")["pipeline_nodes"]
    types = dict(zip(nodes["rlnPipeLineNodeName"], nodes["rlnPipeLineNodeType"], strict=True))
    assert types["External/job001/coords_suffix_autopick.star"] == "2"
