"""A node's bridges. Each goes by its role, or by its name if it is a provider's."""

from controller.model.reports import Switch
from controller.pipeline.table import Bridge
from controller.settings import Settings
from controller.southbound.openflow.bridge import BridgeLink

Links = dict[str, BridgeLink]
# On these, whatever is not wanted goes. On a provider bridge only Baryon's own flows count.
OWN_BRIDGES = frozenset[str]((Bridge.INTEGRATION, Bridge.TUNNEL))


def in_order(links: Links) -> list[str]:
    return sorted(links, key=lambda role: (role != Bridge.INTEGRATION, role != Bridge.TUNNEL, role))


async def close_bridge(link: BridgeLink, settings: Settings) -> None:
    """Take a removed node's flows away. A provider bridge goes on dropping whatever br-int still sends."""
    is_own = link.name in (settings.integration_bridge, settings.tunnel_bridge)
    await link.delete_our_flows(keep_drops=not is_own)


def port_names(switch: Switch, role: str) -> dict[int, str]:
    """By number, the ports that Baryon made on one bridge."""
    patches = {patch.bridge: patch for _, patch in switch.provider_patches}
    patches[Bridge.TUNNEL] = switch.tunnel_patch
    if role == Bridge.INTEGRATION:
        return {patch.integration_ofport: patch.integration_name for patch in patches.values()}
    tunnels = switch.tunnel_ports + switch.marking_ports if role == Bridge.TUNNEL else ()
    names = {each.ofport: each.name for each in tunnels}
    return names | {patch.far_ofport: patch.far_name for name, patch in patches.items() if name == role}
