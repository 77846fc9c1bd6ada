"""Whatever has happened, a planner holds what a fresh one would, and a fork what the change would give.

The API is slow, so each test records one run of random requests, as the state after each. Its histories then
wander back and forth among those states, while the nodes report late and things go wrong.
For a longer search: BARYON_TEST_HISTORIES=50 pytest tests/unit/planner/test_histories.py
"""

import os
import uuid
from functools import partial
from itertools import zip_longest
from random import Random

import pytest

from controller.apps.nova.model import MigrationTarget
from controller.model.declaration import KINDS
from controller.model.derived import AppError, NodeError
from controller.model.gateway import BfdReport
from controller.model.placement import Lease, Neighbour, NodeHealth
from controller.model.port import Port
from controller.model.reports import Interface, MigrationSignal, Switch
from controller.model.shim import Applied, Guest, Namespace, Shim, ShimSettings, applied_id
from controller.pipeline.counting import Counting
from controller.pipeline.taps import Captured
from controller.planner.planner import PLACEMENTS, Planner
from controller.southbound.openflow import messages
from tests.support.events import EVENTS, NODES, Events
from tests.support.features import PLUGINS, REGISTRY
from tests.support.planned import PlannedRig, difference
from tests.support.plugins import from_plugins
from tests.support.recompute import check_rivals, check_same, contents, work
from tests.support.sample import furnish

RECORDINGS = int(os.environ.get("BARYON_TEST_HISTORIES", "2"))
HISTORIES_A_RECORDING = 50
REPORTED = (
    Switch,
    Interface,
    BfdReport,
    MigrationSignal,
    Applied,
    ShimSettings,
    NodeError,
    Captured,
    Counting,
)


def record(rig, seed):
    """The states of a cloud that has one of everything, and then loses and gains things at random."""
    for each in (furnish, *from_plugins("furnish")):
        each(rig)
    with rig.store.writing() as transaction:
        transaction.insert([Shim(id=str(uuid.uuid4()), node_id=rig.nodes[name]["id"]) for name in NODES[:2]])
    events, states = Events(rig, seed), [rig.state()]
    served = [model for model in REGISTRY.services if not KINDS[model].view and events.stored(model)]
    deck = [*EVENTS, Events.hear_neighbour, *[Events.change] * 12]
    for method, operation in ((Events.alter, "update"), (Events.alter, "update"), (Events.discard, "delete")):
        models = [model for model in served if operation in REGISTRY.services[model].operations]
        deck += [partial(method, model=model) for model in models]
    for event in events.dice.sample(deck, len(deck)):
        events.attempt(event)
        if (state := rig.state()) != states[-1]:
            states.append(state)
    return states


def cut_into_messages(block):
    at = 0
    while at < len(block):
        yield block[at : (at := at + int.from_bytes(block[at + 2 : at + 4]))]


def key_of(message):
    """Its table, priority and match."""
    return message[40:41] + message[46:48] + message[64 : 64 + (int.from_bytes(message[66:68]) + 7 & -8)]


