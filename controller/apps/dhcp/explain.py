"""What a trace says of a metadata request that no server gets."""

from controller.apps.dhcp.flows.tables import METADATA_SERVER, MetadataReason
from controller.debug.trace import hosts
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.reasons import Explainers, Scene


def _no_metadata(scene: Scene) -> Why:
    names, sender = scene.names, scene.request.sender
    subnet = hosts.subnet_with(names.view, sender.network.id, sender.address)
    if subnet and not subnet.enable_dhcp:
        because = f"{names.of(subnet)} has DHCP off, and metadata is served with DHCP"
        return Why(because, f"openstack subnet set --dhcp {names.word(subnet)}")
    if scene.visit.table is METADATA_SERVER:
        return Why(scene.say("no shim serves {network}") if names.for_admin else OPERATORS_MATTER)
    return Why(scene.say("metadata is served only to a port's fixed address, which {source} is not"))


EXPLAINERS: Explainers = {MetadataReason.NO_METADATA: _no_metadata}
