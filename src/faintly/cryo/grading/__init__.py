"""Grade micrographs: `measure` each as it is picked, then `grade` them together."""

from faintly.cryo.grading.measures import measure
from faintly.cryo.grading.rules import grade

__all__ = ["grade", "measure"]
