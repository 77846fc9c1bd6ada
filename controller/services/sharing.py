"""The base of the services whose resources an RBAC policy can share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa

from controller.model.rbac_policy import AS_SHARED, EVERY_PROJECT, RbacPolicy
from controller.services.service import R, Service
from controller.services.validation import parse
from controller.store.tables import table_of
from controller.store.transaction import Condition


class SharingService(Service[R]):
    """The stored `shared` means shared with all. A caller sees it true if it is shared with them."""

    # Whether sharing with all can end only once each user, the owner too, has a policy that names it.
    users_must_be_named: ClassVar[bool] = False

    def shared_with_caller(self) -> Condition:
        return self.table.c.id.in_(granted(self))

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name != "shared":
            return None
        return either(self.table.c.id.in_(granted(self, AS_SHARED)), name, texts)

    def as_seen(self, resources: Sequence[R]) -> Sequence[R]:
        shared = set(self.tx.scalars(granted(self, AS_SHARED)))
        change: dict[str, Any] = {"shared": True}
        return [replace(each, **change) if each.id in shared else each for each in resources]


def granted(
    service: Service[Any], action: str | None = None, project_id: str | None = None
) -> sa.Select[Any]:
    """The ids of the service's resources that policies open to a project, by default the caller's."""
    policies = table_of(RbacPolicy).c
    return sa.select(policies.object_id).where(
        policies.target_tenant.in_((project_id or service.caller.project_id, EVERY_PROJECT)),
        policies.object_type == service.kind.singular,
        *([policies.action == action] if action else []),
    )


def is_shared_with(service: Service[Any], id_: str, project_id: str) -> bool:
    wanted = granted(service, AS_SHARED, project_id).where(table_of(RbacPolicy).c.object_id == id_)
    return bool(service.tx.scalars(wanted))


def either(condition: Condition, name: str, texts: Sequence[str]) -> Condition:
    """A filter whose values say whether the condition must hold."""
    values = {parse(bool, text, name) for text in texts}
    return sa.or_(*(condition if wanted else ~condition for wanted in values))
