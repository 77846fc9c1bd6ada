"""What a trace says of a metadata request that no server gets."""

from controller.apps.dhcp.flows.tables import METADATA_SERVER, MetadataReason
from controller.debug.trace import hosts
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.reasons import Explainers, Scene
from controller.model.derived import MetadataOnly
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.shims import SERVED


def _no_metadata(scene: Scene) -> Why:
    names, sender = scene.names, scene.request.sender
    view, network_id = names.view, sender.network.id
    subnet = hosts.subnet_with(view, network_id, sender.address)
    has_dhcp = any(each.enable_dhcp for each in view.all(SUBNETS_BY_NETWORK, network_id))
    if subnet and not (has_dhcp or view.get(MetadataOnly, network_id)):
        because = f"{names.of(subnet)} has DHCP off, so metadata is served only to instances behind a router"
        return Why(because, f"openstack subnet set --dhcp {names.word(subnet)}")
    if scene.visit.table is METADATA_SERVER or not view.find(SERVED, network_id):
        return Why(scene.say("no shim serves {network}") if names.for_admin else OPERATORS_MATTER)
    return Why(scene.say("metadata is served only to a port's fixed address, which {source} is not"))


EXPLAINERS: Explainers = {MetadataReason.NO_METADATA: _no_metadata}
