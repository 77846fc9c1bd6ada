"""A port's bindings: the active one, which its `binding:*` fields show, and those of a migration."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import orjson
from pydantic import Field

from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.placement import NodeHealth
from controller.model.port import COMPUTE_OWNER_PREFIX, InactiveBinding, Port, Profile, VnicType
from controller.model.resource import ACTIVE
from controller.model.values import Text, closed
from controller.services.policy import ADMINS_AND_SERVICES, Permission
from controller.services.service import Service, action
from controller.services.validation import Values

MAX_PROFILE_BYTES = 4095
_Host = Annotated[Text, Field(min_length=1)]
_GET, _CREATE, _UPDATE, _DELETE = (
    Permission(f"{operation}_port_binding", ADMINS_AND_SERVICES)
    for operation in ("get", "create", "update", "delete")
)
_ACTIVATE = Permission("activate", ADMINS_AND_SERVICES)


@dataclass(frozen=True)
class PortBinding:
    host: str
    status: str
    vnic_type: str
    profile: dict[str, Any]
    vif_type: str
    vif_details: dict[str, Any]


@closed
@dataclass(frozen=True)
class BindingFields:
    host: Text = ""
    vnic_type: VnicType | None = None
    profile: Profile | None = None


@dataclass(frozen=True)
class NewBinding:
    binding: BindingFields


@dataclass(frozen=True)
class BindingChoice:
    host: _Host


@dataclass(frozen=True)
class BindingChange:
    host: _Host
    binding: BindingFields


class BindingService(Service[Port]):
    """The part of the ports' service that Nova migrates guests with."""

    def derive(self, resources: Sequence[Port]) -> Sequence[Values]:
        hosts = _Hosts(self, resources, (port.host_id for port in resources))
        return [hosts.vif(port, port.host_id) for port in resources]

    @action("GET", path="bindings", gives={"bindings": tuple[PortBinding, ...]}, needs=_GET)
    def list_bindings(self, port: Port, body: object) -> Values:
        return {"bindings": self._bindings(port)}

    @action("GET", path="bindings/{host}", gives={"binding": PortBinding}, needs=_GET)
    def show_binding(self, port: Port, body: BindingChoice) -> Values:
        return {"binding": self._binding(port, body.host)}

    @action("POST", path="bindings", gives={"binding": PortBinding}, status=201, needs=_CREATE)
    def create_binding(self, port: Port, body: NewBinding) -> Values:
        host, profile, held = body.binding.host, body.binding.profile or {}, self._bindings(port)
        if not port.device_owner.startswith(COMPUTE_OWNER_PREFIX):
            message = (
                f"Port {port.id} is no instance's: its device_owner must start with {COMPUTE_OWNER_PREFIX!r}."
            )
            raise BadRequest("BadRequest", message)
        if not host:
            raise InvalidInput("host", "a binding needs one")
        if any(each.host.lower() == host.lower() for each in held):
            raise Conflict("PortBindingAlreadyExists", f"Port {port.id} already has a binding for {host}.")
        if refusal := _Hosts(self, [port], [host]).refusal(port, host, time.time()):
            raise Conflict("PortBindingError", f"Port {port.id} cannot be bound to {host}: {refusal}")
        check_profile(profile)
        if port.host_id:
            inactive = (*port.inactive_bindings, InactiveBinding(host, profile))
            port = self.save(port, replace(port, inactive_bindings=inactive))
        else:
            port = self.change(port, host_id=host, profile=profile)
        return {"binding": self._binding(port, host)}

    @action("PUT", path="bindings/{host}", gives={"binding": PortBinding}, needs=_UPDATE)
    def update_binding(self, port: Port, body: BindingChange) -> Values:
        old, profile = self._binding(port, body.host), body.binding.profile
        if body.binding.host.lower() not in ("", old.host.lower()):
            raise InvalidInput("host", "a binding keeps its host; create another for the new one")
        if profile is not None and old.status == ACTIVE:
            port = self.change(port, profile=profile)
        elif profile is not None:
            check_profile(profile)
            inactive = (
                replace(each, profile=profile) if each.host == old.host else each
                for each in port.inactive_bindings
            )
            port = self.save(port, replace(port, inactive_bindings=tuple(inactive)))
        return {"binding": self._binding(port, old.host)}

    @action("PUT", path="bindings/{host}/activate", gives={"binding": PortBinding}, needs=_ACTIVATE)
    def activate_binding(self, port: Port, body: BindingChoice) -> Values:
        binding = self._binding(port, body.host)
        if binding.status == ACTIVE:
            raise Conflict("PortBindingAlreadyActive", f"Port {port.id} is already active on {binding.host}.")
        moved = self.revise(port, {"host_id": binding.host, "profile": binding.profile})
        former = [InactiveBinding(port.host_id, port.profile, left=True)] if port.host_id else []
        moved = self.save(port, replace(moved, inactive_bindings=(*moved.inactive_bindings, *former)))
        return {"binding": self._binding(moved, binding.host)}

    @action("DELETE", path="bindings/{host}", needs=_DELETE)
    def delete_binding(self, port: Port, body: BindingChoice) -> None:
        if self._binding(port, body.host).status == ACTIVE:
            self.change(port, host_id="", profile={})
        else:
            self.save(port, replace(port, inactive_bindings=inactive_but(port, body.host)))

    def _bindings(self, port: Port) -> tuple[PortBinding, ...]:
        held = [(port.host_id, ACTIVE, port.profile)] if port.host_id else []
        held += [(each.host, "INACTIVE", each.profile) for each in port.inactive_bindings]
        hosts = _Hosts(self, [port], (host for host, *_ in held))
        return tuple(
            PortBinding(host, status, port.vnic_type, profile, **hosts.vif(port, host))
            for host, status, profile in held
        )

    def _binding(self, port: Port, host: str) -> PortBinding:
        for binding in self._bindings(port):
            if binding.host.lower() == host.lower():
                return binding
        raise NotFound("PortBindingNotFound", f"Port {port.id} has no binding for {host}.")


