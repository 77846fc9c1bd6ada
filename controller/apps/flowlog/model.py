"""What is to be logged."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from controller.model.declaration import NOBODY, USER, attribute, declare
from controller.model.quota import give_quota
from controller.model.resource import Bare, Resource
from controller.model.values import ANY_CASE, BLANK_IS_NULL, Id, Text

ACCEPT, DROP, ALL = "ACCEPT", "DROP", "ALL"
# The event of an entry that counts the packets that got none.
LEFT_OUT = "LEFT_OUT"
_UPPER_CASE = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


@declare("log")
class Log(Resource):
    """With neither a resource nor a target, it is for all of its project's ports."""

    name: Text = attribute("", create=USER, update=USER, indexed=True)
    resource_type: Annotated[Text, ANY_CASE] = attribute(create=USER, required=True)
    # A group of that type.
    resource_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(None, create=USER, indexed=True)
    target_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(None, create=USER, references="ports")
    event: Annotated[Literal["ACCEPT", "DROP", "ALL"], _UPPER_CASE] = attribute(ALL, create=USER)
    enabled: bool = attribute(True, create=USER, update=USER)

    @property
    def events(self) -> tuple[str, ...]:
        return () if not self.enabled else (ACCEPT, DROP) if self.event == ALL else (self.event,)


@declare("loggable_resource", view=True)
class LoggableResource(Bare):
    project_id: str = attribute("", read=NOBODY)
    type: str = attribute()


give_quota(Log, 10)
