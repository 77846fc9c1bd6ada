"""Reference counts in a plain dictionary."""

from typing import TypeVar

T = TypeVar("T")


def count(counts: dict[T, int], item: T, step: int) -> bool:
    """Keep a count of references. Returns whether the item has just come or gone."""
    before = counts.pop(item, 0)
    if before + step:
        counts[item] = before + step
    return not (before and before + step)
