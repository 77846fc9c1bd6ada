"""RBAC policies, and the flags `shared` and `router:external` that stand for them."""

import uuid
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from controller.model.address_scope import AddressScope
from controller.model.declaration import KINDS
from controller.model.errors import Conflict, InvalidInput
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import ROUTER_INTERFACE_PREFIX, TRUSTED_OWNER_PREFIX, Port
from controller.model.rbac_policy import AS_EXTERNAL, AS_SHARED, EVERY_PROJECT, RbacPolicy
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.security_group import SecurityGroupRule
from controller.model.subnetpool import SubnetPool
from controller.services.policy import ADMINS, FOR_PROJECT, to_set
from controller.services.service import Event, Service, on
from controller.services.sharing import SharingService, is_shared_with
from controller.services.validation import Values
from controller.store.tables import rows_of, table_of

_FLAGS = {AS_SHARED: "shared", AS_EXTERNAL: "external"}
_SHARE_WITH_ALL = to_set("rbac_policy:target_tenant", ADMINS)


class RbacPolicyService(Service[RbacPolicy]):
    model = RbacPolicy
    paths = ("/v2.0/rbac-policies",)
    extensions = (
        ("rbac-policies", "RBAC Policies"),
        ("rbac-address-group", "Add address_group type to RBAC"),
        ("rbac-address-scope", "Add address_scope type to RBAC"),
        ("rbac-security-groups", "Add security_group type to network RBAC"),
        ("rbac-subnetpool", "Add subnetpool type to RBAC"),
        ("security-groups-shared-filtering", "Security group filtering on the shared field"),
    )
    operations = frozenset({"list", "show", "create", "update", "delete"})

    def build(self, values: Values) -> RbacPolicy:
        policy = RbacPolicy(**values)
        if policy.action == AS_EXTERNAL and policy.object_type != "network":
            raise InvalidInput("action", f"only a network can have {AS_EXTERNAL}; use {AS_SHARED}")
        return self._checked(policy, "create")

    def revise(self, old: RbacPolicy, values: Values) -> RbacPolicy:
        new = replace(old, **values)
        return new if new == old else self._checked(new, "update")

    def remove(self, resource: RbacPolicy) -> None:
        super().remove(resource)
        self._check_unneeded(resource, "RbacPolicyInUse")
        self._set_flag(resource)

    @on(Event.CREATED, Resource)
    def share_new(self, resource: Resource) -> None:
        if isinstance(resource, RbacPolicy):
            self._set_flag(resource)
        elif self._can_share(type(resource)):
            for action, flag in _FLAGS.items():
                if getattr(resource, flag, False):
                    self._follow_flag(resource, action, True)

    @on(Event.UPDATED, Resource)
    def share_changed(self, old: Resource, new: Resource) -> None:
        if isinstance(old, RbacPolicy):
            self._check_unneeded(old, "RbacPolicyInUse")
            self._set_flag(old)
        elif self._can_share(type(new)):
            for action, flag in _FLAGS.items():
                if (wanted := getattr(new, flag, False)) != getattr(old, flag, False):
                    self._follow_flag(new, action, wanted)

    @on(Event.DELETING, Resource)
    def go_with_object(self, resource: Resource) -> None:
        if self._can_share(type(resource)):
            self.tx.delete(RbacPolicy, [each.id for each in self.tx.find(RbacPolicy, object_id=resource.id)])

    def _can_share(self, model: type[Resource]) -> bool:
        return issubclass(self.context.registry.services.get(model, Service), SharingService)

    def _model_of(self, policy: RbacPolicy) -> type[Resource]:
        models = {
            KINDS[each].singular: each for each in filter(self._can_share, self.context.registry.services)
        }
        if policy.object_type not in models:
            raise InvalidInput(
                "object_type", f"{policy.object_type!r} is not one of {', '.join(sorted(models))}"
            )
        return models[policy.object_type]

    def _checked(self, policy: RbacPolicy, operation: str) -> RbacPolicy:
        target = policy.target_tenant
        shared = self.context.service(self._model_of(policy)).get(policy.object_id)
        if not self.caller.may(FOR_PROJECT, shared.project_id):
            raise InvalidInput(
                "object_id", f"only its own project may share {policy.object_type} {shared.id}"
            )
        if target == EVERY_PROJECT:
            why = "Only an admin may share with every project. Name one as target_tenant."
            self.caller.authorize(_SHARE_WITH_ALL[operation], why=why)
        for twin in self.tx.find(RbacPolicy, object_id=shared.id, action=policy.action, target_tenant=target):
            raise Conflict(
                "DuplicateRbacPolicy", f"An RBAC policy already exists with those values: {twin.id}."
            )
        if isinstance(shared, SubnetPool) and shared.address_scope_id:
            scopes = self.context.elevated().service(AddressScope)
            scope = scopes.get(shared.address_scope_id)
            if scope.project_id != target and not is_shared_with(scopes, scope.id, target):
                raise InvalidInput(
                    "target_tenant", f"share the pool's address scope, {scope.id}, with it first"
                )
        return policy

    def _policies(self, object_id: str, action: str) -> list[RbacPolicy]:
        return self.tx.find(RbacPolicy, object_id=object_id, action=action)

    def _set_flag(self, policy: RbacPolicy) -> None:
        service = self.context.elevated().service(self._model_of(policy))
        shared = service.get(policy.object_id)
        flag: Values = {_FLAGS[policy.action]: any(map(_sets_flag, self._policies(shared.id, policy.action)))}
        service.save(shared, replace(shared, **flag))

    def _follow_flag(self, resource: Resource, action: str, wanted: bool) -> None:
        held = list(filter(_sets_flag, self._policies(resource.id, action)))
        if wanted and not held:
            values: Values = {
                "project_id": resource.project_id,
                "object_type": KINDS[type(resource)].singular,
                "object_id": resource.id,
                "action": action,
            }
            self.tx.insert([RbacPolicy(id=str(uuid.uuid4()), target_tenant=EVERY_PROJECT, **values)])
        elif held and not wanted:
            self.tx.delete(RbacPolicy, [policy.id for policy in held])
            if action == AS_SHARED:  # routers hold an external network themselves
                error = "InvalidSharedSetting" if isinstance(resource, Network) else "RbacPolicyInUse"
                self._check_unneeded(held[0], error)

    def _check_unneeded(self, gone: RbacPolicy, error: str) -> None:
        """Refuse to leave a project using what it may no longer see."""
        model = self._model_of(gone)
        service = self.context.elevated().service(model)
        shared, others = service.get(gone.object_id), self._policies(gone.object_id, gone.action)
        allowed = {shared.project_id, *(policy.target_tenant for policy in others)}
        if any(policy.target_tenant == EVERY_PROJECT for policy in others):
            return
        if gone.target_tenant == EVERY_PROJECT:
            if gone.action == AS_EXTERNAL and isinstance(shared, Network) and shared.is_default:
                message = (
                    f"Network {shared.id} is the default external network, which every project must see."
                )
                raise Conflict(error, f"{message} Unset its is_default first.")
            if isinstance(service, SharingService) and service.users_must_be_named:
                allowed = {policy.target_tenant for policy in others if policy.id != gone.id}
        for project_id in sorted(set(self.tx.scalars(_users(gone, model))) - allowed - {""}):
            if gone.target_tenant in (project_id, EVERY_PROJECT):
                raise Conflict(
                    error,
                    f"The {gone.object_type} {gone.object_id} must stay shared with project {project_id}, "
                    "which still uses it. End that use, or add a policy for that project first.",
                )


