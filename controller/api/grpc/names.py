"""What the protos call the things that the declarations name."""

import re

PACKAGE = "baryon.v1"


def field_name(api_name: str) -> str:
    return re.sub(r"\W", "_", api_name)


def type_name(snake_case: str) -> str:
    return "".join(word.capitalize() for word in re.split(r"[\W_]", snake_case))
