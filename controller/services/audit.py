"""Who is making a request, and the audit records of what it changes or is refused."""

import json
import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, cast
from zlib import crc32

import orjson

from controller.model.declaration import KINDS
from controller.model.record import Record, RecordKey
from controller.model.resource import Resource
from controller.services.audit_fields import (
    Fields,
    RefusedBodies,
    changed_fields,
    fields_of,
    referred_ids,
    text,
)
from controller.services.caller import Caller
from controller.services.policy import UNTHROTTLED
from controller.services.service import Registry
from controller.store.audit import Row, id_at, recorder
from controller.store.store import Store
from controller.store.transaction import Transaction

# Whatever `log_level` is: `audit_to_log` alone decides.
log = logging.getLogger("controller.audit")
log.setLevel(logging.INFO)

# The accounts of requests that changed nothing begin with this.
UNCHANGED = "unchanged"
# Callers that are not known are told apart by address, in so many accounts.
_ANONYMOUS_ACCOUNTS = 16
# What a row takes beside its details, with its indexes.
_ROW_BYTES = 400
# Of a list that is longer, an update keeps only the items that went and came.
_LONG_LIST = 100
_NAMES = ("name", "floating_ip_address", "cidr")
COLUMNS = (
    *("id", "project_id", "caller_project_id", "user_id", "user_name", "request_id"),
    *("resource_type", "resource_id", "resource_name", "refused"),
)


@dataclass
class Origin:
    """One request. The store asks it for the records of each transaction."""

    request_id: str
    # REST's method and path, gRPC's method, or a command.
    operation: str
    address: str
    # These two are the client's own word.
    user_agent: str = ""
    forwarded_for: str = ""
    # None until it is authenticated.
    caller: Caller | None = None
    # Without one, only admins see its records.
    registry: Registry | None = None
    on_commit: Callable[[Sequence[Row]], None] = lambda rows: None
    has_records: bool = False
    # The status, type and message of its refusal.
    error: tuple[int | str, str, str] | None = None
    # What it asks for, once that is known: an action, a model, an id and bodies.
    asked: tuple[str, type[Record], str, Sequence[object]] | None = None
    _uncommitted: list[Row] = field(default_factory=list)

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = recorder.set(self)
        try:
            yield
        finally:
            recorder.reset(token)

    def rows_for(self, tx: Transaction) -> Iterator[Row]:
        self._uncommitted, common = [], self._common()
        added: dict[RecordKey, list[RecordKey]] = {}
        for key in (key for key in tx.changes if KINDS[key[0]].audited):
            owner = KINDS[key[0]].extends
            added.setdefault((owner, key[1]) if owner else key, []).extend([key] if owner else [])
        for key, addons in added.items():
            with tx.unchecked():  # nothing that is written depends on what it reads
                row = self._change(tx, key, addons, common)
            if row:
                self._uncommitted.append(row)
                yield row

    def note_commit(self) -> None:
        self.has_records = self.has_records or bool(self._uncommitted)
        self.on_commit(self._uncommitted)

    @property
    def account(self) -> str:
        """For a request that changed nothing."""
        if not self.caller:
            return f"{UNCHANGED}/{crc32(self.address.encode()) % _ANONYMOUS_ACCOUNTS}"
        return f"{UNCHANGED}/{'trusted' if self._is_trusted else 'project'}/{self.caller.project_id}"

    def unchanged_row(self, left_out: int = 0) -> Row:
        """That it was refused, or changed no resource. It may stand for more that were `left_out`."""
        action, model, id_, bodies = self.asked or ("request", None, "", ())
        kind = KINDS[model] if model else None
        # The fields of an action's body are not the kind's.
        sent = RefusedBodies(kind.by_api_name if kind and action in ("create", "update") else None, bodies)
        details: Fields = {"action": action, "sent": sent.copy, "left_out": left_out}
        if self.error:
            status, name, message = self.error
            details["error"] = {"status": status, "type": text(name), "message": sent.message(message)}
        project_id = self.caller.project_id if self.caller else ""
        about = kind.singular if kind else "", text(id_).lower(), ""
        is_private = self._is_trusted or not self.caller
        return _row(self._common(), 0, self.account, project_id, is_private, about, (), details)

    def access_row(self, action: str, resource: Resource, sent: Fields) -> Row:
        model, details = type(resource), {"action": action, "sent": [sent]}
        about = KINDS[model].singular, resource.id, _name_of(resource)
        owner, is_private = resource.project_id, self._is_private(model)
        return _row(self._common(), 0, self._account_in(owner), owner, is_private, about, (), details)

    @property
    def _is_trusted(self) -> bool:
        return bool(self.caller and self.caller.may(UNTHROTTLED))

    def _account_in(self, owner: str) -> str:
        """Neither the owner nor a third project can push out what a caller did there."""
        caller = self.caller.project_id if self.caller else ""
        return orjson.dumps([owner, caller, self._is_trusted]).decode()

    def _is_private(self, model: type[Record]) -> bool:
        service = self.registry and self.registry.services.get(model)
        return not (service and _MEMBER.may(service.permission("get"), _MEMBER.project_id))

    def _common(self) -> tuple[Fields, Fields]:
        """The columns and the details that all its records share."""
        now, caller = time.time(), self.caller
        columns = {
            "id": id_at(now) + secrets.token_hex(4),
            "request_id": self.request_id,
            "caller_project_id": caller.project_id if caller else "",
            "user_id": text(caller.user_id) if caller else "",
            "user_name": text(caller.user_name) if caller else "",
        }
        return columns, {
            "time": datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "roles": caller.role_names if caller else [],
            "address": self.address,
            "forwarded_for": text(self.forwarded_for),
            "user_agent": text(self.user_agent),
            "operation": text(self.operation),
        }

    def _change(
        self, tx: Transaction, key: RecordKey, addons: Sequence[RecordKey], common: tuple[Fields, Fields]
    ) -> Row | None:
        model, id_ = key
        new = tx.changes[key] if key in tx.changes else tx.get(model, id_)
        old = tx.before.get(key, None if key in tx.changes else new)
        if not (record := new or old):
            return None  # it was made and removed again
        versions = [(old, new)] + [
            (old and (tx.before.get(each) or each[0](id=id_)), new and (tx.changes[each] or each[0](id=id_)))
            for each in addons
        ]
        details = _difference(versions)
        owner = self._owner(tx, record)
        refers = [each for pair in versions for one in pair if one for each in referred_ids(one)]
        about = KINDS[model].singular, id_, _name_of(record)
        place, is_private = len(self._uncommitted), self._is_private(model)
        return _row(common, place, self._account_in(owner), owner, is_private, about, refers, details)

    def _owner(self, tx: Transaction, record: Record) -> str:
        """What an admin adds to a project's resource, such as a rule to its group, is that project's news."""
        owner: str = getattr(record, "project_id", "")
        service = self.registry and self.registry.services.get(type(record))
        is_admins = self.caller and self._is_trusted and owner == self.caller.project_id
        if not (service and service.belongs_to and (is_admins or not owner)):
            return owner
        plural = KINDS[service.model].attributes[service.belongs_to].references
        model = next(each for each, kind in KINDS.items() if kind.plural == plural)
        key = model, getattr(record, service.belongs_to)
        return getattr(tx.before.get(key) or tx.get(*key), "project_id", owner)


