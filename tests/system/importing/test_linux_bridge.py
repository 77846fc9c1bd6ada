"""From Linux Bridge by docs/operate/migrating.md, under running instances. With -rP it prints the outages."""

import signal
import socket
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from controller.apps.nodes.moving.host import Host, only_run
from controller.lab.lab import Lab
from controller.lab.ping import RunningPing, pings
from controller.lab.plan import PHYSNET1
from controller.lab.waiting import PATIENCE, wait_until
from tests.system.importing.linux_bridge import LinuxBridgeHost, address
from tests.system.importing.moves import (
    Killed,
    attempt,
    baryon,
    in_pieces,
    just_before,
    kill,
    layout,
    links,
    move,
    reaches,
)
from tests.system.importing.neutron import named, recorded, serving

OUTSIDE = "203.0.113.1"


def add_flat_network(api, router, like):
    provider = {"provider:network_type": "flat", "provider:physical_network": PHYSNET1}
    owner = {"project_id": like["project_id"]}
    network = api.create("network", **provider, **owner)
    subnet = api.create("subnet", network_id=network["id"], ip_version=4, cidr="10.77.0.0/24", **owner)
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    usual = {name: like[name] for name in ("security_groups", "device_owner", "project_id")}
    return {
        name: api.create("port", name=name, network_id=network["id"], **usual, **{"binding:host_id": host})
        for name, host in (("wired1", "hv1"), ("wired2", "hv2"))
    }


def connect(stack, client, server, ip):
    with server.entered():
        listener = stack.enter_context(socket.create_server((ip, 7000)))
    with client.entered():
        near = stack.enter_context(socket.create_connection((ip, 7000), PATIENCE))
    far = stack.enter_context(listener.accept()[0])
    far.settimeout(PATIENCE)
    return near, far


def meet_mishaps(lab, node, guest):
    """None leaves another instance cut off. The node ends with all of them moved."""

    def taps():
        shown = {name: each for name, each in links(node).items() if name.startswith("tap")}
        assert all("UP" in each["flags"] for each in shown.values())
        return set(shown), {name for name, each in shown.items() if each.get("master", "").startswith("brq")}

    with node.entered(), only_run():
        assert "is running on this host" in move(lab, node, exits=2)

    # An instance stops while the taps are down.
    network = lab.api.get("port", guest.port_id)["network_id"]
    port = lab.api.create("port", network_id=network, **{"binding:host_id": node.name})
    tap, (every, _) = f"tap{port['id'][:11]}", taps()
    node.netns.ip(f"tuntap add {tap} mode tap", f"link set {tap} master brq{network[:11]} up")
    with just_before("nomaster", lambda: node.netns.ip(f"link delete {tap}")):
        assert "The last step was undone" in move(lab, node, exits=1)
    assert taps() == (every, every)
    lab.api.delete("port", port["id"])

    with mock.patch.object(Host, "lacks_flows", lambda _, names: [x for x in names if x == guest.tap]):
        assert f"{guest.tap} got no flows" in move(lab, node, "--timeout=0", exits=4)
    assert taps() == (every, {guest.tap})
    wait_until(lambda: lab.api.get("port", guest.port_id)["status"] == "DOWN", "its port to be DOWN")
    assert "yet to move on hv1, hv2" in move(lab, lab.nodes["hv1"], "--finish", "--gateway", exits=2)

    with just_before("nomaster", lambda: signal.raise_signal(signal.SIGINT)):
        move(lab, node, exits=130)
    assert taps() == (every, set())


