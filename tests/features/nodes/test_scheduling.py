"""Zones' hints and an admin's choice steer where gateways and DHCP servers run."""

import socket

import pytest

from controller.lab.errors import LabError


def test_hints_and_the_l3_scheduler_place_gateways_and_dhcp_servers(cloud):
    api = cloud.api
    cloud.baryon("node", "set", "hv2", "--zone", "east")
    cloud.cleanup.callback(api.update, "node", "hv2", availability_zone="nova")
    public, network = cloud.public(), cloud.network("10.0.0.0/24")
    routers = [
        cloud.router(*inside, gateway=public, availability_zone_hints=["east"]) for inside in ([network], [])
    ]
    assert [api.get("router", each.id)["availability_zones"] for each in routers] == [["east"]] * 2
    router, guest = routers[0], cloud.guest(network, on="hv3")
    agents = {
        each["host"]: f"/v2.0/agents/{each['id']}/l3-routers"
        for each in api.list("agent", agent_type="L3 agent")
    }

    def host():
        cloud.converge()
        agent, _standby = api.call("GET", f"/v2.0/routers/{router.id}/l3-agents")["agents"]
        assert router.id in [each["id"] for each in api.call("GET", agents[agent["host"]])["routers"]]
        with cloud.capture("public", at=agent["host"]) as wire:
            assert guest.udp(cloud.outside) == router.ip
            assert wire.matching(socket.inet_aton(router.ip))
        return agent["host"]

    assert host() == "hv2"
    api.call("POST", agents["hv1"], {"router_id": router.id})
    assert host() == "hv1"
    with pytest.raises(LabError, match="does not host"):
        api.call("DELETE", f"{agents['hv2']}/{router.id}")
    api.call("DELETE", f"{agents['hv1']}/{router.id}")
    assert host() == "hv2"

    served = cloud.network(availability_zone_hints=["east"])
    cloud.subnet(served, "10.0.1.0/24", enable_dhcp=True)
    cloud.converge()
    servers = sorted(
        api.list("port", network_id=served.id), key=lambda port: port["fixed_ips"][0]["ip_address"]
    )
    assert [port["binding:host_id"] for port in servers] == ["hv2", "hv1"]
    assert api.get("network", served.id)["availability_zones"] == ["east", "nova"]

    early = cloud.network(availability_zone_hints=["east"])
    [agent] = api.list("agent", agent_type="dhcp agent", host="hv1")
    api.call("POST", f"/v2.0/agents/{agent['id']}/dhcp-networks", {"network_id": early.id})
    cloud.subnet(early, "10.0.2.0/24", enable_dhcp=True)
    cloud.converge()
    assert api.list("port", fixed_ips="ip_address=10.0.2.2")[0]["binding:host_id"] == "hv1"
