"""Tell RELION's pipeline what an External job has made."""

from pathlib import Path

from faintly.io.atomic import write_text
from faintly.io.relion.star import read_star, star_text
from faintly.store.run import Run
from faintly.workflows.pick.outputs import INDEX, SUFFIX_FILE, outputs_are_whole

_RELION_3_COORDINATES = 2
_RELION_4_COORDINATES = "MicrographsCoords.star.relion.autopick"
_RELION_5_COORDINATES = "MicrographCoordsGroup.star.relion.autopick"


def publish_nodes(folder: Path) -> bool:
    """List the coordinates as the job's output, and tell whether there are any to list."""
    with Run.edit(folder, "pick") as run:
        if not run.done or not outputs_are_whole(run):
            return False
        version = _relion_version(folder)
        node = {
            "rlnPipeLineNodeName": (folder / (SUFFIX_FILE if version == 3 else INDEX)).as_posix(),
            "rlnPipeLineNodeType": _RELION_3_COORDINATES,
            "rlnPipeLineNodeTypeLabel": (
                _RELION_4_COORDINATES if version == 4 else _RELION_5_COORDINATES
            ),
        }
        if version == 3:  # it would warn of a column that it does not know
            del node["rlnPipeLineNodeTypeLabel"]
        write_text(folder / "RELION_OUTPUT_NODES.star", star_text({"output_nodes": node}))
    return True


def _relion_version(folder: Path) -> int:
    """Tell 3.1, 4 and 5 apart by how the project's pipeline names the types of its nodes."""
    for path in (folder / "job_pipeline.star", Path("default_pipeline.star")):
        nodes = read_star(path).get("pipeline_nodes", {}) if path.is_file() else {}
        if "rlnPipeLineNodeTypeLabel" in nodes:
            labels = nodes["rlnPipeLineNodeTypeLabel"]
            return 5 if any(label.startswith("MicrographGroup") for label in labels) else 4
        if "rlnPipeLineNodeType" in nodes:
            return 3
    return 5
