"""Octavia's routes to a project's quotas. The limits are the same that /v2.0/quotas has."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse

from controller.api.rest.call import Call, read_body
from controller.api.rest.replies import json_reply
from controller.apps.loadbalancer.api.base import octavia_paths
from controller.apps.loadbalancer.model import PARTS
from controller.model.declaration import KINDS
from controller.model.errors import Malformed
from controller.model.quota import Limit, Quota
from controller.services.quota import limits_of
from controller.services.service import Context, Service
from controller.services.validation import Values, parse
from controller.settings import Settings

# Octavia has two names for two of them.
_NAMES = {name: name for name in ("loadbalancer", *(KINDS[model].singular for model in PARTS))} | {
    "load_balancer": "loadbalancer",
    "health_monitor": "healthmonitor",
}
_Handler = Callable[[Service[Quota], Call], Response]


def _shown(settings: Settings, own: Mapping[str, int]) -> Values:
    limits = limits_of(settings, own)
    return {name: limits[ours] for name, ours in _NAMES.items()}


def _list(quotas: Service[Quota], call: Call) -> Response:
    wanted = call.request.query_params.getlist("project_id")
    found = quotas.find(*([quotas.table.c.id.in_(wanted)] if wanted else []))
    views = [
        {"project_id": each.id} | _shown(call.settings, each.limits)
        for each in sorted(found, key=lambda each: each.key)
        if each.limits.keys() & _NAMES
    ]
    return json_reply({"quotas": call.chosen_fields(views), "quotas_links": []})


def _defaults(quotas: Service[Quota], call: Call) -> Response:
    return json_reply({"quota": _shown(call.settings, {})})


def _show(quotas: Service[Quota], call: Call) -> Response:
    return json_reply({"quota": _shown(call.settings, quotas.get(call.id).limits)})


def _update(quotas: Service[Quota], call: Call) -> Response:
    """Null asks for the default. As in Octavia, a limit may be below what is in use."""
    old, (_, body) = quotas.get_to_change(call.id), call.unwrap("quota")
    if not isinstance(body, dict) or body.keys() - _NAMES:
        raise Malformed(f"A quota is an object with some of {', '.join(_NAMES)}.")
    asked = {_NAMES[name]: parse(Limit | None, value, name) for name, value in body.items()}
    limits = {name: limit for name, limit in (old.limits | asked).items() if limit is not None}
    quotas.save(old, replace(old, limits=limits))
    return json_reply({"quota": _shown(call.settings, limits)}, 202)


def _reset(quotas: Service[Quota], call: Call) -> Response:
    old = quotas.get_to_change(call.id)
    quotas.save(old, replace(old, limits={name: old.limits[name] for name in old.limits.keys() - _NAMES}))
    return Response(status_code=202)


_ROUTES: tuple[tuple[str, dict[str, _Handler]], ...] = (
    ("", {"GET": _list}),
    ("/default", {"GET": _defaults}),
    ("/defaults", {"GET": _defaults}),
    ("/{id}/default", {"GET": _defaults}),
    ("/{id}", {"GET": _show, "PUT": _update, "DELETE": _reset}),
)


def _names_project(id: str) -> None:
    """Puts the path's parameter into the OpenAPI document."""


def serve_quotas(app: FastAPI, settings: Settings) -> None:
    def add(path: str, verb: str, handler: _Handler) -> None:
        writes = verb != "GET"

        async def octavia_quota(request: Request) -> Response:
            call, caller = Call(settings, request, await read_body(request)), request.state.caller
            store = app.state.store

            def run() -> Response:
                with store.writing_for(caller.project_id, False) if writes else store.reading() as tx:
                    return handler(Context(caller, tx, settings, app.state.registry).service(Quota), call)

            reply: Response = await app.state.admission.run(caller, run, writes)
            return reply

        app.add_api_route(
            path,
            octavia_quota,
            methods=[verb],
            status_code=202 if writes else 200,
            response_class=Response if verb == "DELETE" else JSONResponse,
            dependencies=[Depends(_names_project)] if "{id}" in path else [],
        )

    for path in octavia_paths("quotas"):
        for tail, handlers in _ROUTES:
            for verb, handler in handlers.items():
                add(path + tail, verb, handler)
