"""The calls to Keystone by which Tempest gives each class of tests its own projects and users."""

import uuid
from dataclasses import replace

from tests.support.identity import Account, Identity

_ROLES = {"admin": ("admin", "member", "reader"), "member": ("member", "reader"), "reader": ("reader",)}


class IdentityWithSignUp(Identity):
    def __init__(self):
        super().__init__()
        self._names = {}  # of projects, by id

    def answer(self, verb, path, headers, body):
        match verb, path.strip("/").split("/")[1:]:
            case "POST", ["projects"]:
                self._names[id_ := uuid.uuid4().hex] = body["project"]["name"]
                return 201, {"project": body["project"] | {"id": id_}}, None
            case "GET", ["projects", id_]:
                return 200, {"project": {"id": id_, "name": self._names[id_]}}, None
            case "POST", ["users"]:
                name = body["user"]["name"]
                self._accounts[name] = Account(name, body["user"]["password"], "", "", ())
                return 201, {"user": {"id": name, "name": name}}, None
            case "DELETE", ["users", name]:
                del self._accounts[name]
                return 204, None, None
            case "GET", ["users"]:
                return 200, {"users": [{"id": body["name"], "name": body["name"]}]}, None
            case "GET", ["roles"]:
                roles = [role for role in _ROLES if body.get("name", role) == role]
                return 200, {"roles": [{"id": role, "name": role} for role in roles]}, None
            case "POST", ["roles"]:
                return 201, {"role": body["role"] | {"id": body["role"]["name"]}}, None
            case "DELETE", ["roles", _]:
                return 204, None, None
            case "PUT", ["projects", id_, "users", name, "roles", role]:
                user = self._accounts[name]
                self._accounts[name] = replace(
                    user,
                    project_id=id_,
                    project_name=self._names[id_],
                    roles=(*{*user.roles, *_ROLES.get(role, [role])},),
                )
                return 204, None, None
        return super().answer(verb, path, headers, body)
