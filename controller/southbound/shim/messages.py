"""The engine's records as a shim's messages."""

from collections.abc import Mapping
from typing import Any

import orjson

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimUpdate
from controller.model.record import RecordKey
from controller.model.shim import Guest, Namespace

# None stands for a record that is no longer wanted.
Changes = Mapping[RecordKey, Namespace | Guest | None]


def encode_update(serial: int, changes: Changes) -> ShimUpdate:
    update = ShimUpdate(serial=serial)
    for (model, record_id), record in changes.items():
        if isinstance(record, Namespace):
            update.namespaces.append(_namespace(record))
        elif isinstance(record, Guest):
            update.guests.append(ShimGuest(**_plain(record)))
        else:
            (update.removed_guests if model is Guest else update.removed_namespaces).append(record_id)
    return update


def _namespace(space: Namespace) -> ShimNamespace:
    """A daemon's config goes in the field of its name, if it has one."""
    known = ShimNamespace.DESCRIPTOR.fields_by_name
    values = _plain(space) | {"interface": space.interface}
    daemons = values.pop("daemons")
    return ShimNamespace(
        **{name: value for name, value in (values | daemons).items() if name in known},
        daemons={name: orjson.dumps(each).decode() for name, each in daemons.items() if name not in known},
    )


def _plain(record: Namespace | Guest) -> Any:
    """`dataclasses.asdict` would take ten times as long."""
    return orjson.loads(orjson.dumps(record))
