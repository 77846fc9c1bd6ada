"""Where a port lives, whether it is open there, and its status. The `Binder` that takes it says."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from controller.model.derived import LivePort, Verdict
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.pipeline.program import Rule, View, rule
from controller.pipeline.segments import local_vlan, nodes_in_the_way, zone


class Binder(ABC):
    """A way to bind a port. Its methods are as pure as a rule."""

    @abstractmethod
    def takes(self, port: Port) -> bool: ...

    @abstractmethod
    def attach(self, view: View, port: Port) -> Attachment | None: ...

    def open(self, view: View, port: Port, node_id: str) -> LivePort | None:
        """None for a port whose frames enter by no interface."""
        return None

    @abstractmethod
    def verdict(self, view: View, port: Port) -> Verdict | None: ...


def attached(port: Port, node_id: str, moves_heard: int = 0) -> Attachment:
    return Attachment(
        id=port.id,
        node_id=node_id,
        network_id=port.network_id,
        device_owner=port.device_owner,
        moves_heard=moves_heard,
    )


def binding_rules(binders: Sequence[Binder]) -> list[Rule[Any]]:
    """Of the binders that take a port, the last has it. The first takes all."""

    def binder_of(port: Port) -> Binder:
        for binder in binders[:0:-1]:
            if binder.takes(port):
                return binder
        return binders[0]

    @rule(Attachment, Port, Attachment)
    def attach(view: View, port_id: str) -> Attachment | None:
        port = view.need(Port, port_id)
        at = binder_of(port).attach(view, port)
        return None if at and nodes_in_the_way(view, view.need(Network, port.network_id), at.node_id) else at

    @rule(LivePort, Attachment)
    def open_port(view: View, port_id: str) -> LivePort | None:
        port = view.need(Port, port_id)
        return binder_of(port).open(view, port, view.need(Attachment, port_id).node_id)

    @rule(Verdict, Port)
    def port_verdict(view: View, port_id: str) -> Verdict | None:
        port = view.need(Port, port_id)
        return binder_of(port).verdict(view, port)

    return [zone, local_vlan, attach, open_port, port_verdict]