class History:
    """It plays the engine: it keeps the planner's placements, and gives it each pass's news."""

    def __init__(self, states):
        self.states, self.at = states, 0
        self.planner, self.placements = Planner(PLUGINS.functions), {}
        self.standby = Planner(PLUGINS.functions)
        self.standby.follow()
        # What each bridge would hold, if it were sent the changes at some passes.
        self.bridges, self.delays = {}, Random(0)
        self.run_pass(*states[0])

    def run_pass(self, *news):
        work(self.steps(self.planner, *news))
        self.finish_pass(*news)

    def steps(self, planner, stored, reports, released=()):
        yield from planner.load(stored)
        yield from planner.tell(reports)
        for lease in released:
            planner.release(lease)
        yield from planner.settle()

    def finish_pass(self, stored, reports, released=()):
        work(self.steps(self.standby, stored | self.planner.unsaved, reports))
        self.placements = {
            key: each for key, each in (self.placements | self.planner.unsaved).items() if each
        }
        self.planner.unsaved.clear()
        self.planner.publish()
        for table in (table for wants in self.planner.wants.values() for table in wants.tables.values()):
            if table not in self.bridges:
                self.bridges[table] = {key: flow.cookie for key, flow in table.take_all().items()}
            elif self.delays.random() < 0.02:
                self.bridges[table] = self.load_anew(table)
            elif table.has_changed and self.delays.random() < 0.1:
                self.send_changes(table, self.bridges[table])

    def load_anew(self, table):
        flows = table.take_all()
        taken = table.digest, len(table)
        table.stop_tracking()
        if (blocks := table.take_blocks()) is None:
            table.catch_up()
        else:
            added = {key_of(each): each for block in blocks for each in cut_into_messages(block)}
            assert added == {key: messages.pack([flow]) for key, flow in flows.items()}
        assert table.was(*taken)
        return {key: flow.cookie for key, flow in flows.items()}

    def send_changes(self, table, held):
        deletes, adds = table.take_changes()
        for key in deletes:
            del held[key]
        for flow in adds:
            assert held.get(flow.key) != flow.cookie, "a flow is sent again"
            held[flow.key] = flow.cookie
        assert held == {key: flow.cookie for key, flow in table.flows().items()}
        assert len(table) == len(held)

    def every(self, model):
        return sorted(self.planner.view.records[model].values(), key=lambda each: each.id)

    def held(self, *models):
        return {(model, each.id): each for model in models for each in self.every(model)}

    def news(self, dice):
        """Mostly a request or two, done or undone, and sometimes a restore."""
        before = self.states[self.at][0]
        near = min(max(self.at + dice.choice([-2, -1, -1, 1, 1, 2]), 0), len(self.states) - 1)
        self.at = dice.randrange(len(self.states)) if dice.random() < 0.05 else near
        stored, reports = self.states[self.at]
        due = difference(self.held(Switch, Interface, Neighbour, ShimSettings), reports)
        arrived = {key: due[key] for key in sorted(due, key=str) if dice.random() < 0.7}
        released = [each for each in self.every(Lease) if not each.active and dice.random() < 0.7]
        return difference(before, stored), arrived | dict(self.mishaps(dice)), released

    def mishaps(self, dice):
        nodes = sorted(self.planner.wants)
        node, peers = dice.choice(nodes), frozenset(dice.sample(nodes, 2))
        match dice.randrange(10):
            case 0:
                yield (NodeHealth, node), NodeHealth(id=node, alive=dice.random() < 0.6, since=0)
            case 1:
                for each in nodes:
                    down = (peers if each == node else peers & {node}) - {each}
                    yield (
                        (BfdReport, each),
                        BfdReport(id=each, up=frozenset(nodes) - down - {each}, down=down),
                    )
            case 2:
                yield from dict.fromkeys(self.held(BfdReport, NodeHealth, MigrationSignal, NodeError)).items()
            case 3:
                port = dice.choice(self.every(Port)).id
                fault = NodeError(
                    id=f"{node}/{port}", node_id=node, resource_id=port, message="", rejected=True
                )
                yield (NodeError, fault.id), fault
            case 4:
                for each in self.every(MigrationTarget):
                    yield (
                        (MigrationSignal, each.port_id),
                        MigrationSignal(id=each.port_id, node_id=each.node_id),
                    )
            case 5:
                for space in self.every(Namespace):
                    for each in (space, *self.every(Guest)):
                        id_ = applied_id(space.node_id, type(each), each.id)
                        yield (
                            (Applied, id_),
                            Applied(id=id_, record=each, problem=dice.choice(["", "", "full"])),
                        )
            case 6:
                yield (Switch, node), None

    def play(self, dice):
        for _ in range(dice.randrange(2, 6)):
            self.run_pass(*self.news(dice))
        # The two take turns, so each would see the other's half-done work if it could.
        news, published = self.news(dice), self.held(Port, Lease)
        with self.planner.fork() as fork:
            planners = dice.sample([self.planner, fork], 2)
            passes = [self.steps(each, *news) for each in planners]
            work(*dice.choice([passes, [zip_longest(*passes)]]))
            assert all(self.planner.snapshot.get(*key) is each for key, each in published.items())
            incremental = contents(self.planner)
            check_same(contents(fork), incremental, "the real change")
            assert fork.unsaved == self.planner.unsaved
        self.finish_pass(*news)

        fresh, stored = Planner(PLUGINS.functions), self.states[self.at][0]
        stored = {key: each for key, each in stored.items() if key[0] not in PLACEMENTS} | self.placements
        work(self.steps(fresh, stored, self.held(*REPORTED)))
        check_same(incremental, contents(fresh), "a fresh planner")
        assert not fresh.unsaved, "a restart would change placements"
        assert not self.every(AppError)


@pytest.mark.parametrize(
    "recording", [0, *(pytest.param(each, marks=pytest.mark.repeat) for each in range(1, RECORDINGS))]
)
def test_a_fresh_planner_a_fork_and_a_standby_agree_after_any_history(
    recording, tmp_path, monkeypatch, caplog, thinned
):
    monkeypatch.setattr("controller.planner.flow_table._REMOVALS_A_FOLD", 20)
    monkeypatch.setattr("controller.planner.view._RECORDS_A_STEP", 10)
    rig = PlannedRig(tmp_path, nodes=len(NODES))  # a process's first takes an id, for the template
    ids = Random(recording)  # the planner works in the order of ids
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4))
    with rig:
        history = History(record(rig, recording))
    for number in thinned(range(HISTORIES_A_RECORDING)):
        print(f"History {number}")
        history.play(Random(f"{recording}/{number}"))
    check_rivals(history.planner)
    assert not [each.message for each in caplog.records if each.levelname == "ERROR"]
    history.standby.lead()
    work(history.standby.settle())
    assert not history.standby.unsaved, "a takeover would change placements"
    check_same(contents(history.standby), contents(history.planner), "the leader's")
