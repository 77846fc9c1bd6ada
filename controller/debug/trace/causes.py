"""Why a packet cannot arrive, as far as the records show it without any flow."""

from typing import NamedTuple

from controller.debug.names import Names, add_node_command
from controller.debug.trace import claims, hosts
from controller.debug.trace.hosts import Host
from controller.debug.trace.request import TraceRequest
from controller.debug.underlay import SmallLink, describe_cut, describe_silence
from controller.model.derived import Subinterface, Verdict
from controller.model.floatingip import FloatingIp
from controller.model.gateway import UpstreamSilence
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import ACTIVE, ERROR
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.model.subnet import Subnet
from controller.pipeline.health import is_dead, lost_uplink
from controller.pipeline.indexes import FLOATING_IPS_OF, INTERFACES_BY_PORT, ROUTERS_OF_PROJECT
from controller.pipeline.ports import is_bound_to_no_node


class Why(NamedTuple):
    because: str
    fix: str = ""
    reason: str = ""
    # If not, the packet may arrive all the same, and nothing here can tell.
    certain: bool = True


# What a tenant is told where the cause lies in the nodes.
OPERATORS_MATTER = "of a fault in the cloud itself, which its operator can find with the same trace"
CLOUD_FAULT = Why(OPERATORS_MATTER, reason="fault")


def why_down(names: Names, port: Port) -> Why | None:
    """None for a port that works."""
    view, role = names.view, role_of(port.device_owner)
    owner = names.by_id(port.device_id) if role else None
    router = view.get(Router, owner.router_id or "") if isinstance(owner, FloatingIp) else owner
    behind = view.get(Port, owner.port_id or "") if isinstance(owner, FloatingIp) else None
    for part in (port, view.get(Network, port.network_id), router, behind and behind.refuses_nat and behind):
        if isinstance(part, Port | Network | Router) and not part.admin_state_up:
            command = f"openstack {type(part).__name__.lower()} set --enable {names.word(part)}"
            return Why(f"{names.of(part)} is disabled", command, "disabled")
    if isinstance(owner, FloatingIp) and not owner.router_id:
        command = f"openstack floating ip set --port PORT {names.word(owner)}"
        return Why(f"{names.of(owner)} points at no port", command, "unbound")
    attachment, verdict = view.get(Attachment, port.id), view.get(Verdict, port.id)
    if attachment and is_dead(view, attachment.node_id):
        return why_silent(names, view.need(Node, attachment.node_id))
    if verdict is None or verdict.status == ACTIVE:
        return None
    if not attachment and (sub := view.get(Subinterface, port.id)) and sub.vlan:
        parent = view.need(Port, sub.parent_id)
        if names.sees(parent) and (why := why_down(names, parent)):
            return why._replace(because=f"{names.of(port)} goes with {names.of(parent)}, and {why.because}")
    if not names.for_admin and (attachment or role):
        return CLOUD_FAULT
    if not names.for_admin:
        return Why(f"{names.of(port)} is {verdict.status}: no running server has it plugged", "", "unbound")
    state = verdict.status if role or attachment or port.host_id else "unbound"
    because = f"{names.of(port)} is {state}: {verdict.reason}"
    if role and state == ERROR:
        return Why(because, reason="fault")
    if role and attachment and lost_uplink(view, attachment.node_id, view.need(Network, port.network_id)):
        return Why(because, reason="uplink")
    if role:
        return Why(because, "baryon node set NODE --gateway", "no_gateway")
    fix = "" if attachment or port.device_id else f"openstack server add port SERVER {names.word(port)}"
    if not attachment and (plugged := view.all(INTERFACES_BY_PORT, port.id)):
        fix = f"openstack port set --host {view.need(Node, plugged[0].node_id).name} {names.word(port)}"
    elif not attachment and is_bound_to_no_node(view, port):
        fix = add_node_command(port.host_id)
    return Why(because, fix, "port_closed" if attachment else "unbound")


