"""Applies what Neutron's workers push, in whatever order it comes."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from controller.apps.neutron.model import FOLLOWED_KINDS, LASTING, OLDEST_PUSH_SECONDS, NeutronRecord
from controller.importing.accepting import LABELS, UNKNOWN_FIELD, AcceptedItem
from controller.importing.catalogue import ordered_steps
from controller.importing.inventory import OBSTACLE, Items, PartialInventory
from controller.importing.ledger import digest
from controller.importing.report import Item
from controller.importing.step import ImportStep
from controller.importing.writing import ItemWriter, translate
from controller.model.errors import BadRequest, Conflict, Malformed, Refusal
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.subnet import DELEGATION_POOL
from controller.model.values import Id, Text
from controller.plugin import Plugins
from controller.services.service import Context
from controller.services.validation import parse

log = logging.getLogger(__name__)

_Kind = Literal[FOLLOWED_KINDS]  # type: ignore[valid-type]
_Revision = Annotated[int, Field(ge=0)]
# Any other conflict may be with something that Neutron has changed, and has yet to push.
_LASTING_CONFLICTS = ("NetworkMTUSubnetConflict", "QosRuleNotSupported", "TrunkPortOnTransparentNetwork")
# Neutron offers only the extensions that Baryon honours, so other fields are its own workings.
# And no packet depends on a label, such as a tag with a comma, which Neutron keeps and shows.
_HARMLESS = (UNKNOWN_FIELD, *(f"It goes without {name}." for name in LABELS))


@dataclass(frozen=True)
class Push:
    # When the driver began to read these from Neutron's database, in seconds since the epoch.
    read_at: Annotated[float, Field(allow_inf_nan=False)]
    # Which database that is.
    database: Id
    # By kind, as Neutron's API shows them to an admin.
    resources: dict[_Kind, Items] = field(default_factory=dict)
    deleted: dict[_Kind, list[Id]] = field(default_factory=dict)
    # If it finds nothing, it writes nothing.
    is_resync: bool = False


class Prepared:
    """A push in Baryon's form. This much takes no transaction."""

    def __init__(self, plugins: Plugins, push: Push) -> None:
        if abs(time.time() - push.read_at) > OLDEST_PUSH_SECONDS:
            raise Malformed(
                "It was read half a day from now. Set the clocks of Neutron's and Baryon's hosts."
            )
        self.database, self.is_resync = push.database, push.is_resync
        self.records = {record.id: record for record in _records(push)}
        inventory = PartialInventory("neutron", dict(push.resources))
        for subnet in inventory.of("subnet"):
            if subnet.get("subnetpool_id") == DELEGATION_POOL:
                subnet[OBSTACLE] = "Baryon cannot give Neutron a delegated prefix."
        for port in inventory.of("port"):
            if str(port.get("device_owner")) in TENANT_SERVICE_OWNERS:
                port[OBSTACLE] = "Its device_owner is that of one of Baryon's own services."
        translate(plugins, inventory)
        self.steps = [step(inventory) for step in ordered_steps(plugins)]
        self.accepted = {step: [(item, _accept(step, item)) for item in step.items] for step in self.steps}
        self.unserved = set(FOLLOWED_KINDS) - {step.name for step in self.steps}


def _records(push: Push) -> Iterator[NeutronRecord]:
    for kind, items in push.resources.items():
        for item in items:
            item["id"] = parse(Id, item["id"], "id")
            yield NeutronRecord(
                id=item["id"],
                kind=kind,
                revision=parse(_Revision, item.get("revision_number") or 0, "revision_number"),
                read_at=push.read_at,
                status=parse(Text, item.get("status") or "", "status"),
            )
    for kind, ids in push.deleted.items():
        yield from (NeutronRecord(id=id_, kind=kind, read_at=push.read_at, deleted=True) for id_ in ids)


