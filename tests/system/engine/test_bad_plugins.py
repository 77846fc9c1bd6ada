"""A plugin's bug costs the resource that it is about, and is shown."""

import logging
from dataclasses import dataclass, replace
from itertools import islice

import pytest

from controller.apps.security.flows.tables import FilterReason
from controller.debug.gauges import Gauges
from controller.engine import supervisor
from controller.engine.statuses import errors_in
from controller.lab.waiting import wait_until
from controller.model.derived import Verdict
from controller.model.network import Network
from controller.model.node import Node
from controller.model.record import Record
from controller.pipeline.actions import Drop, Output
from controller.pipeline.audience import EVERY_NODE
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, app, rule
from controller.pipeline.tables import DELIVER
from controller.planner.planner import Planner
from controller.plugin import Plugin
from controller.workers import Worker

BAD, GOOD = (
    Network(id=name, name=name, project_id="red", key=key, mtu=1450, network_type="local")
    for key, name in enumerate(("bad", "good"))
)


@pytest.fixture(autouse=True)
def _no_error_is_logged():
    """Here errors are expected."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Note(Record):
    text: object


@dataclass(frozen=True, slots=True, kw_only=True)
class Echo(Note):
    pass


@rule(Verdict, Network)
def verdict(view, id_):
    return Verdict(id=id_, model=Network, status="ACTIVE")


def plan(planner, *records):
    list(planner.load({(type(record), record.id): record for record in records}))
    assert len(list(islice(planner.settle(), 10_000))) < 10_000, "the pass never ends"
    return {id_: each.status for id_, each in planner.view.records[Verdict].items()}


def test_a_rule_that_oscillates_fails_alone_and_recovers():
    @rule(Echo, Note)
    def follow(view, id_):
        return Echo(id=id_, text=view.need(Note, id_).text)

    @rule(Note, Network)
    def contradict(view, id_):
        echo = view.get(Echo, id_)
        return Note(id=id_, text=view.need(Network, id_).name == "bad" and not (echo and echo.text))

    planner = Planner([follow, contradict, verdict])
    assert plan(planner, BAD, GOOD) == {"bad": "ERROR", "good": "ACTIVE"}
    assert "contradict never settles" in errors_in(planner.view)["bad"]
    assert planner.view.get(Note, "bad") is planner.view.get(Echo, "bad") is None
    assert plan(planner, replace(BAD, name="fixed")) == {"bad": "ACTIVE", "good": "ACTIVE"}


def test_a_status_rule_that_raises_gives_error():
    @rule(Verdict, Network)
    def fragile(view, id_):
        return Verdict(id=id_, model=Network, status={"good": "ACTIVE"}[view.need(Network, id_).name])

    planner = Planner([fragile])
    assert plan(planner, GOOD) == {"good": "ACTIVE"}
    assert plan(planner, replace(GOOD, name="odd")) == {"good": "ERROR"}
    assert "KeyError('odd')" in errors_in(planner.view)["good"]
    assert plan(planner, GOOD) == {"good": "ACTIVE"}


def test_an_index_that_raises_costs_the_record_that_it_could_not_file():
    index = Index(Network, lambda network: [{"good": "key"}[network.name]])

    @rule(Note, Network)
    def look(view, id_):
        return Note(id=id_, text=view.find(index, "key"))

    planner = Planner([look, verdict])
    assert plan(planner, GOOD, BAD) == {"bad": "ERROR", "good": "ACTIVE"}
    assert plan(planner, replace(BAD, name="worse")) == {"bad": "ERROR", "good": "ACTIVE"}
    assert plan(planner, replace(BAD, name="good")) == {"bad": "ACTIVE", "good": "ACTIVE"}
    assert planner.view.get(Note, "good").text == ["bad", "good"]


def test_of_two_apps_that_disagree_the_drop_wins_and_the_other_is_named():
    @app(Network)
    def deliver(view, network):
        yield EVERY_NODE.gets(Flow(DELIVER, Match(target=network.key), Output(1)))

    @app(Network, about=lambda network: "guard")
    def guard(view, network):
        if network.name == "bad":
            yield EVERY_NODE.gets(Flow(DELIVER, Match(target=network.key), Drop(FilterReason.FORGED_SOURCE)))

    def in_force():
        flows = planner.wants["hv"].tables[DELIVER.bridge].flows().values()
        return sorted(flow.origin.resource_id for flow in flows if flow.key[0] == DELIVER.number)

    planner = Planner([deliver, guard, verdict])
    node = Node(id="hv", name="hv", project_id="", ovsdb="", tunnel_ip="")
    assert plan(planner, node, BAD, GOOD) == {"bad": "ERROR", "good": "ACTIVE"}
    assert in_force() == ["good", "guard"]
    assert "deliver is not in force: test_bad_plugins.guard" in errors_in(planner.view)["bad"]
    assert plan(planner, replace(BAD, name="fixed")) == {"bad": "ACTIVE", "good": "ACTIVE"}
    assert in_force() == ["bad", "good"]


@pytest.mark.parametrize("field", ["tags", "description", "status", "revision_number"])
def test_a_function_runs_again_whichever_field_changes(field):
    index = Index(Network, lambda network: [getattr(network, field)])

    @rule(Note, Network)
    def copy(view, id_):
        return Note(id=id_, text=(getattr(view.need(Network, "good"), field), view.find(index, "new")))

    planner = Planner([copy])
    plan(planner, GOOD, BAD)
    plan(planner, replace(GOOD, **{field: "new"}))
    assert [note.text for note in planner.view.records[Note].values()] == [("new", ["good"])] * 2


@pytest.mark.parametrize("method", ["review", "idle", "collect"])
def test_a_worker_that_raises_is_replaced_and_the_engine_goes_on(start_rig, monkeypatch, caplog, method):
    made = []

    def fail_at_first(self, *_):
        if self is made[0]:
            raise ValueError("a bug")
        return () if method == "collect" else True

    class Fragile(Worker):
        def __init__(self, *parts):
            super().__init__(*parts)
            made.append(self)

        async def run(self):
            pass

    setattr(Fragile, method, property(fail_at_first) if method == "idle" else fail_at_first)
    monkeypatch.setattr(supervisor, "_RETRY_SECONDS", 0)
    rig = start_rig(nodes=0, plugins=[Plugin(workers=[Fragile])])
    wait_until(lambda: made, "the worker to start")

    rig.network()
    rig.converge()
    rig.between_passes(rig.engine.workers[-1].collect)
    wait_until(lambda: len(made) == 2, "another worker")
    rig.network()
    rig.converge()
    assert "Fragile has failed with ValueError('a bug')" in str(rig.engine.window.problems)
    _, statuses, *_, fragile = rig.between_passes(rig.engine.status).workers
    assert statuses.healthy and (fragile.running, fragile.healthy, fragile.failures) == (True, False, 1)
    metrics = rig.run(Gauges(rig.engine.window).exposition()).decode()
    assert f'baryon_worker_healthy{{worker="{fragile.name}"}} 0' in metrics
    assert [each.levelno for each in caplog.records if "Fragile" in each.message] == [logging.ERROR]
