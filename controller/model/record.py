"""The base of every value that the store keeps or the engine sees."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    id: str
    # The fields with the ids of the resources under which `baryon flows` lists its flows too.
    part_of = tuple[str, ...]()


RecordKey = tuple[type[Record], str]
