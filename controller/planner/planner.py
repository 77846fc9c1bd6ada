"""Works out what every node should hold, redoing only what a change touches. It does no I/O."""

import logging
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from time import perf_counter
from typing import Any, cast

from controller.model.derived import AppError, Cloud, NodeError, Verdict
from controller.model.node import Node
from controller.model.placement import Attachment, GatewayHealth, Lease, Neighbour, NodeHealth
from controller.model.record import Record, RecordKey
from controller.model.reports import Interface, Switch
from controller.model.resource import ERROR, Resource
from controller.pipeline.indexes import APP_ERRORS, NODE_ERRORS
from controller.pipeline.program import Absent, App, Index, Rule
from controller.planner.distribution import ITEMS_A_STEP, Distribution
from controller.planner.entries import Origin, encode_into
from controller.planner.failures import failure_from, failure_id, failure_to_settle
from controller.planner.flow_table import conflicts_of
from controller.planner.leases import LocalIdAllocator
from controller.planner.reads import Function, Unit
from controller.planner.view import ForkView, OverlayView, TrackedView, Unbuilt

log = logging.getLogger(__name__)

# What the engine alone writes to the store.
PLACEMENTS = (Attachment, GatewayHealth, Lease, Neighbour, NodeHealth)

_OWN_PACKAGES = ("controller.", "baryon_plugins.")
_UNITS_A_STEP, _RECORDS_AT_A_TIME = 20, 100
# A unit that changes its result more often than this in one pass is going round in a circle.
_MOST_RESULTS = 32
# Of the values that are remembered, so that equal ones are held once.
_MOST_RECENT = 300_000

INTERFACES_BY_NODE = Index(Interface, lambda interface: [interface.node_id])
FAULTS_BY_NODE = Index(NodeError, lambda fault: [fault.node_id])
_LEASES_BY_NODE = Index(Lease, lambda lease: [lease.node_id])


