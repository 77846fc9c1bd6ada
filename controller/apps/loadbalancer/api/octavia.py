"""Where Octavia's REST differs from Neutron's: its versions, providers, sorting and errors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fastapi import FastAPI, Request, Response

from controller.api.rest.call import Call, base_url
from controller.api.rest.replies import json_reply
from controller.api.rest.routes import Routes
from controller.apps.loadbalancer.api.base import OCTAVIA_ROOT, octavia_paths, octavia_rule
from controller.apps.loadbalancer.api.offers import FlavorData, ZoneData, capabilities
from controller.apps.loadbalancer.api.quotas import serve_quotas
from controller.apps.loadbalancer.values import OWN_PROVIDER, PROVIDERS
from controller.model.errors import InvalidInput, NotFound
from controller.services.listing import Query
from controller.services.policy import ADMINS, MEMBERS, Permission
from controller.settings import Settings

# Clients leave out, in silence, what the last version lacks. Of these, amphorae and SCTP are refused by name.
# 2.30 adds only members behind SR-IOV.
_NEWEST_MINOR = 29
DESCRIPTION = "Flows and haproxy"
_CAPABILITIES = {"flavor": FlavorData, "availability_zone": ZoneData}
# openstacksdk also asks the address that the list links to.
_VERSION_PATHS = (OCTAVIA_ROOT, f"{OCTAVIA_ROOT}/v2", f"{OCTAVIA_ROOT}/v2.0")


def _review_query(query: Query) -> Query:
    """Octavia's own way to sort is `sort=KEY:DIRECTION,KEY`."""
    filters, order = dict(query.filters), list(query.order)
    for term in filter(None, ",".join(filters.pop("sort", ())).split(",")):
        key, _, direction = (each.strip() for each in term.partition(":"))
        if direction.lower() not in ("", "asc", "desc"):
            raise InvalidInput("sort", f"the direction of {key!r} must be asc or desc")
        order.append((key, direction.lower() != "desc"))
    return replace(query, filters=filters, order=order)


def _review_body(call: Call, body: object) -> None:
    if call.request.method == "POST" and isinstance(body, dict) and body.get("project_id"):
        creating = Permission(octavia_rule(call.singular, "create"), MEMBERS)
        call.request.state.caller.authorize(creating, body["project_id"])
    if call.request.method == "POST" and call.singular == "loadbalancer":
        _check_provider(call, body)
    elif call.request.method == "PUT" and isinstance(body, dict) and call.flag("additive_only"):
        body["additive_only"] = True


def _fault(status: int, message: str) -> dict[str, object]:
    return {"faultcode": "Client" if status < 500 else "Server", "faultstring": message, "debuginfo": None}


def _check_provider(call: Call, body: object) -> None:
    """A client that names Octavia's providers beside Neutron's API has taken that one's version too."""
    if _is_at_own_endpoint(call.request):
        return
    for balancer in body if isinstance(body, list) else [body]:
        provider = balancer.get("provider") if isinstance(balancer, dict) else None
        if isinstance(provider, str) and provider.strip().lower() != OWN_PROVIDER:
            endpoint = base_url(call.settings, call.request) + OCTAVIA_ROOT
            raise InvalidInput(
                "provider",
                f"only {OWN_PROVIDER} is served at this path. For {', '.join(PROVIDERS[1:])}, register "
                f"{endpoint} as the endpoint of the service load-balancer",
            )


def _serve(app: FastAPI, settings: Settings) -> None:
    async def octavia_versions(request: Request) -> Response:
        links = [{"rel": "self", "href": f"{base_url(settings, request)}{OCTAVIA_ROOT}/v2"}]
        versions = [
            {
                "id": f"v2.{minor}",
                "status": "CURRENT" if minor == _NEWEST_MINOR else "SUPPORTED",
                "links": links,
            }
            for minor in range(_NEWEST_MINOR + 1)
        ]
        return json_reply({"versions": versions})

    for path in _VERSION_PATHS:
        app.add_api_route(path, octavia_versions)
    for path in octavia_paths("providers"):
        app.add_api_route(path, partial(_list_providers, settings), name="providers")
        for kind in _CAPABILITIES:
            listing = partial(_list_capabilities, settings, kind)
            app.add_api_route(f"{path}/{{provider}}/{kind}_capabilities", listing, name="capabilities")
    serve_quotas(app, settings)


def _providers(request: Request) -> Sequence[str]:
    return PROVIDERS if _is_at_own_endpoint(request) else [OWN_PROVIDER]


async def _list_providers(settings: Settings, request: Request) -> Response:
    described = [{"name": name, "description": DESCRIPTION} for name in _providers(request)]
    return json_reply({"providers": Call(settings, request, b"").chosen_fields(described)})


async def _list_capabilities(settings: Settings, kind: str, provider: str, request: Request) -> Response:
    rule = octavia_rule(f"provider-{kind.replace('_', '-')}", "get_all")
    request.state.caller.authorize(Permission(rule, ADMINS))
    if provider not in _providers(request):
        raise NotFound("ProviderNotFound", f"Provider {provider!r} could not be found.")
    asked = request.query_params
    found = [
        each
        for each in capabilities(_CAPABILITIES[kind])
        if all(asked.get(name, value) == value for name, value in each.items())
    ]
    return json_reply({f"{kind}_capabilities": Call(settings, request, b"").chosen_fields(found)})


def _is_at_own_endpoint(request: Request) -> bool:
    return bool(request.scope["path"].startswith(OCTAVIA_ROOT))


ROUTES = Routes(
    add=_serve,
    open_paths=_VERSION_PATHS,
    prefixes=(OCTAVIA_ROOT, *octavia_paths("")),
    service_type="load-balancer",
    root=OCTAVIA_ROOT,
    review_query=_review_query,
    review_body=_review_body,
    error_fields=_fault,
)
