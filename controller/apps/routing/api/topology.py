"""Get me a network: one with subnets from the default pools, routed to the default external network."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace

from controller.apps.routing.api.interfaces import InterfaceRequest, Interfaces
from controller.apps.routing.api.wiring import Wiring
from controller.model.errors import Conflict, InvalidInput, Refusal
from controller.model.network import Network
from controller.model.router import GatewayRequest, Router
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.model.topology import DRY_RUN, AutoAllocatedTopology
from controller.model.values import Text
from controller.services.service import Event, Service, on
from controller.services.validation import Values, parse


class TopologyService(Service[AutoAllocatedTopology]):
    model = AutoAllocatedTopology
    paths = ("/v2.0/auto-allocated-topology",)
    extensions = (("auto-allocated-topology", "Auto Allocated Topology Services"),)
    operations = frozenset({"show", "delete"})
    show_writes = True

    def get(self, id_: str) -> AutoAllocatedTopology:
        # A client that has no project of its own to name sends Python's None.
        project_id = self.caller.project_id if id_ == "None" else parse(Text, id_, "project_id")
        self.caller.authorize(self.permission("get"), project_id)
        stored = self.tx.find(AutoAllocatedTopology, project_id=project_id)
        return stored[0] if stored else AutoAllocatedTopology(id=str(uuid.uuid4()), project_id=project_id)

    def for_show(self, resource: AutoAllocatedTopology, fields: Collection[str]) -> AutoAllocatedTopology:
        if DRY_RUN in fields:
            self._requirements()
            return replace(resource, network_id=f"{DRY_RUN}=pass")
        if resource.network_id:
            return resource
        why = f"Project {resource.project_id} has no topology yet, and only a member may make one."
        self.caller.authorize(
            self.context.service(Network).permission("create"), resource.project_id, why=why
        )
        external, pools = self._requirements()
        try:
            return self.tx.insert([self._allocate(resource, external, pools)])[0]
        except Refusal as refusal:
            raise _failure(refusal.message) from None

    def release(self, resource: AutoAllocatedTopology) -> None:
        for router in self.tx.find(Router, id=resource.router_id):
            for port in Wiring(self.tx, router).interfaces:
                if port.network_id == resource.network_id:
                    Interfaces(self.context, router).remove(InterfaceRequest(port_id=port.id))
            self.context.service(Router).remove(router)
        self.context.service(Network).remove_where(id=resource.network_id)

    def derive(self, resources: Sequence[AutoAllocatedTopology]) -> Sequence[Values]:
        return [{"id": topology.network_id} for topology in resources]

    @on(Event.CREATED, Network)
    def check_new_default(self, network: Network) -> None:
        if not network.is_default:
            return
        if not network.external:
            raise InvalidInput("is_default", "only an external network can be the default one")
        for other in self.tx.twins(network, "is_default"):
            message = f"A default external network already exists: {other.id}. Unset its is_default first."
            raise Conflict("DefaultExternalNetworkExists", message)

    @on(Event.UPDATED, Network)
    def check_changed_default(self, old: Network, new: Network) -> None:
        if old.is_default and not new.external:
            self.context.service(Network).save(new, replace(new, is_default=False))
        else:
            self.check_new_default(new)

    @on(Event.DELETING, Network)
    def go_with_network(self, network: Network) -> None:
        gone = self.tx.find(AutoAllocatedTopology, network_id=network.id)
        self.tx.delete(AutoAllocatedTopology, [topology.id for topology in gone])

    def _requirements(self) -> tuple[Network, list[SubnetPool]]:
        networks, pools = self.tx.find(Network, is_default=True), self.tx.find(SubnetPool, is_default=True)
        if not networks:
            raise _failure("No default router:external network. An admin sets is_default on one.")
        if not pools:
            raise _failure("No default subnetpools defined. An admin sets is_default on one.")
        return networks[0], pools

    def _allocate(
        self, topology: AutoAllocatedTopology, external: Network, pools: Sequence[SubnetPool]
    ) -> AutoAllocatedTopology:
        routers, owner = self.context.service(Router), {"project_id": topology.project_id}
        network = self.context.service(Network).add(name="auto_allocated_network", **owner)
        gateway = GatewayRequest(external.id)
        router = routers.add(name="auto_allocated_router", external_gateway_info=gateway, **owner)
        for pool in pools:
            subnet = self.context.service(Subnet).add(
                name=f"auto_allocated_subnet_v{pool.ip_version}",
                network_id=network.id,
                ip_version=pool.ip_version,
                use_default_subnetpool=True,
                **owner,
            )
            Interfaces(self.context, router).add(InterfaceRequest(subnet_id=subnet.id))
        return replace(topology, network_id=network.id, router_id=router.id)


def _failure(reason: str) -> Conflict:
    return Conflict("AutoAllocationFailure", f"Deployment error: {reason}")
