"""What a load balancer and its port show, the switch does."""

import pytest

from controller.lab.web import fetch
from tests.support.asking import trace
from tests.support.balancing import Balancer, Browser, Web
from tests.support.endpoint import ANSWER_SECONDS


def test_a_vip_is_held_to_the_groups_that_its_port_shows(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.create("security_group")
    web, client = Web(cloud, cloud.guest(network, on="hv2"), "web"), cloud.guest(network, on="hv3")
    port = cloud.port(network, security_groups=[group.id])
    balancer = Balancer(cloud, network, vip_port_id=port.id)
    balancer.listen(80, web)
    balancer.listen(81, web, allowed_cidrs=[f"{client.ip}/32"])

    for number in (80, 81):
        assert fetch(client.host, balancer.ip, number) is None
        assert trace(cloud, client.port.id, port.id, f"tcp/{number}")["reason"] == "no_ingress_rule"

    cloud.rule(group, protocol="tcp", port_range_min=81, port_range_max=81)
    assert fetch(client.host, balancer.ip, 81) == "web"
    cloud.update(port, security_groups=[])
    assert fetch(client.host, balancer.ip) == "web"


@pytest.mark.parametrize("kind", ["loadbalancer", "listener", "pool", "member"])
def test_disabling_a_part_ends_its_open_connections_and_no_others(cloud, kind):
    network = cloud.network("10.0.0.0/24")
    guest, client = cloud.guest(network, on="hv2"), cloud.guest(network, on="hv3")
    a, b = Web(cloud, guest, "a"), Web(cloud, guest, "b", port=8080)
    balancer = Balancer(cloud, network)
    other = Balancer(cloud, network) if kind == "loadbalancer" else balancer
    listener = balancer.listen(80, a, protocol="TCP")
    other.listen(81, b, protocol="TCP")
    doomed, spared = Browser(client, balancer.ip), Browser(client, other.ip, 81)
    assert (doomed.get(), spared.get()) == ("a", "b")
    pool = f"pools/{listener['default_pool_id']}"
    path = {
        "loadbalancer": f"loadbalancers/{balancer.id}",
        "listener": f"listeners/{listener['id']}",
        "pool": pool,
        "member": f"{pool}/members/{balancer.tree()['listeners'][0]['pools'][0]['members'][0]['id']}",
    }[kind]

    def switch(on):
        cloud.api.call("PUT", f"/v2/lbaas/{path}", {kind: {"admin_state_up": on}})
        balancer.settle()

    switch(False)

    doomed._connection.sock.settimeout(ANSWER_SECONDS)
    with pytest.raises(OSError):
        doomed.get("/late")
    assert spared.get() == "b"
    assert "/late" not in a.requests
    ends = (client.port.id, balancer.port_id)
    outcome = trace(
        cloud, *((balancer.port_id, guest.port.id) if kind in ("pool", "member") else ends), "tcp/80"
    )
    assert outcome["reason"] == "disabled"
    assert "set --enable" in outcome["verdict"]
    switch(True)
    assert fetch(client.host, balancer.ip) == "a"
