"""One import, staged on a copy and then written in one transaction: whatever interrupts it, the target has
all of it or nothing.

No switch sees a port before its firewall, and no DHCP server takes an address that a guest is yet to get.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from controller.importing.accepting import AcceptedItem
from controller.importing.catalogue import ordered_steps
from controller.importing.inventory import Inventory
from controller.importing.ledger import Ledger, digest
from controller.importing.report import Count, Item, Remark, RemarkKind, Report, remark
from controller.importing.step import ImportStep
from controller.importing.unserved import unserved
from controller.importing.writing import ItemWriter, translate
from controller.model.declaration import KINDS
from controller.model.errors import Conflict, Refusal
from controller.model.quota import UNLIMITED, Quota
from controller.plugin import Plugins
from controller.services.caller import Caller
from controller.services.policy import OPERATE
from controller.services.service import Context
from controller.services.validation import Values
from controller.settings import Settings
from controller.store.errors import WriteConflict
from controller.store.staging import staging
from controller.store.store import Store

log = logging.getLogger(__name__)

# Takes a step's name, how many of its items are done, and how many it has. It may raise, to undo all.
OnProgress = Callable[[str, int, int], None]

_ITEMS_A_ROUND = 500
_CLOSED = "closed "
_RESERVED = "reserved "
_ATTEMPTS = 3


def run_import(
    settings: Settings,
    store: Store,
    plugins: Plugins,
    caller: Caller,
    inventory: Inventory,
    dry_run: bool,
    progress: OnProgress,
    recreate: bool = False,
) -> Report:
    caller.authorize(OPERATE)
    if settings.follow_neutron:
        raise Conflict(
            "Conflict", "With follow_neutron, Neutron's driver brings the resources. Import nothing."
        )
    translate(plugins, inventory)
    steps = [step(inventory) for step in ordered_steps(plugins)]
    for _ in range(_ATTEMPTS):
        with staging(store) as staged:
            context = Context(caller, staged.tx, settings, plugins.registry)
            report = _Import(context, inventory, steps, progress).run(recreate)
            if dry_run:
                return report
            try:
                staged.perform(caller.project_id)
            except WriteConflict as error:
                log.warning("An import was overtaken: %s", cause := str(error))
                continue
        log.info("Imported from %s: %d records changed", inventory.source, len(staged.tx.changes))
        return report
    message = (
        f"Nothing was imported: others keep changing what it needs ({cause}). Try again at a quiet time."
    )
    raise Conflict("Conflict", message)


class _Import(ItemWriter):
    def __init__(
        self, context: Context, inventory: Inventory, steps: list[ImportStep], progress: OnProgress
    ) -> None:
        super().__init__(context)
        self._inventory, self._progress = inventory, progress
        self._steps = [step for step in steps if step.name in inventory.resources]
        self._unserved = unserved(context.registry)
        self._ledger = Ledger(context.tx, inventory.source)
        # What holds however many passes there are.
        self._settled = inventory.remarks + [
            remark(RemarkKind.LEFT_OUT, each.kind, item, each.reason)
            for each in self._unserved
            for item in inventory.of(each.kind)
        ]
        # By step and id: created, updated or removed.
        self._written: dict[tuple[str, str], str] = {}
        # The rest is of the latest pass. Nothing may refer to what is `_lost`.
        self._remarks: list[Remark] = []
        self._lost: dict[str, Remark] = {}
        self._refused: set[tuple[str, str]] = set()
        # What the target had deleted before this run, which itself removes some that it then makes again.
        self._deleted: set[tuple[str, str]] = set()

    def run(self, recreate: bool) -> Report:
        """A change can wait for a removal, and a removal for a change. So it goes on while that helps."""
        self._deleted = set() if recreate else self._missing()
        self._release_stale()
        while True:
            before = len(self._written)
            self._remarks, self._refused = [], set()
            absent = (RemarkKind.LEFT_OUT, RemarkKind.UNNEEDED)
            self._lost = {each.id: each for each in self._settled if each.verdict in absent}
            for step in reversed(self._steps):
                self._remove_stale(step)
            for step in self._steps:
                for done in range(0, len(step.items), _ITEMS_A_ROUND):
                    self._progress(step.name, done, len(step.items))
                    self._bring(step, step.items[done : done + _ITEMS_A_ROUND])
                self._progress(step.name, len(step.items), len(step.items))
            if self._ledger.was_empty or not self._remarks or len(self._written) == before:
                break
        for step in (step for step in self._steps if step.closes):
            self._close_exposed(step)
        self._reserve()
        for name, id_ in self._missing() - self._deleted:
            self._ledger.forget(name, id_)
        self._ledger.save()
        return self._report()

    def _missing(self) -> set[tuple[str, str]]:
        """What was brought, and is not there."""
        missing = set()
        for step in self._steps:
            brought = self._ledger.brought(step.name)
            held = {each.id for each in step.held(self._context, brought)}
            missing |= {(step.name, id_) for id_ in brought - held}
        return missing

    def _release_stale(self) -> None:
        for step in self._steps:
            if made := self._ledger.from_this_source(_RESERVED + step.name):
                needed = {each.id for item in step.items for each in step.reservations(item)}
                for id_ in made - needed:
                    with suppress(Refusal), self._attempt() as context:
                        step.release(context, id_)
                        self._ledger.forget(_RESERVED + step.name, id_)

    def _release(self, context: Context, step: ImportStep, item: Item) -> None:
        for each in step.reservations(item):
            if self._ledger.get(_RESERVED + step.name, each.id) is not None:
                step.release(context, each.id)

    def _reserve(self) -> None:
        """One that is in the ledger is not made again: an operator may have freed it."""
        for step in self._steps:
            left_out = (item for item in step.items if (step.name, item["id"]) in self._refused)
            for each in (each for item in left_out for each in step.reservations(item)):
                if self._ledger.get(_RESERVED + step.name, each.id) is None:
                    with suppress(Refusal), self._attempt() as context:
                        step.reserve(context, each)
                        self._ledger.note(_RESERVED + step.name, each.id)
                if self._context.tx.get(step.holder, each.id):
                    reason = f"The disabled {KINDS[step.holder].singular} {each.id} holds {each.what}."
                    self._remarks.append(remark(RemarkKind.RESERVED, step.name, each.item, reason))

    def _remove_stale(self, step: ImportStep) -> None:
        brought = self._ledger.from_this_source(step.name)
        stale = {*brought, *step.superseded(self._context)} - {item["id"].lower() for item in step.items}
        stale -= {item["id"] for item in step.items}  # a project's id keeps its letter case
        for id_ in sorted(stale):
            for old in step.held(self._context, [id_]):
                try:
                    with self._attempt() as context:
                        step.remove(context, old)
                except Refusal as refusal:
                    reason = f"The source no longer has it. {refusal.message}"
                    self._remarks.append(remark(RemarkKind.KEPT, step.name, _as_item(old), reason))
                    break
                gone = "The source does not have it." if id_ in brought else "The source's own replace it."
                self._note_removed(step, old, gone)
            else:
                self._ledger.forget(step.name, id_)
                self._ledger.forget(_CLOSED + step.name, id_)

    def _note_removed(self, step: ImportStep, old: Any, reason: str) -> None:
        self._written[step.name, old.id] = "removed"
        self._settled.append(remark(RemarkKind.REMOVED, step.name, _as_item(old), reason))

    def _bring(self, step: ImportStep, items: Sequence[Item]) -> None:
        candidates = []
        for item in items:
            if not self._deleted.isdisjoint({(step.name, item["id"]), (step.name, item["id"].lower())}):
                reason = "The target has deleted it since it was imported. --recreate brings it again."
                self._remarks.append(remark(RemarkKind.DELETED, step.name, item, reason))
                continue
            try:
                candidates.append(step.cut_loose(step.accept(item), self._lost))
            except Refusal as refusal:
                self._refuse(step, item, refusal)
        held = {each.id: each for each in step.held(self._context, [each.id for each in candidates])}
        for each in (each for each in candidates if each.id in held):
            if self._ledger.get(step.name, each.id) == digest(each.values):
                self._note_carried(step, each)
            else:
                self._insist(step, each, is_new=False)
        self._create_all(step, [each for each in candidates if each.id not in held])

    def _prepare(self, context: Context, step: ImportStep, candidate: AcceptedItem, is_new: bool) -> Values:
        self._release(context, step, candidate.item)
        values = dict(candidate.values)
        if not is_new and self._ledger.get(_CLOSED + step.name, candidate.id) is not None:
            values.pop("admin_state_up", None)
        return values

    def _note_displaced(self, step: ImportStep, old: Any, candidate: AcceptedItem) -> None:
        self._note_removed(step, old, f"It was unused, and the source's {candidate.id} takes its place.")

    def _note_written(self, step: ImportStep, candidate: AcceptedItem, outcome: str) -> None:
        if outcome == "created" or (outcome and (step.name, candidate.id) not in self._written):
            self._written[step.name, candidate.id] = outcome
        self._note_carried(step, candidate)

    def _note_carried(self, step: ImportStep, candidate: AcceptedItem) -> None:
        self._ledger.note(step.name, candidate.id, digest(candidate.values))
        self._remarks += [
            remark(RemarkKind.PARTLY, step.name, candidate.item, loss) for loss in candidate.losses
        ]

    def _refuse(self, step: ImportStep, item: Item, refusal: Refusal) -> None:
        self._refused.add((step.name, item["id"]))
        outdated = self._was_brought(step, item["id"])
        reason = f"It stays as it was last imported. {refusal.message}" if outdated else refusal.message
        self._remarks.append(said := remark(RemarkKind.LEFT_OUT, step.name, item, reason))
        # A router does without its gateway or routes. An outdated filter is no filter to rely on.
        if not step.follows and (step.filters or not outdated):
            self._lost[item["id"]] = said

    def _was_brought(self, step: ImportStep, id_: str) -> bool:
        return self._ledger.get(step.name, id_) is not None and bool(step.held(self._context, [id_]))

    def _unguarded(self) -> Iterator[tuple[str, str]]:
        """The id of each resource whose guard is left out, with the reason to disable it."""
        guards = [(each.kind, name) for each in self._unserved for name in each.guards]
        for kind, name in guards + [(step.name, name) for step in self._steps for name in step.guards]:
            for item in self._inventory.of(kind):
                if item["id"] in self._lost or (kind, item["id"]) in self._refused:
                    reason = f"Its {remark(RemarkKind.LEFT_OUT, kind, item, '').subject} is left out."
                    yield from ((str(id_), reason) for id_ in item.get(name) or ())

    def _close_exposed(self, step: ImportStep) -> None:
        """Disable what would let more through than at the source, and enable what no longer would."""
        reasons = {id_: "It cannot follow the source." for name, id_ in self._refused if name == step.name}
        reasons |= dict(self._unguarded())
        service, mark = self._context.service(step.model), _CLOSED + step.name
        for item in step.items:
            was_closed = self._ledger.get(mark, item["id"]) is not None
            self._ledger.forget(mark, item["id"])
            if (item["id"] in reasons or was_closed) and self._was_brought(step, item["id"]):
                old, reason = service.get(item["id"]), reasons.get(item["id"])
                enabled = not reason and item.get("admin_state_up") is True
                if service.change(old, admin_state_up=enabled) != old:
                    self._written.setdefault((step.name, old.id), "updated")
                if reason:
                    self._ledger.note(mark, old.id)
                    self._remarks.append(
                        remark(RemarkKind.CLOSED, step.name, item, f"{reason} So it is disabled.")
                    )

    def _report(self) -> Report:
        counts = {step.name: Count() for step in self._steps}
        for (name, id_), outcome in self._written.items():
            if (name, id_) not in self._refused:
                setattr(counts[name], outcome, getattr(counts[name], outcome) + 1)
        for name, _ in self._refused:
            counts[name].left_out += 1
        for step in self._steps:
            count = counts[step.name]
            count.unchanged = len(step.items) - count.created - count.updated - count.left_out
        return Report(
            counts={name: count for name, count in counts.items() if count != Count()},
            remarks=sorted(
                [*self._settled, *self._remarks, *self._default_quotas()],
                key=lambda each: (list(RemarkKind).index(each.verdict), each.kind, each.name, each.id),
            ),
        )

    def _default_quotas(self) -> Iterator[Remark]:
        [ours] = self._context.service(Quota).derive([Quota(id="")])
        # Neutron leaves subnet pools unbounded, which is no choice of the source's operator.
        theirs = dict(self._inventory.default_quota.items() - {("subnetpool", UNLIMITED)})
        differing = [f"{name} = {theirs[name]}" for name, own in ours.items() if theirs.get(name, own) != own]
        if differing:
            reason = f"Defaults are a setting. Put the source's in default_quotas: {', '.join(differing)}."
            yield remark(RemarkKind.LEFT_OUT, "quota", {"id": "default"}, reason)


def _as_item(resource: Any) -> Item:
    return {name: getattr(resource, name, None) for name in ("id", "name", "cidr", "floating_ip_address")}
