"""The steps of docs/operate/migrating.md, under running instances. With -rP it prints the outage."""

import re
from contextlib import ExitStack
from pathlib import Path

from controller.lab.lab import Lab
from controller.lab.ping import RunningPing, pings
from controller.lab.waiting import wait_until
from tests.system.importing.linux_bridge import address
from tests.system.importing.ml2 import Ml2Node
from tests.system.importing.moves import attempt, baryon, in_pieces, layout, links, move, reaches
from tests.system.importing.neutron import named, recorded, serving

MANUAL = (Path(__file__).parents[3] / "docs/operate/migrating.md").read_text()


def add(lab, node):
    addresses = ("--ovsdb", node.ovs.ovsdb, "--tunnel-ip", node.tunnel_ip, "--timeout", "60", "--take-over")
    baryon(lab, "node", "add", node.name, *addresses, "--bridge-mapping", "public:br-ex", "--gateway")


def follow_manual(node, heading):
    [commands] = re.findall(rf"```sh\n *# {heading}:\n(.*?)```", MANUAL, re.DOTALL)
    node.run("sh", "-ec", commands)


def test_guests_that_ml2_plugged_reach_each_other_after_the_import(root, importer, tmp_path):
    neutron = recorded()
    ports = {name: named(neutron, "port", name) for name in ("web1", "web2", "db1", "locked")}
    servers = [named(neutron, "port", f"dhcp-{host}") for host in ("hv1", "hv2")]
    router = named(neutron, "router", "shop")
    [floating] = [
        each["floating_ip_address"] for each in neutron["floatingip"] if each["router_id"] == router["id"]
    ]
    with Lab.up(tmp_path, nodes=2) as lab:
        hv1, hv2 = nodes = list(lab.nodes.values())
        for node in nodes:
            baryon(lab, "node", "remove", node.name, "--clean")
        old = {"hv1": Ml2Node(hv1, [hv2], neutron), "hv2": Ml2Node(hv2, [hv1], neutron)}
        guests = {
            name: old[port["binding:host_id"]].guest(port, hybrid=name == "web2")
            for name, port in ports.items()
        }
        legs = {
            ("qg-" if port["device_owner"].endswith("gateway") else "qr-") + port["id"][:11]: port
            for port in neutron["port"]
            if port["device_id"] == router["id"]
        }
        old["hv1"].namespace("qrouter", legs)
        for server in servers:
            host = server["binding:host_id"]
            old[host].namespace(f"qdhcp-{host}", {f"tap{server['id'][:11]}": server})
        web1, paths = guests["web1"], {"switched": address(ports["web2"]), "routed": address(ports["db1"])}
        for target in (*paths.values(), address(ports["locked"])):  # this lay-out filters nothing
            reaches(web1, target)

        with lab.mgmt.entered(), serving(neutron) as source:
            importer(source, lab.api.url, exits=4)
        with ExitStack() as running:
            probes = {
                path: running.enter_context(RunningPing(web1, target)) for path, target in paths.items()
            }
            follow_manual(hv1, "On the node, for each provider bridge")  # hv2 shows that it can wait
            for node in nodes:
                add(lab, node)
            baryon(lab, "wait", "--all")
            for path, target in paths.items():
                reaches(web1, target)
                probes[path].carry_on()
        print({path: f"{probe.lost} of {probe.sent} pings lost" for path, probe in probes.items()})

        public = named(neutron, "network", "public")["id"]
        lab.api.create("floatingip", floating_network_id=public, port_id=ports["web2"]["id"])

        def all_is_as_it_should_be():
            for target in (*paths.values(), "203.0.113.1"):
                reaches(web1, target)
            for name in ("web2", "locked"):
                reaches(guests[name], "203.0.113.1")
            assert not pings(web1, address(ports["locked"]))
            reaches(lab.outside, floating)
            wait_until(
                lambda: attempt(lab, "diff").exit_code == 0, "the switches to hold only what is wanted"
            )

        all_is_as_it_should_be()
        ids = [port["id"] for port in ports.values()]
        wait_until(
            lambda: len(lab.api.list("port", id=ids, status="ACTIVE")) == len(ids), "ports to be ACTIVE"
        )
        wait_until(lambda: not any(node["problems"] for node in lab.api.list("node")), "sound nodes")

        web2, hybrid = guests["web2"], layout(hv2)
        in_pieces(lab, hv2)
        reaches(web1, paths["switched"])
        in_pieces(lab, hv2, "--undo")
        assert layout(hv2) == hybrid
        reaches(web1, paths["switched"])
        with RunningPing(web1, paths["switched"]) as probe:
            move(lab, hv2)
            reaches(web1, paths["switched"])
        print(f"Leaving a qbr: {probe.lost} pings lost")
        assert not [name for name in links(hv2) if name.startswith(("qbr", "qvb", "qvo"))]
        assert web2.tap in hv2.ovs.vsctl("list-ports", "br-int")

        # The shims answer at the addresses that guests know, while the old servers are still plugged.
        wait_until(
            lambda: all(lab.api.get("port", each["id"])["binding:host_id"] for each in servers), "shims"
        )
        lab.api.converge()
        web1.run("ip", "address", "flush", "dev", "eth0")
        web1.dhcp.ask_ipv4()
        assert address(ports["web1"]) in web1.run("ip", "address").stdout
        resolvers = re.findall(r"nameserver (\S+)", (web1.folder / "resolv.conf").read_text())
        assert sorted(resolvers) == sorted(map(address, servers))

        for node in nodes:
            follow_manual(node, "On each node")
        assert not re.search(r"\b(qr-|qg-|patch-|phy-|vxlan-|6633)", hv1.ovs.vsctl("show"))
        lab.kill("hv1-ovs")  # a provider bridge that was still secure would come back with no flows
        lab.start("hv1-ovs")
        baryon(lab, "wait", "--all")
        all_is_as_it_should_be()
