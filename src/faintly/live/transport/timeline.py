"""Which of a recording's frames, and which steps between them, were watched."""

from faintly.model.transport import stops

__all__ = ["stops"]
