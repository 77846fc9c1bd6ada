"""A flow once it is encoded. One entry serves every node that needs it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from controller.pipeline.actions import Drop
from controller.pipeline.flow import Flow
from controller.pipeline.program import App
from controller.southbound.openflow import cookies, messages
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
    # The message that adds it, if many nodes may need that.
    message: bytes = b""


def encode(flow: Flow, origin: Origin, shared: bool) -> Entry:
    key, actions = encode_key(flow), encode_actions(flow.actions)
    cookie = cookies.for_flow(origin.resource_id, origin.app.name, key, actions)
    if flow.actions and isinstance(flow.actions[-1], Drop):
        cookie |= cookies.DROPS
    message = messages.adding(key, cookie, actions) if shared and messages.fits(key, actions) else b""
    return Entry(flow.bridge, key, actions, cookie, origin, message)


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
    flows, origin = [], first.origin
    for number, actions in enumerate(joined):
        key = overflow_key(first.key, number) if number else first.key
        cookie = cookies.for_flow(origin.resource_id, origin.app.name, key, actions)
        flows.append(Entry(first.bridge, key, actions, cookie, origin))
    return tuple(flows)
