import os
import subprocess
import sys

RUN = """
import numpy as np
from faintly.core.network import run_network
from faintly.cryo.picking.segmentation import WEIGHTS
print(run_network(WEIGHTS, np.zeros((1, 2, 16, 16)))[0].shape)
"""


def test_running_a_network_leaves_no_identifier_or_telemetry_in_the_home_folder(tmp_path):
    homes = dict.fromkeys(("HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA"), str(tmp_path))
    environment = {
        name: os.environ[name] for name in ("PYTHONPATH", "SYSTEMROOT") if name in os.environ
    }
    said = subprocess.check_output([sys.executable, "-c", RUN], env=environment | homes, text=True)
    assert said.strip() == "(1, 7, 8, 8)"
    assert list(tmp_path.iterdir()) == []
