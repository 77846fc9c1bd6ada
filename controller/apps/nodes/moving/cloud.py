"""What the controller knows that concerns this host."""

from typing import Any

from controller.apps.nodes.moving.host import ID_LENGTH, Host
from controller.apps.nodes.moving.plan import Plan
from controller.cli.client import Controller
from controller.model.port import COMPUTE_OWNER_PREFIX, TRUSTED_OWNER_PREFIX

Item = dict[str, Any]
# The second is for a host on which some instance has stayed behind.
_MARK, _PARTIAL_MARK = "moved_from", "partly_moved_from"


class Cloud:
    def __init__(self, host: Host) -> None:
        self.api = api = Controller()
        self.node: Item = api.call("GET", f"/nodes/{host.node_id}")["node"]
        self.gateways = sorted(each["name"] for each in api.call("GET", "/nodes")["nodes"] if each["gateway"])
        self.mappings = {each["physical_network"]: each["bridge"] for each in self.node["bridge_mappings"]}
        # Both are by the name of their device.
        self.networks = {f"brq{each['id'][:ID_LENGTH]}": each for each in self._list("networks", {})}
        self.ports = {
            f"tap{each['id'][:ID_LENGTH]}": each
            for each in self._list("ports", {"binding:host_id": self.node["name"]})
            if not each["device_owner"].startswith(TRUSTED_OWNER_PREFIX)
        }
        # The taps that this run leaves on their old bridges.
        self.staying: set[str] = set()

    def network_of(self, port: Item) -> Item:
        return self.networks[f"brq{port['network_id'][:ID_LENGTH]}"]

    def check_node(self, plan: Plan) -> None:
        plan.refusals += self.node["problems"]
        if not self.node["alive"]:
            plan.refusals.append(f"the controller does not reach {self.node['name']}. See: baryon status")

    def unmoved_hosts(self) -> list[str]:
        """Those with an instance's port that is not plugged, and none that a whole move has marked."""
        fields = ["id", "binding:host_id", "binding:profile", "device_owner", "status"]
        waiting, moved = set(), set()
        for port in self._list("ports", {"fields": fields}):
            if port["binding:host_id"] and port["device_owner"].startswith(COMPUTE_OWNER_PREFIX):
                if port["status"] != "ACTIVE":
                    waiting.add(port["binding:host_id"].lower())
                elif _MARK in port["binding:profile"]:
                    moved.add(port["binding:host_id"].lower())
        return sorted(waiting - moved)

    def add_marks(self, plan: Plan, bridges: dict[str, str | None]) -> None:
        """A change of `binding:profile` makes Nova read the port again, and forget the old kind of plug."""
        if profiles := self._marked(bridges):
            plan.add(f"Have Nova read {len(profiles)} port(s) again", self._set_marks, bridges)

    def converge(self, seconds: float) -> None:
        self.api.call("GET", "/converged", query={"timeout": seconds}, takes=seconds, also_accept=[504])

    def _marked(self, bridges: dict[str, str | None]) -> dict[str, Item]:
        """By port id, the profiles that have to change."""
        mark = _PARTIAL_MARK if self.staying & self.ports.keys() else _MARK
        profiles = {}
        for tap in (bridges.keys() & self.ports) - self.staying:
            old = self.ports[tap]["binding:profile"]
            new = {key: value for key, value in old.items() if key not in (_MARK, _PARTIAL_MARK)}
            if (new := new | ({mark: bridges[tap]} if bridges[tap] else {})) != old:
                profiles[self.ports[tap]["id"]] = new
        return profiles

    def _set_marks(self, bridges: dict[str, str | None]) -> None:
        """Worked out anew, since an earlier step may have taken a tap back."""
        for id_, profile in self._marked(bridges).items():
            self.api.call("PUT", f"/v2.0/ports/{id_}", body={"port": {"binding:profile": profile}})

    def _list(self, kind: str, query: Item) -> list[Item]:
        items: list[Item] = []
        while True:
            marker = {"marker": items[-1]["id"]} if items else {}
            page = self.api.call("GET", f"/v2.0/{kind}", query=query | marker, takes=60)
            items += page[kind]
            if all(link["rel"] != "next" for link in page.get(f"{kind}_links", ())):
                return items