_MEMBER = Caller("any", frozenset({"member"}))


def current_origin() -> Origin | None:
    return cast(Origin | None, recorder.get())


def note_asked(action: str, model: type[Record], id_: str = "", bodies: Sequence[object] = ()) -> None:
    """For the record of a request that turns out to be refused, or to change nothing."""
    if origin := current_origin():
        origin.asked = action, model, id_, bodies


def record_access(store: Store, action: str, resource: Resource, **sent: object) -> None:
    """Record that this request is given something of a resource, such as its packets.

    It blocks until that is durable, or raises StoreUnavailable.
    """
    origin = current_origin()
    assert origin, "only a request is audited"
    store.append_audit([row := origin.access_row(action, resource, sent)])
    origin.has_records = True
    origin.on_commit([row])


def whole(row: Mapping[Any, Any]) -> Fields:
    """The record that a row holds."""
    record: Fields = {name: row[name] for name in COLUMNS} | orjson.loads(row["details"])
    if record["action"] == "update" and "after" in record:
        record["before"] = record["after"] | record["before"]
    return record


def write_to_log(rows: Iterable[Row]) -> None:
    for record in map(whole, rows):
        log.info("%s", json.dumps(record), extra={"audit": record})


def _name_of(record: Record) -> str:
    return next(filter(None, (getattr(record, name, "") for name in _NAMES)), "")


def _difference(versions: Sequence[tuple[Record | None, Record | None]]) -> Fields:
    """Of a resource and of what plugins add to it. An update's `before` has only what differs."""
    before: Fields = {}
    after: Fields = {}
    changed: list[str] = []
    for old, new in versions:
        before |= fields_of(old, new) if old else {}
        after |= fields_of(new, old) if new else {}
        changed += changed_fields(old, new) if old and new else []
    if not (before and after):
        return {"action": "create", "after": after} if after else {"action": "delete", "before": before}
    abridged = [name for name, value in after.items() if isinstance(value, tuple) and len(value) > _LONG_LIST]
    for name in abridged:
        had, has = ({orjson.dumps(each): each for each in side[name] or ()} for side in (before, after))
        before[name] = [each for key, each in had.items() if key not in has]
        after[name] = [each for key, each in has.items() if key not in had]
    before = {name: value for name, value in before.items() if value != after.get(name)}
    return {"action": "update", "changed": changed, "abridged": abridged, "before": before, "after": after}


def _row(
    common: tuple[Fields, Fields],
    place: int,
    account: str,
    project_id: str,
    is_private: bool,
    about: tuple[str, str, str],
    refers: Iterable[str],
    details: Fields,
) -> Row:
    columns, shared = common
    encoded = orjson.dumps(shared | details)
    return columns | {
        "id": f"{columns['id']}{place:06x}",
        "account": account,
        "size": len(encoded) + _ROW_BYTES,
        "project_id": project_id,
        "private": is_private,
        "resource_type": about[0],
        "resource_id": about[1],
        "resource_name": about[2],
        "refers": " ".join(dict.fromkeys(refers)),
        "refused": "error" in details,
        "details": encoded.decode(),
    }
