"""Every resource, method, reference and admin's field that is declared, over REST and over gRPC."""

import dataclasses
from functools import partial

import pytest

from controller.api.grpc.names import type_name
from controller.api.surface import public_fields
from controller.model.declaration import ADMIN, KINDS, NOBODY, USER, item_type, plain_type
from tests.support.doors import OK, routes_of
from tests.support.features import REGISTRY
from tests.support.guarded import guarded_server
from tests.support.plugins import from_plugins
from tests.support.samples import BY_COLLECTION, MODELS, hints_of, id_of, least_of, some_value

pytestmark = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
DENIED = {403, 404}
# With a resource of project red in view.
CALLERS = {
    "stranger": ("blue", "member"),
    "reader": ("red", "reader"),
    "service": ("nova", "service"),
    "member": ("red", "member"),
    "admin": ("ops", "admin"),
}
# Neutron's and Octavia's policies, stated apart from the services: who besides an admin reads, and writes.
USUAL = "reader member", "member"
POLICIES = {
    "network": ("reader member service", "member"),
    "subnet": ("reader member service", "member"),
    "port": ("reader member service", "member service"),
    "loadbalancer.Failover": ("", ""),
    **dict.fromkeys(["loadbalancer_flavor_profile", "loadbalancer_zone_profile"], ("", "")),
    "quota": ("reader member", ""),
    "network_ip_availability": ("service", ""),
    **dict.fromkeys(["agent", "node", "network.ListDhcpAgents", "router.ListL3Agents"], ("", "")),
    **{
        f"port.{method}": ("service", "service")
        for method in (
            "ListBindings",
            *(f"{verb}Binding" for verb in ("Show", "Create", "Update", "Activate", "Delete")),
        )
    },
    **dict.fromkeys(
        [
            *("availability_zone", "default_security_group_rule", "floatingip_pool", "service_provider"),
            *("loadbalancer_flavor", "loadbalancer_zone"),
        ],
        ("stranger reader member service", ""),
    ),
    **{kind: who for policies in from_plugins("POLICIES") for kind, who in policies.items()},
}
# Their ids are those of projects, so there is nothing to hide behind a 404.
BY_PROJECT = {"quota", "auto_allocated_topology"}
# Octavia does not hide that another project's exists.
OCTAVIAS = {"loadbalancer", "listener", "pool", "member", "healthmonitor", "l7policy", "l7rule"}


def entitled(model, reads, method=""):
    kind = KINDS[model].singular
    return {"admin", *POLICIES.get(f"{kind}.{method}", POLICIES.get(kind, USUAL))[not reads].split()}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with guarded_server(tmp_path_factory.mktemp("server")) as guarded:
        yield guarded


@pytest.fixture(params=["rest", pytest.param("grpc", marks=pytest.mark.repeat)])
def enter(request, guarded):
    return getattr(guarded, request.param)


@pytest.fixture(scope="module")
def red(guarded):
    return guarded.samples("red")


@pytest.fixture(scope="module")
def blue(guarded):
    return guarded.samples("blue")


def attempts(model, samples):
    """For each method, whether it only reads, and the place and body of a request that its owner may make."""
    existing, routes = samples.make(model), routes_of(model)
    bodies = {name: {"tags": ["t"]} for name in routes if name.endswith("Tags")}
    for field in [each for each in public_fields(model) if each.update is not NOBODY][:1]:
        bodies["Update"] = {field.api_name: some_value(field.accepts or field.annotation)}
    for action in REGISTRY.services[model].actions():
        bodies[type_name(action.name)] = some_value(action.takes) if action.takes else None
    for method in sorted(routes, key=lambda method: method == "Delete"):
        where, body = existing, bodies.get(method)
        if method.endswith("Create"):
            where, body = samples.request(model)
            if KINDS[model].attributes["project_id"].create is USER:
                body["project_id"] = "red"  # anyone may create in a project of their own
            body = [body] if method == "BatchCreate" else body
        yield method, routes[method][0] == "GET", where, body


def shows(outcome, where):
    found = outcome.value if isinstance(outcome.value, list) else [where]
    return outcome.status == OK and where["id"] in map(id_of, found)


def test_only_those_with_the_right_project_and_role_get_in(model, enter, red):
    for method, reads, where, body in attempts(model, red):
        allowed, refusals = entitled(model, reads, method), {}
        assert enter().call(model, method, where, body).status == 401, method
        for name in CALLERS.keys() - allowed:
            refusals[name] = refusal = enter(*CALLERS[name]).call(model, method, where, body)
            expected = {OK, *DENIED} if method == "List" else DENIED
            if name == "stranger" and method.endswith("Create"):
                expected = {400, *DENIED}
            elif name == "stranger" and method != "List" and "member" in allowed:
                expected = {403} if KINDS[model].singular in BY_PROJECT | OCTAVIAS else {404}
            assert refusal.status in expected and not shows(refusal, where), (method, name, refusal)

        # A write can be made only once, so it goes to the least entitled.
        for name in [each for each in CALLERS if each in allowed][: None if reads else 1]:
            outcome = enter(*CALLERS[name]).call(model, method, where, body)
            if reads and not body:
                assert shows(outcome, where), (method, name, outcome)
            elif method in {type_name(each.name) for each in REGISTRY.services[model].actions()}:
                # A sample body means little to an action. It is enough that they get further than the rest.
                assert outcome.status < 500 and outcome not in refusals.values(), (method, name, outcome)
            else:
                outcome.ok()


