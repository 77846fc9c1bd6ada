"""Whose a switch is. It carries its cloud's id, and which of that cloud's databases manages it."""

from dataclasses import dataclass

from controller.southbound.ovsdb.editor import Editor, made
from controller.southbound.ovsdb.schema import Row

CLOUD = "baryon-cloud"
_DATABASE = "baryon-database"
_TAKE_OVER = "If this database is the right one, run: baryon db take-over"


@dataclass(frozen=True, slots=True)
class Claimant:
    """A controller, and the database that it is on."""

    target: str
    cloud_id: str
    epoch: int = 0
    place: str = ""
    # The targets of the controllers that are running on that database.
    peers: frozenset[str] = frozenset()

    @property
    def marks(self) -> dict[str, str]:
        return {CLOUD: self.cloud_id, _DATABASE: f"{self.epoch}:{self.place}"}


def rivals(bridge: Row | None, me: Claimant) -> list[str]:
    """The controllers that the bridge is connected to, and that are not running on our database."""
    rows = bridge.controller if bridge else ()
    return sorted({row.target for row in rows if made(row) and row.is_connected} - {me.target, *me.peers})


def objection(root: Row, bridge: Row | None, me: Claimant) -> str | None:
    """Why the switch must be left alone."""
    if CLOUD not in root.external_ids:
        return None
    if (cloud_id := root.external_ids[CLOUD]) != me.cloud_id:
        return (
            f"it belongs to cloud {cloud_id!r}, and this database is that of {me.cloud_id!r}. If the "
            f"database is right, free it with: ovs-vsctl remove Open_vSwitch . external_ids {CLOUD}"
        )
    epoch, _, place = root.external_ids.get(_DATABASE, f"0:{me.place}").partition(":")
    if not epoch.isdecimal() or float(epoch) < me.epoch:
        return None
    if (epoch, place) != (str(me.epoch), me.place):
        return f"another copy of this cloud's database manages it. {_TAKE_OVER}"
    # A clone of a whole disk or server takes itself for the original, and only the switch knows better.
    others = rivals(bridge, me)
    if bridge and others and me.target not in {row.target for row in bridge.controller}:
        return f"it is connected to {others[0]}, which is not running on this database. {_TAKE_OVER}"
    return None


def mark(editor: Editor, root: Row, me: Claimant) -> None:
    if not me.marks.items() <= root.external_ids.items():
        editor.run(editor.api.db_set("Open_vSwitch", ".", external_ids=me.marks))


def unmark(editor: Editor, root: Row) -> None:
    for key in root.external_ids.keys() & {CLOUD, _DATABASE}:
        editor.edit(root).delkey("external_ids", key)
