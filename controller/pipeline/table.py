"""What a table declares about itself."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from controller.pipeline.drops import Reason


class Bridge(StrEnum):
    """A bridge by its role. No real bridge can have these names."""

    INTEGRATION = "<integration>"
    TUNNEL = "<tunnel>"
    PROVIDER = "<provider>"


class Priority(IntEnum):
    MISS = 0
    FALLBACK = 100
    NORMAL = 1000
    DETAIL = 1500
    EXCEPTION = 2000
    OVERRIDE = 3000
    VETO = 4000


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """`matches`, `sets` and `leads_to` are names with spaces between; the tests hold every flow to them.

    `miss` is a drop reason, the next table's name, or None for a table that returns to its caller.
    """

    bridge: Bridge
    number: int
    name: str
    purpose: str
    matches: str = ""
    sets: str = ""
    leads_to: str = ""
    miss: Reason | str | None = None

    def __repr__(self) -> str:
        return self.name


TABLES: dict[str, Table] = {}


def declare(
    bridge: Bridge,
    number: int,
    name: str,
    purpose: str,
    *,
    matches: str = "",
    sets: str = "",
    leads_to: str = "",
    miss: Reason | str | None = None,
) -> Table:
    TABLES[name] = Table(bridge, number, name, purpose, matches, sets, leads_to, miss)
    return TABLES[name]
