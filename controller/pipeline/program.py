"""How apps and rules are declared, and all that they can see.

Both are pure functions. The engine notes what each call read, and calls it again when any of that changes.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

from controller.model.record import Record
from controller.pipeline.audience import Parcel

R = TypeVar("R", bound=Record)
_record_id: Callable[[Any], str] = attrgetter("id")


class Absent(Exception):
    """A record that a function cannot do without is missing, so the function gives nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class Index(Generic[R]):
    """Files each record's `value` under each of its `keys`."""

    model: type[R]
    keys: Callable[[R], Iterable[Hashable]]
    value: Callable[[R], str] = _record_id


class View(Protocol):
    def get(self, model: type[R], record_id: str) -> R | None: ...

    def need(self, model: type[R], record_id: str) -> R:
        """Like `get`, but raises `Absent`."""
        if (record := self.get(model, record_id)) is None:
            raise Absent
        return record

    def find(self, index: Index[R], key: Hashable) -> list[str]:
        """The distinct values under `key`, sorted. A second record with the same value is no change."""

    def all(self, index: Index[R], key: Hashable) -> list[R]:
        """The records under `key`, by id."""
        return [self.need(index.model, record_id) for record_id in self.find(index, key)]


class Snapshot(View, Protocol):
    """The view as the last finished pass left it, whatever pass is under way. It moves on at an `await`."""

    @property
    def records(self) -> Mapping[type[Record], Mapping[str, Any]]:
        """By model and id. Apps cannot scan, since every change would rerun them."""


@dataclass(frozen=True, slots=True, eq=False)
class App(Generic[R]):
    """Turns each record of `model` into parcels. `about` names the resource that they are there for."""

    function: Callable[[View, R], Iterable[Parcel]]
    model: type[R]
    about: Callable[[R], str]
    # Just `model`. A rule may have several.
    triggers: tuple[type[Record], ...]
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Rule(Generic[R]):
    """Decides, for the id of each record of `triggers`, the record of `model` with that id."""

    function: Callable[[View, str], R | None]
    model: type[R]
    triggers: tuple[type[Record], ...]
    name: str


def _name(function: Callable[..., object]) -> str:
    """For example `switching.connect_guest`. A feature's only module of flows goes by the feature's name."""
    module = function.__module__.removesuffix(".flows").removesuffix(".apps")
    return f"{module.rpartition('.')[2]}.{function.__name__}"


def app(
    model: type[R], about: Callable[[R], str] = _record_id
) -> Callable[[Callable[[View, R], Iterable[Parcel]]], App[R]]:
    return lambda function: App(function, model, about, (model,), _name(function))


def rule(model: type[R], *triggers: type[Record]) -> Callable[[Callable[[View, str], R | None]], Rule[R]]:
    return lambda function: Rule(function, model, triggers, _name(function))
