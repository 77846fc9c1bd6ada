"""How the page learns who its user is. It holds that user's token, and there is no session or cookie."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Request, Response
from pydantic import Field

from controller.api.authentication import Authenticator
from controller.api.rest.call import Call, read_body
from controller.api.rest.replies import json_reply
from controller.model.values import Text, closed
from controller.services.policy import OPERATE
from controller.services.validation import parse
from controller.settings import Settings

_SIGN_IN, _CALLER = "/baryon/v1/sign-in", "/baryon/v1/caller"
_MOST_BYTES = 16 * 2**10


@dataclass(frozen=True, slots=True)
class SignInMethod:
    auth: str


@closed
@dataclass(frozen=True, slots=True)
class _Credentials:
    user: Annotated[Text, Field(min_length=1)]
    password: str
    project: Annotated[Text, Field(min_length=1)]
    domain: Text = ""
    project_domain: Text = ""


@dataclass(frozen=True, slots=True)
class SignedIn:
    token: str


@dataclass(frozen=True, slots=True)
class CallerReport:
    project_id: str
    user_name: str
    roles: list[str]
    admin: bool


def serve_sign_in(app: FastAPI, settings: Settings) -> None:
    app.state.open_paths.add(_SIGN_IN)
    app.state.tenant_paths += (_CALLER,)
    authenticator: Authenticator = app.state.authenticator

    @app.get(_SIGN_IN)
    async def method() -> SignInMethod:
        return SignInMethod(settings.auth)

    refusal = {"$ref": "#/components/responses/Refusal"}

    @app.post(_SIGN_IN, response_model=SignedIn, responses={"default": refusal})
    async def sign_in(request: Request) -> Response:
        """Asks Keystone for a token, which a browser could do itself only if Keystone allowed its origin."""
        body = Call(settings, request, await read_body(request, _MOST_BYTES)).json()
        given = parse(_Credentials, body, "the body")
        domain = given.domain.strip() or "Default"
        token = await authenticator.sign_in(
            {"name": given.user.strip(), "password": given.password, "domain": {"name": domain}},
            {"name": given.project.strip(), "domain": {"name": given.project_domain.strip() or domain}},
        )
        return json_reply(SignedIn(token), headers={"Cache-Control": "no-store"})

    @app.get(_CALLER)
    async def caller(request: Request) -> CallerReport:
        who = request.state.caller
        return CallerReport(who.project_id, who.user_name, who.role_names, who.may(OPERATE))