def _sets_flag(policy: RbacPolicy) -> bool:
    """Any policy makes a network external, and only `*` shares."""
    return policy.action == AS_EXTERNAL or policy.target_tenant == EVERY_PROJECT


def _users(policy: RbacPolicy, shared: type[Resource]) -> Any:
    """The projects that have something which depends on the policy's object."""
    ports, id_ = table_of(Port).c, policy.object_id

    def having(model: type[Resource], field: str, values: Any = (id_,)) -> sa.Select[Any]:
        columns = table_of(model).c
        return sa.select(columns.project_id).where(columns[field].in_(values))

    match policy.object_type:
        case "network" if policy.action == AS_EXTERNAL:
            gateways = having(Router, "gw_port_id", sa.select(ports.id).where(ports.network_id == id_))
            return gateways.union(having(FloatingIp, "floating_network_id"))
        case "network":
            owned_by = ports.device_owner.startswith
            return having(Port, "network_id").where(
                ~owned_by(TRUSTED_OWNER_PREFIX) | owned_by(ROUTER_INTERFACE_PREFIX)
            )
        case "security_group":
            rows = rows_of(Port, "security_groups").c
            members = having(Port, "id", sa.select(rows.owner_id).where(rows.value == id_))
            return members.union(having(SecurityGroupRule, "remote_group_id"))
    # Any other kind is used by whatever declares a reference to it.
    users = [having(shared, "id", ())]  # a union cannot be of nothing
    for kind in KINDS.values():
        for field in (each for each in kind.stored if each.references == KINDS[shared].plural):
            columns = table_of(kind.model).c
            referring = sa.select(columns.id).where(columns[field.name] == id_)
            users.append(having(kind.extends or kind.model, "id", referring))
    return sa.union(*users)
