"""Octavia's list of providers, which is no collection of Baryon's."""

from fastapi import FastAPI, Request, Response

from controller.api.rest.replies import json_reply
from controller.services.balancing.base import octavia_paths


async def _list_providers(request: Request) -> Response:
    return json_reply({"providers": [{"name": "baryon", "description": "haproxy on a node with a shim"}]})


def serve_octavia(app: FastAPI) -> None:
    for path in octavia_paths("providers"):
        app.add_api_route(path, _list_providers)
