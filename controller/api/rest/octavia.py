"""The parts of Octavia's API that are no collection of Baryon's."""

from functools import partial

from fastapi import FastAPI, Request, Response

from controller.api.rest.replies import json_reply
from controller.model.errors import NotFound
from controller.services.balancing.base import octavia_paths

_UNOFFERED = {
    "l7policies": "L7 policies",
    "flavors": "flavors",
    "quotas": "quotas for load balancers; each counts as a port",
    "flavorprofiles": "flavors",
    "availabilityzones": "zones for load balancers",
    "availabilityzoneprofiles": "zones for load balancers",
}


async def _list_providers(request: Request) -> Response:
    return json_reply({"providers": [{"name": "baryon", "description": "haproxy on a node with a shim"}]})


async def _refuse(feature: str, request: Request) -> Response:
    raise NotFound("NotOffered", f"Baryon does not offer {feature}.")


def serve_octavia(app: FastAPI) -> None:
    for path in octavia_paths("providers"):
        app.add_api_route(path, _list_providers)
    for collection, feature in _UNOFFERED.items():
        for path in octavia_paths(collection):
            app.add_route(path, partial(_refuse, feature), ["GET", "POST"])
