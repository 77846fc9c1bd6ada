"""What an import leaves out goes to nobody else, and what users have deleted stays deleted."""

import pytest

from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.port import FixedIpRequest, Port
from controller.model.router import Router
from controller.model.security_group import SecurityGroupRule
from controller.model.subnet import Subnet
from controller.services.service import Context
from controller.settings import Settings
from tests.support.features import REGISTRY
from tests.system.importing.neutron import named, recorded
from tests.system.importing.test_from_neutron import ADMIN, bring, said, stored


@pytest.fixture
def act(store):
    def act(model, verb, *arguments, **values):
        with store.writing() as tx:
            return getattr(Context(ADMIN, tx, Settings(), REGISTRY).service(model), verb)(
                *arguments, **values
            )

    return act


def test_the_addresses_segments_and_prefixes_of_what_is_left_out_are_held(store, act):
    neutron = recorded()
    sriov, multi = named(neutron, "port", "sriov"), named(neutron, "network", "multi")
    pooled = next(each for each in neutron["subnet"] if each["subnetpool_id"])
    private = next(each for each in neutron["network"] if each["id"] == pooled["network_id"])
    private["pvlan"] = True

    def take_address():
        wanted = tuple(FixedIpRequest(**each) for each in sriov["fixed_ips"] if "." in each["ip_address"])
        return act(Port, "add", network_id=sriov["network_id"], fixed_ips=wanted, project_id="blue")

    def take_segment(segment):
        values = {name[9:]: value for name, value in segment.items() if name.startswith("provider:")}
        return act(Network, "add", **values, project_id="blue")

    report = bring(store, neutron)
    assert {("port", "sriov"), ("network", "multi")} < said(report, "reserved").keys()
    with pytest.raises(Conflict, match="already allocated"):
        take_address()
    for segment in (*multi["segments"], private):
        with pytest.raises(Conflict, match="is in use"):
            take_segment(segment)
    assert [each.cidr for each in stored(store, Subnet, subnetpool_id=pooled["subnetpool_id"])].count(
        pooled["cidr"]
    ) == 1
    revision = store.head()
    assert bring(store, neutron).remarks == report.remarks and store.head() == revision

    # One can come now, the source gives up another, and an operator frees the third.
    del private["pvlan"]
    neutron["network"].remove(multi)
    for holder in stored(store, Port, name=f"reserved for port {sriov['id']}"):
        act(Port, "remove", holder)
    assert not said(bring(store, neutron), "reserved")
    assert stored(store, Subnet, id=pooled["id"])
    assert take_address() and all(map(take_segment, multi["segments"]))


def test_a_further_run_brings_back_nothing_that_was_deleted(store, act):
    neutron = recorded()
    bring(store, neutron)
    [port], [router] = stored(store, Port, name="web1"), stored(store, Router, name="ha")
    rule = next(each for each in stored(store, SecurityGroupRule) if each.direction == "ingress")
    act(Port, "remove", port)
    act(SecurityGroupRule, "remove", rule)
    act(Router, "change", router, external_gateway_info=None)

    def present():
        [now] = stored(store, Router, id=router.id)
        found = stored(store, Port, id=port.id), stored(store, SecurityGroupRule, id=rule.id), now.gw_port_id
        return list(map(bool, found))

    named(neutron, "port", "web1")["description"] = "changed at the source"
    for _ in range(2):
        assert {("port", "web1"), ("router_gateway", "ha")} < said(bring(store, neutron), "deleted").keys()
        assert present() == [False] * 3
    assert not said(bring(store, neutron, recreate=True), "deleted")
    assert present() == [True] * 3
