"""Writes resources with the ids and values that another cloud gave them. A refusal costs no other."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import Inventory
from controller.importing.report import Item
from controller.importing.step import ImportStep
from controller.model.errors import Conflict, Malformed, Refusal
from controller.plugin import Plugins
from controller.services.service import Context
from controller.services.validation import Values
from controller.store.errors import ConstraintViolated


def translate(plugins: Plugins, inventory: Inventory) -> None:
    try:
        for translation in plugins.every(lambda plugin: plugin.import_translations):
            translation(inventory)
    except (AttributeError, KeyError, TypeError) as error:
        raise Malformed(f"The source's resources do not have the form of Neutron's: {error!r}.") from error


class ItemWriter(ABC):
    """A subclass chooses what to write, and keeps account."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @abstractmethod
    def _note_written(self, step: ImportStep, candidate: AcceptedItem, outcome: str) -> None:
        """`outcome` is "created", "updated", or empty if it was already so."""

    @abstractmethod
    def _refuse(self, step: ImportStep, item: Item, refusal: Refusal) -> None: ...

    def _note_displaced(self, step: ImportStep, old: Any, candidate: AcceptedItem) -> None:  # noqa: B027
        """`old` was removed to make room."""

    def _prepare(self, context: Context, step: ImportStep, candidate: AcceptedItem, is_new: bool) -> Values:
        """The values to write. What it writes itself is undone if they are refused."""
        return dict(candidate.values)

    @contextmanager
    def _attempt(self) -> Iterator[Context]:
        try:
            with self._context.tx.attempt() as part:
                yield replace(self._context, tx=part)
        except ConstraintViolated as error:
            raise Conflict("Conflict", f"It clashes with what the target holds: {error}.") from error

    def _create_all(self, step: ImportStep, candidates: Sequence[AcceptedItem]) -> None:
        def key(candidate: AcceptedItem) -> str:
            return step.batch_key(candidate.values)

        for _, group in groupby(sorted(candidates, key=key), key):
            alike = list(group)
            for start in range(0, len(alike), step.batch):
                self._create(step, alike[start : start + step.batch])

    def _create(self, step: ImportStep, candidates: Sequence[AcceptedItem]) -> None:
        """A batch that is refused is halved, until the cause stands alone."""
        if len(candidates) == 1:
            self._insist(step, candidates[0], is_new=True)
            return
        try:
            with self._attempt() as context:
                step.create(context, [dict(each.values) for each in candidates])
        except Refusal:
            self._create(step, candidates[: len(candidates) // 2])
            self._create(step, candidates[len(candidates) // 2 :])
            return
        for each in candidates:
            self._note_written(step, each, "created")

    def _insist(self, step: ImportStep, candidate: AcceptedItem, is_new: bool) -> None:
        write = self._create_one if is_new else self._update
        try:
            write(step, candidate)
        except Refusal as refusal:
            for each in step.lesser(candidate, refusal.message):
                with suppress(Refusal):
                    write(step, each)
                    return
            self._refuse(step, candidate.item, refusal)

    def _create_one(self, step: ImportStep, candidate: AcceptedItem) -> None:
        with self._attempt() as context:
            values = self._prepare(context, step, candidate, is_new=True)
            displaced = step.in_the_way(context, values)
            for old in displaced:
                step.remove(context, old)
            step.create(context, [values])
        for old in displaced:
            self._note_displaced(step, old, candidate)
        self._note_written(step, candidate, "created")

    def _update(self, step: ImportStep, candidate: AcceptedItem) -> None:
        with self._attempt() as context:
            values = self._prepare(context, step, candidate, is_new=False)
            step.update(context, context.service(step.model).get(candidate.id), values)
        self._note_written(step, candidate, "updated" if context.tx.changes else "")
