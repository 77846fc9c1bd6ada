"""A lab as one test sees it."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from ipaddress import ip_network

from controller.lab.control_plane import controller_environment
from controller.lab.guest import Guest
from controller.lab.host import Machine
from controller.lab.plan import MANAGEMENT
from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name
from tests.support.asking import ask
from tests.support.capture import Capture
from tests.support.endpoint import Endpoint, GuestEndpoint
from tests.support.forking import run_in

LEARNED_COOKIE = re.compile(r"^\s*cookie=0xbb[0-9a-f]{14}\b")
# BFD's ports have fixed numbers. Which of them have a port, and so a name, changes as BFD sessions come up.
BFD_PORTS = re.compile(r'(?<=members:)[^)]*|(?<=in_port=)("bfd-\w+"|650(?!00)[01]\d\b)')
# The flows that swap a tunnel for its marking twin hold both ports' numbers in a register.
PORT_IN_REGISTER = re.compile(r"(?<=reg0=)0x\w+|(?<=set_field:)0x\w+?(?=0{8}/0xf{8}0{8}->xreg0)")
OWN_COOKIE = re.compile(r"^\s*cookie=0xba[0-9a-f]{14}\b")


class Resource(dict):
    """What the API said when it was made or last refreshed."""

    def __init__(self, kind, fields):
        super().__init__(fields)
        self.kind = kind
        self.id = fields["id"]


class Cloud:
    """While nothing is broken, each change has reached the switches when its call returns."""

    def __init__(self, lab):
        self.lab = lab
        self.api = lab.api
        # Whatever is put on this is undone after the test.
        self.cleanup = ExitStack()
        self._broken_units = set()
        self._cut_wires = set()
        self._numbers = itertools.count(1)

    # Resources

    def create(self, kind, **fields):
        return Resource(kind, self.api.create(kind, **fields))

    def update(self, resource, **fields):
        resource.update(self.api.update(resource.kind, resource.id, **fields))
        self._settle()

    def delete(self, *resources):
        for resource in resources:
            self.api.delete(resource.kind, resource.id)
        self._settle()

    def status(self, resource):
        return self.api.get(resource.kind, resource.id)["status"]

    def network(self, *cidrs, type=None, physnet=None, segment=None, **fields):
        """A network of a tenant of its own, with a subnet for each CIDR."""
        provider = {"network_type": type, "physical_network": physnet, "segmentation_id": segment}
        fields |= {f"provider:{name}": value for name, value in provider.items() if value is not None}
        network = self.create("network", **{"project_id": f"tenant{next(self._numbers)}", **fields})
        for cidr in cidrs:
            self.subnet(network, cidr)
        return network

    def subnet(self, network, cidr, **fields):
        defaults = {"cidr": cidr, "ip_version": ip_network(cidr).version, "enable_dhcp": False}
        return self.create("subnet", **_on(network), **defaults | fields)

    def port(self, network, *addresses, on=None, **fields):
        """Unless the test says otherwise, it has port security and a group that allows everything."""
        return self.create("port", **self._port(network, addresses, on, fields))

    def ports(self, network, count, on=None):
        ports = self.api.create_many("port", [self._port(network, (), on, {})] * count)
        return [Resource("port", port) for port in ports]

    def security_group(self, *rules, **fields):
        """A group with exactly these rules, without the usual ones that let everything out."""
        group = self.create("security_group", **fields)
        for rule in group["security_group_rules"]:
            self.api.delete("security_group_rule", rule["id"])
        for rule in rules:
            self.create("security_group_rule", security_group_id=group.id, **rule)
        return group

    def rule(self, group, direction="ingress", **fields):
        rule = self.create("security_group_rule", security_group_id=group.id, direction=direction, **fields)
        self._settle()
        return rule

    @cached_property
    def open_group(self):
        ways = itertools.product(("ingress", "egress"), ("IPv4", "IPv6"))
        return self.security_group(*({"direction": way, "ethertype": family} for way, family in ways))

    def public(self, *cidrs, **fields):
        """The external network that `outside` is on. Addresses below .10 are left to tests."""
        defaults = {"type": "flat", "physnet": "public", "router:external": True}
        network = self.network(**defaults | fields)
        for cidr in cidrs or ("203.0.113.0/24",):
            block = ip_network(cidr)
            self.subnet(network, cidr, allocation_pools=[{"start": str(block[10]), "end": str(block[-2])}])
        return network

    def router(self, *networks, gateway=None, snat=None, **fields):
        """A router on every subnet of the networks. `router.ip` is its first external address."""
        if gateway:
            fields["external_gateway_info"] = {"network_id": gateway.id, "enable_snat": snat}
        owner = {"project_id": networks[0]["project_id"]} if networks else {}
        router = self.create("router", **owner | fields)
        if gateway:
            router.ip = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
        for network in networks:
            for subnet_id in self.api.get("network", network.id)["subnets"]:
                self.api.act("router", router.id, "add_router_interface", subnet_id=subnet_id)
        self._settle()
        return router

    def act(self, resource, action, **body):
        """Such as `act(router, "add_router_interface", port_id=port.id)`."""
        reply = self.api.act(resource.kind, resource.id, action, **body)
        self._settle()
        return reply

    def floating_ip(self, public, target=None, **fields):
        """Pointed at a guest or a port. Its address is `.ip`."""
        if target:
            port = getattr(target, "port", target)
            fields = {"port_id": port.id, "project_id": port["project_id"]} | fields
        floating_ip = self.create("floatingip", floating_network_id=public.id, **fields)
        floating_ip.ip = floating_ip["floating_ip_address"]
        self._settle()
        return floating_ip

    def forward(self, floating_ip, protocol, external_port, guest, internal_port):
        """A port is a number, or a range like "80:89"."""
        fields = {"protocol": protocol}
        for name, port in (("external_port", external_port), ("internal_port", internal_port)):
            fields[name if isinstance(port, int) else f"{name}_range"] = port
        fields |= {"internal_port_id": guest.port.id, "internal_ip_address": guest.ip}
        path = f"/v2.0/floatingips/{floating_ip.id}/port_forwardings"
        forwarding = self.api.call("POST", path, {"port_forwarding": fields})["port_forwarding"]
        self._settle()
        return forwarding

    # Hosts

    def guest(self, network, *addresses, on="hv1", dhcp=False, **fields):
        return self.plug(self.port(network, *addresses, **fields), on, dhcp)

    def plug(self, port, on, dhcp=False):
        """Bind the port, start a guest on it, and wait until it is ACTIVE."""
        host = self.lab.plug(port.id, on, f"guest{next(self._numbers)}", dhcp)
        self._forget_cached_flows()
        return GuestEndpoint(host, port, self.cleanup)

    def attach(self, port, on, iface_id=None):
        """Start a guest with the port's MAC and addresses, without telling or asking the controller."""
        host = Guest(f"guest{next(self._numbers)}", self.lab.nodes[on], iface_id or port.id)
        host.plug(port["mac_address"], 1400)
        prefixes = ((ip["ip_address"], 64 if ":" in ip["ip_address"] else 24) for ip in port["fixed_ips"])
        guest = GuestEndpoint(host, port, self.cleanup)
        for address, length in prefixes:
            guest.add_address(f"{address}/{length}")
        return guest

    def unplug(self, *guests):
        for guest in guests:
            guest.host.unplug()
        self._settle()

    @property
    def outside(self):
        outside = Endpoint(self.lab.outside, self.cleanup, "203.0.113.1")
        outside.forget_neighbours()
        self.lab.outside.netns.ip("route flush cache")  # the path MTUs of earlier tests
        return outside

    def stranger(self, wire, address):
        """A host on a wire that Baryon knows nothing of."""
        host = Machine(self.lab.site, self.lab.plan, f"alien{next(self._numbers)}")
        host.create()
        self.cleanup.callback(host.remove)
        self.lab.wires.connect(host, wire, "eth0", address)
        return Endpoint(host, self.cleanup, address.split("/")[0])

    def node(self, name):
        return self.lab.nodes[name]

    def baryon(self, *words, check=True):
        """Run the command as an operator would."""
        done = run_in(self.lab.mgmt.namespace, self.lab.mgmt.environment(), words)
        assert not (check and done.returncode), f"baryon {words}: {done.stderr or done.stdout}"
        return done

    def capture(self, wire, at=None):
        """The frames on a whole wire, or at one node's end of it."""
        return self.cleanup.enter_context(Capture(self.node(at) if at else self.lab.wires, wire))

    def capture_from(self, node, wire):
        """Only the frames that the node puts on the wire."""
        socket = socket_name(self.node(node), wire)
        return self.cleanup.enter_context(Capture(self.lab.wires, socket, arriving_only=True))

    # Switches

    def flows(self, node, bridge="br-int"):
        """With ports by name, and without the flows that the switch has learned."""
        return sorted(line for line in self._dump(node, bridge) if not LEARNED_COOKIE.match(line))

    def learned_flows(self, node, bridge="br-tun"):
        return [line for line in self._dump(node, bridge) if LEARNED_COOKIE.match(line)]

    def tables(self, *nodes):
        """All that the bridges hold, without Baryon's cookies and what was learned."""
        with ThreadPoolExecutor() as readers:
            held = readers.map(self._tables_of, map(self.node, nodes or self.lab.nodes))
            return {key: lines for tables in held for key, lines in tables.items()}

    def converge(self):
        self.api.converge(all_nodes=not (self._broken_units or self._cut_wires))
        self._forget_cached_flows()

    def await_gateways(self):
        """BFD comes back seconds after a fault has ended, and the controller hears of it later still."""
        await_sessions(self.lab.nodes.values(), peers=2)
        wait_until(lambda: "BFD" not in str(ask(self, "overview")["outages"]), "the controller to hear BFD")
        self.converge()

    # Faults. What a test leaves broken is mended after it.

    def kill(self, unit):
        self._broken_units.add(unit)
        self.lab.kill(unit)

    def freeze(self, unit):
        self._broken_units.add(unit)
        self.lab.freeze(unit)

    def start(self, unit):
        self.lab.start(unit)
        self._broken_units.discard(unit)
        self._settle()

    def thaw(self, unit):
        self.lab.thaw(unit)
        self._broken_units.discard(unit)
        self._settle()

    def reconfigure(self, **settings):
        """Restart the controller with other settings, until the test ends."""

        def restart(environment):
            self.lab.plan.environment.clear()
            self.lab.plan.environment.update(environment)
            self.kill("controller1")
            self.start("controller1")

        usual = dict(self.lab.plan.environment)
        self.cleanup.callback(restart, usual)
        restart(usual | controller_environment(settings))

    def cut(self, node, wire=MANAGEMENT):
        self._cut_wires.add((node, wire))
        self.node(node).cut(wire)

    def mend(self, node, wire=MANAGEMENT):
        self.node(node).mend(wire)
        self._cut_wires.discard((node, wire))
        self._settle()

    def restore(self):
        for node, wire in list(self._cut_wires):
            self.node(node).mend(wire)
        for unit in self._broken_units:
            self.lab.start(unit)
        self._cut_wires.clear()
        self._broken_units.clear()
        self.cleanup.close()

    def _port(self, network, addresses, node, fields):
        defaults = _on(network)
        if addresses:
            defaults["fixed_ips"] = [{"ip_address": address} for address in addresses]
        if node:
            defaults["binding:host_id"] = node
        secured = fields.get("port_security_enabled", network["port_security_enabled"])
        if secured and "security_groups" not in fields and "network:" not in fields.get("device_owner", ""):
            defaults["security_groups"] = [self.open_group.id]
        return defaults | fields

    def _settle(self):
        if not (self._broken_units or self._cut_wires):
            self.converge()

    def _forget_cached_flows(self):
        """A datapath follows its tables a moment late, and a test's next packet can be quicker."""
        for name, node in self.lab.nodes.items():
            if not {name, f"{name}-ovs"} & self._broken_units:
                node.ovs.appctl("dpctl/del-flows")

    def _tables_of(self, node):
        tables = {}
        for bridge in ("br-int", "br-tun", *node.bridge_mappings.values()):
            flows = [OWN_COOKIE.sub("", flow) for flow in self.flows(node.name, bridge)]
            tables[node.name, bridge] = sorted(_ports_named(node, flows) if bridge == "br-tun" else flows)
        for bridge, what in itertools.product(("br-int", "br-tun"), ("groups", "meters")):
            # Names triple the time of a dump, and most of these are only a heading.
            if node.ovs.ofctl(f"dump-{what}", bridge).splitlines()[1:]:
                _heading, *lines = node.ovs.ofctl("--names", f"dump-{what}", bridge).splitlines()
                tables[node.name, bridge] += sorted(lines)
        return tables

    def _dump(self, node, bridge):
        dump = self.node(node).ovs.ofctl("--names", "--no-stats", "dump-flows", bridge)
        return BFD_PORTS.sub("...", dump).splitlines()


def _ports_named(node, flows):
    ports = re.findall(r"(\d+)\((baryon-\S+)\):", node.ovs.ofctl("dump-ports-desc", "br-tun"))
    names = {hex(int(number)): name for number, name in ports}
    return [PORT_IN_REGISTER.sub(lambda found: names.get(found[0], found[0]), flow) for flow in flows]


def _on(network):
    return {"network_id": network.id, "project_id": network["project_id"]}
