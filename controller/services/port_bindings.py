"""A port's bindings: the active one, which its `binding:*` fields show, and those of a migration."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import orjson
from pydantic import Field

from controller.model.errors import BadRequest, Conflict, Forbidden, InvalidInput, NotFound
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.port import COMPUTE_OWNER_PREFIX, InactiveBinding, Port, Profile, VnicType
from controller.model.resource import ACTIVE
from controller.model.values import Text, closed
from controller.services.service import Service, action
from controller.services.validation import Values

MAX_PROFILE_BYTES = 4095
_FAILED: Values = {"vif_type": "binding_failed", "vif_details": {}}
_Host = Annotated[Text, Field(min_length=1)]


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
        vifs = self._vifs({port.host_id.lower() for port in resources if port.host_id})
        return [vifs.get(port.host_id.lower(), _FAILED) for port in resources]

    @action("GET", path="bindings", gives={"bindings": tuple[PortBinding, ...]})
    def list_bindings(self, port: Port, body: object) -> Values:
        return {"bindings": self._bindings(port)}

    @action("GET", path="bindings/{host}", gives={"binding": PortBinding})
    def show_binding(self, port: Port, body: BindingChoice) -> Values:
        return {"binding": self._binding(port, body.host)}

    @action("POST", path="bindings", gives={"binding": PortBinding}, status=201)
    def create_binding(self, port: Port, body: NewBinding) -> Values:
        host, profile, held = body.binding.host, body.binding.profile or {}, self._bindings(port)
        if not port.device_owner.startswith(COMPUTE_OWNER_PREFIX):
            message = (
                f"Port {port.id} is no guest's: its device_owner must start with {COMPUTE_OWNER_PREFIX!r}."
            )
            raise BadRequest("BadRequest", message)
        if not host:
            raise InvalidInput("host", "a binding needs one")
        if any(each.host.lower() == host.lower() for each in held):
            raise Conflict("PortBindingAlreadyExists", f"Port {port.id} already has a binding for {host}.")
        if not self.tx.find(Node, lower_name=host.lower()):
            message = f"Port {port.id} cannot be bound to {host}: no node has that name. See: baryon node add"
            raise Conflict("PortBindingError", message)
        check_profile(profile)
        if port.host_id:
            inactive = (*port.inactive_bindings, InactiveBinding(host, profile))
            port = self.save(port, replace(port, inactive_bindings=inactive))
        else:
            port = self.change(port, host_id=host, profile=profile)
        return {"binding": self._binding(port, host)}

    @action("PUT", path="bindings/{host}", gives={"binding": PortBinding})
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

    @action("PUT", path="bindings/{host}/activate", gives={"binding": PortBinding})
    def activate_binding(self, port: Port, body: BindingChoice) -> Values:
        binding = self._binding(port, body.host)
        if binding.status == ACTIVE:
            raise Conflict("PortBindingAlreadyActive", f"Port {port.id} is already active on {binding.host}.")
        moved = self.revise(port, {"host_id": binding.host, "profile": binding.profile})
        former = [InactiveBinding(port.host_id, port.profile, left=True)] if port.host_id else []
        moved = self.save(port, replace(moved, inactive_bindings=(*moved.inactive_bindings, *former)))
        return {"binding": self._binding(moved, binding.host)}

    @action("DELETE", path="bindings/{host}")
    def delete_binding(self, port: Port, body: BindingChoice) -> None:
        if self._binding(port, body.host).status == ACTIVE:
            self.change(port, host_id="", profile={})
        else:
            self.save(port, replace(port, inactive_bindings=inactive_but(port, body.host)))

    def _bindings(self, port: Port) -> tuple[PortBinding, ...]:
        if not self.caller.is_admin:
            raise Forbidden("Only an admin or a service may use a port's bindings.")
        held = [(port.host_id, ACTIVE, port.profile)] if port.host_id else []
        held += [(each.host, "INACTIVE", each.profile) for each in port.inactive_bindings]
        vifs = self._vifs([host.lower() for host, *_ in held])
        return tuple(
            PortBinding(host, status, port.vnic_type, profile, **vifs.get(host.lower(), _FAILED))
            for host, status, profile in held
        )

    def _binding(self, port: Port, host: str) -> PortBinding:
        for binding in self._bindings(port):
            if binding.host.lower() == host.lower():
                return binding
        raise NotFound("PortBindingNotFound", f"Port {port.id} has no binding for {host}.")

    def _vifs(self, hosts: Collection[str]) -> dict[str, Values]:
        """By node, what makes os-vif plug straight into the integration bridge."""
        vifs: dict[str, Values] = {"": {"vif_type": "unbound", "vif_details": {}}}
        nodes = self.tx.among(Node, "lower_name", hosts)
        seen = {
            each.id: each.datapath_type for each in self.tx.among(NodeHealth, "id", [n.id for n in nodes])
        }
        for node in nodes:
            # If it is not told, os-vif moves the bridge to the kernel's datapath.
            datapath_type = node.datapath_type or seen.get(node.id)
            details = {
                "connectivity": "l2",
                "port_filter": True,
                "ovs_hybrid_plug": False,
                "bridge_name": self.settings.integration_bridge,
            } | ({"datapath_type": datapath_type} if datapath_type else {})
            vifs[node.lower_name] = {"vif_type": "ovs", "vif_details": details}
        return vifs


def inactive_but(port: Port, host: str) -> tuple[InactiveBinding, ...]:
    return tuple(each for each in port.inactive_bindings if each.host.lower() != host.lower())


def check_profile(profile: Values) -> None:
    if len(orjson.dumps(profile)) > MAX_PROFILE_BYTES:
        raise InvalidInput("binding:profile", f"it has more than {MAX_PROFILE_BYTES} bytes")
