"""Works out who is calling, for REST and gRPC alike."""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from controller.api import tokens
from controller.model.errors import Unauthenticated, Unavailable
from controller.model.values import Text
from controller.services.caller import Caller
from controller.services.validation import parse
from controller.settings import Settings
from controller.store.store import Store

_LONGEST_CHECK_SECONDS = 15
_TOKEN = re.compile(r"[!-~]{1,8192}")


class Authenticator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._keystone = None
        if settings.auth == "keystone":
            from controller.api.keystone import Keystone  # slow to import, and only this mode needs it

            self._keystone = Keystone(settings.keystone_cache)
        self._holder = self._keystone.holder if self._keystone else partial(tokens.holder, store)
        # Threads of its own, so that a Keystone that hangs holds up nobody who is already known.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="authentication")

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        """Raises a Refusal or StoreUnavailable. The headers' names are in lower case."""
        if self._settings.auth == "none":
            project = headers.get("x-project-id") or headers.get("x-tenant-id")
            project = parse(Text, project or self._settings.default_project, "X-Project-Id")
            return Caller.admin(project)
        token = _token(headers)
        if self._keystone and (caller := self._keystone.remembered(token)):
            return caller
        try:
            async with asyncio.timeout(_LONGEST_CHECK_SECONDS):
                return await asyncio.wrap_future(self._threads.submit(self._holder, token))
        except TimeoutError:
            raise Unavailable("The token could not be checked in time. Try again.") from None


def _token(headers: Mapping[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    token = (headers.get("x-auth-token") or (bearer if scheme.lower() == "bearer" else "")).strip()
    if not _TOKEN.fullmatch(token):
        raise Unauthenticated("The request needs a token, in X-Auth-Token or as Authorization: Bearer TOKEN.")
    return token
