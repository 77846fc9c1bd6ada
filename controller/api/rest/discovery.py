"""How clients find out what is served: versions, collections and extensions."""

from fastapi import FastAPI, Request, Response

from controller.api.rest.call import base_url
from controller.api.rest.replies import json_reply
from controller.model.declaration import KINDS
from controller.model.errors import NotFound
from controller.services.service import Registry
from controller.settings import Settings

# What holds for every collection. Each service names its own.
_COMMON_EXTENSIONS = (
    ("empty-string-filtering", "Empty String Filtering Extension"),
    ("filter-validation", "Filter parameters validation"),
    ("pagination", "Pagination support"),
    ("project-id", "project_id field enabled"),
    ("revision-if-match", "If-Match constraints based on revision_number"),
    ("sort-key-validation", "Sort keys validation"),
    ("sorting", "Sorting support"),
    ("standard-attr-description", "standard-attr-description"),
    ("standard-attr-revisions", "Resource revision numbers"),
    ("standard-attr-tag", "Tag support for resources with standard attribute"),
    ("standard-attr-timestamp", "Resource timestamps"),
    ("tag-creation", "Tag creation extension"),
)


def offered_extensions(registry: Registry) -> dict[str, str]:
    """Names by alias."""
    own = [extension for service in registry.services.values() for extension in service.extensions]
    return dict(sorted([*_COMMON_EXTENSIONS, *own]))


def serve_discovery(app: FastAPI, settings: Settings, registry: Registry) -> None:
    extensions = {
        alias: {
            "alias": alias,
            "name": name,
            "description": name,
            "updated": "2025-01-01T00:00:00Z",
            "links": [],
        }
        for alias, name in offered_extensions(registry).items()
    }

    def links(request: Request, path: str) -> list[dict[str, str]]:
        return [{"rel": "self", "href": base_url(settings, request) + path}]

    @app.get("/")
    async def versions(request: Request) -> Response:
        return json_reply(
            {"versions": [{"id": "v2.0", "status": "CURRENT", "links": links(request, "/v2.0/")}]}
        )

    @app.get("/v2.0")
    async def collections(request: Request) -> Response:
        resources = [
            {"name": KINDS[model].singular, "collection": KINDS[model].plural, "links": links(request, path)}
            for model, service in registry.services.items()
            for path in service.paths
            if path.startswith("/v2.0/") and "{" not in path
        ]
        return json_reply({"resources": resources})

    @app.get("/v2.0/extensions")
    async def list_extensions() -> Response:
        return json_reply({"extensions": list(extensions.values())})

    @app.get("/v2.0/extensions/{alias}")
    async def show_extension(alias: str) -> Response:
        if alias not in extensions:
            raise NotFound("ExtensionNotFound", f"Extension with alias {alias} does not exist.")
        return json_reply({"extension": extensions[alias]})
