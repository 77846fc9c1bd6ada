"""The service plugins `baryon-router` and `baryon-port-forwarding`: Neutron's own, with no agents."""

from typing import Any

from neutron.db import (
    dns_db,
    extraroute_db,
    l3_fip_pools_db,
    l3_fip_port_details,
    l3_fip_qos,
    l3_gateway_ip_qos,
)
from neutron.db.models import l3 as models
from neutron.quota import resource_registry
from neutron.services.portforwarding.pf_plugin import PortForwardingPlugin
from neutron_lib import constants
from neutron_lib.plugins import constants as plugins
from neutron_lib.plugins import directory
from neutron_lib.services.base import ServicePluginBase
from oslo_utils import uuidutils

from baryon_neutron import link
from baryon_neutron.sync import Item

_EXTENSIONS = (
    *("router", "ext-gw-mode", "extraroute", "extraroute-atomic", "ecmp_routes"),
    *("fip-port-details", "floatingip-pools"),
)


class BaryonL3Plugin(
    ServicePluginBase,
    extraroute_db.ExtraRoute_dbonly_mixin,
    dns_db.DNSDbMixin,
    l3_fip_port_details.Fip_port_details_db_mixin,
    l3_fip_qos.FloatingQoSDbMixin,
    l3_gateway_ip_qos.L3_gw_ip_qos_dbonly_mixin,
    l3_fip_pools_db.FloatingIPPoolsMixin,
):
    __native_pagination_support = __native_sorting_support = __filter_validation_support = True

    def __init__(self) -> None:
        for name, model in (("router", models.Router), ("floatingip", models.FloatingIP)):
            resource_registry.ResourceRegistry.get_instance().set_tracked_resource(name, model)
        super().__init__()

    @property
    def supported_extension_aliases(self) -> list[str]:
        qos = ["qos-fip", "qos-gateway-ip"] if directory.get_plugin(plugins.QOS) else []
        dns = {"dns-integration"} & set(directory.get_plugin().supported_extension_aliases)
        return [*_EXTENSIONS, *qos, *dns]

    @classmethod
    def get_plugin_type(cls) -> str:
        return str(plugins.L3)

    def get_plugin_description(self) -> str:
        return "Routers and floating IPs, in Baryon's flows"

    def create_floatingip(self, context: Any, floatingip: Item) -> Any:
        return super().create_floatingip(context, floatingip, constants.FLOATINGIP_STATUS_DOWN)

    def disassociate_floatingips(self, context: Any, port_id: str, do_notify: bool = True) -> Any:
        return super().disassociate_floatingips(context, port_id)

    def notify_routers_updated(self, *_: object, **__: object) -> None:
        """ML2 calls it for the sake of agents."""


class BaryonPortForwardingPlugin(PortForwardingPlugin):
    """The stock one would load Neutron's own L3 plugin, and announces nothing before it commits."""

    required_service_plugins, _rpc_notifications_required = ("baryon-router",), False
    __native_pagination_support = __native_sorting_support = True

    def create_floatingip_port_forwarding(
        self, context: Any, floatingip_id: str, port_forwarding: Item
    ) -> Any:
        new = {"id": uuidutils.generate_uuid(), "floatingip_id": floatingip_id}
        self._check(context, port_forwarding["port_forwarding"] | new)
        return super().create_floatingip_port_forwarding(context, floatingip_id, port_forwarding)

    def update_floatingip_port_forwarding(
        self, context: Any, id: str, floatingip_id: str, port_forwarding: Item
    ) -> Any:
        old = self.get_floatingip_port_forwarding(context, id, floatingip_id)
        changes = port_forwarding["port_forwarding"]
        for side in ("external_port", "internal_port"):
            if changes.keys() & {side, f"{side}_range"}:
                old |= {side: None, f"{side}_range": None}
        self._check(context, old | changes)
        return super().update_floatingip_port_forwarding(context, id, floatingip_id, port_forwarding)

    def _check(self, context: Any, item: Item) -> None:
        # Or Baryon's answer would tell the caller of another project's resources.
        project_id = self._get_fip_obj(context, item["floatingip_id"]).project_id
        self.core_plugin.get_port(context, item["internal_port_id"])
        link.check("port_forwarding", item | {"project_id": project_id})
