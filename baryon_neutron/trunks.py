"""The driver for Neutron's own trunk plugin."""

from collections.abc import Collection
from typing import Any

from neutron.services.trunk.drivers import base
from neutron_lib.api.definitions import portbindings
from neutron_lib.callbacks import events, priority_group, registry, resources
from neutron_lib.plugins import directory
from neutron_lib.services.trunk import constants

from baryon_neutron.sync import Item


class TrunkDriver(base.DriverBase):
    is_loaded = True

    def __init__(self) -> None:
        types = [constants.SEGMENTATION_TYPE_VLAN]
        super().__init__("baryon", [portbindings.VIF_TYPE_OVS], types, can_trunk_bound_port=True)
        registry.subscribe(
            _drop_unloaded, resources.TRUNK_PLUGIN, events.AFTER_INIT, priority_group.PRIORITY_DEFAULT + 1
        )
        for resource in (resources.TRUNK, resources.SUBPORTS):
            registry.subscribe(_joined, resource, events.AFTER_CREATE)
            registry.subscribe(_left, resource, events.AFTER_DELETE)


def mark_subports(context: Any, trunk: Item) -> None:
    """They show their trunk, and its parent's host."""
    host = directory.get_plugin().get_port(context, trunk["port_id"])[portbindings.HOST_ID]
    ids = [each["port_id"] for each in trunk["sub_ports"]]
    _mark(context, ids, constants.TRUNK_SUBPORT_OWNER, trunk["id"], host)


def _drop_unloaded(resource: str, event: str, plugin: Any, payload: object = None) -> None:
    """Or that of ML2/OVS would claim Baryon's nodes too, which show as Open vSwitch agents."""
    plugin.registered_drivers[:] = [each for each in plugin.registered_drivers if each.is_loaded]


def _joined(resource: str, event: str, trigger: object, payload: Any) -> None:
    mark_subports(payload.context.elevated(), payload.latest_state.to_dict())


def _left(resource: str, event: str, trigger: object, payload: Any) -> None:
    subports = (
        payload.metadata["subports"] if resource == resources.SUBPORTS else payload.latest_state.sub_ports
    )
    _mark(payload.context.elevated(), [each.port_id for each in subports], "", "", "")


def _mark(context: Any, port_ids: Collection[str], owner: str, device_id: str, host: str) -> None:
    plugin, marks = (
        directory.get_plugin(),
        {"device_owner": owner, "device_id": device_id, portbindings.HOST_ID: host},
    )
    for port in plugin.get_ports(context, filters={"id": port_ids}) if port_ids else ():
        if not marks.items() <= port.items():
            plugin.update_port(context, port["id"], {"port": dict(marks)})
