"""Flows grow as members + rules + local ports, and a change costs what it touches."""

import pytest

from controller.pipeline import tables
from controller.pipeline.values import port_blocks
from tests.support.rig import Rig


@pytest.fixture
def rig(open_vswitch, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), default_quota=-1) as rig:
        yield rig


def cost(rig, change):
    """The units that the engine ran, and by node the flows that the rule table gained."""

    def measure():
        rig.converge()
        held = [sum(key[0] == tables.RULES.number for key in rig.held(node)[0]) for node in ("hv1", "hv2")]
        return rig.planner.calls.total(), *held

    before = measure()
    change()
    return tuple(new - old for old, new in zip(before, measure(), strict=True))


def test_a_member_or_a_rule_costs_the_same_in_a_group_of_a_thousand(rig):
    network, group = rig.network("10.0.0.0/16"), rig.api.create("security_group")
    member = {"network_id": network["id"], "security_groups": [group["id"]]}

    def add_rule(port):
        ports = {"protocol": "tcp", "port_range_min": port, "port_range_max": port}
        rig.api.create(
            "security_group_rule",
            **{"security_group_id": group["id"], "remote_group_id": group["id"], "direction": "ingress"}
            | ports,
        )

    def costs(port):
        return cost(rig, lambda: rig.api.create("port", **member)), cost(rig, lambda: add_rule(port))

    add_rule(22)
    for _ in range(3):
        rig.guest(network, "hv1", security_groups=[group["id"]])
    rig.guest(network, "hv2")
    small = costs(80)
    assert cost(rig, lambda: rig.api.create_all("port", [member] * 1000))[1:] == (1000, 0)
    large = costs(443)

    assert [flows for _, *flows in small + large] == [[1, 0]] * 4
    assert max(units for units, *_ in small + large) < 20


@pytest.mark.parametrize(
    ("low", "high", "blocks"), [(80, 80, 1), (1024, 65535, 6), (1000, 1999, 7), (1, 65534, 30)]
)
def test_a_port_range_is_a_few_masks(low, high, blocks):
    masks = list(port_blocks(low, high))

    assert len(masks) == blocks
    covered = [port for port in range(65536) if any(port & mask == value for value, mask in masks)]
    assert covered == list(range(low, high + 1))
