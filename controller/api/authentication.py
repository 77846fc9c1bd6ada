"""Works out who is calling."""

from collections.abc import Mapping

from controller.model.values import Text
from controller.services.caller import Caller
from controller.services.validation import parse
from controller.settings import Settings


def authenticate(settings: Settings, headers: Mapping[str, str]) -> Caller:
    """With auth `none`, everyone is an admin, in the default project unless they name one."""
    project = headers.get("x-project-id") or headers.get("x-tenant-id") or settings.default_project
    return Caller(parse(Text, project, "X-Project-Id"), frozenset({"admin"}))
