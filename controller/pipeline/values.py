"""Names for the values that flows match and set."""

from controller.pipeline.fields import Masked

ARP, IPV4, IPV6 = 0x0806, 0x0800, 0x86DD
ARP_REQUEST, ARP_REPLY = 1, 2
MULTICAST = Masked(1 << 40, 1 << 40)

UNTAGGED = 0
_TAG_PRESENT = 0x1000

# In `source`, `target` and `mac`: no table knew the answer.
UNKNOWN = 0
# In `arrival_port`: the frame may leave by the port that it came from.
NO_PORT = 0xFFFF
# Port keys stay below this bit.
UPLINK_BIT = 1 << 31


def tagged(vlan: int) -> int:
    return _TAG_PRESENT | vlan


def uplink_key(local_vlan: int) -> int:
    """What stands in `source` for the far side of a network's patch port."""
    return UPLINK_BIT | local_vlan
