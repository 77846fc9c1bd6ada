"""Schemathesis, led by the served document. The API runs with no engine, so no made-up node is dialled."""

import os
from contextlib import suppress

import httpx
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from controller.model.declaration import KINDS
from tests.support.doors import Rest
from tests.support.features import REGISTRY
from tests.support.samples import MODELS, Samples

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))


def with_real_ids(value, ids, name=""):
    """Made-up ids would all end at a 404."""
    if isinstance(value, dict):
        return {key: with_real_ids(each, ids, key) for key, each in value.items()}
    if isinstance(value, list):
        return [with_real_ids(each, ids, name) for each in value]
    real = [id_ for kind, id_ in ids.items() if f"_{name}".endswith((f"_{kind}_id", f"_{kind}s"))]
    return real[0] if real and isinstance(value, str) else value


def test_the_document_is_valid_and_has_every_route(api, listener):
    document = api.call("GET", "/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    aliases = tuple(
        path for service in REGISTRY.services.values() for path in (*service.paths[1:], *service.shortcuts)
    )
    for path in {route.path.replace(":path", "") for route in listener.app.routes} - document["paths"].keys():
        assert path.startswith((*aliases, "/openapi.json")) or "NotOffered" in api.get(path).text, path
    port = document["components"]["schemas"]["PortCreate"]
    assert (port["required"], port["properties"]["name"]["maxLength"]) == (["network_id"], 255)


def test_no_generated_request_gets_a_500_or_a_reply_that_is_not_described(api, thinned):
    door = Rest(api)
    samples = Samples("default", door, door)
    places = {KINDS[model].plural: samples.make(model) for model in MODELS.values()}
    ids = {kind: places[KINDS[model].plural]["id"] for kind, model in MODELS.items()}
    schema = schemathesis.openapi.from_dict(api.call("GET", "/openapi.json"))
    operations = thinned(each.ok() for each in schema.get_all_operations())
    statuses = []

    def send(case):
        place = places.get(next(iter(case.operation.tags or ()), None), {})
        case.path_parameters = {name: place.get(name, value) for name, value in case.path_parameters.items()}
        case.body = with_real_ids(case.body, ids)
        if str(case.headers.get("If-Match")).startswith("revision_number="):
            del case.headers["If-Match"]  # a made-up revision would end at a 412
        reply = case.call(base_url=str(api.base_url), proxies={"http": ""})
        statuses.append(reply.status_code)
        assert reply.status_code != 500, (case.method, case.formatted_path, case.query, case.body)
        case.validate_response(reply, checks=[status_code_conformance, response_schema_conformance])

    quick = settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for operation in sorted(operations, key=lambda each: each.method.upper() == "DELETE"):
        if "/tags" in operation.path and "/networks/" not in operation.path:
            continue  # one piece of code serves them all
        for mode in GenerationMode:
            with suppress(Unsatisfiable):  # some operations have no way to be wrong
                quick(given(operation.as_strategy(mode))(send))()
    assert sum(httpx.codes.is_success(each) for each in statuses) > len(operations) / 2
