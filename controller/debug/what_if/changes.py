"""What the requests change, in words, and what of it cannot be judged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from controller.debug.what_if.mentions import NOT_ROUTED, prefixes_in
from controller.debug.what_if.scope import INSTANCES_ON, Scope, meaningful_fields, wholes_of
from controller.debug.what_if.worlds import Records, Worlds
from controller.model.declaration import KINDS
from controller.model.derived import LivePort
from controller.model.judged import Judged
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.port import Port
from controller.model.record import Record
from controller.model.resource import Resource
from controller.pipeline.indexes import GRANTEES


@dataclass(frozen=True, slots=True)
class Change:
    old: Record | None
    new: Record | None
    # For example `port web`.
    subject: str

    @property
    def versions(self) -> list[Record]:
        return [each for each in (self.old, self.new) if each]

    @property
    def record(self) -> Record:
        return self.versions[-1]

    @property
    def fields(self) -> list[str]:
        """Those that an update changes."""
        names = meaningful_fields(self.record) if self.old and self.new else ()
        return [name for name in names if getattr(self.old, name) != getattr(self.new, name)]

    def __str__(self) -> str:
        return f"{self.subject} is {'deleted' if not self.new else 'changed' if self.old else 'created'}"


def list_changes(worlds: Worlds, records: Records) -> list[Change]:
    """Without what only comes or goes with its whole, or is of no interest to a switch."""
    changes = []
    for (model, id_), new in records.items():
        old = worlds.before.view.get(model, id_)
        names, kind = (worlds.after if new else worlds.before).names, KINDS[model].extends or model
        if (old or new) and issubclass(kind, Resource):
            change = Change(old, new, names.of(names.view.get(kind, id_)))
            if change.fields or not (old and new):
                changes.append(change)
    gone = {each.record.id for each in changes if not each.new and isinstance(each.record, Resource)}

    def is_part(record: Record) -> bool:
        return not gone.isdisjoint(wholes_of(record) if isinstance(record, Resource) else [record.id])

    return [each for each in changes if each.new or not is_part(each.record)]


def caveats(worlds: Worlds, change: Change, judged: Mapping[type[Record], Judged]) -> Iterator[str]:
    record, view = change.record, worlds.after.view
    if (known := judged.get(type(record))) is None:
        what = "" if isinstance(record, Resource) else f"the {', '.join(meaningful_fields(record))} of "
        yield f"What {what}{change.subject} does to traffic is not judged."
        return
    attributes = KINDS[type(record)].attributes
    if beyond := [attributes[name].api_name for name in change.fields if name not in known.fields.split()]:
        yield f"A change to the {', '.join(beyond)} of {change.subject} is not judged."
    for caveat in filter(None, map(known.caveat, change.versions)):
        yield f"{_capital(change.subject)} {caveat}, which is not judged."
    old, new = (
        {it for _, it in prefixes_in(each, known.plain)} if each else set()
        for each in (change.old, change.new)
    )
    for prefix in old ^ new:
        if any(prefix.version == each.version and prefix.subnet_of(each) for each in NOT_ROUTED):  # type: ignore[arg-type]
            yield f"Multicast and link-local traffic, which {change.subject} names, is not judged."
    if isinstance(record, Port) and not (change.old or record.trusted or view.get(LivePort, record.id)):
        yield f"{_capital(change.subject)} would run on no node, so its traffic is not judged."


def blind_spots(worlds: Worlds, scope: Scope, changes: list[Change]) -> Iterator[str]:
    """Where other projects come in. It tells no more of them than that something is shared."""
    names, view = worlds.before.names, worlds.before.view

    def is_shared(resource: Resource) -> bool:
        return bool(getattr(resource, "shared", False) or view.find(GRANTEES, resource.id))

    records = [each.record for each in changes]
    wholes = {id_ for each in records for id_ in (each.id, *wholes_of(each), getattr(each, "network_id", ""))}
    instances = [each for each in scope.of(Port) if not each.trusted]
    used = {each.network_id for each in instances} - wholes
    if all(isinstance(each, Port) for each in records):  # a port on a wire changes nothing for the rest of it
        wholes, used = set(), used | {each.network_id for each in instances}
    for resource in filter(None, map(names.by_id, sorted(wholes | used))):
        if not isinstance(resource, Network):
            is_blind = is_shared(resource)
        elif resource.network_type in PROVIDER_TYPES and (
            resource.id in used or not _rewires(resource, records)
        ):
            is_blind = False  # the outside stands for its other hosts
        elif names.for_admin:
            is_blind = resource.external or any(
                each not in scope.keys for each in view.find(INSTANCES_ON, resource.id)
            )
        else:
            is_blind = is_shared(resource) or resource.project_id not in scope.projects
        if is_blind:
            yield f"{_capital(names.of(resource))} is shared, and other projects' traffic is not judged."


def _rewires(network: Network, records: list[Record]) -> bool:
    return any(
        network.id in (each.id, getattr(each, "network_id", "")) and not isinstance(each, Port)
        for each in records
    )


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
