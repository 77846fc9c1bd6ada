"""Permissions: the rules of Neutron's policy, each with those whom it lets in."""

from dataclasses import dataclass

from controller.model.declaration import Attribute

ROLES = ("admin", "member", "reader", "service")


@dataclass(frozen=True)
class Grantees:
    # For a refusal.
    spoken: str
    # The roles that are enough in any project, and those that are enough in one that owns the target.
    anywhere: tuple[str, ...]
    as_owner: tuple[str, ...] = ()


ADMINS = Grantees("an admin", ("admin",))
ADMINS_AND_SERVICES = Grantees("an admin or a service", ("admin", "service"))
MEMBERS = Grantees("a member of the project that owns it", ("admin",), ("member",))
OWNERS = Grantees("the project that owns it", ("admin",), ROLES)
NETWORK_OWNERS = Grantees("the project that owns the network", ("admin",), ROLES)
OWNERS_AND_SERVICES = Grantees(OWNERS.spoken, ("admin", "service"), ROLES)
EVERYONE = Grantees("a user", ROLES)


@dataclass(frozen=True)
class Permission:
    # Neutron's or Octavia's name for the rule. Where neither has one, it is made in their manner.
    rule: str
    grantees: Grantees

    def for_field(self, field: Attribute) -> "Permission":
        """What a field that is declared `ADMIN` needs besides this."""
        return Permission(f"{self.rule}:{field.api_name.replace('.', ':')}", ADMINS)


def to_set(field: str, grantees: Grantees) -> dict[str, Permission]:
    """By operation, for a field that is restricted only in some values or places. `field` is KIND:NAME."""
    return {operation: Permission(f"{operation}_{field}", grantees) for operation in ("create", "update")}


# Neutron's two base rules, for what it has no other name for.
ACROSS_PROJECTS = Permission("context_is_admin", ADMINS)
FOR_PROJECT = Permission("admin_or_owner", OWNERS)

OPERATE = Permission("baryon:operate", ADMINS)
TRACE = Permission("baryon:trace", OWNERS)
READ_AUDIT = Permission("baryon:audit", OWNERS)
# Nova's own account speaks for every project.
UNTHROTTLED = Permission("baryon:unthrottled", ADMINS_AND_SERVICES)
SERVICE_API = Permission("service_api", Grantees("a service", ("service",)))