def references(name, annotation, declared=None):
    """Each model that a value can name, by declaration or by the field's name, and how to name one."""
    plain, item = plain_type(annotation), item_type(annotation)
    stem = name.removesuffix("_id").removesuffix("_ids")
    named = [model for kind, model in MODELS.items() if stem != name and f"_{stem}".endswith(f"_{kind}")]
    if item:
        for model, naming in references(name, item, declared):
            yield model, lambda id_, naming=naming: [naming(id_)]
    elif dataclasses.is_dataclass(plain):
        for inner, hint in hints_of(plain).items():
            for model, naming in references(inner, hint):
                yield (
                    model,
                    partial(lambda key, naming, id_: least_of(plain) | {key: naming(id_)}, inner, naming),
                )
    elif declared or named:
        yield BY_COLLECTION[declared] if declared else named[0], lambda id_: id_


def ways_to_refer(model):
    routes = routes_of(model)
    for field in public_fields(model):
        polymorphic = "networks" if field.name == "object_id" else None
        declared = field.references or polymorphic or (field.rows and field.rows.references.get("value"))
        for method in {"Create", "Update"} & routes.keys():
            if getattr(field, method.lower()) is USER:
                for target, naming in references(field.name, field.accepts or field.annotation, declared):
                    yield method, target, partial(lambda key, f, id_: {key: f(id_)}, field.api_name, naming)
    for action in REGISTRY.services[model].actions():
        for target, naming in references("body", action.takes or dict):
            yield type_name(action.name), target, naming


def test_another_projects_resource_is_refused_like_one_that_does_not_exist(model, enter, red, blue):
    absent = "00000000-0000-4000-8000-000000000404"
    for method, target, naming in ways_to_refer(model) if "member" in entitled(model, reads=False) else ():
        if KINDS[target].singular in ("flavor", "loadbalancer_flavor"):  # it is everyone's
            continue
        theirs = red.make(target)["id"]
        where, body = blue.request(model) if method == "Create" else (blue.make(model), {})
        # It goes beside the sample's optional references, and also in their place.
        fields, statuses = KINDS[model].by_api_name, set()
        alone = {name: body[name] for name in body if fields[name].required or not name.endswith("_id")}
        for rest in [body] if alone == body else [body, alone]:
            refusal, miss = (
                enter("blue").call(model, method, where, rest | naming(id_)) for id_ in (theirs, absent)
            )
            assert refusal.status in {400, *DENIED}, (method, naming(theirs), refusal)
            if KINDS[target].singular not in OCTAVIAS:
                assert (refusal.status, refusal.value.replace(theirs, absent)) == (miss.status, miss.value)
            statuses.add(refusal.status)
        assert statuses & DENIED, (method, naming(theirs), refusal)


def test_an_admins_fields_are_neither_set_nor_seen_by_a_member(model, enter, red):
    existing, routes = red.make(model), routes_of(model)
    for field in public_fields(model):
        for method in {"Create", "Update"} & routes.keys():
            if getattr(field, method.lower()) is ADMIN:
                where, body = red.request(model) if method == "Create" else (existing, {})
                value = some_value(field.accepts or field.annotation, other_than=field.default)
                refusal = enter("red").call(model, method, where, body | {field.api_name: value})
                assert refusal.status in ({403} if "member" in entitled(model, reads=True) else DENIED), (
                    field.name
                )
    if "Get" in routes and "member" in entitled(model, reads=True, method="Get"):
        seen = enter("red").call(model, "Get", existing).ok()
        assert not [
            each.name for each in public_fields(model) if each.read is not USER and each.api_name in seen
        ]


def test_rest_and_grpc_show_the_same(model, guarded, red):
    def said(value, *left_out):
        """gRPC leaves out what is null or empty, has no tenant_id, and keeps lengths as numbers."""
        if isinstance(value, dict):
            return {
                key: int(each) if key.endswith("_prefixlen") else said(each)
                for key, each in value.items()
                if each not in (None, []) and key not in ("tenant_id", *left_out)
            }
        return [said(each, *left_out) for each in value] if isinstance(value, list) else value

    where, method = red.make(model), "Get" if "Get" in routes_of(model) else "List"
    for _ in range(20):  # the engine may change a new resource between the two
        rest, grpc = (
            door("ops", "admin").call(model, method, where) for door in (guarded.rest, guarded.grpc)
        )
        if rest == guarded.admin.call(model, method, where):
            break
    service = REGISTRY.services[model]
    rest_omits = service.listed_only if method == "Get" else service.unlisted
    assert said(rest.ok()) == said(grpc.ok(), *rest_omits)
