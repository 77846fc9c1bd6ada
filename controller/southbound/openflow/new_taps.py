"""Brings up an instance's tap that joins a bridge while it is down.

To make an interface promiscuous, the userspace datapath writes back the flags that it last read. That undoes
Nova's `up` if it came in between, and nothing would repeat it.
"""

import struct

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.extensions import PROTOCOL

_PORT_STATUS = struct.Struct("!8xB7x I4x6s2x16sI")


class NewTaps:
    def __init__(self, link: BridgeLink) -> None:
        self._link = link
        # Those never seen up, and the MAC with which each was last asked for. Later, `down` is an admin's.
        self._asked: dict[int, bytes] = {}

    def hear(self, port_status: bytes) -> None:
        reason, number, mac, name, config = _PORT_STATUS.unpack_from(port_status)
        if reason == ofp.OFPPR_DELETE or not (config & ofp.OFPPC_PORT_DOWN and name.startswith(b"tap")):
            self._asked.pop(number, None)
        # The switch refuses a request that names an earlier MAC, and Nova sets one just then.
        elif self._link.is_master and (reason == ofp.OFPPR_ADD or self._asked.get(number, mac) != mac):
            self._asked[number] = mac
            self._link.connection.send(
                parser.OFPPortMod(PROTOCOL, number, mac.hex(":"), 0, ofp.OFPPC_PORT_DOWN)
            )
