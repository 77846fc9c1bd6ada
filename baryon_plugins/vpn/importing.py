"""How VPNs are imported. A service keeps its address where the source gave it a port of its own."""

from baryon_plugins.vpn.model import OWNER, IPsecSiteConnection, VPNEndpointGroup, VPNService
from controller.importing.inventory import Inventory, adopt_port
from controller.importing.report import RemarkKind
from controller.importing.step import ImportStep
from controller.model.floatingip import FloatingIp
from controller.model.port import GATEWAY_OWNER, Port
from controller.model.subnet import Subnet

# Under OVN. The device_id is the router's id.
_OVN_OWNER = "network:vpn_router_gateway"
_WAYS_OUT = "gateway_port_ids"


def translate(inventory: Inventory) -> None:
    ports = {
        (str(port.get("device_owner")), str(port.get("device_id"))): port for port in inventory.of("port")
    }
    routers = {each["id"]: str(each.get("router_id")) for each in inventory.of("vpnservice")}
    for connection in inventory.of("ipsec_site_connection"):
        gateway = ports.get((GATEWAY_OWNER, routers.get(str(connection.get("vpnservice_id")), "")))
        connection[_WAYS_OUT] = [gateway["id"]] if gateway else []
    for service in inventory.of("vpnservice"):
        own = ports.get((OWNER, service["id"])) or ports.pop(
            (_OVN_OWNER, str(service.get("router_id"))), None
        )
        if own:
            adopt_port(own, device_owner=OWNER, device_id=service["id"])
        else:
            reason = "It gets an external address of its own, in place of its router's. Tell its peers."
            inventory.remark(RemarkKind.PARTLY, "vpnservice", service, reason)


class Services(ImportStep):
    model = VPNService
    after = (Port, FloatingIp)


class EndpointGroups(ImportStep):
    model = VPNEndpointGroup
    after = (Subnet,)


class Connections(ImportStep):
    """Without one, what it carried would leave its router unencrypted."""

    model = IPsecSiteConnection
    guards = ignored = (_WAYS_OUT,)


STEPS = (Services, EndpointGroups, Connections)
