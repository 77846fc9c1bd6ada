"""What the protos call the things that the declarations name."""

import re

PACKAGE = "baryon.v1"
# The Struct that holds what the core's protos cannot name.
PLUGIN_FIELDS, PLUGIN_RESOURCE = "plugin_fields", "plugin_resource"


def field_name(api_name: str) -> str:
    return re.sub(r"\W", "_", api_name)


def type_name(snake_case: str) -> str:
    return "".join(word.capitalize() for word in re.split(r"[\W_]", snake_case))
