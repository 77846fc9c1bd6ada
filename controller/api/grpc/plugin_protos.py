"""A plugin's gRPC services. They are described as the server starts, so a plugin needs no compiler.

Its `api.proto` is for clients, and keeps each field's number.
"""

from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from controller.api.grpc.names import PACKAGE, WELL_KNOWN_FILES
from controller.api.grpc.proto_file import numbers_in, write_file
from controller.api.grpc.protos import IMPORTS, plugin_api
from controller.installed import folder_of
from controller.services.service import Registry


def proto_path(plugin: str) -> Path:
    return folder_of(plugin) / "api.proto"


def proto_text(plugin: str, registry: Registry) -> str:
    """Empty for a plugin without services."""
    messages, services = plugin_api(plugin, registry)
    earlier = numbers_in(proto_path(plugin).read_text() if proto_path(plugin).exists() else "")
    return write_file(messages, earlier, IMPORTS, services, f"{PACKAGE}.{plugin}") if services else ""


@cache
def describe(plugin: str, registry: Registry) -> list[Any]:
    """The descriptor of each service. The core's protos must have been imported."""
    messages, services = plugin_api(plugin, registry)
    numbers, own = numbers_in(proto_text(plugin, registry)), {message.name for message in messages}
    file = FileDescriptorProto(
        name=f"baryon/v1/{plugin}/api.proto",
        package=f"{PACKAGE}.{plugin}",
        syntax="proto3",
        dependency=[*IMPORTS, *WELL_KNOWN_FILES.values()],
    )

    def full_name(name: str) -> str:
        return f".{name}" if "." in name else f".{file.package if name in own else PACKAGE}.{name}"

    for message in messages:
        described = file.message_type.add(name=message.name)
        for each in message.fields:
            label, _, kind = each.type.rpartition(" ")
            number = numbers[message.name].given[each.declaration]
            field = described.field.add(name=each.name, number=number)
            field.label = field.LABEL_REPEATED if label == "repeated" else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, full_name(kind)
            if label == "optional":
                field.proto3_optional, field.oneof_index = True, len(described.oneof_decl)
                described.oneof_decl.add(name=f"_{each.name}")
    for name, rpcs in services.items():
        service = file.service.add(name=name)
        for rpc in rpcs:
            service.method.add(
                name=rpc.name, input_type=full_name(rpc.request), output_type=full_name(rpc.reply)
            )
    return list(
        descriptor_pool.Default().AddSerializedFile(file.SerializeToString()).services_by_name.values()
    )
