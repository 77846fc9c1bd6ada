"""A full recompute defines what is right. These checks hold a rig's engine and switches to it."""

from collections import deque

from controller.lab.waiting import wait_until
from controller.model.derived import Verdict
from controller.model.gateway import BfdReport, DownLinks
from controller.model.reports import Interface, Switch
from controller.model.resource import Resource
from controller.model.shim import ShimSettings
from controller.pipeline.counting import Counting
from controller.pipeline.table import Bridge
from controller.pipeline.taps import Captured
from controller.planner.planner import Planner
from controller.southbound.openflow import cookies, messages
from controller.southbound.openflow.encoder import in_our_order, join_conjunctions
from tests.support.rig import BRIDGES

_ROLES = {"br-int": Bridge.INTEGRATION, "br-tun": Bridge.TUNNEL}


def check_everything(rig):
    """Returns a planner that has worked everything out afresh."""
    stored, reports, incremental, held = wait_until(lambda: _photograph(rig), "the engine to keep still")
    stored[ShimSettings, "shims"] = rig.planner.view.get(ShimSettings, "shims")
    for model in Captured, Counting:  # requests tell the engine of these
        stored |= {(model, id_): each for id_, each in rig.planner.view.records[model].items()}
    fresh = Planner(rig.plugins.functions)
    work(fresh.load(stored), *map(fresh.tell, reports.values()), fresh.settle())
    check_same(incremental, contents(fresh), "a full recompute")
    assert not fresh.unsaved, "the store lacks these placements"
    _check_restart(rig, stored, reports, fresh)
    check_rivals(fresh)
    _check_switches(rig, held, fresh)
    for verdict in fresh.view.records[Verdict].values():
        assert stored[verdict.model, verdict.id].status == verdict.status, verdict
    return fresh


def check_same(found, expected, source):
    parts = sorted(part for part in found | expected if found.get(part) != expected.get(part))
    for part in parts:
        assert found.get(part) == expected.get(part), f"{', '.join(parts)}: not as in {source}"


def _photograph(rig):
    """None if the engine moved meanwhile, as it does when a timer finds a neighbour."""
    rig.converge()
    plan_loop = rig.engine.plan_loop
    due = rig.between_passes(lambda: plan_loop.due)
    rig.converge()
    inside = rig.between_passes(
        lambda: (rig.store.snapshot().records, _reports(rig.planner), contents(rig.planner))
    )
    held = {(name, bridge): rig.held(name, bridge) for name in rig.nodes for bridge in BRIDGES}
    return (*inside, held) if rig.between_passes(lambda: plan_loop.due) == due else None


def _check_restart(rig, stored, reports, fresh):
    """A node is written to once it has reported, and that may be before any other has."""
    for node_id, report in reports.items():
        restarted = Planner(rig.plugins.functions)
        work(restarted.load(stored), restarted.settle())
        assert not restarted.unsaved, "a restart changes placements before any node has reported"
        work(restarted.tell(report), restarted.settle())
        assert not restarted.unsaved, "a restart changes placements when one node has reported"
        wanted = _wanted(restarted.wants[node_id])
        assert wanted == _wanted(fresh.wants[node_id]), "a node's flows depend on another's report"


def check_rivals(planner):
    for wants in planner.wants.values():
        for table in wants.tables.values():
            for key in table.flows():
                rivals = table.sources(key)
                actions = list({rival.actions for rival in rivals})
                if len(actions) > 1 and not join_conjunctions(actions):
                    raise AssertionError(f"{[each.origin.app.name for each in rivals]} compete for one flow")


def _check_switches(rig, bridges, planner):
    for name, node in rig.nodes.items():
        wants = planner.wants[node["id"]]
        for bridge in BRIDGES:
            flows, meters = bridges[name, bridge]
            held = {
                in_our_order(key): flow
                for key, flow in flows.items()
                if bridge in _ROLES or flow[0] & cookies.MARK_MASK == cookies.OURS
            }
            wanted = wants.tables[_ROLES.get(bridge, bridge)].flows()
            wrong = [
                (flow.origin.app.name, flow.key.hex(), flow.actions.hex())
                for key, flow in wanted.items()
                if held.pop(key, None) != (flow.cookie, messages.instructions(flow.actions))
            ]
            assert not wrong, f"{name} {bridge} lacks these flows, or has other bytes for them"
            assert not held, f"{name} {bridge} has flows that nothing wants"
            assert meters == (set(wants.meters) if bridge == "br-int" else set())


def work(*steps):
    for step in steps:
        deque(step, maxlen=0)


def _reports(planner):
    reports = {node_id: {} for node_id in planner.wants}
    for switch in planner.view.records[Switch].values():
        reports[switch.id][Switch, switch.id] = switch
    for model in BfdReport, DownLinks:
        for report in planner.view.records[model].values():
            reports[report.id][model, report.id] = report
    for interface in planner.view.records[Interface].values():
        reports[interface.node_id][Interface, interface.id] = interface
    return reports


def _wanted(wants):
    flows = {flow for table in wants.tables.values() for flow in table.flows().values()}
    return flows | set(wants.meters) | {claim for claims in wants.claims.values() for claim in claims}


def contents(planner):
    """Its bookkeeping too: anything more than a fresh planner has is a leak."""
    view, distribution = planner.view, planner.distribution
    contents = {f"what {node_id} wants": _wanted(wants) for node_id, wants in planner.wants.items()}
    for role, flows in distribution.common.bridges.items():
        if flows.entries or flows.holders or flows.contested:
            each = {name: (len(held.first), len(held.others)) for name, held in flows.entries.items()}
            contents[f"the flows of {role}"] = (
                each,
                set(flows.holders),
                set(flows.contested),
            )
    contents |= {
        model.__name__: set(records) if issubclass(model, Resource) else dict(records)
        for model, records in view.records.items()
        if records
    }
    return contents | {
        "who read what": {
            (source, key, function): set(ids)
            for source, tables in list(view.reads._readers.items())
            for key in {key for table in tables.values() for key in table}
            for function, ids in view.reads.readers(source, key)
        },
        "what each unit gave": {
            (app, id_): distribution.output_of(app, id_)
            for app, ids in distribution.outputs.items()
            for id_ in ids
        },
        "who is in each audience": {name: set(group.members) for name, group in distribution._groups.items()},
    }