def why_silent(names: Names, node: Node) -> Why:
    because = f"node {node.name} is dead, or cut off from the controller"
    return Why(because, reason="dead_node") if names.for_admin else CLOUD_FAULT


def why_cut(names: Names, node: Node, peer: Node) -> Why:
    return Why(describe_cut(node, peer), reason="underlay") if names.for_admin else CLOUD_FAULT


def why_no_uplink(names: Names, node: Node, network: Network) -> Why:
    if not names.for_admin:
        return CLOUD_FAULT
    if cause := lost_uplink(names.view, node.id, network):
        return Why(f"{node.name} {cause}", reason="uplink")
    return Why(describe_silence(names.view.need(UpstreamSilence, network.id)), reason="upstream")


def why_too_big(names: Names, link: SmallLink) -> Why:
    because = f"it is too large: {link.describe()}"
    return Why(because, link.fix, "link_mtu") if names.for_admin else CLOUD_FAULT


def why_too_deep(names: Names, recirculations: int) -> Why:
    because = (
        f"its firewalls, NAT and security groups need {recirculations} recirculations there, "
        "which is more than the userspace datapath allows"
    )
    return Why(because, reason="recirculations") if names.for_admin else CLOUD_FAULT


def why_nobody(names: Names, network: Network, address: str) -> Why:
    """No one is known to answer for an address."""
    why = _why_unanswered(names, network, address)
    free = names.visible(claims.possible_users(names.view, network.id, address))
    if free and why.reason in ("unbound", "no_such_address"):
        who = names.of(free[0]) + (" or another" if free[1:] else "")
        because = f"{why.because}, but {who} may have taken {address}"
        return why._replace(because=because, certain=False)
    return why


def _why_unanswered(names: Names, network: Network, address: str) -> Why:
    host = hosts.holder(names.view, network, address)
    if host and host.port and (role_of(host.port.device_owner) or names.sees(host.port)):
        return why_down(names, host.port) or Why(
            f"{names.of(host.port)} is never asked for {address}", reason="unheard"
        )
    subnet = hosts.subnet_with(names.view, network.id, address)
    if subnet and subnet.gateway_ip == address:
        because = f"no router has {address}, the gateway address on {names.of(network)}"
        router = next(iter(names.view.all(ROUTERS_OF_PROJECT, subnet.project_id)), None)
        return Why(because, join_command(names, router, subnet), "no_router")
    does = "has the address" if names.for_admin else "answers for"
    return Why(f"no port on {names.of(network)} {does} {address}", reason="no_such_address")


def why_no_way(names: Names, sender: Host, destination: str) -> Why:
    """The sender itself has no route."""
    if sender.port is None:
        fix = f"openstack router set --external-gateway {names.word(sender.network)} ROUTER"
        return Why(f"no router on {names.of(sender.network)} leads to {destination}", fix, "no_route")
    subnet = hosts.subnet_with(names.view, sender.network.id, sender.address)
    fix = f"openstack subnet set --gateway ADDRESS {names.word(subnet)}" if subnet else ""
    return Why(f"{names.of(sender.port)} has no gateway, and no route to {destination}", fix, "no_route")


def why_unjoined(names: Names, request: TraceRequest, router: Router | None) -> Why:
    """The target's network cannot be reached from the sender's."""
    assert request.target
    network = names.view.need(Network, request.target.network_id)
    subnet = hosts.subnet_with(names.view, network.id, request.destination)
    because = f"no router leads from {names.of(request.sender.network)} to {names.of(network)}"
    if hosts.subnet_with(names.view, request.sender.network.id, request.destination):
        because = f"{names.of(request.sender.network)} uses the same addresses as {names.of(network)}"
        subnet = None
    for floating in names.view.all(FLOATING_IPS_OF, request.target.id):
        return Why(f"{because} (try {names.of(floating)})", reason="no_route")
    return Why(because, join_command(names, router, subnet) if router and subnet else "", "no_route")


def join_command(names: Names, router: Router | None, subnet: Subnet) -> str:
    return f"openstack router add subnet {names.word(router) if router else 'ROUTER'} {names.word(subnet)}"
