"""Neutron's API as an ASGI application."""

import os

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from controller.api.admission import Admission
from controller.api.audit_trail import AuditTrail
from controller.api.authentication import Authenticator
from controller.api.page.files import serve_files
from controller.api.page.sign_in import serve_sign_in
from controller.api.rest.audit import serve_audit
from controller.api.rest.auth import OPEN_PATHS, TENANT_PATHS, AuthMiddleware
from controller.api.rest.collections import serve_collections
from controller.api.rest.discovery import serve_discovery
from controller.api.rest.middleware import RequestLog
from controller.api.rest.openapi import serve_openapi
from controller.api.rest.origins import OriginCheck
from controller.api.rest.replies import handle_errors
from controller.plugin import Plugins
from controller.settings import Settings
from controller.store.store import Store

# Longer than clients keep an idle connection (httpx 5 s, Go 90 s): a request sent as it closes is lost.
KEEP_ALIVE_SECONDS = 120


def create_app(settings: Settings, store: Store, plugins: Plugins) -> FastAPI:
    registry = plugins.registry
    app = FastAPI(title="Baryon", openapi_url=None, redirect_slashes=False)
    app.state.authenticator = Authenticator(settings, store)
    app.state.routes = added = plugins.every(lambda plugin: plugin.routes)
    app.state.open_paths = {*OPEN_PATHS, *(path for routes in added for path in routes.open_paths)}
    app.state.tenant_paths = (*TENANT_PATHS, *(path for each in added for path in each.tenant_paths))
    app.state.store, app.state.registry, app.state.plugins = store, registry, plugins
    app.state.admission = Admission(settings)
    app.state.audit_trail = AuditTrail(settings, store, registry)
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
    # Within the log, so that the audit trail has the real peer and not only what a header claims.
    app.add_middleware(ProxyHeadersMiddleware, os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1"))
    app.add_middleware(RequestLog, app.state.audit_trail)
    handle_errors(app)
    serve_collections(app, settings, registry)
    serve_audit(app, settings, store, registry)
    for routes in added:
        routes.add(app, settings)
    serve_files(app)
    serve_sign_in(app, settings)
    serve_discovery(app, settings, registry)
    serve_openapi(app, registry)
    return app
