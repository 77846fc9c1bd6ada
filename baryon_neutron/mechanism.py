"""The mechanism driver `baryon`."""

from typing import Any

from neutron.db import provisioning_blocks
from neutron_lib import constants
from neutron_lib.api.definitions import portbindings
from neutron_lib.callbacks import resources
from neutron_lib.plugins.ml2 import api
from oslo_log import log as logging

from baryon_neutron import agents, events, link, source, unannounced
from baryon_neutron.client import ROOT, Refused, Unreachable
from baryon_neutron.qos import QosDriver
from baryon_neutron.trunks import TrunkDriver
from baryon_neutron.worker import Follower

log = logging.getLogger(__name__)

# Of ML2's and its extension drivers', those that Baryon honours, or that concern only Neutron and Nova.
_EXTENSIONS = frozenset(
    """
    aap-reject-multicast address-group address-scope agent allowed-address-pairs binding binding-extended
    default-subnetpools dns-domain-ports dns-integration dns-integration-domain-keywords
    empty-string-filtering external-net extra_dhcp_opt filter-validation ip-substring-filtering net-mtu
    net-mtu-writable port-mac-address-regenerate port-numa-affinity-policy port-numa-affinity-policy-socket
    port-security port-security-groups-filtering provider quota-check-limit quota-check-limit-default quotas
    rbac-address-group rbac-address-scope rbac-security-groups rbac-subnetpool security-group
    security-groups-default-rules security-groups-default-statefulness security-groups-normalized-cidr
    security-groups-remote-address-group security-groups-rules-belongs-to-default-sg
    security-groups-shared-filtering stateful-security-group subnet-dns-publish-fixed-ip
    subnet-external-network subnet-service-types subnet_allocation tag-ports-during-bulk-creation
    vlan-transparent
    """.split()  # noqa: SIM905
)
# A change of only these is never refused, and is the commonest.
_BINDING_FIELDS = {
    *("status", "revision_number", "updated_at", "device_id", "network", "dns_assignment"),
    *(portbindings.HOST_ID, portbindings.VIF_TYPE, portbindings.VIF_DETAILS),
}


class BaryonMechanismDriver(api.MechanismDriver):
    connectivity = portbindings.CONNECTIVITY_L2

    def initialize(self) -> None:
        link.sync()  # bad settings stop the start
        source.give_identity()
        events.subscribe()
        agents.subscribe()
        unannounced.subscribe()
        self._drivers = QosDriver(), TrunkDriver()

    def get_workers(self) -> list[Follower]:
        return [Follower()]

    def supported_extensions(self, extensions: set[str]) -> set[str]:
        return extensions & _EXTENSIONS

    def check_vlan_transparency(self, context: Any) -> bool:
        """The check before the commit refuses it on a provider network."""
        return True

    def create_network_precommit(self, context: Any) -> None:
        link.check("network", context.current)

    update_network_precommit = create_network_precommit

    def create_subnet_precommit(self, context: Any) -> None:
        self.update_subnet_precommit(context)
        # Neutron gives ports and gateways addresses on it before it announces it. Baryon would disable them.
        link.push(context.plugin_context, {"subnet": [context.current["id"]]})

    def update_subnet_precommit(self, context: Any) -> None:
        # Neutron has cut the prefix, from a pool whose latest change Baryon may not have yet.
        delegated = context.current["subnetpool_id"] == "prefix_delegation"
        link.check(
            "subnet",
            {name: value for name, value in context.current.items() if delegated or name != "subnetpool_id"},
        )

    def create_port_precommit(self, context: Any) -> None:
        link.check("port", context.current)
        _block(context)

    def update_port_precommit(self, context: Any) -> None:
        new, old = context.current, context.original
        if any(new[name] != old.get(name) for name in new.keys() - _BINDING_FIELDS):
            link.check("port", new)
        _block(context)

    def bind_port(self, context: Any) -> None:
        port = context.current
        try:
            vif = link.sync().client.call(
                "GET", f"{ROOT}/vif", network_id=port["network_id"], host=context.host
            )
        except (Refused, Unreachable) as error:
            log.warning("Port %s cannot be bound. %s", port["id"], error)
            return
        if vif["vif_type"] == portbindings.VIF_TYPE_OVS:
            context.set_binding(context.segments_to_bind[0][api.ID], vif["vif_type"], vif["vif_details"])
        else:
            log.warning(
                "Port %s cannot be bound: %s is no node, is dead, or lacks its physical network. "
                "See: baryon node list",
                *(port["id"], context.host),
            )


def _block(context: Any) -> None:
    """The follower lifts it, once the node has confirmed the port's flows."""
    if context.host and context.current["status"] != constants.PORT_STATUS_ACTIVE:
        provisioning_blocks.add_provisioning_component(
            context.plugin_context, context.current["id"], resources.PORT, provisioning_blocks.L2_AGENT_ENTITY
        )
