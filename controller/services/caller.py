"""Who is asking. Nothing else looks at a role."""

from dataclasses import dataclass, field

from controller.model.errors import Forbidden
from controller.services.policy import Permission


@dataclass(frozen=True)
class Caller:
    project_id: str
    roles: frozenset[str]
    # Keystone's, with which another service can be asked with the caller's own rights.
    token: str = field(default="", repr=False, compare=False)
    # For the audit trail: Keystone's user, or the id and the description of Baryon's own token.
    user_id: str = field(default="", compare=False)
    user_name: str = field(default="", compare=False)

    @classmethod
    def admin(cls, project_id: str) -> "Caller":
        return cls(project_id, frozenset({"admin"}))

    @property
    def role_names(self) -> list[str]:
        return sorted(self.roles)

    def may(self, permission: Permission, *owners: str) -> bool:
        """`owners` are the projects that own the target."""
        grantees = permission.grantees
        return not self.roles.isdisjoint(grantees.anywhere) or (
            self.project_id in owners and not self.roles.isdisjoint(grantees.as_owner)
        )

    def authorize(self, permission: Permission, *owners: str, why: str = "") -> None:
        if not self.may(permission, *owners):
            why = why or f"Only {permission.grantees.spoken} may do that."
            raise Forbidden(f"rule:{permission.rule} is disallowed by policy. {why}")
