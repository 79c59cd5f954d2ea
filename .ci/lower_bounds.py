"""Print pip constraints that hold each library that users get at its lower bound."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for_users = extras.keys() - {"formats", "test", "dev", "train", "benchmark"}
for requirement in [*project["dependencies"], *(r for name in for_users for r in extras[name])]:
    name, bound = requirement.split(">=")
    print(f"{name.partition('[')[0]}=={bound.partition(',')[0]}")
