"""What happens at random to a rig's cloud. A new resource needs a `@happens` or a `furnish` to create it."""

from contextlib import suppress
from random import Random

from controller.api.surface import parents, public_fields
from controller.model.declaration import KINDS, NOBODY, allows_none, item_type
from tests.support.client import Refused
from tests.support.features import REGISTRY
from tests.support.rig import PROVIDER_BRIDGES
from tests.support.sample import forward, learn_neighbour

NODES = ("hv1", "hv2", "hv3")
# Few, so that a new network often gets the segment of a deleted one.
SEGMENTS = (
    {"type": "vxlan", "segment": 7},
    {"type": "vxlan"},
    {"type": "gre", "segment": 7},
    {"type": "geneve"},
    {"type": "vlan", "physnet": "physnet1", "segment": 100},
    {"type": "flat", "physnet": "public", "router:external": True},
    {"type": "vxlan", "router:external": True},
    {"type": "local"},
)
MAPPINGS = [{"physical_network": wire, "bridge": bridge} for wire, bridge in PROVIDER_BRIDGES.items()]
PREFIXES = ["10.0.0.200/32", "10.0.0.2/32", "10.0.0.0/24", "0.0.0.0/0", "2001:db8:1::/64"]
ROUTES = [
    {"destination": destination, "nexthop": nexthop}
    for destination in ("0.0.0.0/0", "10.0.1.0/24", "192.168.0.0/16")
    for nexthop in ("10.0.0.200", "203.0.113.7")
]
SERVICES = [{}, {"protocol": "icmp"}, {"protocol": "tcp", "port_range_min": 22, "port_range_max": 25}]

# A kind, a field, and what gives its next value from the machine and the resource.
CHANGES = [
    ("network", "admin_state_up", lambda _, network: not network["admin_state_up"]),
    ("network", "mtu", lambda machine, _: machine.pick([1300, 1400])),
    ("subnet", "enable_dhcp", lambda _, subnet: not subnet["enable_dhcp"]),
    ("port", "admin_state_up", lambda _, port: not port["admin_state_up"]),
    ("port", "binding:host_id", lambda machine, _: machine.pick(["", "HV1", *NODES])),
    ("port", "mac_address", lambda machine, _: f"02:00:00:00:00:{machine.pick(range(4)):02x}"),
    ("port", "fixed_ips", lambda machine, port: machine.some_addresses(port)),
    ("port", "port_security_enabled", lambda _, port: not port["port_security_enabled"]),
    ("port", "security_groups", lambda machine, _: machine.some("security_group")),
    ("port", "allowed_address_pairs", lambda machine, _: [{"ip_address": machine.pick(PREFIXES)}]),
    ("router", "admin_state_up", lambda _, router: not router["admin_state_up"]),
    ("router", "external_gateway_info", lambda machine, _: machine.pick([machine.any_gateway(), None])),
    ("router", "routes", lambda machine, _: machine.dice.sample(ROUTES, machine.pick(range(4)))),
    ("floatingip", "port_id", lambda machine, _: machine.pick([machine.any_guest_port()["id"], None])),
    ("node", "tunnel_ip", lambda machine, _: f"192.0.2.{machine.pick(range(1, 9))}"),
    ("node", "gateway", lambda _, node: not node["gateway"]),
    ("node", "bridge_mappings", lambda machine, _: machine.pick([MAPPINGS, MAPPINGS[:1], MAPPINGS[1:]])),
]
DELETABLE = [
    *("port", "subnet", "network", "floatingip"),
    *("security_group", "security_group_rule", "address_group"),
]


class NothingToPick(Exception):
    pass


EVENTS, UPHEAVALS = [], []


def happens(method):
    """An event that may be part of an upheaval too."""
    EVENTS.append(method)
    return method


def upheaval(method):
    UPHEAVALS.append(method)
    return method


def _can_guess(field):
    return field.references or item_type(field.annotation) or field.plain_type in (bool, int)


