"""Adds readings of the nodes' counters to the totals, each packet once."""

from collections.abc import Sequence
from dataclasses import replace

from baryon_plugins.metering.model import MeteringLabel, Reading, Total, total_id
from controller.model.node import Node
from controller.model.record import Record, RecordKey
from controller.pipeline.values import ETHERNET_HEADER_BYTES
from controller.store.transaction import Transaction


def goes_on(old: Reading, new: Reading) -> bool:
    """Whether both are of one flow. A restarted switch's may have passed the old count already.

    The same flow has aged by the time between the two, and a new one is younger than that time. Deciding
    halfway lets the controllers' clocks differ by half the old age.
    """
    between = new.asked_at - old.answered_at
    return new.packets >= old.packets and new.bytes >= old.bytes and new.age >= between + old.age / 2


def is_news(old: Reading | None, new: Reading) -> bool:
    """An idle counter is stored whenever its age has doubled, which widens the margin of `goes_on`."""
    return old is None or not goes_on(old, new) or new.packets > old.packets or new.age > 2 * old.age


def add_up(tx: Transaction, readings: Sequence[Reading]) -> None:
    """A total and the reading that it includes are written together, so any controller can go on."""
    labels = {each.id for each in tx.among(MeteringLabel, "id", {each.label_id for each in readings})}
    nodes = {each.id for each in tx.among(Node, "id", {each.node_id for each in readings})}
    stored = {each.id: each for each in tx.among(Reading, "id", [each.id for each in readings])}
    totals = {each.id: each for each in tx.among(Total, "label_id", labels)}
    changes: dict[RecordKey, Record | None] = {}
    for new in readings:
        old, name = stored.get(new.id), total_id(new.label_id, new.direction)
        if new.label_id not in labels or new.node_id not in nodes or (old and new.asked_at <= old.asked_at):
            continue
        packets, size = new.packets, new.bytes
        if old and goes_on(old, new):
            packets, size = packets - old.packets, size - old.bytes
        changes[Reading, new.id] = new
        if packets:
            total = totals.get(name) or Total(id=name, label_id=new.label_id, direction=new.direction)
            changes[Total, name] = totals[name] = replace(
                total,
                packets=total.packets + packets,
                bytes=total.bytes + max(0, size - packets * ETHERNET_HEADER_BYTES),
            )
    tx.replace(changes)
