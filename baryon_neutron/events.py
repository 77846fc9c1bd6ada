"""Neutron's announcements of changes. ML2's own methods cover only networks, subnets and ports."""

from typing import Any

from neutron.services.portforwarding.constants import PORT_FORWARDING
from neutron_lib import constants
from neutron_lib.callbacks import events, priority_group, registry, resources
from oslo_utils import uuidutils

from baryon_neutron import link

_KINDS = {
    resources.ADDRESS_GROUP: "address_group",
    resources.FLOATING_IP: "floatingip",
    resources.NETWORK: "network",
    resources.PORT: "port",
    PORT_FORWARDING: "port_forwarding",
    resources.ROUTER: "router",
    resources.SECURITY_GROUP: "security_group",
    resources.SECURITY_GROUP_RULE: "security_group_rule",
    resources.SUBNET: "subnet",
    resources.SUBPORTS: "trunk",
    resources.TRUNK: "trunk",
}
_FLOATING_IP_FIELDS = (
    *("id", "project_id", "router_id", "fixed_ip_address"),
    *("floating_network_id", "floating_port_id", "floating_ip_address"),
)
# Neutron deletes such a port before it tells of the change of its owner.
_OWNERS = {constants.DEVICE_OWNER_FLOATINGIP: "floatingip", constants.DEVICE_OWNER_ROUTER_GW: "router"}


def subscribe() -> None:
    for resource in _KINDS:
        for event in (events.AFTER_CREATE, events.AFTER_UPDATE, events.AFTER_DELETE):
            # First, since other subscribers make changes that build on this one.
            registry.subscribe(_push, resource, event, priority_group.PRIORITY_DEFAULT - 1)
    registry.subscribe(_check_rule, resources.SECURITY_GROUP_RULE, events.BEFORE_CREATE)
    for resource in (resources.TRUNK, resources.SUBPORTS):
        registry.subscribe(_check_trunk, resource, events.PRECOMMIT_CREATE)
    registry.subscribe(_check_router, resources.ROUTER, events.PRECOMMIT_UPDATE)
    for event in (events.PRECOMMIT_CREATE, events.PRECOMMIT_UPDATE):
        registry.subscribe(_check_floating_ip, resources.FLOATING_IP, event)


def _push(resource: str, event: str, trigger: object, payload: Any) -> None:
    changed = {_KINDS[resource]: [payload.resource_id or payload.latest_state["id"]]}
    if (resource, event) == (resources.PORT, events.AFTER_DELETE):
        port = payload.latest_state
        if (owner := _OWNERS.get(port["device_owner"])) and uuidutils.is_uuid_like(port["device_id"]):
            changed[owner] = [port["device_id"]]
    link.push(payload.context, changed, may_be_gone=event == events.AFTER_DELETE)


def _check_rule(resource: str, event: str, trigger: object, payload: Any) -> None:
    link.check("security_group_rule", payload.latest_state)


def _check_trunk(resource: str, event: str, trigger: object, payload: Any) -> None:
    link.check("trunk", payload.latest_state.to_dict())


def _check_router(resource: str, event: str, trigger: object, payload: Any) -> None:
    """Its gateway and interfaces are checked as ports."""
    # Neutron announces new routes again once they are committed, without `routes_added`.
    if (payload.request_body or {}).get("routes_added"):
        router = {"id": payload.resource_id, "project_id": payload.states[0]["project_id"]}
        link.check("router", router | {"routes": payload.request_body["routes"]})


def _check_floating_ip(resource: str, event: str, trigger: object, payload: Any) -> None:
    row = payload.desired_state
    item = {name: row[name] for name in _FLOATING_IP_FIELDS}
    link.check("floatingip", item | {"port_id": row.fixed_port_id})
