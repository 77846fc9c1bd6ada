"""Neutron's default policies, tried on the services as callers that are not admins."""

import pytest

from controller.model.agent import Agent
from controller.model.errors import BadRequest, Conflict, Forbidden, NotFound
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import Port
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.services.listing import Query
from tests.support.users import User


def test_another_projects_resources_do_not_exist(users):
    admin, red, blue = users
    network, subnet = red.network()
    pool = red.create(SubnetPool, name="p", prefixes=["10.0.0.0/8"])
    owned = {Network: network, Subnet: subnet, Port: red.create(Port, network_id=network), SubnetPool: pool}
    for model, id_ in owned.items():
        assert (red.sees(model), admin.sees(model), blue.sees(model)) == ({id_}, {id_}, set())
        for attempt in (blue[model].show, blue[model].delete):
            with pytest.raises(NotFound):
                attempt(id_)

    own = blue.create(Network)
    for model, fields in [
        (Port, {"network_id": network}),
        (Port, {"network_id": own, "fixed_ips": [{"subnet_id": subnet}]}),
        (Subnet, {"network_id": network, "ip_version": 4, "cidr": "10.1.0.0/24"}),
        (Subnet, {"network_id": own, "ip_version": 4, "subnetpool_id": pool}),
    ]:
        with pytest.raises(NotFound):
            blue.create(model, **fields)
    with pytest.raises(BadRequest):
        blue.create(Network, project_id="red")


def test_a_shared_network_can_be_joined_but_not_changed(users):
    admin, red, blue = users
    network, subnet = red.network()
    admin[Network].update(network, {"shared": True})
    reds, blues = red.create(Port, network_id=network), blue.create(Port, network_id=network)
    assert (blue.sees(Subnet), blue.sees(Port), red.sees(Port)) == ({subnet}, {blues}, {reds, blues})

    for attempt in (
        lambda: blue[Network].update(network, {"name": "mine"}),
        lambda: blue[Network].retag(network, lambda _: ["mine"]),
        lambda: blue[Subnet].delete(subnet),
        lambda: blue.create(Subnet, network_id=network, ip_version=4, cidr="10.1.0.0/24"),
        lambda: blue.create(Port, network_id=network, mac_address="02:00:00:00:00:01"),
        lambda: blue[Port].update(blues, {"fixed_ips": [{"ip_address": "10.0.0.1"}]}),
    ):
        with pytest.raises(Forbidden):
            attempt()
    with pytest.raises(Conflict):
        admin[Network].update(network, {"shared": False})
    red[Port].delete(blues)
    admin[Network].update(network, {"shared": False})
    assert blue.sees(Network) == set()


def test_a_project_changes_its_subnet_on_a_network_that_it_cannot_see(users):
    admin, red, _ = users
    network = admin.create(Network)
    subnet = admin.create(Subnet, network_id=network, ip_version=4, cidr="10.0.0.0/24", project_id="red")
    assert (red.sees(Subnet), red.sees(Network)) == ({subnet}, set())
    assert red[Subnet].update(subnet, {"name": "mine"})["name"] == "mine"


def test_an_external_network_is_seen_but_not_joined(users):
    admin, red, _ = users
    network, _ = admin.network(**{"router:external": True})
    assert red.sees(Network) == {network}
    with pytest.raises(Forbidden):
        red.create(Port, network_id=network)


def test_admins_fields_are_neither_set_nor_seen_by_members(users):
    admin, red, _ = users
    network = red.create(Network, shared=False)
    port = red.create(Port, network_id=network)
    dhcp = admin.create(Port, network_id=network, device_owner="network:dhcp")
    for attempt in (
        lambda: red.create(Network, shared=True),
        lambda: red.create(Network, **{"provider:network_type": "gre"}),
        lambda: red[Network].search(Query(order=[("provider:segmentation_id", True)])),
        lambda: red[Port].update(port, {"binding:host_id": "hv1"}),
        lambda: red[Port].update(port, {"device_owner": "network:dhcp"}),
        lambda: red[Port].update(dhcp, {"device_owner": "compute:nova"}),
        lambda: red.create(Node),
    ):
        with pytest.raises(Forbidden):
            attempt()
    hidden = admin[Port].show(port).keys() - red[Port].show(port).keys()
    assert hidden == {f"binding:{name}" for name in ("host_id", "profile", "vif_type", "vif_details")}

    node = admin.create(Node, name="hv1", ovsdb="unix:/nowhere", tunnel_ip="192.0.2.1", project_id="red")
    assert (admin.sees(Agent), red.sees(Agent), red.sees(Node)) == ({node}, set(), set())


def test_a_reader_only_reads(users, store):
    network, reader = users[1].create(Network), User(store, "red", "reader")
    assert reader.sees(Network) == {network}
    with pytest.raises(Forbidden):
        reader.create(Network)
    with pytest.raises(Forbidden):
        reader[Network].delete(network)
