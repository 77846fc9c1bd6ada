"""Mininet's nodes and links, made of a lab's hosts and cables."""

import os
import subprocess
from typing import Any

from mininet.link import Link
from mininet.node import Host, OVSBridge

from controller.lab import host
from controller.lab.processes import MARK


class LabHost(Host):
    """Its shell runs on a host of the lab, which already has a namespace."""

    def __init__(self, name: str, place: host.Host) -> None:
        self.place = place
        super().__init__(name, inNamespace=False)

    def _popen(self, cmd: list[str], **params: Any) -> subprocess.Popen[bytes]:
        # Not marked as the host's: Mininet would wait forever for a shell that `baryon lab kill` had ended.
        params.setdefault("env", self.place.environment() | {MARK: os.environ[MARK]})
        return subprocess.Popen(self.place.command(*cmd), **params)


class Cable(Link):
    """A veth pair that the lab has already made."""

    def __init__(self, near: LabHost, near_end: str, far: LabHost, far_end: str) -> None:
        super().__init__(near, far, intfName1=near_end, intfName2=far_end)
        self.intf1.updateAddr()

    @classmethod
    def makeIntfPair(cls, *_: object, **__: object) -> None:
        pass


class UnderlaySwitch(OVSBridge):
    """A learning switch on the userspace datapath, which needs no kernel module."""

    # The lab has seen its Open vSwitch answer. Mininet would ask again, and give up after one second.
    isSetup = True

    def __init__(self, name: str, **params: Any) -> None:
        super().__init__(name, **{**params, "datapath": "user"})

    @classmethod
    def isOldOVS(cls) -> bool:
        return False
