"""What the lab refuses, and what it copes with."""

import uuid

import pytest

from controller.lab.errors import LabError
from controller.lab.ping import pings


@pytest.mark.parametrize(
    ("node", "name", "message"),
    [
        ("hv9", "web", "no node named 'hv9'. It has: hv1, hv2, hv3"),
        ("hv1", "../web", "no host name"),
        ("hv1", "MGMT", "already has a host named MGMT"),
    ],
)
def test_a_refused_guest_changes_nothing(sandbox, node, name, message):
    port = sandbox.port(sandbox.network("10.0.0.0/24"))

    with pytest.raises(LabError, match=message):
        sandbox.lab.plug(port.id, node, name)

    assert not sandbox.lab.guests
    assert sandbox.api.get("port", port.id)["binding:host_id"] == ""


def test_a_port_that_cannot_become_active_is_refused_at_once(sandbox):
    network = sandbox.network("10.0.0.0/24")
    plugged = sandbox.guest(network, on="hv1")

    for port_id, message in [
        (str(uuid.uuid4()), "No ports have the id or name"),
        (sandbox.port(network, admin_state_up=False).id, "openstack port set --enable"),
        (sandbox.port(sandbox.network(admin_state_up=False)).id, "openstack network set --enable"),
        (plugged.port.id, f"baryon lab unplug {plugged.host.name}"),
    ]:
        with pytest.raises(LabError, match=message):
            sandbox.lab.plug(port_id, "hv1", "web")

    assert list(sandbox.lab.guests) == [plugged.host.name]


def test_a_sandbox_guest_runs_no_command_on_this_machines_network(sandbox):
    guest = sandbox.guest(sandbox.network("10.0.0.0/24"))

    with pytest.raises(LabError, match="no network of its own"):
        guest.run("true")
    assert sandbox.node("hv3").run("ovs-vsctl", "list-br").stdout.split() == [
        "br-int",
        "br-phy",
        "br-tun",
        "br-vlan",
    ]


def test_a_guest_leaves_a_dead_node_for_good(sandbox):
    guest = sandbox.guest(sandbox.network("10.0.0.0/24"), on="hv3")

    sandbox.kill("hv3")
    sandbox.unplug(guest)
    sandbox.start("hv3")

    assert sandbox.status(guest.port) == "DOWN"


def test_each_wire_can_be_cut_alone(cloud):
    tunnelled, tagged = (
        cloud.network("10.0.0.0/24"),
        cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1"),
    )
    pairs = [
        (cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")) for network in (tunnelled, tagged)
    ]

    for wire, working in (("mgmt", [True, True]), ("underlay", [False, True]), ("physnet1", [True, False])):
        cloud.cut("hv1", wire)
        assert [web.pings(db.ip) for web, db in pairs] == working
        cloud.mend("hv1", wire)


def test_a_running_ping_counts_what_is_lost(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")

    with web.keeps_pinging(db.ip) as ping:
        ping.carry_on()
        cloud.cut("hv2", "underlay")
        ping.carry_on(10)
        cloud.mend("hv2", "underlay")

    assert 9 <= ping.lost < ping.sent


def test_a_guest_plugged_by_name_from_mgmt_outlives_that_shell(cloud):
    network = cloud.network("10.0.0.0/24")
    neighbour = cloud.guest(network, on="hv2")
    cloud.port(network, name="web")

    cloud.baryon("lab", "plug", "web", "--node", "hv1", "--name", "web")

    assert cloud.lab.host("web").run("ping", "-c1", "-W5", neighbour.ip, check=False).returncode == 0
    assert (
        "No ports have the id or name 'wbe'"
        in cloud.baryon("lab", "plug", "wbe", "--node", "hv1", "--name", "x", check=False).stderr
    )


def test_a_mistyped_name_is_a_wrong_call(sandbox):
    port = sandbox.port(sandbox.network("10.0.0.0/24"))

    for words in (
        ("plug", "wbe", "--node", "hv1", "--name", "web"),
        ("plug", port.id, "--node", "hv9", "--name", "web"),
        ("unplug", "wbe"),
        ("exec", "wbe", "--", "true"),
        ("kill", "wbe"),
    ):
        assert sandbox.baryon("lab", *words, check=False).returncode == 2, words


def test_an_instance_may_be_its_subnets_gateway(cloud):
    network = cloud.network("10.0.0.0/24", "2001:db8::/64")
    ports = [cloud.port(network, *addresses) for addresses in (("10.0.0.1", "2001:db8::1"), ("10.0.0.5",))]

    gateway, _ = (cloud.lab.plug(port.id, "hv1", f"vm{n}") for n, port in enumerate(ports))

    assert pings(gateway, "10.0.0.5")
