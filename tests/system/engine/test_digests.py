"""A restart dumps only the bridges that have changed. What a digest cannot show, the audit finds."""

import pytest

from controller.southbound.openflow.bridge import BridgeLink
from tests.support.recompute import check_everything


@pytest.fixture
def dumped(monkeypatch):
    """The node and name of each br-int and br-tun that the engine dumps."""
    found, dump = [], BridgeLink.dump

    def noted(link, only_ours):
        if link.node_id and not only_ours:
            found.append((link.node_id, link.name))
        return dump(link, only_ours)

    monkeypatch.setattr(BridgeLink, "dump", noted)
    return found


def test_a_restart_dumps_what_differs_and_the_audit_finds_the_rest(start_rig, dumped):
    rig = start_rig()
    network = rig.network("10.0.0.0/24")
    port, _ = (rig.guest(network, node) for node in ("hv1", "hv2"))
    rig.converge()
    hv1, hv2 = (node["id"] for node in rig.nodes.values())

    def dumps_of_a_restart(meanwhile):
        rig.stop_engine()
        meanwhile()
        dumped.clear()
        rig.start_engine()
        rig.converge()
        return set(dumped)

    def meddle():
        rig.switches["hv1"].ofctl("add-flow", "br-tun", "table=10,priority=9000,actions=drop")
        rig.switches["hv2"].ofctl("del-flows", "br-int", "table=200")
        rig.switches["hv2"].ofctl("mod-flows", "br-tun", "table=13,actions=drop")

    assert dumps_of_a_restart(lambda: None) == set()
    unfiltered = {"port_security_enabled": False, "security_groups": []}
    assert dumps_of_a_restart(lambda: rig.api.update("port", port, **unfiltered)) == {
        (hv1, "br-int"),
        (hv2, "br-int"),
    }
    assert dumps_of_a_restart(meddle) == {(hv1, "br-tun"), (hv2, "br-int")}
    rig.run(rig.engine.nodes[hv2].audit())
    check_everything(rig)
