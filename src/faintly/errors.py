"""The errors that faintly raises on purpose. Each message is one line meant for the user."""


class FaintlyError(Exception):
    """Something that the user can put right."""


class InputError(FaintlyError, ValueError):
    """An input cannot be used. In a batch, the other inputs still finish."""


class UsageError(FaintlyError, ValueError):
    """The call itself is wrong, so nothing is done."""
