"""Brings Baryon to what Neutron's database holds. Nothing is queued: what is pushed is read just before."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

from baryon_neutron.client import ROOT, Client, Refused

Item = dict[str, Any]

_AT_ONCE = 200
_ALLOW_RULE = "security_group_rule"
# By kind, what goes along: its kind, that one's field, and this one's. Baryon reads them together, or
# Neutron announces no change of them. Each kind here comes before those that it brings.
_COMPANIONS: Mapping[str, Sequence[tuple[str, str, str]]] = {
    "router": [("port", "id", "gw_port_id")],
    "floatingip": [("port", "device_id", "id"), ("network", "id", "floating_network_id")],
    "subnet": [("subnetpool", "id", "subnetpool_id"), ("network", "id", "network_id")],
    "subnetpool": [("address_scope", "id", "address_scope_id"), ("rbac_policy", "object_id", "id")],
    "security_group": [
        ("security_group_rule", "security_group_id", "id"),
        ("rbac_policy", "object_id", "id"),
    ],
    **{
        kind: [("rbac_policy", "object_id", "id")]
        for kind in ("address_scope", "network", "qos_policy", "address_group")
    },
}


class Source(Protocol):
    def identity(self) -> str:
        """Of the database. Baryon follows only one."""

    def read(self, kind: str, field: str, values: Collection[str]) -> list[Item]:
        """Those whose field has one of the values, as the API shows them to an admin."""

    def revisions(self, kind: str) -> dict[str, int | None]:
        """Of all of them, by id. Some kinds have none."""


class StrangeDatabase(Exception):
    pass


class Sync:
    def __init__(self, client: Client, source: Source) -> None:
        self.client, self.source = client, source

    def push(
        self, changed: Mapping[str, Collection[str]], may_be_gone: bool = False, is_resync: bool = False
    ) -> bool:
        """Returns whether Baryon took it all. A deletion is pushed only once it is confirmed by id."""
        read_at = time.time()
        found = {kind: self._read(kind, "id", ids) for kind, ids in changed.items()}
        deleted = {kind: list({*ids} - found[kind].keys()) for kind, ids in changed.items() if may_be_gone}
        for kind, companions in _COMPANIONS.items():
            for other, field, own in companions:
                values = {item[own] for item in found.get(kind, {}).values() if item.get(own)}
                found[other] = self._read(other, field, values) | found.get(other, {})
        resources = {kind: list(items.values()) for kind, items in found.items() if items}
        reply = self._post("push", read_at=read_at, resources=resources, deleted=deleted, is_resync=is_resync)
        return not reply["troubles"]

    def check(self, kind: str, item: Item) -> None:
        """Raises Refused if Baryon could never honour it."""
        self._post("check", read_at=time.time(), resources={kind: [item]})

    def resync(self, everything: bool) -> None:
        """Push what has another revision there. Or `everything`, since some changes leave it as it was."""
        refusals: list[Refused] = []
        if not self._resync(everything, refusals):
            self._resync(False, refusals)  # what was refused may have waited for a later push
        if refusals:
            raise refusals[0]

    def _resync(self, everything: bool, refusals: list[Refused]) -> bool:
        # Baryon's list comes first. So what is in it and not in Neutron's was not just created.
        held: dict[str, dict[str, int]] = self.client.call("GET", f"{ROOT}/revisions")["revisions"]
        # Parents are listed last, so that nothing is pushed without them.
        listed = {kind: self.source.revisions(kind) for kind in reversed(held)}
        if any(held.values()) and not any(held[kind].keys() & listed[kind].keys() for kind in held):
            self._check_is_known(held)
        taken = True
        for kind in dict.fromkeys([_ALLOW_RULE, *reversed(held)]):  # then each before what it refers to
            for ids in _in_parts(held[kind].keys() - listed[kind].keys()):
                taken &= self._push_apart(kind, ids, True, refusals)
        for kind, revisions in held.items():
            due = [id_ for id_, own in listed[kind].items() if everything or revisions.get(id_, -1) != own]
            for ids in _in_parts(due):
                taken &= self._push_apart(kind, ids, False, refusals)
        return taken

    def _push_apart(self, kind: str, ids: list[str], may_be_gone: bool, refusals: list[Refused]) -> bool:
        """A push that is refused whole, say for its size, is halved, so that its cause holds up no other."""
        try:
            return self.push({kind: ids}, may_be_gone, is_resync=True)
        except Refused as refusal:
            self.push({})  # raises if any push would be
            if len(ids) == 1:
                refusals.append(Refused(refusal.status, f"{kind} {ids[0]}: {refusal}"))
                return False
        halves = ids[: len(ids) // 2], ids[len(ids) // 2 :]
        return False not in [self._push_apart(kind, half, may_be_gone, refusals) for half in halves]

    def _post(self, verb: str, **body: object) -> Any:
        return self.client.call("POST", f"{ROOT}/{verb}", body | {"database": self.source.identity()})

    def _check_is_known(self, held: Mapping[str, Collection[str]]) -> None:
        """A cloud that has been used keeps at least a default security group."""
        if not any(self._read(kind, "id", part) for kind, ids in held.items() for part in _in_parts(ids)):
            raise StrangeDatabase(
                f"Neutron's database has none of the {sum(map(len, held.values()))} resources that it gave "
                "Baryon, so nothing is deleted. Check its [database] connection."
            )

    def _read(self, kind: str, field: str, values: Collection[str]) -> dict[str, Item]:
        return {item["id"]: item for item in self.source.read(kind, field, values)} if values else {}


def _in_parts(ids: Collection[str]) -> Iterator[list[str]]:
    listed = list(ids)
    return (listed[first : first + _AT_ONCE] for first in range(0, len(listed), _AT_ONCE))
