"""Neutron's API as an ASGI application."""

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from controller.api.admission import Admission
from controller.api.authentication import Authenticator
from controller.api.rest.auth import AuthMiddleware
from controller.api.rest.collections import serve_collections
from controller.api.rest.discovery import serve_discovery
from controller.api.rest.middleware import RequestLog
from controller.api.rest.openapi import serve_openapi
from controller.api.rest.origins import OriginCheck
from controller.api.rest.replies import handle_errors
from controller.apps.loadbalancer.api.octavia import serve_octavia
from controller.plugin import Plugins
from controller.settings import Settings
from controller.store.store import Store


def create_app(settings: Settings, store: Store, plugins: Plugins) -> FastAPI:
    registry = plugins.registry
    app = FastAPI(title="Baryon", openapi_url=None, redirect_slashes=False)
    app.state.authenticator = Authenticator(settings, store)
    app.state.admission = Admission(settings)
    app.add_middleware(AuthMiddleware, app.state.authenticator, app.state.admission)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Openstack-Request-Id"],
        )
    if settings.auth == "none":
        app.add_middleware(OriginCheck, settings)
    app.add_middleware(RequestLog)
    handle_errors(app)
    serve_collections(app, settings, store, registry)
    serve_octavia(app, settings)
    serve_discovery(app, settings, registry)
    serve_openapi(app, registry)
    return app
