"""Whatever has happened, the engine and the switches hold what a full recompute gives.

A new resource needs a `@happens` that creates it, and its lines in `CHANGES` and `DELETABLE`.
For a longer search: BARYON_TEST_HISTORIES=50 pytest tests/system/engine/test_any_history.py
"""

import os
from contextlib import suppress
from functools import partial
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from controller.model.declaration import KINDS
from controller.model.reports import Interface
from tests.support.client import Refused
from tests.support.declarations import all_breaches
from tests.support.recompute import check_everything
from tests.support.rig import PROVIDER_BRIDGES, Rig
from tests.support.sample import forward, furnish, learn_neighbour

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


class History(RuleBasedStateMachine):
    """Real switches allow few histories, and Hypothesis's first ones repeat one rule.

    So there is one rule, which deals from a shuffled deck, and every event has its turn.
    """

    def __init__(self, folders, seed):
        super().__init__()
        self.dice, self._decks = Random(seed), {}
        self.rig = Rig(folders.mktemp("rig"), nodes=len(NODES), journal_length=20).__enter__()
        self.api = self.rig.api

    @initialize()
    def furnish(self):
        furnish(self.rig)

    def teardown(self):
        self.rig.close()

    @rule(salt=st.integers())
    def something_happens(self, salt):
        self.dice.seed(self.dice.getrandbits(64) ^ salt)
        self.attempt(self.deal(EVENTS + UPHEAVALS))
        self.attempt(History.change)

    def attempt(self, event):
        """What the API refuses must change nothing, so the checks go on."""
        note(f"# {event.__name__}")
        try:
            event(self)
        except NothingToPick:
            pass
        except Refused as refusal:
            assert str(refusal).startswith(("400", "404", "409")), refusal

    @invariant()
    def all_is_as_if_computed_afresh(self):
        view = check_everything(self.rig).view
        assert not all_breaches(view)
        # The engine plugs a shim's interfaces by itself.
        guests = [each for each in view.records[Interface].values() if not each.name.startswith("shim")]
        reported = {each.name: (each.node_id, each.port_id) for each in guests}
        nodes, plugged = self.rig.nodes, self.rig.plugged
        assert reported == {name: (nodes[on]["id"], port_id) for name, (on, port_id) in plugged.items()}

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
        """The API lists by id, and ids differ from run to run. The store lists by age."""
        model = next(model for model, declared in KINDS.items() if declared.singular == kind)
        with self.rig.store.reading() as transaction:
            records = list(filter(such_that, transaction.find(model)))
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
        note(f"#   {kind} {field}")
        resource = self.any(kind)
        insisting = {"force": True} if kind == "node" else {}
        self.api.update(kind, resource, **{field: next_value(self, resource)}, **insisting)

    @happens
    def delete(self):
        for kind in (self.deal(DELETABLE) for _ in range(4)):
            with suppress(NothingToPick, Refused):
                self.api.remove(kind, self.any(kind))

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
        self.api.update("node", self.rig.nodes[name], tunnel_ip=f"192.0.2.{name[-1]}")
        self.api.call("DELETE", f"/baryon/v1/nodes/{name}?force=true")
        self.rig.register(name)

    @upheaval
    def burst(self):
        for _ in range(self.pick(range(2, 10))):
            self.attempt(self.deal(EVENTS))

    @upheaval
    def restart_controller(self):
        self.attempt(self.deal(EVENTS))
        self.rig.stop_engine()
        for _ in range(self.pick(range(4))):
            self.attempt(self.deal(EVENTS))
        self.rig.start_engine()

    @upheaval
    def restart_switch(self):
        switch = self.rig.switches[self.pick(NODES)]
        switch.kill()
        self.attempt(History.change)
        switch.start()


@pytest.mark.parametrize("seed", range(int(os.environ.get("BARYON_TEST_HISTORIES", "2"))))
def test_any_history_ends_where_a_full_recompute_does(seed, tmp_path_factory):
    # Shrinking would start switches hundreds of times.
    limits = settings(
        derandomize=True,
        max_examples=2,
        stateful_step_count=len(EVENTS + UPHEAVALS) + len(UPHEAVALS),
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(partial(History, tmp_path_factory, seed), settings=limits)
