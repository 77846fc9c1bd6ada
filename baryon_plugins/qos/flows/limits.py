"""What a policy asks of one port, in a meter's units."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from baryon_plugins.qos.flows.tables import BITS, PACKETS
from baryon_plugins.qos.model import BandwidthLimitRule, DscpMarkingRule, EffectivePolicy, PacketRateLimitRule
from controller.model.port import FLOATING_OWNER, GATEWAY_OWNER, TENANT_SERVICE_OWNERS, TRUSTED_OWNER_PREFIX
from controller.pipeline.audience import LEASED_METERS, Meter
from controller.pipeline.program import Index, View
from controller.pipeline.table import Table

_BANDWIDTHS = Index(BandwidthLimitRule, lambda rule: [rule.qos_policy_id])
_PACKET_RATES = Index(PacketRateLimitRule, lambda rule: [rule.qos_policy_id])
_MARKS = Index(DscpMarkingRule, lambda rule: [rule.qos_policy_id])

# With much less, TCP stays far below the rate.
_USUAL_BURST_SECONDS = 0.8
# A bucket is filled each millisecond, and a smaller one would never be.
_SHORTEST_BURST_SECONDS = 0.001
_TAGGED_HEADER_BYTES = 18
_LARGEST_IN_A_METER = 2**32 - 1


@dataclass(frozen=True, slots=True)
class Limit:
    table: Table
    direction: str
    rate: int
    # Zero asks for the usual one.
    burst: int
    # What the largest frame takes from the bucket.
    frame: int

    def owner(self, effective: EffectivePolicy) -> str:
        return f"{effective.id}/{self.table.name}/{self.direction}"

    def meter(self, lease_number: int) -> Meter:
        burst = self.burst or round(self.rate * _USUAL_BURST_SECONDS)
        burst = max(burst, self.frame, ceil(self.rate * _SHORTEST_BURST_SECONDS))
        rate, burst = (min(each, _LARGEST_IN_A_METER) for each in (self.rate, burst))
        return Meter(LEASED_METERS + lease_number, rate, burst, kilobits=self.table is BITS)


def takes_networks_policy(device_owner: str) -> bool:
    """It spares the network's own services, such as DHCP."""
    tenants_traffic = (GATEWAY_OWNER, FLOATING_OWNER, *TENANT_SERVICE_OWNERS)
    return device_owner in tenants_traffic or not device_owner.startswith(TRUSTED_OWNER_PREFIX)


def limits_of(view: View, effective: EffectivePolicy) -> Iterator[Limit]:
    """A rate of zero limits nothing, as in Neutron."""
    for packets in view.all(_PACKET_RATES, effective.policy_id):
        if packets.max_kpps:
            yield Limit(PACKETS, packets.direction, 1000 * packets.max_kpps, 1000 * packets.max_burst_kpps, 1)
    kilobits = ceil((effective.mtu + _TAGGED_HEADER_BYTES) * 8 / 1000)
    for bits in view.all(_BANDWIDTHS, effective.policy_id):
        if bits.max_kbps:
            yield Limit(BITS, bits.direction, bits.max_kbps, bits.max_burst_kbps, kilobits)


def mark_of(view: View, effective: EffectivePolicy) -> int | None:
    return next((rule.dscp_mark for rule in view.all(_MARKS, effective.policy_id)), None)
