"""A private copy of a mapping, made one key at a time."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Overlay(MutableMapping[K, V]):
    """Whoever changes the base calls `keep` first. Values that change in place need a `copy`."""

    def __init__(self, base: Mapping[K, V], copy: Callable[[V], V] | None = None) -> None:
        self._base, self._copy = base, copy
        self.default_factory: Callable[[], V] | None = getattr(base, "default_factory", None)
        # Where it may differ from the base. None is for a key that it lacks.
        self.own: dict[K, V | None] = {}

    def keep(self, key: K) -> None:
        if key not in self.own:
            value = self._base.get(key)
            self.own[key] = self._copy(value) if self._copy and value is not None else value

    def get(self, key: K, default: Any = None) -> Any:
        if self._copy:
            self.keep(key)
        value = self.own[key] if key in self.own else self._base.get(key)
        return default if value is None else value

    def peek(self, key: K) -> V | None:
        """Not a copy, so it holds only until the base next changes."""
        return self.own[key] if key in self.own else self._base.get(key)

    def __getitem__(self, key: K) -> V:
        value: V | None = self.get(key)
        if value is None:
            if not self.default_factory:
                raise KeyError(key)
            value = self.own[key] = self.default_factory()
        return value

    def __contains__(self, key: Any) -> bool:
        return self.own[key] is not None if key in self.own else key in self._base

    def __setitem__(self, key: K, value: V) -> None:
        self.own[key] = value

    def __delitem__(self, key: K) -> None:
        self.own[key] = None

    def __iter__(self) -> Iterator[K]:
        merged = {**dict.fromkeys(self._base, True), **self.own}
        return iter([key for key, value in merged.items() if value is not None])

    def __len__(self) -> int:
        return len(self._base) + sum((key in self) - (key in self._base) for key in self.own)

    def values(self) -> Any:
        if self._copy:
            return super().values()
        return [value for value in {**self._base, **self.own}.values() if value is not None]


def reader(mapping: Mapping[K, V]) -> Callable[[K], V | None]:
    """`get`, for one who neither changes nor keeps the values."""
    return mapping.peek if type(mapping) is Overlay else mapping.get