class Events:
    def __init__(self, rig, seed, note=lambda text: None):
        self.rig, self.api, self.note = rig, rig.api, note
        self.dice, self._decks = Random(seed), {}

    def attempt(self, event):
        """What the API refuses must change nothing, so the checks go on."""
        self.note(f"# {getattr(event, 'func', event).__name__}")
        try:
            event(self)
        except NothingToPick:
            pass
        except Refused as refusal:
            assert str(refusal).startswith(("400", "404", "409")), refusal

    # Choices

    def deal(self, cards):
        """No card comes twice before all have come."""
        deck = self._decks.setdefault(tuple(cards), [])
        deck += [] if deck else self.dice.sample(cards, len(cards))
        return deck.pop()

    def pick(self, options):
        if not options:
            raise NothingToPick
        return self.dice.choice(options)

    def any(self, kind, such_that=lambda record: True):
        model = next(model for model, declared in KINDS.items() if declared.singular == kind)
        records = list(filter(such_that, self.stored(model)))
        return self.api.show(kind, {"id": self.pick(records).id})

    def some(self, kind):
        return list({self.any(kind)["id"] for _ in range(self.pick(range(3)))})

    def any_external_id(self):
        return self.any("network", lambda network: network.external)["id"]

    def any_gateway(self):
        return {"network_id": self.any_external_id(), "enable_snat": self.pick([True, False])}

    def any_guest_port(self):
        return self.any("port", lambda port: not port.trusted)

    def some_addresses(self, port):
        subnet = self.any("subnet", lambda subnet: subnet.network_id == port["network_id"])
        return [{"subnet_id": subnet["id"]}] * self.pick([0, 1, 2])

    # Any resource

    def change(self):
        kind, field, next_value = self.deal(CHANGES)
        self.note(f"#   {kind} {field}")
        resource = self.any(kind)
        insisting = {"force": True} if kind == "node" else {}
        self.api.update(kind, resource, **{field: next_value(self, resource)}, **insisting)

    @happens
    def delete(self):
        for kind in (self.deal(DELETABLE) for _ in range(4)):
            with suppress(NothingToPick, Refused):
                self.api.remove(kind, self.any(kind))

    def alter(self, model):
        """Whatever its declaration lets a client change, by a guess that may be refused."""
        record, kind = self.pick(self.stored(model)), KINDS[model]
        field = self.pick(
            [each for each in public_fields(model) if each.update is not NOBODY and _can_guess(each)]
        )
        old = getattr(record, field.name, None)
        if field.references:
            other = next(each for each in KINDS if KINDS[each].plural == field.references)
            value = self.pick(
                [each.id for each in self.stored(other)] + [None] * allows_none(field.annotation)
            )
        elif item_type(field.annotation):
            value = [each for each in old or () if isinstance(each, str) and self.pick([True, False])]
        else:
            value = not old if field.plain_type is bool else self.pick([1, 26, 2000])
        self.note(f"#   {kind.singular} {field.api_name}")
        self._call("PUT", record, {field.api_name: value})

    def discard(self, model):
        self._call("DELETE", self.pick(self.stored(model)))

    def _call(self, verb, record, fields=None):
        service = REGISTRY.services[type(record)]
        where = service.paths[0].format_map({name: getattr(record, name) for name in parents(service)})
        wrapper = service.wrappers[0] if service.wrappers else KINDS[type(record)].singular
        self.api.call(verb, f"{where}/{record.id}", fields and {wrapper: fields})

    def stored(self, model):
        """The API lists by id, and ids differ from run to run. The store lists by age."""
        with self.rig.store.reading() as transaction:
            return transaction.find(model)

    # Networks and guests

    @happens
    def create_network(self):
        self.rig.guest(self.rig.network(self.any_cidr(), **self.pick(SEGMENTS)), self.pick(NODES))

    @happens
    def create_subnet(self):
        self.api.subnet(self.any_cidr(), self.any("network"))

    def any_cidr(self):
        return self.pick(["10.1.{}.0/24", "10.2.{}.0/24", "2001:db8:2:{}::/64"]).format(self.pick(range(9)))

    @happens
    def replace_network(self):
        """The new one has the old one's segment, perhaps before any node has let go of it."""
        old = self.any("network")
        for router in self.api.list("router"):
            for subnet_id in old["subnets"]:
                with suppress(Refused):
                    self.api.detach(router, subnet_id=subnet_id)
        for port in self.api.list("port", f"network_id={old['id']}"):
            if not port["device_owner"].startswith("network:"):
                self.api.remove("port", port)
        self.api.remove("network", old)
        kept = {
            name: value for name, value in old.items() if name.startswith(("provider:", "router:")) and value
        }
        self.rig.guest(self.rig.network(self.any_cidr(), type=None, **kept), self.pick(NODES))

    @happens
    def create_guest(self):
        node = self.pick(NODES)
        self.rig.plug(self.rig.port(self.any("network"), self.pick([node, ""])), node)

    @happens
    def plug_anywhere(self):
        self.rig.plug(self.any_guest_port(), self.pick(NODES))

    @happens
    def unplug(self):
        self.rig.unplug(self.pick(list(self.rig.plugged)))

    @happens
    def move(self):
        port, node = self.any_guest_port(), self.pick(NODES)
        old = [name for name, (_, port_id) in self.rig.plugged.items() if port_id == port["id"]]
        self.rig.plug(port, node)
        self.api.update("port", port, **{"binding:host_id": node})
        for name in old:
            self.rig.unplug(name)

    # Routing

    @happens
    def create_router(self):
        router = self.api.create("router", external_gateway_info=self.pick([self.any_gateway(), None]))
        network = self.rig.network(self.any_cidr(), **self.pick(SEGMENTS))
        self.api.attach(router, subnet_id=network["subnets"][0])
        self.rig.guest(network, self.pick(NODES))

    @happens
    def attach_or_detach_subnet(self):
        router, subnet = self.any("router"), self.any("subnet")
        if subnet["id"] in str(self.api.list("port", f"device_id={router['id']}")):
            self.api.detach(router, subnet_id=subnet["id"])
        else:
            self.api.attach(router, subnet_id=subnet["id"])

    @happens
    def dismantle_router(self):
        router = self.any("router")
        for floating in self.api.list("floatingip", f"router_id={router['id']}"):
            self.api.remove("floatingip", floating)
        self.api.update("router", router, routes=[], external_gateway_info=None)
        for port in self.api.list("port", f"device_id={router['id']}"):
            self.api.detach(router, port_id=port["id"])
        self.api.remove("router", router)

    @happens
    def create_floating_ip(self):
        floating = self.api.create("floatingip", floating_network_id=self.any_external_id())
        if self.pick([True, False]):
            self.api.update("floatingip", floating, port_id=self.any_guest_port()["id"])
        else:
            forward(self.api, floating, self.any_guest_port(), self.pick([80, 443]))

    @upheaval
    def hear_neighbour(self):
        address, mac = self.pick(["10.0.0.200", "203.0.113.1"]), f"02:00:00:00:ff:0{self.pick(range(3))}"
        learn_neighbour(self.rig, self.any("network"), address, mac)

    # Security

    @happens
    def create_security_group(self):
        group = self.api.create("security_group", name="any", stateful=self.pick([True, True, False]))
        self.api.update("port", self.any_guest_port(), security_groups=[group["id"]])

    @happens
    def create_security_rule(self):
        addresses = self.api.create("address_group", name="any", addresses=self.dice.sample(PREFIXES, 2))
        remotes = [
            {"remote_ip_prefix": self.pick(PREFIXES)},
            {"remote_group_id": self.any("security_group")["id"]},
            {"remote_address_group_id": addresses["id"]},
        ]
        self.api.create(
            "security_group_rule",
            security_group_id=self.any("security_group")["id"],
            direction=self.pick(["ingress", "egress"]),
            **self.pick(SERVICES) | self.pick(remotes),
        )

    # Nodes and the controller

    @happens
    def forget_and_add_node(self):
        name = self.pick(NODES)
        self.api.update("node", self.rig.nodes[name], tunnel_ip=f"192.0.2.{name[-1]}", force=True)
        self.api.call("DELETE", f"/baryon/v1/nodes/{name}?force=true")
        self.rig.register(name)

    @upheaval
    def burst(self):
        for _ in range(self.pick(range(2, 10))):
            self.attempt(self.deal(EVENTS))
