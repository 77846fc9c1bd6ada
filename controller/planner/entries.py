"""A flow once it is encoded. One entry serves every node that needs it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from controller.pipeline.actions import Drop
from controller.pipeline.audience import Audience, Item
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


def encode_into(
    output: list[object], audience: Audience, items: Iterable[Item], origin: Origin, recent: dict[Any, Any]
) -> None:
    """Append each item after its audience, and a flow as an entry.

    Many nodes' flows have equal keys or actions, and share those that are in `recent`.
    """
    shared, audience = audience.kind != "node", recent.setdefault(audience, audience)
    mark, seed = cookies.for_resource(origin.resource_id), cookies.seed(origin.app.name)
    for item in items:
        if not isinstance(item, Flow):
            if isinstance(item, Audience) and item.kind == "node":
                raise ValueError("nodes cannot join one node's own audience")
            output += audience, item
            continue
        key, actions = encode_key(item), encode_actions(item.actions)
        key, actions = recent.setdefault(key, key), recent.setdefault(actions, actions)
        cookie = cookies.for_flow(mark, seed, key, actions)
        if item.actions and type(item.actions[-1]) is Drop:
            cookie |= cookies.DROPS
        message = messages.adding(key, cookie, actions) if shared and messages.fits(key, actions) else b""
        # Past the named tuple's own constructor, which is a Python function.
        output += audience, tuple.__new__(Entry, (item.bridge, key, actions, cookie, origin, message))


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
    mark, seed = cookies.for_resource(origin.resource_id), cookies.seed(origin.app.name)
    for number, actions in enumerate(joined):
        key = overflow_key(first.key, number) if number else first.key
        cookie = cookies.for_flow(mark, seed, key, actions)
        flows.append(Entry(first.bridge, key, actions, cookie, origin))
    return tuple(flows)
