import pytest

from controller.lab.api import ApiError
from controller.lab.waiting import wait_until
from tests.support.asking import ask


def networks_path(agent):
    return f"/v2.0/agents/{agent['id']}/dhcp-networks"


def hosts(cloud, network):
    agents = cloud.api.call("GET", f"/v2.0/networks/{network.id}/dhcp-agents")["agents"]
    return sorted(agent["host"] for agent in agents)


def test_an_admin_removes_and_adds_servers_and_drains_an_agent(cloud, services):
    network, agent = services.network("10.0.0.0/24"), services.agent("hv1")
    assert (agent["alive"], agent["configurations"]["networks"]) == (True, 1)
    assert hosts(cloud, network) == ["hv1", "hv2"]
    assert [each["id"] for each in cloud.api.call("GET", networks_path(agent))["networks"]] == [network.id]
    with pytest.raises(ApiError, match="NetworkHostedByDHCPAgent"):
        cloud.api.call("POST", networks_path(agent), {"network_id": network.id})

    cloud.api.call("DELETE", f"{networks_path(agent)}/{network.id}")
    cloud.converge()
    assert hosts(cloud, network) == ["hv2"]
    with pytest.raises(ApiError, match="NetworkNotHostedByDhcpAgent"):
        cloud.api.call("DELETE", f"{networks_path(agent)}/{network.id}")

    cloud.lab.mgmt.run("openstack", "network", "agent", "add", "network", "--dhcp", agent["id"], network.id)
    assert hosts(cloud, network) == ["hv1", "hv2"]

    cloud.api.update("agent", agent["id"], admin_state_up=False)
    cloud.converge()
    assert hosts(cloud, network) == ["hv2"]
    shims = [(each["name"], each["enabled"], each["drained"]) for each in ask(cloud, "overview")["shims"]]
    assert shims == [("hv1", False, False), ("hv2", True, False)]
    with pytest.raises(ApiError, match="is dead, disabled"):
        cloud.api.call("POST", networks_path(agent), {"network_id": network.id})
    cloud.api.update("agent", agent["id"], admin_state_up=True)
    cloud.converge()
    assert hosts(cloud, network) == ["hv1", "hv2"]


def test_a_network_moves_off_a_dead_shim_and_guests_renew_as_before(cloud, services):
    network = services.network("10.0.0.0/24")
    cloud.api.call("DELETE", f"{networks_path(services.agent('hv2'))}/{network.id}")
    cloud.converge()
    before = services.servers(network)["hv1"]
    guest = cloud.guest(network, "10.0.0.5", on="hv3", dhcp=True, device_id="vm")
    server = guest.host.dhcp.lease()["serverid"]

    cloud.kill("hv1-shim")
    wait_until(lambda: hosts(cloud, network) == ["hv2"], "the network to move")
    cloud.converge()

    assert not services.agent("hv1")["alive"]
    assert cloud.status(guest.port) == "ACTIVE"
    lease = services.renew(guest)
    assert (lease["ip"], lease["serverid"]) == ("10.0.0.5", server)
    assert services.metadata(guest)["uuid"] == "vm"
    cloud.start("hv1-shim")
    assert not services.folder(before).exists()
    assert hosts(cloud, network) == ["hv2"]


def test_guests_keep_their_servers_while_each_node_is_drained_in_turn(cloud, services):
    network = services.network("10.0.0.0/24")
    guest = cloud.guest(network, "10.0.0.50", on="hv3", dhcp=True, device_id="vm")
    known = services.addresses(network).keys()

    def drain(node, drained, hosts):
        cloud.api.update("node", node, drained=drained)
        cloud.converge()
        servers = services.addresses(network)
        assert (servers.keys(), sorted(servers.values())) == (known, hosts)
        assert all(services.answers(guest, address) for address in known)
        assert services.metadata(guest)["uuid"] == "vm"

    drain("hv1", True, ["hv2", "hv2"])
    drain("hv1", False, ["hv1", "hv2"])
    drain("hv2", True, ["hv1", "hv1"])
    drain("hv1", True, ["hv1", "hv1"])
    drain("hv2", False, ["hv2", "hv2"])
    assert services.renew(guest)["ip"] == "10.0.0.50"


def test_servers_that_an_admin_disables_or_removes_come_back_at_their_addresses(cloud, services):
    network = services.network("10.0.0.0/24")
    known, agents = services.addresses(network).keys(), [services.agent(node) for node in ("hv1", "hv2")]

    for enabled in (False, True):
        for agent in agents:
            cloud.api.update("agent", agent["id"], admin_state_up=enabled)
        cloud.converge()
        assert hosts(cloud, network) == ["hv1", "hv2"] * enabled
    for agent in agents:
        cloud.api.call("DELETE", f"{networks_path(agent)}/{network.id}")
        cloud.api.call("POST", networks_path(agent), {"network_id": network.id})

    assert (services.addresses(network).keys(), hosts(cloud, network)) == (known, ["hv1", "hv2"])
    cloud.api.call("DELETE", f"{networks_path(agents[0])}/{network.id}")
    cloud.api.update("subnet", cloud.api.get("network", network.id)["subnets"][0], enable_dhcp=False)
    cloud.converge()
    assert services.addresses(network) == {}


def test_a_full_subnet_costs_the_others_of_its_network_nothing(cloud, services):
    network = cloud.network()
    fields = {"network_id": network.id, "ip_version": 4}
    _, full = cloud.api.create_many(
        "subnet", [fields | {"cidr": "10.0.0.0/24"}, fields | {"cidr": "10.0.1.0/24", "allocation_pools": []}]
    )
    cloud.converge()
    assert "10.0.1.0/24 have no address left" in str(ask(cloud, "overview"))
    assert [len(each["fixed_ips"]) for each in services.servers(network).values()] == [1, 1]
    guest = cloud.guest(network, on="hv3", dhcp=True)
    assert all(services.answers(guest, address) for address in services.addresses(network))

    cloud.api.update("subnet", full["id"], allocation_pools=[{"start": "10.0.1.2", "end": "10.0.1.9"}])
    cloud.converge()
    assert [len(each["fixed_ips"]) for each in services.servers(network).values()] == [2, 2]
    assert "no address left" not in str(ask(cloud, "overview"))
