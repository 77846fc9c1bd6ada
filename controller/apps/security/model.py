"""What the engine works out from a security group's rules."""

from dataclasses import dataclass

from controller.model.record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class Remotes(Record):
    """The groups and address groups that a security group's rules name. The id is the group's."""

    # By remote, the key of the oldest rule that names it.
    first_rule_keys: dict[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Reference(Record):
    """A security group names a remote. The id and the key are those of its oldest rule that does."""

    key: int
    remote_id: str
