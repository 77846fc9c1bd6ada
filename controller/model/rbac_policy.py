"""Lets one project, or all, use a resource of another."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from controller.model.declaration import USER, attribute, declare
from controller.model.resource import Bare
from controller.model.values import ANY_CASE, Id, Text

EVERY_PROJECT = "*"
AS_SHARED, AS_EXTERNAL = "access_as_shared", "access_as_external"

# The singular of a kind that can be shared.
ObjectType = Annotated[
    Text,
    BeforeValidator(lambda value: value.lower().replace("-", "_") if isinstance(value, str) else value),
    Field(examples=["network", "security_group"]),
]


@declare(
    "rbac_policy",
    "rbac_policies",
    unique=(("object_id", "action", "target_tenant"),),
    indexes=(("target_tenant", "object_type"),),
)
class RbacPolicy(Bare):
    object_type: ObjectType = attribute(create=USER, required=True)
    object_id: Id = attribute(create=USER, required=True)
    action: Annotated[Literal["access_as_shared", "access_as_external"], ANY_CASE] = attribute(
        create=USER, required=True
    )
    target_tenant: Annotated[Text, Field(min_length=1)] = attribute(create=USER, update=USER, required=True)
