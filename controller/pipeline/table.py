"""What a table declares about itself."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from controller.model.resource import Resource
from controller.pipeline.drops import DropReason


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
    # From here up, flows divert packets to plugins.
    STAGE = 60000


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
    miss: DropReason | str | None = None
    # The plugin that has it, or nothing for the core.
    plugin: str = ""
    # A register that here holds the key of another kind of resource than usual, and that kind.
    borrows: tuple[str, type[Resource]] | None = None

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
    miss: DropReason | str | None = None,
    plugin: str = "",
    borrows: tuple[str, type[Resource]] | None = None,
) -> Table:
    for other in TABLES.values():
        if other.name == name or (other.bridge, other.number) == (bridge, number):
            raise ValueError(f"table {number}, {name}, clashes with table {other.number}, {other.name}")
    TABLES[name] = Table(bridge, number, name, purpose, matches, sets, leads_to, miss, plugin, borrows)
    return TABLES[name]
