"""An installed copy runs the demo from outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(source, tmp_path):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
        requirement = next(tmp_path.glob("faintly-*.whl"))
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, requirement], check=True)
    code = "import faintly.cli.app as a; print(a.__file__); a.main()"
    output = subprocess.check_output(
        [sys.executable, "-c", code, "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert output.startswith(str(site))
    for score in ("average precision", "identity F1"):
        assert float(re.search(rf"{score} (\d\.\d+)", output)[1]) > 0.9
    for name in output.partition("open\n")[2].split():
        assert (tmp_path / name).exists()
    for kind in ("onnx", "html", "css", "js"):
        shipped, sources = (
            {path.relative_to(folder) for path in folder.rglob(f"*.{kind}")}
            for folder in (site / "faintly", ROOT / "src" / "faintly")
        )
        assert shipped == sources != set()
    assert {path.name.partition("-")[0] for path in site.iterdir()} <= {"faintly", "bin"}
