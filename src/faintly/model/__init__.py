"""Frozen dataclasses that the other layers pass to each other."""
