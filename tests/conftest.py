import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is no part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FAINTLY_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("the public test data is absent; set FAINTLY_TEST_DATA")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process, which spares each test the start-up."""
    from faintly.cli.app import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["faintly", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run
