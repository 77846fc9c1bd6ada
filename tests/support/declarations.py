"""Holds flows to what their tables declare."""

import dataclasses
from contextlib import suppress

from controller.pipeline import actions as a
from controller.pipeline.fields import FIELDS, VLAN, Field
from controller.pipeline.flow import Flow
from controller.pipeline.program import Absent, App
from controller.pipeline.table import Bridge, Priority, Table
from controller.pipeline.tables import CAPTURE
from tests.support.features import PLUGINS

APPS = [function for function in PLUGINS.functions if isinstance(function, App)]


def items_of(app, view):
    items = []
    for record in view.records[app.model].values():
        with suppress(Absent):
            items += [item for parcel in app.function(view, record) for item in parcel.items]
    return items


def all_breaches(view):
    return {
        f"{app.name} in {item.table.name} {breach}"
        for app in APPS
        for item in items_of(app, view)
        if isinstance(item, Flow)
        for breach in breaches(item)
    }


def breaches(flow):
    table = flow.table
    if (flow.bridge == table.bridge) == (table.bridge is Bridge.PROVIDER):
        yield f"is on the bridge {flow.bridge}"
    if not 0 <= flow.priority < 1 << 16:
        yield f"has the priority {flow.priority}"
    if flow.priority >= Priority.STAGE:
        return  # a plugin's diversion, of which the core's table knows nothing
    for name, given in flow.match.items():
        if name == "stages" and any(map(_is_report, flow.actions)):
            return  # a tap of drops, which only reports and comes back to the table
        field = FIELDS[name]
        value, mask = field.parse(given)
        if mask and field.name not in table.matches.split():
            yield f"matches {field.name}"
        if value & ~mask or mask >> field.bits:
            yield f"matches more bits than {field.name} or its mask has"
    for action in _unnested(each for each in flow.actions if not _is_report(each)):
        if (field := _field_set_by(action)) and field.name not in table.sets.split():
            yield f"sets {field.name}"
        if isinstance(action, a.Set) and action.value >> action.field.bits:
            yield f"overflows {action.field.name}"
        for target in (part for part in _parts(action) if isinstance(part, Table)):
            if target.bridge is not table.bridge:
                yield f"names {target.name}, on another bridge"
            if not isinstance(action, a.Learn) and target.name not in (*table.leads_to.split(), table.miss):
                yield f"leads to {target.name}"


def _is_report(action):
    """What a tap does to its copy, of which the table knows nothing."""
    return isinstance(action, a.Clone) and a.Resubmit(CAPTURE) in action.actions


def _parts(action):
    return [getattr(action, field.name) for field in dataclasses.fields(action)]


def _unnested(things):
    for thing in things:
        if isinstance(thing, a.Action):
            yield thing
            yield from () if isinstance(thing, a.Learn) else _unnested(_parts(thing))
        elif isinstance(thing, tuple):
            yield from _unnested(thing)


def _field_set_by(action) -> Field | None:
    match action:
        case a.Set(field) | a.Copy(_, field) | a.FindLive(_, field):
            return field
        case a.PushVlan():
            return VLAN
    return None
