"""The suites that `./run tempest` runs, and what each must show."""

from dataclasses import dataclass, field

from controller.apps.loadbalancer.api.octavia import DESCRIPTION
from controller.apps.loadbalancer.api.offers import FlavorData, ZoneData, capabilities
from controller.apps.loadbalancer.values import PROVIDERS
from controller.lab.plan import PHYSNET1


@dataclass(frozen=True)
class Suite:
    # One, or several with blanks between.
    package: str
    fewest_passes: int
    # The tests that are not run: a regex, and why. docs/reference/differences.md counts them.
    left_out: dict[str, str] = field(default_factory=dict)
    # For tempest.conf, by section.
    settings: dict[str, dict] = field(default_factory=dict)
    # By a regex, the tests that run together, and their further settings.
    parts: dict[str, dict] = field(default_factory=lambda: {"": {}})
    # The processes that share each part, for a suite that mostly waits.
    shards: int = 1
    needs_barbican: bool = False


# These give IPv4 members to their load balancer, and with IPv6 on, that has no IPv4 address.
_IPV4_MEMBERS = r"test_member\..*\.test_(?!ipv6)"
# Trunks' tests of MTUs and of `inherit` need VLAN networks.
_VLANS = {"neutron_plugin_options": {"available_type_drivers": "flat,vlan,vxlan", "provider_vlans": PHYSNET1}}
_OCTAVIA = {
    # The plugin asks for the first two, but its API tests never call them.
    "service_available": dict.fromkeys(("nova", "glance", "barbican"), True),
    "load_balancer": {
        "provider": "baryon",
        "RBAC_test_type": "keystone_default_roles",
        "log_user_roles": False,
        "octavia_svc_username": "service-service",
        "enabled_provider_drivers": ",".join(f"{name}:{DESCRIPTION}" for name in PROVIDERS),
        "expected_flavor_capability": "{name}:{description}".format_map(capabilities(FlavorData)[0]),
        "expected_availability_zone_capability": "{name}:{description}".format_map(capabilities(ZoneData)[0]),
        **{f"availability_zone{number}": f"zone{number}" for number in ("", 2, 3)},
        **dict.fromkeys(("build_interval", "check_interval", "lb_build_interval"), 0.1),
        **dict.fromkeys(("build_timeout", "check_timeout", "lb_build_timeout"), 60),
    },
}


SUITES = {
    "network": Suite("tempest.api.network", 255),
    "neutron": Suite(
        "neutron_tempest_plugin.api neutron_tempest_plugin.vpnaas.api",
        685,
        {
            "QosMinimum(Bandwidth|Pps)Rule": "Baryon has no minimum-rate QoS",
            "test_add_list_remove_router_on_l3_agent": "a router with no gateway is on no L3 agent",
            "test_delete_ha_router_keeps_ha_network_segment_data": "an HA router has no HA network",
            "test_allocate_ips_are_from_correct_subnet": "Neutron, too, refuses its service type",
            "test_address_group_create_with_wrong_address": "an address group takes a bare address",
        },
        parts={"^(?!.*test_trunk)": {}, "test_trunk": _VLANS},
    ),
    "octavia": Suite(
        "octavia_tempest_plugin.tests.api",
        610,
        {"test_amphora": "Baryon has no amphorae", "sctp": "Baryon has no SCTP listeners"},
        _OCTAVIA,
        {f"^(?!.*{_IPV4_MEMBERS})": {}, _IPV4_MEMBERS: {"load_balancer": {"test_with_ipv6": False}}},
        shards=2,
        needs_barbican=True,
    ),
}
