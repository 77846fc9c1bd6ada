"""Finds free numbers by going round their ranges, so that a freed one is reused as late as possible."""

from collections.abc import Callable, Iterable, Iterator

# Both ends are included.
Span = tuple[int, int]

_FIRST_WINDOW, _LARGEST_WINDOW = 16, 4096


def free_numbers(
    spans: Iterable[Span], after: int | None, taken: Callable[[int, int], Iterable[int]]
) -> Iterator[int]:
    """Yield each free number once, starting behind `after`. `taken(first, last)` is asked a window at a time.

    The cost depends on how many taken numbers are passed over, and not on the size of the spans.
    """
    spans, start = sorted(spans), 0 if after is None else after + 1
    ahead = [(max(first, start), last) for first, last in spans]
    behind = [(first, min(last, start - 1)) for first, last in spans]
    size = _FIRST_WINDOW
    for first, last in ahead + behind:
        while first <= last:
            end = min(last, first + size - 1)
            used = set(taken(first, end))
            yield from (number for number in range(first, end + 1) if number not in used)
            first, size = end + 1, min(size * 4, _LARGEST_WINDOW)
