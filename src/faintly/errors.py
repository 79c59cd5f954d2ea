"""The errors that faintly raises on purpose. Each message is one line meant for the user.

A message names a parameter in backticks, as Python spells it. The command shows its flag instead.
"""

import re

_PARAMETER = re.compile(r"`([a-z][a-z0-9_]*)(?:=['\"]?([\w.:, -]+)['\"]?)?`")
_UNIT = re.compile(r"_(a|px|um|s)$")
_OTHER_FLAGS = {
    "complete": "--examples-complete",
    "image_shape": "--image-size",
    "sparsity": "--lambda",
    "workers": "--jobs",
}


class FaintlyError(Exception):
    """Something that the user can put right."""


class InputError(FaintlyError, ValueError):
    """An input cannot be used. In a batch, the other inputs still finish."""


class UsageError(FaintlyError, ValueError):
    """The call itself is wrong, so nothing is done."""


def as_flags(message: str) -> str:
    """Reword a message for the command line.

    >>> as_flags("Give `pixel_size_a`, `bright=True` or `method='template'`.")
    'Give --pixel-size, --bright or --method template.'
    """

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        option = _OTHER_FLAGS.get(name) or "--" + _UNIT.sub("", name).replace("_", "-")
        return option if value in (None, "True") else f"{option} {value}"

    return _PARAMETER.sub(flag, message)