class Planner:
    def __init__(self, functions: Sequence[Function], base: "Planner | None" = None) -> None:
        # Placements, apps and verdicts come last, so that they see what is finally decided. A placement that
        # was dropped on half the facts would not come back to the same node.
        ordered = sorted(
            functions,
            key=lambda each: (
                _judges(each),
                _awaits_leases(each),
                isinstance(each, App),
                each.model in PLACEMENTS,
            ),
        )
        self._stale: dict[Function, set[str]] = {function: set() for function in ordered}
        self._triggered: dict[type[Record], list[Function]] = defaultdict(list)
        for function in ordered:
            for model in function.triggers:
                self._triggered[model].append(function)
        foreign = {each for each in functions if not each.function.__module__.startswith(_OWN_PACKAGES)}
        self.view: TrackedView = (
            ForkView(base.view, self._stale) if base else TrackedView(self._stale, foreign)
        )
        # For readers: the view as it was at the last `publish`.
        self.snapshot = OverlayView(self.view)
        # In this pass: how many results each unit has given, and the units that were stopped for too many.
        self._results = Counter[Unit]()
        self._stopped: set[Unit] = set()
        self._recent: dict[Any, Any] = {}
        self._conflicts: dict[str, AppError] = base._conflicts if base else {}
        self.distribution: Distribution = base.distribution.fork() if base else Distribution()
        self.wants = self.distribution.wants
        self._local_ids = LocalIdAllocator(self.view, self.distribution)
        self._failures: Mapping[str, AppError] = self.view.records[AppError]
        self._faults: Mapping[str, NodeError] = self.view.records[NodeError]
        # For the caller to act on and clear: every record that changed, and the placements to store.
        self.changed: set[RecordKey] = set()
        self.unsaved: dict[RecordKey, Record | None] = {}
        # By the name of each app and rule.
        self.calls = Counter[str]()
        self.seconds: dict[str, float] = defaultdict(float)
        # For the caller to take: by project, or "" for none, the apps run and the flows made or moved.
        self.effort: dict[str, int] = defaultdict(int)
        # A standby takes placements from the journal, and notes where it would have decided otherwise.
        self._leading: bool = not base or base._leading
        self._overruled: set[Unit] = set(base._overruled if base else ())
        # What the store has of each placement that this pass has decided anew.
        self._stored: dict[RecordKey, Record | None] = {}
        self._put(Cloud, Cloud().id, Cloud())

    @contextmanager
    def fork(self) -> Iterator["Planner"]:
        """A planner that starts as this settled one is. Neither sees what the other does afterwards.

        It copies only what either of them touches.
        """
        fork = Planner(list(self._stale), base=self)
        try:
            yield fork
        finally:
            cast(ForkView, fork.view).close()
            self.distribution.drop(fork.distribution)

    def follow(self) -> None:
        self._leading = False

    def lead(self) -> None:
        """Decide what the last leader left undecided, and have the caller look at the nodes' state anew."""
        self._leading = True
        for function, record_id in self._overruled:
            self._stale[function].add(record_id)
        self._overruled.clear()
        self.changed |= {(Lease, each.id) for each in self.view.records[Lease].values() if not each.active}
        models = Node, Switch, GatewayHealth
        self.changed |= {(model, each) for model in models for each in self.view.records[model]}
        for model in (Lease, NodeHealth):
            for record in list(filter(self._is_orphan, self.view.records[model].values())):
                self._decide(model, record.id, None)

    def load(self, stored: Mapping[RecordKey, Record | None]) -> Iterator[None]:
        """Take records that the store already has."""
        for (model, record_id), record in sorted(stored.items(), key=lambda item: item[0][0] is not Node):
            old = self.view.records[model].get(record_id)
            if self._leading and self._is_orphan(record):
                self.unsaved[model, record_id] = None
            elif self._put(model, record_id, record) and isinstance(lease := record or old, Lease):
                self._local_ids.notice(lease)
            yield

    def tell(self, news: Mapping[RecordKey, Record | None]) -> Iterator[None]:
        """Take what the nodes reported, or what was learned from them."""
        for (model, record_id), record in news.items():
            if not self._is_orphan(record):
                self._decide(model, record_id, record)
            yield

    def release(self, lease: Lease) -> None:
        """The node has confirmed that this lease's flows are gone."""
        if self.view.get(Lease, lease.id) is lease:
            self._decide(Lease, lease.id, None)
            self._local_ids.notice(lease)

    def settle(self) -> Iterator[None]:
        """Work until nothing is stale. It yields often, so that the caller can let others run."""
        while True:
            while (function := self._next_stale()) and not _awaits_leases(function):
                yield from self._run_stale(function)
            yield from self.distribution.hand_out()
            for (model, record_id), record in self._local_ids.decide() if self._leading else ():
                self._decide(model, record_id, record)
                yield
            if not self._leading:
                yield from self._local_ids.tick_off()
            self._note_filing_errors()
            yield from self._note_conflicts()
            if not self._next_stale():
                break
            while (function := self._next_stale()) and _awaits_leases(function):
                yield from self._run_stale(function)
        self._results.clear()
        self._stopped.clear()
        self._forget_recent(beyond=0)
        # A decision that the same pass took back is none: a lease would seem new, and its zone be flushed.
        while self._stored:
            key, stored = self._stored.popitem()
            if self.unsaved[key] == stored:
                del self.unsaved[key]
            yield

    def publish(self) -> None:
        """Once it has settled, and its decisions are stored."""
        self.snapshot.catch_up()

    def recompute(self) -> Generator[None, None, list[str]]:
        """Run every unit of a settled planner again. Returns those that gave something else."""
        differing = []
        yield from self.view.refile()
        for function, stale in self._stale.items():
            ids = {each for model in function.triggers for each in self.view.records[model]}
            for record_id in sorted(ids):
                stale.discard(record_id)
                unit = function, record_id
                before, had_failed = self._result_of(unit), failure_id(unit) in self._failures
                yield from self._run_timed(function, [record_id])
                if self._result_of(unit) != before and not had_failed:
                    differing.append(f"{function.name} for {record_id}")
        yield from self.settle()
        return differing

    def _result_of(self, unit: Unit) -> object:
        function, record_id = unit
        if isinstance(function, Rule):
            return self.view.get(function.model, record_id)
        return self.distribution.output_of(function, record_id)

    def _next_stale(self) -> Function | None:
        return next(compress(self._stale, self._stale.values()), None)

    def _run_stale(self, function: Function) -> Iterator[None]:
        """The apps of one model take a few records at a time, while those are in the processor's cache."""
        stopped, together = len(self._stopped), [function]
        if isinstance(function, App):
            together = [each for each in self._triggered[function.model] if isinstance(each, App)]
        stale = {each: self._stale[each] for each in together if self._stale[each]}
        self._stale.update((each, set()) for each in stale)
        ids = sorted(set().union(*stale.values()))
        for start in range(0, len(ids), _RECORDS_AT_A_TIME):
            part = ids[start : start + _RECORDS_AT_A_TIME]
            for each, its_ids in stale.items():
                yield from self._run_timed(each, list(filter(its_ids.__contains__, part)))
            self._forget_recent(beyond=_MOST_RECENT)
        if len(self._stopped) > stopped:
            self._results.clear()  # those that only followed the circle are not to blame

    def _forget_recent(self, beyond: int) -> None:
        for recent in (self._recent, self.view.reads.recent):
            if len(recent) > beyond:
                recent.clear()

    def _run_timed(self, function: Function, ids: Sequence[str]) -> Iterator[None]:
        """The time that others take during its pauses is not the function's."""
        began = perf_counter()
        for _ in (
            self._run_rule(function, ids) if isinstance(function, Rule) else self._run_app(function, ids)
        ):
            self.seconds[function.name] += perf_counter() - began
            yield
            began = perf_counter()
        self.seconds[function.name] += perf_counter() - began
        self.calls[function.name] += len(ids)
        yield

    def _run_rule(self, rule: Rule[Any], ids: Sequence[str]) -> Iterator[None]:
        view, decided = self.view, self.view.records[rule.model]
        for number, record_id in enumerate(ids, 1):
            if number % _UNITS_A_STEP == 0:
                yield
            unit, decision, failure = (rule, record_id), None, None
            if self._stopped and unit in self._stopped:
                continue
            view.begin_reading(rule, record_id)
            try:
                decision = rule.function(view, record_id)
            except Absent:
                pass
            except Unbuilt as unbuilt:
                yield from self._postpone(unit, unbuilt)
                continue
            except Exception as error:
                failure = failure_from(unit, record_id, error)
            view.end_reading(exists := view.triggers(rule, record_id))
            is_same = (old := decided.get(record_id)) == decision
            if is_same and not (failure or self._failures or self._overruled):
                continue
            if not is_same and old and self._is_circling(unit):
                decision, failure = None, failure_to_settle(unit, record_id)
            if failure or self._failures:
                self._note_failure(failure_id(unit), failure if exists else None)
                decision = self._minding_failures(unit, decision)
            self._decide(rule.model, record_id, decision)
            if not self._leading and decided.get(record_id) != decision:
                self._overruled.add(unit)
            elif self._overruled:
                self._overruled.discard(unit)

    def _run_app(self, app: App[Any], ids: Sequence[str]) -> Iterator[None]:
        view, records, outputs = self.view, self.view.records[app.model], self.distribution.outputs[app]
        for number, record_id in enumerate(ids, 1):
            if number % _UNITS_A_STEP == 0:
                yield
            if self._stopped and (app, record_id) in self._stopped:
                continue
            output: list[object] = []
            resource_id, failure, moved, origin = record_id, None, 0, None
            view.begin_reading(app, record_id)
            try:
                if (record := records.get(record_id)) is not None:
                    resource_id = app.about(record)
                    for audience, items in app.function(view, record):
                        origin = origin or tuple.__new__(Origin, (app, record.id, resource_id))
                        for start in range(0, len(items), ITEMS_A_STEP):
                            encode_into(
                                output, audience, items[start : start + ITEMS_A_STEP], origin, self._recent
                            )
                            if len(output) >= 2 * ITEMS_A_STEP:
                                yield from view.pause_reading()
            except Absent:
                output = []
            except Unbuilt as unbuilt:
                yield from self._postpone((app, record_id), unbuilt)
                continue
            except Exception as error:
                output, failure = [], failure_from((app, record_id), resource_id, error)
            view.end_reading(record is not None)
            is_same = (old := outputs.get(record_id, ())) == (new := tuple(output))
            if not is_same and old and self._is_circling((app, record_id)):
                new, failure = (), failure_to_settle((app, record_id), resource_id)
            if failure or self._failures:
                self._note_failure(failure_id((app, record_id)), failure if record else None)
            if not is_same:
                moved = yield from self.distribution.replace(app, record_id, new)
            self.effort[getattr(record, "project_id", "")] += 1 + len(new) // 2 + moved

    def _postpone(self, unit: Unit, unbuilt: Unbuilt) -> Iterator[None]:
        yield from self.view.build_in_steps(unbuilt.index)
        self._stale[unit[0]].add(unit[1])

    def _is_circling(self, unit: Unit) -> bool:
        if not self._leading and isinstance(unit[0], Rule) and unit[0].model in PLACEMENTS:
            return False
        results = self._results[unit] = self._results.get(unit, 0) + 1
        if results > _MOST_RESULTS:
            self._stopped.add(unit)
        return results > _MOST_RESULTS

    def _note_conflicts(self) -> Iterator[None]:
        before, self._conflicts, suspects = self._conflicts, {}, self.distribution.common.suspects
        for suspect in list(suspects):
            if conflicts := conflicts_of(*suspect):
                self._conflicts.update((each.id, each) for each in conflicts)
            else:
                suspects.remove(suspect)  # most have one only for a part of one pass
            yield
        for id_ in before.keys() | self._conflicts.keys():
            self._note_failure(id_, self._conflicts.get(id_))

    def _note_filing_errors(self) -> None:
        errors, self.view.filing_errors = self.view.filing_errors, {}
        for (index, record_id), error in errors.items():
            id_, message = f"index/{id(index)}/{record_id}", f"An index failed with {error!r}."
            if error:
                log.error("%s (%s)", message, record_id, exc_info=error, extra={"resources": [record_id]})
            self._note_failure(
                id_, AppError(id=id_, resource_id=record_id, message=message) if error else None
            )

    def _note_failure(self, id_: str, failure: AppError | None) -> None:
        """Verdicts do not watch for their own resource's failure, which is rare, so they are told."""
        if (old := self._failures.get(id_)) == failure:
            return
        self._put(AppError, id_, failure)
        for resource_id in {each.resource_id for each in (old, failure) if each}:
            for function, stale in self._stale.items():
                if _judges(function) and self.view.triggers(function, resource_id):
                    stale.add(resource_id)

    def _minding_failures(self, unit: Unit, decision: Record | None) -> Record | None:
        """A failure overrules a verdict, and stands in for one that is missing."""
        function, record_id = unit
        if not _judges(function) or not (failures := self.view.all(APP_ERRORS, record_id)):
            return decision
        if isinstance(decision, Verdict):
            return replace(decision, status=ERROR, reason=failures[0].message)
        for model in function.triggers:
            if record_id in self.view.records[model] and hasattr(model, "status"):
                return Verdict(id=record_id, model=model, status=ERROR, reason=failures[0].message)
        return None

    def _is_orphan(self, record: Record | None) -> bool:
        if isinstance(record, Lease | Interface | NodeError):
            return record.node_id not in self.wants
        return isinstance(record, Switch | NodeHealth) and record.id not in self.wants

    def _decide(self, model: type[Record], record_id: str, record: Record | None) -> None:
        if not self._leading and model in PLACEMENTS:
            return
        if (old := self.view.records[model].get(record_id)) != record:
            self._put(model, record_id, record)
            if model in PLACEMENTS:
                if (model, record_id) not in self.unsaved:
                    self._stored[model, record_id] = old
                self.unsaved[model, record_id] = record

    def _put(self, model: type[Record], record_id: str, record: Record | None) -> bool:
        old = self.view.records[model].get(record_id)
        self.changed.add((model, record_id))
        if not self.view.put(model, record_id, record):
            return False
        for function in self._triggered[model]:
            self._stale[function].add(record_id)
        if self._faults and issubclass(model, Resource):
            # A resource that was changed may well be acceptable now.
            for fault in self.view.all(NODE_ERRORS, record_id):
                if fault.rejected:
                    self._put(NodeError, fault.id, None)
        if model is Node and record:
            self.distribution.add_node(record_id)
        elif model is Node:
            self._forget_node(record_id)
        elif isinstance(news := record or old, NodeError) and news.rejected and news.node_id in self.wants:
            self.distribution.touch(news.node_id).withhold(news.resource_id, record is not None)
        return True

    def _forget_node(self, node_id: str) -> None:
        self.distribution.remove_node(node_id)
        indexes: list[Index[Any]] = [INTERFACES_BY_NODE, FAULTS_BY_NODE, _LEASES_BY_NODE]
        for index in indexes:
            for record_id in self.view.find(index, node_id):
                self._decide(index.model, record_id, None)
        for model in (Switch, NodeHealth):
            self._decide(model, node_id, None)


def _awaits_leases(function: Function) -> bool:
    """These say whether a port is live, so each would otherwise run once more."""
    return _judges(function) or (isinstance(function, App) and function.model is Interface)


def _judges(function: Function) -> bool:
    return isinstance(function, Rule) and function.model is Verdict
