"""The suites that `./run tempest` runs, and what each must show."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    package: str
    fewest_passes: int
    # The tests that are not run: a regex, and why. docs/reference/differences.md counts them.
    left_out: dict[str, str] = field(default_factory=dict)


SUITES = {
    "network": Suite("tempest.api.network", 255),
    "neutron": Suite(
        "neutron_tempest_plugin.api",
        578,
        {
            "QosMinimum(Bandwidth|Pps)Rule": "Baryon has no minimum-rate QoS",
            "test_add_list_remove_router_on_l3_agent": "a router with no gateway is on no L3 agent",
            "test_delete_ha_router_keeps_ha_network_segment_data": "an HA router has no HA network",
            "test_allocate_ips_are_from_correct_subnet": "Neutron, too, refuses its service type",
            "test_address_group_create_with_wrong_address": "an address group takes a bare address",
        },
    ),
}