def test_hosts_move_one_by_one_and_reach_each_other_meanwhile(root, importer, tmp_path):
    neutron = recorded()
    for port in neutron["port"]:
        if port["binding:vif_type"] == "ovs":
            port |= {"binding:vif_type": "bridge", "binding:vif_details": {"port_filter": True}}
    ports = {name: named(neutron, "port", name) for name in ("web1", "web2", "db1", "locked")}
    router = named(neutron, "router", "shop")
    [floating] = [each for each in neutron["floatingip"] if each["router_id"] == router["id"]]

    with Lab.up(tmp_path, nodes=2) as lab, ExitStack() as sockets:
        api, (hv1, hv2) = lab.api, lab.nodes.values()
        for node in (hv1, hv2):
            lab.kill(f"{node.name}-shim")
            api.update("node", node.name, gateway=False)
            for wire in node.bridge_mappings:
                node.ovs.delete_port(wire)
        with lab.mgmt.entered(), serving(neutron) as source:
            assert "baryon node move" in importer(source, api.url, exits=4).output
        ports |= add_flat_network(api, router, ports["web1"])

        old = {node.name: LinuxBridgeHost(node, api, {ports["db1"]["network_id"]}) for node in (hv1, hv2)}
        guests = {
            name: old[port["binding:host_id"]].guest(port, [] if name == "locked" else ["-p icmp", "-p tcp"])
            for name, port in ports.items()
        }
        legs = api.list("port", device_id=router["id"])
        old["hv1"].router(legs, floating)
        tunnel_ips = {guest.port_id: guest.node.tunnel_ip for guest in guests.values()}
        for host in old.values():
            host.populate(tunnel_ips | {leg["id"]: hv1.tunnel_ip for leg in legs})
        web1, web2, db1, locked, wired1, wired2 = guests.values()
        ip = {guest: address(ports[name]) for name, guest in guests.items()}
        paths = {
            "multicast VXLAN": (web1, ip[web2]),
            "l2population": (locked, ip[db1]),
            "physical": (wired1, ip[wired2]),
            "routed": (web2, ip[wired1]),
            "source NAT": (db1, OUTSIDE),
            "floating IP": (lab.outside, floating["floating_ip_address"]),
        }
        near, far = connect(sockets, web1, web2, ip[web2])

        def all_is_well():
            for guest in guests.values():  # so that broadcasts are tried too
                guest.netns.ip("neighbour flush all")
            for source, target in (*paths.values(), (web2, ip[web1]), (wired2, ip[wired1])):
                reaches(source, target)
            for sender, receiver in ((near, far), (far, near)):
                sender.sendall(bytes(3000))
                assert len(receiver.makefile("rb").read(3000)) == 3000

        @contextmanager
        def pinging(step):
            with ExitStack() as running:
                probes = {path: running.enter_context(RunningPing(*ends)) for path, ends in paths.items()}
                forbidden = running.enter_context(RunningPing(db1, ip[locked]))
                yield
                for ends in paths.values():
                    reaches(*ends)
            print(f"{step}, lost at 100 a second:", {path: probe.lost for path, probe in probes.items()})
            assert forbidden.lost == forbidden.sent
            all_is_well()

        all_is_well()
        before = layout(hv2)
        assert f"{web2.tap} from brq" in move(lab, hv2, "--dry-run")
        assert "has yet to move" in move(lab, hv2, "--finish", exits=2)
        api.update("node", "hv1", gateway=True)
        assert "hv1 is a gateway node" in move(lab, hv2, exits=2)
        api.update("node", "hv1", gateway=False, force=True)
        assert layout(hv2) == before

        with pinging("Moving hv2"):
            move(lab, hv2)
        assert move(lab, hv2) == "Nothing to do.\n"
        assert "yet to move on hv1" in move(lab, hv2, "--finish", "--gateway", exits=2)
        # The old rules would let this in.
        api.update("port", web2.port_id, security_groups=[])
        wait_until(lambda: not pings(web1, ip[web2], tries=3), "Baryon's filter to hold")
        api.update("port", web2.port_id, security_groups=ports["web2"]["security_groups"])
        reaches(web1, ip[web2])

        hv2.ovs.vsctl("add-port", "br-int", "tap00000000-01")  # as an instance that stops leaves it
        with pinging("Undoing hv2"):
            move(lab, hv2, "--undo")
        assert layout(hv2) == before
        meet_mishaps(lab, hv2, web2)

        # A host that is half undone has not moved.
        with pytest.raises(Killed), just_before('alias ""', kill):
            move(lab, hv2, "--undo")
        wait_until(
            lambda: api.get("port", min(web2.port_id, db1.port_id, wired2.port_id))["status"] == "DOWN",
            "one port to be DOWN",
        )
        assert "yet to move on hv1, hv2" in move(lab, hv1, "--finish", "--gateway", exits=2)
        move(lab, hv2, "--undo")
        assert layout(hv2) == before
        in_pieces(lab, hv2)

        # An instance that the import does not know keeps its old plug and filters.
        stranger = "tap00000000-00"
        hv1.netns.ip(
            f"tuntap add {stranger} mode tap", f"link set {stranger} master {links(hv1)[web1.tap]['master']}"
        )
        with pinging("Moving hv1"):
            assert f"{stranger} stays on brq" in move(lab, hv1, exits=4)
        assert "cut those off" in move(lab, hv1, "--finish", "--gateway", exits=2)
        hv1.netns.ip(f"link delete {stranger}")
        # So does Neutron's router, on a network that was not imported.
        hv1.netns.ip(
            "link add brq00000000-00 type bridge",
            f"link add {stranger} master brq00000000-00 type veth peer name leg",
        )
        assert "whose network was not imported" in move(lab, hv1, "--finish", "--gateway", exits=2)
        hv1.netns.ip(f"link delete {stranger}", "link delete brq00000000-00")

        assert "--gateway" in move(lab, hv2, "--finish", exits=2)
        hv1.netns.ip(f"address add 192.0.2.9/24 dev {PHYSNET1}")
        assert "would lose 192.0.2.9" in move(lab, hv1, "--finish", "--gateway", exits=2)
        hv1.netns.ip(f"address flush dev {PHYSNET1}")
        with pinging("Finishing hv1, the network node"):
            move(lab, hv1, "--finish", "--gateway")

        assert "ovs-vsctl add-port br-ex" in move(lab, hv2, "--finish", exits=2)
        hv2.ovs.vsctl("add-port", "br-ex", "public")
        with pytest.raises(Killed), just_before("del-port", kill):
            move(lab, hv2, "--finish")
        assert "--finish has begun" in move(lab, hv2, "--undo", exits=2)
        with pinging("Finishing hv2"):
            move(lab, hv2, "--finish")
        for node in (hv1, hv2):
            assert not [name for name in links(node) if name.startswith(("brq", "vxlan-", "lb"))]
            assert move(lab, node, "--undo") == "Nothing to do.\n"
        assert [api.get("port", port["id"])["binding:profile"] for port in ports.values()] == [{}] * len(
            ports
        )
        for node in (hv1, hv2):
            lab.start(f"{node.name}-shim")
        baryon(lab, "wait", "--all")
        wait_until(lambda: attempt(lab, "diff").exit_code == 0, "the switches to hold only what is wanted")
