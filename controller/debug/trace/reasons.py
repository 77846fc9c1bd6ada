"""Why a packet was dropped, in the user's names, and the command that would mend it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from controller.debug.names import Names
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.packet import DESTINATION, SOURCE, Packet
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.tables import Visit
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.pipeline import fields as f
from controller.pipeline.drops import DropReason, Reason
from controller.plugin import Plugins


@dataclass(frozen=True, slots=True)
class Scene:
    """The moment of a drop. The registers say whose packet it was, and where it was going."""

    names: Names
    request: TraceRequest
    visit: Visit
    # Its way there.
    earlier: Sequence[Visit] = ()

    @property
    def packet(self) -> Packet:
        return self.visit.packet

    @property
    def router(self) -> Router | None:
        return self.names.by_key(Router, self.packet[f.ROUTER])

    def port(self, register: f.Field) -> Port | None:
        return self.names.by_key(Port, self.packet[register])

    def network_of(self, register: f.Field) -> Network | None:
        port = self.port(register)
        return self.names.view.get(Network, port.network_id) if port else None

    def say(self, template: str) -> str:
        """`{router}`, `{source}`, `{destination}`, `{network}`, `{guest}` and `{exit}` are filled in."""
        of, packet = self.names.of, self.packet
        return template.format(
            router=of(self.router),
            source=packet.address(SOURCE),
            destination=packet.address(DESTINATION),
            network=of(self.names.by_key(Network, packet[f.NETWORK])),
            guest=of(self.port(f.GUEST)),
            exit=of(self.network_of(f.EXIT)),
        )


Explainers = Mapping[DropReason, Callable[[Scene], Why]]


def saying(template: str) -> Callable[[Scene], Why]:
    return lambda scene: Why(scene.say(template))


def in_general(names: Names, reason: DropReason) -> Why:
    """A reason with no explainer says all that there is to say. The pipeline's own concern the nodes."""
    return Why(OPERATORS_MATTER if isinstance(reason, Reason) and not names.for_admin else reason.value)


def explain(plugins: Plugins, scene: Scene, reason: DropReason) -> Why:
    explainer = plugins.explainers.get(reason)
    why = explainer(scene) if explainer else in_general(scene.names, reason)
    return why._replace(reason=why.reason or reason.name.lower())