def _accept(step: ImportStep, item: Item) -> AcceptedItem | Refusal:
    try:
        return step.accept(item)
    except Refusal as refusal:
        return refusal


def _owner_id(step: ImportStep, item: Item) -> str:
    return str(item.get(step.inside[1] if step.inside else "id"))


def _losses(candidate: AcceptedItem) -> list[str]:
    return [each for each in candidate.losses if not each.startswith(_HARMLESS)]


class Applier(ItemWriter):
    def __init__(self, context: Context, prepared: Prepared) -> None:
        super().__init__(context)
        self._prepared, tx = prepared, context.tx
        known = (*tx.among(NeutronRecord, "id", prepared.records), *tx.find(NeutronRecord, lingers=True))
        self._before = {each.id: each for each in known}
        self._records = {each.id: each for each in known if each.lingers} | {
            id_: new for id_, new in prepared.records.items() if _supersedes(new, self._before.get(id_))
        }
        # By step and id, the digest of what is written whole.
        self._written: dict[tuple[str, str], str] = {}
        self._removed: set[tuple[str, str]] = set()
        # These two are of the latest pass, and by the id of the resource that Neutron knows.
        self._troubles: dict[str, str] = {}
        self._refused: set[str] = set()

    def run(self) -> dict[str, str]:
        """Returns why each resource is not as Neutron has it."""
        # A change can wait for a removal, and a removal for a change. Closing may free what others need.
        self._settle()
        if self._refused:
            self._close_refused()
            self._settle()
        self._save()
        return self._troubles

    @contextmanager
    def _attempt(self) -> Iterator[Context]:
        """A resource that meets a fault in Baryon must not stop every resync."""
        try:
            with super()._attempt() as context:
                yield context
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            log.exception("A resource of Neutron's cannot be written")
            raise Conflict("Conflict", "Writing it failed. The controller's log has the cause.") from error

    def _settle(self) -> None:
        while True:
            progress = len(self._written) + len(self._removed)
            self._troubles, self._refused = {}, set()
            for step in reversed(self._prepared.steps):
                self._remove(step)
            for step in self._prepared.steps:
                self._write(step)
            if not self._troubles or progress == len(self._written) + len(self._removed):
                return

    def _gone(self, step: ImportStep) -> dict[str, str]:
        """The ids of what must go, each with that of the resource that Neutron knows."""
        shown = {item.get("id") for item in step.items}
        if not step.inside:
            # A port may have taken a device_owner of which Baryon keeps none.
            own = (each for each in self._records.values() if each.kind == step.name)
            return {
                each.id: each.id
                for each in own
                if each.deleted or (step.model is Port and each.id not in shown)
            }
        kind, name = step.inside
        owners = [id_ for id_, each in self._records.items() if each.kind == kind and not each.deleted]
        parts = self._context.tx.among(step.model, name, owners)
        return {each.id: getattr(each, name) for each in parts if each.id not in shown}

    def _remove(self, step: ImportStep) -> None:
        for id_, owner_id in self._gone(step).items():
            for old in step.held(self._context, [id_]):
                try:
                    with self._attempt() as context:
                        step.remove(context, old)
                    self._removed.add((step.name, id_))
                except Refusal as refusal:
                    self._troubles[owner_id] = f"Neutron has deleted it. {refusal.message}"
                    self._refused.add(owner_id)

    def _write(self, step: ImportStep) -> None:
        candidates = []
        for item, accepted in self._prepared.accepted[step]:
            record = self._records.get(_owner_id(step, item))
            if not record or record.deleted or (step.name, item.get("id")) in self._written:
                continue
            if isinstance(accepted, Refusal):
                self._refuse(step, item, accepted)
            else:
                candidates.append(accepted)
        held = {each.id for each in step.held(self._context, [each.id for each in candidates])}
        for each in (each for each in candidates if each.id in held):
            before = None if step.inside else self._before.get(each.id)
            if before and before.digest == digest(each.values):
                self._note_written(step, each, "")
            else:
                self._insist(step, each, is_new=False)
        self._create_all(step, [each for each in candidates if each.id not in held])

    def _note_written(self, step: ImportStep, candidate: AcceptedItem, outcome: str) -> None:
        if losses := _losses(candidate):
            self._troubles[_owner_id(step, candidate.item)] = " ".join(losses)
        else:
            self._written[step.name, candidate.id] = digest(candidate.values)

    def _refuse(self, step: ImportStep, item: Item, refusal: Refusal) -> None:
        self._troubles[_owner_id(step, item)] = refusal.message
        self._refused.add(_owner_id(step, item))

    def _close_refused(self) -> None:
        for step in self._prepared.steps:
            items, kind = {item["id"]: item for item in step.items}, (step.inside or [step.name])[0]
            own = (id_ for id_ in self._refused if self._records[id_].kind == kind)
            ids = [id_ for id_ in own if (step.name, id_) not in self._written]
            for old in step.held(self._context, ids):
                with suppress(Refusal), self._attempt() as context:
                    step.close(context, old, items.get(old.id, {}))

    def _save(self) -> None:
        changed = {}
        for id_, record in self._records.items():
            if record.kind in self._prepared.unserved and not record.deleted:
                self._troubles[id_] = "Its plugin is not switched on in Baryon."
                self._refused.add(id_)
            old, is_refused = self._before.get(id_), id_ in self._refused
            new = replace(
                record,
                digest=self._written.get((record.kind, id_), ""),
                trouble=self._troubles.get(id_, ""),
                refusals=min((old.refusals if old else 0) + 1, LASTING) if is_refused else 0,
                lingers=record.deleted and is_refused,
            )
            # A binding can change and change back at one revision, and the push between may yet come.
            needs_time = record.kind == "port" and not self._prepared.is_resync
            if old is None or (new if needs_time else replace(new, read_at=old.read_at)) != old:
                changed[id_] = new
                if new.trouble and (old is None or old.trouble != new.trouble):
                    log.warning("%s %s is not as Neutron has it: %s", new.kind, id_, new.trouble)
        self._context.tx.replace({(NeutronRecord, id_): each for id_, each in changed.items()})


