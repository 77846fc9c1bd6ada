"""Caching for functions of a model."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def memoized(function: _Function) -> _Function:
    """`functools.cache` with the signature kept, since mypy takes a dataclass's type for unhashable."""
    return cast(_Function, cache(function))
