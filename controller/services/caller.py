"""Who is asking."""

from dataclasses import dataclass

from controller.model.declaration import ADMIN, USER, Who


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

    def is_among(self, who: Who) -> bool:
        return who is USER or (who is ADMIN and self.is_admin)

    def acts_for(self, project_id: str) -> bool:
        return self.is_admin or project_id == self.project_id
