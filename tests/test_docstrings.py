"""Every public function explains each of its parameters, and has an example that holds."""

import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import faintly
from faintly.errors import as_flags

NAMES = [name for name in faintly.__all__ if name.islower() and name[0] != "_"]


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_explained(name):
    function = getattr(faintly, name)
    prose, prompt, _ = inspect.getdoc(function).partition(">>>")
    words = set(re.findall(r"\w+", prose))
    assert [name for name in inspect.signature(function).parameters if name not in words] == []
    assert prompt


@pytest.mark.parametrize("name", [*NAMES, "as_flags"])
def test_the_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(getattr(faintly, name, as_flags))
    known = {"np": np, "pd": pd, "faintly": faintly, "as_flags": as_flags}
    example = doctest.DocTestParser().get_doctest(text, known, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
