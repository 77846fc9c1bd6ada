"""Whatever has happened, the engine and the switches hold what a full recompute gives.

A new resource needs a line in `CHANGES` for each field that flows depend on, and a `@happens` that creates it.
For a longer search: BARYON_TEST_HISTORIES=50 pytest tests/engine/test_any_history.py
"""

import os
from functools import wraps
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from controller.model.declaration import KINDS
from controller.model.reports import Interface
from tests.api.client import Refused
from tests.support.declarations import all_breaches
from tests.support.recompute import check_everything
from tests.support.rig import PROVIDER_BRIDGES, Rig
from tests.support.sample import furnish

NODES = ("hv1", "hv2", "hv3")
# Few, so that a new network often gets the segment of a deleted one.
SEGMENTS = (
    {"type": "vxlan", "segment": 7},
    {"type": "vxlan"},
    {"type": "gre", "segment": 7},
    {"type": "geneve"},
    {"type": "vlan", "physnet": "physnet1", "segment": 100},
    {"type": "flat", "physnet": "public", "router:external": True},
    {"type": "local"},
)
MAPPINGS = [{"physical_network": wire, "bridge": bridge} for wire, bridge in PROVIDER_BRIDGES.items()]

# A kind, a field, and what gives its next value from the machine and the resource.
CHANGES = [
    ("network", "admin_state_up", lambda _, network: not network["admin_state_up"]),
    ("network", "mtu", lambda machine, _: machine.pick([1300, 1400])),
    ("subnet", "enable_dhcp", lambda _, subnet: not subnet["enable_dhcp"]),
    ("port", "admin_state_up", lambda _, port: not port["admin_state_up"]),
    ("port", "binding:host_id", lambda machine, _: machine.pick(["", "HV1", *NODES])),
    ("port", "mac_address", lambda machine, _: f"02:00:00:00:00:{machine.pick(range(4)):02x}"),
    ("port", "fixed_ips", lambda machine, port: machine.some_addresses(port)),
    ("node", "tunnel_ip", lambda machine, _: f"192.0.2.{machine.pick(range(1, 9))}"),
    ("node", "gateway", lambda _, node: not node["gateway"]),
    ("node", "bridge_mappings", lambda machine, _: machine.pick([MAPPINGS, MAPPINGS[:1], MAPPINGS[1:]])),
]
DELETABLE = ["port", "subnet", "network"]


class NothingToPick(Exception):
    pass


EVENTS = []


def happens(method):
    """A rule that may also be part of a burst. What the API refuses must change nothing."""

    @wraps(method)
    def attempt(machine):
        try:
            method(machine)
        except NothingToPick:
            pass
        except Refused as refusal:
            assert str(refusal).startswith(("400", "409")), refusal

    EVENTS.append(attempt)
    return with_dice(attempt)


def with_dice(method):
    """What there is to choose from depends on the cloud, so Hypothesis only seeds the choice."""

    def step(machine, number):
        machine.dice.seed(f"{number}/{machine.dice.random()}")
        method(machine)

    step.__name__ = method.__name__
    return rule(number=st.integers())(step)


class History(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.dice = Random(0)
        self.rig = Rig(folder, nodes=len(NODES), journal_length=20).__enter__()
        self.api = self.rig.api

    @initialize()
    def furnish(self):
        furnish(self.rig)

    def teardown(self):
        self.rig.close()

    @invariant()
    def all_is_as_if_computed_afresh(self):
        view = check_everything(self.rig).view
        assert not all_breaches(view)
        reported = {each.name: (each.node_id, each.port_id) for each in view.records[Interface].values()}
        nodes, plugged = self.rig.nodes, self.rig.plugged
        assert reported == {name: (nodes[on]["id"], port_id) for name, (on, port_id) in plugged.items()}

    # Choices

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

    def any_guest_port(self):
        return self.any("port", lambda port: not port.trusted)

    def some_addresses(self, port):
        subnet = self.any("subnet", lambda subnet: subnet.network_id == port["network_id"])
        return [{"subnet_id": subnet["id"]}] * self.pick([0, 1, 2])

    # Any resource

    @happens
    def change(self):
        kind, field, next_value = self.pick(CHANGES)
        resource = self.any(kind)
        self.api.update(kind, resource, **{field: next_value(self, resource)})

    @happens
    def delete(self):
        kind = self.pick(DELETABLE)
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

    # Nodes and the controller

    @happens
    def forget_and_add_node(self):
        name = self.pick(NODES)
        self.api.update(
            "node", self.rig.nodes[name], tunnel_ip=f"192.0.2.{name[-1]}", bridge_mappings=MAPPINGS
        )
        self.api.remove("node", self.rig.nodes[name])
        self.rig.register(name)

    @with_dice
    def burst(self):
        for _ in range(self.pick(range(2, 10))):
            self.pick(EVENTS)(self)

    @with_dice
    def restart_controller(self):
        self.pick(EVENTS)(self)
        self.rig.stop_engine()
        for _ in range(self.pick(range(4))):
            self.pick(EVENTS)(self)
        self.rig.start_engine()

    @with_dice
    def restart_switch(self):
        switch = self.rig.switches[self.pick(NODES)]
        switch.kill()
        self.change(number=0)
        switch.start()


@pytest.mark.parametrize("number", range(int(os.environ.get("BARYON_TEST_HISTORIES", "2"))))
def test_any_history_ends_where_a_full_recompute_does(number, tmp_path_factory):
    # Shrinking would start switches hundreds of times.
    limits = settings(
        max_examples=2,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: History(tmp_path_factory.mktemp("rig"))), settings=limits)
