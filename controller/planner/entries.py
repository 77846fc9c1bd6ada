"""A flow once it is encoded. One entry serves every node that needs it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from controller.pipeline.actions import Drop
from controller.pipeline.flow import Flow
from controller.pipeline.program import App
from controller.southbound.openflow import cookies
from controller.southbound.openflow.encoder import encode_actions, encode_key, join_conjunctions, overflow_key


class Origin(NamedTuple):
    app: App[Any]
    record_id: str
    resource_id: str


class Entry(NamedTuple):
    bridge: str
    key: bytes
    actions: bytes
    cookie: int
    origin: Origin


def _entry(bridge: str, key: bytes, actions: bytes, origin: Origin, mark: int = 0) -> Entry:
    cookie = cookies.for_flow(origin.resource_id, origin.app.name, key, actions)
    return Entry(bridge, key, actions, cookie | mark, origin)


def encode(flow: Flow, origin: Origin) -> Entry:
    mark = cookies.DROPS if flow.actions and isinstance(flow.actions[-1], Drop) else 0
    return _entry(flow.bridge, encode_key(flow), encode_actions(flow.actions), origin, mark)


def winner(rivals: Iterable[Entry]) -> Entry:
    """Of entries with the same key. A drop wins, so that a conflict fails closed."""
    return min(
        rivals, key=lambda entry: (not entry.cookie & cookies.DROPS, entry.cookie, entry.origin.record_id)
    )


@lru_cache(maxsize=1024)  # many nodes have the same rivals
def combine(rivals: frozenset[Entry]) -> tuple[Entry, ...]:
    """The flow that stands for entries with the same key, whatever order they came in, and its overflow."""
    first = winner(rivals)
    joined = join_conjunctions([entry.actions for entry in rivals])
    if joined is None:
        return (first,)
    return tuple(
        _entry(first.bridge, overflow_key(first.key, number) if number else first.key, actions, first.origin)
        for number, actions in enumerate(joined)
    )
