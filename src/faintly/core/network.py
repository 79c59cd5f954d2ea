"""Run one of the networks that ship with the package."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray


def run_network(path: Path, *inputs: AnyArray) -> list[FloatArray]:
    """Return the outputs of an ONNX file. Each call uses one thread, and threads may share it."""
    session = _session(path)
    feed = {
        slot.name: np.ascontiguousarray(values, np.float32)
        for slot, values in zip(session.get_inputs(), inputs, strict=True)
    }
    return session.run(None, feed)


@cache
def _session(path: Path) -> Any:
    # By default it keeps an identifier in the home folder, and reports to its makers as it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for the builds that ignore the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Inputs differ in shape, so a plan of memory for each would only pile up.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
