"""What the protos call the things that the declarations name."""

import re

PACKAGE = "baryon.v1"
# The Struct that holds what the core's protos cannot name.
PLUGIN_FIELDS, PLUGIN_RESOURCE = "plugin_fields", "plugin_resource"
EMPTY, MASK, STRUCT = "google.protobuf.Empty", "google.protobuf.FieldMask", "google.protobuf.Struct"
WELL_KNOWN_FILES = {
    EMPTY: "google/protobuf/empty.proto",
    MASK: "google/protobuf/field_mask.proto",
    STRUCT: "google/protobuf/struct.proto",
}


def field_name(api_name: str) -> str:
    return re.sub(r"\W", "_", api_name)


def type_name(snake_case: str) -> str:
    return "".join(word.capitalize() for word in re.split(r"[\W_]", snake_case))
