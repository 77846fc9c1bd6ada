"""A cookie is a mark (8 bits), a digest of the flow's resource (24) and a digest of the flow and app (31).
The last bit marks a flow that drops, so that a switch can be asked for those alone.

So `cookie=VALUE/0xffffffff00000000` picks one resource's flows, and equal cookies mean equal flows.
"""

from zlib import crc32

MARK_MASK = 0xFF << 56
OURS = 0xBA << 56
LEARNED = 0xBB << 56
DROPS = 1


def for_resource(resource_id: str) -> int:
    return OURS | (crc32(resource_id.encode()) & 0xFFFFFF) << 32


def seed(app_name: str) -> int:
    return crc32(app_name.encode())


def for_flow(resource_part: int, app_seed: int, key: bytes, actions: bytes) -> int:
    """The first two are `for_resource` and `seed`, which many flows share."""
    return resource_part | crc32(key + actions, app_seed) & ~DROPS


def learned(owner_key: int) -> int:
    return LEARNED | owner_key
