"""Who is asking."""

from dataclasses import dataclass

from controller.model.declaration import ADMIN, USER, Who
from controller.model.errors import Forbidden

ROLES = ("admin", "member", "reader", "service")


@dataclass(frozen=True)
class Caller:
    project_id: str
    roles: frozenset[str]

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles

    @property
    def may_write(self) -> bool:
        return self.is_admin or "member" in self.roles

    @property
    def is_service(self) -> bool:
        """Another part of the cloud, such as Nova. A service's `service_role` says what it may do."""
        return "service" in self.roles

    @classmethod
    def admin(cls, project_id: str) -> "Caller":
        return cls(project_id, frozenset({"admin"}))

    def elevated(self) -> "Caller":
        return self.admin(self.project_id)

    def require_admin(self, deed: str) -> None:
        if not self.is_admin:
            raise Forbidden(f"Only an admin may {deed}.")

    def is_among(self, who: Who) -> bool:
        return who is USER or (who is ADMIN and self.is_admin)

    def acts_for(self, project_id: str) -> bool:
        return self.is_admin or project_id == self.project_id
