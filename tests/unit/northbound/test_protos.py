from controller.api.grpc.__main__ import committed
from controller.api.grpc.plugin_protos import proto_path, proto_text
from controller.api.grpc.proto_file import Field, Message, numbers_in, write_file
from controller.api.grpc.protos import generate
from controller.settings import Settings
from tests.support.features import REGISTRY


def test_the_protos_are_those_of_the_declarations():
    assert committed() == generate(REGISTRY, committed()), "Run: ./run generate"
    for plugin in Settings().plugins:
        assert proto_path(plugin).read_text() == proto_text(plugin, REGISTRY), (
            f"Run it with --plugin {plugin}"
        )


def test_a_fields_number_is_never_changed_or_given_to_another():
    text = ""

    def next_version(*declarations):
        nonlocal text
        fields = [Field(*each.rsplit(" ", 1)) for each in declarations]
        text = write_file([Message("Probe", fields)], numbers_in(text))
        return numbers_in(text)["Probe"].given

    assert next_version("string a", "bool b") == {"string a": 1, "bool b": 2}
    assert next_version("int64 c", "bool b", "optional string a") == {
        "int64 c": 3,
        "bool b": 2,
        "string a": 1,
    }
    assert next_version("string a", "repeated bool b") == {"string a": 1, "repeated bool b": 4}
    assert next_version("string a") == {"string a": 1}
    assert next_version("string a", "int64 d") == {"string a": 1, "int64 d": 5}
    assert "reserved 2;\n  reserved 3;\n  reserved 4;" in text
