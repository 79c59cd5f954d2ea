"""The manual's examples run as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_SCRIPTS = os.environ | {
    "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=WITH_SCRIPTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="the examples are written for a POSIX shell")
@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("README.md", "tracks/comparison/figure.pdf"),
        ("docs/picking.md", "particles/particles.star"),
        ("docs/tracking.md", "run/comparison/figure.pdf"),
        ("tests/fixtures/format1/manual/readme.txt", "tracks/comparison/figure.pdf"),
        ("tests/fixtures/format1/manual/picking.txt", "particles/particles.star"),
        ("tests/fixtures/format1/manual/tracking.txt", "run/comparison/figure.pdf"),
    ],
)
def test_examples_run(page, result, tmp_path):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    for language, code in blocks:
        if "pip install" not in code:  # .ci/run and test_installing.py run those
            shell = ("bash", "-e") if language == "sh" else (sys.executable,)
            run(*shell, "-c", code, cwd=tmp_path)
    assert (tmp_path / result).stat().st_size > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_python_reference_names_every_function():
    import faintly

    reference = (ROOT / "docs" / "python.md").read_text("utf-8")
    functions = [name for name in faintly.__all__ if name.islower() and name[0] != "_"]
    assert [name for name in functions if f"`{name}(" not in reference] == []


def test_help_needs_no_numpy(tmp_path):
    code = "import sys, faintly.cli.app as a\ntry: a.main()\nfinally: print('numpy' in sys.modules)"
    output = run(sys.executable, "-c", code, "--help", cwd=tmp_path)
    assert "pick" in output
    assert output.split()[-1] == "False"
