"""Checks address groups and subnet pools, of which Neutron announces nothing before it commits."""

from collections.abc import Iterable
from typing import Any

import netaddr
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from oslo_utils import uuidutils

from baryon_neutron import link
from baryon_neutron.sync import Item


def subscribe() -> None:
    registry.subscribe(_wrap, resources.PROCESS, events.AFTER_INIT)


def _wrap(*_: object, **__: object) -> None:
    plugin = directory.get_plugin()
    for name in ("create_address_group", "add_addresses", "create_subnetpool", "update_subnetpool"):
        setattr(plugin, name, getattr(_Checked(plugin), name))


class _Checked:
    """These stand in for the core plugin's methods."""

    def __init__(self, plugin: Any) -> None:
        self._plugin, self._stock = plugin, plugin.__class__  # the plugin is a weak proxy

    def create_address_group(self, context: Any, address_group: Item) -> Any:
        group = address_group["address_group"] | {"id": uuidutils.generate_uuid()}
        if isinstance(group.get("addresses"), list):  # or it would be made, and then refused its addresses
            _check_group(group, group["addresses"])
        return self._stock.create_address_group(self._plugin, context, address_group)

    def add_addresses(self, context: Any, address_group_id: str, addresses: Item) -> Any:
        group = self._plugin.get_address_group(context, address_group_id)
        _check_group(group, [*group["addresses"], *addresses["addresses"]])
        return self._stock.add_addresses(self._plugin, context, address_group_id, addresses)

    def create_subnetpool(self, context: Any, subnetpool: Item) -> Any:
        _check_pool(uuidutils.generate_uuid(), subnetpool["subnetpool"])
        return self._stock.create_subnetpool(self._plugin, context, subnetpool)

    def update_subnetpool(self, context: Any, id: str, subnetpool: Item) -> Any:
        if "prefixes" in (changes := subnetpool["subnetpool"]):
            _check_pool(id, self._plugin.get_subnetpool(context, id) | changes)
        return self._stock.update_subnetpool(self._plugin, context, id, subnetpool)


def _check_group(group: Item, addresses: Iterable[str]) -> None:
    as_stored = {str(netaddr.IPNetwork(each).cidr) for each in addresses}
    link.check("address_group", group | {"addresses": sorted(as_stored)})


def _check_pool(id_: str, pool: Item) -> None:
    """Only its prefixes. Neutron's rules for the rest are Baryon's, and have their own errors."""
    merged = netaddr.cidr_merge(pool["prefixes"])
    if len({each.version for each in merged}) == 1:
        named = {"id": id_, "name": pool["name"], "project_id": pool["project_id"]}
        link.check("subnetpool", named | {"prefixes": merged})
