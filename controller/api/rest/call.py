"""Reads the parts of an HTTP request that all collections share."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from controller.model.errors import Malformed
from controller.model.topology import DRY_RUN
from controller.model.values import Integer
from controller.services.listing import Query
from controller.services.validation import MAX_NESTING, parse
from controller.services.views import ApiView
from controller.settings import Settings

MAX_BODY_BYTES = 4 * 2**20
_NOT_FILTERS = {"fields", "sort_key", "sort_dir", "limit", "marker", "page_reverse", "verbose"}


async def read_body(request: Request, most: int = MAX_BODY_BYTES) -> bytes:
    too_large = HTTPException(413, f"A request's body has at most {most} bytes.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
    except ClientDisconnect:
        raise Malformed("The body was cut short.") from None
    return bytes(body)


def expected_size(request: Request) -> int:
    """Of its body, as far as it will be read."""
    if "transfer-encoding" in request.headers:
        return MAX_BODY_BYTES
    return min(int(request.headers.get("content-length", 0)), MAX_BODY_BYTES)


def base_url(settings: Settings, request: Request) -> str:
    host = request.headers.get("host", settings.rest)
    return settings.advertised_rest or f"{request.scope['scheme']}://{host}"


@dataclass(frozen=True)
class Call:
    settings: Settings
    request: Request
    body: bytes
    # The keys around one resource and around a list.
    singular: str = ""
    plural: str = ""

    @property
    def id(self) -> str:
        return str(self.request.path_params["id"])

    @property
    def fields(self) -> set[str]:
        return set(self.request.query_params.getlist("fields")) - {""}

    def json(self) -> Any:
        # Unlike orjson, this parser lets a lone surrogate or a huge number through, to be refused by name.
        try:
            return json.loads(self.body)
        except RecursionError:
            raise Malformed(f"The body is nested more than {MAX_NESTING} deep.") from None
        except ValueError as error:
            raise Malformed(f"Malformed JSON in the request's body: {error}.") from None

    def unwrap(self, *keys: str) -> tuple[str, Any]:
        """The body's only key, which is one of these, and its value."""
        body = self.json()
        if not (isinstance(body, dict) and len(body) == 1 and next(iter(body)) in keys):
            raise Malformed(f"The body must be an object with the one key {' or '.join(map(repr, keys))}.")
        key, value = body.popitem()
        return key, value

    def flag(self, name: str) -> bool:
        return bool(parse(bool, self.request.query_params.get(name, False), name))

    def if_match(self) -> frozenset[int] | None:
        header = ",".join(self.request.headers.getlist("if-match"))
        if header in ("", "*"):
            return None
        revisions = set()
        for condition in header.split(","):
            if not (match := re.fullmatch(r'\s*"?revision_number=([0-9]{1,18})"?\s*', condition)):
                raise Malformed(f"If-Match must be revision_number=NUMBER, not {condition!r}.")
            revisions.add(int(match[1]))
        return frozenset(revisions)

    def query(self) -> Query:
        parameters = self.request.query_params
        keys = [each for each in parameters.getlist("sort_key") if each]
        directions = [each.lower() for each in parameters.getlist("sort_dir") if each] or ["asc"] * len(keys)
        if len(keys) != len(directions) or not {"asc", "desc"}.issuperset(directions):
            raise Malformed("Each sort_key needs one sort_dir, which is asc or desc.")
        filters: dict[str, list[str]] = {}
        for name, value in parameters.multi_items():
            if name not in _NOT_FILTERS:
                filters.setdefault(name, []).append(value)
        return Query(
            filters=filters,
            order=[(key, direction == "asc") for key, direction in zip(keys, directions, strict=True)],
            limit=parse(Integer, parameters.get("limit", 0), "limit") or None,
            marker=parameters.get("marker"),
            backwards=self.flag("page_reverse"),
        )

    def chosen_fields(self, views: list[ApiView]) -> list[ApiView]:
        wanted = self.fields - {DRY_RUN}
        return [{name: view[name] for name in view if name in wanted} for view in views] if wanted else views

    def page_links(self, query: Query, views: list[ApiView]) -> list[dict[str, str]]:
        if not query.limit:
            return []
        parameters = self.request.query_params.multi_items()
        kept = [(name, value) for name, value in parameters if name not in ("marker", "page_reverse")]
        url = base_url(self.settings, self.request) + quote(self.request.scope["path"])

        def link(relation: str, edge: list[ApiView], *extra: tuple[str, str]) -> dict[str, str]:
            marker = [("marker", view["id"]) for view in edge]
            return {"rel": relation, "href": f"{url}?{urlencode([*kept, *marker, *extra])}"}

        full = len(views) == query.limit
        return [
            *([link("next", views[-1:])] if full or query.backwards else []),
            *([link("previous", views[:1], ("page_reverse", "True"))] if full or not query.backwards else []),
        ]
