"""Where Octavia's REST differs from Neutron's: its versions, its providers and its errors."""

from fastapi import FastAPI, Request, Response

from controller.api.rest.call import Call, base_url
from controller.api.rest.replies import json_reply
from controller.api.rest.routes import Routes
from controller.apps.loadbalancer.api.base import OCTAVIA_ROOT, octavia_paths
from controller.apps.loadbalancer.values import OWN_PROVIDER, PROVIDERS
from controller.model.errors import InvalidInput
from controller.settings import Settings

# Clients leave out, in silence, what the last version lacks: source ranges came with 2.12. Of 2.0 to 2.13,
# what docs/load-balancers.md does not offer is refused by name. 2.14 to 2.21 add nothing that Baryon has.
_NEWEST_MINOR = 13
# openstacksdk also asks the address that the list links to.
_VERSION_PATHS = (OCTAVIA_ROOT, f"{OCTAVIA_ROOT}/v2", f"{OCTAVIA_ROOT}/v2.0")


def _review_body(call: Call, body: object) -> None:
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
        app.add_api_route(path, _list_providers)


async def _list_providers(request: Request) -> Response:
    names = PROVIDERS if _is_at_own_endpoint(request) else [OWN_PROVIDER]
    return json_reply(
        {"providers": [{"name": name, "description": "haproxy on a node with a shim"} for name in names]}
    )


def _is_at_own_endpoint(request: Request) -> bool:
    return bool(request.scope["path"].startswith(OCTAVIA_ROOT))


ROUTES = Routes(
    add=_serve,
    open_paths=_VERSION_PATHS,
    prefixes=(OCTAVIA_ROOT, *octavia_paths("")),
    service_type="load-balancer",
    root=OCTAVIA_ROOT,
    review_body=_review_body,
    error_fields=_fault,
)
