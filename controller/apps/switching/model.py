"""What the engine works out from where a network's ports live."""

from dataclasses import dataclass

from controller.model.record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoints(Record):
    """The nodes with a port on the tunnelled network of this id."""

    tunnel_ips: dict[str, str]
