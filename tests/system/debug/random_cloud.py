"""A seeded random cloud with every feature that a packet can meet."""

from ipaddress import ip_address, ip_network

from tests.features.firewall.support import firewall, interfaces
from tests.features.flowlog.support import log
from tests.features.qos.support import both_ways, policy
from tests.features.trunk.support import vlans
from tests.features.vpn.support import connect, serve
from tests.support.asking import shrink
from tests.support.balancing import Balancer
from tests.support.frames import mac_bytes
from tests.system.debug.raw_hosts import RawHost, RawHosts, host_of

OWN = {"project_id": "random"}
PUBLIC = "198.51.100.0/24", "2001:db8:aa::/64"
BEYOND = "192.0.2.77", "2001:db8:bb::77"
OTHER_SITE = "172.30.0.5"
PORTS = 22, 80, 5000
_VLAN = 150


class RandomCloud:
    def __init__(self, cloud, chance):
        self._cloud, self.chance = cloud, chance
        self.raw = RawHosts(cloud)
        try:
            self._build()
        finally:
            cloud.cleanup.callback(self.raw.close)  # before its sockets

    def _build(self):
        cloud = self._cloud
        # By host: its network, its port, and the addresses behind it.
        self.network, self._port, self.pods = {}, {}, {}
        self.hosts, self.instances = [], []
        # Addresses that are no host's, each with the port numbers that are of interest there.
        self.services = {ip_address(each): PORTS for each in BEYOND}
        self._add_networks()
        self._add_groups()
        self._add_instances()
        self._add_routers()
        self._add_balancer()
        self._add_floating_ips()
        self._add_routes()
        self._add_vpn()
        self._add_firewalls()
        self._add_qos()
        self._add_logs()
        self._add_faults()
        cloud.converge()

    def maybe(self, likelihood):
        return self.chance.random() < likelihood

    def _subnets(self, network):
        return self._cloud.api.list("subnet", network_id=network.id)

    def _address(self, network, number, version=4):
        return str(network.prefixes[version == 6][number])

    def on(self, *networks):
        return [host for host in self.instances if self.network[host] in networks]

    def _add_networks(self):
        chance = self.chance
        self.public = self._add_network(
            "public", PUBLIC, type="flat", physnet="public", **{"router:external": True}
        )
        kinds = [{"type": each} for each in ("vxlan", "gre", "geneve")]
        kinds.append({"type": "vlan", "physnet": "physnet1", "segment": _VLAN})
        self._networks = [
            self._add_network(
                f"net{n}",
                (f"10.0.{n}.0/24", f"fd00:{n}::/64"),
                **kind,
                **OWN,
                **chance.choice(({}, {}, {"mtu": 1350})),
            )
            for n, kind in enumerate(chance.sample(kinds, 3), 1)
        ]

    def _add_network(self, name, cidrs, **fields):
        network = self._cloud.network(name=name, **fields)
        network.prefixes = [ip_network(each) for each in cidrs]
        for prefix in network.prefixes:
            pool = {"start": str(prefix[50]), "end": str(prefix[90])}
            self._cloud.subnet(network, str(prefix), gateway_ip=str(prefix[1]), allocation_pools=[pool])
        if wire := fields.get("physnet"):
            numbers = (1, 100) if wire == "public" else (100, 101)
            mac = bytes([2, 0, 0, 0, len(wire), 1])
            held = {prefix[number]: mac for prefix in network.prefixes for number in numbers}
            routes = [(prefix, None) for prefix in network.prefixes]
            host = RawHost(network.id, f"the wire of {name}", held, routes, vlan=fields.get("segment"))
            self.raw.connect(host, wire)
            self.hosts.append(host)
            self.network[host] = network
        else:
            self.services |= {prefix[30]: PORTS for prefix in network.prefixes}  # nobody's
        return network

    def _add_groups(self):
        cloud, chance = self._cloud, self.chance
        listed = [
            "10.0.1.0/25",
            "10.0.2.20/32",
            "fd00:2::/64",
            "10.244.0.0/16",
            "198.51.100.0/24",
            "10.0.3.192/26",
        ]
        addresses = cloud.create("address_group", addresses=chance.sample(listed, 3), **OWN)
        stateful = [cloud.create("security_group", **OWN) for _ in range(2)] + [cloud.security_group(**OWN)]
        stateless = cloud.create("security_group", stateful=False, **OWN)
        for group in (*stateful, stateless):
            ways = ("ingress", "egress") if group is stateful[-1] else ("ingress",)
            made = (self._rule(chance.choice(ways), stateful, addresses) for _ in range(8 * len(ways)))
            rules = {str(rule): rule | {"security_group_id": group.id} | OWN for rule in made}
            cloud.api.create_many("security_group_rule", list(rules.values()))
        choices = [[each.id] for each in (*stateful, stateless, cloud.open_group, cloud.open_group)]
        self._securities = [{"security_groups": each} for each in (*choices, [each.id for each in stateful])]
        self._securities += [{"port_security_enabled": False}] * 2

    def _rule(self, direction, groups, addresses):
        chance = self.chance
        version = chance.choice((4, 4, 6))
        rule = {"direction": direction, "ethertype": f"IPv{version}"}
        protocol = chance.choice((None, "tcp", "udp", "icmp", "tcp", "udp", "sctp", "vrrp", "esp", "4"))
        rule |= {"protocol": protocol} if protocol else {}
        if protocol in ("tcp", "udp", "sctp") and self.maybe(0.7):
            port = chance.choice(PORTS)
            rule |= {"port_range_min": port - chance.choice((0, 3)), "port_range_max": port}
        prefix = chance.choice(("10.0.0.0/23", "10.0.0.0/8", PUBLIC[0])) if version == 4 else "fd00::/30"
        remotes = [{"remote_group_id": chance.choice(groups).id}, {"remote_address_group_id": addresses.id}]
        return rule | chance.choice([*remotes, {"remote_ip_prefix": prefix}, *[{}] * (3 if protocol else 0)])

    def _add_instances(self):
        cloud, chance = self._cloud, self.chance
        securities = self._securities + chance.sample(self._securities, 3)
        chance.shuffle(securities)
        homes = [*self._networks * 4, self.public]
        for number, (network, security) in enumerate(zip(homes, [*securities, securities[0]], strict=True)):
            addresses = [self._address(network, 10 + number, version) for version in (4, 6)]
            roomy = [each for each in self.instances if self.network[each]["mtu"] >= network["mtu"]]
            parent = roomy[0] if roomy and not roomy[0].parent and self.maybe(0.25) else None
            node, pairs = parent.node if parent else chance.choice(list(cloud.lab.nodes)), []
            if "security_groups" in security and network is not self.public:
                pairs = self._pairs(network, number)
            fields = {"name": f"vm{number}", "allowed_address_pairs": [pair for pair, _ in pairs]}
            fields |= {} if parent else {"on": node, "device_owner": "compute:nova"}
            port = cloud.port(network, *addresses, **security, **fields, **OWN)
            host = host_of(port, self._subnets(network), node)
            host.parent, host.vlan = parent, parent and 100 + number
            self.network[host], self._port[host] = network, port
            for pair, address in pairs:
                if address in ip_network("10.244.0.0/16"):
                    self.pods[host] = address
                else:
                    host.held[address] = mac_bytes(pair.get("mac_address", port["mac_address"]))
            self.instances.append(host)
        for parent in {host.parent for host in self.instances} - {None}:
            subports = {host.vlan: self._port[host] for host in self.instances if host.parent is parent}
            cloud.create("trunk", port_id=parent.id, sub_ports=vlans(subports), **OWN)
        self.hosts += self.instances
        self.raw.plug(self.instances)
        idle = cloud.port(network := chance.choice(self._networks), self._address(network, 31), name="idle")
        self.services[ip_address(idle["fixed_ips"][0]["ip_address"])] = PORTS

    def _pairs(self, network, number):
        """Each with an address that the instance uses by it: as keepalived, MetalLB or a pod would."""
        pairs = []
        if self.maybe(0.4):
            address = self._address(network, 110 + number, self.chance.choice((4, 4, 6)))
            mac = {"mac_address": f"00:00:5e:00:01:{number + 1:02x}"} if self.maybe(0.4) else {}
            pairs.append(({"ip_address": address} | mac, address))
        if self.maybe(0.3):
            first = 192 + 4 * number
            pairs.append(
                ({"ip_address": f"{self._address(network, first)}/30"}, self._address(network, first + 1))
            )
        for _, address in pairs:
            # On a physical network, an address that no port has is any host's.
            if self.maybe(0.6) or network["provider:physical_network"]:
                self._cloud.port(network, address, name=f"reserves {address}")
        if self.maybe(0.3):
            pairs.append(({"ip_address": f"10.244.{number}.0/24"}, f"10.244.{number}.7"))
        return [(pair, ip_address(address)) for pair, address in pairs]

    def _add_routers(self):
        """The last network is on the first router, behind it, on a router of its own, or on none."""
        cloud, (first, second, last) = self._cloud, self._networks
        shape = self.chance.choice(("joined", "joined", "behind", "behind", "apart", "apart", "alone"))
        self._routed = self._networks if shape == "joined" else [first, second]
        self._edge = self._router(*self._routed, gateway=self.public, snat=self.maybe(0.8), name="edge")
        self._routers, self._routes = [self._edge], []
        if shape == "apart":
            self._routers.append(self._router(last, gateway=self.public, name="apart"))
        if shape == "behind":
            self._routers.append(inner := self._router(last, name="inner"))
            link = cloud.port(first, self._address(first, 2), port_security_enabled=False)
            cloud.act(inner, "add_router_interface", port_id=link.id)
            cloud.update(inner, routes=[{"destination": "0.0.0.0/0", "nexthop": self._address(first, 1)}])
            self._routes.append({"destination": str(last.prefixes[0]), "nexthop": self._address(first, 2)})
        self._outward = self._networks if shape == "apart" else self._routed
        self.gateways = {ip_address(router.ip) for router in self._routers if router["external_gateway_info"]}
        for router in self._routers:
            self._learn_of(cloud.api.list("port", device_id=router.id))

    def _router(self, *networks, **fields):
        if self.maybe(0.3):
            [flavor] = self._cloud.api.call("GET", "/v2.0/flavors", name="centralised")["flavors"]
            fields["flavor_id"] = flavor["id"]
        return self._cloud.router(*networks, **fields)

    def _learn_of(self, ports):
        """Hosts on a physical network have routes to a router's subnets, by its first address there."""
        inside = [
            network for network in self._networks if any(port["network_id"] == network.id for port in ports)
        ]
        for port in ports:
            for address in (ip_address(each["ip_address"]) for each in port["fixed_ips"]):
                self.services[address] = PORTS
                for wire in (host for host in self.hosts if host.id == port["network_id"]):
                    wire.routes += [(each.prefixes[address.version == 6], address) for each in inside]

    def _add_balancer(self):
        chance = self.chance
        self._balancer = balancer = Balancer(self._cloud, chance.choice(self._routed), name="shop")
        for port, protocol in ((5000, "UDP"), (80, "TCP")):
            members = [
                {
                    "address": str(next(a for a in host.held if a.version == 4)),
                    "protocol_port": chance.choice(PORTS),
                }
                | chance.choice(({}, {}, {}, {"weight": 0}, {"admin_state_up": False}))
                for host in chance.sample(self.on(*self._routed), chance.choice((1, 1, 2, 3)))
            ]
            fields = chance.choice(
                ({}, {}, {}, {"allowed_cidrs": ["10.0.0.0/23", PUBLIC[0]]}, {"admin_state_up": False})
            )
            balancer.listen(
                port, *members, protocol=protocol, pool={"lb_algorithm": "SOURCE_IP_PORT"}, **fields
            )
        self.balanced = [ip_address(balancer.ip)]

    def _add_floating_ips(self):
        cloud, chance = self._cloud, self.chance
        ports = [self._port[host] for host in chance.sample(self.on(*self._outward), 3)]
        for network in self._outward:
            ports += [
                each
                for each in cloud.api.list("port", network_id=network.id, sort_key="name", sort_dir="asc")
                if "reserves 10." in each["name"]
            ][:1]
        for port in (*ports, {"id": self._balancer.port_id}):
            floating = cloud.create(
                "floatingip", floating_network_id=self.public.id, port_id=port["id"], **OWN
            )
            self.services[address := ip_address(floating["floating_ip_address"])] = PORTS
        self.balanced.append(address)
        shared = cloud.floating_ip(self.public, **OWN)
        free = [host for host in self.on(*self._routed) if self._port[host] not in ports]
        for (protocol, outer), host in zip(
            (("tcp", 2222), ("udp", 2222)), chance.sample(free, 2), strict=True
        ):
            fields = {"protocol": protocol, "external_port": outer, "internal_port": chance.choice(PORTS)}
            fields |= {
                "internal_port_id": host.id,
                "internal_ip_address": str(next(a for a in host.held if a.version == 4)),
            }
            cloud.api.call(
                "POST", f"/v2.0/floatingips/{shared.id}/port_forwardings", {"port_forwarding": fields}
            )
        self.services[ip_address(shared.ip)] = (2222, 2222, 2222, 80)

    def _add_routes(self):
        def via(host):
            return str(next(each for each in host.held if each.version == 4))

        routed = self.on(*self._routed)
        for host, pod in self.pods.items():
            self.services[pod] = PORTS
            if host in routed:
                self._routes.append({"destination": str(ip_network((pod, 24), False)), "nexthop": via(host)})
        hops = self.chance.sample(routed, 2)
        self._routes += [{"destination": "10.245.0.0/24", "nexthop": via(host)} for host in hops]
        self.services[ip_address("10.245.0.7")] = PORTS
        self._cloud.update(self._edge, routes=self._routes)

    def _add_vpn(self):
        """Its peer never answers, so the tunnel stays down."""
        self.services[ip_address(OTHER_SITE)] = PORTS
        if self.maybe(0.5):
            api, network = self._cloud.api, self.chance.choice(self._routed)
            local = [each["id"] for each in self._subnets(network) if each["ip_version"] == 4]
            peer, site = self._address(self.public, 100), str(ip_network((OTHER_SITE, 24), False))
            connect(api, serve(api, self._edge), local, peer, [site], admin_state_up=self.maybe(0.8))

    def _add_firewalls(self):
        cloud, chance = self._cloud, self.chance
        secured = [host.id for host in self.instances if self._port[host]["port_security_enabled"]]
        places = [chance.sample(secured, 3)]
        for router in self._routers:
            ports = sorted(interfaces(cloud, router))
            places += [ports] if self.maybe(0.35) else []
        for ports in places:
            firewall(cloud, ports, self._policy(), self._policy(), admin_state_up=self.maybe(0.95))

    def _policy(self):
        chance, rules = self.chance, []
        for _ in range(3):
            rule = {
                "action": chance.choice(("allow", "deny", "reject")),
                "ip_version": chance.choice((4, 4, 6)),
            }
            rule["protocol"] = protocol = chance.choice(("tcp", "udp", "icmp", "50"))
            rule |= {"destination_port": str(chance.choice(PORTS))} if protocol in ("tcp", "udp") else {}
            if rule["ip_version"] == 4 and self.maybe(0.5):
                rule[chance.choice(("source_ip_address", "destination_ip_address"))] = "10.0.0.0/23"
            rules.append(rule)
        rules += [
            {"action": "allow", "protocol": None, "ip_version": each} for each in (4, 6) if self.maybe(0.9)
        ]
        return rules

    def _add_qos(self):
        api = self._cloud.api
        limits = policy(
            api, *both_ways(max_kbps=10**6), *both_ways(max_kpps=1000), {"dscp_mark": 26}, shared=True
        )
        api.update("network", self.chance.choice([*self._networks, self.public]).id, qos_policy_id=limits)
        api.update("port", self.chance.choice(self.instances).id, qos_policy_id=limits)

    def _add_logs(self):
        for kind in ("security_group", "firewall_group"):
            if self.maybe(0.5):
                log(self._cloud.api, kind, event=self.chance.choice(("ALL", "ALL", "ACCEPT", "DROP")), **OWN)

    def _add_faults(self):
        cloud, chance = self._cloud, self.chance
        cloud.api.update("port", chance.choice(self.instances).id, admin_state_up=False)
        if self.maybe(0.15):
            cloud.api.update("network", self._networks[-1].id, admin_state_up=False)
        if self.maybe(0.15):
            cloud.api.update("router", self._routers[-1].id, admin_state_up=False)
        for wire in ("underlay", "public"):
            if self.maybe(0.3):
                shrink(cloud, chance.choice(list(cloud.lab.nodes)), wire, 1400)