def _supersedes(new: NeutronRecord, old: NeutronRecord | None) -> bool:
    if old is None:
        return True
    if old.kind != new.kind:  # the driver takes some ids from a port's device_id, which a project chooses
        return old.deleted and not new.deleted
    if old.deleted:
        return False
    return new.deleted or (new.revision, new.read_at) >= (old.revision, old.read_at)


class Checker(ItemWriter):
    """Raises the refusal that a push would meet however often it came. Its transaction must be undone."""

    def run(self, prepared: Prepared) -> None:
        # One that is in trouble already must stay changeable, or Nova could not even unbind it.
        if any(each.trouble for each in self._context.tx.among(NeutronRecord, "id", prepared.records)):
            return
        for kind in prepared.unserved & {each.kind for each in prepared.records.values()}:
            raise Malformed(f"The plugin that serves a {kind} is not switched on in Baryon.")
        for step, items in prepared.accepted.items():
            for item, accepted in items:
                if isinstance(accepted, Refusal):
                    raise accepted
                write = self._update if step.held(self._context, [accepted.id]) else self._create_one
                self._note_written(step, accepted, "")
                try:
                    write(step, accepted)
                except Refusal as refusal:
                    self._refuse(step, item, refusal)

    def _note_written(self, step: ImportStep, candidate: AcceptedItem, outcome: str) -> None:
        for loss in _losses(candidate):
            raise Malformed(loss.partition(". ")[2] or loss)

    def _refuse(self, step: ImportStep, item: Item, refusal: Refusal) -> None:
        if isinstance(refusal, BadRequest) or refusal.name in _LASTING_CONFLICTS:
            raise BadRequest(refusal.name, refusal.message)
