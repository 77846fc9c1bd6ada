"""No resource, and no trace, holds the event loop for more than a few hundred flows."""

import asyncio
from collections import Counter

import pytest

from controller.debug.names import Names
from controller.debug.trace.packet import Packet
from controller.debug.trace.sources import LiveFlows
from controller.debug.trace.tracer import trace
from controller.planner import entries
from controller.planner.bridge_flows import BridgeFlows

ADDRESSES = 3000


@pytest.fixture
def counted(monkeypatch):
    """Counts calls by the turn of the loop that they are in. Every slice is as short as it can be."""
    calls, turns = Counter(), []
    monkeypatch.setattr("controller.turns.SLICE_SECONDS", 0)

    def count(owner, name):
        def counting(*arguments):
            if not turns:
                turns.append(object())
                asyncio.get_running_loop().call_soon(turns.clear)
            calls[name, turns[0]] += 1
            return real(*arguments)

        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, counting)
        return calls

    return count


def test_a_large_address_group_is_planned_and_traced_in_slices_and_charged(start_rig, counted):
    rig, charged = start_rig(nodes=1), Counter()
    network = rig.network("10.0.0.0/24")
    web, db = rig.guest(network), rig.guest(network)
    many = rig.api.create(
        "address_group", addresses=[f"172.16.{n // 250}.{n % 250}" for n in range(ADDRESSES)]
    )
    rig.converge()
    rig.engine.plan_loop.charge = lambda _, seconds: charged.update(seconds)
    counted(entries, "encode_key"), counted(BridgeFlows, "add")
    calls, window = counted(Packet, "matches"), rig.engine.window

    rule = {"direction": "ingress", "remote_address_group_id": many["id"]}
    rig.api.create("security_group_rule", security_group_id=db["security_groups"][0], **rule)
    rig.converge()
    assert rig.run(
        trace(
            LiveFlows(window),
            Names(window.view, window.plugins.registry),
            web["id"],
            db["id"],
            "tcp/22",
            68,
            False,
        )
    ).delivered

    for name in ("encode_key", "add", "matches"):
        each_turn = [count for (called, _), count in calls.items() if called == name]
        assert sum(each_turn) >= ADDRESSES and max(each_turn) <= 500, name
    assert charged.most_common(1)[0][0] == many["project_id"]
