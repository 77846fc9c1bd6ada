"""What a feature tells what-if about its resources. A change that none of these covers is not judged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from controller.model.port import Port
from controller.model.protocols import ANY_PROTOCOL
from controller.model.record import Record, RecordKey


@dataclass(frozen=True, slots=True)
class Concern:
    """The most that a record can bear on. It only saves traces, so by default it is everything."""

    # Traffic from or to these, and to any address that may lead to them.
    port_ids: frozenset[str] | None = None
    version: int | None = None
    protocol: int = ANY_PROTOCOL
    ports: tuple[int, int] = (0, 65535)

    @classmethod
    def of_port(cls, port_id: str | None) -> "Concern":
        return cls(frozenset([port_id or ""]))


@dataclass(frozen=True, slots=True)
class Judged:
    """Making or deleting one has no effect that a trace would miss. Fields have spaces between them."""

    model: type[Record]
    # Those of which that is true for a change, too.
    fields: str = ""
    # Those whose addresses and ids do not make the ports that they name differ from other ports.
    plain: str = ""
    # What about a record is beyond a trace, if anything.
    caveat: Callable[[Any], str] = lambda record: ""
    # It is given the view, a version of the record, and the ports at stake.
    concerns: Callable[[Any, Any, Sequence[Port]], Concern] = lambda *_: Concern()
    # Of an update, given the old and the new: the records that stand for it, if its own concern is too wide.
    comes_down_to: Callable[[Any, Any], Iterable[RecordKey] | None] = lambda old, new: None
