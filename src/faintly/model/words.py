"""Counts as people read them."""

from collections.abc import Sequence


def first_of(names: Sequence[object]) -> str:
    return f"{names[0]} and {len(names) - 1:,} more" if len(names) > 1 else str(names[0])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
