"""Works out who is calling, for REST and gRPC alike."""

import asyncio
import hmac
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from controller.api import tokens
from controller.model.errors import BadRequest, TooManyRequests, Unauthenticated, Unavailable
from controller.model.values import Text
from controller.services.audit import current_origin
from controller.services.caller import Caller
from controller.services.validation import parse
from controller.settings import Settings
from controller.store.store import Store

T = TypeVar("T")

_LONGEST_CHECK_SECONDS = 15
# Anyone may try one, so they get few of the threads.
_SIGN_INS_AT_ONCE = 2
_TOKEN = re.compile(r"[!-~]{1,8192}")


class Authenticator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._keystone = None
        if settings.auth == "keystone":
            from controller.api.keystone import Keystone  # slow to import, and only this mode needs it

            self._keystone = Keystone(settings.keystone_cache)
        # Threads of its own, so that a Keystone that hangs holds up nobody who is already known.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="authentication")
        self._sign_ins = asyncio.Semaphore(_SIGN_INS_AT_ONCE)

    async def identify(self, headers: Mapping[str, str], request: tuple[str, ...] | None = None) -> Caller:
        """Raises a Refusal or StoreUnavailable.

        The headers' names are in lower case. `request` is what access rules judge of one that came over REST.
        """
        caller = await self._identify(headers, request)
        if origin := current_origin():
            origin.caller = caller
        return caller

    def is_scraper(self, headers: Mapping[str, str]) -> bool:
        """It asks neither the database nor Keystone, so that metrics can be read while those are down."""
        secret = self._settings.metrics_token
        return bool(secret and hmac.compare_digest(_offered(headers).encode(), secret.encode()))

    async def _identify(self, headers: Mapping[str, str], request: tuple[str, ...] | None) -> Caller:
        if self._settings.auth == "none":
            project = headers.get("x-project-id") or headers.get("x-tenant-id")
            project = parse(Text, project or self._settings.default_project, "X-Project-Id")
            return Caller.admin(project)
        token = _token(headers)
        if not (keystone := self._keystone):
            return await self._check(tokens.holder, self._store, token)
        if vouched := bool(service := headers.get("x-service-token", "").strip()):
            known = keystone.remembered(service)
            if not known and _TOKEN.fullmatch(service):
                with suppress(Unauthenticated):
                    known = await self._check(keystone.look_up, service, False)
            if not (known and known.vouches):
                raise Unauthenticated("X-Service-Token must be a valid token with the role service.")
        grant = keystone.remembered(token) or await self._check(keystone.look_up, token, vouched)
        if origin := current_origin():
            origin.caller = grant.holder  # it is known, even if it is refused next
        return replace(grant.caller(request, vouched=vouched), token=token)

    async def sign_in(self, user: object, project: object) -> str:
        """A token of Keystone's, for a user with a password and a project as its API spells them."""
        if not self._keystone:
            raise BadRequest("BadRequest", "This controller does not use Keystone, so it takes no password.")
        if self._sign_ins.locked():
            raise TooManyRequests("Others are signing in. Try again in a moment.", 1)
        async with self._sign_ins:
            return await self._check(self._keystone.sign_in, user, project)

    async def _check(self, ask: Callable[..., T], *arguments: object) -> T:
        try:
            async with asyncio.timeout(_LONGEST_CHECK_SECONDS):
                return await asyncio.wrap_future(self._threads.submit(ask, *arguments))
        except TimeoutError:
            raise Unavailable("The token could not be checked in time. Try again.") from None


def _offered(headers: Mapping[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    return (headers.get("x-auth-token") or (bearer if scheme.lower() == "bearer" else "")).strip()


def _token(headers: Mapping[str, str]) -> str:
    if not _TOKEN.fullmatch(token := _offered(headers)):
        raise Unauthenticated("The request needs a token, in X-Auth-Token or as Authorization: Bearer TOKEN.")
    return token