class _Hosts:
    """What binding ports to some hosts depends on, read in three statements."""

    def __init__(self, service: Service[Port], ports: Sequence[Port], names: Iterable[str]) -> None:
        tx, self._bridge = service.tx, service.settings.integration_bridge
        nodes = tx.among(Node, "lower_name", {name.lower() for name in names if name})
        self._nodes = {node.lower_name: node for node in nodes}
        self._health = {each.id: each for each in tx.among(NodeHealth, "id", [node.id for node in nodes])}
        networks = tx.among(Network, "id", {port.network_id for port in ports if nodes})
        self._networks = {network.id: network for network in networks}

    def refusal(self, port: Port, host: str, bound_at: float) -> str | None:
        """Why the host could not take the port at that time."""
        if not (node := self._nodes.get(host.lower())):
            return "no node has that name. See: baryon node add"
        if not reaches(node, network := self._networks[port.network_id]):
            return f"it does not map the physical network {network.physical_network!r}. See: baryon node set"
        if (health := self._health.get(node.id)) and not health.alive and health.since <= bound_at:
            return "it does not answer. See: baryon status"
        return None

    def vif(self, port: Port, host: str) -> Values:
        """What makes os-vif plug straight into the integration bridge, or Nova try another host."""
        if not host or self.refusal(port, host, port.bound_at if host == port.host_id else 0):
            return {"vif_type": "binding_failed" if host else "unbound", "vif_details": {}}
        node = self._nodes[host.lower()]
        seen = self._health.get(node.id)
        # If it is not told, os-vif moves the bridge to the kernel's datapath.
        datapath_type = node.datapath_type or (seen and seen.datapath_type)
        details = {
            "connectivity": "l2",
            "port_filter": True,
            "ovs_hybrid_plug": False,
            # The tap then outlives a suspended instance. The userspace datapath would not hear a new one.
            "ovs_create_tap": True,
            "bridge_name": self._bridge,
        } | ({"datapath_type": datapath_type} if datapath_type else {})
        return {"vif_type": "ovs", "vif_details": details}


def inactive_but(port: Port, host: str) -> tuple[InactiveBinding, ...]:
    return tuple(each for each in port.inactive_bindings if each.host.lower() != host.lower())


def check_profile(profile: Values) -> None:
    if len(orjson.dumps(profile)) > MAX_PROFILE_BYTES:
        raise InvalidInput("binding:profile", f"it has more than {MAX_PROFILE_BYTES} bytes")
