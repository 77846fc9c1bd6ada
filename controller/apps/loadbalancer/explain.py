"""Why a load balancer did not take a packet."""

from ipaddress import ip_network

from controller.apps.loadbalancer.flows.listeners import Unserved
from controller.apps.loadbalancer.flows.tree import LISTENERS
from controller.apps.loadbalancer.model import VIP_OWNER, Listener, LoadBalancer, Member, Pool
from controller.debug.names import Names
from controller.debug.trace.causes import Why
from controller.debug.trace.packet import DESTINATION_PORT, SOURCE, Packet
from controller.debug.trace.reasons import Scene
from controller.model.port import Port
from controller.pipeline.fields import IP_PROTO
from controller.pipeline.values import TCP


def why_unserved(names: Names, port: Port, packet: Packet) -> Why | None:
    """A packet that reaches a load balancer's port still needs a listener."""
    balancer = names.view.get(LoadBalancer, port.device_id) if port.device_owner == VIP_OWNER else None
    if balancer is None or packet.is_icmp:
        return None
    if packet[IP_PROTO] != TCP:
        return Why(f"{names.of(balancer)} serves only TCP", reason="no_listener")
    number = packet[DESTINATION_PORT]
    if any(each.protocol_port == number for each in names.view.all(LISTENERS, balancer.id)):
        return None
    because = f"{names.of(balancer)} has no listener on port {number}"
    fix = f"openstack loadbalancer listener create --protocol TCP --protocol-port {number} "
    return Why(because, fix + names.word(balancer), "no_listener")


def client_not_allowed(scene: Scene) -> Why:
    names, flow, client = scene.names, scene.visit.flow, scene.packet.address(SOURCE)
    listener = names.view.need(Listener, flow.sources[0].origin.resource_id if flow else "")
    because = f"{client} is not among the allowed CIDRs of {names.of(listener)}"
    if not names.sees(listener):
        return Why(because)
    # The option replaces the list.
    options = " ".join(
        f"--allowed-cidr {each}" for each in (*(listener.allowed_cidrs or ()), ip_network(client))
    )
    return Why(because, f"openstack loadbalancer listener set {options} {names.word(listener)}")


def balancer_disabled(scene: Scene) -> Why:
    names, view, flow = scene.names, scene.names.view, scene.visit.flow
    part_id = flow.sources[0].origin.resource_id if flow else ""
    parts: dict[str, LoadBalancer | Listener | Pool | Member]
    if member := view.get(Member, part_id):
        pool = view.need(Pool, member.pool_id)
        parts = {"pool set --enable": pool, f"member set --enable {names.word(pool)}": member}
    else:
        listener = view.need(Listener, part_id)
        parts = {
            "set --enable": view.need(LoadBalancer, listener.loadbalancer_id),
            "listener set --enable": listener,
        }
    for command, part in parts.items():
        if not part.admin_state_up and names.sees(part):
            fix = f"openstack loadbalancer {command} {names.word(part)}"
            return Why(f"{names.of(part)} is disabled", fix, "disabled")
    return Why(Unserved.BALANCER_DISABLED.value, reason="disabled")
