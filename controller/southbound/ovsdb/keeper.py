"""Decides, for the life of one connection, when to write to the switch and when it has caught up."""

import json
import math
import time
from collections.abc import Callable, Mapping

from controller.model.node import Node
from controller.model.reports import Switch
from controller.settings import Settings
from controller.southbound.ovsdb.bfd import BfdConfig
from controller.southbound.ovsdb.bridges import (
    limit_zones,
    other_user,
    owner_of,
    set_up,
    tear_down,
    unmapped_bridges,
)
from controller.southbound.ovsdb.connection import Connection
from controller.southbound.ovsdb.editor import Editor
from controller.southbound.ovsdb.layout import Layout
from controller.southbound.ovsdb.ownership import CLOUD, Claimant, mark, objection, rivals, unmark

_RETRY_SECONDS = 1.0
# The error of a transaction that rested on a value which has changed since.
_OUTDATED = "timed out"
# The external id by which an operator says that the datapath has a default limit, which OVSDB does not show.
DEFAULT_ZONE_LIMIT = "baryon-default-zone-limit"


class Keeper:
    """Call `keep` or `clean` after every change to the replica, and at least every `next_look` seconds."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        me: Callable[[], Claimant],
        rival: Callable[[str], str | None],
    ) -> None:
        self._connection = connection
        self._replica = replica = connection.replica
        self._settings = settings
        self._me = me
        # Whether it is another database's.
        self.is_foreign = False
        self.lacks_zone_limits = False
        self._rival = rival
        self.layout: Layout | None = None  # None while the switch is not this node's to use
        self.switch: Switch | None = None
        # Bridges that are no longer mapped. Each stays connected until it is among the `emptied`.
        self.unmapped: set[str] = set()
        self.emptied: set[str] = set()
        self._problems: list[str] = []
        self._writing = False
        self._refusal: str | None = None
        self._retry_at = math.inf
        self._has_owned = False
        self._cleaning = False
        # ovs-vswitchd copies next_cfg to cur_cfg once it has carried out a configuration.
        self._awaited_cfg: int = replica.root.next_cfg if replica.root else 0
        self._awaited_since = time.monotonic()

    @property
    def settled(self) -> bool:
        """Whether the switch has carried out all that was asked of it."""
        root = self._replica.root
        return not self._writing and (root is None or root.cur_cfg >= self._awaited_cfg)

    @property
    def has_rivals(self) -> bool:
        return bool(rivals(self._replica.bridges.get(self._settings.integration_bridge), self._me()))

    def next_look(self) -> float:
        return math.inf if self.settled and self._retry_at == math.inf else _RETRY_SECONDS

    def problems(self) -> list[str]:
        problems = [*self._problems, self._refusal] if self._refusal else self._problems
        if self._overdue():
            return [*problems, "ovs-vswitchd does not act on its database. Check that it is running."]
        if self.layout and self.layout.datapath_has_failed():
            cause = (
                f"Open vSwitch cannot open its '{self.layout.datapath_type}' datapath. 'system' needs the "
                "kernel's openvswitch module, and 'netdev' /dev/net/tun. Provide that, or choose the other "
                f"with: baryon node set {self.layout.node.name} --datapath-type TYPE"
            )
            return [cause, *problems]
        return problems

    def keep(
        self,
        node: Node,
        plugs: Mapping[str, str],
        zone_limits: Mapping[int, int],
        watch: BfdConfig,
        controllers: tuple[str, ...] | None,
    ) -> None:
        """Without `controllers`, only look."""
        self._collect()
        if self._replica.connections_changed:  # they matter only to whose switch it is
            self._replica.connections_changed = False
            self._replica.layout_changed |= self.is_foreign or self.has_rivals
        due = self._replica.layout_changed or time.monotonic() >= self._retry_at
        if self._writing or not due:
            return
        self._replica.layout_changed = self._cleaning = False
        self._retry_at = math.inf
        if not (root := self._replica.root):
            self._stand_back("its Open vSwitch database is empty. Fill it with: ovs-vsctl init")
            return
        layout = Layout(node, self._settings, self._replica, root, watch)
        if obstacle := self._other_owner(node) or self._other_user(layout) or layout.obstacle():
            self._stand_back(obstacle)
        else:
            self.layout, self.switch, self._problems = layout, layout.switch(), layout.problems()
            self.lacks_zone_limits = not (
                self._replica.has_zone_limits or DEFAULT_ZONE_LIMIT in root.external_ids
            )
            unmapped = unmapped_bridges(layout)
            self.emptied &= unmapped
            self.unmapped = unmapped - self.emptied
            if any(layout.is_taken(port.name) for port in layout.ports):
                self._retry_later()
            if controllers:
                editor = Editor(self._replica)
                datapath = root.datapaths.get(layout.datapath_type)
                if datapath and self._replica.has_zone_limits:
                    limit_zones(editor, datapath, zone_limits)
                set_up(editor, layout, plugs, controllers, self.unmapped)
                mark(editor, root, self._me())
                self._commit(editor)

    def clean(self, node: Node) -> bool:
        """Return whether all is gone. Raise ConnectionError if the database refuses."""
        self._collect()
        root = self._replica.root
        if self._writing:
            return False
        if root is None or self._other_owner(node):
            return True
        self._replica.layout_changed = True
        if self._cleaning and self._refusal:
            raise ConnectionError(self._refusal)
        self._cleaning = True
        editor = Editor(self._replica)
        tear_down(editor, self._replica, root)
        unmark(editor, root)
        self._commit(editor)
        return self.settled or (not self._writing and self._overdue())

    def _other_owner(self, node: Node) -> str | None:
        root, bridge = self._replica.root, self._replica.bridges.get(self._settings.integration_bridge)
        cause = objection(root, bridge, self._me()) if root else None
        self.is_foreign = cause is not None
        if cause:
            self._has_owned = False
            return cause
        owner = owner_of(bridge) if bridge else None
        self._has_owned |= owner == node.id
        if owner is None or owner == node.id:
            return None
        if rival := self._rival(owner):
            return (
                f"{node.ovsdb} leads to the same Open vSwitch as node {rival}. "
                f"Correct it with: baryon node set {node.name} --ovsdb ADDRESS"
            )
        if self._has_owned:  # taking it back would start a fight without end
            return "another controller has taken over its Open vSwitch. Remove the node from one of them."
        return None

    def _other_user(self, layout: Layout) -> str | None:
        return None if layout.node.take_over else other_user(layout, CLOUD in layout.root.external_ids)

    def _stand_back(self, problem: str) -> None:
        self.layout, self.switch, self._problems = None, None, [problem]
        self._retry_later()

    def _retry_later(self) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _overdue(self) -> bool:
        return not self.settled and time.monotonic() - self._awaited_since > self._settings.node_timeout / 2

    def _commit(self, editor: Editor) -> None:
        if (transaction := editor.finish()) is None:
            self._refusal = None
            return
        if self.settled:
            self._awaited_since = time.monotonic()
        self._connection.transact(transaction)
        self._writing = True

    def _collect(self) -> None:
        """Take in the outcome of the transaction under way, if it has come."""
        if not self._writing or (reply := self._connection.reply) is None:
            return
        self._writing, self._refusal = False, None
        results = reply.get("result") or [{"error": reply.get("error")}]
        failure = next((each for each in results if each and "error" in each), None)
        if failure is None:
            self._awaited_cfg = results[-1]["rows"][0]["next_cfg"]
        elif failure["error"] != _OUTDATED:
            self._refusal = f"its Open vSwitch database refuses Baryon's changes: {json.dumps(failure)}"
            self._retry_later()
            return
        self._replica.layout_changed = True
