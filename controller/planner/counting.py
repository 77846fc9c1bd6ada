"""Reference counts in a plain dictionary, and pairs in a flat tuple."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def count(counts: dict[T, int], item: T, step: int) -> bool:
    """Keep a count of references. Returns whether the item has just come or gone."""
    before = counts.pop(item, 0)
    if before + step:
        counts[item] = before + step
    return not (before and before + step)


def pairs(flat: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Millions are kept, and a tuple for each would take four times the memory."""
    parts = iter(flat)
    return zip(parts, parts)  # noqa: B905 - the keyword would double its cost
