"""The operator's routes in the OpenAPI document. The engine is never started."""

import json
import re

import pytest
import schemathesis

from controller.engine.engine import Engine
from controller.retry import Backoff
from controller.server import _full_app
from controller.settings import Settings
from tests.support.features import PLUGINS


@pytest.fixture
def app(store):
    return _full_app(Settings(), store, Engine(Settings(), store, PLUGINS), Backoff())


def document_of(app):
    [route] = [route for route in app.routes if route.path == "/openapi.json"]
    return json.loads(route.endpoint().body)


def without_schema(document):
    def is_typed(status, reply):
        schemas = [each["schema"] for each in reply.get("content", {}).values()]
        return status == "204" or (schemas and all("$ref" in schema for schema in schemas))

    return [
        f"{verb} {path}"
        for path, operations in document["paths"].items()
        for verb, operation in operations.items()
        if path.startswith("/baryon/v1/") and "tags" not in operation  # a collection's are made for it
        if not all(is_typed(*each) for each in operation["responses"].items() if each[0] != "default")
    ]


def test_a_route_that_returns_no_dataclass_is_the_only_one_without_a_schema(app):
    @app.get("/baryon/v1/untyped")
    def untyped() -> dict[str, object]:
        return {}

    assert without_schema(document_of(app)) == ["get /baryon/v1/untyped"]


def test_the_document_is_valid_and_whole(app):
    document = document_of(app)
    schemathesis.openapi.from_dict(document).validate()
    served = {route.path.replace(":path", "") for route in app.routes if "/baryon/v1/" in route.path}
    assert served <= document["paths"].keys()
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert {"operator.Trace", "operator.ImportLine"} <= named <= document["components"]["schemas"].keys()
    body = document["paths"]["/baryon/v1/import"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["required"] == ["source", "resources"]
