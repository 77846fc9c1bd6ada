"""Interfaces that a writer's ports are plugged into, one after another.

They are made beforehand and only relabelled. Whenever a kernel interface comes, goes or changes state, the
userspace datapath reads its routes afresh and may drop tunnelled packets meanwhile, whatever its flows say.
"""

from contextlib import suppress
from random import Random

from controller.lab.errors import LabError
from controller.lab.lab import Lab

_TAPS_A_NODE = 2


class Taps:
    def __init__(self, lab: Lab, owner: str, random: Random) -> None:
        self._nodes, self._random = lab.nodes, random
        self._names = [f"{owner}-{number}" for number in range(_TAPS_A_NODE)]
        for node in self._nodes.values():
            for name in self._names:
                node.add_interface(name, name, "", "type=internal")

    def plug(self, port_id: str, node: str) -> None:
        """This unplugs the port that was there."""
        tap, label = self._random.choice(self._names), f"external_ids:iface-id={port_id}"
        with suppress(LabError):  # its switch is being restarted
            self._nodes[node].ovs.vsctl("--no-wait", "set", "Interface", tap, label)
